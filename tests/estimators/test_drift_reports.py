import io
import json
import subprocess
import sys
from dataclasses import fields, replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn.pipeline import make_pipeline
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from smoteopt_ray import SMOTE, AdaRBFNNClassifier, InputError, SMOTESearchCV, load
from smoteopt_ray.array_record import ArrayRecord
from smoteopt_ray.estimators.classifier import DriftWarning
from smoteopt_ray.persistence import model_file
from smoteopt_ray.storage import Directory

pytestmark = pytest.mark.filterwarnings("error::smoteopt_ray.estimators.classifier.DriftWarning")


def run_cli(*arguments):
    command = [sys.executable, "-m", "smoteopt_ray", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def table():
    rng, y = np.random.default_rng(0), np.arange(300) % 10 == 0
    X = pd.DataFrame(rng.normal(9, 1, (300, 2)) + 3 * y[:, None], columns=["income", "age"])
    return X.assign(region=["north", "south", "east"] * 100), y


@pytest.fixture(scope="module")
def run_directory(table, tmp_path_factory):
    directory = tmp_path_factory.mktemp("drift")
    table[0].assign(label=table[1]).to_csv(directory / "train.csv", index=False)
    options = ["--assess", "none", "--backend", "inline", "--particles", 2, "--generations", 1]
    process = run_cli("search", directory / "train.csv", *options, "--out", directory / "run")
    assert process.returncode == 0, process.stderr
    return directory / "run"


def test_python_warns_of_each_changed_column(table):
    X, y = table
    model = AdaRBFNNClassifier(random_state=0).fit(X, y)
    with pytest.warns(DriftWarning) as caught_warnings:
        model.predict(X.assign(income=X["income"] * 100, region="west"))
    income, region = (str(warning.message) for warning in caught_warnings)
    assert "'income' has shifted or is in other units" in income
    assert "'region' has categories unseen" in region
    assert caught_warnings[0].filename == __file__


def test_a_user_estimator_is_checked(table):
    X, y = table[0][["income", "age"]], table[1]
    search = SMOTESearchCV(LogisticRegression(), particles=1, generations=1).fit(X, y)
    with pytest.warns(DriftWarning, match="'age'"):
        search.predict(X.assign(age=X["age"] * 12))


@pytest.mark.parametrize("allowed", [True, "income", ["income"]])
def test_python_refuses_an_emptied_column_unless_allowed(table, allowed):
    (X, y), emptied = table, table[0].assign(income=np.nan)
    model = AdaRBFNNClassifier(allow_empty=["age"], random_state=0).fit(X, y)
    assert len(model.predict(emptied[:1])) == 1
    with pytest.raises(InputError, match=r"allow_empty=\['income'\]"):
        model.predict(emptied)
    with pytest.warns(DriftWarning, match="'income' is empty in all 300 rows"):
        clone(model.set_params(allow_empty=allowed)).fit(X, y).predict(emptied)


def test_oversampling_before_the_classifier_is_not_drift(table):
    pipeline = make_pipeline(SMOTE(random_state=0), AdaRBFNNClassifier(random_state=0))
    assert pipeline.fit(*table).score(*table) > 0.9


def test_the_command_warns_and_refuses(table, run_directory, tmp_path):
    source, output = tmp_path / "new.csv", tmp_path / "predictions.csv"
    table[0].assign(income=None, age=table[0]["age"] * 12).to_csv(source, index=False)
    refused = run_cli("predict", run_directory, source, "--out", output)
    assert (refused.returncode, list(tmp_path.iterdir())) == (2, [source])
    assert "--allow-empty income" in refused.stderr
    allowed = run_cli("predict", run_directory, source, "--out", output, "--allow-empty", "income")
    assert len(pd.read_csv(output)) == 300
    assert "'income' is empty" in allowed.stderr
    assert "'age' has shifted" in allowed.stderr


def test_a_loaded_model_reads_polars_and_is_checked(table, run_directory):
    X = table[0]
    reordered = pl.from_pandas(X[X.columns[::-1]])
    np.testing.assert_array_equal(
        load(run_directory).predict_proba(reordered), load(run_directory).predict_proba(X)
    )
    with pytest.raises(InputError, match="'age' is empty"):
        load(run_directory).predict(X.assign(age=None))
    with pytest.warns(DriftWarning, match="'age' is empty"):
        load(run_directory, allow_empty=["age"]).predict(X.assign(age=None))


def test_older_model_formats_load_and_newer_ones_are_refused(run_directory, tmp_path):
    model, directory = (
        model_file.load_model(Directory.from_location(run_directory)),
        Directory.from_location(tmp_path),
    )
    arrays = dict(np.load(io.BytesIO(model_file.serialize_model(replace(model, summaries=None)))))
    manifest = json.loads(arrays["manifest"].tobytes())
    assert manifest["format"] == 2

    def load_as_format(version):
        content = json.dumps(manifest | {"format": version}).encode()
        np.savez(tmp_path / "model.npz", **arrays | {"manifest": np.frombuffer(content, np.uint8)})
        return model_file.load_model(directory)

    assert load_as_format(1).summaries is None
    with pytest.raises(InputError, match="newer smoteopt"):
        load_as_format(3)


def test_every_field_has_a_stored_key():
    record_types = ArrayRecord.__subclasses__()  # importing model_file defines them all
    assert len(record_types) >= 6
    for record_type in record_types:
        expected = {field.name for field in fields(record_type)}
        assert set(record_type.STORED_KEYS.values()) == expected

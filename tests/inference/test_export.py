import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression

from smoteopt_ray import InputError, SMOTESearchCV, load
from smoteopt_ray.models.distances import DISTANCES
from tests.commands import invoke_cli, invoke_cli_json

pytestmark = pytest.mark.filterwarnings("ignore::smoteopt_ray.DriftWarning")


def assert_file_matches(path, model, table):
    """Feed `table` as the docs say, with nothing of this package."""
    session, inputs = onnxruntime.InferenceSession(path), {}
    for item in session.get_inputs():
        column = table[item.name]
        if column.dtype.kind == "M":
            column = (column - pd.Timestamp(0)).dt.total_seconds()
        is_text = item.type == "tensor(string)"
        inputs[item.name] = (
            column.fillna("").to_numpy(object) if is_text else column.to_numpy(float)
        )[:, None]
    prediction, probabilities = session.run(["prediction", "probabilities"], inputs)
    np.testing.assert_allclose(probabilities, model.predict_proba(table), atol=1e-4)
    np.testing.assert_array_equal(prediction, model.predict(table))
    return session


@pytest.fixture
def new_rows(make_table):
    table = make_table(200, 5)
    table.loc[:19, ["plan", "region"]] = "unseen"
    table.loc[20:29, "plan"] = "BASIC"
    table.loc[30:59, "joined"] = pd.date_range("1968-02-15", periods=30, freq="37D")
    return table.mask(np.random.default_rng(0).random(table.shape) < 0.1)


def test_the_command_exports_the_default_model(finished_run, new_rows):
    invoke_cli("export", "run", "--out", "model.onnx", cwd=finished_run)
    model = load(finished_run / "run")
    metadata = assert_file_matches(finished_run / "model.onnx", model, new_rows).get_modelmeta()
    assert json.loads(metadata.custom_metadata_map["threshold"]) == model.threshold_


@pytest.mark.parametrize(
    ("preset", "space", "class_count"),
    [
        *(
            ("auto", {"family": [name]}, 3)
            for name in ("boosted-trees", "additive", "forest", "perceptron")
        ),
        *(("joint", {"distance": [name]}, 2) for name in DISTANCES),
        ("paper", None, 2),
    ],
)
def test_every_family_and_distance_is_exported(
    preset, space, class_count, make_table, new_rows, tmp_path
):
    X = make_table(300)
    y = np.where(X.pop("churn") == "yes", 7, (X.spend < 42) * (class_count - 2))
    model = SMOTESearchCV(space=space, preset=preset, particles=1, generations=1, random_state=0)
    model.fit(X, y).export(tmp_path / "model.onnx")
    assert_file_matches(tmp_path / "model.onnx", model, new_rows)


@pytest.mark.parametrize("classifier", ["logistic", "svm", "tree"])
def test_a_scikit_learn_classifier_is_exported(classifier, finished_run, new_rows, tmp_path):
    options = "--classifier", classifier, "--particles", 1, "--generations", 1, "--assess", "none"
    invoke_cli("search", finished_run / "new.csv", *options, "--out", "run", cwd=tmp_path)
    invoke_cli("export", "run", "--out", "model.onnx", cwd=tmp_path)
    assert_file_matches(tmp_path / "model.onnx", load(tmp_path / "run"), new_rows)


def test_a_column_named_as_an_output_is_refused(make_table, tmp_path):
    X = make_table(200).rename(columns={"spend": "prediction"})
    model = SMOTESearchCV(preset="joint", particles=1, generations=1).fit(X, X.pop("churn"))
    with pytest.raises(InputError, match="'prediction' has the name of an output"):
        model.export(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["forest", "mlp"])
def test_probabilities_near_zero_and_one_survive_the_conversion(name, tmp_path):
    X, y = make_classification(300, 4, weights=[0.8], class_sep=2, random_state=0)
    table = pd.DataFrame(X, columns=list("abcd"))
    table.assign(y=y).to_csv(tmp_path / "data.csv", index=False)
    options = "--classifier", name, "--assess", "none", "--particles", "5", "--generations", "1"
    invoke_cli_json("search", "data.csv", *options, "--out", "run", cwd=tmp_path)
    (model := load(tmp_path / "run")).export(tmp_path / "model.onnx")
    assert_file_matches(tmp_path / "model.onnx", model, table)


def test_an_estimator_without_missing_cells_exports_and_names_an_empty_cell(tmp_path):
    X, y = make_classification(300, 4, weights=[0.8], random_state=0)
    table = pd.DataFrame(X, columns=list("abcd")).assign(d=X[:, 3].round().astype(int))
    search = SMOTESearchCV(LogisticRegression(), particles=5, generations=1, random_state=0)
    search.fit(X, y).export(tmp_path / "array.onnx")
    search.fit(table, y).export(tmp_path / "model.onnx")
    table["d"] = X[:, 3]  # fractions in a column of integers are not truncated
    assert_file_matches(tmp_path / "model.onnx", search, table)
    search.save(tmp_path / "run")
    table.loc[0, "b"] = np.nan
    with pytest.raises(InputError, match=r"takes no missing cells, and .?b.? has some"):
        load(tmp_path / "run").predict(table)

"""The baselines on mixed columns, users' typed methods, `--rerun` and `--remove`."""

import numpy as np
import pandas as pd
import pytest

from smoteopt_ray import InputError
from smoteopt_ray.data.encoding import Encoder
from smoteopt_ray.data.readers.frames import create_dataset
from smoteopt_ray.suites.baselines import resample, resample_with_categories
from smoteopt_ray.suites.methods import CLASSIFIER_ADJUSTMENTS, ENSEMBLE_BASELINES, RESAMPLERS
from smoteopt_ray.suites.self_paced import draw_by_hardness
from tests.commands import invoke_cli, invoke_cli_json
from tests.suites.helpers import read_results, run_suite, write_table

METHODS = """
from imblearn.over_sampling import SMOTENC
from sklearn.linear_model import LogisticRegression

def nominal():
    return SMOTENC(["kind"], k_neighbors=2)

nominal.typed_frame = True

def typed():
    return LogisticRegression()

typed.typed_frame = True

def linear():
    return LogisticRegression(C={C})
"""


def write_mixed_table(path):
    table = pd.read_csv(write_table(path))
    table.insert(0, "kind", ["x", "y"] * 35)
    table.to_csv(path, index=False)
    return table


def test_every_added_baseline_beats_chance_on_mixed_columns(tmp_path):
    write_mixed_table(tmp_path / "t.csv")
    names = [*RESAMPLERS[-5:], *CLASSIFIER_ADJUSTMENTS, *ENSEMBLE_BASELINES[-4:], "none"]
    results = run_suite(
        tmp_path / "out", [tmp_path / "t.csv"], ",".join(names), classifier="logistic"
    )
    means = results.groupby("method")[["roc_auc", "recall"]].mean()
    assert results.error.dropna().tolist() == []
    assert means.roc_auc.min() > 0.75
    assert means.recall[list(CLASSIFIER_ADJUSTMENTS)].min() >= means.recall["none"]


def test_smote_nc_creates_only_real_categories(tmp_path):
    table = write_mixed_table(tmp_path / "t.csv")
    dataset = create_dataset(table.drop(columns="label"), table.label)
    encoder = Encoder.fit(dataset.schema, dataset.values)
    X, y = resample_with_categories(encoder.transform(dataset.values), dataset.y, encoder, 0)
    assert np.bincount(y).tolist() == [59, 59]
    assert np.unique(X[:, encoder.is_discrete], axis=0).tolist() == [[0, 1], [1, 0]]


def test_self_paced_sampling_moves_from_easy_rows_to_equal_bins():
    hardness, rng = np.repeat([0.1, 0.9], [90_000, 10_000]), np.random.default_rng(0)
    shares = [np.mean(draw_by_hardness(hardness, pace, 2_000, rng) >= 90_000) for pace in (0, 1e6)]
    np.testing.assert_allclose(shares, [0.1, 0.5], atol=0.04)


def test_a_sampler_of_smote_variants_is_seeded(tmp_path):
    pytest.importorskip("smote_variants")
    source, method = write_table(tmp_path / "t.csv"), "smote_variants:ProWSyn"
    first, second = (
        run_suite(tmp_path / name, [source], method, classifier="logistic") for name in "ab"
    )
    assert first.error.dropna().tolist() == []
    assert first.roc_auc.mean() > 0.8
    assert first.pr_auc.tolist() == second.pr_auc.tolist()


def test_rerun_and_remove_keep_the_cells_that_leave(tmp_path):
    write_mixed_table(tmp_path / "t.csv")
    (tmp_path / "own.py").write_text(METHODS.format(C=1e-6))
    options, out = ("--backend", "inline", "--out", "out"), tmp_path / "out"
    invoke_cli(
        "suite", "t.csv", "--methods", "nc=own:nominal,lr=own:linear,none", *options, cwd=tmp_path
    )
    before = read_results(out).set_index("method")
    assert before.error.dropna().tolist() == []
    caption = (out / "tables" / "kappa.tex").read_text().splitlines()[0]
    assert all(text in caption for text in ("adarbfnn", "5 folds", "Seeds: 0", "tests: kappa"))
    (tmp_path / "own.py").write_text(METHODS.format(C=100))
    with pytest.raises(InputError, match="Did you mean lr"):
        invoke_cli("suite", "--rerun", "lrr", *options, cwd=tmp_path)
    invoke_cli("suite", "--rerun", "lr", *options, cwd=tmp_path)
    assert read_results(out).set_index("method").kappa["lr"].mean() > before.kappa["lr"].mean() == 0
    result = invoke_cli_json("suite", "--remove", "nc", *options, cwd=tmp_path)
    assert [{pair["first"], pair["second"]} for pair in result["pairs"]] == [{"lr", "none"}]
    assert (
        invoke_cli_json("resume", "out", "--backend", "inline", cwd=tmp_path)["cells"]["planned"]
        == 10
    )
    archived = pd.concat(map(pd.read_parquet, sorted((out / "removed").iterdir())))
    assert archived.kappa.tolist() == before.kappa[["lr", "nc"]].tolist()


def test_kmeans_smote_becomes_smote_where_clusters_are_equal_rows():
    X = np.eye(4, dtype=np.float32)[np.arange(200) % 4]
    y, notes = (np.arange(200) % 5 == 0).astype(int), []
    assert np.bincount(resample("kmeans-smote", X, y, 0, notes)[1]).tolist() == [160, 160]
    assert "plain SMOTE" in notes[0]


def test_built_in_resamplers_refuse_a_typed_classifier_before_any_cell(tmp_path, monkeypatch):
    (tmp_path / "typed_methods.py").write_text(METHODS.format(C=1))
    monkeypatch.syspath_prepend(tmp_path)
    source = write_table(tmp_path / "t.csv")
    with pytest.raises(InputError, match="smote can give only encoded rows"):
        run_suite(tmp_path / "out", [source], "none,smote", classifier="typed_methods:typed")
    assert not (tmp_path / "out").exists()

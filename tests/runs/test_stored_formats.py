"""Every release reads the files of earlier releases. Never regenerate these fixtures."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from smoteopt_ray import load
from tests.commands import invoke_cli, invoke_cli_json

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"
FINISHED_RUNS = ["joint", "paper", "region", "classifier"]
ALL_RUNS = [
    "search",
    "select",
    *FINISHED_RUNS,
    *(f"{run_name}-unfinished" for run_name in FINISHED_RUNS),
]


@pytest.fixture
def fixture_copy(tmp_path):
    """A copy of the fixtures. Their data paths are relative, so commands run inside it."""
    return Path(shutil.copytree(FORMAT_1, tmp_path / "copy"))


def read_stored_json(*path_components):
    return json.loads(FORMAT_1.joinpath(*path_components).read_text())


def get_table_path(run_name):
    return FORMAT_1 / read_stored_json(run_name, "run.json")["request"]["source"]


@pytest.mark.parametrize("run_name", ALL_RUNS)
def test_predict_reproduces_stored_predictions(run_name, fixture_copy):
    invoke_cli(
        "predict", run_name, get_table_path(run_name), "--out", "actual.csv", cwd=fixture_copy
    )
    expected = pd.read_csv(FORMAT_1 / f"{run_name}-predictions.csv")
    pd.testing.assert_frame_equal(pd.read_csv(fixture_copy / "actual.csv"), expected, atol=1e-3)


@pytest.mark.parametrize("run_name", FINISHED_RUNS)
def test_loaded_model_reproduces_stored_predictions(run_name, fixture_copy):
    table = pd.read_csv(get_table_path(run_name), keep_default_na=False, na_values=[""])
    X, model = table.drop(columns="label"), load(fixture_copy / run_name)
    expected = pd.read_csv(FORMAT_1 / f"{run_name}-predictions.csv")
    assert model.predict(X).tolist() == expected["prediction"].tolist()
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], expected["score"], atol=1e-3)


@pytest.mark.parametrize("run_name", FINISHED_RUNS)
def test_a_finished_run_keeps_its_status_report_and_result(run_name, fixture_copy):
    expected = read_stored_json(run_name, "result.json")
    status = invoke_cli_json("status", run_name, cwd=fixture_copy)
    for key in ("status", "verdict", "evaluations"):
        assert status[key] == expected[key]
    invoke_cli("report", run_name, cwd=fixture_copy)
    assert (
        f"{expected['held_out']['kappa']:.3f}"
        in (fixture_copy / run_name / "report.html").read_text()
    )
    result = invoke_cli_json("resume", run_name, "--backend", "inline", cwd=fixture_copy)
    for key in ("status", "verdict", "best_params", "search_score", "held_out"):
        assert result[key] == expected[key]
    assert (fixture_copy / run_name / "model.npz").read_bytes() == (
        FORMAT_1 / run_name / "model.npz"
    ).read_bytes()


@pytest.mark.parametrize("run_name", FINISHED_RUNS)
def test_a_finished_run_resamples_its_table(run_name, fixture_copy):
    invoke_cli("resample", run_name, "--param", "N=2", "--out", "resampled.csv", cwd=fixture_copy)
    resampled, table = (
        pd.read_csv(fixture_copy / "resampled.csv"),
        pd.read_csv(get_table_path(run_name)),
    )
    real, synthetic = (
        resampled[resampled["synthetic"] == is_synthetic] for is_synthetic in (False, True)
    )
    pd.testing.assert_frame_equal(real[["size", "label"]], table[["size", "label"]])
    assert synthetic["label"].tolist() == ["rare"] * 2 * (table["label"] == "rare").sum()


@pytest.mark.parametrize("suite_name", ["suite", "suite-searches", "suite-region"])
def test_a_finished_suite_reports_its_stored_cells(suite_name, fixture_copy):
    assert invoke_cli_json("status", suite_name, cwd=fixture_copy)["status"] == "finished"
    invoke_cli("report", suite_name, cwd=fixture_copy)
    expected = pd.read_parquet(FORMAT_1 / suite_name / "results.parquet")
    actual = pd.read_parquet(fixture_copy / suite_name / "results.parquet")
    pd.testing.assert_frame_equal(actual[expected.columns], expected)
    report = (fixture_copy / suite_name / "report.html").read_text()
    assert all(f"{mean:.3f}" in report for mean in expected.groupby("method")["kappa"].mean())

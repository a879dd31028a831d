"""Format 2 opens, a method keeps its meaning under one version, and a newer format is refused."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from smoteopt_ray import InputError
from smoteopt_ray.cli.app import app

RUNS = ["paper", "joint", "auto", "best-3", "select"]


@pytest.fixture(autouse=True)
def enter_fixture_copy(tmp_path, monkeypatch):
    source = Path(__file__).parents[1] / "fixtures" / "format-2"
    monkeypatch.chdir(shutil.copytree(source, tmp_path / "copy"))


def run_command(command):
    app(command.split(), standalone_mode=False)


@pytest.mark.parametrize("run", [*RUNS, "best"])
def test_a_stored_model_predicts_what_it_did(run):
    run_command(f"predict {run} missing.csv --out actual.csv")
    expected = pd.read_csv(f"{run}-predictions.csv")
    pd.testing.assert_frame_equal(pd.read_csv("actual.csv"), expected, atol=1e-3)


@pytest.mark.parametrize("run", RUNS)
def test_stored_evaluations_mean_the_same_or_the_version_has_risen(run):
    """Recompute the first generation and its model. A resumed run would only read them back."""
    expected, version = pd.read_parquet(f"{run}/history.parquet"), read_version(run)
    shutil.rmtree(f"{run}/checkpoints")
    run_command(f"resume {run} --time-limit 0 --backend inline")
    if read_version(run) != version:
        pytest.fail(f"Add a fixture of the new version of {run}, and check that one here.")
    # The tolerances allow for another CPU's rounding.
    actual = pd.read_parquet(f"{run}/history.parquet")
    columns = expected.columns.difference(["score", "kept"])
    pd.testing.assert_frame_equal(actual[columns], expected[columns])
    assert (actual.score - expected.score).abs().median() < 0.005
    run_command(f"predict {run} missing.csv --out actual.csv")
    errors = pd.read_csv("actual.csv").score - pd.read_csv(f"{run}-predictions.csv").score
    assert run == "select" or errors.abs().mean() < 0.01


def read_version(run):
    return json.loads(Path(run, "run.json").read_text())["version"]


@pytest.mark.parametrize("run", RUNS)
def test_an_unfinished_run_continues_from_its_checkpoints(run):
    before = pd.read_parquet(f"{run}/history.parquet")
    run_command(f"resume {run} --backend inline")
    after = pd.read_parquet(f"{run}/history.parquet")
    assert len(after) > len(before)
    pd.testing.assert_frame_equal(after[: len(before)], before)


def test_an_unfinished_run_of_an_earlier_version_searches_again_and_keeps_its_files():
    model = Path("best/model.npz").read_bytes()
    run_command("resume best --backend inline")
    assert json.loads(Path("best/result.json").read_text())["status"] == "finished"
    assert Path("best/superseded-1/model.npz").read_bytes() == model


def test_a_stored_suite_takes_another_seed():
    run_command("suite missing.csv --seeds 2 --backend inline --out suite")
    results = pd.read_parquet("suite/results.parquet")
    assert results.method.value_counts().to_dict() == {"joint": 10, "smote": 10}


def raise_manifest_format(path):
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))


def raise_model_format(path):
    arrays = dict(np.load(io.BytesIO(path.read_bytes())))
    manifest = json.loads(arrays["manifest"].tobytes()) | {"format": 99}
    np.savez(path, **arrays | {"manifest": np.frombuffer(json.dumps(manifest).encode(), np.uint8)})


def raise_checkpoint_format(path):
    table = pq.read_table(path)
    header = json.loads(table.schema.metadata[b"smoteopt"]) | {"format": 99}
    pq.write_table(table.replace_schema_metadata({"smoteopt": json.dumps(header)}), path)


@pytest.mark.parametrize(
    ("path", "raise_format", "command"),
    [
        ("joint/run.json", raise_manifest_format, "status joint"),
        ("suite/run.json", raise_manifest_format, "resume suite --backend inline"),
        ("joint/model.npz", raise_model_format, "predict joint missing.csv --out actual.csv"),
        (
            "joint/checkpoints/final/generation-000000.parquet",
            raise_checkpoint_format,
            "resume joint --backend inline",
        ),
    ],
)
def test_a_newer_format_is_refused_and_left_unchanged(path, raise_format, command):
    raise_format(Path(path))
    content = Path(path).read_bytes()
    with pytest.raises(InputError, match="newer smoteopt"):
        run_command(command)
    assert Path(path).read_bytes() == content

"""`smoteopt select` end to end, including a run on Ray that is killed."""

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from smoteopt_ray import MemeticSelector, load
from smoteopt_ray.data.options import ReadOptions
from smoteopt_ray.distributed.backends import open_backend
from smoteopt_ray.errors import InputError
from smoteopt_ray.persistence.run_directory import read_manifest
from smoteopt_ray.runs.request import Request, Settings
from smoteopt_ray.runs.run import Run
from smoteopt_ray.runs.status import get_run_status
from smoteopt_ray.storage import Directory
from tests.commands import (
    invoke_cli_json,
    run_cli,
    run_cli_json,
    start_cli,
    strip_timing,
    wait_until,
)

FEATURES = ["a", "b", "c"]
SELECT_ARGUMENTS = ("select", "keel:glass2", "--assess", "holdout", "--generations", 30)


def make_table(class_counts, seed=0, shift=1.2, labels=("fine", "ill", "odd")):
    """Return `class_counts` rows of the classes `labels`, `shift` apart, drawn with `seed`."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(class_counts)), class_counts))
    frame = pd.DataFrame(rng.normal(size=(len(y), 3)) + shift * y[:, None], columns=FEATURES)
    return frame.assign(state=np.array(labels)[y])


def open_inline_backend():
    """Open the inline backend with one worker."""
    return open_backend("inline", None, 1)


def prepare_run(tmp_path, frame, read_options=None, test=None, **settings):
    """Write `frame` to `tmp_path`, and prepare a selection with `settings`.

    `read_options` is a dictionary, and `test` the path of a test table.
    """
    frame.to_parquet(tmp_path / "data.parquet", index=False)
    settings = Settings("select", **{"metric": "g_mean", "classifier": "1nn", **settings})
    read_options = ReadOptions(**read_options or {})
    return Run.prepare(Request(str(tmp_path / "data.parquet"), settings, read_options, test))


def run_selection(tmp_path, *arguments, **settings):
    """Execute `prepare_run(tmp_path, *arguments, **settings)`; return the result and the rows."""
    result = prepare_run(tmp_path, *arguments, **settings).execute(
        Directory.from_location(tmp_path / "run"), open_inline_backend
    )
    return result, pd.read_csv(tmp_path / "run/selected.csv")


def test_backend_kill_and_time_limit_do_not_change_the_selected_rows(tmp_path):
    reference, interrupted = tmp_path / "reference", tmp_path / "interrupted"
    command = *SELECT_ARGUMENTS, "--backend", "inline"
    expected = invoke_cli_json(*command, "--out", reference, cwd=tmp_path)
    short = invoke_cli_json(*command, "--time-limit", 0, "--out", interrupted, cwd=tmp_path)
    assert short["status"] == "cut_short"
    assert len(pd.read_csv(interrupted / "selected.csv")) == sum(
        short["selection"]["kept"].values()
    )

    process = start_cli("resume", interrupted, "--backend", "ray", "--workers", 1)
    wait_until(lambda: len(list(interrupted.glob("checkpoints/*/*.parquet"))) >= 10, process)
    process.kill()
    process.communicate()
    assert 1 < invoke_cli_json("status", interrupted, cwd=tmp_path)["generations_done"] < 30
    resumed = run_cli_json("resume", interrupted, "--backend", "inline", "--workers", 2)
    assert strip_timing(resumed) == strip_timing(expected)
    assert (interrupted / "selected.csv").read_bytes() == (reference / "selected.csv").read_bytes()


def test_the_model_is_a_calibrated_classifier_of_the_selected_rows(tmp_path):
    train, test = make_table([540, 60]), make_table([4500, 500], seed=1)
    test.to_parquet(tmp_path / "test.parquet", index=False)
    result, selected = run_selection(tmp_path, train, test=str(tmp_path / "test.parquet"))
    rows = selected.pop("row") - 1
    pd.testing.assert_frame_equal(selected, train.iloc[rows].reset_index(drop=True))
    sizes = selected.state.value_counts()
    assert result["selection"]["kept"] == sizes.to_dict()
    assert result["selection"]["removed_share"]["fine"] == pytest.approx(1 - sizes["fine"] / 540)

    model, standardize = load(tmp_path / "run"), StandardScaler().fit(train[FEATURES]).transform
    oracle = KNeighborsClassifier(1).fit(standardize(selected[FEATURES]), selected.state)
    assert np.mean(model.predict(test) == oracle.predict(standardize(test[FEATURES]))) > 0.999
    assert model.predict_proba(test)[:, 1].mean() == pytest.approx(0.1, abs=0.02)
    baselines = result["assessment"]["baselines"]
    assert list(baselines) == ["no selection", "random undersampling"]
    assert baselines["no selection"]["gain"] > 0.05

    selector = MemeticSelector(random_state=0)
    X, y = selector.fit_resample(train[FEATURES], train.state)
    assert selector.sample_indices_.tolist() == X.index.tolist() == y.index.tolist() == list(rows)


@pytest.mark.parametrize("classifier", ["adarbfnn", "1nn", "svm", "tree"])
def test_no_class_is_removed(classifier, tmp_path):
    frame = make_table([80, 8, 1])
    result, selected = run_selection(
        tmp_path, frame, classifier=classifier, assess="holdout", generations=2
    )
    assert set(selected.state) == set(frame.state)
    assert max(result["selection"]["removed_share"].values()) < 1
    assert load(tmp_path / "run").predict_proba(frame).sum(axis=1) == pytest.approx(1)


def test_copies_of_a_patient_show_no_signal_under_groups(tmp_path):
    patients = np.arange(100).repeat(4)
    frame = make_table([75, 25], shift=0).iloc[patients].assign(patient=patients)
    result, selected = run_selection(
        tmp_path, frame, {"target": "state", "groups": "patient"}, generations=2
    )
    assert "No signal" in result["verdict"]
    assert result["assessment"]["baselines"]["no selection"]["held_out"]["g_mean"] < 0.65
    assert (selected.patient == patients[selected.row - 1]).all()
    probabilities = load(tmp_path / "run").predict_proba(frame)[:, 1]
    assert np.ptp(probabilities) < 0.3


def test_a_cost_is_reported_as_the_fraction_saved(tmp_path):
    result, _ = run_selection(
        tmp_path, make_table([150, 30]), metric="cost:fn=5,fp=1", assess="none"
    )
    directory = Directory.from_location(tmp_path / "run")
    best = pd.read_parquet(tmp_path / "run/history.parquet").score.max()
    assert 0 < result["search_score"] == best < 1
    assert get_run_status(directory, read_manifest(directory))["search_score"] == best


def test_deleted_selected_rows_are_rewritten_unless_the_data_changed(tmp_path):
    run = prepare_run(tmp_path, make_table([60, 10]), assess="none")
    directory = Directory.from_location(tmp_path / "run")
    run.execute(directory, open_inline_backend)
    before = directory.read("selected.csv")
    directory.delete("selected.csv")
    run.execute(directory, open_inline_backend)
    assert directory.read("selected.csv") == before
    directory.delete("selected.csv")
    make_table([60, 10], seed=1).to_parquet(tmp_path / "data.parquet")
    with pytest.raises(InputError, match="data"):
        run.execute(directory, open_inline_backend)


def test_formulas_markup_and_control_characters_in_names_are_escaped(tmp_path):
    frame = make_table([90, 15], labels=("=1+1", "<script>\x1b[2J")).rename(columns={"a": "row"})
    frame.insert(0, "@id", [f"=id{index}" for index in range(len(frame))])
    frame.loc[0, "state"] = None
    frame.to_csv(tmp_path / "data.csv", index=False)
    output_directory = tmp_path / "run"
    options = (
        "--drop",
        "@id",
        "--assess",
        "holdout",
        "--backend",
        "inline",
        "--out",
        output_directory,
    )
    stdout = run_cli("select", tmp_path / "data.csv", *options).stdout
    assert "removed" in stdout
    assert "\x1b" not in stdout
    selected = pd.read_csv(output_directory / "selected.csv")
    assert list(selected) == ["'@id", "row_original", "b", "c", "state", "row"]
    assert selected["'@id"].tolist() == [f"'=id{number - 1}" for number in selected.row]
    assert "'=1+1" in set(selected.state)
    page = (output_directory / "report.html").read_text()
    assert "Rows kept" in page
    assert "&lt;script&gt;" in page
    assert "<script>" not in page

"""Stored work resumes if its scores are still valid, and is never mixed with other versions'."""

import json
import runpy
import shutil
import warnings
from pathlib import Path

import pandas as pd
import pytest

from smoteopt_ray.seeds import derive_seed
from tests.commands import invoke_cli, invoke_cli_json, run_cli, strip_timing

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"
INLINE = ("--backend", "inline")
BUDGET = ("--particles", 4, "--generations", 3, "--assess", "holdout", "--seed", 4, *INLINE)
SEARCH_ARGUMENTS = {
    "joint": ("missing.csv", "--preset", "joint", "--param", "centres=8"),
    "region": ("region.csv", "--preset", "joint", "--param", "centres=8"),
    "classifier": ("missing.csv", "--classifier", "user_models:make_logistic"),
}


@pytest.fixture
def fixture_copy(tmp_path):
    """A copy of the fixtures. Their data paths are relative, so commands run inside it."""
    return Path(shutil.copytree(FORMAT_1, tmp_path / "copy"))


def read_files(directory):
    """Return the content of each file under `directory`, by relative path."""
    return {
        path.relative_to(directory): path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file()
    }


@pytest.mark.parametrize("run", ["paper-unfinished", "select"])
def test_an_unchanged_method_continues_from_its_checkpoints(run, fixture_copy):
    before = pd.read_parquet(fixture_copy / run / "history.parquet").query("search == 'final'")
    process = run_cli("resume", run, *INLINE, "--json", cwd=fixture_copy)
    assert json.loads(process.stdout)["status"] == "finished"
    assert "earlier version" not in process.stderr
    after = pd.read_parquet(fixture_copy / run / "history.parquet")
    assert len(after.query("search == 'final'")) > len(before)
    pd.testing.assert_frame_equal(after[: len(before)], before)


def test_the_paper_preset_reaches_the_released_result(fixture_copy):
    expected = json.loads((fixture_copy / "paper-unfinished-resumed.json").read_text())
    result = invoke_cli_json("resume", "paper-unfinished", *INLINE, cwd=fixture_copy)
    assert result["best_params"] == expected["best_params"]
    assert result["held_out"] == pytest.approx(expected["held_out"], abs=1e-6)


@pytest.mark.parametrize("name", SEARCH_ARGUMENTS)
def test_a_changed_method_searches_again_and_deletes_nothing(name, fixture_copy):
    run = fixture_copy / f"{name}-unfinished"
    before = read_files(run)
    process = run_cli(
        "search", *SEARCH_ARGUMENTS[name], *BUDGET, "--out", run, "--json", cwd=fixture_copy
    )
    assert "Searching again" in process.stderr
    expected = invoke_cli_json(
        "search",
        *SEARCH_ARGUMENTS[name],
        *BUDGET,
        "--preset",
        "joint",
        "--out",
        "new",
        cwd=fixture_copy,
    )
    assert strip_timing(json.loads(process.stdout)) == strip_timing(expected)
    after = read_files(run)
    for path, content in before.items():
        assert after[path if len(path.parts) > 1 else "superseded-1" / path] == content
    assert invoke_cli_json("status", run, cwd=fixture_copy)["generations_done"] == 3


@pytest.mark.parametrize("name", ["joint", "region"])
def test_a_repeated_command_finds_the_released_default_directory(name, fixture_copy):
    manifest = json.loads((fixture_copy / name / "run.json").read_text())
    directory = f"runs/{manifest['name']}-{derive_seed(0, repr(manifest['identity'])):08x}"
    shutil.copytree(fixture_copy / name, fixture_copy / directory)
    process = run_cli("search", *SEARCH_ARGUMENTS[name], *BUDGET, "--json", cwd=fixture_copy)
    assert json.loads(process.stdout) == json.loads(
        (fixture_copy / name / "result.json").read_text()
    )
    assert "shown as stored" in process.stderr


def test_an_unfinished_default_directory_stays_the_default_after_migration(fixture_copy):
    manifest = json.loads((fixture_copy / "joint-unfinished" / "run.json").read_text())
    name = f"{manifest['name']}-{derive_seed(0, repr(manifest['identity'])):08x}"
    shutil.copytree(fixture_copy / "joint-unfinished", fixture_copy / "runs" / name)
    for _ in range(2):
        result = invoke_cli_json("search", *SEARCH_ARGUMENTS["joint"], *BUDGET, cwd=fixture_copy)
        assert result["settings"]["preset"] == "joint"
    assert [path.name for path in (fixture_copy / "runs").iterdir()] == [name]


@pytest.mark.parametrize(
    ("run", "class_counts"),
    [("quoted", {"'-1'": 58, "'+1'": 22}), ("na-label", {"NEG": 50, "POS": 22})],
)
def test_a_run_whose_labels_are_now_parsed_differently_resumes(run, class_counts, fixture_copy):
    result = invoke_cli_json("resume", f"{run}-unfinished", *INLINE, cwd=fixture_copy)
    assert (result["status"], result["data"]["class_counts"]) == ("finished", class_counts)


def test_a_run_whose_test_table_has_copies_warns_and_leaves_them_out(fixture_copy):
    held_out_path = fixture_copy / "overlap-unfinished" / "held_out.parquet"
    stored_row_count = len(pd.read_parquet(held_out_path))
    process = run_cli("resume", "overlap-unfinished", *INLINE, cwd=fixture_copy)
    assert "copies of training rows are now left out of the test score" in process.stderr
    assert len(pd.read_parquet(held_out_path)) == stored_row_count - 15


def test_changed_data_is_still_refused(fixture_copy):
    table = pd.read_csv(fixture_copy / "region.csv", keep_default_na=False)
    table[1:].to_csv(fixture_copy / "region.csv", index=False)
    process = run_cli("resume", "region-unfinished", *INLINE, cwd=fixture_copy, status=2)
    assert "the data has changed" in process.stderr


def test_omitted_options_take_the_stored_values(fixture_copy):
    result = invoke_cli_json(
        "search", "missing.csv", *INLINE, "--out", "paper-unfinished", cwd=fixture_copy
    )
    assert (result["settings"]["preset"], result["settings"]["seed"]) == ("paper", 4)
    process = run_cli(
        "search", "missing.csv", "--seed", 0, "--out", "paper", cwd=fixture_copy, status=2
    )
    assert "seed was 4 and is now 0" in process.stderr


@pytest.mark.parametrize(
    ("suite", "source"),
    [
        ("suite", "table.csv"),
        ("suite-searches", "missing.csv"),
        ("suite-region", "region-repeated.csv"),
    ],
)
def test_adding_a_method_to_a_stored_suite_keeps_its_cells(suite, source, fixture_copy):
    before = pd.read_parquet(fixture_copy / suite / "results.parquet")
    invoke_cli("suite", source, "--methods", "rus", *INLINE, "--out", suite, cwd=fixture_copy)
    after = pd.read_parquet(fixture_copy / suite / "results.parquet")
    assert len(after) == len(before) + 5
    pd.testing.assert_frame_equal(after.query("method != 'rus'").reset_index(drop=True), before)


@pytest.mark.parametrize(
    ("suite", "method"),
    [("suite-region", "none"), ("suite-searches", "paper"), ("suite-searches", "smote")],
)
def test_a_deleted_cell_of_a_stored_suite_is_recomputed_identically(suite, method, fixture_copy):
    before = pd.read_parquet(fixture_copy / suite / "results.parquet")
    shutil.rmtree(fixture_copy / suite / "cells")
    before.query("method != @method").to_parquet(fixture_copy / suite / "results.parquet")
    invoke_cli("resume", suite, *INLINE, cwd=fixture_copy)
    after = pd.read_parquet(fixture_copy / suite / "results.parquet")
    pd.testing.assert_series_equal(after.roc_auc, before.roc_auc, atol=1e-6)


def test_only_new_cells_of_a_changed_method_are_refused(fixture_copy):
    command = ("suite", "missing.csv", "--seeds", 2, *INLINE, "--out", "suite-searches")
    process = run_cli(*command, "--methods", "joint", cwd=fixture_copy, status=2)
    assert "it was version 1 and is now version 2" in process.stderr
    result = invoke_cli_json(*command, "--methods", "smote,joint2=joint", cwd=fixture_copy)
    assert result["status"] == "finished"
    assert any("'joint' are from earlier code" in note for note in result["notes"])
    counts = pd.read_parquet(
        fixture_copy / "suite-searches" / "results.parquet"
    ).method.value_counts()
    assert counts.to_dict() == {"joint": 5, "joint2": 10, "paper": 10, "smote": 10, "bayes": 10}


@pytest.mark.parametrize("name", ["optimize", "joint", "paper", "sapso", "selector"])
def test_a_stored_checkpoint_directory_continues(name, fixture_copy):
    call, directory = (
        runpy.run_path(fixture_copy / "checkpoint_calls.py")["CALLS"][name],
        fixture_copy / f"checkpoint-{name}",
    )
    before = read_files(directory / "checkpoints")
    with warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always")
        result = call(checkpoint_dir=directory)
    has_changed = name in ("joint", "selector")  # the table has missing cells
    assert (
        any("Searching again" in str(warning.message) for warning in caught_warnings) == has_changed
    )
    stored = json.loads((fixture_copy / "checkpoint-results.json").read_text())[name]
    expected = call() if has_changed else stored
    assert result["best_score"] == pytest.approx(expected["best_score"])
    assert result.get("scores", []) == pytest.approx(expected.get("scores", []))
    assert before.items() <= read_files(directory / "checkpoints").items()
    assert call(checkpoint_dir=directory) == result


@pytest.mark.parametrize("command", ["search", "suite"])
def test_an_edited_imported_module_is_refused(command, tmp_path, make_customer_table):
    make_customer_table().to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "settings.py").write_text("DEPTH = 2\n")
    (tmp_path / "model.py").write_text(
        "from sklearn.tree import DecisionTreeClassifier\nimport settings\n"
        "def make():\n    return DecisionTreeClassifier(max_depth=settings.DEPTH)\n"
    )
    options = ("--classifier", "model:make") if command == "search" else ("--methods", "model:make")
    arguments = (command, "t.csv", *options, "--particles", 1, "--generations", 1, *INLINE)
    invoke_cli(*arguments, cwd=tmp_path)
    (tmp_path / "settings.py").write_text("DEPTH = 30\n")
    seed_options = ("--seeds", 2) if command == "suite" else ()
    assert "'settings'" in run_cli(*arguments, *seed_options, cwd=tmp_path, status=2).stderr


@pytest.mark.parametrize("command", ["select", "search"])
def test_row_numbers_shift_when_unlabelled_rows_are_prepended(
    command, tmp_path, make_customer_table
):
    table, name = (
        make_customer_table(),
        "selected.csv" if command == "select" else "held_out.parquet",
    )
    rows = []
    for content in (table, pd.concat([table[:3].assign(churn=None), table])):
        content.to_csv(tmp_path / "t.csv", index=False)
        invoke_cli(command, "t.csv", "--generations", 1, *INLINE, "--out", "run", cwd=tmp_path)
        read = pd.read_csv if command == "select" else pd.read_parquet
        rows.append(read(tmp_path / "run" / name).row)
    assert (rows[1] == rows[0] + 3).all()

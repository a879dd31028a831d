import json
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from sklearn.metrics import cohen_kappa_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from smoteopt_ray.data.options import ReadOptions
from smoteopt_ray.errors import InputError, StorageError
from smoteopt_ray.metrics.registry import METRICS
from smoteopt_ray.storage import Directory
from smoteopt_ray.suites import records, runner, task
from smoteopt_ray.suites.collection import find_sources, load_suite_dataset
from smoteopt_ray.suites.methods import BUILT_IN
from smoteopt_ray.suites.records import CellStore, save_record
from smoteopt_ray.suites.suite import collect_suite_notes
from tests.commands import run_cli
from tests.suites.helpers import INLINE, drop_timings, run_suite, write_table

SMALL_BUDGET = {"particles": 3, "generations": 3}


@pytest.fixture
def table(tmp_path):
    return write_table(tmp_path / "one.csv")


def test_cell_scores_match_scikit_learn(tmp_path, table):
    results = run_suite(tmp_path / "out", [table], "none,custom=sklearn.svm:SVC", classifier="svm")
    suite_dataset = load_suite_dataset(str(table), ReadOptions())
    X, y = suite_dataset.dataset.values, suite_dataset.dataset.y
    for fold, (train, test) in enumerate(suite_dataset.make_splits(0), 1):
        model = make_pipeline(StandardScaler(), SVC()).fit(X[train], y[train])
        kappa = cohen_kappa_score(y[test], model.predict(X[test]))
        auc = roc_auc_score(y[test], model.decision_function(X[test]))
        cells = results[results.fold == fold]
        np.testing.assert_allclose(cells[["kappa", "roc_auc"]], [[kappa, auc]] * 2, atol=1e-9)


def test_every_built_in_method_beats_chance(tmp_path, table):
    results = run_suite(tmp_path / "out", [table], ",".join(BUILT_IN), **SMALL_BUDGET)
    assert results.error.dropna().tolist() == []
    assert len(results) == 5 * len(BUILT_IN)
    assert results.groupby("method").roc_auc.mean().min() > 0.6
    assert results.cpu_seconds.min() > 0


def test_extended_suite_runs_only_new_cells_and_equals_single_request(tmp_path, table):
    other, output_directory = write_table(tmp_path / "other.csv", 1), tmp_path / "grown"
    first = run_suite(output_directory, [table], "joint", **SMALL_BUDGET)
    extended = run_suite(output_directory, [other], "rus", seed_count=2, **SMALL_BUDGET)
    assert len(extended) == 40
    assert_frame_equal(extended.merge(first), first)  # even the timings
    expected = run_suite(
        tmp_path / "whole", [other, table], "rus,joint", seed_count=2, **SMALL_BUDGET
    )
    assert_frame_equal(drop_timings(extended), drop_timings(expected))
    assert len([path for path in output_directory.rglob("*.*") if path.name != ".lock"]) == 3


def test_storage_error_stops_suite_and_searches_resume(tmp_path, table, monkeypatch):
    def raise_storage_error(*_):
        raise StorageError("full")

    expected = run_suite(tmp_path / "short", [table], "joint", **SMALL_BUDGET)
    monkeypatch.setattr(task, "SINGLE_TASK_SECONDS", 0)
    with monkeypatch.context() as patch:
        patch.setattr(task, "save_record", raise_storage_error)
        with pytest.raises(StorageError):
            run_suite(tmp_path / "out", [table], "joint", **SMALL_BUDGET)
    checkpointed_count = len(list(tmp_path.glob("out/checkpoints/*/generation-000002.parquet")))
    spy = Mock(wraps=task._run_search_in_task)
    monkeypatch.setattr(task, "_run_search_in_task", spy)
    resumed = run_suite(tmp_path / "out", [table], "joint", **SMALL_BUDGET)
    assert_frame_equal(drop_timings(resumed), drop_timings(expected))
    assert checkpointed_count > 0
    assert spy.call_count <= 5 - checkpointed_count
    assert not (tmp_path / "out/checkpoints").exists()


def test_failed_cells_are_recorded_and_retried(tmp_path, table, monkeypatch):
    names = (
        "MajorityClassifier",
        "FailingClassifier",
        "InvalidLabelClassifier",
        "SingleClassSampler",
    )
    methods = ",".join(f"{name}=tests.suites.custom_methods:{name}" for name in names)
    results = run_suite(tmp_path / "out", [table], methods).set_index("method")
    assert results.kappa["MajorityClassifier"].tolist() == [0] * 5
    assert set(results.error["FailingClassifier"]) == {"OSError: <b>injected failure</b>"}
    assert results.error["InvalidLabelClassifier"].str.contains("one class from 0 to 1").all()
    assert results.error["SingleClassSampler"].str.contains("two classes").all()
    monkeypatch.setenv("DISABLE_CLASSIFIER_FAILURE", "1")
    retried = run_suite(tmp_path / "out", [table], methods)
    assert set(retried.method[retried.error.notna()]) == {
        "InvalidLabelClassifier",
        "SingleClassSampler",
    }


def test_cell_fails_when_all_candidates_fail(tmp_path, table):
    classifier = "tests.suites.custom_methods:FailingClassifier"
    results = run_suite(tmp_path / "out", [table], "paper", classifier=classifier, **SMALL_BUDGET)
    assert results.error.str.contains("injected failure").tolist() == [True] * 5


def test_incompatible_requests_raise_without_changing_files(tmp_path, table):
    output_directory, custom_method = (
        tmp_path / "out",
        "a=tests.suites.custom_methods:MajorityClassifier",
    )
    run_suite(output_directory, [table], custom_method)
    before = {path: path.read_bytes() for path in output_directory.rglob("*.*")}
    (tmp_path / "more").mkdir()
    same_name_table = write_table(tmp_path / "more/one.csv", 1)
    for message, sources, methods, settings in [
        ("classifier was", [table], custom_method, {"classifier": "tree"}),
        ("metric was", [table], custom_method, {"metric": "mcc"}),
        ("both called 'one'", [table, same_name_table], custom_method, {}),
        ("'one' has changed", [same_name_table], custom_method, {}),
        ("stands for", [table], "a=tests.suites.custom_methods:FailingClassifier", {}),
        ("built-in method", [table], "smote=tests.suites.custom_methods:FailingClassifier", {}),
        ("Did you mean smote", [table], "smoet", {}),
        ("returned a dict", [table], "builtins:dict", {}),
        ("no file or directory", ["keel45"], custom_method, {}),
    ]:
        with pytest.raises(InputError, match=message):
            run_suite(output_directory, sources, methods, **settings)
    assert {path: path.read_bytes() for path in output_directory.rglob("*.*")} == before


def test_explicit_default_metric_affects_only_selection_methods(tmp_path, table):
    output_directory, settings = (
        tmp_path / "out",
        {"classifier": "1nn", "particles": 2, "generations": 1},
    )
    explicit = {**settings, "selection_metric": "kappa"}
    run_suite(output_directory, [table], "none", **settings)
    run_suite(output_directory, [table], "bqigsa", **explicit)
    with pytest.raises(InputError, match="Give --metric kappa"):
        run_suite(output_directory, [table], "editing", **settings)
    extended = run_suite(output_directory, [table], "rus", seed_count=2, **settings)
    expected = run_suite(tmp_path / "whole", [table], "none,bqigsa,rus", seed_count=2, **explicit)
    assert_frame_equal(drop_timings(extended), drop_timings(expected))


def test_edited_classifier_is_noted_and_gets_no_new_cells(tmp_path, table, monkeypatch):
    module, output_directory = tmp_path / "my_classifier.py", tmp_path / "out"
    monkeypatch.syspath_prepend(tmp_path)

    def is_noted(methods, code):
        module.write_text(f"from sklearn.svm import SVC\nmake = lambda: SVC({code})\n")
        run_suite(output_directory, [table], methods, classifier="my_classifier:make")
        return "--classifier" in " ".join(
            collect_suite_notes(json.loads((output_directory / "run.json").read_text()))
        )

    assert not is_noted("none", "")
    assert is_noted("none", "C=9")
    with pytest.raises(InputError, match="'my_classifier' was edited"):
        is_noted("rus", "C=9")


def test_directory_source_lists_tables_and_notes_skipped_files(tmp_path, table):
    (tmp_path / "README.md").write_text("about")
    run_suite(tmp_path / "out", [tmp_path], "none")
    assert find_sources([str(tmp_path)]) == ([str(table)], ["Not read as data sets: 'README.md'."])


def test_leaking_folds_are_repaired_and_noted(tmp_path, shared_keel):
    archives = [*shared_keel.glob("*/abalone9-18-5-fold.zip"), *shared_keel.glob("*/glass6-5-*")]
    results = run_suite(tmp_path, archives, "none", classifier="1nn").set_index("dataset")
    assert results.note["abalone9-18"].str.contains("leak").all()
    assert results.note["glass6"].isna().all()
    assert results.recall["abalone9-18"].max() < 0.7  # 1-NN recalls every row that it has seen
    datasets = json.loads((tmp_path / "run.json").read_text())["datasets"]
    assert {record["folds"] for record in datasets.values()} == {"official"}


@pytest.mark.parametrize("damage", [{"seeds": "0"}, {"datasets": {"one": {}}}, {"cells": None}])
def test_damaged_manifest_raises_with_its_path(tmp_path, table, damage):
    run_suite(tmp_path / "out", [table], "none", classifier="1nn")
    path = tmp_path / "out/run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | damage))
    with pytest.raises(InputError, match=r"out/run\.json is damaged"):
        run_suite(path.parent, [table], "none", classifier="1nn")
    assert "out/run.json is damaged" in run_cli("status", path.parent, status=2).stderr


def test_concurrent_writers_lose_no_cell(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "MIN_MERGE_FILE_COUNT", 4)
    directory, kappa = Directory.from_location(tmp_path), METRICS["kappa"]
    writers = [CellStore(directory, kappa), CellStore(directory, kappa)]
    for seed in range(30):
        record = {"dataset": "../d", "method": "m", "fold": 1, "seed": seed, "error": None}
        save_record(directory, record)
        writers[seed % 2].add(record)
    assert directory.exists("results.parquet")
    for writer in writers:
        writer.merge()
    (tmp_path / "results.parquet").write_bytes(b"truncated")
    assert CellStore(directory, kappa).to_table()["seed"].to_pylist() == list(range(30))
    assert len(list((tmp_path / "cells").iterdir())) == 2


def test_deadline_stops_suite_and_keeps_finished_cells(tmp_path, table, monkeypatch):
    run_suite(tmp_path / "out", [table], "none")
    clock = Mock()  # counts finished cells, so that the machine's load does not matter
    clock.time.return_value = 0
    monkeypatch.setattr(runner, "time", clock)

    def advance_clock(fraction, message):
        clock.time.return_value = int(message.partition("/")[0])

    session = replace(INLINE, on_progress=advance_clock, deadline=8)
    assert 5 < len(run_suite(tmp_path / "out", [table], "joint", 200, session)) < 2000


def test_edited_method_module_is_noted(tmp_path, table, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for edits in (0, 1):
        (tmp_path / "edited.py").write_text("from sklearn.svm import SVC" + "\n" * edits)
        run_suite(tmp_path / "out", [table], "edited:SVC")
        notes = collect_suite_notes(json.loads((tmp_path / "out/run.json").read_text()))
        assert sum("was edited" in note for note in notes) == edits

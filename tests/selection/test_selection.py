import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from imblearn.metrics import geometric_mean_score
from sklearn.neighbors import KNeighborsClassifier

from smoteopt_ray.data.dataset import Dataset, Feature, Schema
from smoteopt_ray.distributed.threads import InlineBackend
from smoteopt_ray.errors import InputError
from smoteopt_ray.metrics.registry import METRICS
from smoteopt_ray.search.checkpoints import Checkpoints
from smoteopt_ray.search.loop import SearchLimit, run_search
from smoteopt_ray.search.workers import LocalReference
from smoteopt_ray.selection.problem import InstanceSelectionProblem, SMOTEPSOProblem
from smoteopt_ray.storage import Directory

G_MEAN = METRICS["g_mean"]


def make_blobs(counts, seed=0, shift=1.0):
    y = np.repeat(np.arange(len(counts)), counts).astype(np.int32)
    X = np.random.default_rng(seed).normal(size=(len(y), 3)) + shift * y[:, None]
    schema = Schema(tuple(map(Feature, "abc")), "class", tuple(range(len(counts))))
    return Dataset("blobs", schema, X, y, np.arange(len(y)) + 1)


def execute_search(problem, worker_count=1, **options):
    def run_job(workers):
        return run_search(problem.create_optimizer(), problem, workers, 0, **options)

    [(_, history)] = InlineBackend(worker_count).run([run_job])
    return history


def test_selection_outperforms_all_rows_on_test_data():
    train, test = make_blobs([400, 20]), make_blobs([2000, 2000], seed=1)
    selection = InstanceSelectionProblem(LocalReference(train), None, 0, G_MEAN)

    def score_held_out(rows):
        model = KNeighborsClassifier(1).fit(train.values[rows], train.y[rows])
        return geometric_mean_score(test.y, model.predict(test.values))

    assert score_held_out(selection.get_selected_rows(execute_search(selection))) > max(
        0.75, score_held_out(slice(None)) + 0.1
    )


def test_resuming_with_more_workers_selects_the_same_rows(tmp_path):
    selection = InstanceSelectionProblem(
        LocalReference(make_blobs([150, 15])), None, 0, G_MEAN, generations=4
    )
    initial_size = len(pickle.dumps(selection))
    uninterrupted = execute_search(selection)
    assert len(pickle.dumps(selection)) == initial_size
    interrupted = execute_search(
        selection,
        checkpoints=Checkpoints(Directory.from_location(str(tmp_path)), {}),
        limit=SearchLimit(generations=2),
    )
    assert not interrupted.finished
    assert len(selection.get_selected_rows(interrupted)) >= 2
    copy = pickle.loads(pickle.dumps(selection))
    resumed = execute_search(
        copy, worker_count=2, checkpoints=Checkpoints(Directory.from_location(str(tmp_path)), {})
    )
    np.testing.assert_array_equal(resumed.scores, uninterrupted.scores)
    np.testing.assert_array_equal(
        copy.get_selected_rows(resumed), selection.get_selected_rows(uninterrupted)
    )


def test_only_the_training_rows_matter():
    dataset, rows = make_blobs([150, 20]), np.arange(0, 170, 2)
    subset = InstanceSelectionProblem(LocalReference(dataset), rows, 0, G_MEAN, generations=2)
    standalone = replace(subset, data=LocalReference(dataset.take(rows)), rows=None)
    np.testing.assert_array_equal(
        subset.get_selected_rows(execute_search(subset)),
        standalone.get_selected_rows(execute_search(standalone)),
    )


@pytest.mark.parametrize(
    ("counts", "scale"), [([80, 20, 0, 6, 1], 1), ([1, 1], 1), ([30, 4], 0), ([20, 20], 1)]
)
def test_selection_contains_every_class(counts, scale):
    dataset = make_blobs(counts)
    dataset = replace(dataset, values=scale * dataset.values)
    selection = InstanceSelectionProblem(LocalReference(dataset), None, 0, G_MEAN, generations=2)
    assert set(dataset.y[selection.get_selected_rows(execute_search(selection))]) == set(dataset.y)


@pytest.mark.parametrize("key", ["groups", "times"])
def test_duplicates_of_a_row_do_not_validate_it(key):
    patients = np.random.default_rng(0).permutation(80).repeat(5)
    noise = make_blobs([60, 20], shift=0).take(patients)
    declared = replace(noise, **{key: patients if key == "groups" else np.arange(400.0) // 5})
    all_rows = np.packbits(np.ones(400, bool))
    ungrouped_score, grouped_score = (
        InstanceSelectionProblem(LocalReference(dataset), None, 0, G_MEAN, "none")(all_rows).score
        for dataset in (noise, declared)
    )
    assert grouped_score < ungrouped_score - 0.05


def test_smote_pso_oversamples_the_minority_class():
    dataset = make_blobs([200, 12])
    smote = SMOTEPSOProblem(LocalReference(dataset), None, 0, G_MEAN)
    history = execute_search(smote)
    summary = smote.summarize(history)
    assert summary["best_params"]["N"] > 0
    assert summary["search_score"] > smote(np.array([0, 1])).score
    test = make_blobs([500, 500], seed=1)
    baseline_recall, recall = (
        model.predict(test.values).classes[test.y == 1].mean()
        for model in (smote.fit_baselines()["no selection"], smote.fit_model(history))
    )
    assert recall > baseline_recall


def test_errors_name_the_invalid_setting():
    data = LocalReference(make_blobs([20, 5]))
    with pytest.raises(InputError, match="tabu"):
        InstanceSelectionProblem(data, None, 0, G_MEAN, "taboo")
    with pytest.raises(InputError, match="particle"):
        InstanceSelectionProblem(data, None, 0, G_MEAN, particles=-1).create_optimizer()
    with pytest.raises(InputError, match="two classes"):
        InstanceSelectionProblem(data, np.arange(20), 0, G_MEAN).create_optimizer()


def test_import_does_not_load_numba():
    code = "import sys, smoteopt_ray.selection.problem; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

"""What a search costs beyond its evaluations, with checkpoints on, beside the peers'."""

import sys
import time
import uuid
import warnings
from contextlib import redirect_stdout
from functools import partial

import numpy as np
import optuna
from scipy.stats import uniform
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import RandomizedSearchCV, cross_val_score

from jobs.benchmarks.tables import generate_table
from jobs.benchmarks.timing import Comparison, time_calls
from smoteopt_ray import Real, SAPSOSearchCV, optimize

MIN_EVALUATIONS = 100
TABLE = generate_table(40, 2, 0.5)


class NoOpClassifier(ClassifierMixin, BaseEstimator):
    """Scores -(`x`² + `y`²) without training, so that a search measures only overhead."""

    def __init__(self, x=0.0, y=0.0):
        self.x, self.y = x, y

    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        return self

    def score(self, X, y):
        return -(self.x**2 + self.y**2)


def _create_objectives():
    """Return local functions, so that a worker that needs only the first imports nothing."""

    def compute_sphere(params):
        return params["x"] ** 2 + params["y"] ** 2

    def cross_validate(params):
        return -cross_val_score(NoOpClassifier(**params), *TABLE, cv=2).mean()

    return compute_sphere, cross_validate


SPHERE, CROSS_VALIDATED = _create_objectives()
DISTRIBUTIONS = dict.fromkeys("xy", uniform(-1, 2))


# Each runs a search of about `evaluation_count` evaluations; it returns the actual count.
def run_optimize(backend, directory, evaluation_count):
    """Run `optimize` for `evaluation_count` on `backend`, with checkpoints in `directory`."""
    space = dict.fromkeys("xy", Real(-1, 1))
    budget = {"particles": 20, "generations": evaluation_count // 20, "random_state": 0}
    return len(optimize(SPHERE, space, **budget, backend=backend, checkpoint_dir=directory).history)


def run_sapso_search(backend, directory, evaluation_count):
    """Run `SAPSOSearchCV` for `evaluation_count` on `backend`, with checkpoints in `directory`."""
    execution_options = {"backend": backend, "checkpoint_dir": directory}
    search = SAPSOSearchCV(
        NoOpClassifier(),
        DISTRIBUTIONS,
        n_iter=evaluation_count,
        cv=2,
        random_state=0,
        **execution_options,
    )
    return len(search.fit(*TABLE).cv_results_["params"])


def run_randomized_search(directory, evaluation_count):
    """Run `RandomizedSearchCV` for `evaluation_count`; it writes nothing to `directory`."""
    return (
        RandomizedSearchCV(NoOpClassifier(), DISTRIBUTIONS, n_iter=evaluation_count, cv=2)
        .fit(*TABLE)
        .n_iter
    )


def run_optuna(objective, journal_path, evaluation_count):
    """Run Optuna on `objective` for `evaluation_count`, with its journal at `journal_path`."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    journal = optuna.storages.journal.JournalFileBackend(str(journal_path))
    study = optuna.create_study(storage=optuna.storages.JournalStorage(journal))
    study.optimize(
        lambda trial: objective({name: trial.suggest_float(name, -1, 1) for name in "xy"}),
        evaluation_count,
    )
    return len(study.trials)


def run_ray_tune(objective, directory, evaluation_count):
    """Run Ray Tune on `objective` for `evaluation_count`, with its storage in `directory`."""
    from ray import tune

    results = tune.Tuner(
        lambda params: {"value": objective(params)},
        param_space={name: tune.uniform(-1, 1) for name in "xy"},
        tune_config=tune.TuneConfig(num_samples=evaluation_count, reuse_actors=True),
        run_config=tune.RunConfig(storage_path=str(directory), verbose=0),
    ).fit()
    return results.num_terminated


def _time_inline(scratch_directory, search):
    seconds, counts = time_calls(lambda: search(scratch_directory / uuid.uuid4().hex, 300))
    return seconds / counts[-1]


def _time_on_new_ray(scratch_directory, search, evaluation_count):
    import ray

    ray.init(address="local", include_dashboard=False, logging_level="ERROR", log_to_driver=False)
    with warnings.catch_warnings(action="ignore"), redirect_stdout(sys.stderr):
        started = time.perf_counter()
        actual_count = search(scratch_directory / uuid.uuid4().hex, evaluation_count)
        seconds = time.perf_counter() - started
    ray.shutdown()
    return seconds, actual_count


def _measure_ray_costs(scratch_directory, search, max_evaluations):
    """Return the cold start-up seconds, and the seconds per further evaluation."""
    (short_seconds, short_count), (long_seconds, long_count) = (
        _time_on_new_ray(scratch_directory, search, evaluation_count)
        for evaluation_count in (MIN_EVALUATIONS, max_evaluations)
    )
    evaluation_seconds = (long_seconds - short_seconds) / (long_count - short_count)
    return short_seconds - short_count * evaluation_seconds, evaluation_seconds


def compare_overhead(scratch_directory):
    """Yield the overhead per evaluation, inline and on Ray, working in `scratch_directory`."""
    import ray.tune  # noqa: F401  (its import is no part of a search's time)

    for name, run_package, peer, run_peer in (
        ("optimize", run_optimize, "Optuna", partial(run_optuna, SPHERE)),
        ("SAPSOSearchCV", run_sapso_search, "Optuna", partial(run_optuna, CROSS_VALIDATED)),
        ("SAPSOSearchCV", run_sapso_search, "RandomizedSearchCV", run_randomized_search),
    ):
        seconds = _time_inline(scratch_directory, partial(run_package, "inline"))
        yield Comparison(f"`{name}`", seconds, peer, _time_inline(scratch_directory, run_peer))
    # The counts are large enough to hide the variance of the start.
    (start, seconds), (peer_start, peer_seconds) = (
        _measure_ray_costs(scratch_directory, partial(run_optimize, "ray"), 10_100),
        _measure_ray_costs(scratch_directory, partial(run_ray_tune, SPHERE), 600),
    )
    remark = f"starts in {start:.1f} and {peer_start:.1f} s"
    yield Comparison("`optimize` on Ray", seconds, "Ray Tune", peer_seconds, remark)

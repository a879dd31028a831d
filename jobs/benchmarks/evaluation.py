"""One `paper` evaluation (5 folds of SMOTE, 10 rounds, 20 centres, Kappa) on one thread.

The package and NumPy prepare folds, scaling and neighbours once; the pipeline follows its docs.
"""

import itertools

import numpy as np
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import cohen_kappa_score
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from jobs.benchmarks.speed_commands import run_command
from jobs.benchmarks.tables import generate_table
from jobs.benchmarks.timing import Comparison, time_calls
from smoteopt_ray.data.encoding import Encoder
from smoteopt_ray.data.readers.catalog import load_bundled
from smoteopt_ray.data.readers.frames import create_dataset
from smoteopt_ray.search.config import SearchConfig
from smoteopt_ray.search.hyperparameter_problem import HyperparameterProblem
from smoteopt_ray.search.workers import LocalReference
from tests.support import numpy_reference as reference

N, K, ROUNDS, CENTRES = 2, 5, 10, 20
SMALL_TABLE = "yeast-2_vs_4"


class RBFNetwork(ClassifierMixin, BaseEstimator):
    """The paper's RBF network from scikit-learn components; `random_state` draws the centres."""

    def __init__(self, random_state=None):
        self.random_state = random_state

    def fit(self, X, y, sample_weight=None):
        rng = np.random.default_rng(self.random_state)
        self.centres_ = X[rng.choice(len(X), CENTRES, replace=False)]
        self.gamma_ = CENTRES / euclidean_distances(self.centres_, squared=True).max()
        hidden = rbf_kernel(X, self.centres_, self.gamma_)
        self.output_ = RidgeClassifier(1e-5).fit(hidden, y, sample_weight)
        self.classes_ = self.output_.classes_
        return self

    def predict(self, X):
        return self.output_.predict(rbf_kernel(X, self.centres_, self.gamma_))


def create_package_evaluator(problem):
    """Return a function that evaluates a new candidate of `problem`."""
    # A width that differs in its ninth digit is a new candidate, so it misses the prediction cache.
    widths = (1 + 1e-9 * call for call in itertools.count())
    return lambda: problem.validator.evaluate({"N": N, "k": K, "width": next(widths)}).score


def create_numpy_evaluator(data, splits):
    """Return a function that cross-validates on the `splits` of `data` in NumPy."""
    rng, folds = np.random.default_rng(0), []
    y_true = np.concatenate([data.y[test] for _, test in splits])
    for train, test in splits:
        encoder = Encoder.fit(data.schema, data.values[train])
        X, y = encoder.transform(data.values[train]), data.y[train]
        neighbor_indices = reference.find_nearest_neighbors(X[y == 1], K)
        folds.append(
            (X, 2 * y - 1, X[y == 1], neighbor_indices, encoder.transform(data.values[test]))
        )

    def evaluate():
        predictions = []
        for X, signs, minority, neighbor_indices, X_test in folds:
            synthetic = reference.generate_smote_rows(minority, neighbor_indices, N, K, rng)
            rows, signs = (
                np.vstack((X, synthetic)),
                np.append(signs, [1] * len(synthetic)).astype(np.float32),
            )
            draws = (rows[rng.choice(len(rows), CENTRES, replace=False)] for _ in range(ROUNDS))
            predictions.append(reference.vote(X_test, reference.boost(rows, signs, draws)) > 0)
        return reference.compute_kappa(y_true, np.concatenate(predictions))

    return evaluate


def create_pipeline_evaluator(data, splits):
    """Return a function that cross-validates a pipeline on the `splits` of `data`."""
    X = Encoder.fit(data.schema, data.values).transform(data.values).astype(float)
    smote = SMOTE(sampling_strategy=lambda y: {1: (N + 1) * int(y.sum())}, k_neighbors=K)
    booster = AdaBoostClassifier(RBFNetwork(), n_estimators=ROUNDS)
    pipeline = make_pipeline(StandardScaler(), smote, booster)
    return lambda: cohen_kappa_score(data.y, cross_val_predict(pipeline, X, data.y, cv=splits))


def count_flops(data, splits):
    """Count the floating-point operations of one evaluation on the `splits` of `data`.

    Distances, the Gram triangle and the outputs count; exponentials and padding do not.
    """
    rows = sum(len(train) + N * data.y[train].sum() for train, _ in splits)
    features, units = data.values.shape[1], CENTRES + 1
    activations = 2 * CENTRES * features + 2 * units
    return ROUNDS * (rows * (activations + units * (units + 3)) + len(data) * activations)


def _time_command_evaluation(scratch_directory):
    options = "--preset", "paper", "--assess", "none", "--workers", 1
    result = run_command(scratch_directory, "search", f"keel:{SMALL_TABLE}", *options)[1]
    return result["timing"]["search_seconds"] / result["evaluations"]


def compare_evaluators(scratch_directory):
    """Yield the times of the three evaluators on each table, with their mean Kappa."""
    square = np.ones((1024, 1024), np.float32)
    tables = [load_bundled(SMALL_TABLE), create_dataset(*generate_table(20_000, 20, 0.05))]
    with threadpool_limits(1):
        sgemm_flops = 2 * 1024**3 / time_calls(lambda: square @ square)[0]
        for data in tables:
            problem = HyperparameterProblem(LocalReference(data), None, 0, SearchConfig("paper"))
            seconds, kappas = time_calls(create_package_evaluator(problem))
            share = count_flops(data, problem.splits) / seconds / sgemm_flops
            for peer, create_evaluator in (
                ("NumPy", create_numpy_evaluator),
                ("scikit-learn", create_pipeline_evaluator),
            ):
                peer_seconds, peer_kappas = time_calls(create_evaluator(data, problem.splits))
                remark = f"Kappa {np.mean(kappas):.2f} and {np.mean(peer_kappas):.2f}"
                remark += f"; {share:.0%} of `sgemm`" if peer == "NumPy" else ""
                task = "{:,} x {}".format(*data.values.shape)
                yield Comparison(task, seconds, peer, peer_seconds, remark)
                if peer == "NumPy" and data is tables[0]:
                    command_seconds = _time_command_evaluation(scratch_directory)
                    yield Comparison(f"{task}, in `search`", command_seconds, peer, peer_seconds)

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, cohen_kappa_score, f1_score

from smoteopt_ray.metrics.registry import METRICS, parse_metric
from smoteopt_ray.samplers.base import SamplerInput
from smoteopt_ray.samplers.smote import SMOTE_SAMPLER
from smoteopt_ray.selection.fitness import SelectionFitness
from smoteopt_ray.selection.problem import LOCAL_SEARCHES
from smoteopt_ray.selection.validation_points import ValidationPoints

G_MEAN = METRICS["g_mean"]


def compute_squared_distances(points, rows):
    return np.square(points[:, None].astype(float) - rows).sum(axis=2)


def create_points_from_rows(X, y, classes):
    return ValidationPoints(X, np.arange(len(y)), y, np.eye(classes)[y])


def compute_g_mean(confusion):
    return np.prod(confusion.diagonal() / confusion.sum(axis=1)) ** (1 / len(confusion))


def create_random_case(seed):
    """Integer coordinates give many exact ties and duplicates, and no rounding."""
    rng = np.random.default_rng(seed)
    rows, classes, features = rng.integers(12, 70), rng.integers(2, 5), rng.integers(1, 5)
    X, points = (rng.integers(0, 6, (n, features)).astype(np.float32) for n in (rows, 90))
    y = rng.permutation(np.arange(rows) % classes)
    groups = rng.integers(0, 4, rows) if seed % 2 else np.arange(rows)
    class_weights = rng.integers(0, 1000, (90, classes)).astype(float)
    validation = ValidationPoints(
        points, rng.integers(0, rows, 90), class_weights.argmax(axis=1), class_weights
    )
    penalties = rng.normal(0, 1e-3, classes)
    fitness = SelectionFitness(
        X, y, groups, validation, G_MEAN, penalties, rng.choice([1, 3, 10, 100])
    )

    def recompute(mask):
        allowed = mask & (groups != groups[validation.parents, None])
        distances = np.where(allowed, compute_squared_distances(points, X), np.inf)
        y_pred = np.where(
            allowed.any(axis=1), y[distances.argmin(axis=1)], (validation.classes + 1) % classes
        )
        confusion = class_weights.T @ np.eye(classes)[y_pred]
        return confusion, compute_g_mean(confusion) - penalties[y[mask]].sum()

    return fitness, recompute, y, rng


@pytest.mark.parametrize("seed", range(40))
def test_incremental_fitness_equals_a_full_recomputation(seed):
    fitness, recompute, y, rng = create_random_case(seed)
    state, score = fitness.create_state(rng.random(len(y)) < rng.choice([0, 0.1, 0.5, 1]))
    mask = state.mask.copy()
    for _ in range(80):
        confusion, expected = recompute(mask)
        np.testing.assert_array_equal(state.confusion, confusion)
        assert score == pytest.approx(expected, abs=1e-12)
        assert set(y[state.mask]) == set(y)
        row = rng.choice(np.flatnonzero(mask)) if rng.random() < 0.4 else rng.integers(len(y))
        score = fitness.flip_rows(state, [row])
        mask[row] = not mask[row] or np.sum(y[mask] == y[row]) == 1


@pytest.mark.parametrize("local_search", LOCAL_SEARCHES)
def test_local_search_scores_the_mask_that_it_returns(local_search):
    gains = []
    for seed in range(12):
        fitness, recompute, y, rng = create_random_case(seed)
        mask = rng.random(len(y)) < 0.4
        improved, score = fitness.improve_mask(mask, local_search, 300, seed)
        assert score == pytest.approx(recompute(improved)[1], abs=1e-12)
        assert set(y[improved]) == set(y)
        gains.append(score - fitness.create_state(mask)[1])
    assert min(gains) >= 0
    assert (max(gains) > 0) == (local_search != "none")


@pytest.mark.parametrize(
    ("name", "reference_metric"),
    [
        ("kappa", cohen_kappa_score),
        ("roc_auc", balanced_accuracy_score),
        ("pr_auc", f1_score),
        ("cost:fn=5,fp=1", lambda y, y_pred: 1 - (5 * sum(y > y_pred) + sum(y < y_pred)) / 60),
    ],
)
def test_metrics_match_leave_one_out(name, reference_metric):
    y = (np.arange(80) < 20).astype(int)
    X = (np.random.default_rng(0).normal(size=(80, 3)) + y[:, None]).astype(np.float32)
    fitness = SelectionFitness(
        X, y, np.arange(80), create_points_from_rows(X, y, 2), parse_metric(name), np.zeros(2)
    )
    y_pred = y[(compute_squared_distances(X, X) + 1e9 * np.eye(80)).argmin(axis=1)]
    assert fitness.create_state(np.ones(80, bool))[1] == pytest.approx(reference_metric(y, y_pred))


@pytest.mark.parametrize("group_size", [1, 3])
@pytest.mark.parametrize("N", [0, 6])
def test_synthetic_rows_never_classify_their_parents_groups(N, group_size):
    y, groups = (np.arange(90) < 18).astype(int), np.arange(90) // group_size
    X, is_discrete = np.random.default_rng(1).normal(size=(90, 3)).astype("f4"), np.zeros(3, bool)
    plan = SMOTE_SAMPLER.sample(SamplerInput(X, y, np.bincount(y)), {"N": N, "k": 4}, 0)
    parent_groups = groups[np.r_[np.c_[range(90), range(90)], plan.parent_pairs]]
    distances = compute_squared_distances(X, plan.resample_features(X, is_discrete))
    distances[(parent_groups == groups[:, None, None]).any(axis=2)] = np.inf
    expected = compute_g_mean(
        np.eye(2)[y].T @ np.eye(2)[plan.resample_column(y)[distances.argmin(axis=1)]]
    )
    fitness = SelectionFitness(X, y, groups, create_points_from_rows(X, y, 2), G_MEAN, np.zeros(2))
    assert fitness.score_oversampled(plan, is_discrete) == pytest.approx(expected)

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.neighbors import NearestNeighbors

from smoteopt_ray.samplers.base import SamplerInput
from smoteopt_ray.samplers.neighbors import find_nearest_neighbors
from smoteopt_ray.samplers.smote import SMOTE_SAMPLER


def create_plan(X, y, N, k, seed):
    return SMOTE_SAMPLER.sample(SamplerInput(X, y, np.bincount(y)), {"N": N, "k": k}, seed)


def make_table(counts, features=3):
    y = np.repeat(np.arange(len(counts)), counts).astype(np.int32)
    return np.random.default_rng(0).normal(size=(len(y), features)).astype(np.float32), y


@settings(max_examples=40, deadline=None, derandomize=True)
@given(rows=st.integers(2, 600), features=st.integers(1, 20), k=st.integers(1, 30))
def test_neighbours_match_scikit_learn(rows, features, k):
    X, k = make_table([rows], features)[0], min(k, rows - 1)
    indices, squared_distances = find_nearest_neighbors(X, k)
    expected = NearestNeighbors(n_neighbors=k).fit(X.astype(float)).kneighbors()[0]
    np.testing.assert_allclose(np.sqrt(squared_distances), expected, atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(X[indices] - X[:, None], axis=2), expected, atol=1e-5)


def test_ten_rows_and_N_of_three_give_three_from_each_parent_on_lines_to_neighbours():
    X, y = make_table([50, 10])
    plan = create_plan(X, y, 3, 4, seed=1)
    X_new = plan.resample_features(X, np.zeros(3, bool))[60:]
    parents, partners = plan.parent_pairs.T
    assert np.bincount(parents)[50:].tolist() == [3] * 10
    allowed = 50 + NearestNeighbors(n_neighbors=4).fit(X[50:]).kneighbors()[1]
    assert (allowed[parents - 50] == partners[:, None]).any(axis=1).all()
    expected = X[parents] + plan.interpolation_factors[:, None] * (X[partners] - X[parents])
    np.testing.assert_allclose(X_new, expected, atol=1e-6)


def test_interpolation_factors_and_neighbors_are_uniform():
    X, y = make_table([50, 6])
    plan = create_plan(X, y, 5000, 5, seed=2)
    assert np.histogram(plan.interpolation_factors, 10, (0, 1))[0] == pytest.approx(
        [3000] * 10, rel=0.06
    )
    partners = plan.parent_pairs[plan.parent_pairs[:, 0] == 50, 1]
    assert np.bincount(partners)[51:] == pytest.approx([1000] * 5, rel=0.1)


def test_identical_rows_never_pair_with_themselves():
    X, y = make_table([20, 5])
    X[20:] = 7
    plan = create_plan(X, y, 4, 10, seed=0)
    assert (plan.parent_pairs[:, 0] != plan.parent_pairs[:, 1]).all()
    assert (plan.resample_features(X, np.zeros(3, bool))[20:] == 7).all()


def test_one_hot_columns_stay_one_hot():
    X, y = make_table([30, 12], 1)
    X = np.hstack((X, np.eye(4, dtype=np.float32)[np.arange(42) % 4]))
    X_new = create_plan(X, y, 5, 8, 0).resample_features(X, np.arange(5) > 0)[42:]
    assert (np.sort(X_new[:, 1:], axis=1) == [0, 0, 0, 1]).all()


def test_every_rarer_class_grows_but_one_with_a_single_row():
    X, y = make_table([100, 50, 20, 10, 1])
    counts = np.bincount(create_plan(X, y, 9, 5, 0).resample_column(y))
    assert counts.tolist() == [100, 100, 100, 100, 1]


def test_a_sample_of_synthetic_rows_keeps_their_total_weight():
    X, y = make_table([300, 20])
    plan = create_plan(X, y, 10, 5, 0).subsample_synthetic_rows(50, 0)
    weights = plan.resample_weights(np.ones(320, np.float32))
    assert weights.tolist() == [1] * 320 + [4] * 50
    assert len(plan.resample_features(X, np.zeros(3, bool))) == 370

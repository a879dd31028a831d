import numpy as np
import pytest

from smoteopt_ray.search.ensemble_weights import compute_family_weights, compute_member_weights

NETWORK = {"family": "adarbfnn", "distance": "plain"}
ROTATED = {"family": "adarbfnn", "distance": "rotated"}
FOREST = {"family": "forest", "distance": "plain"}


def test_group_weight_is_independent_of_candidate_count():
    weights = compute_member_weights(
        [*[NETWORK] * 40, ROTATED, FOREST], np.ones(42), 30, max_per_family=24
    )
    assert [weights[:40].sum(), *weights[40:]] == pytest.approx([0.25, 0.25, 0.5])


def test_family_weight_is_independent_of_member_count():
    networks = [{**NETWORK, "distance": distance} for distance in "abcdef" * 3]
    weights = compute_member_weights([*networks, FOREST], np.ones(19), 30, max_per_family=12)
    assert (np.count_nonzero(weights), weights[-1]) == (13, pytest.approx(0.5))


def test_weights_are_less_even_with_more_minority_rows():
    small_sample, large_sample = (
        compute_member_weights([NETWORK, FOREST], np.array([1, 0.95]), n, 24) for n in (10, 200)
    )
    assert 0.5 < small_sample[0] < large_sample[0] < 1


def test_a_poor_family_is_left_out():
    assert compute_member_weights([NETWORK, FOREST], np.array([1.5, 0.5]), 30, 24).tolist() == [
        1,
        0,
    ]


@pytest.mark.parametrize("seed", range(5))
def test_weights_are_normalized_limited_and_monotonic_within_a_group(seed):
    rng = np.random.default_rng(seed)
    groups, scores = rng.integers(3, size=60), rng.normal(1, 0.05, 60)
    weights = compute_member_weights(
        [(NETWORK, ROTATED, FOREST)[k] for k in groups], scores, 20, max_per_family=4
    )
    assert weights.sum() == pytest.approx(1)
    assert np.count_nonzero(weights[groups < 2]) == 4
    for group in range(3):
        assert (np.diff(weights[groups == group][scores[groups == group].argsort()]) >= 0).all()


def test_a_family_is_weighted_by_its_best_score_and_more_evenly_on_fewer_rows():
    families, scores = ["a", "b", "a", "c"], [1.2, 1.1, 0.1, -50.0]
    few, many = (compute_family_weights(families, scores, size) for size in (10, 400))
    assert few["a"] > few["b"] > many["b"] > many["c"] > 0

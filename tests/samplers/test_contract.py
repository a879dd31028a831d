"""What every sampler must do."""

import numpy as np
import pytest

from smoteopt_ray.samplers.base import SamplerInput
from smoteopt_ray.samplers.registry import SAMPLERS
from smoteopt_ray.space import Space


@pytest.mark.parametrize("unit_point", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("class_counts", [[60, 12], [60, 2], [60, 20, 8, 1]])
@pytest.mark.parametrize("sampler", SAMPLERS.values(), ids=SAMPLERS.keys())
def test_a_plan_is_repeatable_and_applies_to_raw_and_encoded_rows(
    sampler, class_counts, unit_point
):
    class_counts, rng = np.array(class_counts), np.random.default_rng(0)
    y = rng.permutation(np.repeat(np.arange(len(class_counts)), class_counts)).astype(np.int32)
    raw = np.column_stack((100.0 * y + rng.random(len(y)), rng.integers(5, size=len(y))))
    X = raw.astype(np.float32)
    X.flags.writeable = y.flags.writeable = False
    space = Space(sampler.get_search_space(class_counts))
    assert space.parameters.keys() <= sampler.limits.keys()
    params = space.get_params(space.decode(np.full((1, len(space.parameters)), unit_point))[0])
    fold, is_discrete = SamplerInput(X, y, class_counts), np.array([False, True])
    plan = sampler.sample(fold, params, 3)
    rows, labels = plan.resample_features(raw, is_discrete), plan.resample_column(y)
    weights = plan.resample_weights(np.ones(len(y), np.float32))
    assert len(rows) == len(labels) == len(weights)
    assert set(labels) == set(y)
    assert (weights > 0).all()
    assert set(rows[:, 1]) <= set(raw[:, 1])
    np.testing.assert_array_equal(rows[:, 0] // 100, labels)
    np.testing.assert_allclose(plan.resample_features(X, is_discrete), rows, rtol=1e-5)
    repeated = sampler.sample(fold, params, 3)  # now with cached neighbors
    np.testing.assert_array_equal(repeated.resample_features(raw, is_discrete), rows)

"""SMOTE, then edited nearest neighbors (Batista et al., 2004)."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from smoteopt_ray.samplers.base import SamplerInput, SamplingPlan
from smoteopt_ray.samplers.neighbors import find_nearest_neighbors
from smoteopt_ray.samplers.smote import SMOTE_SAMPLER

CLEANING_NEIGHBORS = 3


def _sample(fold: SamplerInput, params: Mapping[str, Any], seed: int) -> SamplingPlan:
    """Remove each row with a neighbor of another class, unless no row of its class would remain."""
    plan = SMOTE_SAMPLER.sample(fold, params, seed)
    is_discrete = np.zeros(fold.X.shape[1], bool) if fold.is_discrete is None else fold.is_discrete
    X, y = plan.resample_features(fold.X, is_discrete), plan.resample_column(fold.y)
    neighbors = find_nearest_neighbors(X, min(CLEANING_NEIGHBORS, len(X) - 1))[0]
    is_kept = (y[neighbors] == y[:, None]).all(axis=1)
    is_kept |= (np.bincount(y, is_kept) == 0)[y]
    is_real_kept, is_synthetic_kept = np.split(is_kept, [len(fold.y)])
    return SamplingPlan(
        plan.parent_pairs[is_synthetic_kept],
        plan.interpolation_factors[is_synthetic_kept],
        np.flatnonzero(is_real_kept),
    )


SMOTE_ENN_SAMPLER = replace(SMOTE_SAMPLER, sample=_sample, is_neutral=None, relative_cost=2.0)

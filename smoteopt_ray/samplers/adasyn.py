"""ADASYN (He et al., 2008): a row is a parent in proportion to its neighbors of other classes."""

from dataclasses import replace
from functools import partial

import numpy as np

from smoteopt_ray.samplers.base import SamplerInput
from smoteopt_ray.samplers.smote import SMOTE_SAMPLER, sample_from_parents


def _choose_parents(fold: SamplerInput, label: int, k: int, size: int) -> np.ndarray:
    """Round the cumulative quotas, so that they sum to `size`. Without overlap it is SMOTE."""
    overlap = fold.compute_overlap(label, k)
    quotas = (overlap if overlap.any() else np.ones(len(overlap))).cumsum()
    return quotas.searchsorted((np.arange(size) + 0.5) * quotas[-1] / size)


ADASYN_SAMPLER = replace(SMOTE_SAMPLER, sample=partial(sample_from_parents, _choose_parents))

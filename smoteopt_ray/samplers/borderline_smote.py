"""Borderline-SMOTE 1 (Han et al., 2005): only rows near the class boundary are parents."""

from dataclasses import replace
from functools import partial

import numpy as np

from smoteopt_ray.samplers.base import SamplerInput
from smoteopt_ray.samplers.smote import SMOTE_SAMPLER, sample_from_parents

BOUNDARY_NEIGHBORS = 10


def _choose_parents(fold: SamplerInput, label: int, k: int, size: int) -> np.ndarray:
    overlap = fold.compute_overlap(label, BOUNDARY_NEIGHBORS)
    return np.flatnonzero((overlap >= 0.5) & (overlap < 1))  # at 1, the row counts as noise


BORDERLINE_SMOTE_SAMPLER = replace(
    SMOTE_SAMPLER, sample=partial(sample_from_parents, _choose_parents)
)

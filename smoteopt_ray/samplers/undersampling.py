"""Random undersampling of the larger classes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from smoteopt_ray.samplers.base import SamplerInput, SamplingPlan
from smoteopt_ray.samplers.class_weight import CLASS_WEIGHT_SAMPLER


def _sample(fold: SamplerInput, params: Mapping[str, Any], seed: int) -> SamplingPlan:
    """A `balance` of 0 keeps every row, and 1 shrinks all classes to the smallest one's size."""
    counts, rng, kept = fold.class_counts, np.random.default_rng(seed), []
    smallest = counts[counts > 1].min(initial=counts.max())  # a single row sets no target
    for label in np.flatnonzero(counts):
        rows = np.flatnonzero(fold.y == label)
        size = round(len(rows) * (smallest / counts[label]) ** params["balance"])
        kept.append(rng.permutation(rows)[: max(size, 1)])
    return SamplingPlan(kept_rows=np.sort(np.concatenate(kept)))


UNDERSAMPLING_SAMPLER = replace(CLASS_WEIGHT_SAMPLER, sample=_sample)

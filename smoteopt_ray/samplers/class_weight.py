"""Class weights: every row is kept, and the rarer classes' rows count for more."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from smoteopt_ray.samplers.base import Sampler, SamplerInput, SamplingPlan
from smoteopt_ray.space import Parameter, Real


def _sample(fold: SamplerInput, params: Mapping[str, Any], seed: int) -> SamplingPlan:
    """A `balance` of 0 changes nothing, and 1 gives all classes the same total weight."""
    ratios = fold.class_counts.max() / fold.class_counts[fold.y]
    return SamplingPlan(row_weights=ratios ** params["balance"])


def _get_search_space(class_counts: np.ndarray) -> dict[str, Parameter]:
    return {"balance": Real(0.1, 1.0)}


CLASS_WEIGHT_SAMPLER = Sampler(_sample, _get_search_space, limits={"balance": Real(0.0, 1.0)})

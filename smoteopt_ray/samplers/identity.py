"""The sampler `none`, which keeps the rows as they are."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from smoteopt_ray.samplers.base import Sampler, SamplerInput, SamplingPlan
from smoteopt_ray.space import Parameter


def _sample(fold: SamplerInput, params: Mapping[str, Any], seed: int) -> SamplingPlan:
    return SamplingPlan()


def _get_search_space(class_counts: np.ndarray) -> dict[str, Parameter]:
    return {}


IDENTITY_SAMPLER = Sampler(_sample, _get_search_space, limits={})

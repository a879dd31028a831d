"""SMOTE for any number of classes."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from smoteopt_ray import kernels
from smoteopt_ray.errors import InputError
from smoteopt_ray.samplers.base import Sampler, SamplerInput, SamplingPlan
from smoteopt_ray.samplers.class_balance import compute_imbalance_ratio, list_minority_classes
from smoteopt_ray.space import Categorical, Condition, Integer, Parameter

DEFAULT_K = 5
MAX_K = 10
MAX_SYNTHETIC_ROWS = 50_000_000

type ParentChooser = Callable[[SamplerInput, int, int, int], np.ndarray]


def require_smote_settings(N: int, k: int, class_counts: np.ndarray) -> None:
    """Refuse an `N` or a `k` that is invalid for classes of the sizes `class_counts`."""
    if N < 0 or k < 1:
        raise InputError(f"SMOTE needs N of at least 0 and k of at least 1, not N={N} and k={k}.")
    if N * int(class_counts[list_minority_classes(class_counts)].sum()) > MAX_SYNTHETIC_ROWS:
        raise InputError(f"N={N} would make over {MAX_SYNTHETIC_ROWS:,} synthetic rows. Lower it.")


def sample_from_parents(
    choose_parents: ParentChooser | None, fold: SamplerInput, params: Mapping[str, Any], seed: int
) -> SamplingPlan:
    """Add about N rows per row of the rarest class; larger classes get fewer, and at least one.

    Parameters
    ----------
    choose_parents : (fold, label, k, size) -> the indices within that class that take turns as
        parents. With None, all its rows do.
    fold, params, seed : as for `Sampler.sample`.
    """
    counts, pairs, factors = fold.class_counts, [], []
    max_deficit = compute_imbalance_ratio(counts) - 1 if params["N"] else 0
    for label in list_minority_classes(counts) if params["N"] else ():
        fraction = float(counts.max() / counts[label] - 1) / max_deficit if max_deficit else 1.0
        if not fraction:
            continue
        rows, neighbors = fold.get_class_neighbors(label, params["k"])
        size, k = max(1, round(params["N"] * fraction)) * len(rows), min(params["k"], len(rows) - 1)
        parents = choose_parents(fold, label, k, size) if choose_parents else np.arange(len(rows))
        if len(parents):
            pairs.append(np.empty((size, 2), np.int64))
            factors.append(np.empty(size))
            arguments = rows, parents, neighbors, k, seed + (label << 32)
            kernels.smote.draw_parent_pairs(*arguments, pairs[-1], factors[-1])
    return SamplingPlan(np.concatenate(pairs), np.concatenate(factors)) if pairs else SamplingPlan()


def _get_search_space(class_counts: np.ndarray) -> dict[str, Parameter]:
    max_N = math.ceil(compute_imbalance_ratio(class_counts))
    return {"N": Integer(0, max_N), "k": Integer(1, MAX_K)}


def _restrict_space(parameters: dict[str, Parameter], class_counts: np.ndarray, max_k: int) -> None:
    N, k = parameters["N"], parameters["k"]
    max_N = max(N.choices) if isinstance(N, Categorical) else N.high
    require_smote_settings(int(max_N), max_k, class_counts)
    if isinstance(k, Categorical):
        parameters["k"] = Categorical(sorted({min(choice, max_k) for choice in k.choices}))
    else:
        parameters["k"] = replace(k, low=min(k.low, max_k), high=min(k.high, max_k))


def _is_neutral(params: Mapping[str, Any]) -> bool:
    return not params["N"]


SMOTE_SAMPLER = Sampler(
    partial(sample_from_parents, None),
    _get_search_space,
    limits={"N": Integer(0, 100_000), "k": Integer(1, 1_000)},
    conditions=[Condition("k", "N", [0])],
    restrict_space=_restrict_space,
    is_neutral=_is_neutral,
)

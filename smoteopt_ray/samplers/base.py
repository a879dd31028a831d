"""The sampler interface: from one fold's rows to a plan that applies to any form of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from smoteopt_ray import kernels
from smoteopt_ray.samplers.neighbors import find_nearest_neighbors
from smoteopt_ray.seeds import create_rng
from smoteopt_ray.space import Conditions, Parameter


@dataclass(frozen=True)
class SamplingPlan:
    """The output of a sampler: the kept real rows, then the synthetic ones. The default is neutral.

    Attributes
    ----------
    parent_pairs : for each synthetic row, the int64 indices of its parent and of a neighbor.
    interpolation_factors : how far each synthetic row lies from its parent toward the neighbor.
    kept_rows : the indices of the real rows that remain; None for all.
    row_weights : a factor on each real row's weight, which its synthetic rows inherit.
    synthetic_weight : a further factor on the weights of the synthetic rows.
    """

    parent_pairs: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.int64))
    interpolation_factors: np.ndarray = field(default_factory=lambda: np.empty(0))
    kept_rows: np.ndarray | None = None
    row_weights: np.ndarray | None = None
    synthetic_weight: float = 1.0

    def subsample_synthetic_rows(self, max_rows: int, seed: int) -> SamplingPlan:
        """Return the plan with `max_rows` of its synthetic rows, at the same total weight."""
        if (count := len(self.interpolation_factors)) <= max_rows:
            return self
        kept = np.sort(create_rng(seed, "synthetic rows").choice(count, max_rows, replace=False))
        return replace(
            self,
            parent_pairs=self.parent_pairs[kept],
            interpolation_factors=self.interpolation_factors[kept],
            synthetic_weight=count / max_rows,
        )

    def resample_features(self, X: np.ndarray, is_discrete: np.ndarray) -> np.ndarray:
        """Apply the plan to `X`, raw or encoded; `is_discrete` columns are never interpolated."""
        kept = X if self.kept_rows is None else X[self.kept_rows]
        if not len(factors := self.interpolation_factors):
            return kept
        result = np.empty((len(kept) + len(factors), X.shape[1]), X.dtype)
        result[: len(kept)] = kept
        interpolate = kernels.smote.interpolate[X.dtype]
        interpolate(
            np.ascontiguousarray(X), self.parent_pairs, factors, is_discrete, result[len(kept) :]
        )
        return result

    def resample_column(self, values: np.ndarray) -> np.ndarray:
        """Apply the plan to per-row `values`, such as labels: a synthetic row has its parent's."""
        kept = values if self.kept_rows is None else values[self.kept_rows]
        return np.concatenate((kept, values[self.parent_pairs[:, 0]]))

    def resample_weights(self, weights: np.ndarray) -> np.ndarray:
        """Apply the plan, with its row weights, to the rows' float32 `weights`."""
        scaled = weights if self.row_weights is None else weights * self.row_weights
        result = self.resample_column(scaled.astype(np.float32, copy=False))
        result[len(result) - len(self.interpolation_factors) :] *= self.synthetic_weight
        return result


@dataclass(frozen=True, eq=False)
class SamplerInput:
    """One fold's rows, with the neighbor tables that all candidates share.

    Attributes
    ----------
    X, y : the rows, in the space where distances are measured, and their class indices.
    class_counts : the class sizes that the rows represent, which may be a subsample.
    min_cached_k : neighbors to find at once, so that a later, larger k needs no new search.
    is_discrete : the columns that are never interpolated; by default none.
    """

    X: np.ndarray
    y: np.ndarray
    class_counts: np.ndarray
    min_cached_k: int = 0
    is_discrete: np.ndarray | None = None
    _cache: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict, init=False)
    _neighbor_labels: dict[int, np.ndarray] = field(default_factory=dict, init=False)

    def get_class_neighbors(self, label: int, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of class `label`, and `k` or more neighbors of each, as their indices."""
        cached = self._cache.get(label)
        if cached is None or cached[1].shape[1] < min(k, len(cached[0]) - 1):
            rows = np.flatnonzero(self.y == label)
            count = min(max(k, self.min_cached_k), len(rows) - 1)
            cached = self._cache[label] = rows, find_nearest_neighbors(self.X[rows], count)[0]
        return cached

    def compute_overlap(self, label: int, k: int) -> np.ndarray:
        """Return, for each row of class `label`, the fraction of other classes in `k` neighbors."""
        labels = self._neighbor_labels.get(label)
        if labels is None or labels.shape[1] < min(k, len(self.y) - 1):
            count = min(max(k, self.min_cached_k) + 1, len(self.y))
            neighbors = find_nearest_neighbors(self.X, count, self.X[self.y == label])[0]
            labels = self._neighbor_labels[label] = self.y[neighbors[:, 1:]]  # 0 is the row itself
        return (labels[:, :k] != label).mean(axis=1)


@dataclass(frozen=True)
class Sampler:
    """A resampling method.

    Attributes
    ----------
    sample : (fold, params, seed) -> plan. It must be a pure function.
    get_search_space : the default ranges, from the training rows' class counts.
    limits : the widest range that a user may ask for, for each of its parameters.
    conditions : the parameters that are inactive for some values of others.
    restrict_space : narrows the final ranges, given the class counts and the largest usable k.
    is_neutral : whether these parameters leave the rows as they are.
    relative_cost : of sampling, in the units of `ModelFamily.estimate_cost`.
    """

    sample: Callable[[SamplerInput, Mapping[str, Any], int], SamplingPlan]
    get_search_space: Callable[[np.ndarray], dict[str, Parameter]]
    limits: Mapping[str, Parameter]
    conditions: Conditions = ()
    restrict_space: Callable[[dict[str, Parameter], np.ndarray, int], None] | None = None
    is_neutral: Callable[[Mapping[str, Any]], bool] | None = None
    relative_cost: float = 0.0

"""`SMOTE`, the sampler."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from smoteopt_ray.errors import InputError
from smoteopt_ray.estimators.feature_table import FeatureTable
from smoteopt_ray.estimators.sampler import BaseResampler
from smoteopt_ray.estimators.search_session import RandomState, require_count, resolve_seed
from smoteopt_ray.samplers.base import SamplerInput, SamplingPlan
from smoteopt_ray.samplers.class_balance import list_minority_classes
from smoteopt_ray.samplers.smote import DEFAULT_K, SMOTE_SAMPLER, require_smote_settings
from smoteopt_ray.seeds import create_rng, derive_seed


class FrameOversampler:
    """SMOTE with `seed` on `table` with class indices `y`. Only minority rows are encoded.

    `min_cached_k` neighbors are cached, for a caller that will try several values of k.
    `labels` are the classes to oversample; by default all but the largest.
    """

    def __init__(
        self,
        table: FeatureTable,
        y: np.ndarray,
        seed: int,
        min_cached_k: int = 0,
        labels: Any = None,
    ) -> None:
        self.counts, self._seed = np.bincount(y), derive_seed(seed, "smote")
        is_minority = np.isin(
            np.arange(len(self.counts)),
            list_minority_classes(self.counts) if labels is None else labels,
        )
        # Shuffled, because parents are used round-robin and the last round may be partial.
        self._rows = create_rng(seed, "parents").permutation(np.flatnonzero(is_minority[y]))
        X = table.encode_rows(self._rows)
        self._fold = SamplerInput(X, y[self._rows], self.counts, min_cached_k)

    def _sample(self, fold: SamplerInput, N: int, k: int, size: int | None = None) -> SamplingPlan:
        require_smote_settings(N, k, fold.class_counts)
        plan = SMOTE_SAMPLER.sample(fold, {"N": N, "k": k}, self._seed)
        return SamplingPlan(self._rows[plan.parent_pairs[:size]], plan.interpolation_factors[:size])

    def create_plan(self, N: int, k: int) -> SamplingPlan:
        """Return the plan of SMOTE with `N` and `k`."""
        return self._sample(self._fold, N, k)

    def create_plan_by_class(self, added_counts: Mapping[int, int], k: int) -> SamplingPlan:
        """Return the plan that adds `added_counts` rows, by class index, with `k`."""
        plans = [SamplingPlan()]
        for label, count in added_counts.items():
            # As the only minority class, beside one that is made up.
            counts = np.append(
                self.counts * (np.arange(len(self.counts)) == label), self.counts.max() + 1
            )
            fold = replace(self._fold, class_counts=counts)
            plans.append(self._sample(fold, int(-(-count // counts[label])), k, count))
        pairs = np.concatenate([plan.parent_pairs for plan in plans])
        return SamplingPlan(pairs, np.concatenate([plan.interpolation_factors for plan in plans]))


class SMOTE(BaseResampler):
    """Add rows between each minority row and its nearest neighbors of the same class.

    Distances are measured on standardised columns, so units do not matter. Arrays, sparse matrices
    and DataFrames keep their type and dtypes; missing values are allowed.

    Parameters
    ----------
    N : synthetic rows per row of the smallest class; larger classes get fewer. With None, every
        class is oversampled to the size of the largest. A class of one row is unchanged.
    k : the number of nearest neighbors to draw from, at most the other rows of the class.
    sampling_strategy : instead of `N`, as in imbalanced-learn: a ratio, a name or sizes by class.
    k_neighbors : imbalanced-learn's name for `k`.
    random_state : an integer makes the result reproducible.

    Attributes
    ----------
    parents_ : for each synthetic row, the indices in X of its parent and of the neighbor.
    gaps_ : for each synthetic row, the interpolation factor from its parent to the neighbor.
    k_ : by class, the k that was used.
    sampling_strategy_ : by class, the number of rows added.
    """

    def __init__(
        self,
        N: int | None = None,
        k: int = DEFAULT_K,
        *,
        sampling_strategy: Any = "auto",
        k_neighbors: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.N = N
        self.k = k
        self.sampling_strategy = sampling_strategy
        self.k_neighbors = k_neighbors
        self.random_state = random_state

    def _resample(
        self, table: FeatureTable, classes: np.ndarray, y: np.ndarray
    ) -> tuple[Any, np.ndarray]:
        if self.k_neighbors is not None and self.k != DEFAULT_K:
            raise InputError("k and k_neighbors are aliases. Give only one of them.")
        name = "k" if self.k_neighbors is None else "k_neighbors"
        k, seed, labels = (
            require_count(name, getattr(self, name)),
            resolve_seed(self.random_state),
            classes.tolist(),
        )
        if self.N is None:
            requested = self._count_added_rows(classes, y)
            sampler = FrameOversampler(table, y, seed, labels=(minorities := list(requested)))
            plan = sampler.create_plan_by_class(requested, k)
        elif self.sampling_strategy != "auto":
            raise InputError(
                "N and sampling_strategy both say how many rows to add. Give only one."
            )
        else:
            sampler = FrameOversampler(table, y, seed)
            minorities = list(list_minority_classes(sampler.counts))
            plan = sampler.create_plan(require_count("N", self.N, minimum=0), k)
        parents = plan.parent_pairs[:, 0]
        added_counts = np.bincount(y[parents], minlength=len(classes))
        self.parents_, self.gaps_ = plan.parent_pairs, plan.interpolation_factors
        self.k_ = {labels[index]: min(k, int(sampler.counts[index]) - 1) for index in minorities}
        self.sampling_strategy_ = {labels[index]: int(added_counts[index]) for index in minorities}
        return table.append_synthetic_rows(plan), np.concatenate((np.arange(len(y)), parents))

    def _count_added_rows(self, classes: np.ndarray, y: np.ndarray) -> dict[int, int]:
        """Return the rows that `sampling_strategy` adds, by class index."""
        counts = np.bincount(y)
        if self.sampling_strategy == "auto":
            return {
                label: int(counts.max() - counts[label]) for label in list_minority_classes(counts)
            }
        from imblearn.utils import check_sampling_strategy

        try:
            added = check_sampling_strategy(self.sampling_strategy, classes[y], "over-sampling")
        except (ValueError, TypeError) as error:
            raise InputError(f"sampling_strategy is {self.sampling_strategy!r}. {error}") from None
        by_index = {
            classes.tolist().index(label): int(count) for label, count in (added or {}).items()
        }
        return {index: count for index, count in by_index.items() if counts[index] > 1}

"""The labels that predictions are scored against, and predictions together with those labels."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from smoteopt_ray.data.dataset import Dataset

MIN_PRIORITY = 0.02  # of a majority row that is confidently predicted; the largest is 2


@dataclass(frozen=True, eq=False)
class Targets:
    """Class indices `y`, with the rows' `weights` and their indices `rows` in a data set."""

    y: np.ndarray
    weights: np.ndarray | None = None  # None if they are all 1
    rows: np.ndarray | None = None

    @classmethod
    def from_dataset(cls, dataset: Dataset, rows: np.ndarray) -> Self:
        """Return the targets of these `rows` of `dataset`."""
        weights = None if dataset.weights is None else dataset.weights[rows]
        return cls(dataset.y[rows], weights, rows)

    def __len__(self) -> int:
        return len(self.y)

    def take(self, indices: np.ndarray | slice) -> Self:
        """Return the subset at `indices`."""
        arrays = {name: array[indices] for name, array in vars(self).items() if array is not None}
        return replace(self, **arrays)

    def count_classes(self, class_count: int = 2) -> np.ndarray:
        """Return the total weight of each of at least `class_count` classes."""
        return np.bincount(self.y, self.weights, class_count)


@dataclass(frozen=True, eq=False, kw_only=True)
class ScoredRows(Targets):
    """Targets with a model's probabilities `scores`, as in `Predictions`, and their `groups`."""

    scores: np.ndarray
    groups: np.ndarray | None = None


def sample_by_priority(
    priorities: np.ndarray, draws: np.ndarray, max_rows: int
) -> tuple[np.ndarray, float]:
    """Return the `max_rows` rows with the largest `priorities` / `draws`, and the next ratio.

    With uniform `draws`, weighting a kept row by max(1, ratio / priority) makes every sum unbiased
    (Duffield, Lund and Thorup, 2007). Sampling a sample again, with the same draws, is valid too.
    """
    if len(ratios := priorities / draws) <= max_rows:
        return np.arange(len(ratios)), 0.0
    order = np.argpartition(-ratios, max_rows)
    return np.sort(order[:max_rows]), float(ratios[order[max_rows]])


def compute_priorities(y: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Favour the rows that metrics depend on: those outside class 0 by `y` or by `scores`."""
    return MIN_PRIORITY + (y > 0) + (scores[:, 0] if scores.shape[1] == 1 else 1 - scores[:, 0])


def subsample_scored_rows(scored: ScoredRows, max_rows: int) -> ScoredRows:
    """Return a weighted sample of at most `max_rows` of the rows `scored`."""
    if len(scored) <= max_rows:
        return scored
    priorities = compute_priorities(scored.y, scored.scores)
    draws = 1 - np.random.default_rng(0).random(len(scored))
    kept, ratio = sample_by_priority(priorities, draws, max_rows)
    sample, factors = scored.take(kept), np.maximum(1, ratio / priorities[kept])
    return replace(sample, weights=factors if sample.weights is None else factors * sample.weights)

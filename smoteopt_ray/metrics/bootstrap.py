"""Intervals for held-out metrics, and for their paired differences, by a Bayesian bootstrap.

Each draw reweights the rows, or whole groups, and adds Jeffreys' half observation of each outcome.
Without that prior, ten minority rows that are all predicted correctly give a zero-width interval.
"""

from typing import Any

import numpy as np

from smoteopt_ray.metrics.registry import Metric, list_metrics
from smoteopt_ray.metrics.scoring import assign_score_bins, compute_all_metrics, split_one_vs_rest
from smoteopt_ray.metrics.targets import Targets

DRAW_COUNT, SCORER_DRAW_COUNT = 1000, 200
MAX_UNITS = 1000  # more rows or groups than this are pooled at random
MAX_LEVELS = 512
# The bootstrap varies the scored rows, but the saved model also differs from the scored ones. This
# nominal level gives 95% coverage of its score; `jobs.benchmarks.verdicts` checks that.
SCORE_LEVEL = 0.98


class Bootstrap:
    """Draws over the labels `y_true`, by row or by `groups`, from the generator `rng`.

    `weights` are those of the rows.
    """

    def __init__(
        self,
        y_true: np.ndarray,
        groups: np.ndarray | None,
        rng: np.random.Generator,
        weights: np.ndarray | None = None,
    ) -> None:
        units = np.unique(
            np.arange(len(y_true)) if groups is None else groups, return_inverse=True
        )[1]
        self._y_true, self._rng, self._row_weights = y_true, rng, weights
        # The weight of the prior's observation of each class is that of a typical row.
        self._prior_weights = np.ones(y_true.max() + 2)
        for label in () if weights is None else np.unique(y_true):
            self._prior_weights[label] = np.median(np.asarray(weights)[y_true == label])
        self._units = rng.permutation(units.max() + 1)[units] % MAX_UNITS
        # Shared by all models, so that their differences are paired.
        self._weights = rng.standard_exponential((DRAW_COUNT, self._units.max() + 1), np.float32)

    def sum_weights(self, bins: np.ndarray, bin_count: int) -> np.ndarray:
        """Return each draw's weight in each of `bin_count` bins, given the rows' `bins`."""
        used, bins = np.unique(bins, return_inverse=True)
        size = self._weights.shape[1] * len(used)
        counts = np.bincount(self._units * len(used) + bins, self._row_weights, size)
        totals = np.zeros((DRAW_COUNT, bin_count))
        totals[:, used] = self._weights @ counts.reshape(-1, len(used)).astype(np.float32)
        return totals

    def draw_prior(self, label: int) -> np.ndarray:
        """Return each draw's weight of half an observation of the class `label`."""
        return self._prior_weights[label] * self._rng.gamma(0.5, size=DRAW_COUNT)

    def draw_metrics(
        self, y_pred: np.ndarray, scores: np.ndarray, chosen: Metric
    ) -> dict[str, np.ndarray]:
        """Return draws of every metric, and the `chosen` one, for `y_pred` and `scores`."""
        class_count, rng = max(2, scores.shape[1]), self._rng
        confusions = self.sum_weights(self._y_true * class_count + y_pred, class_count**2)
        confusions = confusions.reshape(DRAW_COUNT, class_count, class_count)
        for label in np.unique(self._y_true):
            confusions[:, label, label] += self.draw_prior(label)
            others = (label + rng.integers(1, class_count, DRAW_COUNT)) % class_count
            confusions[np.arange(DRAW_COUNT), label, others] += self.draw_prior(label)
        draws = {m.name: m.function(confusions) for m in list_metrics("confusion", chosen)}
        metrics, pairs = list_metrics("ranking", chosen), split_one_vs_rest(self._y_true, scores)
        levels = (self._draw_level_weights(*pair) for pair in pairs)
        if values := [[metric.function(weights) for metric in metrics] for weights in levels]:
            draws |= zip((metric.name for metric in metrics), np.mean(values, axis=0), strict=True)
        return draws

    def score_predictions(
        self, y_pred: np.ndarray, scores: np.ndarray, chosen: Metric, level: float = SCORE_LEVEL
    ) -> tuple[Any, dict[str, np.ndarray]]:
        """Return the metrics as `held_out` with their `intervals` at `level`, and the draws.

        `y_pred`, `scores` and `chosen` are as in `draw_metrics`.
        """
        values: Any = compute_all_metrics(self._y_true, y_pred, scores, chosen, self._row_weights)
        draws = self.draw_metrics(y_pred, scores, chosen)
        intervals = {key: compute_interval(draws[key], values[key], level) for key in draws}
        return {"held_out": values, "intervals": intervals}, draws

    def draw_scorer(
        self, targets: Targets, y_pred: np.ndarray, scores: np.ndarray, metric: Metric
    ) -> np.ndarray:
        """Return the user's `metric` of `y_pred` and `scores` on `targets`, then on resamples."""
        probabilities = np.hstack((1 - scores, scores)) if scores.shape[1] == 1 else scores
        rng, unit_count = np.random.default_rng(0), self._weights.shape[1]  # paired between models
        counts = rng.multinomial(unit_count, [1 / unit_count] * unit_count, SCORER_DRAW_COUNT)
        counts[0], values = 1, list[float]()
        masks = [targets.y == label for label in np.unique(targets.y)]
        pools = [(np.flatnonzero(m), np.flatnonzero(~m)) for m in masks if not m.all()]
        for row_counts in counts:
            rows = np.repeat(np.arange(len(targets)), row_counts[self._units])
            sources = rows
            for members, others in pools if values else ():
                if rng.random() < 0.5:  # half a row of each class that is predicted like another
                    rows = np.append(rows, rng.choice(members))
                    sources = np.append(sources, rng.choice(others))
            if not values or np.ptp(targets.y[rows]):
                predictions = y_pred[sources], probabilities[sources]
                values.append(metric.function(targets.take(rows), *predictions))
        return np.array(values)

    def _draw_level_weights(self, is_positive: np.ndarray, scores: np.ndarray) -> np.ndarray:
        bins, bin_count = assign_score_bins(is_positive, scores)
        levels = bins // 2 // -(-bin_count // (2 * MAX_LEVELS))
        weights = self.sum_weights(2 * levels + is_positive, 2 * (levels.max() + 1))
        weights = weights.reshape(DRAW_COUNT, -1, 2)
        for side in (0, 1):  # half a row of each class that scores like the other class
            other_levels = self._rng.choice(levels[is_positive != side], DRAW_COUNT)
            weights[np.arange(DRAW_COUNT), other_levels, side] += self.draw_prior(
                self._y_true[is_positive == side].min()
            )
        return weights


def compute_interval(draws: np.ndarray, estimate: float, level: float = 0.95) -> list[float]:
    """Return the central fraction `level` of `draws`, extended if needed to hold `estimate`."""
    ordered, tail_size = np.sort(draws), max(1, round(len(draws) * (1 - level) / 2))
    low, high = float(ordered[tail_size - 1]), float(ordered[-tail_size])
    return [min(low, estimate), max(high, estimate)]

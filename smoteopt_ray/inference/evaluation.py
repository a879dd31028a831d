"""Score labelled new rows in bounded memory, and compare them with the training-time estimate."""

from collections.abc import Mapping
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from smoteopt_ray.data.copies import hash_rows
from smoteopt_ray.data.dataset import Schema
from smoteopt_ray.data.drift import ColumnSummaries, DriftCheck
from smoteopt_ray.errors import InputError
from smoteopt_ray.metrics.bootstrap import SCORE_LEVEL, Bootstrap
from smoteopt_ray.metrics.registry import Metric, get_metric_label, list_metrics
from smoteopt_ray.metrics.scoring import compute_confusion_matrix
from smoteopt_ray.metrics.targets import ScoredRows, compute_priorities, sample_by_priority
from smoteopt_ray.models.ensemble import Predictions
from smoteopt_ray.seeds import create_rng

MAX_SCORES = 200_000  # beyond this, ranking metrics and intervals come from a weighted sample
MAX_PERIODS = 24
INTERVAL_LEVEL = 0.95
FALSE_ALARM_RATE = 0.025  # for each of the two metrics that judge a model
NEED_TWO_CLASSES = ("kappa", "g_mean", "mcc", "balanced_accuracy")
NEED_POSITIVES = ("recall", "f_measure")


class LabelledBatch(NamedTuple):
    """New rows with the model's predictions. `groups` are codes that agree between batches."""

    values: np.ndarray | None  # None where the model has no column summaries
    y: np.ndarray
    predictions: Predictions
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None


class Periods(NamedTuple):
    """The ascending `starts` of consecutive periods, and their `labels`."""

    starts: np.ndarray
    labels: list[str]


def divide_into_periods(times: np.ndarray, is_date: bool) -> Periods:
    """Return at most `MAX_PERIODS` periods that cover `times`; calendar ones if `is_date`."""
    distinct = np.unique(times)
    for unit in "DMY" if is_date else ():
        dates = np.unique(
            distinct.astype(np.int64).astype("datetime64[s]").astype(f"datetime64[{unit}]")
        )
        if len(dates) <= MAX_PERIODS // (2 if unit == "D" else 1) or unit == "Y":
            starts = dates.astype("datetime64[s]").astype(np.int64).astype(float)
            return Periods(starts, list(map(str, dates)))
    if len(distinct) <= MAX_PERIODS:
        return Periods(distinct, [f"{value:.15g}" for value in distinct])
    starts = distinct[np.arange(MAX_PERIODS // 2) * len(distinct) // (MAX_PERIODS // 2)]
    return Periods(starts, [f"from {value:.15g}" for value in starts])


class _Totals:
    """The confusion matrix and drift statistics of some rows, and a sample of their scores."""

    def __init__(self, class_count: int, check: DriftCheck | None, max_scores: int) -> None:
        self.row_count, self._confusion, self._check = 0, np.zeros((class_count,) * 2), check
        self._max_rows, self._rng = max_scores // (class_count - 1), create_rng(0, "evaluation")
        self._sample: list[np.ndarray] = []
        self._ratio = 0.0

    def add_rows(self, batch: LabelledBatch, rows: np.ndarray | slice) -> None:
        y, classes, scores = (array[rows] for array in (batch.y, *batch.predictions))
        weights = np.ones(len(y)) if batch.weights is None else batch.weights[rows]
        groups = self.row_count + np.arange(len(y)) if batch.groups is None else batch.groups[rows]
        self.row_count += len(y)
        self._confusion += compute_confusion_matrix(y, classes, len(self._confusion), weights)
        if self._check and batch.values is not None:
            self._check.add_batch(batch.values[rows])
        draws = 1 - self._rng.random(len(y))
        arrays = [compute_priorities(y, scores), draws, y, classes, scores, weights, groups]
        if self._sample:
            arrays = list(map(np.concatenate, zip(self._sample, arrays, strict=True)))
        kept, ratio = sample_by_priority(arrays[0], arrays[1], self._max_rows)
        self._sample, self._ratio = [array[kept] for array in arrays], max(self._ratio, ratio)

    def summarize(self, metric: Metric) -> dict[str, Any]:
        priorities, _, y, classes, scores, weights, groups = self._sample
        weights = weights * np.maximum(1, self._ratio / priorities)
        bootstrap = Bootstrap(y, groups, create_rng(0, "intervals"), weights)
        summary, _ = bootstrap.score_predictions(classes, scores, metric, INTERVAL_LEVEL)
        for item in list_metrics("confusion", metric):
            value = summary["held_out"][item.name] = float(item.function(self._confusion[None])[0])
            low, high = summary["intervals"][item.name]
            summary["intervals"][item.name] = [min(low, value), max(high, value)]
        if np.count_nonzero(counts := self._confusion.sum(axis=1)) < 2:
            has_positives = len(counts) == 2 and counts[1] > 0
            for name in NEED_TWO_CLASSES + (() if has_positives else NEED_POSITIVES):
                summary["held_out"][name] = None
                summary["intervals"].pop(name, None)
        drifts = self._check.find_drift() if self._check else []
        return {
            "rows": self.row_count,
            **summary,
            "confusion": self._confusion.round().astype(int).tolist(),
            "drift": {drift.column: drift.message for drift in drifts},
        }


class Evaluation:
    """Accumulates labelled batches, in total and by `periods`.

    `profile` is the schema and the summaries of the training columns, if they are known, and
    `background` holds some training rows.
    """

    def __init__(
        self,
        class_count: int,
        profile: tuple[Schema, ColumnSummaries] | None,
        background: np.ndarray | None,
        periods: Periods | None,
    ) -> None:
        def create_totals(max_scores: int) -> _Totals:
            return _Totals(class_count, DriftCheck(*profile) if profile else None, max_scores)

        self._overall, self._periods = create_totals(MAX_SCORES), periods
        self._by_period = [
            create_totals(MAX_SCORES // 8) for _ in (periods.labels if periods else ())
        ]
        # Only rows with measurements are unlikely to recur by chance.
        is_distinctive = background is not None and (background % 1 > 0).sum(axis=1).mean() >= 2
        self._training_hashes = (
            hash_rows(background) if background is not None and is_distinctive else None
        )
        self._seen_hashes: set[int] = set()
        self.notes = (
            [] if profile else ["This model stores no column summaries to check drift with."]
        )

    def add_batch(self, batch: LabelledBatch) -> None:
        """Count the rows of `batch`."""
        self._overall.add_rows(batch, slice(None))
        if self._training_hashes is not None and batch.values is not None:
            self._seen_hashes.update(
                np.intersect1d(self._training_hashes, hash_rows(batch.values)).tolist()
            )
        if self._periods and batch.times is not None:
            indices = self._periods.starts.searchsorted(batch.times, side="right") - 1
            for index in np.unique(indices):
                self._by_period[index].add_rows(batch, indices == index)

    def summarize(self, metric: Metric, reference: Mapping[str, Any] | None) -> dict[str, Any]:
        """Return the output of `evaluate --json`. `reference` is from `score_reference`."""
        if not self._overall.row_count:
            raise InputError("No row has a label. Use predict for unlabelled rows.")
        summary, notes = self._overall.summarize(metric), list(self.notes)
        summary |= _compare_with_reference(summary, reference, metric)
        if summary["drift"]:
            summary["verdict"] += f" Drifted columns: {', '.join(summary['drift'])}."
        if len(self._seen_hashes) > 2:
            notes.append("Some of these rows are training rows, so the scores are optimistic.")
        if self._periods:
            summary["periods"] = [
                {"period": label, **totals.summarize(metric)}
                for label, totals in zip(self._periods.labels, self._by_period, strict=True)
                if totals.row_count
            ]
        return summary | {"training": reference, "notes": notes}


def score_reference(rows: ScoredRows, classes: np.ndarray, metric: Metric) -> dict[str, Any]:
    """Return the `held_out` metrics and `intervals` of out-of-fold `rows`, predicted as `classes`.

    `metric` is among them.
    """
    bootstrap = Bootstrap(rows.y, rows.groups, create_rng(0, "intervals"), rows.weights)
    return bootstrap.score_predictions(classes, rows.scores, metric)[0]


def _compare_with_reference(
    summary: Mapping[str, Any], reference: Mapping[str, Any] | None, metric: Metric
) -> dict[str, Any]:
    """Test `metric`, and ROC AUC, which does not depend on the class frequencies."""
    if np.count_nonzero(np.sum(summary["confusion"], axis=1)) < 2:
        return {
            "is_worse": None,
            "verdict": "The rows are all of one class, so they cannot judge the model.",
        }
    quantile, clauses, worse = NormalDist().inv_cdf, [], []
    for name, sign in {metric.name: metric.sign, "roc_auc": 1}.items():
        label, value, (low, high) = (
            get_metric_label(name),
            summary["held_out"][name],
            summary["intervals"][name],
        )
        clauses.append(f"{label} is {value:.3f} (95% interval {low:.3f} to {high:.3f})")
        if reference and name in reference["intervals"]:
            expected, bounds = reference["held_out"][name], reference["intervals"][name]
            clauses[-1] += f" against {expected:.3f} at training"
            # The sides of the intervals that face each other if the model is worse.
            error = ((high if sign > 0 else low) - value) / quantile((1 + INTERVAL_LEVEL) / 2)
            reference_error = (bounds[sign < 0] - expected) / quantile((1 + SCORE_LEVEL) / 2)
            margin = quantile(1 - FALSE_ALARM_RATE) * np.hypot(error, reference_error)
            worse += [label] * bool(sign * (expected - value) > margin)
    outcome = (
        f"The model has got worse, by {' and '.join(worse)}"
        if worse
        else "There is no evidence that the model has got worse"
    )
    outcome = outcome if reference else "There is no training-time estimate to compare with"
    return {
        "is_worse": bool(worse) if reference else None,
        "verdict": f"{outcome}: {', and '.join(clauses)}.",
    }

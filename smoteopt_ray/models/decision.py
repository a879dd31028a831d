"""From scores to classes: thresholds, and the scores of candidates under them."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import ClassVar, Self

import numpy as np

from smoteopt_ray.array_record import ArrayRecord
from smoteopt_ray.metrics.registry import METRICS, Metric
from smoteopt_ray.metrics.scoring import compute_confusion_matrix, compute_ranking_metrics
from smoteopt_ray.metrics.targets import Targets
from smoteopt_ray.models import calibration

_GRID_STEP = 0.02
_GRID = np.arange(-100, 101) * _GRID_STEP
# Threshold offset toward the minority class; averaging shrinks minority-class scores.
_MINORITY_BIAS = 0.2
STACK_THRESHOLD_BIAS = 0.3  # larger, because a stack is not shifted by oversampling
SCANNED_THRESHOLDS = 21


def predict_classes(scores: np.ndarray, thresholds: np.ndarray | float = 0.0) -> np.ndarray:
    """Return the class index of each row of `scores`, after subtracting `thresholds`."""
    if scores.shape[1] == 1:
        return (scores[:, 0] > thresholds).astype(np.int32)
    return (scores - thresholds).argmax(axis=1).astype(np.int32)


@dataclass(frozen=True, eq=False)
class DecisionRule(ArrayRecord):
    """Thresholds and calibration, both fitted on out-of-fold scores of real rows."""

    STORED_KEYS: ClassVar = {key: key for key in ("thresholds", "slope", "intercepts")}

    thresholds: np.ndarray  # one per column of scores
    slope: float
    intercepts: np.ndarray  # one per class

    @classmethod
    def create_default(cls, class_count: int) -> Self:
        """Return a classifier's own rule for `class_count` classes, without calibration."""
        return cls(np.zeros(1 if class_count == 2 else class_count), 1.0, np.zeros(class_count))

    def predict_classes(self, scores: np.ndarray) -> np.ndarray:
        """Return the class index of each row of `scores`."""
        return predict_classes(scores, self.thresholds)

    @property
    def probability_threshold(self) -> float | None:
        """The positive class's probability above which it is predicted; None for more classes."""
        if len(self.thresholds) > 1:
            return None
        return float(self.predict_probabilities(self.thresholds[None])[0, 1])

    def replace_threshold(self, probability: float) -> Self:
        """Return the rule that predicts the positive class from this `probability` upward."""
        probability = min(max(probability, 1e-300), 1 - 1e-15)
        logit = np.log(probability) - np.log1p(-probability) - 1e-9  # the margin includes ties
        return replace(self, thresholds=(logit - np.diff(self.intercepts)) / self.slope)

    def predict_log_odds(self, scores: np.ndarray) -> np.ndarray:
        """Return the log-odds of the class of each column of `scores`, against all others."""
        logits = self.slope * calibration.add_negative_class_column(scores).astype(float)
        logits += self.intercepts
        if scores.shape[1] == 1:
            return np.diff(logits)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        others = odds @ (1 - np.eye(odds.shape[1]))  # a subtraction would lose small sums
        return np.log(odds + 1e-300) - np.log(others + 1e-300)

    def remove_offsets(self, offsets: np.ndarray) -> Self:
        """Return the rule that acts on scores as this one does on scores plus `offsets`."""
        shifts = self.slope * calibration.add_negative_class_column(offsets[None])[0]
        return replace(
            self, thresholds=self.thresholds - offsets, intercepts=self.intercepts + shifts
        )

    def predict_probabilities(self, scores: np.ndarray) -> np.ndarray:
        """Return a probability per class for each row of `scores`."""
        inputs = calibration.add_negative_class_column(scores).astype(float)
        return calibration.compute_softmax(self.slope * inputs + self.intercepts)


def _compute_score_histogram(targets: Targets, scores: np.ndarray) -> np.ndarray:
    """Count the (negative, positive) rows whose score is nearest to each grid point."""
    bins = (scores[:, 0] / _GRID_STEP + 100.5).astype(np.int64)
    bins = 2 * np.minimum(np.maximum(bins, 0), 200) + targets.y
    return np.bincount(bins, targets.weights, 402).reshape(-1, 2).astype(float)


@lru_cache(maxsize=64)
def _get_smoothing_kernel(bandwidth: float) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(np.arange(200, -201, -1) * _GRID_STEP / (2 * bandwidth))


def _compute_smoothed_curve(
    histogram: np.ndarray, metric: Metric, index: int | None = None
) -> np.ndarray:
    """Return `metric` at each grid threshold, or at `index`. Small classes are smoothed more."""
    window = slice(None) if index is None else slice(index, index + len(_GRID))
    confusions = np.empty((len(_GRID) if index is None else 1, 2, 2))
    for label, counts in enumerate(histogram.T):
        row_count = float(counts.sum())
        kernel = _get_smoothing_kernel(
            metric.threshold_policy.bandwidth * max(row_count, 1) ** -0.2
        )
        confusions[:, label, 1] = above = np.convolve(kernel[window], counts, "valid")
        confusions[:, label, 0] = np.maximum(row_count - above, 0)
    return metric.sign * metric.function(confusions)


def _choose_threshold(
    histogram: np.ndarray, probabilities: np.ndarray, metric: Metric, bias: float = _MINORITY_BIAS
) -> int:
    """Return the grid index of the threshold."""
    metric = metric if metric.input_kind == "confusion" else METRICS["kappa"]
    # Few rows are weak evidence, so half of each row's label is its calibrated probability.
    expected = probabilities * histogram.sum(axis=1)[:, None]
    curve = _compute_smoothed_curve((histogram + expected) / 2, metric)
    if metric.threshold_policy.is_regularized:  # oversampling has already shifted the scores
        counts = histogram.sum(axis=0)
        prior_threshold = bias * (counts[1] - counts[0]) / counts.sum()
        curve -= (_GRID - prior_threshold) ** 2 * 1.2 / counts.min() ** 0.5
    return int(curve.argmax())


def fit_decision_rule(
    targets: Targets,
    scores: np.ndarray,
    metric: Metric,
    always_tune: bool = True,
    bias: float = _MINORITY_BIAS,
) -> DecisionRule:
    """Calibrate out-of-fold `scores` against `targets`, and choose the thresholds for `metric`.

    Without `always_tune`, a metric with a regularized policy keeps the classifier's threshold.
    Otherwise it is drawn toward the score `bias` on the majority's side of 0.
    """
    slope, intercepts = calibration.fit_calibration(targets.y, scores, targets.weights)
    rule = DecisionRule(np.zeros(scores.shape[1]), slope, intercepts)
    counts = targets.count_classes(max(2, scores.shape[1]))
    is_required = not metric.threshold_policy.is_regularized
    if len(counts) > 2 and is_required:  # choose by probability over prevalence
        thresholds = (np.log(counts + 1) - rule.intercepts) / max(rule.slope, 1.0)
        return replace(rule, thresholds=thresholds)
    if len(counts) == 2 and counts.all() and (always_tune or is_required):
        probabilities = rule.predict_probabilities(_GRID[:, None])
        index = _choose_threshold(
            _compute_score_histogram(targets, scores), probabilities, metric, bias
        )
        rule = replace(rule, thresholds=_GRID[[index]])
        return (
            _tune_for_scorer(targets, scores, metric, rule) if metric.input_kind == "rows" else rule
        )
    return rule


def _tune_for_scorer(
    targets: Targets, scores: np.ndarray, metric: Metric, rule: DecisionRule
) -> DecisionRule:
    """Scan thresholds with the user's scorer. `rule` stays if the scorer ignores the classes."""
    ordered, probabilities = np.sort(scores[:, 0]).astype(float), rule.predict_probabilities(scores)
    fractions = np.linspace(0, 1, SCANNED_THRESHOLDS)
    # Half follow the rarer class's scores, and half all scores.
    quantiles = np.quantile(scores[targets.y == targets.count_classes().argmin(), 0], fractions)
    indices = ordered.searchsorted(np.append(quantiles, np.quantile(ordered, fractions[::2])))
    bounds = np.concatenate(([ordered[0] - 1], ordered))
    cuts = np.unique((bounds[indices] + ordered[indices]) / 2)

    def score_cut(cut: float) -> float:
        return metric.function(targets, predict_classes(scores, cut), probabilities)

    if score_cut(-np.inf) == score_cut(np.inf) == score_cut(float(rule.thresholds[0])):
        return rule
    curve = np.nan_to_num(list(map(score_cut, cuts.tolist())), nan=-np.inf)
    smoothed = np.convolve(np.pad(curve, 1, "edge"), [1, 2, 1], "valid")
    return replace(rule, thresholds=cuts[[smoothed.argmax()]])


def compute_objective_score(
    targets: Targets, scores: np.ndarray, metric: Metric, always_tune: bool = False
) -> float:
    """Return `metric` of a candidate's out-of-fold `scores` against `targets`; higher is better.

    With `always_tune`, the threshold is the one that `fit_decision_rule` would choose.
    """
    if metric.input_kind == "rows":
        rule = fit_decision_rule(targets, scores, metric, always_tune)
        classes = rule.predict_classes(scores)
        return float(metric.function(targets, classes, rule.predict_probabilities(scores)))
    if metric.input_kind == "ranking":
        values = compute_ranking_metrics(targets.y, scores, [metric], targets.weights)
        return metric.sign * (values[metric.name] or 0.0)
    thresholds: np.ndarray | float = 0.0
    is_required = not metric.threshold_policy.is_regularized
    if scores.shape[1] > 1:
        thresholds = fit_decision_rule(targets, scores, metric).thresholds if is_required else 0.0
    elif always_tune or is_required:
        histogram = _compute_score_histogram(targets, scores)
        if not always_tune:
            thresholds = _GRID[_compute_smoothed_curve(histogram, metric).argmax()]
        elif histogram.any(axis=0).all():
            probabilities = calibration.calibrate_histogram(histogram, _GRID)
            thresholds = _GRID[_choose_threshold(histogram, probabilities, metric)]
    return _score_classes(targets, scores, thresholds, metric)


def _score_classes(
    targets: Targets, scores: np.ndarray, thresholds: np.ndarray | float, metric: Metric
) -> float:
    y_pred = predict_classes(scores, thresholds)
    confusion = compute_confusion_matrix(
        targets.y, y_pred, max(2, scores.shape[1]), targets.weights
    )
    return metric.sign * float(metric.function(confusion[None])[0])


def score_ensemble_member(
    targets: Targets, scores: np.ndarray, metric: Metric
) -> tuple[float, float]:
    """Return the objective score of `scores` at their tuned threshold, and their ensemble score.

    The latter has less variance: it is the smoothed `metric` on `targets`, plus average precision.
    """
    average_precision = METRICS["pr_auc"]
    if metric.input_kind == "rows":  # its scale is unknown, so Kappa weighs the members
        score = compute_objective_score(targets, scores, metric, always_tune=True)
        return score, score_ensemble_member(targets, scores, METRICS["kappa"])[1]
    if scores.shape[1] > 1:
        score = compute_objective_score(targets, scores, metric, always_tune=True)
        areas = compute_ranking_metrics(targets.y, scores, [average_precision], targets.weights)
        return score, score + (areas["pr_auc"] or 0.0)
    histogram = _compute_score_histogram(targets, scores)
    if metric.input_kind == "ranking" or not histogram.any(axis=0).all():
        score = smoothed = compute_objective_score(targets, scores, metric, always_tune=True)
    else:
        index = _choose_threshold(
            histogram, calibration.calibrate_histogram(histogram, _GRID), metric
        )
        score = _score_classes(targets, scores, _GRID[index], metric)
        smoothed = _compute_smoothed_curve(histogram, metric, index)[0]
    if metric.costs:  # relative to the cost of the cheaper constant prediction
        smoothed /= max(
            (histogram.sum(axis=0)[::-1] * metric.costs).min() / histogram.sum(), 1e-300
        )
    area = average_precision.function(histogram[None, ::-1])[0]
    return score, float(smoothed + (area if area > 0 else 0.0))

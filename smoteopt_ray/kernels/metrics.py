"""Metrics of a confusion matrix (rows are the true classes), and of a ranking."""

import math

import numpy as np
from numba import float64, int64

from smoteopt_ray.kernels.compiler import input_array, jit_internal, jit_kernel, output_array

KAPPA, G_MEAN, F_MEASURE, ACCURACY, RECALL, PRECISION, SPECIFICITY, MCC, BALANCED = range(9)


@jit_internal
def _divide_or_zero(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator > 0 else 0.0


@jit_internal
def score_confusion(confusion: np.ndarray, metric: int) -> float:
    """Return the metric with the code `metric` of the matrix `confusion`.

    With two classes, class 1 is positive; with more, the classes that occur are macro-averaged. An
    undefined ratio is 0, so that a search never compares NaN.
    """
    class_count = len(confusion)
    total = 0.0
    for i in range(class_count):
        for j in range(class_count):
            total += confusion[i, j]
    correct = expected = actual_squares = predicted_squares = 0.0
    recall_sum = log_recall_sum = class_sum = 0.0
    present_count = averaged_count = 0
    for i in range(class_count):
        actual = predicted = 0.0
        for j in range(class_count):
            actual, predicted = actual + confusion[i, j], predicted + confusion[j, i]
        tp = confusion[i, i]
        correct, expected = correct + tp, expected + actual * predicted
        actual_squares += actual * actual
        predicted_squares += predicted * predicted
        if actual > 0:
            present_count, recall_sum = present_count + 1, recall_sum + tp / actual
            if metric == G_MEAN:
                log_recall_sum += math.log(tp / actual) if tp > 0 else -math.inf
        if i == 1 if class_count == 2 else actual > 0:
            averaged_count += 1
            if metric == F_MEASURE:
                class_sum += _divide_or_zero(2 * tp, actual + predicted)
            elif metric == RECALL:
                class_sum += _divide_or_zero(tp, actual)
            elif metric == PRECISION:
                class_sum += _divide_or_zero(tp, predicted)
            else:
                class_sum += _divide_or_zero(total - actual - predicted + tp, total - actual)
    if metric == KAPPA:  # Eq. 9
        return _divide_or_zero(total * correct - expected, total * total - expected)
    if metric == MCC:
        variance = (total * total - actual_squares) * (total * total - predicted_squares)
        return _divide_or_zero(total * correct - expected, math.sqrt(max(variance, 0.0)))
    if metric == G_MEAN:
        return math.exp(log_recall_sum / present_count) if present_count else 0.0
    if metric == BALANCED:
        return _divide_or_zero(recall_sum, float(present_count))
    if metric == ACCURACY:
        return _divide_or_zero(correct, total)
    return _divide_or_zero(class_sum, float(averaged_count))


@jit_kernel(input_array(float64, 3), int64, output_array(float64))
def score_confusions(confusions: np.ndarray, metric: int, scores: np.ndarray) -> None:
    """Fill `scores` with the metric with the code `metric` of each of `confusions`."""
    for index in range(len(confusions)):
        scores[index] = score_confusion(confusions[index], metric)


@jit_kernel(input_array(float64, 3), output_array(float64, 2))
def compute_curve_areas(level_weights: np.ndarray, areas: np.ndarray) -> None:
    """Fill `areas` with the ROC AUC and average precision of each ranking.

    `level_weights` has each ranking's (negative, positive) weight at each score, in descending
    order.
    """
    for index in range(len(level_weights)):
        negatives = positives = concordant = precision_sum = 0.0
        for level in range(level_weights.shape[1]):
            negative, positive = level_weights[index, level, 0], level_weights[index, level, 1]
            concordant += negative * (positives + positive / 2)
            negatives, positives = negatives + negative, positives + positive
            precision_sum += positive * _divide_or_zero(positives, positives + negatives)
        is_defined = negatives > 0 and positives > 0
        areas[index, 0] = concordant / (negatives * positives) if is_defined else math.nan
        areas[index, 1] = precision_sum / positives if is_defined else math.nan


@jit_internal
def _compute_log_loss(targets: np.ndarray, grid: np.ndarray, slope: float, bias: float) -> float:
    loss = 0.0
    for index in range(len(grid)):
        weight = targets[index, 0] + targets[index, 1]
        if weight > 0:
            logit = slope * grid[index] + bias
            softplus = max(logit, 0.0) + math.log1p(math.exp(-abs(logit)))
            loss += weight * softplus - targets[index, 1] * logit
    return loss


@jit_kernel(input_array(float64, 2), input_array(float64), float64)
def fit_logistic(targets: np.ndarray, grid: np.ndarray, bias: float) -> tuple[float, float]:
    """Return a logistic regression's slope and bias, starting from `bias`.

    `targets` has the (negative, positive) weight at each score of `grid`.
    """
    slope = 0.0
    loss = _compute_log_loss(targets, grid, slope, bias)
    for _ in range(30):
        slope_gradient = bias_gradient = cross_curvature = 0.0
        slope_curvature = bias_curvature = 1e-6
        for index in range(len(grid)):
            weight = targets[index, 0] + targets[index, 1]
            if weight > 0:
                score = grid[index]
                probability = 1 / (1 + math.exp(-slope * score - bias))
                residual = weight * probability - targets[index, 1]
                curvature = weight * probability * (1 - probability)
                slope_gradient += residual * score
                bias_gradient += residual
                slope_curvature += curvature * score * score
                cross_curvature += curvature * score
                bias_curvature += curvature
        determinant = slope_curvature * bias_curvature - cross_curvature * cross_curvature
        slope_step = (
            bias_curvature * slope_gradient - cross_curvature * bias_gradient
        ) / determinant
        bias_step = (
            slope_curvature * bias_gradient - cross_curvature * slope_gradient
        ) / determinant
        if not slope_step * slope_gradient + bias_step * bias_gradient >= 1e-6:
            break
        previous_loss = loss
        for _ in range(40):  # Newton's step, halved until the loss falls
            loss = _compute_log_loss(targets, grid, slope - slope_step, bias - bias_step)
            if loss <= previous_loss:
                break
            slope_step, bias_step = slope_step / 2, bias_step / 2
        slope, bias = slope - slope_step, bias - bias_step
    return slope, bias

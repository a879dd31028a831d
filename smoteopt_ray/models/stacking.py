"""Combine calibrated predictors by non-negative weights on their log-odds, under the log loss."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from smoteopt_ray.metrics.targets import Targets
from smoteopt_ray.models.calibration import calibrate_quickly
from smoteopt_ray.models.family import LOGIT_SCALE

MAX_ROWS_PER_CLASS, MAX_STACKED_SCORES = 50_000, 1_000_000
# In units of the summed log loss: the prior decides on a small minority and fades on a large one.
PRIOR_STRENGTH = 2.0
MIN_WEIGHT_FRACTION = 0.02  # lighter predictors only slow down prediction


class Stack(NamedTuple):
    """The scores times `factors`, summed, plus `offsets`, are log-odds over `LOGIT_SCALE`."""

    fractions: np.ndarray  # each predictor's part of the total weight
    factors: np.ndarray
    offsets: np.ndarray  # one per column of scores


def fit_stack(
    targets: Targets,
    scores: Sequence[np.ndarray],
    prior: np.ndarray,
    min_fraction: float = MIN_WEIGHT_FRACTION,
) -> Stack:
    """Weight each predictor's out-of-fold `scores` of `targets`, shrunk toward `prior`.

    A weight below `min_fraction` of the total becomes 0.
    """
    class_count = max(2, scores[0].shape[1])
    true_logits = np.log(targets.count_classes(class_count) + 0.5)
    rows = _subsample_classes(
        targets.y, min(MAX_ROWS_PER_CLASS, MAX_STACKED_SCORES // class_count**2)
    )
    targets, scores = targets.take(rows), [matrix[rows] for matrix in scores]
    slopes, intercepts = map(
        np.array,
        zip(*(calibrate_quickly(targets.y, s, targets.weights) for s in scores), strict=True),
    )
    # Each predictor adds its evidence to the class frequencies, so weights need not sum to 1.
    base_logits = np.log(targets.count_classes(class_count) + 0.5)
    intercepts = intercepts - base_logits
    logits = slopes[:, None, None] * [_subtract_first_class(matrix.T) for matrix in scores]
    logits += (intercepts[:, 1:] - intercepts[:, :1])[:, :, None]
    weights = _minimize_log_loss(targets, base_logits[1:] - base_logits[0], logits, prior)
    weights = weights if weights.any() else prior.copy()
    total = weights.sum()
    weights[weights < min(min_fraction * total, weights.max())] = 0
    fractions = weights / weights.sum()
    offsets = (true_logits + total * fractions @ intercepts) / LOGIT_SCALE
    offsets = offsets[1:] - offsets[0] if scores[0].shape[1] == 1 else offsets
    return Stack(fractions, total * fractions * slopes / LOGIT_SCALE, offsets)


def _subsample_classes(y_true: np.ndarray, max_rows: int) -> np.ndarray:
    """Return at most `max_rows` rows of each class. Such a sample changes only the intercepts."""
    groups = (np.flatnonzero(y_true == label) for label in np.unique(y_true))
    return np.sort(np.concatenate([rows[:: 1 + (len(rows) - 1) // max_rows] for rows in groups]))


def compute_gain(targets: Targets, stacked: np.ndarray, scores: np.ndarray) -> float:
    """Return the evidence that `scores` add to a stack, in standard errors.

    It is the score test for a weight above 0, given the stack's scaled log-odds `stacked` of the
    rows of `targets`. It does not depend on the scale or the offset of `scores`.
    """
    logits = LOGIT_SCALE * _subtract_first_class(stacked.T)
    probabilities, factors = _compute_probabilities(logits), _get_row_weights(targets)
    curvatures = factors * probabilities * (1 - probabilities) + 1e-9

    def center(values: np.ndarray) -> np.ndarray:
        means = (curvatures * values).sum(axis=1) / curvatures.sum(axis=1)
        return values - means[:, None]

    logits, added = center(logits), center(_subtract_first_class(scores.T))
    added -= logits * (curvatures * logits * added).sum() / ((curvatures * logits**2).sum() + 1e-9)
    residuals = factors * (_encode_labels(targets.y, len(logits)) - probabilities)
    # The larger of the expected and the observed variance, so that one surprising row is no proof.
    variance = max((factors * curvatures * added**2).sum(), ((residuals * added) ** 2).sum())
    return float((residuals * added).sum() / np.sqrt(variance + 1e-9))


def _get_row_weights(targets: Targets) -> np.ndarray | float:
    return 1.0 if targets.weights is None else targets.weights


def _subtract_first_class(scores: np.ndarray) -> np.ndarray:
    """Return `scores` (classes x rows) against class 0. A single row of scores already is."""
    return np.array(scores if len(scores) == 1 else scores[1:] - scores[0], float, order="C")


def _encode_labels(y_true: np.ndarray, other_class_count: int) -> np.ndarray:
    return y_true == np.arange(1, other_class_count + 1)[:, None]


def _compute_probabilities(logits: np.ndarray) -> np.ndarray:
    """Return the probabilities of all classes but the first, from `logits` against it."""
    odds = np.exp(np.minimum(logits, 500))
    return odds / (1 + odds.sum(axis=0))


def _minimize_log_loss(
    targets: Targets, base_logits: np.ndarray, logits: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """Newton's method on `logits` (predictors x classes x rows), with non-negative weights."""
    weights, labels = prior.copy(), _encode_labels(targets.y, logits.shape[1])
    factors = _get_row_weights(targets)
    # Over the prior, so that a family's total weight is as firm however many predictors share it.
    flat, penalties = logits.reshape(len(prior), -1), 2 * PRIOR_STRENGTH / prior
    for _ in range(12):
        stacked = base_logits[:, None] + (weights @ flat).reshape(labels.shape)
        probabilities = _compute_probabilities(stacked)
        weighted = logits * (factors * probabilities)
        means = weighted.sum(axis=1) / np.sqrt(factors)
        hessian = weighted.reshape(flat.shape) @ flat.T - means @ means.T + np.diag(penalties)
        gradient = flat @ (factors * (probabilities - labels)).ravel() + penalties * (
            weights - prior
        )
        previous, weights = weights, _solve_nonnegative(hessian, hessian @ weights - gradient)
        if np.abs(weights - previous).max() < 5e-3:
            break
    return weights


def _solve_nonnegative(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Minimize x'`matrix`x / 2 - `vector`'x over x >= 0, by the primal-dual active set method."""
    is_free = np.ones(len(vector), bool)
    for _ in range(30):
        solution = np.zeros(len(vector))
        solution[is_free] = np.linalg.solve(matrix[np.ix_(is_free, is_free)], vector[is_free])
        was_free, is_free = is_free, np.where(is_free, solution > 0, matrix @ solution < vector)
        if (is_free == was_free).all():
            break
    return np.maximum(solution, 0)

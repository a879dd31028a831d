"""Platt scaling: from out-of-fold scores to class probabilities."""

import numpy as np

from smoteopt_ray import kernels

MAX_CALIBRATION_ROWS = 200_000
HISTOGRAM_BINS = 256
MIN_SLOPE = 1e-3  # scores that oppose the labels are noise: predict the prior, and keep their order


def add_negative_class_column(scores: np.ndarray) -> np.ndarray:
    """Return `scores` with a column per class: of two classes, the negative one scores 0."""
    return np.hstack((np.zeros_like(scores), scores)) if scores.shape[1] == 1 else scores


def compute_softmax(logits: np.ndarray) -> np.ndarray:
    """Return the softmax of `logits` along their last axis."""
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def fit_calibration(
    y_true: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None
) -> tuple[float, np.ndarray]:
    """Return one slope, and an intercept per class, that map `scores` to the logits of `y_true`.

    `weights` are those of the rows.
    """
    stride = 1 + len(y_true) // MAX_CALIBRATION_ROWS
    inputs = add_negative_class_column(scores[::stride]).astype(float)
    class_count = inputs.shape[1]
    # Platt's soft targets keep the slope finite when the scores separate the classes.
    smoothing = 1 / (np.bincount(y_true[::stride], minlength=class_count) + 2)
    targets = np.where(
        np.eye(class_count, dtype=bool), 1 - smoothing, smoothing / (class_count - 1)
    )
    targets = targets.T[y_true[::stride]]
    factors = np.ones((len(inputs), 1)) if weights is None else weights[::stride, None]
    targets *= factors
    prior = np.log(targets.mean(axis=0) / factors.mean())
    parameters = np.concatenate(([0.0], prior))

    def compute_loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        predicted = compute_softmax(values[0] * inputs + values[1:])
        return float(-(targets * np.log(predicted + 1e-300)).sum()), predicted

    loss, predicted = compute_loss(parameters)
    for _ in range(30):  # Newton's method with step halving
        centered = inputs - (predicted * inputs).sum(axis=1, keepdims=True)
        expected = predicted * factors
        residuals = expected - targets
        gradient = np.append((residuals * inputs).sum(), residuals.sum(axis=0))
        hessian = np.diag(np.append((expected * centered**2).sum(), expected.sum(axis=0)) + 1e-6)
        hessian[0, 1:] = hessian[1:, 0] = (expected * centered).sum(axis=0)
        hessian[1:, 1:] -= expected.T @ predicted
        step = np.linalg.solve(hessian, gradient)
        if step @ gradient < 1e-6:
            break
        while (trial := compute_loss(parameters - step))[0] > loss and abs(step).max() > 1e-9:
            step /= 2
        parameters, (loss, predicted) = parameters - step, trial
    slope = float(parameters[0])
    return (slope, parameters[1:]) if slope > MIN_SLOPE else (MIN_SLOPE, prior)


def calibrate_quickly(
    y_true: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None
) -> tuple[float, np.ndarray]:
    """Approximate `fit_calibration` of `y_true`, `scores` and `weights`, on a histogram."""
    if scores.shape[1] > 1 or not (span := float(np.ptp(scores))):
        return fit_calibration(y_true, scores, weights)
    grid = float(scores.min()) + np.linspace(0, span, HISTOGRAM_BINS)
    bins = np.rint((scores[:, 0] - scores.min()) * ((HISTOGRAM_BINS - 1) / span)).astype(int)
    histogram = np.bincount(2 * bins + y_true, weights, 2 * HISTOGRAM_BINS).reshape(-1, 2)
    slope, bias = _fit_histogram(histogram, grid)
    return slope, np.array([0.0, bias])


def _fit_histogram(histogram: np.ndarray, grid: np.ndarray) -> tuple[float, float]:
    smoothing = 1 / (histogram.sum(axis=0) + 2)
    targets = histogram * (1 - smoothing) + (histogram * smoothing)[:, ::-1]
    prior = float(np.log(targets[:, 1].sum() / targets[:, 0].sum()))
    slope, bias = kernels.metrics.fit_logistic(targets, grid, prior)
    return (slope, bias) if slope > MIN_SLOPE else (MIN_SLOPE, prior)


def calibrate_histogram(histogram: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Return both classes' probabilities at each score of `grid`, from their `histogram` on it.

    It approximates `fit_calibration` at a cost that does not depend on the row count.
    """
    slope, bias = _fit_histogram(histogram, grid)
    return 0.5 + np.tanh((slope * grid + bias) / 2)[:, None] * (-0.5, 0.5)

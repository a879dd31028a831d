"""Metric values of predicted classes and scores."""

import numpy as np

from smoteopt_ray.metrics.registry import Metric, list_metrics


def compute_confusion_matrix(
    y_true: np.ndarray, y_pred: np.ndarray, class_count: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """Sum `weights` by `y_true` (rows) and `y_pred` (columns), both in [0, `class_count`)."""
    cells = np.bincount(y_true * class_count + y_pred, weights, class_count**2)
    return cells.reshape(class_count, class_count).astype(float)


def assign_score_bins(is_positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, int]:
    """Return each row's bin, 2 * level + `is_positive`, and the bin count.

    Levels follow descending `scores`. Adjacent scores that only negative rows have share a level,
    which changes no ranking metric.
    """
    distinct, levels = np.unique(-scores, return_inverse=True)
    has_positive = np.zeros(len(distinct), bool)
    has_positive[levels[is_positive]] = True
    merged = np.concatenate(([0], np.cumsum(has_positive[1:] | has_positive[:-1])))
    return 2 * merged[levels] + is_positive, 2 * int(merged[-1] + 1)


def split_one_vs_rest(
    y_true: np.ndarray, scores: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return (is_positive, score) for each class that `y_true` has on both sides.

    `scores` has a column per class, or a single one for class 1 of two.
    """
    labels = [1] if scores.shape[1] == 1 else range(scores.shape[1])
    pairs = [(y_true == label, scores[:, index]) for index, label in enumerate(labels)]
    return [pair for pair in pairs if 0 < pair[0].sum() < len(y_true)]


def compute_ranking_metrics(
    y_true: np.ndarray, scores: np.ndarray, metrics: list[Metric], weights: np.ndarray | None = None
) -> dict[str, float | None]:
    """Return the ranking `metrics` of `scores` under row `weights`, averaged over classes.

    They are None if `y_true` has one class.
    """
    values = []
    for pair in split_one_vs_rest(y_true, scores):
        bins, bin_count = assign_score_bins(*pair)
        level_weights = np.bincount(bins, weights, bin_count).reshape(1, -1, 2)
        values.append([metric.function(level_weights)[0] for metric in metrics])
    means = np.mean(values, axis=0).tolist() if values else [None] * len(metrics)
    return {metric.name: mean for metric, mean in zip(metrics, means, strict=True)}


def compute_all_metrics(
    y_true: np.ndarray,
    y_pred: np.ndarray,
    scores: np.ndarray,
    chosen: Metric,
    weights: np.ndarray | None = None,
) -> dict[str, float | None]:
    """Return every metric, and the `chosen` one, of `y_pred` and `scores` against `y_true`.

    `weights` are those of the rows.
    """
    confusion = compute_confusion_matrix(y_true, y_pred, max(2, scores.shape[1]), weights)[None]
    values: dict[str, float | None] = {
        m.name: float(m.function(confusion)[0]) for m in list_metrics("confusion", chosen)
    }
    return values | compute_ranking_metrics(
        y_true, scores, list_metrics("ranking", chosen), weights
    )

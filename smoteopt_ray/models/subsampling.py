"""Importance sampling of large classes."""

import numpy as np


def sample_rows(
    y: np.ndarray, importance: np.ndarray, max_rows_per_class: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the row indices and inverse-probability weights of an importance sample.

    Parameters
    ----------
    y : class index of each row.
    importance : non-negative sampling weight of each row.
    max_rows_per_class : upper bound on the expected sample size of a class.
    rng : random number generator.
    """
    probabilities = np.ones(len(y))
    for label in np.flatnonzero(np.bincount(y) > max_rows_per_class):
        weights = importance[y == label] + 1e-12
        mixture = 0.7 * weights / weights.sum() + 0.3 / len(weights)
        probabilities[y == label] = np.minimum(max_rows_per_class * mixture, 1)
    kept = np.flatnonzero(rng.random(len(y)) < probabilities)
    return kept, (1 / probabilities[kept]).astype(np.float32)

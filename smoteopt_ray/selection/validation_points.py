"""The points on which a selection is scored: jittered training rows with smoothed labels.

Scored on the training rows themselves, a search overfits the few minority rows. These points fill
the space between them, and a kernel smoother estimates each class's probability there.
"""

from typing import NamedTuple

import numpy as np

from smoteopt_ray.seeds import create_rng

POINT_COUNT_RANGE = (4000, 50000)  # within it, one point per row
JITTER = 0.5  # relative to the standard deviation within classes
LOGIT_SCALE = 3.0  # turns the smoother's outputs, near -1 and 1, into log odds
WIDTHS = (0.05, 0.2, 0.8, 3.0)  # gamma times the number of features
RIDGES = (0.01, 0.3, 10.0)
AVERAGED_FIT_COUNT = 3
FOLD_COUNT = 10
LANDMARK_RANGE = (112, 384)
MAX_FIT_ROWS = 12000
POINT_BATCH_SIZE = 8192
TOTAL_WEIGHT = 2.0**40


class ValidationPoints(NamedTuple):
    """Points with soft labels. Each array has one row per point."""

    points: np.ndarray
    parents: np.ndarray  # the row that each point was drawn around
    classes: np.ndarray  # the most probable class under a uniform prior
    class_weights: np.ndarray  # integers; a column's sum is proportional to its class's size


def create_validation_points(
    X: np.ndarray, y: np.ndarray, groups: np.ndarray, class_count: int, seed: int
) -> ValidationPoints:
    """Draw equally many points around the rows of each class of `X`, from `seed`.

    `y` has class indices below `class_count`. The smoother's cross-validation keeps each of
    `groups` in one fold.
    """
    rng = create_rng(seed, "probes")
    labels, counts = np.unique(y, return_counts=True)
    class_rows = [rng.permutation(np.flatnonzero(y == label)) for label in labels]
    per_class = -(-int(np.clip(len(y), *POINT_COUNT_RANGE)) // len(labels))
    parents = np.concatenate([np.resize(rows, per_class) for rows in class_rows])
    points = X[parents]
    # Differences between rows of one class: noise with the data's covariance.
    for _ in range(2):
        pairs = np.hstack([rng.choice(rows, (2, per_class)) for rows in class_rows])
        first, second = rng.permutation(pairs, axis=1)
        points += np.float32(JITTER / 2) * (X[first] - X[second])
    outputs = LOGIT_SCALE * _predict_smoothed(X, class_rows, groups, points)
    posteriors = np.exp(outputs - outputs.max(axis=1, keepdims=True))
    posteriors /= posteriors.sum(axis=1, keepdims=True)
    class_weights = np.zeros((len(points), class_count))
    fractions = posteriors / posteriors.sum(axis=0) * counts / len(y)
    class_weights[:, labels] = np.rint(fractions * TOTAL_WEIGHT)
    return ValidationPoints(points, parents, labels[posteriors.argmax(axis=1)], class_weights)


def _compute_distances(rows: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    rows, landmarks = rows.astype(float), landmarks.astype(float)
    squared_norms = np.square(rows).sum(axis=1)[:, None] + np.square(landmarks).sum(axis=1)
    return np.maximum(squared_norms - 2 * rows @ landmarks.T, 0) / max(rows.shape[1], 1)


def _compute_rbf_features(distances: np.ndarray, width: float) -> np.ndarray:
    features = np.ones((len(distances), distances.shape[1] + 1))
    # The lower bound avoids subnormal products, which are slow.
    np.exp(np.maximum(-width * distances, -60), out=features[:, :-1])
    return features


def _predict_smoothed(
    X: np.ndarray, class_rows: list[np.ndarray], groups: np.ndarray, points: np.ndarray
) -> np.ndarray:
    """Return each class's output at `points`: the mean of the best balanced kernel ridge fits."""
    class_count = len(class_rows)
    class_rows = [rows[: -(-MAX_FIT_ROWS // class_count)] for rows in class_rows]
    rows, sizes = np.concatenate(class_rows), np.array(list(map(len, class_rows)))
    label = np.repeat(np.arange(class_count), sizes)
    one_hot = np.eye(class_count)[label]
    weights = len(rows) / class_count / sizes[label]
    per_class = -(-int(np.clip(len(rows) // 32, *LANDMARK_RANGE)) // class_count)
    landmarks = X[np.concatenate([indices[:per_class] for indices in class_rows])]
    # Groups are assigned to folds in order of appearance, which spreads each class over them.
    _, first, group = np.unique(groups[rows], return_index=True, return_inverse=True)
    fold_indices = first.argsort().argsort()[group] % FOLD_COUNT
    folds = [np.flatnonzero(fold_indices == index) for index in range(FOLD_COUNT)]
    to_rows, to_landmarks = (_compute_distances(A, landmarks) for A in (X[rows], landmarks))
    fits = []
    for width in WIDTHS:
        features = _compute_rbf_features(to_rows, width)
        weighted = [(features[fold].T * weights[fold], fold) for fold in folds]
        grams = np.array([w @ features[fold] for w, fold in weighted])
        sums = np.array([w @ (2 * one_hot[fold] - 1) for w, fold in weighted])
        # One system without each fold, and a last one with every row.
        grams, sums = (a.sum(axis=0) - np.concatenate((a, 0 * a[:1])) for a in (grams, sums))
        penalty = 1e-5 * np.eye(len(landmarks) + 1)
        penalty[:-1, :-1] += _compute_rbf_features(to_landmarks, width)[:, :-1]
        for ridge in RIDGES:
            *held_out, full_fit = np.linalg.solve(grams + ridge * penalty, sums)
            outputs = np.empty(one_hot.shape)
            for fold, coefficients in zip(folds, held_out, strict=True):
                outputs[fold] = features[fold] @ coefficients
            # Unseen minority rows score lower than fitted ones: centre on the held-out outputs.
            offset = weights @ outputs / len(rows) - (2 / class_count - 1)
            full_fit[-1] -= offset
            outputs -= offset
            max_other = np.where(one_hot > 0, -np.inf, outputs).max(axis=1)
            margins = (outputs * one_hot).sum(axis=1) - max_other
            fits.append((float(weights @ np.tanh(1.25 * margins)), width, full_fit))
    best = sorted(fits, key=lambda fit: -fit[0])[:AVERAGED_FIT_COUNT]
    smoothed = np.zeros((len(points), class_count))
    for start in range(0, len(points), POINT_BATCH_SIZE):
        batch = slice(start, start + POINT_BATCH_SIZE)
        to_points = _compute_distances(points[batch], landmarks)
        for _, width, full_fit in best:
            smoothed[batch] += _compute_rbf_features(to_points, width) @ full_fit
    return smoothed / len(best)

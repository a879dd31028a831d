"""SMOTE, the paper's AdaRBFNN and Kappa in vectorised NumPy: a speed baseline and test oracle."""

import numpy as np


def compute_squared_distances(X, centres):
    """Return the squared distance from each row of `X` to each row of `centres`."""
    squared_norms = (X * X).sum(axis=1)[:, None] + (centres * centres).sum(axis=1)
    return np.maximum(squared_norms - 2 * X @ centres.T, 0)


def find_nearest_neighbors(minority, k):
    """Return the indices of the `k` nearest other rows of each row of `minority`."""
    distances = compute_squared_distances(minority, minority)
    np.fill_diagonal(distances, np.inf)
    return np.argsort(distances, axis=1, kind="stable")[:, :k]


def generate_smote_rows(minority, neighbor_indices, N, k, rng):
    """Return `N` synthetic rows per row of `minority`.

    `rng` draws each partner from the first `k` columns of `neighbor_indices`.
    """
    parents = np.tile(np.arange(len(minority)), N)
    partners = neighbor_indices[parents, rng.integers(k, size=len(parents))]
    factors = rng.random((len(parents), 1), dtype=minority.dtype)
    return minority[parents] + factors * (minority[partners] - minority[parents])


def compute_hidden_layer(X, centres, gamma):
    """Return the activations of `X` at `centres` with width `gamma`, and a bias column."""
    hidden = np.ones((len(X), len(centres) + 1), X.dtype)
    np.exp(-gamma * compute_squared_distances(X, centres), out=hidden[:, :-1])
    return hidden


def boost(X, signs, centre_draws, ridge=1e-5):
    """Run AdaBoost on `X` and the labels `signs`; return (centres, gamma, weights, vote) per round.

    There is one round per array in `centre_draws`. `ridge` is the output layer's penalty.
    """
    weights, rounds = np.full(len(X), 1 / len(X), X.dtype), []
    for centres in centre_draws:
        gamma = len(centres) / (float(compute_squared_distances(centres, centres).max()) or 1.0)
        hidden = compute_hidden_layer(X, centres, gamma)
        weighted = hidden * weights[:, None]
        penalty = ridge * np.diag(np.append(np.ones(len(centres)), 0.01))
        output = np.linalg.solve(weighted.T @ hidden + penalty, weighted.T @ signs).astype(X.dtype)
        is_misclassified = signs * (hidden @ output) <= 0
        error = float(weights[is_misclassified].sum())
        if error >= 0.5:
            continue
        floored_error = error or 0.5 / (len(X) + 1)
        rounds.append((centres, gamma, output, 0.5 * np.log((1 - floored_error) / floored_error)))
        if not error:
            break
        weights *= np.where(is_misclassified, 0.5 / error, 0.5 / (1 - error)).astype(X.dtype)
    return rounds


def vote(X, rounds):
    """Return the normalized weighted vote of `rounds` for each row of `X`."""
    votes = [
        alpha * np.sign(compute_hidden_layer(X, centres, gamma) @ weights)
        for centres, gamma, weights, alpha in rounds
    ]
    return sum(votes, np.zeros(len(X))) / (sum(alpha for *_, alpha in rounds) or 1.0)


def compute_kappa(y_true, y_pred):
    """Return Cohen's Kappa of the binary labels `y_true` and `y_pred`."""
    observed = np.mean(y_true == y_pred)
    expected = y_true.mean() * y_pred.mean() + (1 - y_true.mean()) * (1 - y_pred.mean())
    return (observed - expected) / (1 - expected)

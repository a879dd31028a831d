import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.optimize import minimize

from smoteopt_ray.models.network import NetworkSettings, create_balanced_pools, fit_network
from smoteopt_ray.models.transforms import FeatureTransform
from tests.support import numpy_reference as reference


def make_problem(rows, features, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features)).astype(np.float32)
    signs = np.where(X[:, 0] ** 2 + X[:, -1] + rng.normal(size=rows) > 2, 1, -1)
    return X, signs.astype(np.float32), np.ones(rows, np.float32)


@pytest.mark.parametrize(
    ("rows", "features", "centres"), [(97, 3, 7), (500, 8, 20), (1300, 21, 33), (64, 2, 14)]
)
def test_the_papers_boosting_matches_numpy_round_by_round(rows, features, centres):
    X, signs, weights = make_problem(rows, features)
    network = fit_network(X, signs, weights, NetworkSettings(4, centres), seed=1)
    rounds = reference.boost(X.astype(float), signs, network.centres.astype(float))
    assert len(rounds) == len(network.layers) == 4
    for layer, (sampled_centres, gamma, output, alpha) in zip(network.layers, rounds, strict=True):
        hidden = reference.compute_hidden_layer(X.astype(float), sampled_centres, gamma)
        np.testing.assert_allclose(hidden @ layer[:-2], hidden @ output, atol=5e-3)
        np.testing.assert_allclose(layer[-2:], [gamma, alpha], rtol=1e-3)
    X_new = make_problem(300, features, seed=5)[0]
    assert (
        np.mean(
            abs(network.predict_scores(X_new) - reference.vote(X_new.astype(float), rounds)) < 1e-3
        )
        > 0.98
    )


@pytest.mark.parametrize(("centres", "gamma", "C"), [(30, 0.1, 10), (61, 0.01, 300), (126, 0.2, 1)])
def test_the_hinge_network_reaches_the_minimum_that_scipy_finds(centres, gamma, C):
    X, signs, _ = make_problem(700, 6)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(X)).astype(np.float32)
    settings = NetworkSettings(1, centres, gamma=gamma, C=C)
    network = fit_network(X, signs, weights, settings, 3, create_balanced_pools(signs))
    sampled_centres = network.centres[0].astype(float)
    hidden = reference.compute_hidden_layer(X.astype(float), sampled_centres, gamma)
    centre_kernel = reference.compute_hidden_layer(sampled_centres, sampled_centres, gamma)[
        :, :-1
    ] + 2e-5 * np.eye(centres)
    penalty = np.diag(np.full(centres + 1, 0.01))
    penalty[:-1, :-1] = centre_kernel

    def compute_loss(w):
        slack = np.maximum(1 - signs * (hidden @ w), 0)
        gradient = 2 * penalty @ w - 2 * C * hidden.T @ (weights * slack * signs)
        return w @ penalty @ w + C * weights @ slack**2, gradient

    def compute_hessian(w):
        active_weights = weights * (signs * (hidden @ w) < 1)
        return 2 * penalty + 2 * C * (hidden.T * active_weights) @ hidden

    best = minimize(
        compute_loss, np.zeros(centres + 1), jac=True, hess=compute_hessian, method="trust-exact"
    )
    assert compute_loss(network.layers[0, :-2].astype(float))[0] == pytest.approx(
        best.fun, rel=2e-3
    )
    np.testing.assert_allclose(network.predict_scores(X), (hidden @ best.x).clip(-2, 2), atol=0.06)


def test_centres_are_distinct_rows_and_half_come_from_each_class():
    X, signs, weights = make_problem(400, 4)
    settings = NetworkSettings(1, 40, gamma=0.3, C=1)
    centres = fit_network(X, signs, weights, settings, 0, create_balanced_pools(signs)).centres[0]
    rows = [np.flatnonzero((centre == X).all(axis=1))[0] for centre in centres]
    assert len(set(rows)) == 40
    assert (signs[rows] > 0).sum() == 20


def test_boosting_stops_at_an_error_of_zero():
    X = np.repeat([[-1.0], [1.0]], 20, axis=0).astype(np.float32)
    network = fit_network(X, X[:, 0].copy(), np.ones(40, np.float32), NetworkSettings(), 0)
    assert len(network.layers) == 1
    np.testing.assert_array_equal(network.predict_scores(X), X[:, 0])


@pytest.mark.parametrize("positives", [5, 20, 35])
@pytest.mark.parametrize("settings", [NetworkSettings(), NetworkSettings(2, 9, gamma=1, C=5)])
def test_identical_rows_give_the_majority_and_no_nan(positives, settings):
    signs = np.where(np.arange(40) < positives, 1, -1).astype(np.float32)
    X = np.ones((40, 3), np.float32)
    scores = fit_network(X, signs, np.ones(40, np.float32), settings, 0).predict_scores(X)
    assert np.isfinite(scores).all()
    assert positives == 20 or ((scores > 0) == (positives > 20)).all()


def test_a_row_scores_the_same_bits_in_any_batch():
    X, signs, weights = make_problem(333, 7)
    transform = FeatureTransform().add_rotation(np.random.default_rng(0).normal(size=(5, 5)), 7)
    np.testing.assert_allclose(transform.apply(X), X @ transform.rotation[:7, :7].T, atol=1e-5)
    network = fit_network(transform.apply(X), signs, weights, NetworkSettings(2, 50, 1, 0.1, 3), 0)
    batch_scores = network.predict_scores(transform.apply(X))
    row_scores = [
        network.predict_scores(transform.apply(X[index : index + 1]))[0] for index in range(len(X))
    ]
    np.testing.assert_array_equal(batch_scores, row_scores)


def test_kernels_for_a_cpu_without_wide_vectors_pass_the_same_checks():
    environment = {**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "matches_numpy or any_batch"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "5 passed" in done.stdout, done.stdout

"""The perceptron's kernels against NumPy."""

import numpy as np
import pytest

from smoteopt_ray.kernels import perceptron as kernel
from smoteopt_ray.models.perceptron import Perceptron


def compute_logits(X, parameters):
    first, upper = np.split(parameters, [X.shape[1]])
    hidden = np.maximum(X @ first + upper[kernel.FIRST_BIAS], 0)
    hidden = np.maximum(hidden @ upper[: kernel.WIDTH] + upper[kernel.SECOND_BIAS], 0)
    return hidden @ upper[kernel.OUTPUT_WEIGHTS] + upper[kernel.OUTPUT_BIAS, 0]


def draw_parameters(feature_count, rng):
    shape = feature_count + kernel.OUTPUT_BIAS + 1, kernel.WIDTH
    return rng.normal(0, 0.15, shape).astype(np.float32)


@pytest.mark.parametrize("shape", [(1, 1), (3, 7), (301, 20)])
def test_predictions_match_numpy(shape):
    rng = np.random.default_rng(0)
    X, parameters = rng.normal(size=shape).astype(np.float32), draw_parameters(shape[1], rng)
    expected = compute_logits(np.arcsinh(X), parameters)
    np.testing.assert_allclose(4 * Perceptron(parameters).predict_scores(X), expected, atol=1e-5)


def test_gradients_match_finite_differences():
    rng, size = np.random.default_rng(1), kernel.BATCH_SIZE
    X, parameters = rng.normal(size=(size, 5)).astype(np.float32), draw_parameters(5, rng)
    targets, weights = np.float32(rng.random(size) < 0.3), rng.random(size, np.float32)
    state = np.zeros((4, *parameters.shape), np.float32)
    state[0] = parameters
    workspace = np.empty((kernel.WORKSPACE_ROWS, kernel.WIDTH), np.float32)
    buffers = workspace, np.empty_like(X), np.empty(size, np.float32)
    kernel.fit_parameters(X, targets, weights, np.arange(size)[None], 0.01, 0.0, state, *buffers)

    def compute_loss(values):
        logits = compute_logits(X.astype(float), values)
        return weights @ (np.logaddexp(0, logits) - targets * logits)

    for row in range(len(parameters)):
        step = np.zeros(parameters.shape)
        step[row] = 1e-8 * rng.normal(size=kernel.WIDTH)
        change = compute_loss(parameters + step) - compute_loss(parameters - step)
        assert 2e8 * (step * state[1]).sum() == pytest.approx(1e8 * change, rel=1e-3, abs=1e-3)
    assert compute_loss(state[0].astype(float)) < compute_loss(parameters.astype(float))

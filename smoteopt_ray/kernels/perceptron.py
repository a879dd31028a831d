"""A perceptron with two hidden layers of rectified units, trained by AdamW on the log loss.

Its parameters are one matrix of `WIDTH` columns. The rows are the first layer's weights, the second
layer's, both layers' biases, the output weights, and the output bias in the last row's first cell.
"""

from typing import Any

import numpy as np
from numba import float32, float64, int64

from smoteopt_ray.kernels.compiler import input_array, jit_internal, jit_kernel, output_array
from smoteopt_ray.kernels.simd import LANES, fma, get_address, load, offset, splat, store, sum_lanes

WIDTH = 64
BATCH_SIZE = 128
FIRST_BIAS, SECOND_BIAS, OUTPUT_WEIGHTS, OUTPUT_BIAS = range(WIDTH, WIDTH + 4)  # after layer 1
WORKSPACE_ROWS = 4 * BATCH_SIZE + WIDTH
WARM_UP_STEPS = 20


@jit_internal
def _multiply(
    left: Any, row_stride: int, term_stride: int, right: np.ndarray, output: np.ndarray
) -> None:
    """Fill `output` with the matrix at the pointer `left`, under these strides, times `right`."""
    source, target, last = get_address(right), get_address(output), len(output) - 1
    for row in range(0, len(output), 2):
        other = min(row + 1, last)
        for column in range(0, WIDTH, 4 * LANES):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(float32(0))
            for term in range(len(right)):
                a = splat(left[row * row_stride + term * term_stride])
                b = splat(left[other * row_stride + term * term_stride])
                cells = offset(source, term * WIDTH + column)
                v0, v1 = load(cells, 0), load(cells, LANES)
                a0, a1, b0, b1 = fma(a, v0, a0), fma(a, v1, a1), fma(b, v0, b0), fma(b, v1, b1)
                v2, v3 = load(cells, 2 * LANES), load(cells, 3 * LANES)
                a2, a3, b2, b3 = fma(a, v2, a2), fma(a, v3, a3), fma(b, v2, b2), fma(b, v3, b3)
            for index, v0, v1, v2, v3 in ((row, a0, a1, a2, a3), (other, b0, b1, b2, b3)):
                cells = offset(target, index * WIDTH + column)
                store(cells, 0, v0)
                store(cells, LANES, v1)
                store(cells, 2 * LANES, v2)
                store(cells, 3 * LANES, v3)


@jit_internal
def _apply_layer(inputs: Any, weights: np.ndarray, biases: np.ndarray, units: np.ndarray) -> None:
    _multiply(inputs, len(weights), 1, weights, units)
    for row in range(len(units)):
        for unit in range(WIDTH):
            value = units[row, unit] + biases[unit]
            units[row, unit] = value if value > 0 else float32(0)


@jit_internal
def _propagate(
    inputs: Any, parameters: np.ndarray, workspace: np.ndarray, logits: np.ndarray
) -> None:
    """Fill `logits` for the batch at the pointer `inputs`, and `workspace` with its units."""
    feature_count, count = len(parameters) - OUTPUT_BIAS - 1, len(logits)
    upper, first, second = parameters[feature_count:], workspace, workspace[BATCH_SIZE:]
    _apply_layer(inputs, parameters[:feature_count], upper[FIRST_BIAS], first[:count])
    _apply_layer(get_address(first), upper[:WIDTH], upper[SECOND_BIAS], second[:count])
    units, weights = get_address(second), get_address(upper[OUTPUT_WEIGHTS])
    for row in range(count):
        total = splat(float32(0))
        for unit in range(0, WIDTH, LANES):
            total = fma(load(units, row * WIDTH + unit), load(weights, unit), total)
        logits[row] = sum_lanes(total) + upper[OUTPUT_BIAS, 0]


@jit_kernel(
    input_array(float32, 2),
    output_array(float32, 2),
    output_array(float32, 2),
    output_array(float32),
)
def predict_logits(
    X: np.ndarray, parameters: np.ndarray, workspace: np.ndarray, logits: np.ndarray
) -> None:
    """Fill `logits` for the rows `X` under `parameters`. `workspace` has `WORKSPACE_ROWS`."""
    for start in range(0, len(X), BATCH_SIZE):
        batch = offset(get_address(X), start * X.shape[1])
        _propagate(batch, parameters, workspace, logits[start : start + BATCH_SIZE])


@jit_internal
def _mask_errors(units: np.ndarray, errors: np.ndarray, bias_gradients: np.ndarray) -> None:
    """Zero the `errors` of inactive `units`, and sum the others into `bias_gradients`."""
    for row in range(BATCH_SIZE):
        for unit in range(WIDTH):
            errors[row, unit] *= float32(units[row, unit] > 0)
        for unit in range(WIDTH):
            bias_gradients[unit] += errors[row, unit]


@jit_internal
def _backpropagate(
    batch: np.ndarray,
    errors: np.ndarray,
    parameters: np.ndarray,
    workspace: np.ndarray,
    gradients: np.ndarray,
) -> None:
    """Fill `gradients` from the `errors` of the logits of `batch`."""
    count, size = batch.shape[1], BATCH_SIZE
    upper, upper_gradients = parameters[count:], gradients[count:]
    first, second = workspace[:size], workspace[size : 2 * size]
    first_errors, second_errors = workspace[2 * size : 3 * size], workspace[3 * size : 4 * size]
    transposed = workspace[4 * size : 4 * size + WIDTH]
    for unit in range(WIDTH):
        for index in range(FIRST_BIAS, OUTPUT_BIAS + 1):
            upper_gradients[index, unit] = 0
        for index in range(WIDTH):
            transposed[unit, index] = upper[index, unit]
    for row in range(size):
        error = errors[row]
        upper_gradients[OUTPUT_BIAS, 0] += error
        for unit in range(WIDTH):
            second_errors[row, unit] = error * upper[OUTPUT_WEIGHTS, unit]
    _multiply(get_address(errors), 0, 1, second, upper_gradients[OUTPUT_WEIGHTS:OUTPUT_BIAS])
    _mask_errors(second, second_errors, upper_gradients[SECOND_BIAS])
    _multiply(get_address(first), 1, WIDTH, second_errors, upper_gradients[:WIDTH])
    _multiply(get_address(second_errors), WIDTH, 1, transposed, first_errors)
    _mask_errors(first, first_errors, upper_gradients[FIRST_BIAS])
    _multiply(get_address(batch), 1, count, first_errors, gradients[:count])


@jit_kernel(
    input_array(float32, 2),
    input_array(float32),
    input_array(float32),
    input_array(int64, 2),
    float64,
    float64,
    output_array(float32, 3),
    output_array(float32, 2),
    output_array(float32, 2),
    output_array(float32),
)
def fit_parameters(
    X: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    batches: np.ndarray,
    learning_rate: float,
    weight_decay: float,
    state: np.ndarray,
    workspace: np.ndarray,
    batch: np.ndarray,
    errors: np.ndarray,
) -> None:
    """Take one step for each row of `batches`, which holds `BATCH_SIZE` row indices.

    Parameters
    ----------
    X, targets, weights : the rows, their labels as 0 or 1, and their weights.
    learning_rate, weight_decay : the rate warms up, and then falls linearly to 0.
    state : the parameters, their gradients and Adam's two moments; the last three start at 0.
    workspace, batch, errors : workspace for a batch's units, rows and errors.
    """
    parameters, gradients, means, squares = state[0], state[1], state[2], state[3]
    mean_bias = square_bias = 1.0
    for step in range(len(batches)):
        for row in range(BATCH_SIZE):
            source, target = X[batches[step, row]], batch[row]
            for column in range(len(target)):
                target[column] = source[column]
        _propagate(get_address(batch), parameters, workspace, errors)
        for row in range(BATCH_SIZE):
            index, logit = batches[step, row], min(max(errors[row], float32(-20)), float32(20))
            errors[row] = weights[index] * (1 / (1 + np.exp(-logit)) - targets[index])
        _backpropagate(batch, errors, parameters, workspace, gradients)
        mean_bias, square_bias = 0.9 * mean_bias, 0.99 * square_bias
        rate = learning_rate * min((step + 1) / WARM_UP_STEPS, 1) * (1 - step / len(batches))
        step_size = float32(rate * np.sqrt(1 - square_bias) / (1 - mean_bias))
        for row in range(len(parameters)):
            decay = float32(1 - rate * weight_decay * (row < len(parameters) - 1))
            for unit in range(WIDTH):
                gradient = gradients[row, unit] + float32(1e-12)  # moments never become subnormal
                mean = float32(0.9) * means[row, unit] + float32(0.1) * gradient
                square = float32(0.99) * squares[row, unit] + float32(0.01) * gradient * gradient
                means[row, unit], squares[row, unit] = mean, square
                change = step_size * mean / (np.sqrt(square) + float32(1e-6))
                parameters[row, unit] = decay * parameters[row, unit] - change

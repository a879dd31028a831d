"""AdaBoost over RBF networks, and its predictions. Equation numbers are the paper's."""

import math

import numpy as np
from numba import boolean, float32, float64, int64

from smoteopt_ray.kernels.compiler import input_array, jit_internal, jit_kernel, output_array
from smoteopt_ray.kernels.output_layer import fit_output_layer, get_workspace_size
from smoteopt_ray.kernels.random import draw_uniform
from smoteopt_ray.kernels.simd import (
    LANES,
    fma,
    get_address,
    load,
    offset,
    select_if_positive,
    select_max,
    select_min,
    splat,
    store,
    sum_lanes,
)
from smoteopt_ray.kernels.tiles import (
    PAIR_ROWS,
    Pointer,
    combine_columns,
    factor_cholesky,
    fill_zeros,
    pack_tiles,
    project_tiles,
    round_up,
)

LOG2_E = 1 / math.log(2)
MAX_REDRAWS = 3
JITTER = 2e-5  # added to K(centres): exceeds float32 rounding, and allows duplicate centres
BATCH_SIZE = 128
VOTE_LIMIT = 2.0


@jit_internal
def _build_exponents(
    centres: Pointer, units: int, features: int, scale: float, matrix: Pointer
) -> None:
    """Fill `matrix`, which maps a packed row to -`scale` * its squared distance to each centre."""
    fill_zeros(offset(matrix, units * (features + 2)), 3 * (features + 2))
    double_scale = float32(2 * scale)
    for j in range(units):
        centre, row = offset(centres, j * features), offset(matrix, j * (features + 2))
        squared_norm = 0.0
        for i in range(features):
            row[i] = double_scale * centre[i]
            squared_norm += centre[i] * centre[i]
        row[features], row[features + 1] = -scale, -scale * squared_norm


@jit_internal
def _draw_centres(
    X: Pointer,
    features: int,
    pools: np.ndarray,
    quotas: np.ndarray,
    seed: int,
    draw_index: int,
    centres: Pointer,
) -> None:
    """Draw without replacement. Each row of `quotas` is (start, stop, count) within `pools`."""
    unit = 0
    for pool in range(len(quotas)):
        start, stop = quotas[pool, 0], quotas[pool, 1]
        for index in range(start, start + quotas[pool, 2]):
            swap_index = index + int(draw_uniform(seed, draw_index + unit) * (stop - index))
            pools[index], pools[swap_index] = pools[swap_index], pools[index]
            for i in range(features):
                centres[unit * features + i] = X[pools[index] * features + i]
            unit += 1


@jit_internal
def _find_max_distance(pairwise: Pointer, units: int, columns: int) -> float:
    max_distance = float32(0.0)
    for i in range(units):
        for j in range(i):
            distance = -pairwise[(i // LANES * columns + j) * LANES + i % LANES]
            max_distance = max(max_distance, distance)
    return max_distance


@jit_internal
def _build_whitening(
    pairwise: Pointer, units: int, columns: int, square: Pointer, half: int
) -> None:
    """Store inv(L), where K(centres) = L L', in the right half of `square`.

    Activations times inv(L') turn the penalty w'Kw into a plain ridge, which float32 can solve.
    """
    fill_zeros(square, columns * 2 * half)
    for j in range(units):
        for tile in range(half // LANES):
            if tile * LANES < units:
                similarities = load(pairwise, (tile * columns + j) * LANES)
                store(square, j * 2 * half + tile * LANES, similarities)
        square[j * 2 * half + j] += JITTER
        square[j * 2 * half + half + j] = 1.0
    factor_cholesky(square, units, 2 * half, half, True, JITTER / 2)


@jit_internal
def _update_weights(
    labels: Pointer, outputs: Pointer, weights: Pointer, rows: int, rate: float
) -> float:
    """Apply one AdaBoost update, preserving the sum of `weights`; return the weighted error."""
    error_sum = weight_sum = 0.0
    for start in range(0, rows, 4096):  # in blocks, so that float32 sums stay accurate
        errors = totals = splat(0.0)
        for row in range(start, min(start + 4096, rows), LANES):
            margin, weight = load(labels, row) * load(outputs, row), load(weights, row)
            errors = errors + select_if_positive(margin, splat(0.0), weight)
            totals = totals + weight
        error_sum, weight_sum = error_sum + sum_lanes(errors), weight_sum + sum_lanes(totals)
    error = error_sum / weight_sum
    if 0 < error < 0.5:
        odds = ((1 - error) / error) ** rate
        normalizer = 1 / (1 - error + error * odds)
        correct_factor, error_factor = splat(normalizer), splat(normalizer * odds)
        for row in range(0, rows, LANES):
            margin = load(labels, row) * load(outputs, row)
            factors = select_if_positive(margin, correct_factor, error_factor)
            store(weights, row, load(weights, row) * factors)
    return error


@jit_kernel(
    input_array(float32, 2),
    input_array(float32),
    input_array(float32),
    output_array(int64),
    input_array(int64, 2),
    float64,
    float64,
    float64,
    float64,
    boolean,
    int64,
    output_array(float32, 3),
    output_array(float32, 2),
    output_array(float32),
)
def fit_boosted_network(
    X: np.ndarray,
    signs: np.ndarray,
    row_weights: np.ndarray,
    pools: np.ndarray,
    quotas: np.ndarray,
    gamma: float,
    width: float,
    ridge: float,
    rate: float,
    uses_margin: bool,
    seed: int,
    centres: np.ndarray,
    layers: np.ndarray,
    workspace: np.ndarray,
) -> int:
    """Fit one network per boosting round, and return the number of rounds kept.

    If `workspace` is too small, return minus the required size instead.

    Parameters
    ----------
    X, signs, row_weights : the rows, their labels as -1 or 1, and their initial weights.
    pools, quotas : candidate rows for centres, and the (start, stop, count) to draw from them.
    gamma, width : the RBF coefficient; if it is 0, Eq. 4 derives it, scaled by `width`.
    ridge, rate : the penalty on the output weights, and AdaBoost's learning rate.
    uses_margin : whether to use the squared hinge loss and the penalty w'Kw.
    seed : the random seed.
    centres, layers : outputs; each round's centres, and its (weights, bias, gamma, vote).
    """
    count, features = X.shape
    rounds, units = centres.shape[0], centres.shape[1]
    rows, columns = round_up(count, PAIR_ROWS), round_up(units + 2, 4)
    half = round_up(columns, PAIR_ROWS)
    hidden_start = rows * (features + 2)
    vectors_start = hidden_start + rows * columns
    square_start = vectors_start + 3 * rows + half * (1 + features + 2 + columns)
    solver_start = square_start + 2 * half * columns + round_up((units + 3) * (features + 2), LANES)
    if len(workspace) < solver_start + get_workspace_size(rows, columns):
        return -solver_start - get_workspace_size(rows, columns)
    tiles = get_address(workspace)
    hidden, labels = offset(tiles, hidden_start), offset(tiles, vectors_start)
    weights, outputs = offset(labels, rows), offset(labels, 2 * rows)
    solution = offset(outputs, rows)
    centre_tiles = offset(solution, half)
    pairwise = offset(centre_tiles, half * (features + 2))
    square = offset(tiles, square_start)
    inverse, matrix = offset(square, half), offset(square, 2 * half * columns)
    inputs, unit_tiles, row_tiles = features + 2, round_up(units, PAIR_ROWS) // LANES, rows // LANES
    centre_projection = centre_tiles, inputs, matrix, inputs, units, pairwise, columns, unit_tiles
    on, off = rounds > 0, rounds < 0  # each literal would specialize `project_tiles` again

    pack_tiles(get_address(X), count, features, tiles)
    fill_zeros(labels, 2 * rows)
    for row in range(count):
        labels[row], weights[row] = signs[row], row_weights[row]
    round_count = failure_count = draw_index = int64(0)
    while round_count < rounds and failure_count <= MAX_REDRAWS:
        selected = offset(get_address(centres), round_count * units * features)
        _draw_centres(get_address(X), features, pools, quotas, seed, draw_index, selected)
        draw_index += units
        pack_tiles(selected, units, features, centre_tiles)
        round_gamma = gamma
        if gamma == 0:  # Eq. 2 with Eq. 4: sigma = width * d_max / sqrt(2h)
            _build_exponents(selected, units, features, 1.0, matrix)
            project_tiles(*centre_projection, off, off)
            max_distance = _find_max_distance(pairwise, units, columns)
            round_gamma = units / (width * width * (max_distance if max_distance > 1e-4 else 1.0))
        _build_exponents(selected, units, features, round_gamma * LOG2_E, matrix)
        project_tiles(tiles, inputs, matrix, inputs, units, hidden, columns, row_tiles, on, off)
        if uses_margin:
            project_tiles(*centre_projection, on, off)
            _build_whitening(pairwise, units, columns, square, half)
            project_tiles(
                hidden, units, inverse, 2 * half, units, hidden, columns, row_tiles, off, on
            )
        for tile in range(row_tiles):
            extra_columns = offset(hidden, (tile * columns + units) * LANES)
            store(extra_columns, 0, splat(1.0))
            for j in range(1, columns - units):
                store(extra_columns, j * LANES, load(labels, tile * LANES))
        scratch = offset(tiles, solver_start)
        fit_output_layer(
            hidden, rows, units, labels, weights, ridge, uses_margin, solution, outputs, scratch
        )
        error = _update_weights(labels, outputs, weights, rows, rate)
        if not error < 0.5:
            failure_count += 1
            continue
        layer = offset(get_address(layers), round_count * (units + 3))
        for j in range(units + 1):
            layer[j] = solution[j]
        if uses_margin:
            fill_zeros(layer, units)
            for j in range(units):
                for i in range(j + 1):
                    layer[i] += solution[j] * inverse[j * 2 * half + i]
        bounded_error = error if error > 0 else 0.5 / (count + 1)
        layer[units + 1] = round_gamma
        layer[units + 2] = 0.5 * math.log((1 - bounded_error) / bounded_error)
        round_count, failure_count = round_count + 1, 0
        if error == 0:
            break
    return round_count


@jit_kernel(
    input_array(float32, 2),
    input_array(float32, 3),
    input_array(float32, 2),
    boolean,
    output_array(float32),
    output_array(float32),
)
def predict_network(
    X: np.ndarray,
    centres: np.ndarray,
    layers: np.ndarray,
    uses_margin: bool,
    scores: np.ndarray,
    workspace: np.ndarray,
) -> int:
    """Fill `scores` for `X` with the weighted mean over the rounds in `centres` and `layers`.

    The mean is of the outputs' signs or, if `uses_margin`, of the clipped outputs. Return 0, or
    minus the required size if `workspace` is too small.
    """
    count, features = X.shape
    rounds, units = centres.shape[0], centres.shape[1]
    columns, inputs = round_up(units, 4), features + 2
    matrices_start, matrix_size = BATCH_SIZE * (inputs + columns + 2), (units + 3) * inputs
    if len(workspace) < matrices_start + rounds * matrix_size:
        return -matrices_start - rounds * matrix_size
    tiles = get_address(workspace)
    hidden = offset(tiles, BATCH_SIZE * inputs)
    outputs = offset(hidden, BATCH_SIZE * columns)
    sums, matrices = offset(outputs, BATCH_SIZE), offset(tiles, matrices_start)
    on, off = rounds > 0, rounds < 0
    vote_sum = 0.0
    for t in range(rounds):
        selected = offset(get_address(centres), t * units * features)
        scale = layers[t, units + 1] * LOG2_E
        _build_exponents(selected, units, features, scale, offset(matrices, t * matrix_size))
        vote_sum += layers[t, units + 2]
    for start in range(0, count, BATCH_SIZE):
        size = min(BATCH_SIZE, count - start)
        rows = round_up(size, PAIR_ROWS)
        pack_tiles(offset(get_address(X), start * features), size, features, tiles)
        fill_zeros(sums, rows)
        for t in range(rounds):
            matrix = offset(matrices, t * matrix_size)
            layer = offset(get_address(layers), t * (units + 3))
            project_tiles(
                tiles, inputs, matrix, inputs, units, hidden, columns, rows // LANES, on, off
            )
            combine_columns(hidden, columns, layer, units, rows // LANES, outputs)
            for row in range(0, rows, LANES):
                output = load(outputs, row) + splat(layer[units])
                if uses_margin:
                    output = select_min(select_max(output, splat(-VOTE_LIMIT)), splat(VOTE_LIMIT))
                else:
                    output = select_if_positive(output, splat(1.0), splat(-1.0))
                store(sums, row, fma(output, splat(layer[units + 2] / vote_sum), load(sums, row)))
        for index in range(size):
            scores[start + index] = sums[index]
    return 0


@jit_kernel(
    input_array(float32, 2),
    input_array(float32, 2),
    output_array(float32, 2),
    output_array(float32),
)
def multiply_matrices(
    X: np.ndarray, matrix: np.ndarray, product: np.ndarray, workspace: np.ndarray
) -> None:
    """Fill `product` with `X` @ `matrix`[:, :features].T, using `workspace` for the tiles.

    Unlike with BLAS, a row's result does not depend on its batch. The matrix is padded with zeros:
    two columns, and rows up to a multiple of four.
    """
    count, features = X.shape
    outputs, inputs = matrix.shape
    tiles, factors = get_address(workspace), get_address(matrix)
    result = offset(tiles, PAIR_ROWS * inputs)
    off = count < 0
    for start in range(0, count, PAIR_ROWS):
        size = min(PAIR_ROWS, count - start)
        pack_tiles(offset(get_address(X), start * features), size, features, tiles)
        project_tiles(tiles, inputs, factors, inputs, outputs, result, outputs, int64(2), off, off)
        for row in range(size):
            for j in range(features):
                product[start + row, j] = result[(row // LANES * outputs + j) * LANES + row % LANES]

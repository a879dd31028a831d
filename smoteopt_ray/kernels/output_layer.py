"""The output weights of one RBF network: weighted ridge least squares, or the squared hinge.

`hidden` holds tiles of (activations, 1, label), so one Gram matrix has both sides of the normal
equations.
"""

import math

from smoteopt_ray.kernels.compiler import jit_internal
from smoteopt_ray.kernels.simd import (
    LANES,
    fma,
    load,
    offset,
    select_if_positive,
    splat,
    sqrt,
    store,
    sum_lanes,
)
from smoteopt_ray.kernels.tiles import (
    Pointer,
    add_gram,
    combine_columns,
    factor_cholesky,
    fill_zeros,
    round_up,
)

BLOCK_ROWS = 512
BLOCK_STRIDE = BLOCK_ROWS + 16  # not a power of two, or columns would share cache sets
NEWTON_STEPS = 15
LOSS_TOLERANCE = 0.002  # the relative decrease in the loss below which Newton's method stops


@jit_internal
def get_workspace_size(rows: int, columns: int) -> int:
    """Return the number of floats that `fit_output_layer` needs for `rows` and `columns`."""
    width = round_up(columns, LANES)
    return columns * (BLOCK_STRIDE + width) + width + 2 * rows


@jit_internal
def _build_normal_equations(
    hidden: Pointer,
    rows: int,
    columns: int,
    weights: Pointer,
    is_sparse: bool,
    block: Pointer,
    gram: Pointer,
) -> None:
    """Fill `gram`. If `is_sparse`, the rows of nonzero weight are gathered one by one."""
    width = round_up(columns, LANES)
    fill_zeros(gram, columns * width)
    row = 0
    while row < rows:
        size = 0
        while row < rows and size < BLOCK_ROWS:
            source = offset(hidden, row // LANES * columns * LANES + row % LANES)
            if not is_sparse:
                scales = sqrt(load(weights, row))
                for j in range(columns):
                    store(block, j * BLOCK_STRIDE + size, load(source, j * LANES) * scales)
                size, row = size + LANES, row + LANES
                continue
            if weights[row] > 0:
                scale = math.sqrt(weights[row])
                for j in range(columns):
                    block[j * BLOCK_STRIDE + size] = source[j * LANES] * scale
                size += 1
            row += 1
        for j in range(columns):
            store(block, j * BLOCK_STRIDE + size, splat(0.0))
        add_gram(block, BLOCK_STRIDE, size, columns, gram, width)


@jit_internal
def _solve_ridge(gram: Pointer, units: int, width: int, ridge: float, solution: Pointer) -> None:
    for j in range(units):
        gram[j * width + j] += ridge
    gram[units * width + units] += 0.01 * ridge  # the bias is almost unpenalized
    factor_cholesky(gram, units + 1, width, units + 2, False, 0.001 * ridge)
    for j in range(units + 1):
        solution[j] = gram[j * width + units + 1]
    for j in range(units, -1, -1):
        value = solution[j] * gram[j * width + j]
        solution[j] = value
        for i in range(j):
            solution[i] -= gram[i * width + j] * value


@jit_internal
def _find_step_length(
    labels: Pointer,
    weights: Pointer,
    rows: int,
    outputs: Pointer,
    proposed: Pointer,
    penalty_slope: float,
    penalty_curvature: float,
) -> float:
    """Run Newton's method along the line to `proposed`, where the loss is piecewise quadratic."""
    length = 1.0
    for _ in range(3):
        slope = curvature = splat(0.0)
        for row in range(0, rows, LANES):
            label, output = load(labels, row), load(outputs, row)
            change = label * (load(proposed, row) - output)
            slack = splat(1.0) - fma(change, splat(length), label * output)
            weighted = select_if_positive(slack, load(weights, row) * change, splat(0.0))
            slope, curvature = fma(weighted, slack, slope), fma(weighted, change, curvature)
        gradient = penalty_slope + length * penalty_curvature - sum_lanes(slope)
        hessian = penalty_curvature + sum_lanes(curvature) + 1e-30
        length = min(max(length - gradient / hessian, 0.02), 2.0)
    return length


@jit_internal
def fit_output_layer(
    hidden: Pointer,
    rows: int,
    units: int,
    labels: Pointer,
    weights: Pointer,
    ridge: float,
    uses_hinge: bool,
    solution: Pointer,
    outputs: Pointer,
    workspace: Pointer,
) -> None:
    """Minimize `ridge` * |w|^2 + sum of weight * slack^2, where slack = 1 - label * output.

    Parameters
    ----------
    hidden, rows, units : the tiles of activations, their padded row count and the unit count.
    labels, weights : each row's label, -1 or 1, and its weight.
    uses_hinge : count positive slack only. A Newton step is then least squares on those rows.
    solution, outputs : receive w followed by the bias, and each row's output.
    workspace : memory of `get_workspace_size` floats.
    """
    columns = round_up(units + 2, 4)
    width = round_up(columns, LANES)
    gram = offset(workspace, columns * BLOCK_STRIDE)
    proposal = offset(gram, columns * width)
    proposed = offset(proposal, width)
    active_weights = offset(proposed, rows)
    step_weights, active, loss = weights, float(rows), 1e38
    for step in range(NEWTON_STEPS):
        is_sparse = active < 0.4 * rows
        _build_normal_equations(hidden, rows, columns, step_weights, is_sparse, workspace, gram)
        coefficients, target = proposal if step else solution, proposed if step else outputs
        _solve_ridge(gram, units, width, ridge, coefficients)
        combine_columns(hidden, columns, coefficients, units + 1, rows // LANES, target)
        if not uses_hinge:
            return
        if step:
            slope = curvature = 0.0
            for j in range(units):
                change = proposal[j] - solution[j]
                slope += ridge * solution[j] * change
                curvature += ridge * change**2
            length = _find_step_length(labels, weights, rows, outputs, proposed, slope, curvature)
            for j in range(units + 1):
                solution[j] += length * (proposal[j] - solution[j])
            for row in range(0, rows, LANES):
                output = load(outputs, row)
                store(outputs, row, fma(load(proposed, row) - output, splat(length), output))
        count = losses = splat(0.0)
        for row in range(0, rows, LANES):
            slack = splat(1.0) - load(labels, row) * load(outputs, row)
            weight = select_if_positive(slack, load(weights, row), splat(0.0))
            store(active_weights, row, weight)
            count = count + select_if_positive(weight, splat(1.0), splat(0.0))
            losses = fma(weight * slack, slack, losses)
        previous, loss = loss, float(sum_lanes(losses))
        for j in range(units):
            loss += ridge * solution[j] ** 2
        step_weights, active = active_weights, float(sum_lanes(count))
        if active == 0 or previous - loss < LOSS_TOLERANCE * loss:
            return

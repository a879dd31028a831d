"""Dense algebra on tiles: LANES rows side by side, stored as tile[column][lane].

Every vector operation then processes LANES rows, however few columns there are. `project_tiles`
keeps a block of two tiles by four outputs in registers.
"""

import math
from typing import Any

from numba import float32

from smoteopt_ray.kernels.compiler import jit_internal
from smoteopt_ray.kernels.simd import LANES, add_lane_sums, exp2, fma, load, offset, splat, store

Pointer = Any
PAIR_ROWS = 2 * LANES
# Each Gram row needs four accumulators. Without AVX-512's 32 registers, four rows would spill.
GRAM_ROWS = 4 if LANES == 16 else 2


@jit_internal
def round_up(count: int, step: int) -> int:
    """Return the smallest multiple of `step` that is at least `count`."""
    return (count + step - 1) // step * step


@jit_internal
def fill_zeros(target: Pointer, size: int) -> None:
    """Set the first `size` floats of `target` to zero."""
    for index in range(size):
        target[index] = 0.0


@jit_internal
def pack_tiles(rows: Pointer, count: int, features: int, tiles: Pointer) -> None:
    """Copy `count` `rows` of `features` columns into `tiles` of (features, squared norm, 1).

    The tiles are padded with zeros to a whole pair.
    """
    stride = (features + 2) * LANES
    for tile in range(round_up(count, PAIR_ROWS) // LANES):
        target, lane_count = offset(tiles, tile * stride), min(LANES, count - tile * LANES)
        source = offset(rows, tile * LANES * features)
        if lane_count < LANES:
            fill_zeros(target, stride)
        for feature in range(features):
            for lane in range(lane_count):
                target[feature * LANES + lane] = source[lane * features + feature]
        squared_norm = splat(0.0)
        for feature in range(features):
            values = load(target, feature * LANES)
            squared_norm = fma(values, values, squared_norm)
        store(target, features * LANES, squared_norm)
        store(target, (features + 1) * LANES, splat(1.0))


@jit_internal
def project_tiles(
    source: Pointer,
    inputs: int,
    matrix: Pointer,
    matrix_stride: int,
    outputs: int,
    target: Pointer,
    target_columns: int,
    tiles: int,
    exponential: bool,
    in_place: bool,
) -> None:
    """Compute target[j] = sum of matrix[j, i] * source[i].

    Parameters
    ----------
    source, inputs : the input tiles, and their column count.
    matrix, matrix_stride, outputs : the coefficients, their row stride and their row count.
    target, target_columns : the output tiles, and their column count.
    tiles : the tile count, which is even.
    exponential : whether to store 2 to the power of each sum.
    in_place : whether the source is the target, in which case the matrix is lower triangular.
    """
    step = target_columns * LANES
    stride = step if in_place else inputs * LANES
    for tile in range(0, tiles, 2):
        rows = offset(source, tile * stride)
        for j in range(round_up(outputs, 4) - 4, -1, -4):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(0.0)
            m = offset(matrix, j * matrix_stride)
            for i in range(j + 4 if in_place else inputs):
                a, b = load(rows, i * LANES), load(rows, stride + i * LANES)
                m0, m1 = splat(m[i]), splat(m[matrix_stride + i])
                m2, m3 = splat(m[2 * matrix_stride + i]), splat(m[3 * matrix_stride + i])
                a0, a1, a2, a3 = fma(a, m0, a0), fma(a, m1, a1), fma(a, m2, a2), fma(a, m3, a3)
                b0, b1, b2, b3 = fma(b, m0, b0), fma(b, m1, b1), fma(b, m2, b2), fma(b, m3, b3)
            if exponential:
                a0, a1, a2, a3 = exp2(a0), exp2(a1), exp2(a2), exp2(a3)
                b0, b1, b2, b3 = exp2(b0), exp2(b1), exp2(b2), exp2(b3)
            out = offset(target, tile * step + j * LANES)
            store(out, 0, a0)
            store(out, LANES, a1)
            store(out, 2 * LANES, a2)
            store(out, 3 * LANES, a3)
            store(out, step, b0)
            store(out, step + LANES, b1)
            store(out, step + 2 * LANES, b2)
            store(out, step + 3 * LANES, b3)


@jit_internal
def combine_columns(
    source: Pointer, columns: int, weights: Pointer, inputs: int, tiles: int, target: Pointer
) -> None:
    """Store in `target` each row's first `inputs` columns, summed with `weights`.

    `source` holds `tiles` tiles of `columns` columns.
    """
    stride = columns * LANES
    for tile in range(0, tiles, 2):
        rows = offset(source, tile * stride)
        a = b = splat(0.0)
        for i in range(inputs):
            weight = splat(weights[i])
            a = fma(load(rows, i * LANES), weight, a)
            b = fma(load(rows, stride + i * LANES), weight, b)
        store(target, tile * LANES, a)
        store(target, (tile + 1) * LANES, b)


@jit_internal
def add_gram(
    block: Pointer, stride: int, rows: int, columns: int, gram: Pointer, width: int
) -> None:
    """Add the column products of `block` to the upper triangle of `gram`, of row stride `width`.

    The block has `columns` columns of `rows` floats, `stride` apart.
    """
    for i in range(0, columns, GRAM_ROWS):
        left = offset(block, i * stride)
        for j in range(i // 4 * 4, columns, 4):
            right = offset(block, j * stride)
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(0.0)
            c0 = c1 = c2 = c3 = d0 = d1 = d2 = d3 = splat(0.0)
            for row in range(0, rows, LANES):
                r0, r1 = load(right, row), load(right, stride + row)
                r2, r3 = load(right, 2 * stride + row), load(right, 3 * stride + row)
                a, b = load(left, row), load(left, stride + row)
                a0, a1, a2, a3 = fma(a, r0, a0), fma(a, r1, a1), fma(a, r2, a2), fma(a, r3, a3)
                b0, b1, b2, b3 = fma(b, r0, b0), fma(b, r1, b1), fma(b, r2, b2), fma(b, r3, b3)
                if GRAM_ROWS == 4:
                    c, d = load(left, 2 * stride + row), load(left, 3 * stride + row)
                    c0, c1, c2, c3 = fma(c, r0, c0), fma(c, r1, c1), fma(c, r2, c2), fma(c, r3, c3)
                    d0, d1, d2, d3 = fma(d, r0, d0), fma(d, r1, d1), fma(d, r2, d2), fma(d, r3, d3)
            add_lane_sums(offset(gram, i * width + j), a0, a1, a2, a3)
            add_lane_sums(offset(gram, (i + 1) * width + j), b0, b1, b2, b3)
            if GRAM_ROWS == 4:
                add_lane_sums(offset(gram, (i + 2) * width + j), c0, c1, c2, c3)
                add_lane_sums(offset(gram, (i + 3) * width + j), d0, d1, d2, d3)


@jit_internal
def factor_cholesky(
    matrix: Pointer, size: int, width: int, end: int, is_banded: bool, min_pivot: float
) -> None:
    """Factor A = U'U in place, leaving 1 / U[j, j] on the diagonal.

    Parameters
    ----------
    matrix, size, width : A, its order and its row stride.
    end : columns from `size` to `end` are multiplied by inv(U').
    is_banded : whether row j ends j columns after `end`, which suits an identity matrix there.
    min_pivot : a smaller pivot is rounding noise; its row is zeroed, which drops that unknown.
    """
    for j in range(0, size, 4):
        first, last = j // LANES * LANES, end + (j + 4 if is_banded else 0)
        block = offset(matrix, j * width)
        for column in range(first, last, LANES):
            s0 = s1 = s2 = s3 = splat(0.0)
            for i in range(j):
                upper, u = load(matrix, i * width + column), offset(matrix, i * width + j)
                s0, s1 = fma(upper, splat(u[0]), s0), fma(upper, splat(u[1]), s1)
                s2, s3 = fma(upper, splat(u[2]), s2), fma(upper, splat(u[3]), s3)
            store(block, column, load(block, column) - s0)
            store(block, width + column, load(block, width + column) - s1)
            store(block, 2 * width + column, load(block, 2 * width + column) - s2)
            store(block, 3 * width + column, load(block, 3 * width + column) - s3)
        for r in range(j, min(j + 4, size)):
            row = offset(matrix, r * width)
            scale = float32(1.0) / math.sqrt(row[r]) if row[r] > min_pivot else float32(0.0)
            for column in range(first, last, LANES):
                store(row, column, load(row, column) * splat(scale))
            for lower in range(r + 1, j + 4):
                target, multiplier = offset(matrix, lower * width), splat(-row[lower])
                for column in range(first, last, LANES):
                    store(target, column, fma(load(row, column), multiplier, load(target, column)))
            row[r] = scale

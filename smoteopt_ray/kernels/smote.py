"""SMOTE: parent pairs, and the interpolation between them (the paper's Eq. 1)."""

import numpy as np
from numba import boolean, float32, float64, int32, int64

from smoteopt_ray.kernels.compiler import Kernel, input_array, jit_kernel, output_array
from smoteopt_ray.kernels.random import draw_uniform


@jit_kernel(
    input_array(int64),
    input_array(int64),
    input_array(int32, 2),
    int64,
    int64,
    output_array(int64, 2),
    output_array(float64),
)
def draw_parent_pairs(
    rows: np.ndarray,
    parents: np.ndarray,
    neighbors: np.ndarray,
    k: int,
    seed: int,
    pairs: np.ndarray,
    factors: np.ndarray,
) -> None:
    """Draw each synthetic row's parents and interpolation factor.

    Parents are taken round-robin, so a smaller N's rows are a prefix of a larger N's.

    Parameters
    ----------
    rows : the row indices of one class.
    parents : the indices into `rows` that take turns as parents.
    neighbors : each row's nearest neighbors, as indices into `rows`; the first `k` are used.
    seed : the random seed.
    pairs, factors : outputs, with one entry per synthetic row.
    """
    turn = 0
    for row in range(len(factors)):
        parent = parents[turn]
        pairs[row, 0] = rows[parent]
        pairs[row, 1] = rows[neighbors[parent, int(draw_uniform(seed, 2 * row) * k)]]
        factors[row] = draw_uniform(seed, 2 * row + 1)
        turn = turn + 1 if turn + 1 < len(parents) else 0


def _interpolate(
    X: np.ndarray,
    pairs: np.ndarray,
    factors: np.ndarray,
    is_discrete: np.ndarray,
    synthetic: np.ndarray,
) -> None:
    """Fill `synthetic` by interpolating between the `pairs` of rows of `X` by `factors`.

    A column that `is_discrete`, or that is missing in either parent, takes the nearer parent's
    value.
    """
    for row in range(len(factors)):
        parent, neighbor, factor = pairs[row, 0], pairs[row, 1], factors[row]
        for i in range(X.shape[1]):
            a, b = X[parent, i], X[neighbor, i]
            interpolated = a + factor * (b - a)
            is_copied = is_discrete[i] | (interpolated != interpolated)
            synthetic[row, i] = (a if factor < 0.5 else b) if is_copied else interpolated


interpolate = {
    np.dtype(dtype.name): Kernel(
        _interpolate,
        (
            input_array(dtype, 2),
            input_array(int64, 2),
            input_array(float64),
            input_array(boolean),
            output_array(dtype, 2),
        ),
    )
    for dtype in (float32, float64)
}

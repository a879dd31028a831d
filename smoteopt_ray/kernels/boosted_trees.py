"""Prediction with gradient-boosted trees and with additive models."""

import numpy as np
from numba import float32, float64, int32, uint8, uint64

from smoteopt_ray.kernels.compiler import input_array, jit_inline, jit_kernel, output_array

COLUMN, LEAF, CONDITION, SPLIT_TYPE = range(4)
MISSING_GOES_LEFT, MISSING_GOES_RIGHT, CATEGORICAL = range(3)
MAX_CATEGORY_CODE = 27  # its bin, and the next for unseen codes, are bits of an int32
ROW_BATCH_SIZE = 512  # the bins of these rows stay in the cache while the trees pass


@jit_inline
def _bin_column(cells: np.ndarray, edges: np.ndarray, bins: np.ndarray) -> None:
    """Fill `bins` with 0 for a missing cell, and else 1 plus the number of `edges` below it."""
    for row in range(len(cells)):
        bins[row] = 0
    size = len(edges)
    while size > 1:  # one step of all rows' binary searches at a time, so that their loads overlap
        half = size >> 1
        upper_edges = edges[half - 1 :]
        for row in range(len(cells)):  # the sign bit, because a comparison compiles to a branch
            difference = np.float64(upper_edges[bins[row]] - cells[row])
            bins[row] += half & (difference.view(np.int64) >> 63)
        size -= half
    for row in range(len(cells)):
        cell = cells[row]
        bins[row] = (1 + bins[row] + (edges[bins[row]] < cell)) * (cell == cell)


@jit_inline
def _find_leaves(splits: np.ndarray, bins: np.ndarray, row_count: int, leaves: np.ndarray) -> None:
    """Fill `leaves` with the leaf of each of `row_count` rows of `bins` in the tree of `splits`."""
    for row in range(row_count):
        leaves[row] = 0
    for index in range(len(splits)):
        cells, condition = bins[uint64(splits[index, COLUMN])], splits[index, CONDITION]
        leaf, new_leaf = uint8(splits[index, LEAF]), uint8(index + 1)
        if row_count == 1 and leaves[0] != leaf:
            continue
        if splits[index, SPLIT_TYPE] == CATEGORICAL:
            for row in range(row_count):
                moves = (leaves[row] == leaf) & (int32(condition >> (cells[row] & 31)) & 1 == 0)
                leaves[row] = max(leaves[row], uint8(new_leaf * moves))
            continue
        shift = uint8(splits[index, SPLIT_TYPE])  # 1 wraps the missing bin around to 255
        last_bin = uint8(condition - shift)
        for row in range(row_count):
            moves = (leaves[row] == leaf) & (uint8(cells[row] - shift) > last_bin)
            leaves[row] = max(leaves[row], uint8(new_leaf * moves))


@jit_kernel(
    input_array(float64, 2),
    input_array(float64),
    input_array(int32),
    input_array(int32, 2),
    input_array(int32),
    input_array(float32),
    output_array(uint8, 2),
    output_array(float32),
)
def add_tree_outputs(
    X: np.ndarray,
    edges: np.ndarray,
    edge_offsets: np.ndarray,
    splits: np.ndarray,
    tree_offsets: np.ndarray,
    leaf_values: np.ndarray,
    bins: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add to `sums` the value of the leaf that each row of `X` reaches in each tree.

    All rows start in leaf 0, and a tree's split i moves some rows of its LEAF to leaf i + 1.
    Testing every split on a vector of bytes is several times faster than following rows' paths.

    Parameters
    ----------
    edges, edge_offsets : the ascending thresholds of each column, and where each column's start.
    splits : the fields named above. CONDITION is the last bin that stays, or a mask of those bins.
    tree_offsets, leaf_values : where each tree's splits start, and the values of all leaves.
    bins : workspace of `ROW_BATCH_SIZE` bytes per column, and as many for the leaf indices.
    """
    leaves = bins[len(bins) - 1]
    for start in range(0, len(X), ROW_BATCH_SIZE):
        count = min(ROW_BATCH_SIZE, len(X) - start)
        for column in range(len(edge_offsets) - 1):
            low, high = edge_offsets[column], edge_offsets[column + 1]
            if low < high:
                _bin_column(X[start : start + count, column], edges[low:high], bins[column])
        for tree in range(len(tree_offsets) - 1):
            first = tree_offsets[tree]
            _find_leaves(splits[first : tree_offsets[tree + 1]], bins, count, leaves)
            values, batch_sums = leaf_values[first + tree :], sums[start:]
            for row in range(count):
                batch_sums[row] += values[leaves[row]]


@jit_kernel(
    input_array(float32, 2), input_array(float32, 2), input_array(float32, 2), output_array(float32)
)
def add_spline_outputs(
    X: np.ndarray, knots: np.ndarray, slopes: np.ndarray, sums: np.ndarray
) -> None:
    """Add to `sums` each column of `X` under a linear spline with these `knots` and `slopes`."""
    for row in range(len(X)):
        total = float32(0)
        for column in range(X.shape[1]):
            for index in range(slopes.shape[1]):
                low, high = knots[column, index], knots[column, index + 1]
                total += slopes[column, index] * (min(max(X[row, column], low), high) - low)
        sums[row] += total

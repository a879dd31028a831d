"""Exact interventional Shapley values of a sum of trees (Lundberg et al., 2020).

A row fails a player on the way to a leaf if one of that player's splits sends it elsewhere. A mix
of a row and a background row reaches the leaf only if no player fails both. The row's cell is then
needed for each player that the background row fails, and the other way round. Sets of rows are bit
masks, so that all pairs of two blocks of rows are handled together.
"""

import numpy as np
from numba import float64, int32, int64

from smoteopt_ray.kernels.compiler import input_array, jit_inline, jit_kernel, output_array
from smoteopt_ray.kernels.simd import count_bits

COLUMN, LEFT, RIGHT, MISSING_GOES_RIGHT, CATEGORY_MASK = range(5)
PLAYER, FAILED_ROWS, FAILED_BACKGROUND = range(3)
BLOCK_SIZE, FULL_MASK = 32, (1 << 32) - 1
MAX_DEPTH = 256


@jit_inline
def _find_right_rows(node: np.ndarray, threshold: float, cells: np.ndarray) -> int:
    """Return the mask of the `cells` that go right at `node`."""
    above = missing = 0
    for row in range(BLOCK_SIZE):
        above |= (cells[row] > threshold) << row
        missing |= (cells[row] != cells[row]) << row
    if node[CATEGORY_MASK]:
        above = 0
        for row in range(BLOCK_SIZE):
            is_left = cells[row] >= 0 and (node[CATEGORY_MASK] >> int64(cells[row])) & 1 == 1
            above |= (not is_left) << row
    return above | missing if node[MISSING_GOES_RIGHT] else above & ~missing


@jit_inline
def _extend_path(
    paths: np.ndarray, depth: int, size: int, player: int, rows: int, background: int
) -> int:
    """Copy the `size` players above `depth`, add the failures of `player`, and return the size."""
    path, slot = paths[depth], size
    path[size, PLAYER], path[size, FAILED_ROWS], path[size, FAILED_BACKGROUND] = player, 0, 0
    for index in range(size):
        for field in range(3):
            path[index, field] = paths[depth - 1, index, field]
        slot = index if path[index, PLAYER] == player else slot
    path[slot, FAILED_ROWS] |= rows
    path[slot, FAILED_BACKGROUND] |= background
    return max(size, slot + 1)


@jit_inline
def _add_leaf(
    path: np.ndarray,
    value: float,
    background: int,
    coefficients: np.ndarray,
    masks: np.ndarray,
    terms: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add the leaf of `path` and `value`, against the rows in the mask `background`."""
    partners, failures, groups, gains, losses = masks[0], masks[1], masks[2], terms[0], terms[1]
    for row in range(BLOCK_SIZE):
        partners[row], failures[row], losses[row] = background, 0, 0
    groups[0] = background  # the background rows, by the number of players that they fail
    for index in range(len(path)):
        failed_rows, failed = int32(path[index, FAILED_ROWS]), path[index, FAILED_BACKGROUND]
        for row in range(BLOCK_SIZE):
            has_failed = (failed_rows >> int32(row)) & 1
            partners[row] &= ~(failed & -has_failed)
            failures[row] += has_failed
        groups[index + 1] = 0
        for count in range(index, -1, -1):
            groups[count + 1] |= groups[count] & failed
            groups[count] &= ~failed
    paired = int32(0)
    for row in range(BLOCK_SIZE):
        paired = int32(paired | partners[row])
    for count in range(len(path) + 1):
        group = groups[count] & paired
        if not group:
            continue
        for row in range(BLOCK_SIZE):
            gains[row] = value * coefficients[count, failures[row] + 1]
            losses[row] += coefficients[count + 1, failures[row]] * count_bits(
                partners[row] & group
            )
        for index in range(len(path)):
            failed = group & path[index, FAILED_BACKGROUND]
            if failed:
                player_sums = sums[path[index, PLAYER]]
                for row in range(BLOCK_SIZE):
                    player_sums[row] += gains[row] * count_bits(partners[row] & failed)
    for index in range(len(path) if paired else 0):
        player_sums, failed = sums[path[index, PLAYER]], path[index, FAILED_ROWS]
        for row in range(BLOCK_SIZE):
            player_sums[row] -= value * losses[row] * int32((failed >> row) & 1)


@jit_kernel(
    input_array(float64, 2),
    input_array(float64, 2),
    int64,
    input_array(int64, 2),
    input_array(float64),
    input_array(float64),
    input_array(int64),
    input_array(int64),
    input_array(float64, 2),
    output_array(int64, 2),
    output_array(int64, 3),
    output_array(int32, 2),
    output_array(float64, 2),
    output_array(float64, 2),
)
def add_tree_contributions(
    block: np.ndarray,
    background: np.ndarray,
    background_count: int,
    nodes: np.ndarray,
    thresholds: np.ndarray,
    leaf_values: np.ndarray,
    roots: np.ndarray,
    players: np.ndarray,
    coefficients: np.ndarray,
    stack: np.ndarray,
    paths: np.ndarray,
    masks: np.ndarray,
    terms: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add to `sums` the Shapley values of `block`, summed over `background_count` background rows.

    Parameters
    ----------
    block, background, sums : a column for each of `BLOCK_SIZE` rows.
    nodes, thresholds, leaf_values, roots : the fields of `TreeNodes`.
    players : the row of `sums` that each feature belongs to.
    coefficients : a! b! / (a + b + 1)! at [a + 1, b + 1].
    stack, paths, masks, terms : workspace, as `create_workspace` returns it.
    """
    for root in roots:
        node, depth, size, top = root, 0, 0, 0
        while True:
            if node >= 0:
                column = nodes[node, COLUMN]
                player = players[column]
                rows = _find_right_rows(nodes[node], thresholds[node], block[column])
                others = _find_right_rows(nodes[node], thresholds[node], background[column])
                stack[top, 0], stack[top, 1], stack[top, 2] = node, depth, size
                stack[top, 3], stack[top, 4] = rows ^ FULL_MASK, others ^ FULL_MASK
                node, top = nodes[node, LEFT], top + 1
            else:
                path, mask = paths[depth, :size], (1 << background_count) - 1
                _add_leaf(path, leaf_values[~node], mask, coefficients, masks, terms, sums)
                if not top:
                    break
                top -= 1
                parent, depth, size = nodes[stack[top, 0]], stack[top, 1], stack[top, 2]
                node, player = parent[RIGHT], players[parent[COLUMN]]
                rows, others = stack[top, 3], stack[top, 4]
            depth += 1
            size = _extend_path(paths, depth, size, player, rows, others)


def create_workspace() -> list[np.ndarray]:
    """Return the workspace of `add_tree_contributions`, for trees under `MAX_DEPTH` levels."""
    return [
        np.empty((MAX_DEPTH, 5), np.int64),
        np.empty((MAX_DEPTH, MAX_DEPTH, 3), np.int64),
        np.empty((3, MAX_DEPTH), np.int32),
        np.empty((2, BLOCK_SIZE)),
    ]

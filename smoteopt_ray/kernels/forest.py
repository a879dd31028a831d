"""Extremely randomized trees for two classes.

On a small table, scikit-learn's setup of a tree takes longer than building one here, and its trees
cannot be stored as plain arrays.
"""

import numpy as np
from numba import float32, int32, int64, uint32

from smoteopt_ray.kernels.compiler import input_array, jit_internal, jit_kernel, output_array
from smoteopt_ray.kernels.random import draw_uniform

LEAF = -1


@jit_internal
def _partition_rows(
    values: np.ndarray, threshold: float, rows: np.ndarray, start: int, stop: int
) -> int:
    """Move the `rows` whose value is at most `threshold` to the front, without branching."""
    middle = start
    for index in range(start, stop):
        row = rows[index]
        rows[index], rows[middle] = rows[middle], row
        middle += values[row] <= threshold
    return middle


@jit_internal
def _sum_left_weight(
    values: np.ndarray, threshold: float, weights: np.ndarray, rows: np.ndarray, max_rows: int
) -> float:
    """Estimate the weight of the `rows` up to `threshold` from at most `max_rows` of them."""
    total, stride = 0.0, 1 + (len(rows) - 1) // max_rows if len(rows) > max_rows else 1
    for index in range(0, len(rows), stride):
        row = uint32(rows[uint32(index)])
        total += weights[row] * (values[row] <= threshold)
    return total * stride


@jit_kernel(
    input_array(float32, 2),
    input_array(float32),
    output_array(int32),
    int64,
    int64,
    int64,
    int64,
    int64,
    output_array(int32, 2),
    output_array(float32),
    output_array(float32),
    output_array(int32, 2),
)
def build_tree(
    columns: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    positive_count: int,
    tries: int,
    max_draws: int,
    max_rows: int,
    seed: int,
    links: np.ndarray,
    values: np.ndarray,
    gains: np.ndarray,
    spans: np.ndarray,
) -> int:
    """Build one tree, and return its node count. Each output has capacity for twice the rows.

    Parameters
    ----------
    columns, weights : the transposed feature matrix, and the row weights.
    rows, positive_count : the row indices, positive ones first, and the number of those.
    tries : a split is the best by Gini impurity of this many thresholds, each between a random
        positive and a random negative row in a random column.
    max_draws : after this many, a node takes its best threshold so far. In a sparse table, most
        draws find two equal values.
    max_rows : the most rows of each class on which a node compares those thresholds.
    seed : the random seed.
    links : output; each node's (column, left child).
    values : output; each node's threshold, or a leaf's positive fraction.
    gains : output; each split's decrease in impurity.
    spans : workspace; each node's positive and negative ranges in `rows`.
    """
    spans[0, 0], spans[0, 1] = 0, positive_count
    spans[0, 2], spans[0, 3] = positive_count, len(rows)
    node, node_count, draw_index = 0, 1, int64(0)
    while node < node_count:
        p0, p1, n0, n1 = spans[node, 0], spans[node, 1], spans[node, 2], spans[node, 3]
        positive, negative = rows[p0:p1], rows[n0:n1]
        positive_sum = _sum_left_weight(weights, float32(np.inf), weights, positive, max_rows)
        negative_sum = _sum_left_weight(weights, float32(np.inf), weights, negative, max_rows)
        total = positive_sum + negative_sum
        best, best_feature, split_value, try_count = -1.0, LEAF, float32(0.0), 0
        splittable = p0 < p1 and n0 < n1
        for draw_count in range(tries + 4 * len(columns) if splittable else 0):
            if try_count and draw_count >= max_draws:
                break
            feature = int(draw_uniform(seed, draw_index) * len(columns))
            a = columns[feature, positive[int(draw_uniform(seed, draw_index + 1) * (p1 - p0))]]
            b = columns[feature, negative[int(draw_uniform(seed, draw_index + 2) * (n1 - n0))]]
            threshold = float32(a + draw_uniform(seed, draw_index + 3) * (b - a))
            draw_index += 4
            if not min(a, b) <= threshold < max(a, b):
                continue
            left_positive = _sum_left_weight(
                columns[feature], threshold, weights, positive, max_rows
            )
            left_negative = _sum_left_weight(
                columns[feature], threshold, weights, negative, max_rows
            )
            left_sum = left_positive + left_negative
            left_sum, right_sum = max(left_sum, 1e-9), max(total - left_sum, 1e-9)
            purity = left_positive**2 / left_sum + (positive_sum - left_positive) ** 2 / right_sum
            if purity > best:
                best, best_feature, split_value = purity, feature, threshold
            try_count += 1
            if try_count == tries:
                break
        links[node, 0], links[node, 1] = best_feature, node_count
        values[node] = positive_sum / total if best_feature == LEAF else split_value
        gains[node] = max(best - positive_sum**2 / total, 0.0)
        if best_feature != LEAF:
            p = _partition_rows(columns[best_feature], split_value, rows, p0, p1)
            n = _partition_rows(columns[best_feature], split_value, rows, n0, n1)
            i, j = node_count, node_count + 1
            spans[i, 0], spans[i, 1], spans[i, 2], spans[i, 3] = p0, p, n0, n
            spans[j, 0], spans[j, 1], spans[j, 2], spans[j, 3] = p, p1, n, n1
            node_count += 2
        node += 1
    return node_count


@jit_kernel(
    input_array(float32, 2),
    input_array(int64),
    input_array(int32, 2),
    input_array(float32),
    output_array(uint32, 2),
    output_array(float32),
)
def add_leaf_values(
    X: np.ndarray,
    roots: np.ndarray,
    links: np.ndarray,
    values: np.ndarray,
    workspace: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add to `sums` the leaf value of each row of `X` in each tree.

    The trees start at `roots` in the `links` and `values` of `build_tree`. A batch of rows, as wide
    as the two rows of `workspace`, descends one level at a time, so that their loads overlap.
    """
    nodes, active, size = workspace[0], workspace[1], workspace.shape[1]
    for start in range(0, len(X), size):
        batch, batch_sums = X[start : start + size], sums[start : start + size]
        for root in roots:
            for index in range(len(batch)):
                nodes[index], active[index] = root, index
            count = len(batch) if links[root, 0] != LEAF else 0
            while count:
                remaining = 0
                for index in range(count):
                    row = active[index]
                    node = nodes[row]
                    goes_right = batch[row, uint32(links[node, 0])] > values[node]
                    child = uint32(root + links[node, 1] + goes_right)
                    nodes[row], active[uint32(remaining)] = child, row
                    remaining += links[child, 0] != LEAF
                count = remaining
            for index in range(len(batch)):
                batch_sums[index] += values[nodes[index]]


@jit_kernel(input_array(float32, 2), input_array(float32, 2), output_array(float32, 2))
def apply_piecewise_linear(X: np.ndarray, knots: np.ndarray, output: np.ndarray) -> None:
    """Fill `output` with each value of `X` as a rank among its column's ascending `knots`.

    Ranks are interpolated linearly, and scaled to [-1/2, 1/2].
    """
    last = knots.shape[1] - 1
    for row in range(len(X)):
        for column in range(X.shape[1]):
            value, rank = X[row, column], 0
            for index in range(last + 1):
                rank += knots[column, index] < value
            segment = min(max(rank, 1), last) - 1
            low, high = knots[column, segment], knots[column, segment + 1]
            fraction = min(max((value - low) / max(high - low, float32(1e-30)), 0), 1)
            output[row, column] = (segment + fraction) / last - 0.5

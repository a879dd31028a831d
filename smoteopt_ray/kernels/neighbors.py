"""Exact nearest neighbors by brute force, four queries against a tile of rows at a time."""

import numpy as np
from numba import float32, int32, int64

from smoteopt_ray.kernels.compiler import input_array, jit_inline, jit_kernel, output_array
from smoteopt_ray.kernels.simd import (
    LANES,
    compare_less,
    count_trailing_zeros,
    fma,
    get_address,
    load,
    offset,
    splat,
    store,
)
from smoteopt_ray.kernels.tiles import pack_tiles

ROW_BATCH_SIZE = 256
BRANCHLESS_SIZE = 10


@jit_inline
def _insert_neighbor(
    distance: float, row: int, query: int, indices: np.ndarray, distances: np.ndarray
) -> None:
    """Insert `row` in the sorted list of `query`, if near enough. Ties keep the earlier row."""
    slot = indices.shape[1] - 1
    while slot > BRANCHLESS_SIZE and distances[query, slot - 1] > distance:
        distances[query, slot] = distances[query, slot - 1]
        indices[query, slot] = indices[query, slot - 1]
        slot -= 1
    for i in range(slot if slot <= BRANCHLESS_SIZE else 0, 0, -1):  # branchless
        previous, current = distances[query, i - 1], distances[query, i]
        unshifted = row if distance < current else indices[query, i]
        indices[query, i] = indices[query, i - 1] if distance < previous else unshifted
        distances[query, i] = max(previous, min(distance, current))
    slot = slot if slot > BRANCHLESS_SIZE else 0
    indices[query, slot] = row if distance < distances[query, slot] else indices[query, slot]
    distances[query, slot] = min(distance, distances[query, slot])


@jit_kernel(
    input_array(float32, 2),
    input_array(float32, 2),
    int64,
    output_array(int32, 2),
    output_array(float32, 2),
    output_array(float32),
)
def scan_neighbors(
    queries: np.ndarray,
    rows: np.ndarray,
    query_offset: int,
    indices: np.ndarray,
    distances: np.ndarray,
    workspace: np.ndarray,
) -> None:
    """Find the nearest `rows` to each of `queries`.

    Parameters
    ----------
    query_offset : query q is row `query_offset` + q, which is excluded from its neighbors.
    indices : output; each query's neighbors, nearest first.
    distances : output; their squared distances. It must be initialized to infinity.
    workspace : memory for four vectors and one batch of tiles.
    """
    count, features = rows.shape
    last_query, last = len(queries) - 1, indices.shape[1] - 1
    block, query_data = get_address(workspace), get_address(queries)
    tiles = offset(block, 4 * LANES)
    for start in range(0, count, ROW_BATCH_SIZE):
        batch_size = min(ROW_BATCH_SIZE, count - start)
        pack_tiles(offset(get_address(rows), start * features), batch_size, features, tiles)
        for q0 in range(0, last_query + 1, 4):
            q1, q2, q3 = min(q0 + 1, last_query), min(q0 + 2, last_query), min(q0 + 3, last_query)
            p0, p1 = offset(query_data, q0 * features), offset(query_data, q1 * features)
            p2, p3 = offset(query_data, q2 * features), offset(query_data, q3 * features)
            for first in range(0, batch_size, LANES):
                tile = offset(tiles, first * (features + 2))
                s0 = s1 = s2 = s3 = splat(0.0)
                for i in range(features):
                    values = load(tile, i * LANES)
                    d0, d1 = values - splat(p0[i]), values - splat(p1[i])
                    d2, d3 = values - splat(p2[i]), values - splat(p3[i])
                    s0, s1 = fma(d0, d0, s0), fma(d1, d1, s1)
                    s2, s3 = fma(d2, d2, s2), fma(d3, d3, s3)
                closer_mask = (
                    compare_less(s0, splat(distances[q0, last]))
                    | compare_less(s1, splat(distances[q1, last])) << LANES
                    | compare_less(s2, splat(distances[q2, last])) << 2 * LANES
                    | compare_less(s3, splat(distances[q3, last])) << 3 * LANES
                )
                if closer_mask:
                    store(block, 0, s0)
                    store(block, LANES, s1)
                    store(block, 2 * LANES, s2)
                    store(block, 3 * LANES, s3)
                while closer_mask:
                    bit = count_trailing_zeros(closer_mask)
                    closer_mask ^= 1 << bit
                    query, row = q0 + bit // LANES, start + first + bit % LANES
                    if query <= last_query and row < count and row != query_offset + query:
                        _insert_neighbor(block[bit], row, query, indices, distances)

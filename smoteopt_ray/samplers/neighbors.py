"""Exact Euclidean nearest neighbors."""

import numpy as np

from smoteopt_ray import kernels

QUERY_BATCH_SIZE = 4096
TREE_THREADS = 2  # few, because searches run concurrently
MIN_TREE_ROWS = 512  # doubled for each column: below that, a full scan is faster than a k-d tree


def find_nearest_neighbors(
    rows: np.ndarray, k: int, queries: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and squared distances of each query's `k` nearest `rows`, nearest first.

    Without `queries`, each row is a query and is excluded from its own list by index, so that its
    duplicates still count. `k` must not exceed the number of eligible rows.
    """
    rows = np.ascontiguousarray(rows, np.float32)
    if k and queries is None and len(rows) >= MIN_TREE_ROWS << rows.shape[1] > MIN_TREE_ROWS:
        return _query_tree(rows, k)
    points = rows if queries is None else np.ascontiguousarray(queries, np.float32)
    indices = np.zeros((len(points), k), np.int32)
    distances = np.full((len(points), k), np.inf, np.float32)
    size = 64 + kernels.neighbors.ROW_BATCH_SIZE * (rows.shape[1] + 2)
    buffer, scan = kernels.compiler.get_scratch_buffer(size), kernels.neighbors.scan_neighbors
    for start in range(0, len(points) if k else 0, QUERY_BATCH_SIZE):
        batch = slice(start, start + QUERY_BATCH_SIZE)
        first_self_index = start if queries is None else len(rows)
        scan(points[batch], rows, first_self_index, indices[batch], distances[batch], buffer)
    return indices, distances


def _query_tree(rows: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    from scipy.spatial import KDTree

    tree = KDTree(rows, leafsize=24, balanced_tree=False)
    order = tree.indices  # consecutive queries then visit the same leaves
    lengths, matches = tree.query(rows[order], k + 1, workers=TREE_THREADS)
    is_other = matches != order[:, None]
    is_other[is_other.all(axis=1), -1] = False  # duplicates displaced the row from its own list
    indices, distances = np.empty((len(rows), k), np.int32), np.empty((len(rows), k), np.float32)
    indices[order] = matches[is_other].reshape(-1, k)
    distances[order] = lengths[is_other].reshape(-1, k) ** 2
    return indices, distances

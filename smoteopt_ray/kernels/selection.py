"""The 1-NN classifier of a selection of rows, scored on validation points and updated per flip.

A point is classified by its nearest selected row outside its group; ties go to the earlier row. If
that row is not in the point's neighbor list, the point is "far", and its distances are recomputed.
Class weights are integers, so the running confusion matrix always equals a recount. Indices in hot
loops are cast to unsigned, which removes numba's check for negative ones.
"""

import math
from annotationlib import get_annotations
from typing import Annotated, Any, NamedTuple

import numpy as np
from numba import boolean, float32, float64, int32, int64, types, uint32, uint64

from smoteopt_ray.kernels.compiler import (
    input_array,
    jit_inline,
    jit_internal,
    jit_kernel,
    output_array,
)
from smoteopt_ray.kernels.metrics import score_confusion
from smoteopt_ray.kernels.simd import (
    LANES,
    compare_less,
    count_trailing_zeros,
    fma,
    get_address,
    load,
    splat,
    store,
)

WEIGHTED_ERRORS = -1  # a metric code beside those of `score_confusion`
NO_INDEX = -1
MAX_NEIGHBOR_COUNT = 62  # a list's ranks are the bits of one integer
_NO_KEY = (1 << 63) - 1
SELECTED, FAR, CHANGED = range(3)  # indices into `State.sizes`

_InputIndices = Annotated[np.ndarray, input_array(int32)]
_Indices = Annotated[np.ndarray, output_array(int32)]
_Distances = Annotated[np.ndarray, output_array(float32)]  # squared


class Problem(NamedTuple):
    """The read-only inputs of the fitness. Each field is annotated with its numba type."""

    X: Annotated[np.ndarray, input_array(float32, 2)]
    y: _InputIndices
    groups: _InputIndices
    rows_by_class: _InputIndices
    # Where each class that occurs begins in `rows_by_class`, and the end.
    class_starts: Annotated[np.ndarray, input_array(int64)]
    points: Annotated[np.ndarray, input_array(float32, 2)]  # the validation points
    point_groups: _InputIndices
    point_classes: _InputIndices  # each point's most probable class
    # Points x classes: what a point adds to each row of the confusion matrix.
    class_weights: Annotated[np.ndarray, input_array(float64, 2)]
    neighbors: Annotated[np.ndarray, input_array(int32, 2)]  # each point's rows, nearest first
    # The reverse index, in CSR form: the points of other groups that list a row, and its rank.
    reverse_points: _InputIndices
    reverse_ranks: _InputIndices
    reverse_starts: Annotated[np.ndarray, input_array(int64)]
    metric: Annotated[int, int64]
    error_weights: Annotated[np.ndarray, input_array(float64, 2)]  # for WEIGHTED_ERRORS
    penalties: Annotated[np.ndarray, input_array(float64)]  # per selected row, by class


class State(NamedTuple):
    """A selection, with everything that is updated incrementally when a row is flipped."""

    mask: Annotated[np.ndarray, output_array(boolean)]
    sizes: Annotated[np.ndarray, output_array(int64)]
    class_sizes: Annotated[np.ndarray, output_array(int64)]
    confusion: Annotated[np.ndarray, output_array(float64, 2)]
    selected: _Indices  # the selected rows, packed in any order
    selected_groups: _Indices
    selected_columns: Annotated[np.ndarray, output_array(float32, 2)]  # features x slots
    selected_slot: _Indices
    nearest: _Indices  # each point's nearest selected row
    rank: _Indices  # that row's index in the point's neighbor list; the list's length if far
    # For each point, a bit per rank: whether that neighbor is selected and in another group.
    neighbor_bitmask: Annotated[np.ndarray, output_array(int64)]
    far: _Indices  # the far points, packed likewise
    far_distances: _Distances
    far_columns: Annotated[np.ndarray, output_array(float32, 2)]
    far_slot: _Indices
    trial: Annotated[np.ndarray, output_array(float64, 2)]  # `confusion` after the proposed flip
    changes: Annotated[np.ndarray, output_array(int32, 2)]  # the flip's (point, nearest, rank)
    change_distances: _Distances  # defined for far points only
    distances: _Distances
    distance_bits: _Indices  # a view of `distances` as integers, which have the same order


PROBLEM_TYPE, STATE_TYPE = (
    types.NamedTuple([hint.__metadata__[0] for hint in get_annotations(record).values()], record)
    for record in (Problem, State)
)


@jit_inline
def _compute_distances(
    point: np.ndarray, columns: np.ndarray, count: int, distances: np.ndarray
) -> None:
    """Fill `distances`, squared. It and `columns` need LANES elements of padding."""
    values, output, width = get_address(columns), get_address(distances), columns.shape[1]
    for first in range(0, count, LANES):
        squares = splat(0.0)
        for feature in range(len(point)):
            difference = load(values, feature * width + first) - splat(point[feature])
            squares = squares + difference * difference
        store(output, first, squares)


@jit_inline
def _find_nearest(p: Problem, s: State, point: int, bitmask: int, excluded_row: int) -> Any:
    """Return (row, rank, squared distance if far) of the nearest row but `excluded_row`."""
    if bitmask:
        rank = count_trailing_zeros(bitmask)
        return p.neighbors[point, uint64(rank)], rank, float32(0.0)
    _compute_distances(p.points[point], s.selected_columns, s.sizes[SELECTED], s.distances)
    group, minimum = p.point_groups[point], _NO_KEY
    for slot in range(s.sizes[SELECTED]):  # one (distance, row) key makes the loop branchless
        key = int64(s.distance_bits[slot]) << 32 | s.selected[slot]
        is_excluded = (s.selected[slot] == excluded_row) | (s.selected_groups[slot] == group)
        minimum = min(minimum, _NO_KEY if is_excluded else key)
    if minimum == _NO_KEY:
        return int32(NO_INDEX), p.neighbors.shape[1], float32(math.inf)
    return int32(minimum), p.neighbors.shape[1], s.distances[s.selected_slot[int32(minimum)]]


@jit_inline
def predict_class(p: Problem, point: int, nearest: int) -> int:
    """Return the class that row `nearest` predicts for `point` of `p`; a wrong one if NO_INDEX."""
    if nearest != NO_INDEX:
        return p.y[uint32(nearest)]
    return (p.point_classes[point] + 1) % p.class_weights.shape[1]


@jit_inline
def _record_change(
    p: Problem, s: State, point: int, nearest: int, rank: int, distance: float
) -> None:
    index = uint64(s.sizes[CHANGED])
    s.changes[index, 0], s.changes[index, 1], s.changes[index, 2] = point, nearest, rank
    s.change_distances[index], s.sizes[CHANGED] = distance, s.sizes[CHANGED] + 1
    old = uint32(predict_class(p, point, s.nearest[point]))
    new = uint32(predict_class(p, point, nearest))
    if old != new:
        for label in range(len(s.trial)):
            s.trial[label, old] -= p.class_weights[point, label]
            s.trial[label, new] += p.class_weights[point, label]


@jit_inline
def _compute_metric(p: Problem, confusion: np.ndarray) -> float:
    if p.metric != WEIGHTED_ERRORS:
        return score_confusion(confusion, p.metric)
    cost = 0.0
    for actual in range(len(confusion)):
        for predicted in range(len(confusion)):
            cost += p.error_weights[actual, predicted] * confusion[actual, predicted]
    return 1 - cost


@jit_inline
def _compute_penalized_metric(
    p: Problem, s: State, confusion: np.ndarray, label: int, change: int
) -> float:
    penalty = 0.0
    for index in range(len(s.class_sizes)):
        penalty += p.penalties[index] * (s.class_sizes[index] + (change if index == label else 0))
    return _compute_metric(p, confusion) - penalty


@jit_inline
def compute_fitness(p: Problem, s: State) -> float:
    """Return the metric of state `s` on problem `p`, minus the selected rows' penalties."""
    return _compute_penalized_metric(p, s, s.confusion, 0, 0)


@jit_inline
def _begin_trial(s: State) -> None:
    s.sizes[CHANGED] = 0
    for actual in range(len(s.trial)):
        for predicted in range(len(s.trial)):
            s.trial[actual, predicted] = s.confusion[actual, predicted]


@jit_inline
def _gather_affected(p: Problem, s: State, row: int) -> int:
    """List in `changes` the points with no selected neighbor before `row`; return their count."""
    count = 0
    for index in range(uint64(p.reverse_starts[row]), uint64(p.reverse_starts[row + 1])):
        point, rank = uint32(p.reverse_points[index]), p.reverse_ranks[index]
        s.changes[uint64(count), 0], s.changes[uint64(count), 2] = point, rank
        count += rank <= s.rank[point]  # branchless, as the outcome is unpredictable
    return count


@jit_inline
def _propose_removal(p: Problem, s: State, row: int) -> None:
    count = _gather_affected(p, s, row)
    for slot in range(s.sizes[FAR]):
        s.changes[uint64(count), 0] = s.far[slot]
        count += s.nearest[uint32(s.far[slot])] == row
    for index in range(count):
        point = uint32(s.changes[index, 0])
        bitmask = s.neighbor_bitmask[point]
        nearest, rank, distance = _find_nearest(p, s, point, bitmask & (bitmask - 1), row)
        _record_change(p, s, point, nearest, rank, distance)


@jit_inline
def _propose_addition(p: Problem, s: State, row: int) -> None:
    group, length, far = p.groups[row], p.neighbors.shape[1], s.sizes[FAR]
    _compute_distances(p.X[row], s.far_columns, far, s.distances)
    for index in range(_gather_affected(p, s, row)):
        point = uint32(s.changes[index, 0])
        _record_change(p, s, point, row, s.changes[index, 2], float32(0.0))
        if s.rank[point] == length:
            s.distances[s.far_slot[point]] = math.nan  # recorded, so the scan below skips it
    for first in range(0, far, LANES):
        upper_bounds = fma(load(get_address(s.far_distances), first), splat(1.001), splat(1e-30))
        if not compare_less(load(get_address(s.distances), first), upper_bounds):
            continue
        for slot in range(first, min(first + LANES, far)):
            distance, point = s.distances[slot], s.far[slot]
            current = s.far_distances[slot]
            is_nearer = distance < current or (distance == current and row < s.nearest[point])
            if is_nearer and p.point_groups[point] != group:
                _record_change(p, s, point, row, length, distance)


@jit_internal
def propose_flip(p: Problem, s: State, row: int) -> float:
    """Return the fitness of state `s` on problem `p` with `row` flipped, without applying it.

    It is -inf for the last selected row of a class.
    """
    _begin_trial(s)
    if not s.mask[row]:
        _propose_addition(p, s, row)
        return _compute_penalized_metric(p, s, s.trial, p.y[row], 1)
    if s.class_sizes[p.y[row]] == 1:
        return -math.inf
    _propose_removal(p, s, row)
    return _compute_penalized_metric(p, s, s.trial, p.y[row], -1)


@jit_inline
def _store_row(p: Problem, s: State, row: int, slot: int) -> None:
    s.selected[slot], s.selected_groups[slot], s.selected_slot[row] = row, p.groups[row], slot
    for feature in range(p.X.shape[1]):
        s.selected_columns[feature, slot] = p.X[row, feature]


@jit_inline
def _store_far_point(p: Problem, s: State, point: int, slot: int, distance: float) -> None:
    s.far[slot], s.far_distances[slot], s.far_slot[point] = point, distance, slot
    for feature in range(p.X.shape[1]):
        s.far_columns[feature, slot] = p.points[point, feature]


@jit_inline
def _reassign_point(
    p: Problem, s: State, point: int, nearest: int, rank: int, distance: float
) -> None:
    was_far, is_far = s.rank[point] == p.neighbors.shape[1], rank == p.neighbors.shape[1]
    if was_far and is_far:
        s.far_distances[s.far_slot[point]] = distance
    elif is_far:
        _store_far_point(p, s, point, s.sizes[FAR], distance)
        s.sizes[FAR] += 1
    elif was_far:
        last = s.sizes[FAR] = s.sizes[FAR] - 1
        _store_far_point(p, s, s.far[last], s.far_slot[point], s.far_distances[last])
    s.nearest[point], s.rank[point] = nearest, rank


@jit_inline
def _toggle_row(p: Problem, s: State, row: int) -> None:
    s.mask[row] = not s.mask[row]
    change = 1 if s.mask[row] else -1
    s.class_sizes[p.y[row]] += change
    s.sizes[SELECTED] += change
    for index in range(uint64(p.reverse_starts[row]), uint64(p.reverse_starts[row + 1])):
        s.neighbor_bitmask[uint32(p.reverse_points[index])] ^= 1 << p.reverse_ranks[index]
    if s.mask[row]:
        _store_row(p, s, row, s.sizes[SELECTED] - 1)
    else:
        _store_row(p, s, s.selected[s.sizes[SELECTED]], s.selected_slot[row])


@jit_internal
def commit_flip(p: Problem, s: State, row: int) -> None:
    """Apply the last proposed flip, of `row`, to state `s` of problem `p`."""
    _toggle_row(p, s, row)
    for index in range(s.sizes[CHANGED]):
        point, nearest, rank = uint32(s.changes[index, 0]), s.changes[index, 1], s.changes[index, 2]
        _reassign_point(p, s, point, nearest, rank, s.change_distances[index])
    for actual in range(len(s.trial)):
        for predicted in range(len(s.trial)):
            s.confusion[actual, predicted] = s.trial[actual, predicted]


@jit_kernel(PROBLEM_TYPE, STATE_TYPE, input_array(int64))
def initialize_state(p: Problem, s: State, rows: np.ndarray) -> float:
    """Select `rows` in the empty state `s` of problem `p`, and return the fitness."""
    for row in rows:
        _toggle_row(p, s, row)
    for point in range(len(p.points)):
        nearest, rank, distance = _find_nearest(p, s, point, s.neighbor_bitmask[point], NO_INDEX)
        _reassign_point(p, s, point, nearest, rank, distance)
        for label in range(len(s.confusion)):
            s.confusion[label, predict_class(p, point, nearest)] += p.class_weights[point, label]
    return compute_fitness(p, s)


@jit_kernel(PROBLEM_TYPE, STATE_TYPE, input_array(int64))
def flip_rows(p: Problem, s: State, rows: np.ndarray) -> float:
    """Flip `rows` in state `s` of problem `p`, except a class's last; return the fitness."""
    for row in rows:
        if propose_flip(p, s, row) > -math.inf:
            commit_flip(p, s, row)
    return compute_fitness(p, s)


@jit_kernel(
    PROBLEM_TYPE, STATE_TYPE, input_array(float32, 2), input_array(int64, 2), output_array(float32)
)
def score_with_synthetic_rows(
    p: Problem, s: State, columns: np.ndarray, pairs: np.ndarray, distances: np.ndarray
) -> float:
    """Return the metric of state `s` on problem `p` with synthetic rows added.

    `columns` has their values, transposed, and `pairs` their parents, whose groups they do not
    classify. `distances` is a workspace.
    """
    _begin_trial(s)
    for point in range(len(p.points)):
        group, nearest, minimum = p.point_groups[point], s.nearest[point], float32(0.0)
        for feature in range(p.X.shape[1]):
            difference = p.points[point, feature] - p.X[nearest, feature]
            minimum += difference * difference
        minimum = minimum if nearest != NO_INDEX else float32(math.inf)
        _compute_distances(p.points[point], columns, len(pairs), distances)
        for index in range(len(pairs)):
            if distances[index] < minimum:
                parent, neighbor = pairs[index, 0], pairs[index, 1]
                if p.groups[parent] != group and p.groups[neighbor] != group:
                    nearest, minimum = parent, distances[index]
        _record_change(p, s, point, nearest, 0, minimum)
    return _compute_metric(p, s.trial)

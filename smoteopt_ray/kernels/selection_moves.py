"""Local searches on the incremental fitness.

Each stores the best mask that it visited in `State.mask` and returns its fitness. The rest of the
state is then invalid.
"""

import math

import numpy as np
from numba import float64, int32, int64

from smoteopt_ray.kernels.compiler import jit_internal, jit_kernel, output_array
from smoteopt_ray.kernels.random import draw_uniform
from smoteopt_ray.kernels.selection import (
    CHANGED,
    NO_INDEX,
    PROBLEM_TYPE,
    SELECTED,
    STATE_TYPE,
    Problem,
    State,
    commit_flip,
    compute_fitness,
    predict_class,
    propose_flip,
)

REMOVAL_FRACTION = 0.25  # of random flips; uniform draws would rarely hit a selected row
TABU_SAMPLE_SIZE = 24
TABU_TENURE = 8


@jit_internal
def _draw_row(p: Problem, s: State, seed: int, step: int) -> int:
    """Return a random selected row, or a random row of a uniformly drawn class."""
    uniform = draw_uniform(seed, 4 * step)
    if draw_uniform(seed, 4 * step + 1) < REMOVAL_FRACTION:
        return s.selected[int(uniform * s.sizes[SELECTED])]
    label = int(draw_uniform(seed, 4 * step + 2) * (len(p.class_starts) - 1))
    first, end = p.class_starts[label], p.class_starts[label + 1]
    return p.rows_by_class[first + int(uniform * (end - first))]


@jit_internal
def _undo_flips(s: State, flip_log: np.ndarray, first: int, end: int) -> None:
    for index in range(first, end):
        s.mask[flip_log[index]] = not s.mask[flip_log[index]]


@jit_kernel(PROBLEM_TYPE, STATE_TYPE, int64, output_array(int32), float64)
def run_annealing(
    p: Problem, s: State, seed: int, flip_log: np.ndarray, temperature: float
) -> float:
    """Anneal state `s` of problem `p`, with one flip drawn from `seed` per slot of `flip_log`.

    The `temperature` decreases linearly to 0. Starting from 0, this is hill climbing.
    """
    score = best = compute_fitness(p, s)
    move_count = best_move_count = 0
    for step in range(len(flip_log)):
        row = _draw_row(p, s, seed, step)
        cooled = temperature * (1 - step / len(flip_log))
        tolerance = -cooled * math.log(1 - draw_uniform(seed, 4 * step + 3))
        trial = propose_flip(p, s, row)
        if trial > score - tolerance:
            commit_flip(p, s, row)
            score, flip_log[move_count], move_count = trial, row, move_count + 1
            if score > best:
                best, best_move_count = score, move_count
    _undo_flips(s, flip_log, best_move_count, move_count)
    return best


@jit_kernel(PROBLEM_TYPE, STATE_TYPE, int64, output_array(int32))
def run_tabu_search(p: Problem, s: State, seed: int, flip_log: np.ndarray) -> float:
    """Apply to state `s` of problem `p` the best of each sample of flips, even if it is worse.

    Flips are drawn from `seed`, at most one per slot of `flip_log`. A recently flipped row is tabu
    unless it gives a new best fitness.
    """
    best = compute_fitness(p, s)
    move_count = best_move_count = 0
    for iteration in range(len(flip_log) // (TABU_SAMPLE_SIZE + 1)):
        best_row, score = NO_INDEX, -math.inf
        for step in range(iteration * TABU_SAMPLE_SIZE, (iteration + 1) * TABU_SAMPLE_SIZE):
            row, is_tabu = _draw_row(p, s, seed, step), False
            for index in range(max(0, move_count - TABU_TENURE), move_count):
                is_tabu |= flip_log[index] == row
            trial = propose_flip(p, s, row)
            if trial > score and (trial > best or not is_tabu):
                best_row, score = row, trial
        if best_row != NO_INDEX:
            propose_flip(p, s, best_row)
            commit_flip(p, s, best_row)
            flip_log[move_count], move_count = best_row, move_count + 1
            if score > best:
                best, best_move_count = score, move_count
    _undo_flips(s, flip_log, best_move_count, move_count)
    return best


@jit_internal
def _flip_unless_worse(p: Problem, s: State, row: int) -> None:
    if propose_flip(p, s, row) >= compute_fitness(p, s):
        commit_flip(p, s, row)


@jit_kernel(PROBLEM_TYPE, STATE_TYPE, output_array(int64))
def run_editing(p: Problem, s: State, rows: np.ndarray) -> float:
    """Remove from state `s` of problem `p` the `rows` that misclassify most of their points."""
    for row in rows:
        trial, disagreement = propose_flip(p, s, row), 0
        for index in range(s.sizes[CHANGED]):
            disagreement += 1 if p.point_classes[s.changes[index, 0]] != p.y[row] else -1
        if disagreement > 0 and trial >= compute_fitness(p, s):
            commit_flip(p, s, row)
    return compute_fitness(p, s)


@jit_kernel(PROBLEM_TYPE, STATE_TYPE, output_array(int64))
def run_condensing(p: Problem, s: State, rows: np.ndarray) -> float:
    """Remove from state `s` of problem `p` the `rows` whose removal does not lower the fitness."""
    for row in rows:
        _flip_unless_worse(p, s, row)
    return compute_fitness(p, s)


@jit_kernel(PROBLEM_TYPE, STATE_TYPE, output_array(int64))
def run_restoring(p: Problem, s: State, points: np.ndarray) -> float:
    """Add to state `s` of problem `p` the nearest row that corrects each misclassified point.

    Only `points` are considered.
    """
    for point in points:
        label = p.point_classes[point]
        if predict_class(p, point, s.nearest[point]) != label:
            for rank in range(s.rank[point]):
                row = p.neighbors[point, rank]
                if p.y[row] == label and p.groups[row] != p.point_groups[point]:
                    _flip_unless_worse(p, s, row)
                    break
    return compute_fitness(p, s)

"""The fitness of a selection of rows, and local searches that improve it."""

from functools import partial

import numpy as np

from smoteopt_ray.kernels import selection as kernels
from smoteopt_ray.kernels import selection_moves as moves
from smoteopt_ray.kernels.selection import MAX_NEIGHBOR_COUNT, NO_INDEX, Problem, State
from smoteopt_ray.kernels.simd import LANES
from smoteopt_ray.metrics.registry import Metric
from smoteopt_ray.samplers.base import SamplingPlan
from smoteopt_ray.samplers.neighbors import find_nearest_neighbors
from smoteopt_ray.selection.validation_points import ValidationPoints

NEIGHBOR_COUNT = 44
TEMPERATURE = 3e-4


def _to_readonly(array: np.ndarray, dtype: type) -> np.ndarray:
    view: np.ndarray = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def _encode_metric(metric: Metric, class_totals: np.ndarray) -> tuple[int, np.ndarray]:
    """Return the kernel code and error weights. Costs are relative to the best constant class."""
    weights = np.zeros((len(class_totals), len(class_totals)))
    if not metric.costs:
        return int(metric.kernel_code or 0), weights
    weights[1, 0], weights[0, 1] = metric.costs
    baseline_cost = min(weights[1, 0] * class_totals[1], weights[0, 1] * class_totals[0])
    return kernels.WEIGHTED_ERRORS, weights / baseline_cost


class SelectionFitness:
    """The metric of the selected rows' 1-NN classifier, minus a penalty per selected row.

    It is read-only after construction, so threads may share it.

    Parameters
    ----------
    X, y : the encoded rows, and their class indices.
    groups : each row's group. No row classifies a validation point of its own group.
    validation : the points on which `metric` is computed.
    penalties : the penalty per selected row, by class.
    neighbor_count : the length of each point's precomputed neighbor list.
    """

    def __init__(
        self,
        X: np.ndarray,
        y: np.ndarray,
        groups: np.ndarray,
        validation: ValidationPoints,
        metric: Metric,
        penalties: np.ndarray,
        neighbor_count: int = NEIGHBOR_COUNT,
    ) -> None:
        k = min(neighbor_count, MAX_NEIGHBOR_COUNT, len(X))
        point_groups = groups[validation.parents]
        neighbors = find_nearest_neighbors(X, k, validation.points)[0]
        point_indices, ranks = np.nonzero(groups[neighbors] != point_groups[:, None])
        neighbor_rows = neighbors[point_indices, ranks]
        order = np.argsort(neighbor_rows, kind="stable")
        reverse_starts = np.r_[0, np.bincount(neighbor_rows, minlength=len(X)).cumsum()]
        self._class_counts = np.bincount(y, minlength=len(penalties))
        code, error_weights = _encode_metric(metric, validation.class_weights.sum(axis=0))
        self.problem = Problem(
            X=_to_readonly(X, np.float32),
            y=_to_readonly(y, np.int32),
            groups=_to_readonly(groups, np.int32),
            rows_by_class=_to_readonly(np.argsort(y, kind="stable"), np.int32),
            class_starts=_to_readonly(np.unique(np.r_[0, self._class_counts.cumsum()]), np.int64),
            points=_to_readonly(validation.points, np.float32),
            point_groups=_to_readonly(point_groups, np.int32),
            point_classes=_to_readonly(validation.classes, np.int32),
            class_weights=_to_readonly(validation.class_weights, np.float64),
            neighbors=_to_readonly(neighbors, np.int32),
            reverse_points=_to_readonly(point_indices[order], np.int32),
            reverse_ranks=_to_readonly(ranks[order], np.int32),
            reverse_starts=_to_readonly(reverse_starts, np.int64),
            metric=code,
            error_weights=_to_readonly(error_weights, np.float64),
            penalties=_to_readonly(penalties, np.float64),
        )

    def create_state(self, mask: np.ndarray) -> tuple[State, float]:
        """Return the state of `mask`, and its fitness. A class that is absent gets one row."""
        p = self.problem
        first_rows = p.rows_by_class[p.class_starts[:-1]]
        is_absent = np.bincount(p.y[mask], minlength=len(self._class_counts))[p.y[first_rows]] == 0
        state = _allocate_state(*p.X.shape, *p.class_weights.shape)
        rows = np.r_[np.flatnonzero(mask), first_rows[is_absent]]
        return state, kernels.initialize_state(p, state, rows)

    def flip_rows(self, state: State, rows: np.ndarray) -> float:
        """Flip `rows` in `state`, except a class's last row, and return the new fitness."""
        return float(kernels.flip_rows(self.problem, state, np.ascontiguousarray(rows, np.int64)))

    def improve_mask(
        self, mask: np.ndarray, local_search: str, step_count: int, seed: int
    ) -> tuple[np.ndarray, float]:
        """Return the best mask that `local_search` reaches from `mask`, and its fitness.

        It tries at most `step_count` flips, drawn from `seed`.
        """
        p, (state, score) = self.problem, self.create_state(mask)
        flip_log, rng = np.empty(step_count, np.int32), np.random.default_rng(seed)
        if local_search in ("hill-climbing", "annealing"):
            temperature = TEMPERATURE if local_search == "annealing" else 0.0
            score = moves.run_annealing(p, state, seed, flip_log, temperature)
        elif local_search == "tabu":
            score = moves.run_tabu_search(p, state, seed, flip_log)
        elif local_search == "editing":
            rows = rng.permutation(np.flatnonzero(state.mask))
            score = moves.run_editing(p, state, rows[:step_count])
        elif local_search == "condensing":
            is_removable = p.y != np.where(self._class_counts, self._class_counts, np.inf).argmin()
            rows = rng.permutation(np.flatnonzero(state.mask & is_removable))
            score = moves.run_condensing(p, state, rows[:step_count])
        elif local_search == "restoring":
            points = rng.permutation(len(p.points))[:step_count]
            rarest_first = np.argsort(self._class_counts[p.point_classes[points]], kind="stable")
            score = moves.run_restoring(p, state, points[rarest_first])
        return state.mask, score

    def score_oversampled(self, plan: SamplingPlan, is_discrete: np.ndarray) -> float:
        """Return the metric of all rows plus the synthetic rows of `plan`.

        Those never classify their parents' groups. `is_discrete` columns are not interpolated.
        """
        p = self.problem
        state, _ = self.create_state(np.ones(len(p.X), bool))
        columns = _allocate_columns(len(plan.interpolation_factors), p.X.shape[1])
        columns[:, :-LANES] = plan.resample_features(p.X, is_discrete)[len(p.X) :].T
        distances = np.empty(columns.shape[1], np.float32)
        return kernels.score_with_synthetic_rows(p, state, columns, plan.parent_pairs, distances)


def _allocate_columns(slot_count: int, feature_count: int) -> np.ndarray:
    """Return a zero matrix with padding, because the kernels read whole vectors."""
    return np.zeros((feature_count, slot_count + LANES), np.float32)


def _allocate_state(
    row_count: int, feature_count: int, point_count: int, class_count: int
) -> State:
    create_indices = partial(np.full, fill_value=NO_INDEX, dtype=np.int32)
    distances = np.zeros(max(row_count, point_count) + LANES, np.float32)
    return State(
        mask=np.zeros(row_count, bool),
        sizes=np.zeros(3, np.int64),
        class_sizes=np.zeros(class_count, np.int64),
        confusion=np.zeros((class_count, class_count)),
        selected=create_indices(row_count),
        selected_groups=create_indices(row_count),
        selected_columns=_allocate_columns(row_count, feature_count),
        selected_slot=create_indices(row_count),
        nearest=create_indices(point_count),
        rank=create_indices(point_count),
        neighbor_bitmask=np.zeros(point_count, np.int64),
        far=create_indices(point_count),
        far_distances=np.zeros(point_count + LANES, np.float32),
        far_columns=_allocate_columns(point_count, feature_count),
        far_slot=create_indices(point_count),
        trial=np.empty((class_count, class_count)),
        changes=np.empty((point_count + 1, 3), np.int32),  # gathering writes one past its count
        change_distances=np.empty(point_count, np.float32),
        distances=distances,
        distance_bits=distances.view(np.int32),
    )

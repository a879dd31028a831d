"""Objectives on the 1-NN fitness: instance selection, and its baseline, SMOTE tuned by PSO."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from smoteopt_ray.errors import InputError
from smoteopt_ray.kernels.load_timer import measure_load_time
from smoteopt_ray.metrics.registry import Metric
from smoteopt_ray.models.ensemble import Model
from smoteopt_ray.models.training_set import TrainingSet
from smoteopt_ray.optimizers.bqigsa import BQIGSA
from smoteopt_ray.optimizers.protocol import Optimizer
from smoteopt_ray.optimizers.registry import make_optimizer
from smoteopt_ray.samplers.base import SamplingPlan
from smoteopt_ray.samplers.class_balance import compute_balancing_N
from smoteopt_ray.samplers.smote import MAX_K, SMOTE_SAMPLER
from smoteopt_ray.search.history import History, Layout
from smoteopt_ray.search.objective import EvaluationResult
from smoteopt_ray.search.problem import Problem, SearchSummary
from smoteopt_ray.seeds import derive_seed
from smoteopt_ray.selection.trainer import SubsetTrainer
from smoteopt_ray.selection.validation_points import create_validation_points
from smoteopt_ray.space import Integer, Space

if TYPE_CHECKING:
    from smoteopt_ray.selection.fitness import SelectionFitness

LOCAL_SEARCHES = (
    "hill-climbing",
    "annealing",
    "tabu",
    "editing",
    "condensing",
    "restoring",
    "none",
)
DEFAULT_LOCAL_SEARCH = "hill-climbing"
DEFAULT_METRIC = "g_mean"
VERSION = 1  # rises whenever a stored score of a selection changes its meaning
DEFAULT_PARTICLES, DEFAULT_GENERATIONS = 4, 6
MIN_STEPS, MAX_STEPS = 1500, 25000  # trial flips per candidate; between these, one per four rows
PENALTY = 1e-4  # per kept row of the largest class, and per dropped row of another
FULL_PENALTY_ROWS = 100  # with more minority rows than this, each row's penalty shrinks
TIME_PERIOD_COUNT = 10


@dataclass(frozen=True, eq=False)
class _NearestNeighborProblem(Problem):
    metric: Metric
    particles: int | None = field(default=None, kw_only=True)
    generations: int | None = field(default=None, kw_only=True)
    classifier: str = field(default="1nn", kw_only=True)  # of the model; the fitness uses 1-NN

    @property
    def _budget(self) -> tuple[int, int]:
        return self.particles or DEFAULT_PARTICLES, self.generations or DEFAULT_GENERATIONS

    @cached_property
    def _class_counts(self) -> np.ndarray:
        counts = self.labels.class_counts
        if np.count_nonzero(counts) < 2:
            raise InputError(f"The training rows of {self.labels.name} need at least two classes.")
        if self.metric.costs and len(counts) > 2:
            raise InputError("Costs apply to two classes only. Choose another metric.")
        if not self.metric.costs and self.metric.kernel_code is None:
            raise InputError(f"Selection cannot maximize {self.metric}. Choose another metric.")
        return counts

    @cached_property
    def _trainer(self) -> SubsetTrainer:
        dataset, seed = self.data.get(), derive_seed(self.seed, "classifier")
        training = TrainingSet.from_dataset(dataset, self.rows, seed, dataset.missing_indicators)
        return SubsetTrainer(training, self.classifier, self.seed)

    def reduce_effort(self) -> Problem:
        return replace(self, particles=1, generations=1)

    def fit_baselines(self) -> Mapping[str, Model]:
        trainer = self._trainer
        return {
            "no selection": trainer.fit_rows(),
            "random undersampling": trainer.fit_undersampled(),
        }

    def _compute_groups(self) -> np.ndarray:
        """Return codes of rows that must not validate each other: groups, periods or copies."""
        labels, y, singletons = self.labels, self.labels.y, np.arange(len(self.labels))
        groups = singletons
        if labels.groups is not None:
            groups = np.unique(labels.groups, return_inverse=True)[1]
        elif labels.times is not None:
            times = np.sort(labels.times[y != self._class_counts.argmax()])
            boundaries = times[np.arange(1, TIME_PERIOD_COUNT) * len(times) // TIME_PERIOD_COUNT]
            groups = np.searchsorted(boundaries, labels.times, side="right")
        elif labels.copies is None:
            return singletons
        if labels.copies is not None:  # each copy joins the group of its first occurrence
            _, first_rows, copies = np.unique(labels.copies, return_index=True, return_inverse=True)
            groups = groups[first_rows[copies]]
        # No selection could predict a class that lies in one group, so its rows are not grouped.
        class_count = len(self._class_counts)
        group_counts = np.bincount(np.unique(groups * class_count + y) % class_count)
        return np.where(group_counts[y] > 1, groups, groups.max() + 1 + singletons)

    @cached_property
    def _penalties(self) -> np.ndarray:
        penalty = PENALTY * min(1, FULL_PENALTY_ROWS / np.sort(self._class_counts)[-2])
        return np.where(self._class_counts == self._class_counts.max(), penalty, -penalty)

    @cached_property
    def _fitness(self) -> SelectionFitness:
        with measure_load_time():  # not at the top: a process that only schedules needs no numba
            from smoteopt_ray.selection.fitness import SelectionFitness

        X, y, groups = self._trainer.training.X, self.labels.y, self._compute_groups()
        points = create_validation_points(X, y, groups, len(self._class_counts), self.seed)
        return SelectionFitness(X, y, groups, points, self.metric, self._penalties)

    @property
    def fitness(self) -> SelectionFitness:
        with vars(self).setdefault("_lock", threading.Lock()):
            return self._fitness


@dataclass(frozen=True, eq=False)
class InstanceSelectionProblem(_NearestNeighborProblem):
    """Memetic selection: BQIGSA proposes row masks, and a local search improves each one."""

    local_search: str = DEFAULT_LOCAL_SEARCH

    def __post_init__(self) -> None:
        if self.local_search not in LOCAL_SEARCHES:
            choices = ", ".join(LOCAL_SEARCHES)
            raise InputError(f"There is no local search '{self.local_search}'. Choose {choices}.")

    @property
    def layout(self) -> Layout:
        return {}

    def create_optimizer(self) -> Optimizer:
        size = np.sort(self._class_counts)[-2]  # the first masks are undersamples to this size
        probabilities = np.minimum(size / self._class_counts[self.labels.y], 1)
        return BQIGSA(len(self.labels), *self._budget, probabilities)

    def __call__(self, candidate: np.ndarray) -> EvaluationResult:
        mask = np.unpackbits(candidate, count=len(self.labels)).view(bool)
        step_count = int(np.clip(len(mask) // 4, MIN_STEPS, MAX_STEPS))
        seed = derive_seed(self.seed, "local search", candidate.tobytes())
        mask, score = self.fitness.improve_mask(mask, self.local_search, step_count, seed)
        # The bonus for kept minority rows is reported as a penalty for dropped ones.
        max_bonus = -np.sum(np.minimum(self._penalties, 0) * self._class_counts)
        return EvaluationResult(float(score - max_bonus), improved=np.packbits(mask))

    def get_selected_rows(self, history: History) -> np.ndarray:
        """Return the best mask of `history`, as sorted indices among the training rows."""
        return np.flatnonzero(np.unpackbits(history.candidates[history.rank_evaluations()[0]]))

    def fit_model(self, history: History) -> Model:
        return self._trainer.fit_calibrated(self.get_selected_rows(history), self._compute_groups())

    def summarize(self, history: History) -> SearchSummary:
        names, counts = list(map(str, self.labels.schema.classes)), self._class_counts
        kept = np.bincount(self.labels.y[self.get_selected_rows(history)], minlength=len(names))
        removed = (counts - kept) / np.maximum(counts, 1)
        cost_note = "The search score is the share of cost saved, so higher is better."
        return SearchSummary(
            best_params={"kept_rows": int(kept.sum())},
            search_score=float(history.scores[history.rank_evaluations()[0]]),
            selection={
                "kept": dict(zip(names, kept.tolist(), strict=True)),
                "removed_share": dict(zip(names, removed.tolist(), strict=True)),
            },
            notes=[cost_note] if self.metric.costs else [],
        )


@dataclass(frozen=True, eq=False)
class SMOTEPSOProblem(_NearestNeighborProblem):
    """Plain PSO tunes SMOTE on the same validation points. A candidate is (N, k)."""

    @property
    def layout(self) -> Layout:
        return {"N": "Integer", "k": "Integer"}

    def create_optimizer(self) -> Optimizer:
        max_k = int(np.clip(np.sort(self._class_counts)[-2] - 1, 1, MAX_K))
        ranges = {
            "N": Integer(0, max(1, compute_balancing_N(self._class_counts))),
            "k": Integer(1, max_k),
        }
        return make_optimizer("pso", Space(ranges, SMOTE_SAMPLER.conditions), *self._budget)

    def _get_params(self, candidate: np.ndarray) -> dict[str, int]:
        return dict(zip(self.layout, map(int, candidate), strict=True))

    def _create_plan(self, candidate: np.ndarray) -> SamplingPlan:
        fold, seed = self._trainer.training.sampler_input, derive_seed(self.seed, "smote")
        return SMOTE_SAMPLER.sample(fold, self._get_params(candidate), seed)

    def __call__(self, candidate: np.ndarray) -> EvaluationResult:
        fitness, is_discrete = self.fitness, self._trainer.training.encoder.is_discrete
        return EvaluationResult(
            fitness.score_oversampled(self._create_plan(candidate), is_discrete)
        )

    def _find_best(self, history: History) -> int:
        return int(history.rank_evaluations(tie_break=history.candidates[:, 0])[0])

    def fit_model(self, history: History) -> Model:
        return self._trainer.fit_rows(
            plan=self._create_plan(history.candidates[self._find_best(history)])
        )

    def summarize(self, history: History) -> SearchSummary:
        best = self._find_best(history)
        params = self._get_params(history.candidates[best])
        return SearchSummary(best_params=params, search_score=float(history.scores[best]), notes=[])

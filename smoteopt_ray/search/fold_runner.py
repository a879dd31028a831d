"""Fit a stacked search's candidates fold by fold, and prune them after the first fold."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from typing import Any, NamedTuple

import numpy as np

from smoteopt_ray.models.family import Params
from smoteopt_ray.models.members import EnsembleMember
from smoteopt_ray.models.stacking import compute_gain
from smoteopt_ray.search.ensemble_plan import find_hopeless
from smoteopt_ray.search.scheduling import group_into_tasks
from smoteopt_ray.search.workers import TaskRunner, Workers

PROMOTED_FRACTION = 0.5  # of a family's candidates, after the first fold
EVALUATED_FRACTION = 0.25 + 0.75 * PROMOTED_FRACTION  # of a proposal's folds, on average
HOPELESS_FITNESS = -3.0


class FoldOutput(NamedTuple):
    """One candidate on one fold."""

    scores: np.ndarray  # of the fold's test rows
    member: EnsembleMember | None  # if its family stops early
    gain: float  # over the stack on those rows, if that was given


class Evaluation(NamedTuple):
    """A candidate on the folds of `stage`, with the `outputs` in memory, by fold."""

    stage: int
    params: Params
    outputs: dict[int, FoldOutput]


class FoldRunner(TaskRunner):
    """Runs tasks of the `StackedProblem` `problem` on `workers`, for one thread.

    `concurrency` generations share those workers.
    """

    def __init__(self, workers: Workers, problem: Any, concurrency: int = 1) -> None:
        super().__init__(workers, problem)
        self._problem, self._concurrency = problem, concurrency
        self._fold_count = len(problem.splits)
        self.is_cancelled = False  # set by another thread; submitted tasks still run

    def map_by_cost(
        self, function: Callable[..., Any], items: Sequence[tuple[Evaluation, Any, Any]]
    ) -> list[Any]:
        """Return a value for each of `items`: (evaluation, task key, argument).

        `function` takes the problem, a task key and a list of arguments, and returns a list.
        """
        if self.is_cancelled:
            raise CancelledError
        costs = [self._problem.config.estimate_cost(item.params) for item, *_ in items]
        tasks = group_into_tasks([key for _, key, _ in items], costs, self._workers.parallelism)
        arguments = [(items[task[0]][1], [items[i][2] for i in task]) for task in tasks]
        values = dict[int, Any]()
        for task, task_values in zip(tasks, self._map(function, arguments), strict=True):
            values.update(zip(task, task_values, strict=True))
        return [values[position] for position in range(len(items))]

    def fit_folds(
        self,
        evaluations: Sequence[Evaluation],
        fold_count: int | None = None,
        stacked: np.ndarray | None = None,
    ) -> None:
        """Add the missing outputs of `evaluations` on the first `fold_count` folds, or on all.

        With `stacked`, the stack's scores on the first fold, that fold also gets its gain.
        """
        items = [
            (item, (item.stage, fold, self._concurrency), (item.params, None if fold else stacked))
            for item in evaluations
            for fold in range(fold_count or self._fold_count)
            if fold not in item.outputs
        ]
        outputs = self.map_by_cost(_fit_fold, items)
        for (evaluation, (_, fold, _), _), output in zip(items, outputs, strict=True):
            evaluation.outputs[fold] = output

    def promote_candidates(
        self, evaluations: Sequence[Evaluation], stacked: np.ndarray | None
    ) -> dict[int, float]:
        """Fit the promising `evaluations` on all folds. Return the others' fitness, by position.

        `stacked` is the stack's scores on the first fold, or None in generation 0.
        """
        self.fit_folds(evaluations, self._count_initial_folds(evaluations), stacked)
        prune = self._prune_portfolio if stacked is None else self._prune_proposals
        pruned = prune(evaluations)
        self.fit_folds([item for i, item in enumerate(evaluations) if i not in pruned])
        return pruned

    def _count_initial_folds(self, evaluations: Sequence[Evaluation]) -> int:
        """Return the folds to fit before pruning: all, if workers would otherwise idle.

        Pruning reads the first fold alone, so this changes no result.
        """
        costs = [self._problem.config.estimate_cost(item.params) for item in evaluations]
        total_cost = self._concurrency * self._fold_count * math.fsum(costs)
        return self._fold_count if total_cost / self._workers.parallelism < 2 * max(costs) else 1

    def _prune_portfolio(self, evaluations: Sequence[Evaluation]) -> dict[int, float]:
        """Prune the `evaluations` that get far less than their prior weight in a stack of them."""
        pairs = [(item.params, item.outputs[0].scores) for item in evaluations]
        [is_hopeless] = self._map(_find_hopeless, [(pairs,)])
        return dict.fromkeys(np.flatnonzero(is_hopeless).tolist(), HOPELESS_FITNESS)

    def _prune_proposals(self, evaluations: Sequence[Evaluation]) -> dict[int, float]:
        """Prune each family's `evaluations` that add least to the stack."""
        gains = [item.outputs[0].gain for item in evaluations]
        families = defaultdict[str, list[int]](list)
        for index in sorted(range(len(gains)), key=lambda index: -gains[index]):
            families[evaluations[index].params["family"]].append(index)
        tails = (group[math.ceil(PROMOTED_FRACTION * len(group)) :] for group in families.values())
        return {index: gains[index] for tail in tails for index in tail}


def _fit_fold(
    problem: Any, key: tuple[int, int, int], items: Sequence[tuple[Params, np.ndarray | None]]
) -> list[FoldOutput]:
    (stage, fold, concurrency), outputs = key, []
    validator = problem.get_validator(stage, concurrency)
    for params, stacked in items:
        scores, member = validator.fit_fold(params, fold)
        gain = (
            0.0 if stacked is None else compute_gain(validator.get_targets(fold), stacked, scores)
        )
        stops_early = problem.config.get_family(params).get_refit_params is not None
        outputs.append(FoldOutput(scores, member if stops_early else None, gain))
    return outputs


def _find_hopeless(problem: Any, pairs: Sequence[tuple[Params, np.ndarray]]) -> list[bool]:
    return find_hopeless(problem.config, problem.validator.get_targets(0), pairs)

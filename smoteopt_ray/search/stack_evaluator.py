"""The driver's side of a stacked search: it scores each generation and keeps the stack current.

Its result depends on the history alone. It holds the predictions of the stack's members and of the
running generations; after a restart it recomputes the members'.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from smoteopt_ray.models import decision
from smoteopt_ray.models.stacking import compute_gain
from smoteopt_ray.search.ensemble_plan import Contender, EnsemblePlan, plan_ensemble, stack_scores
from smoteopt_ray.search.ensemble_weights import compute_temperature
from smoteopt_ray.search.fold_runner import Evaluation, FoldRunner
from smoteopt_ray.search.history import Generation
from smoteopt_ray.search.objective import EvaluationResult
from smoteopt_ray.search.workers import Evaluator, TimedResult, Workers

DELAY = 3  # the latest generations, which neither a generation's moves nor its pruning read


class _Promotion(NamedTuple):
    """A generation's fits, which `runner` times. `wait_for_pruned` returns at their end."""

    evaluations: list[Evaluation]
    runner: FoldRunner
    wait_for_pruned: Callable[[], dict[int, float]]


class StackEvaluator(Evaluator):
    """Evaluates the `StackedProblem` `problem` on `workers`, after the stored `generations`."""

    runner_type = FoldRunner

    def __init__(self, workers: Workers, problem: Any, generations: list[Generation]) -> None:
        super().__init__(workers, problem)
        self._problem, self._generation = problem, 0
        self._runner = FoldRunner(workers, problem)
        self._evaluations: list[Evaluation] = []
        self._ensemble_scores: dict[int, float] = {}  # of the members and the new contenders
        self._plans = deque[EnsemblePlan](maxlen=DELAY + 1)
        self._stacks: dict[int, np.ndarray] = {}  # the scores under `_plans`, by generation
        self._positions: dict[int, list[np.ndarray]] = {}
        self._prefetched: dict[int, _Promotion] = {}
        self._executor = ThreadPoolExecutor(DELAY + 1, "smoteopt-generation")
        for generation in generations:
            start = len(self._evaluations)
            evaluations = self._create_evaluations(generation.candidates, self._generation)
            for index, item in enumerate(evaluations, start):
                self._evaluations.append(problem.cached_evaluations.get(index, item))
            scores = (details.get("ensemble_score") for details in generation.details)
            self._ensemble_scores |= dict(enumerate(scores, start))
            self._adopt_plan(generation.summary["ensemble"])

    def _create_evaluations(self, candidates: np.ndarray, generation: int) -> list[Evaluation]:
        stage, space = self._problem.get_stage(generation), self._problem.space
        return [Evaluation(stage, space.get_params(row), {}) for row in candidates]

    def _adopt_plan(self, plan: EnsemblePlan) -> None:
        self._plans.append(plan)
        self._stacks.pop(self._generation - DELAY - 1, None)
        self._ensemble_scores = {i: self._ensemble_scores[i] for i in sorted(plan["members"])}
        self._generation += 1

    def _release_outputs(self) -> None:
        """Free the outputs of all evaluations but the stack's members."""
        cached = self._problem.cached_evaluations
        for index in cached.keys() - self._ensemble_scores.keys():
            cached.pop(index).outputs.clear()
        self._positions.clear()

    def _get_positions(self, stage: int) -> list[np.ndarray]:
        """Return each fold's test rows in `stage`, as indices among all tested rows."""
        if stage not in self._positions:
            tests = [test for _, test in self._problem.get_stage_splits(stage)]
            ranks = np.concatenate(tests).argsort(kind="stable").argsort()  # a row may repeat
            self._positions[stage] = np.split(
                ranks, np.cumsum(list(map(len, tests[:-1])), dtype=int)
            )
        return self._positions[stage]

    def _gather_scores(self, indices: Sequence[int]) -> list[np.ndarray]:
        """Return the out-of-fold scores of the evaluations `indices`, in the order of the rows."""
        evaluations, matrices = [self._evaluations[index] for index in indices], []
        self._problem.cached_evaluations.update(zip(indices, evaluations, strict=True))
        self._runner.fit_folds(evaluations)
        for stage, _, outputs in evaluations:
            matrix = np.empty((len(self._problem.targets), outputs[0].scores.shape[1]), np.float32)
            for fold, positions in enumerate(self._get_positions(stage)):
                matrix[positions] = outputs[fold].scores
            matrices.append(matrix)
        return matrices

    def _get_stack(self, generation: int) -> np.ndarray:
        """Return the out-of-fold scores of the stack after `generation`, a recent one."""
        if generation not in self._stacks:
            plan = self._plans[generation - self._generation]
            scores = self._gather_scores(plan["members"])
            self._stacks[generation] = stack_scores(scores, plan["factors"], plan["offsets"])
        return self._stacks[generation]

    def _plan_promotion(
        self, candidates: np.ndarray, generation: int, concurrency: int
    ) -> _Promotion:
        evaluations, stacked = self._create_evaluations(candidates, generation), None
        if generation:
            positions = self._get_positions(evaluations[0].stage)[0]
            stacked = self._get_stack(max(0, generation - 1 - DELAY))[positions]
        runner = self.runner_type(self._workers, self._problem, concurrency)
        return _Promotion(
            evaluations, runner, partial(runner.promote_candidates, evaluations, stacked)
        )

    def prefetch(self, candidates: np.ndarray, generation: int, concurrency: int) -> None:
        promotion = self._plan_promotion(candidates, generation, concurrency)
        future = self._executor.submit(promotion.wait_for_pruned)
        self._prefetched[generation] = promotion._replace(wait_for_pruned=future.result)

    def evaluate(self, candidates: np.ndarray) -> list[EvaluationResult]:
        """A candidate that is pruned after the first fold has a fitness, but no score."""
        generation, start = self._generation, len(self._evaluations)
        stacked = self._get_stack(generation - 1) if generation else None
        evaluations, runner, wait_for_pruned = (
            self._prefetched.pop(generation)
            if generation in self._prefetched
            else self._plan_promotion(candidates, generation, 1)
        )
        self._evaluations += evaluations
        pruned = {start + position: fitness for position, fitness in wait_for_pruned().items()}
        self._times += runner.take_times()
        indices, results = range(start, len(self._evaluations)), {}
        promoted = [index for index in indices if index not in pruned]
        [scored] = self._map(_score_candidates, [(self._gather_scores(promoted), stacked)])
        ceilings = defaultdict[str, float](lambda: math.inf)
        for index, (score, ensemble_score, fitness) in zip(promoted, scored, strict=True):
            self._ensemble_scores[index] = ensemble_score
            details = {"ensemble_score": ensemble_score, "fitness": fitness}
            results[index] = EvaluationResult(score, details=details)
            if generation:
                family = self._evaluations[index].params["family"]
                ceilings[family] = min(ceilings[family], fitness)
        for index, fitness in pruned.items():
            _, params, outputs = self._evaluations[index]
            outputs.clear()
            # A gain over an earlier stack, on one fold, must not outrank a promoted candidate's.
            details = {"fitness": min(fitness, ceilings[params["family"]])}
            results[index] = EvaluationResult(math.nan, details=details)
        return [results[index] for index in indices]

    def cancel_prefetched(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)
        while self._prefetched:
            self._prefetched.popitem()[1].runner.is_cancelled = True

    def get_fitness(self, result: EvaluationResult) -> float:
        return result.details["fitness"]

    def take_times(self) -> list[float]:
        self._times += self._runner.take_times()
        return super().take_times()

    def finish_generation(self) -> dict[str, Any]:
        indices = list(self._ensemble_scores)
        contenders = [
            Contender(index, *self._evaluations[index][:2], self._ensemble_scores[index], scores)
            for index, scores in zip(indices, self._gather_scores(indices), strict=True)
        ]
        [plan] = self._map(_plan_ensemble, [(contenders,)])
        self._adopt_plan(plan)
        self._release_outputs()
        return {"ensemble": plan}

    def fit_model(self) -> TimedResult:
        """Fold models that stopped early are kept, and the other members are refitted.

        They share an encoder and transforms, so all get the sample size of the latest one's stage.
        """
        plan, stacked = self._plans[-1], self._get_stack(self._generation - 1)
        evaluations = [self._evaluations[index] for index in plan["members"]]
        stage = max(item.stage for item in evaluations)
        items: list[tuple[Evaluation, int, Any]] = [(evaluations[0], stage, stacked)]
        for item in evaluations:
            members = [m for fold in sorted(item.outputs) if (m := item.outputs[fold].member)]
            items.append((item, stage, (item.params, members)))
        template, *groups = self._runner.map_by_cost(_finalize_members, items)
        weighted = [
            replace(member, weight=factor / len(group))
            for group, factor in zip(groups, plan["factors"], strict=True)
            for member in group
        ]
        rule = template.decision.remove_offsets(np.array(plan["offsets"]))
        return TimedResult(replace(template, members=weighted, decision=rule), *self.take_times())


def _score_candidates(
    problem: Any, matrices: Sequence[np.ndarray], stacked: np.ndarray | None
) -> list[tuple[float, float, float]]:
    """Return each candidate's score, ensemble score and fitness.

    The fitness is its gain over `stacked`, or without a stack its distance from the best.
    """
    targets, metric = problem.targets, problem.config.metric
    pairs = [decision.score_ensemble_member(targets, matrix, metric) for matrix in matrices]
    if stacked is not None:
        gains = [compute_gain(targets, stacked, matrix) for matrix in matrices]
        return [(*pair, gain) for pair, gain in zip(pairs, gains, strict=True)]
    best = max(ensemble_score for _, ensemble_score in pairs)
    unit = compute_temperature(np.sort(problem.labels.class_counts)[-2])
    return [(*pair, (pair[1] - best) / unit) for pair in pairs]


def _plan_ensemble(problem: Any, contenders: Sequence[Contender]) -> EnsemblePlan:
    return plan_ensemble(problem.config, problem.targets, contenders)


def _finalize_members(problem: Any, stage: int, items: Sequence[Any]) -> list[Any]:
    """An item is (params, fold members), or the stack's scores, which give a model's template."""
    validator = problem.get_validator(stage)
    return [
        validator.calibrate_model([], problem.targets, item, bias=decision.STACK_THRESHOLD_BIAS)
        if isinstance(item, np.ndarray)
        else validator.finalize_members(*item)
        for item in items
    ]

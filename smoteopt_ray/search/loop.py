"""The one generation loop: budget, duplicate cache, best so far, history and stopping."""

import hashlib
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from smoteopt_ray.optimizers.protocol import DelayedOptimizer, Optimizer, ScoredCandidates
from smoteopt_ray.search.checkpoints import Checkpoints
from smoteopt_ray.search.history import Generation, History
from smoteopt_ray.search.objective import EvaluationResult, Objective
from smoteopt_ray.search.workers import BatchEvaluator, Evaluator, Progress, Workers
from smoteopt_ray.seeds import create_rng

MIN_GRACE_SECONDS = 3.0
FIRST_GENERATION_FRACTION = 0.55  # of the time; the rest is for the models, or for a reduced search
FINALIZATION_FRACTION = 0.4  # of a long generation's duration, which fitting the model may take
WORKERS_PER_GENERATION = 4  # with fewer, a generation keeps them busy without the next one
OVERLAP_MARGIN = 4  # overlapping generations start only if this many times their duration is left


@dataclass(frozen=True)
class SearchLimit:
    """Ends a search at `deadline` or after `generations`. It can be resumed with equal results."""

    deadline: float = math.inf  # by `time.time()`, for a generation's end; the first always starts
    generations: float = math.inf
    first_deadline: float = math.inf  # a run abandons a first generation that lasts beyond it
    final_deadline: float = math.inf  # by which a run should have ended

    @classmethod
    def from_seconds(cls, start_time: float, seconds: float | None) -> SearchLimit:
        """Return the limit of `seconds` from `start_time`. 0 asks for exactly one generation."""
        if not seconds:
            return cls(math.inf if seconds is None else start_time)
        allowed = seconds + max(0.1 * seconds, MIN_GRACE_SECONDS)
        first_deadline = start_time + FIRST_GENERATION_FRACTION * allowed
        return cls(start_time + seconds, math.inf, first_deadline, start_time + allowed)


NO_LIMIT = SearchLimit()


def _hash_candidate(candidate: np.ndarray) -> bytes:
    return hashlib.blake2b(candidate.tobytes(), digest_size=16).digest()


def _stack_scored(proposed: list[np.ndarray], results: list[EvaluationResult]) -> np.ndarray:
    """Return the `proposed` candidates, each replaced by its improved version if it has one."""
    pairs = zip(proposed, results, strict=True)
    return np.array([row if result.improved is None else result.improved for row, result in pairs])


class _EvaluationCache:
    """Evaluates each distinct candidate once, and records a generation's new evaluations."""

    def __init__(self, evaluator: Evaluator, generations: list[Generation]) -> None:
        self._evaluator = evaluator
        self.results: dict[bytes, EvaluationResult] = {}
        self.best = -math.inf
        self._prefetched_keys, self.prefetch_end = set[bytes](), 0
        for generation in generations:
            for index, score in enumerate(generation.scores.tolist()):
                key = _hash_candidate(generation.proposed_candidates[index])
                details = generation.details[index] if generation.details else None
                self.results[key] = EvaluationResult(
                    score, None, generation.candidates[index], details
                )
                self.best = max(self.best, score)
        self._start_generation()

    def _start_generation(self) -> None:
        self._new_candidates: list[np.ndarray] = []
        self._scores: list[float] = []  # the finite ones, including cache hits
        self._start_time = time.perf_counter()

    def _find_uncached(self, candidates: np.ndarray) -> dict[bytes, np.ndarray]:
        pairs = zip(map(_hash_candidate, candidates), candidates, strict=True)
        return {key: candidate for key, candidate in pairs if key not in self.results}

    def prefetch(self, candidates: np.ndarray, generation: int, concurrency: int) -> None:
        """Start those `candidates` that will be new in `generation`, one of `concurrency`."""
        uncached = self._find_uncached(candidates)
        if proposed := [row for key, row in uncached.items() if key not in self._prefetched_keys]:
            self._evaluator.prefetch(np.array(proposed), generation, concurrency)
        self._prefetched_keys.update(uncached)
        self.prefetch_end = generation + 1

    def evaluate(self, candidates: np.ndarray) -> ScoredCandidates:
        if uncached := self._find_uncached(candidates):
            proposed = np.array(list(uncached.values()))
            self.results.update(zip(uncached, self._evaluator.evaluate(proposed), strict=True))
            self._new_candidates.extend(proposed)
            self._prefetched_keys -= uncached.keys()
        results = [self.results[_hash_candidate(candidate)] for candidate in candidates]
        self._scores += [result.score for result in results if math.isfinite(result.score)]
        scores = np.array(list(map(self._evaluator.get_fitness, results)))
        scores = np.where(np.isnan(scores), -np.inf, scores)
        return ScoredCandidates(_stack_scored(list(candidates), results), scores)

    def finish_generation(self, index: int, statistics: dict[str, float | None]) -> Generation:
        self.best = max([self.best, *self._scores])
        proposed = self._new_candidates
        results = [self.results[_hash_candidate(candidate)] for candidate in proposed]
        has_improved = any(result.improved is not None for result in results)
        details = [result.details for result in results]
        evaluator_summary = self._evaluator.finish_generation()
        _, cpu_seconds, loading_seconds = self._evaluator.take_times()
        generation = Generation(
            proposed_candidates=np.array(proposed),
            improved_candidates=_stack_scored(proposed, results) if has_improved else None,
            scores=np.array([result.score for result in results]),
            errors={i: r.error for i, r in enumerate(results) if r.error is not None},
            summary={
                "generation": index,
                "best": self.best if self.best > -math.inf else None,
                "mean": math.fsum(self._scores) / len(self._scores) if self._scores else None,
                "evaluations": len(self.results),
                **statistics,
                **evaluator_summary,
            },
            seconds=time.perf_counter() - self._start_time - loading_seconds,
            cpu_seconds=cpu_seconds,
            details=details if any(details) else [],
        )
        self._start_generation()
        return generation


def _choose_concurrency(optimizer: Optimizer, workers: Workers) -> int:
    """Return the number of generations to evaluate at once. It changes no result."""
    delay = optimizer.delay if isinstance(optimizer, DelayedOptimizer) else 0
    return 1 + min(delay, workers.parallelism // WORKERS_PER_GENERATION)


def _has_time_to_overlap(
    generations: list[Generation], concurrency: int, limit: SearchLimit
) -> bool:
    mean_seconds = np.mean([generation.seconds for generation in generations[-concurrency:]])
    return bool(time.time() + OVERLAP_MARGIN * concurrency * mean_seconds < limit.deadline)


def _estimate_seconds_to_finish(generations: list[Generation], overlap_count: int) -> float:
    """Return the duration of one more generation and the model's fit.

    The last `overlap_count` of `generations` ran at once, so each took the sum of their durations.
    """
    last = sum(generation.seconds for generation in generations[-overlap_count:])
    return last + FINALIZATION_FRACTION * max(generations[0].seconds, last)


def run_search(
    optimizer: Optimizer,
    objective: Objective,
    workers: Workers,
    seed: int,
    checkpoints: Checkpoints | None = None,
    limit: SearchLimit = NO_LIMIT,
    needs_model: Callable[[History], bool] = lambda history: False,
) -> History:
    """Run or resume a search, and return its history.

    Parameters
    ----------
    optimizer, objective, seed : these alone determine the result.
    workers : where candidates are evaluated.
    checkpoints : where generations are saved and resumed from, if anywhere.
    limit : when to stop before the optimizer's last generation.
    needs_model : whether the history gets the model that the evaluator fits, if it fits one.
    """
    generations, state = checkpoints.load(optimizer.state_type) if checkpoints else ([], None)
    total = optimizer.generations
    del generations[int(min(limit.generations, total)) :]  # then no step needs their state
    create_evaluator = getattr(objective, "create_evaluator", None)
    evaluator = (
        create_evaluator(workers, generations)
        if create_evaluator
        else BatchEvaluator(workers, objective)
    )
    cache, expected_seconds = _EvaluationCache(evaluator, generations), 0.0
    try:
        while True:
            index = len(generations)
            finished = index >= total or len(cache.results) >= optimizer.distinct_candidates
            workers.report(Progress(index, index if finished else total, cache.best))
            is_late = index and time.time() + expected_seconds >= limit.deadline
            if finished or index >= limit.generations or is_late:
                break
            concurrency = _choose_concurrency(optimizer, workers) if index else 1
            if concurrency > 1 and _has_time_to_overlap(generations, concurrency, limit):
                end = int(min(index + concurrency, total, limit.generations))
                for upcoming in range(max(index, cache.prefetch_end), end):
                    rng = create_rng(seed, "generation", upcoming)
                    candidates = cast(DelayedOptimizer, optimizer).propose(state, upcoming, rng)
                    cache.prefetch(candidates, upcoming, concurrency)
            rng = create_rng(seed, "generation", index)
            if index:
                state = optimizer.step(state, cache.evaluate, rng)
            else:
                state = optimizer.init(cache.evaluate, rng)
            generations.append(cache.finish_generation(index, optimizer.describe(state)))
            overlap_count = min(index, concurrency) if index < cache.prefetch_end else 1
            expected_seconds = _estimate_seconds_to_finish(generations, overlap_count)
            if checkpoints:
                checkpoints.save(generations, state)
    finally:
        evaluator.cancel_prefetched()
    history = History(generations, finished)
    return replace(history, fitted=evaluator.fit_model()) if needs_model(history) else history

"""Successive halving over the folds, within each batch of candidates of one classifier."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from smoteopt_ray.models.family import Params
from smoteopt_ray.search.objective import EvaluationResult, describe_error
from smoteopt_ray.search.workers import Evaluator

PROMOTED_FRACTIONS = (1 / 3, 1 / 2)  # at the end of the first rung and of the second
MIN_RUNG_ROWS = 10  # minority rows; a rung has as many folds as hold them


class HalvingEvaluator(Evaluator):
    """Evaluates a `HyperparameterProblem`. A pruned candidate has a fitness, but no score."""

    def evaluate(self, candidates: np.ndarray) -> list[EvaluationResult]:
        problem: Any = self._objective
        params, fold_count = list(map(problem.space.get_params, candidates)), len(problem.splits)
        step = math.ceil(MIN_RUNG_ROWS * fold_count / np.sort(problem.labels.class_counts)[-2])
        ends = [end for end in (step, 2 * step) if end < fold_count] + [fold_count]
        active, outputs = list(range(len(params))), [list[Any]() for _ in params]
        results, rungs, start = dict[int, EvaluationResult](), list[dict[int, float]](), 0
        for rung, end in enumerate(ends):
            items = [(index, fold) for index in active for fold in range(start, end)]
            for (index, _), output in zip(
                items, self._map(_fit_fold, [(params[i], f) for i, f in items]), strict=True
            ):
                outputs[index].append(output)
                if isinstance(output, str):
                    results.setdefault(index, EvaluationResult(math.nan, output))
            active, start = [index for index in active if index not in results], end
            [values] = self._map(_score_candidates, [([(params[i], outputs[i]) for i in active],)])
            rungs.append(dict(zip(active, values, strict=True)))
            if end < fold_count:
                count = math.ceil(len(active) * PROMOTED_FRACTIONS[rung])
                active = sorted(sorted(active, key=lambda index: -rungs[-1][index])[:count])
        for index, score in rungs[-1].items():
            error = None if math.isfinite(score) else f"The score was {score}."
            results[index] = EvaluationResult(math.nan if error else score, error)
        # A pruned candidate trails the last one that was promoted, by as much as it did then.
        fitness = dict(rungs[-1])
        for values in reversed(rungs[:-1]):
            last = min(values.keys() & fitness.keys(), key=lambda i: (fitness[i], i), default=None)
            offset = 0.0 if last is None else fitness[last] - values[last]
            fitness |= {i: value + offset for i, value in values.items() if i not in fitness}
        pruned = {i: EvaluationResult(math.nan, details={"fitness": v}) for i, v in fitness.items()}
        return [(pruned | results)[index] for index in range(len(params))]

    def get_fitness(self, result: EvaluationResult) -> float:
        return result.details["fitness"] if result.details else result.score


def _fit_fold(problem: Any, params: Params, fold: int) -> np.ndarray | str:
    """Return the scores of the fold's test rows, or the classifier's error."""
    try:
        return problem.validator.fit_fold(params, fold)[0]
    except MemoryError:  # depends on the machine, so it must not enter the history
        raise
    except Exception as error:
        return describe_error(error)


def _score_candidates(
    problem: Any, items: Sequence[tuple[Params, list[np.ndarray]]]
) -> list[float]:
    scores = [problem.validator.score_first_folds(*item) for item in items]
    return [score if math.isfinite(score) else -math.inf for score in scores]

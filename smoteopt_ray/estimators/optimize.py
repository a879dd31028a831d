"""`optimize`: any function on the search loop."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from smoteopt_ray.errors import InputError
from smoteopt_ray.estimators.search_session import (
    ExecutionParams,
    Location,
    RandomState,
    open_search,
    require_count,
)
from smoteopt_ray.estimators.spaces import create_space
from smoteopt_ray.optimizers.registry import make_optimizer
from smoteopt_ray.search.history import History
from smoteopt_ray.search.objective import EvaluationResult, evaluate_with_error_capture
from smoteopt_ray.space import Space

_SIGNS = {"minimize": -1, "maximize": 1}


@dataclass(frozen=True)
class _FunctionObjective:
    function: Callable[[dict[str, Any]], float]
    space: Space
    sign: int

    def __call__(self, candidate: np.ndarray) -> EvaluationResult:
        score, error, *_ = evaluate_with_error_capture(
            lambda: self.function(self.space.get_params(candidate))
        )
        return EvaluationResult(self.sign * score, error)


@dataclass(frozen=True, eq=False)
class OptimizationResult:
    """The best candidate of a search. `finished` is False if the time limit ended it early."""

    best_params: dict[str, Any]
    best_value: float
    evaluations: int
    finished: bool
    _history: History = field(repr=False)
    _space: Space = field(repr=False)
    _sign: int = field(repr=False)

    @cached_property
    def history(self) -> list[dict[str, Any]]:
        """Each evaluation's generation, params, value (NaN if it failed) and error, in order."""
        history = self._history
        columns = {
            "generation": history.generation_indices.tolist(),
            "params": map(self._space.get_params, history.candidates),
            "value": (self._sign * history.scores).tolist(),
            "error": history.errors,
        }
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def optimize(
    function: Callable[[dict[str, Any]], float],
    space: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    direction: Literal["minimize", "maximize"] = "minimize",
    *,
    optimizer: str = "sapso",
    particles: int = 20,
    generations: int = 30,
    time_limit: float | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
    backend: str | None = None,
    checkpoint_dir: Location | None = None,
) -> OptimizationResult:
    """Search `space` for the best value of `function`.

    At most `particles * generations` candidates are evaluated, each of them once. A candidate that
    raises or returns NaN is recorded as failed; if all fail, `InputError` shows the first error.

    Parameters
    ----------
    function : takes a dict of parameter values and returns a number.
    space : maps names to `Integer`, `Real`, `Categorical`, `Vector`, lists or SciPy distributions.
    direction : "minimize" or "maximize".
    optimizer : sapso, pso, grid or random.
    particles : candidates in each generation.
    generations : the maximum number of generations.
    time_limit : seconds after which no further generation starts.
    random_state : an integer makes the result reproducible, on any backend.
    n_jobs : concurrent threads or Ray tasks; -1 for all. None is one thread, or all of Ray.
    backend : "inline" or "ray"; by default Ray only if it is connected.
    checkpoint_dir : a directory or storage URI; calling again continues the search in it.
    """
    if direction not in _SIGNS:
        raise InputError(f"direction is {direction!r}. Choose 'minimize' or 'maximize'.")
    if not callable(function):
        raise InputError(f"function must be callable, not {function!r}. It precedes space.")
    search_space, sign = create_space(space), _SIGNS[direction]
    particles = require_count("particles", particles)
    generations = require_count("generations", generations)
    method = make_optimizer(optimizer, search_space, particles, generations)
    settings: dict[str, Any] = {"function": function, "space": space, "direction": direction}
    settings |= {"optimizer": optimizer, "particles": particles, "generations": generations}
    execution = ExecutionParams(time_limit, random_state, n_jobs, backend, checkpoint_dir)
    with open_search(execution, "optimization", lambda: settings) as session:
        history, _ = session.run(
            method, _FunctionObjective(function, search_space, sign), session.seed
        )
    best_index = history.rank_evaluations()[0]
    params = search_space.get_params(history.candidates[best_index])
    value = sign * float(history.scores[best_index])
    return OptimizationResult(
        params, value, len(history), history.finished, history, search_space, sign
    )

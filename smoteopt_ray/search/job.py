"""One search as a job for a backend: the loop, then whatever the caller makes of its history."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from smoteopt_ray.optimizers.protocol import Optimizer
from smoteopt_ray.search.checkpoints import Checkpoints
from smoteopt_ray.search.history import History
from smoteopt_ray.search.loop import NO_LIMIT, SearchLimit, run_search
from smoteopt_ray.search.objective import Objective
from smoteopt_ray.search.workers import Workers


class SearchResult(NamedTuple):
    """A search's history, and the output of its `finalize` if that ran."""

    history: History
    output: Any = None


@dataclass(frozen=True, eq=False)
class SearchJob:
    """A search that is safe to run again after a fault.

    Attributes
    ----------
    optimizer, objective, seed : all that decides the result.
    checkpoints : where generations are saved and continued from, if anywhere.
    limit : ends the search early without changing its course.
    finalize : (objective, history) -> output. It runs on a worker.
    finalizes_at_deadline : whether it also runs when the deadline has ended the search.
    """

    optimizer: Optimizer
    objective: Objective
    seed: int
    checkpoints: Checkpoints | None = None
    limit: SearchLimit = NO_LIMIT
    finalize: Callable[[Any, History], Any] | None = None
    finalizes_at_deadline: bool = True

    def _should_finalize(self, history: History) -> bool:
        is_complete = history.finished or len(history.generations) >= self.limit.generations
        return self.finalize is not None and (is_complete or self.finalizes_at_deadline)

    def __call__(self, workers: Workers) -> SearchResult:
        arguments = self.seed, self.checkpoints, self.limit, self._should_finalize
        history = run_search(self.optimizer, self.objective, workers, *arguments)
        if not (self.finalize and self._should_finalize(history)):
            return SearchResult(history)
        [task] = workers.map(self.finalize, self.objective, [(history,)])
        return SearchResult(replace(history, fitted=None), task.value)

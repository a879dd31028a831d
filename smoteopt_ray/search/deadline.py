"""Abandon work that starts after a deadline."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from smoteopt_ray.search.workers import Job, Progress, TimedResult, Workers


class _DeadlineExceeded(Exception):
    """Ends a job. A task returns it, since Ray would wrap it if it were raised."""


def _call_before(
    task_context: Any, deadline: float, function: Callable[..., Any], *arguments: Any
) -> Any:
    return function(task_context, *arguments) if time.time() < deadline else _DeadlineExceeded()


@dataclass
class _DeadlineWorkers:
    """`workers` that start no task after `deadline`, until the job reports a generation."""

    workers: Workers
    deadline: float | None

    @property
    def parallelism(self) -> int:
        return self.workers.parallelism

    @property
    def task_seconds(self) -> float:
        return self.workers.task_seconds

    def report(self, progress: Progress) -> None:
        self.deadline = None if progress.generations_done else self.deadline
        self.workers.report(progress)

    def map(
        self, function: Callable[..., Any], task_context: Any, arguments: Sequence[tuple[Any, ...]]
    ) -> list[TimedResult]:
        if self.deadline is None:
            return self.workers.map(function, task_context, arguments)
        results = self.workers.map(
            _call_before, task_context, [(self.deadline, function, *item) for item in arguments]
        )
        if any(isinstance(result.value, _DeadlineExceeded) for result in results):
            raise _DeadlineExceeded
        return results


@dataclass(frozen=True)
class DeadlineJob:
    """Returns None unless `job`, or its first generation, starts all its tasks by `deadline`."""

    job: Job
    deadline: float  # by `time.time()`

    def __call__(self, workers: Workers) -> Any:
        try:
            return self.job(_DeadlineWorkers(workers, self.deadline))
        except _DeadlineExceeded:
            return None

"""The backend interface. A backend runs jobs concurrently; each job drives one search."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from smoteopt_ray.kernels.load_timer import get_load_time
from smoteopt_ray.search.objective import EvaluationResult, Objective


class Progress(NamedTuple):
    """The completed and total generation counts of a search, and its best score."""

    generations_done: int
    generations: int
    best: float


class SharedReference[T](Protocol):
    """A large value that is sent to each node once, however many jobs refer to it."""

    def get(self) -> T:
        """Return the value."""


class LocalReference(NamedTuple):
    """A `SharedReference` to a `value` in this process."""

    value: Any

    def get(self) -> Any:
        return self.value


class TimedResult(NamedTuple):
    """The return value of a task, with its wall-clock and CPU time."""

    value: Any
    seconds: float
    cpu_seconds: float
    loading_seconds: float  # spent on loading kernels, and in neither of the above


class Workers(Protocol):
    """The backend as seen by one running job, whose thread only coordinates and writes."""

    @property
    def parallelism(self) -> int:
        """The number of concurrent tasks allotted to this job."""

    @property
    def task_seconds(self) -> float:
        """The minimum duration that justifies the overhead of a task."""

    def map(
        self, function: Callable[..., Any], task_context: Any, arguments: Sequence[tuple[Any, ...]]
    ) -> list[TimedResult]:
        """Return `function(task_context, *item)` for each of `arguments`, run in parallel.

        A worker caches `task_context` between calls. The context may declare `task_bytes`, the
        memory that a task needs, and `single_use`, which disables the caching. If `parallelism`
        exceeds 1, several threads may call this at once with the same context.
        """

    def report(self, progress: Progress) -> None:
        """Publish the `progress` of this job."""


Job = Callable[[Workers], Any]
ProgressHandler = Callable[[dict[int, Progress]], None]


class Backend(Protocol):
    """Executes jobs and their tasks, on threads or on Ray."""

    @property
    def description(self) -> dict[str, Any]:
        """The name and resources of the backend, as JSON values."""

    def share[T](self, value: T) -> SharedReference[T]:
        """Return a reference through which jobs and tasks can read `value`."""

    def run(
        self,
        jobs: Sequence[Job],
        on_progress: ProgressHandler | None = None,
        start_all: bool = False,
    ) -> Iterator[tuple[int, Any]]:
        """Yield (index, result) as each job ends.

        Parameters
        ----------
        jobs : must be idempotent, because a job may be restarted after a fault.
        on_progress : called in this thread with the latest report of each running job, by index.
        start_all : whether all jobs start immediately, instead of in order as capacity allows.
        """


def run_timed(function: Callable[..., Any], *arguments: Any) -> TimedResult:
    """Time `function(*arguments)`, excluding the time that this thread spends loading kernels."""

    def read_clocks() -> np.ndarray:
        wall, cpu = get_load_time()
        return np.array([time.perf_counter() - wall, time.thread_time() - cpu, wall])

    before = read_clocks()
    value = function(*arguments)
    return TimedResult(value, *(read_clocks() - before).tolist())


def _score_batch(objective: Objective, candidates: np.ndarray) -> list[EvaluationResult]:
    return [objective(candidate) for candidate in candidates]


class TaskRunner:
    """Sends tasks of `objective` to `workers`, and sums their times."""

    def __init__(self, workers: Workers, objective: Objective) -> None:
        self._workers, self._objective, self._times = workers, objective, np.zeros(3)

    def _map(self, function: Callable[..., Any], arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        tasks = self._workers.map(function, self._objective, arguments) if arguments else []
        if times := [task[1:] for task in tasks]:
            self._times += (*np.sum(times, axis=0)[:2], np.max(times, axis=0)[2])
        return [task.value for task in tasks]

    def take_times(self) -> list[float]:
        """Return the three times of a `TimedResult` for the tasks since the last call."""
        times, self._times = self._times, np.zeros(3)
        return times.tolist()


class Evaluator(TaskRunner, ABC):
    """The driver's side of `objective`, which evaluates it on `workers`.

    An objective with a method `create_evaluator(workers, generations)` supplies its own.
    """

    @abstractmethod
    def evaluate(self, candidates: np.ndarray) -> list[EvaluationResult]:
        """Return the result of each of `candidates`, none of which was evaluated before."""

    def prefetch(self, candidates: np.ndarray, generation: int, concurrency: int) -> None:
        """Optionally start the `candidates` that `evaluate` will get in `generation`.

        `concurrency` generations run at once.
        """

    def cancel_prefetched(self) -> None:
        """End the search: submit no more tasks of prefetched generations."""

    def get_fitness(self, result: EvaluationResult) -> float:
        """Return the number that the optimizer sees for `result`."""
        return result.score

    def finish_generation(self) -> dict[str, Any]:
        """End a generation, and return JSON values to store in its summary."""
        return {}

    def fit_model(self) -> TimedResult | None:
        """Return the model of the generations so far, if fitting it takes several tasks."""
        return None


class BatchEvaluator(Evaluator):
    """Evaluates whole candidates, batched by their measured cost."""

    _seconds_per_candidate = math.inf

    def _choose_batch_count(self, candidate_count: int) -> int:
        parallelism = self._workers.parallelism
        # The number of tasks of the minimum duration that the candidates would fill.
        max_count = candidate_count * self._seconds_per_candidate / self._workers.task_seconds
        if math.isinf(max_count):
            return min(parallelism, candidate_count)
        for_balance = min(4 * parallelism, max_count / 20) if parallelism > 1 else 1
        for_latency = max_count / 200  # short tasks stop promptly and are cheap to retry
        count = max(1, min(parallelism, max_count), for_balance, for_latency)
        return min(int(count), candidate_count)

    def evaluate(self, candidates: np.ndarray) -> list[EvaluationResult]:
        batches = np.array_split(candidates, self._choose_batch_count(len(candidates)))
        earlier_seconds = self._times[0]
        tasks = self._map(_score_batch, [(batch,) for batch in batches])
        self._seconds_per_candidate = (self._times[0] - earlier_seconds) / len(candidates)
        return [result for task in tasks for result in task]

"""The in-process backend: threads, over kernels that release the GIL."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from smoteopt_ray.search.workers import (
    Job,
    LocalReference,
    Progress,
    ProgressHandler,
    SharedReference,
    TimedResult,
    run_timed,
)
from smoteopt_ray.thread_limits import limit_blas_threads

PROGRESS_SECONDS = 0.2


def count_available_cores() -> int:
    """Return the number of cores that this process may use."""
    return os.process_cpu_count() or 1


class _RunState:
    """The state that the jobs of one `InlineBackend.run` call share."""

    def __init__(self, cores: int) -> None:
        self.cores = cores
        self.free_cores = threading.Semaphore(cores)
        self.pool = ThreadPoolExecutor(cores, "smoteopt-worker")
        self.progress_by_job: dict[int, Progress] = {}
        self.finished: SimpleQueue[Future[tuple[int, Any]]] = SimpleQueue()
        self.is_cancelled = False

    def run_task(self, function: Callable[..., Any], *arguments: Any) -> TimedResult:
        with self.free_cores:
            if self.is_cancelled:
                raise CancelledError
            return run_timed(function, *arguments)

    def run_job(self, index: int, job: Job) -> tuple[int, Any]:
        self.progress_by_job[index] = Progress(0, 1, float("-inf"))
        try:
            return index, job(_ThreadWorkers(self, index))
        finally:
            del self.progress_by_job[index]

    def wait_for_job(self, on_progress: ProgressHandler | None) -> Future[tuple[int, Any]]:
        while True:
            if on_progress:
                on_progress(self.progress_by_job.copy())
            with suppress(Empty):
                return self.finished.get(timeout=PROGRESS_SECONDS)


class _ThreadWorkers:
    task_seconds = 0.001

    def __init__(self, state: _RunState, index: int) -> None:
        self._state, self._index = state, index

    @property
    def parallelism(self) -> int:
        return -(-self._state.cores // len(self._state.progress_by_job))

    def map(
        self, function: Callable[..., Any], task_context: Any, arguments: Sequence[tuple[Any, ...]]
    ) -> list[TimedResult]:
        run = partial(self._state.run_task, function, task_context)
        if len(arguments) == 1 or self._state.cores == 1:
            return [run(*item) for item in arguments]
        return list(self._state.pool.map(lambda item: run(*item), arguments))

    def report(self, progress: Progress) -> None:
        self._state.progress_by_job[self._index] = progress


class InlineBackend:
    """A backend with `workers` threads; by default, one per available core."""

    def __init__(self, workers: int | None = None) -> None:
        self._cores = workers or count_available_cores()

    @property
    def description(self) -> dict[str, Any]:
        return {"backend": "inline", "workers": self._cores}

    def share[T](self, value: T) -> SharedReference[T]:
        return LocalReference(value)

    def run(
        self,
        jobs: Sequence[Job],
        on_progress: ProgressHandler | None = None,
        start_all: bool = False,
    ) -> Iterator[tuple[int, Any]]:
        state = _RunState(self._cores)
        drivers = ThreadPoolExecutor(len(jobs) + 1 if start_all else state.cores, "smoteopt-driver")
        try:
            with limit_blas_threads():
                if len(jobs) == 1 and on_progress is None:  # avoids thread switches
                    yield state.run_job(0, jobs[0])
                    return
                for index, job in enumerate(jobs):
                    drivers.submit(state.run_job, index, job).add_done_callback(state.finished.put)
                for _ in jobs:
                    yield state.wait_for_job(on_progress).result()
        finally:
            state.is_cancelled = True
            drivers.shutdown(wait=False, cancel_futures=True)
            state.pool.shutdown(wait=False, cancel_futures=True)

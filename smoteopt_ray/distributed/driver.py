"""The driver actor, which owns the state of searches, and the task that evaluates for them."""

import os
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import ray

from smoteopt_ray.errors import WorkerCrashError
from smoteopt_ray.kernels.load_timer import measure_load_time
from smoteopt_ray.search.workers import Job, Progress, TimedResult, run_timed
from smoteopt_ray.thread_limits import limit_blas_threads

MAX_RETRIES = 20  # finite, so that a task that always crashes its worker raises an error
MAX_MEMORY_RETRIES = 3
MEMORY_RETRY_DELAY_SECONDS = 1.0
MIN_DECLARED_BYTES = 256 << 20
_LOST_TASK_ERRORS = (
    ray.exceptions.WorkerCrashedError,
    ray.exceptions.NodeDiedError,
    ray.exceptions.LocalRayletDiedError,
    ray.exceptions.ObjectLostError,  # a large result is stored on the node that computed it
)


def format_memory_error(subject: str, error: Exception) -> str:
    """Return the message for `subject`, which Ray's memory monitor last killed with `error`."""
    usage = re.search(r"[\d.]+GB used / [\d.]+GB limit", str(error))
    return (
        f"Out of memory: Ray killed {subject} {MAX_MEMORY_RETRIES + 1} times, because its node was "
        f"low on memory{f' ({usage[0]})' if usage else ''}. Progress is saved. Free or add memory, "
        "or use fewer workers or rows, then repeat the command."
    )


@lru_cache(maxsize=8)
def _get_cached_object(reference: Any) -> Any:
    """Cache recent task contexts on a worker, with the folds and tables that they prepared."""
    with measure_load_time():  # the first call imports the kernels
        task_context = ray.get(reference)
        limit_blas_threads()
    return task_context


def _resolve_reference(wrapped: list[Any]) -> Any:
    if isinstance(wrapped[0], ray.ObjectRef):
        return _get_cached_object(wrapped[0])
    limit_blas_threads()
    return wrapped[0]


# With any other `max_retries`, Ray retries a task that it killed for memory without limit, and only
# the cluster's owner can change that. So `_RayWorkers` does all retries.
@ray.remote(max_retries=0)
def smoteopt_task(function: Callable[..., Any], wrapped: list[Any], *arguments: Any) -> TimedResult:
    """Time `function(task_context, *arguments)`.

    The context's reference is `wrapped` in a list, or Ray would unpickle it for every task.
    """
    return run_timed(lambda: function(_resolve_reference(wrapped), *arguments))


class _RayWorkers:
    task_seconds = 0.02

    def __init__(self, driver: Driver, index: int) -> None:
        self._driver, self._index = driver, index
        self._task_context: Any = None
        self._reference: Any = None
        self._task, self._context_lock = smoteopt_task, threading.Lock()
        self._submitted = driver.tasks_by_job[index] = set[Any]()

    @property
    def parallelism(self) -> int:
        return self._driver.parallelism

    def _set_task_context(self, task_context: Any) -> None:
        with self._context_lock:
            if task_context is not self._task_context or self._reference is None:
                single_use = getattr(task_context, "single_use", False)
                self._task_context = task_context
                self._reference = task_context if single_use else ray.put(task_context)
                memory = min(getattr(task_context, "task_bytes", 0), self._driver.max_bytes)
                is_declared = memory >= MIN_DECLARED_BYTES
                self._task = smoteopt_task.options(memory=memory) if is_declared else smoteopt_task

    def map(
        self, function: Callable[..., Any], task_context: Any, arguments: Sequence[tuple[Any, ...]]
    ) -> list[TimedResult]:
        self._set_task_context(task_context)
        max_retries = getattr(task_context, "task_retries", None) or MAX_RETRIES
        pending = deque((i, self._submit(function, item), 0) for i, item in enumerate(arguments))
        results: dict[int, TimedResult] = {}
        while pending:
            index, reference, retry_count = pending.popleft()
            try:
                results[index] = self._get_result(reference, function, arguments[index])
            except _LOST_TASK_ERRORS:
                if retry_count >= max_retries:
                    raise WorkerCrashError(
                        "The task crashed its worker each time. Check the classifier's code and "
                        "the workers' memory, then repeat the command."
                    ) from None
                pending.append((index, self._submit(function, arguments[index]), retry_count + 1))
        return [results[index] for index in range(len(arguments))]

    def _get_result(
        self, reference: Any, function: Callable[..., Any], arguments: tuple[Any, ...]
    ) -> TimedResult:
        """Wait for `reference`. If its task is killed for memory, retry it with no other task."""
        with suppress(ray.exceptions.OutOfMemoryError):
            return self._wait_for_task(reference)
        with self._driver.submission_lock:
            # Ray kills the newest task first, so a retry beside other tasks would be killed again.
            if tasks := list(set[Any]().union(*self._driver.tasks_by_job.copy().values())):
                ray.wait(tasks, num_returns=len(tasks), fetch_local=False)
            for _ in range(MAX_MEMORY_RETRIES):
                self._driver.has_memory_retry = True
                time.sleep(MEMORY_RETRY_DELAY_SECONDS)
                try:
                    return self._wait_for_task(self._submit(function, arguments))
                except ray.exceptions.OutOfMemoryError as error:
                    message = format_memory_error("a task", error)
        raise WorkerCrashError(message)

    def _wait_for_task(self, reference: Any) -> TimedResult:
        try:
            return ray.get(reference)
        finally:
            self._submitted.discard(reference)

    def _submit(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        semaphore = self._driver.semaphore
        with self._driver.submission_lock:
            if semaphore:
                semaphore.acquire()
            result = self._task.remote(function, [self._reference], *arguments)
            self._submitted.add(result)
        if semaphore:
            result.future().add_done_callback(lambda _: semaphore.release())
        return result

    def report(self, progress: Progress) -> None:
        self._driver.progress_by_job[self._index] = progress


class Driver:
    """Runs jobs, one thread per job. A resubmitted job resumes from its checkpoints.

    `environment` is added to the process's, and `task_limit` bounds the concurrent tasks.
    """

    def __init__(self, environment: Mapping[str, str], task_limit: int | None) -> None:
        os.environ.update(environment)
        self.semaphore = threading.Semaphore(task_limit) if task_limit else None
        self.progress_by_job: dict[int, Progress] = {}
        self.tasks_by_job: dict[int, set[Any]] = {}
        self.submission_lock = threading.RLock()  # held throughout a retry after a memory kill
        self.has_memory_retry = False
        self.parallelism, self.max_bytes = 1, 0

    def run(self, index: int, job: Job, parallelism: int, max_bytes: int) -> Any:
        """Run `job`, number `index`, with this `parallelism` and at most `max_bytes` per task."""
        self.parallelism, self.max_bytes = parallelism, max_bytes
        try:
            return job(_RayWorkers(self, index))
        finally:
            self.progress_by_job.pop(index, None)
            self.tasks_by_job.pop(index, None)

    def get_progress(self, parallelism: int) -> tuple[dict[int, Progress], bool]:
        """Update the jobs' `parallelism`, and return each running job's latest progress.

        Also return whether a task was retried after a memory kill since the last call.
        """
        self.parallelism = parallelism
        has_memory_retry, self.has_memory_retry = self.has_memory_retry, False
        return self.progress_by_job.copy(), has_memory_retry

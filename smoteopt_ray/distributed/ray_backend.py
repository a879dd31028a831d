"""The Ray backend in the entry point: it distributes jobs over a pool of driver actors."""

import logging
import math
import os
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import ray
from ray.util.metrics import Gauge
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from smoteopt_ray.distributed.driver import (
    MAX_MEMORY_RETRIES,
    MAX_RETRIES,
    MEMORY_RETRY_DELAY_SECONDS,
    Driver,
    format_memory_error,
)
from smoteopt_ray.distributed.threads import PROGRESS_SECONDS
from smoteopt_ray.errors import InputError, RunError
from smoteopt_ray.search.workers import Job, Progress, ProgressHandler, SharedReference

JOBS_PER_DRIVER = 48
REFRESH_SECONDS = 1.0
_DEAD_DRIVER_ERRORS = (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError)
_logger = logging.getLogger("smoteopt")
_idle_drivers: dict[tuple[Any, ...], list[Any]] = {}  # each takes most of a second to start


@lru_cache(maxsize=4)
def _get_shared_value(shared: _ObjectStoreReference) -> Any:
    """Each fetch is a round trip to the raylet, and one benchmark task fetches many times."""
    return ray.get(shared.reference)


class _ObjectStoreReference(NamedTuple):
    token: bytes  # a later cluster of the same program reuses the references' ids
    reference: Any

    def get(self) -> Any:
        return _get_shared_value(self)


def _get_result(reference: Any) -> Any:
    """Return a job's result, or raise its exception without Ray's wrapper."""
    try:
        return ray.get(reference)
    except ray.exceptions.RayTaskError as error:
        cause: BaseException = error
        while isinstance(cause, ray.exceptions.RayTaskError):
            cause = cause.cause
        if isinstance(cause, InputError | RunError):
            raise cause from None
        if isinstance(cause, ray.exceptions.RayError):
            raise _make_ray_error(cause) from None
        raise
    except _DEAD_DRIVER_ERRORS:
        raise
    except ray.exceptions.RayError as error:
        raise _make_ray_error(error) from None


def _make_ray_error(cause: BaseException) -> RunError:
    return RunError(
        f"Ray could not finish a task: {cause} Progress is saved. Check the workers' memory and "
        "logs, then repeat the command."
    )


def _create_gauge(name: str, description: str) -> Any:
    job = {"job_id": ray.get_runtime_context().get_job_id()}
    return Gauge(name, description, tag_keys=tuple(job)).set_default_tags(job)


class RayBackend:
    """A backend on the connected cluster, with at most `task_limit` concurrent tasks."""

    def __init__(self, task_limit: int | None) -> None:
        self._task_limit = task_limit
        names = [name for name in os.environ if name.startswith(("AWS_", "SMOTEOPT_"))]
        self._environment = {name: os.environ[name] for name in names}
        context = ray.get_runtime_context()
        self._node_id, job_id = context.get_node_id(), context.get_job_id()
        self._pool_key = self._node_id, job_id, task_limit, *sorted(self._environment.items())
        self._drivers = _idle_drivers.pop(self._pool_key, [])
        self._is_busy = self._has_warned = False
        self._refresh_time = -math.inf
        self._refresh_cluster_resources()
        self._progress_gauge = _create_gauge("smoteopt_progress", "Completed fraction of the jobs")
        self._score_gauge = _create_gauge("smoteopt_best_score", "Best score of the first search")

    @property
    def description(self) -> dict[str, Any]:
        return {"backend": "ray", "workers": self._cpu_count, "ray": ray.__version__}

    def share[T](self, value: T) -> SharedReference[T]:
        # Put by the entry point, because an object dies with its owner.
        return _ObjectStoreReference(os.urandom(16), ray.put(value))

    def close(self) -> None:
        """Keep idle drivers for the program's next search, or kill drivers with unfinished jobs."""
        if self._is_busy:
            for driver in self._drivers:
                ray.kill(driver)
        else:
            _idle_drivers.clear()  # an actor exits when its last handle is released
            _idle_drivers[self._pool_key] = self._drivers

    def _refresh_cluster_resources(self) -> None:
        if time.monotonic() - self._refresh_time >= REFRESH_SECONDS:
            nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
            cpu_count = int(sum(node.get("CPU", 0) for node in nodes))
            self._cpu_count = max(1, min(cpu_count, self._task_limit or cpu_count))
            # A task that declared more than any node has would never be scheduled.
            memories = [node.get("memory", 0) for node in nodes if node.get("CPU")]
            self._max_task_bytes = int(max(memories, default=0))
            self._refresh_time = time.monotonic()

    def _select_driver(self, loads: Counter[Any]) -> Any:
        driver = min(self._drivers, key=loads.__getitem__, default=None)
        if driver is None or (loads[driver] >= JOBS_PER_DRIVER and not self._task_limit):
            # On the entry point's node, because drivers write to its file system.
            # Ray would restart one that it killed for memory without limit, so `run` replaces it.
            actor_class = ray.remote(Driver).options(
                num_cpus=0,  # it only waits; holding a CPU could starve its tasks
                max_concurrency=2 * (self._task_limit or 0) + JOBS_PER_DRIVER + 8,
                scheduling_strategy=NodeAffinitySchedulingStrategy(self._node_id, False),
            )
            driver = actor_class.remote(self._environment, self._task_limit)
            self._drivers.append(driver)
        return driver

    def run(
        self,
        jobs: Sequence[Job],
        on_progress: ProgressHandler | None = None,
        start_all: bool = False,
    ) -> Iterator[tuple[int, Any]]:
        pending = deque(enumerate(jobs))
        running: dict[Any, tuple[int, Any]] = {}
        loads: Counter[Any] = Counter()
        retry_counts: Counter[tuple[int, bool]] = Counter()
        polls: list[Any] = []
        poll_time = 0.0
        while pending or running:
            self._refresh_cluster_resources()
            # More jobs than CPUs hide the drivers' latency, and show the autoscaler a queue.
            capacity = len(jobs) if start_all else 2 * self._cpu_count + 2
            parallelism = math.ceil(self._cpu_count / min(capacity, len(running) + len(pending)))
            while pending and len(running) < capacity:
                index, job = pending.popleft()
                driver = self._select_driver(loads)
                loads[driver] += 1
                reference = driver.run.remote(index, job, parallelism, self._max_task_bytes)
                running[reference] = index, driver
            self._is_busy = True
            for reference in ray.wait(list(running), timeout=PROGRESS_SECONDS)[0]:
                index, driver = running.pop(reference)
                loads[driver] -= 1
                self._is_busy = bool(running)
                try:
                    result = _get_result(reference)
                except _DEAD_DRIVER_ERRORS as error:
                    self._discard_driver(driver, error, index, retry_counts)
                    pending.appendleft((index, jobs[index]))
                else:
                    yield index, result
            if time.monotonic() - poll_time >= PROGRESS_SECONDS and _is_all_ready(polls):
                latest = self._collect_progress(polls)
                reports = {index: latest[index] for index, _ in running.values() if index in latest}
                self._publish_metrics(reports, len(jobs) - len(pending) - len(running), len(jobs))
                if on_progress:
                    on_progress(reports)
                polls = [driver.get_progress.remote(parallelism) for driver in self._drivers]
                poll_time = time.monotonic()
        self._progress_gauge.set(1.0)

    def _discard_driver(
        self, driver: Any, error: Exception, index: int, retry_counts: Counter[tuple[int, bool]]
    ) -> None:
        """Drop the `driver` that died with `error`. Raise if job `index` has no retry left."""
        is_memory_kill = isinstance(error, ray.exceptions.OutOfMemoryError)
        is_first_report = driver in self._drivers  # each of its jobs reports the error
        if is_first_report:
            self._drivers.remove(driver)
            ray.kill(driver)  # it may be only unreachable, and must not write beside its successor
        retry_counts[index, is_memory_kill] += 1
        if retry_counts[index, False] > MAX_RETRIES:
            raise _make_ray_error(error) from None
        if retry_counts[index, True] > MAX_MEMORY_RETRIES:
            raise RunError(format_memory_error("the driver actor", error)) from None
        if is_memory_kill and is_first_report:
            self._warn_of_memory_kill()
            time.sleep(MEMORY_RETRY_DELAY_SECONDS)

    def _warn_of_memory_kill(self) -> None:
        if not self._has_warned:
            _logger.warning("Ray killed a process because its node is low on memory. Retrying.")
        self._has_warned = True

    def _collect_progress(self, polls: list[Any]) -> dict[int, Progress]:
        latest: dict[int, Progress] = {}
        for poll in polls:
            with suppress(*_DEAD_DRIVER_ERRORS):  # handled with the results of its jobs
                progress, has_memory_retry = _get_result(poll)
                latest |= progress
                if has_memory_retry:
                    self._warn_of_memory_kill()
        return latest

    def _publish_metrics(self, reports: dict[int, Progress], finished: int, total: int) -> None:
        partial = sum(report.generations_done / report.generations for report in reports.values())
        self._progress_gauge.set((finished + partial) / total)
        if reports and math.isfinite(best := reports[min(reports)].best):
            self._score_gauge.set(best)


def _is_all_ready(references: list[Any]) -> bool:
    return not references or not ray.wait(references, num_returns=len(references), timeout=0)[1]

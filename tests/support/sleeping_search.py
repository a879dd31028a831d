"""Searches whose objective only sleeps, so that one machine can simulate a large cluster."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from smoteopt_ray.optimizers.sapso import SAPSO
from smoteopt_ray.search.checkpoints import Checkpoints
from smoteopt_ray.search.loop import run_search
from smoteopt_ray.search.objective import EvaluationResult
from smoteopt_ray.search.workers import Workers
from smoteopt_ray.space import Real, Space
from smoteopt_ray.storage import Directory
from tests.support.local_cluster import wait_for


@dataclass(frozen=True)
class SleepingSearch:
    """A job that returns its evaluation count.

    It runs `generations` of `particles`, sleeps for `sleep_seconds` per evaluation, and writes
    checkpoints to `directory`.
    """

    directory: Path | str
    sleep_seconds: float
    generations: int
    particles: int = 16
    log: Path | None = None  # receives the node ID of each evaluation

    def _evaluate(self, candidate: np.ndarray) -> EvaluationResult:
        time.sleep(self.sleep_seconds)
        if self.log:
            import ray

            with self.log.open("a") as log:
                print(ray.get_runtime_context().get_node_id(), file=log)
        return EvaluationResult(-float(np.square(candidate).sum()))

    def __call__(self, workers: Workers) -> int:
        space = Space({f"x{index}": Real(-1, 1) for index in range(7)})
        optimizer = SAPSO(space, self.particles, self.generations)
        checkpoints = Checkpoints(Directory.from_location(self.directory), {})
        return len(run_search(optimizer, self._evaluate, workers, 0, checkpoints))


def sleep_in_task(task_context, seconds):
    """Sleep for `seconds`, and return the worker's process ID. `task_context` is unused."""
    time.sleep(seconds)
    return os.getpid()


def start_workers(cpu_count, workers):
    """A job that returns when `cpu_count` worker processes of `workers` have run its tasks."""

    def has_all_workers():
        tasks = workers.map(sleep_in_task, "", [(2,)] * cpu_count)
        return len({task.value for task in tasks}) == cpu_count

    wait_for(has_all_workers, timeout=600)

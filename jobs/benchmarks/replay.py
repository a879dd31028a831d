"""Record the tasks of a real run, and replay them as sleeps under its real drivers."""

import math
import threading
from collections import defaultdict, deque
from dataclasses import dataclass, field

from joblib import Parallel, delayed

from smoteopt_ray.runs.preparation import PreparedRun
from smoteopt_ray.runs.problems import make_problem
from smoteopt_ray.runs.request import Request
from smoteopt_ray.runs.settings import Settings
from smoteopt_ray.search.job import SearchJob
from smoteopt_ray.search.workers import LocalReference, run_timed
from smoteopt_ray.thread_limits import limit_blas_threads
from tests.support.sleeping_search import sleep_in_task

BUDGET = 8


def _get_call_key(function, arguments):
    """Calls of `map` with one key have a fixed order, although the fits of stages overlap."""
    return function.__name__, arguments[0][0][0] if function.__name__ == "_fit_fold" else None


@dataclass
class RecordingWorkers:
    """Runs a job's tasks one at a time, grouped as for `parallelism` workers."""

    parallelism: int
    task_seconds: float = 0.02
    calls: dict = field(default_factory=lambda: defaultdict(list))  # the results of each `map`
    lock: threading.Lock = field(default_factory=threading.Lock)

    def map(self, function, task_context, arguments):
        with self.lock:
            results = [run_timed(function, task_context, *item) for item in arguments]
        self.calls[_get_call_key(function, arguments)].append(results)
        return results

    def report(self, progress):
        pass


class _ReplayingWorkers:
    """Returns the results that `replay` recorded, after sleeping on `workers` for their times."""

    def __init__(self, workers, replay):
        self._workers, self._time_scale, self.report = workers, replay.time_scale, workers.report
        self._calls = {key: deque(calls) for key, calls in replay.calls.items()}
        self.parallelism, self.task_seconds = replay.parallelism, workers.task_seconds

    def map(self, function, task_context, arguments):
        results = self._calls[_get_call_key(function, arguments)].popleft()
        assert len(results) == len(arguments), "the replay differs from the recording"
        durations = [(self._time_scale * result.cpu_seconds,) for result in results]
        self._workers.map(sleep_in_task, "", durations)
        return results


@dataclass
class ReplayJob:
    """Runs `job`, whose tasks sleep for `time_scale` times their CPU time in `calls`."""

    job: SearchJob
    calls: dict
    parallelism: int
    time_scale: float = 1.0

    def count_seconds(self):
        """Return the total recorded CPU time of the tasks."""
        tasks = (task for calls in self.calls.values() for call in calls for task in call)
        return sum(task.cpu_seconds for task in tasks)

    def __call__(self, workers):
        self.job(_ReplayingWorkers(workers, self))


def _record_search(settings, dataset, train, name, parallelism):
    def create_job():
        problem = make_problem(settings, LocalReference(dataset), train, name)
        return SearchJob(problem.create_optimizer(), problem, problem.seed, finalize=_discard_model)

    create_job()(workers := RecordingWorkers(parallelism))
    return ReplayJob(create_job(), dict(workers.calls), parallelism)


def _discard_model(problem, history):
    """A search fits its model only if it has a `finalize`."""


def record_run(source, cpu_count):
    """Return a `ReplayJob` for each search in the run of `source` on `cpu_count` workers."""
    settings = Settings(preset="auto", budget=BUDGET)
    run = PreparedRun.prepare(Request(source, settings))
    parallelism = math.ceil(cpu_count / len(run.plan.splits))
    with limit_blas_threads():
        return Parallel(-1, prefer="threads")(
            delayed(_record_search)(settings, run.dataset, train, name, parallelism)
            for name, (train, _) in run.plan.splits.items()
        )

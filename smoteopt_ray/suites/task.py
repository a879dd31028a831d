"""One method on one fold with one seed, as a job for a backend."""

import importlib
import json
import math
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple, cast

from smoteopt_ray.data.dataset import Dataset
from smoteopt_ray.data.folds import Split
from smoteopt_ray.errors import InputError, StorageError, WorkerCrashError
from smoteopt_ray.kernels.load_timer import get_load_time, measure_load_time
from smoteopt_ray.metrics.registry import parse_metric
from smoteopt_ray.metrics.scoring import compute_all_metrics
from smoteopt_ray.models.classifiers import import_factory
from smoteopt_ray.models.ensemble import Predictions
from smoteopt_ray.models.registry import load_classifier
from smoteopt_ray.persistence.suite_schemas import CellRecord
from smoteopt_ray.runs.settings import Settings
from smoteopt_ray.search.checkpoints import Checkpoints
from smoteopt_ray.search.history import Generation, History
from smoteopt_ray.search.job import SearchJob
from smoteopt_ray.search.objective import describe_error
from smoteopt_ray.search.problem import Problem
from smoteopt_ray.search.workers import Progress, SharedReference, TimedResult, Workers, run_timed
from smoteopt_ray.seeds import derive_seed
from smoteopt_ray.storage import Directory
from smoteopt_ray.suites.collection import SuiteDataset
from smoteopt_ray.suites.methods import Method
from smoteopt_ray.suites.records import CellKey, save_record

CHECKPOINTS = "checkpoints"
SINGLE_TASK_SECONDS = 1.0  # a search that ends within this is one task, and writes no checkpoint
CUSTOM_CODE_RETRIES = 2  # custom code that crashes its worker will probably crash the next one
MAX_ERROR_LENGTH = 1_000
_import_lock = threading.Lock()

type _Scores = dict[str, Any]  # the keys of a `CellRecord` that a worker computes


class DatasetReference(NamedTuple):
    """A `SharedReference` to the `Dataset` inside the shared `suite_dataset`."""

    suite_dataset: SharedReference[SuiteDataset]

    def get(self) -> Dataset:
        return self.suite_dataset.get().dataset


@dataclass(frozen=True, eq=False)
class BenchmarkTask:
    """A job that computes one cell and saves its record.

    Attributes
    ----------
    key : identifies the cell.
    method, suite_dataset, settings : the method to run, its data set and the suite's settings.
    directory : the suite's output directory.
    """

    key: CellKey
    method: Method
    suite_dataset: SharedReference[SuiteDataset]
    settings: Settings
    directory: Directory

    @property
    def seed(self) -> int:
        """The seed of the method in this cell."""
        key = self.key
        return derive_seed(key.seed, "cell", key.dataset, key.fold, self.method.spec)

    def __call__(self, workers: Workers) -> CellRecord:
        suite_dataset = self.suite_dataset.get()
        split = suite_dataset.make_splits(self.key.seed)[self.key.fold - 1]
        checkpoint_directory = self.directory / CHECKPOINTS / self.key.stem
        data, problem = DatasetReference(self.suite_dataset), None
        try:
            problem = self.method.create_problem(data, split, self.settings, self.seed)
            task_bytes = getattr(problem, "task_bytes", 2 * suite_dataset.dataset.values.nbytes)
            context = _TaskContext(self, problem, task_bytes)
            if problem:
                result = _run_search(workers, context, split, checkpoint_directory)
            else:
                result = _run_single_task(workers, context, _score_baseline, split)
        except (InputError, WorkerCrashError, _MethodError) as error:
            result = {"error": str(error)[:MAX_ERROR_LENGTH].encode(errors="replace").decode()}
        note = " ".join([*suite_dataset.fold_notes, *result.pop("notes", ())]) or None
        record = cast(CellRecord, {**self.key.to_json(), "error": None, "note": note, **result})
        save_record(self.directory, record)
        if problem and checkpoint_directory.list_names():
            checkpoint_directory.delete_all()
        return record


class _MethodError(Exception):
    """An exception of a method, as distinct from those of storage and the cluster."""


@dataclass(frozen=True, eq=False)
class _TaskContext:
    """What a worker caches between the tasks of a cell. Backends read the last three attributes."""

    cell: BenchmarkTask
    problem: Any  # None for a method without a search
    task_bytes: int
    single_use: bool = False

    @property
    def task_retries(self) -> int | None:
        is_custom = self.cell.method.is_custom or self.cell.settings.has_custom_classifier
        return CUSTOM_CODE_RETRIES if is_custom else None


class _ErrorCapturingWorkers:
    """`Workers` for the problem of `context`, on which an exception becomes a `_MethodError`."""

    def __init__(self, workers: Workers, context: _TaskContext) -> None:
        self._workers, self._context, self.task_seconds = workers, context, workers.task_seconds

    @property
    def parallelism(self) -> int:
        return self._workers.parallelism

    def report(self, progress: Progress) -> None:
        self._workers.report(progress)

    def map(
        self, function: Callable[..., Any], task_context: Any, arguments: Sequence[tuple[Any, ...]]
    ) -> list[TimedResult]:
        calls = [(function, *call_arguments) for call_arguments in arguments]
        results = self._workers.map(_call_with_error_capture, self._context, calls)
        for result in results:
            if isinstance(result.value, _MethodError):
                raise result.value
        return results


def _run_single_task(
    workers: Workers, context: _TaskContext, function: Callable[..., Any], split: Split
) -> Any:
    """Return `function(problem, cell, split)`, from a worker that does not cache `context`."""
    capturing = _ErrorCapturingWorkers(workers, replace(context, single_use=True))
    return capturing.map(function, context.problem, [(context.cell, split)])[0].value


def _call_with_error_capture(
    context: _TaskContext, function: Callable[..., Any], *arguments: Any
) -> Any:
    cell = context.cell
    try:
        with measure_load_time(), _import_lock:
            _import_modules(cell.method, cell.settings.classifier, context.problem is not None)
        return function(context.problem, *arguments)
    except (Exception, SystemExit) as error:
        if isinstance(error, StorageError) or type(error).__module__ == "ray.exceptions":
            raise
        return _MethodError(describe_error(error))


@cache
def _import_modules(method: Method, classifier: str, is_search: bool) -> None:
    if not is_search:
        importlib.import_module("smoteopt_ray.suites.fitting")
    load_classifier(classifier)
    if method.is_custom:
        import_factory(method.spec)


def _score_predictions(
    cell: BenchmarkTask, split: Split, predictions: Predictions, cpu_seconds: float
) -> _Scores:
    y_true = cell.suite_dataset.get().dataset.y[split[1]]
    metrics = compute_all_metrics(y_true, *predictions, parse_metric(cell.settings.metric))
    return {**metrics, "cpu_seconds": cpu_seconds}


def _score_baseline(_problem: None, cell: BenchmarkTask, split: Split) -> _Scores:
    from smoteopt_ray.suites.fitting import BaselineFit  # drivers do not load scikit-learn

    fit = BaselineFit(cell.suite_dataset.get().dataset, split, cell.settings, cell.seed)
    timed = run_timed(fit.predict, cell.method.spec)
    return _score_predictions(cell, split, timed.value, timed.cpu_seconds) | {"notes": fit.notes}


def _finalize_search(cell: BenchmarkTask, split: Split, problem: Any, history: History) -> _Scores:
    X_test = cell.suite_dataset.get().dataset.values[split[1]]
    timed = run_timed(lambda: problem.fit_model(history).predict(X_test))
    summary, first_generations = problem.summarize(history), dict[float | None, int]()
    for statistics in history.summaries:
        first_generations.setdefault(statistics["best"], statistics["generation"])
    search = {
        **{name: summary[name] for name in ("best_params", "search_score", "notes")},
        "evaluations": len(history),
        "improvements": [[generation, best] for best, generation in first_generations.items()],
    }
    scores = _score_predictions(cell, split, timed.value, history.cpu_seconds + timed.cpu_seconds)
    return {**scores, "search": json.dumps(search)}


def _create_job(problem: Problem, cell: BenchmarkTask, split: Split, checkpoints: Any) -> SearchJob:
    finalize = partial(_finalize_search, cell, split)
    optimizer = problem.create_optimizer()
    return SearchJob(optimizer, problem, problem.seed, checkpoints, finalize=finalize)


def _run_search(
    workers: Workers, context: _TaskContext, split: Split, directory: Directory
) -> _Scores:
    problem = context.problem
    checkpoints = Checkpoints(directory, {"seed": problem.seed, "layout": problem.layout})
    # With idle workers, even generation 0 is evaluated in parallel.
    if workers.parallelism == 1 and not directory.list_names():
        result = _run_single_task(workers, context, _run_search_in_task, split)
        if not isinstance(result, _TaskTimeout):
            return result
        generations, states = result.args
        for count, state in enumerate(states, 1):
            checkpoints.save(generations[:count], state)
    job = _create_job(problem, context.cell, split, checkpoints)
    return job(_ErrorCapturingWorkers(workers, context)).output


class _TaskTimeout(Exception):
    """Its `args` are the finished generations, and the optimizer's state after each."""


class _InTaskExecutor:
    """The `Workers` and the in-memory checkpoints of a search that runs inside one task."""

    parallelism, task_seconds = 1, math.inf

    def __init__(self) -> None:
        self._states: list[Any] = []
        self._deadline = time.monotonic() - get_load_time()[0] + SINGLE_TASK_SECONDS

    def map(
        self, function: Callable[..., Any], task_context: Any, arguments: Sequence[tuple[Any, ...]]
    ) -> list[TimedResult]:
        return [run_timed(function, task_context, *call_arguments) for call_arguments in arguments]

    def report(self, progress: Progress) -> None:
        """Discard `progress`: the task is too short to display it."""

    def load(self, state_type: type) -> tuple[list[Generation], Any]:
        return [], None

    def save(self, generations: list[Generation], state: Any) -> None:
        self._states.append(state)
        if time.monotonic() - get_load_time()[0] > self._deadline:
            raise _TaskTimeout(generations, self._states)


def _run_search_in_task(problem: Problem, cell: BenchmarkTask, split: Split) -> Any:
    """Return the cell's scores, or a `_TaskTimeout` after `SINGLE_TASK_SECONDS`."""
    executor = _InTaskExecutor()
    try:
        return _create_job(problem, cell, split, executor)(executor).output
    except _TaskTimeout as timeout:
        return timeout.with_traceback(None)

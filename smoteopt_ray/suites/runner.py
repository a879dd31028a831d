"""Run the cells that a directory lacks, longest first."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import dataclass
from typing import Any

from smoteopt_ray.errors import InputError
from smoteopt_ray.runs.outputs import describe_environment
from smoteopt_ray.runs.searches import ProgressCallback
from smoteopt_ray.runs.settings import Settings
from smoteopt_ray.search.workers import Backend, Progress
from smoteopt_ray.storage import Directory
from smoteopt_ray.suites.collection import SuiteDataset
from smoteopt_ray.suites.methods import Method
from smoteopt_ray.suites.records import CellKey, CellStore
from smoteopt_ray.suites.task import CHECKPOINTS, BenchmarkTask

MAX_CELLS = 1_000_000
_FIXED_COST = 300  # of any cell, in rows


@dataclass(frozen=True)
class Session:
    """How one invocation runs. Nothing here changes a result.

    `open_backend` is called only if cells are pending. `on_progress` receives the completed
    fraction and a message. Unfinished cells are abandoned at `deadline`.
    """

    open_backend: Callable[[], AbstractContextManager[Backend]]
    on_progress: ProgressCallback | None = None
    deadline: float = math.inf  # by `time.time()`


@dataclass(frozen=True, eq=False)
class Grid:
    """The cells of a suite: all `methods` on all folds of all `suite_datasets`, with all `seeds`.

    `settings` are common to them.
    """

    suite_datasets: Mapping[str, SuiteDataset]
    methods: Mapping[str, Method]
    seeds: Sequence[int]
    settings: Settings

    def list_cells(self) -> list[CellKey]:
        """Return the key of every cell."""
        cells: list[CellKey] = []
        for name, suite_dataset in self.suite_datasets.items():
            for seed in self.seeds:
                folds = range(1, len(suite_dataset.make_splits(seed)) + 1)
                cells += (CellKey(name, m, fold, seed) for fold in folds for m in self.methods)
                if len(cells) > MAX_CELLS:
                    raise InputError(
                        f"A suite holds at most {MAX_CELLS:,} cells. Use fewer --seeds, or "
                        "divide the data sets between directories."
                    )
        return cells

    def estimate_cost(self, key: CellKey) -> float:
        """Return the relative running time of the cell `key`."""
        rows, columns = self.suite_datasets[key.dataset].dataset.values.shape
        return self.methods[key.method].relative_cost * (_FIXED_COST + rows) * (1 + columns / 50)


class _DeadlineExceeded(Exception):
    """Ends the backend's run from its progress handler."""


class _ProgressTracker:
    """Reports the completed fraction of this invocation's estimated cost."""

    def __init__(self, costs: list[float], planned: int, session: Session) -> None:
        self._costs, self._total_cost, self._planned_count = costs, sum(costs), planned
        self._session, self._finished = session, set[int]()
        self._finished_cost, self._failed_count = 0.0, 0

    def mark_finished(self, index: int, failed: bool) -> None:
        self._finished.add(index)
        self._finished_cost += self._costs[index]
        self._failed_count += failed

    def report_progress(self, running: dict[int, Progress]) -> None:
        if time.time() >= self._session.deadline:
            raise _DeadlineExceeded
        running_cost = sum(
            self._costs[index] * report.generations_done / report.generations
            for index, report in running.items()
            if index not in self._finished
        )
        done_count = self._planned_count - len(self._costs) + len(self._finished)
        failed = f", {self._failed_count:,} failed" if self._failed_count else ""
        if on_progress := self._session.on_progress:
            fraction = (self._finished_cost + running_cost) / self._total_cost
            on_progress(fraction, f"{done_count:,}/{self._planned_count:,} cells{failed}")


def run_cells(
    grid: Grid, planned: list[CellKey], directory: Directory, records: CellStore, session: Session
) -> dict[str, Any]:
    """Run the cells that have not succeeded, and return a description of the environment.

    Parameters
    ----------
    grid, planned : the suite, and the keys of the cells to complete.
    directory, records : the output directory, and the cells stored in it.
    session : the backend, the progress callback and the deadline.
    """
    pending = [key for key in planned if not records.has_succeeded(key)]
    pending.sort(key=grid.estimate_cost, reverse=True)
    records.merge()
    environment: dict[str, Any] = {}
    if pending and time.time() < session.deadline:
        tracker = _ProgressTracker(list(map(grid.estimate_cost, pending)), len(planned), session)
        try:
            with session.open_backend() as backend, suppress(_DeadlineExceeded):
                environment = describe_environment(backend)
                names = {key.dataset for key in pending}
                shared = {name: backend.share(grid.suite_datasets[name]) for name in names}
                cells = [
                    BenchmarkTask(
                        key, grid.methods[key.method], shared[key.dataset], grid.settings, directory
                    )
                    for key in pending
                ]
                results: Any = backend.run(cells, tracker.report_progress)
                with closing(results):
                    for index, record in results:
                        records.add(record)
                        tracker.mark_finished(index, record["error"] is not None)
        except KeyboardInterrupt:
            records.merge()
            raise
        records.merge()
    if all(key in records.by_key for key in planned):  # a killed process can leave checkpoints
        (directory / CHECKPOINTS).delete_all()
    return environment

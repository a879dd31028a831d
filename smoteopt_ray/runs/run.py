"""Execute one run: search concurrently, assess and save."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

import numpy as np

from smoteopt_ray.errors import InputError
from smoteopt_ray.options import UNLIMITED
from smoteopt_ray.persistence import run_directory
from smoteopt_ray.persistence.results import restore_saved_threshold
from smoteopt_ray.persistence.run_directory import FINAL, MANIFEST_FILE
from smoteopt_ray.persistence.schemas import RunManifest, RunResult
from smoteopt_ray.runs import continuation
from smoteopt_ray.runs.outputs import create_outputs, write_outputs, write_selected_rows
from smoteopt_ray.runs.preparation import PreparedRun
from smoteopt_ray.runs.searches import ProgressCallback, run_searches
from smoteopt_ray.search.checkpoints import require_same_identity
from smoteopt_ray.search.loop import SearchLimit
from smoteopt_ray.search.workers import Backend
from smoteopt_ray.selection.problem import InstanceSelectionProblem
from smoteopt_ray.storage import Directory


class Run(PreparedRun):
    """A prepared run that can be executed."""

    def execute(
        self,
        directory: Directory,
        open_backend: Callable[[], AbstractContextManager[Backend]],
        on_progress: ProgressCallback | None = None,
        time_limit: float | None = None,
        start_time: float | None = None,
    ) -> RunResult:
        """Start or continue the run, and return its result.

        Parameters
        ----------
        directory : the output directory.
        open_backend : called only if there is work to do.
        on_progress : receives progress updates.
        time_limit : the seconds after which the searches stop.
        start_time : the Unix time from which the time limit counts; None for now.
        """
        start_time = start_time or time.time()
        verify_manifest = partial(continuation.require_resumable, self, directory)
        if self.request.settings.budget == UNLIMITED and not directory.exists(MANIFEST_FILE):
            _require_time_limit(time_limit)
        with run_directory.open_run_directory(directory, "run", verify_manifest) as stored:
            restore_saved_threshold(directory)
            run = continuation.inherit_budget(self, stored)
            is_unlimited = run.request.settings.budget == UNLIMITED
            result = stored and continuation.find_reusable_result(run, directory, stored)
            if result and not (is_unlimited and time_limit):
                return result
            if is_unlimited:
                _require_time_limit(time_limit)
            limit = SearchLimit.from_seconds(start_time, time_limit)
            return run._search(directory, stored, open_backend, on_progress, limit, start_time)

    def _search(
        self,
        directory: Directory,
        stored: RunManifest | None,
        open_backend: Callable[[], AbstractContextManager[Backend]],
        on_progress: ProgressCallback | None,
        limit: SearchLimit,
        start_time: float,
    ) -> RunResult:
        final = self.final_problem
        continuation.require_no_smaller_budget(
            self, directory, final.create_optimizer().generations
        )
        continuation.copy_edited_selection(directory)
        checkpoints = continuation.choose_checkpoints(self, directory, stored)
        run_directory.write_manifest(
            directory,
            "run",
            previous=stored,
            obsolete_files=continuation.list_obsolete_files(self, stored),
            **self.describe(checkpoints),
        )
        open_checkpoints = partial(run_directory.open_checkpoints, directory, checkpoints)
        with open_backend() as backend:
            outcomes = run_searches(self, backend, open_checkpoints, limit, on_progress)
            outputs = create_outputs(self, outcomes, backend, start_time)
        if earlier := continuation.find_better_result(directory, stored, outputs.result):
            return earlier
        # The result of an earlier, shorter search must not describe the new model.
        directory.delete(run_directory.RESULT_FILE)
        if isinstance(final, InstanceSelectionProblem):
            self._write_selected(directory, final.get_selected_rows(outputs.histories[FINAL]))
        return write_outputs(directory, outputs)

    def _write_selected(self, directory: Directory, selected_rows: np.ndarray) -> None:
        # Columns that are not features come from the file, which may have changed meanwhile.
        current = PreparedRun.prepare(self.request)
        require_same_identity(self.identity, current.identity, directory)
        selected = current.dataset.take(self.training_rows[selected_rows])
        write_selected_rows(directory, self.request, selected)


def _require_time_limit(time_limit: float | None) -> None:
    if time_limit is None:
        raise InputError(f"--budget {UNLIMITED} never ends by itself. Give --time-limit too.")

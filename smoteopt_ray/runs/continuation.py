"""Decide whether a stored run is the requested one, and whether its scores are still valid."""

import logging
import re
from contextlib import suppress
from dataclasses import replace

import numpy as np

from smoteopt_ray.checksums import compute_checksum
from smoteopt_ray.data.dataset import Dataset
from smoteopt_ray.data.options import ReadOptions, format_list
from smoteopt_ray.errors import InputError
from smoteopt_ray.persistence import migration
from smoteopt_ray.persistence.integrity import find_damaged_file
from smoteopt_ray.persistence.results import is_extending, read_output, read_result_file
from smoteopt_ray.persistence.run_directory import (
    FINAL,
    RESULT_FILE,
    SELECTED_FILE,
    read_run_manifest,
)
from smoteopt_ray.persistence.schemas import CheckpointsRecord, RunManifest, RunResult
from smoteopt_ray.runs.preparation import PreparedRun
from smoteopt_ray.runs.problems import get_method_version
from smoteopt_ray.runs.request import Request, read_data
from smoteopt_ray.search.checkpoints import require_same_identity
from smoteopt_ray.search.presets import SINGLE_CLASSIFIER_PRESET
from smoteopt_ray.seeds import derive_seed
from smoteopt_ray.source_code import list_changed_modules
from smoteopt_ray.storage import Directory

_log = logging.getLogger("smoteopt")


def read_format_1_data(request: Request, stored: RunManifest) -> Dataset:
    """Read the data of `request` as the format-1 run with the manifest `stored` read it."""

    def load(options: ReadOptions) -> Dataset:
        return read_data(replace(request, read_options=options))[1]

    return load(migration.find_format_1_options(load, request.read_options, stored["notes"]))


def require_same_request(run: PreparedRun, directory: Directory, stored: RunManifest) -> None:
    """Raise InputError unless `stored`, in `directory`, has the data and settings of `run`."""
    identity = dict(run.identity)
    if stored["format"] == 1:
        del identity["auto_groups"]
        if identity["fingerprint"] != stored["identity"].get("fingerprint"):
            with suppress(InputError):
                dataset = read_format_1_data(run.request, stored)
                dataset = migration.convert_to_format_1_labels(dataset)
                identity["fingerprint"] = dataset.compute_fingerprint()
    require_same_identity(stored["identity"], identity, directory)


def require_resumable(run: PreparedRun, directory: Directory, stored: RunManifest) -> None:
    """Raise InputError unless `stored`, in `directory`, has the request and code of `run`."""
    require_same_request(run, directory, stored)
    if changed := list_changed_modules(stored["code"], run.code_hashes):
        raise InputError(
            f"{directory} holds results of other code: the module {format_list(changed)} of "
            f"--classifier {run.request.settings.classifier} has changed. Nothing was changed. "
            "Restore the module, or give --out a new directory."
        )


def _describe_changes(run: PreparedRun, stored: RunManifest) -> str:
    """Return why the scores of `stored` do not compare with those of `run`, or an empty string."""
    settings, is_format_1 = run.request.settings, stored["format"] == 1
    train, test = run.training_rows, run.plan.splits[FINAL][1]
    version = get_method_version(settings)
    changes = {
        f"its method was version {stored['version']} and is now version {version}": (
            stored["version"] != version
        ),
        "its rows are now read or grouped differently": (
            stored["identity"]["fingerprint"] != run.identity["fingerprint"]
        ),
        "missing cells now reach the model": (
            is_format_1 and settings.method == "select" and np.isnan(run.dataset.values).any()
        ),
        "copies of training rows are now left out of the test score": (
            is_format_1 and test is not None and len(train) + len(test) < len(run.dataset)
        ),
        "the code of its classifier was not recorded": is_format_1 and bool(run.code_hashes),
    }
    return "; ".join(change for change, applies in changes.items() if applies)


def find_reusable_result(
    run: PreparedRun, directory: Directory, stored: RunManifest
) -> RunResult | None:
    """Return the finished result in `directory` if `stored` has the source rows of `run`."""
    result, budget = read_result_file(directory), run.request.settings.budget
    if not result or result["status"] != "finished" or is_extending(result, budget):
        return None
    changes = _describe_changes(run, stored)
    # Another version's checkpoints cannot be rebuilt, and are no reason to replace its model.
    if path := find_damaged_file(
        directory, stored, result, [migration.CHECKPOINTS] * bool(changes)
    ):
        _log.warning(f"{path} is missing, damaged or edited. Rebuilding it.")
        return None
    if changes:
        _log.warning(
            f"{directory} was finished by an earlier version, and is shown as stored. A search "
            f"today would differ: {changes}. For one, give --out a new directory."
        )
        return result
    if stored["format"] > 1:
        return result if stored.get("source_digest") == run.source_digest else None
    changed_notes = {*stored["notes"]} ^ {*run.dataset.notes}
    return None if any("with no label" in note for note in changed_notes) else result


def find_better_result(
    directory: Directory, stored: RunManifest | None, result: RunResult
) -> RunResult | None:
    """Return the result of `stored` in `directory` if it searched beyond `result`."""
    earlier = read_result_file(directory)
    if not (stored and earlier):
        return None
    old, new = ((item["evaluations"], item["status"] == "finished") for item in (earlier, result))
    if old <= new:
        return None
    if find_damaged_file(directory, stored, earlier, [migration.CHECKPOINTS]):
        return None
    _log.warning("The time limit left no time to improve on the stored model, so that one stays.")
    return earlier


def copy_edited_selection(directory: Directory) -> None:
    """Keep a copy of the selected rows in `directory` if they are not as they were written."""
    result = read_result_file(directory)
    if result and directory.exists(SELECTED_FILE):
        content = directory.read(SELECTED_FILE)
        if read_output(directory, result, SELECTED_FILE) is None:
            directory.write(name := f"edited-{compute_checksum(content)}.csv", content)
            _log.warning(f"Copied the changed {SELECTED_FILE} to {directory.get_path(name)}.")


def inherit_budget[R: PreparedRun](run: R, stored: RunManifest | None) -> R:
    """Return `run` with the budget of the manifest `stored`, unless it has its own."""
    if not stored or run.request.settings.budget is not None:
        return run
    settings = replace(run.request.settings, budget=stored["request"]["settings"].get("budget"))
    return replace(run, request=replace(run.request, settings=settings))


def require_no_smaller_budget(run: PreparedRun, directory: Directory, generations: int) -> None:
    """Raise InputError if `run`, of `generations`, would replace a longer search in `directory`."""
    result, budget = read_result_file(directory), run.request.settings.budget
    if result and is_extending(result, budget) and result["generations"] > generations:
        raise InputError(
            f"{directory} holds the model of a larger budget than {budget}. Nothing was changed. "
            "Raise --budget, or give --out a new directory."
        )


def choose_checkpoints(
    run: PreparedRun, directory: Directory, stored: RunManifest | None
) -> CheckpointsRecord:
    """Return the checkpoints for `run` in `directory`: those of `stored` if still valid."""
    if stored is None:
        return {"directory": migration.CHECKPOINTS, "identity": run.identity}
    record = stored["checkpoints"]
    if changes := _describe_changes(run, stored):
        record = migration.archive_results(directory, stored, run.identity)
        _log.warning(
            f"The scores in {directory} are from an earlier version: {changes}. Searching again. "
            "Nothing is deleted: the earlier results are copied to a `superseded` directory there."
        )
    return record


def list_obsolete_files(run: PreparedRun, stored: RunManifest | None) -> list[str]:
    """Return the files of the manifest `stored` that do not match the manifest of `run`."""
    is_changed = stored and (
        _describe_changes(run, stored) or stored.get("source_digest") != run.source_digest
    )
    return [RESULT_FILE] if is_changed else []


def find_default_run[R: PreparedRun](run: R, is_preset_omitted: bool) -> tuple[R, Directory]:
    """Return `run` and the directory derived from its identity, so that a repeat resumes it.

    Format 1 hashed another identity. If `is_preset_omitted` and a directory so named holds the
    same request under format 1's default preset, that run is returned.
    """
    stem = "".join(c if c.isalnum() or c in "-_" else "_" for c in run.dataset.name)[:80]
    parent = Directory.from_location("runs")

    def format_name(identity: object) -> str:
        return f"{stem}-{derive_seed(0, repr(identity)):08x}"

    default_name, names = format_name(run.identity), parent.list_names()
    for name in [] if default_name in names else names:
        if not re.fullmatch(rf"{re.escape(stem)}-[0-9a-f]{{8}}", name):
            continue
        with suppress(InputError):
            stored, candidate = read_run_manifest(parent / name), run
            if stored["format"] > 1 and name == format_name(stored["identity"]):
                continue  # another request of the current format
            if is_preset_omitted and stored["identity"]["preset"] == SINGLE_CLASSIFIER_PRESET:
                settings = replace(run.request.settings, preset=SINGLE_CLASSIFIER_PRESET)
                candidate = run.prepare(replace(run.request, settings=settings), stored)
            require_same_request(candidate, parent / name, stored)
            return candidate, parent / name
    return run, parent / default_name

"""A run's result, the output files that it has checksums of, and its saved threshold."""

import json
import logging
from collections.abc import Mapping
from contextlib import suppress

import msgspec
import pyarrow as pa

from smoteopt_ray.arrow_tables import DAMAGED_TABLE_ERRORS, parse_table
from smoteopt_ray.checksums import compute_checksum, compute_json_checksum
from smoteopt_ray.errors import InputError, format_resume_command
from smoteopt_ray.persistence import schemas
from smoteopt_ray.persistence.run_directory import (
    HELD_OUT_FILE,
    HISTORY_FILE,
    RESULT_FILE,
    SELECTED_FILE,
    THRESHOLD_FILE,
)
from smoteopt_ray.seeds import derive_seed
from smoteopt_ray.storage import Directory

_REQUIRED_COLUMNS = {HELD_OUT_FILE: {"truth", "score"}, HISTORY_FILE: {"search", "generation"}}
_logger = logging.getLogger("smoteopt")


def make_damage_error(directory: Directory, path: str) -> InputError:
    """Return the error for the file at `path`, which `resume` can rebuild in `directory`."""
    return InputError(
        f"{path} is missing, damaged or edited. Rebuild it: {format_resume_command(directory)}"
    )


def _compute_result_checksum(result: schemas.RunResult) -> str:
    environment = {key: value for key, value in result["environment"].items() if key != "checksum"}
    return compute_json_checksum({**result, "environment": environment})


def read_result_file(directory: Directory) -> schemas.RunResult | None:
    """Return the result in `directory`, or None if that file alone is missing or damaged."""
    try:
        content = directory.read(RESULT_FILE)
    except FileNotFoundError:
        return None
    with suppress(ValueError, msgspec.ValidationError):
        msgspec.convert(result := json.loads(content), schemas.RunResult)
        environment = result["environment"]
        if environment.keys().isdisjoint(("checksum", "file_checksums")):  # an earlier version's
            return result
        if environment.get("checksum") == _compute_result_checksum(result):
            return result
    return None


def read_output(directory: Directory, result: schemas.RunResult, name: str) -> bytes | None:
    """Return the output file `name` in `directory`, or None unless it is the one of `result`."""
    try:
        content = directory.read(name)
    except FileNotFoundError:
        return None
    expected = result["environment"].get("file_checksums", {}).get(name)
    return content if expected in (None, compute_checksum(content)) else None


def read_output_table(
    directory: Directory, result: schemas.RunResult, name: str
) -> pa.Table | None:
    """Return the output table `name` of `result` in `directory`, or None if it is unusable."""
    if (content := read_output(directory, result, name)) is not None:
        with suppress(*DAMAGED_TABLE_ERRORS):
            table = parse_table(content)
            return table if _REQUIRED_COLUMNS[name] <= set(table.column_names) else None
    return None


def read_result(directory: Directory) -> schemas.RunResult | None:
    """Return the result in `directory`, or None if it is missing or damaged.

    A damaged result or held-out table is no error, because `resume` rebuilds both from checkpoints.
    """
    result = read_result_file(directory)
    if result and result["held_out"] and directory.exists(HELD_OUT_FILE):
        return None if read_output_table(directory, result, HELD_OUT_FILE) is None else result
    return result


def require_result(directory: Directory) -> schemas.RunResult:
    """Return the result in `directory`, or raise InputError that says how to get one."""
    if result := read_result(directory):
        return result
    if directory.exists(RESULT_FILE):
        name = HELD_OUT_FILE if read_result_file(directory) else RESULT_FILE
        raise make_damage_error(directory, directory.get_path(name))
    raise InputError(
        f"{directory} has no result yet: {RESULT_FILE} is missing. Finish it first: "
        f"{format_resume_command(directory)}"
    )


def write_output_files(
    directory: Directory, files: Mapping[str, bytes], result: schemas.RunResult
) -> None:
    """Write `files`, by name, to `directory`, and then `result` with their checksums."""
    for name, content in files.items():
        directory.write(name, content)
    if "selection" in result:
        files = {**files, SELECTED_FILE: directory.read(SELECTED_FILE)}
    checksums = {name: compute_checksum(content) for name, content in files.items()}
    result["environment"] = result["environment"] | {"file_checksums": checksums}
    write_result(directory, result)


def write_result(directory: Directory, result: schemas.RunResult) -> None:
    """Set the `threshold` and the checksum of `result`, and write it to `directory`."""
    saved = _read_threshold_file(directory)
    result["threshold"] = result["search_threshold"] if saved is None else saved
    result["environment"] = result["environment"] | {"checksum": _compute_result_checksum(result)}
    directory.write_json(RESULT_FILE, result)


def _read_threshold_file(directory: Directory) -> float | None:
    try:
        text = directory.read(THRESHOLD_FILE)
    except FileNotFoundError:
        return None
    with suppress(ValueError, msgspec.DecodeError):
        saved = msgspec.json.decode(text, type=schemas.SavedThreshold)
        if saved["checksum"] == derive_seed(0, saved["threshold"].hex()):
            return saved["threshold"]
    remedy = "Delete it, then choose the threshold again with `smoteopt threshold --save`."
    if _read_recorded_threshold(directory) is not None:
        remedy = f"Rebuild it: {format_resume_command(directory)}"
    raise InputError(f"{directory.get_path(THRESHOLD_FILE)} is damaged or was edited. {remedy}")


def _read_recorded_threshold(directory: Directory) -> float | None:
    """Return the copy of a saved threshold that the result in `directory` has, if any."""
    result = read_result_file(directory)
    if not result or result.get("search_threshold") in (None, result.get("threshold")):
        return None
    return result.get("threshold")


def read_saved_threshold(directory: Directory) -> float | None:
    """Return the threshold saved in `directory`, if any. Raises InputError if its file is lost."""
    saved = _read_threshold_file(directory)
    if saved is None and _read_recorded_threshold(directory) is not None:
        raise make_damage_error(directory, directory.get_path(THRESHOLD_FILE))
    return saved


def restore_saved_threshold(directory: Directory) -> None:
    """Rebuild a missing or damaged saved threshold in `directory` from the result's copy."""
    try:
        read_saved_threshold(directory)
    except InputError:
        if (recorded := _read_recorded_threshold(directory)) is None:
            raise
        _logger.warning(f"Restoring {directory.get_path(THRESHOLD_FILE)} from {RESULT_FILE}.")
        write_saved_threshold(directory, recorded)


def write_saved_threshold(directory: Directory, threshold: float | None) -> None:
    """Save `threshold` in `directory`, or with None remove the saved one."""
    if threshold is None:
        directory.delete(THRESHOLD_FILE)
    else:
        saved = schemas.SavedThreshold(
            threshold=threshold, checksum=derive_seed(0, threshold.hex())
        )
        directory.write_json(THRESHOLD_FILE, saved)


def is_extending(result: schemas.RunResult, budget: int | str | None) -> bool:
    """Return whether `result` is of another budget than `budget`, which then supersedes it."""
    return result["settings"].get("budget", 1) != (budget or 1)

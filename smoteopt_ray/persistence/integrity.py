"""Find the missing and damaged files of a run that has a result."""

from collections.abc import Collection

import pyarrow as pa

from smoteopt_ray.persistence import run_directory
from smoteopt_ray.persistence.migration import CHECKPOINTS
from smoteopt_ray.persistence.model_file import is_model_readable
from smoteopt_ray.persistence.results import (
    is_extending,
    make_damage_error,
    read_output,
    read_output_table,
    read_result_file,
    read_saved_threshold,
)
from smoteopt_ray.persistence.run_directory import (
    FINAL,
    HELD_OUT_FILE,
    HISTORY_FILE,
    MODEL_FILE,
    RESULT_FILE,
    SELECTED_FILE,
    THRESHOLD_FILE,
)
from smoteopt_ray.persistence.schemas import RunManifest, RunResult
from smoteopt_ray.persistence.write_lock import is_locked
from smoteopt_ray.storage import Directory

NOT_IN_REPORT = (MODEL_FILE, HISTORY_FILE, SELECTED_FILE)


def find_damaged_file(
    directory: Directory, manifest: RunManifest, result: RunResult, ignored: Collection[str] = ()
) -> str | None:
    """Return the path of a missing or damaged file of `result` in `directory`, if there is one.

    `manifest` locates the checkpoints. Those whose names are in `ignored` may be damaged.
    """

    def is_intact(name: str) -> bool:
        if name.endswith(".parquet"):
            return read_output_table(directory, result, name) is not None
        content = read_output(directory, result, name)
        return content is not None and (name != MODEL_FILE or is_model_readable(content))

    history = read_output_table(directory, result, HISTORY_FILE)
    names = [MODEL_FILE] + [HISTORY_FILE] * (history is None)
    names += [SELECTED_FILE] * ("selection" in result) + [HELD_OUT_FILE] * bool(result["held_out"])
    for name in names:
        if name not in ignored and not is_intact(name):
            return directory.get_path(name)
    record = manifest["checkpoints"]
    # Deleting all checkpoints to free space is no damage.
    root = directory / record["directory"]
    if result["status"] != "finished" or CHECKPOINTS in ignored:
        return None
    if not any((root / name).list_names() for name in root.list_names()):
        return None
    for name, count in (_count_generations(history) | {FINAL: result["generations"]}).items():
        if path := run_directory.open_checkpoints(directory, record, name).find_damaged_file(count):
            return path
    return None


def _count_generations(history: pa.Table | None) -> dict[str, int]:
    """Return the generation count of each search in `history`, whose rows are in order."""
    if history is None:
        return {}
    rows = zip(history["search"].to_pylist(), history["generation"].to_pylist(), strict=True)
    return {name: generation + 1 for name, generation in rows}


def require_intact(
    directory: Directory, manifest: RunManifest, ignored: Collection[str] = ()
) -> None:
    """Raise InputError if the run with `manifest` in `directory` has a result and a damaged file.

    `ignored` is as in `find_damaged_file`.
    """
    if not directory.exists(RESULT_FILE) or is_locked(directory):
        return
    if (result := read_result_file(directory)) is None:
        if directory.exists(RESULT_FILE):  # or a writer has just deleted it
            raise make_damage_error(directory, directory.get_path(RESULT_FILE))
        return
    if THRESHOLD_FILE not in ignored:
        read_saved_threshold(directory)
    if is_extending(result, manifest["request"]["settings"].get("budget")):
        return
    path = find_damaged_file(directory, manifest, result, ignored)
    # Where there is no lock, a writer may have replaced the files meanwhile.
    if path and read_result_file(directory) == result:
        raise make_damage_error(directory, path)

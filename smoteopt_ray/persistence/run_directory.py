"""The directory of a run, a suite or a `checkpoint_dir`: its files and its manifest."""

import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from smoteopt_ray import storage
from smoteopt_ray.checksums import add_checksum, compute_json_checksum, remove_checksum
from smoteopt_ray.distributed.backends import is_inside_ray_job
from smoteopt_ray.errors import InputError
from smoteopt_ray.persistence import schemas
from smoteopt_ray.persistence.migration import CHECKPOINTS, migrate
from smoteopt_ray.persistence.suite_schemas import SuiteManifest
from smoteopt_ray.persistence.write_lock import LOCK_FILE, acquire_write_lock, is_locked
from smoteopt_ray.search.checkpoints import Checkpoints, require_same_identity
from smoteopt_ray.storage import Directory

FORMAT = 2
MANIFEST_FILE = "run.json"
RESULT_FILE = "result.json"
MODEL_FILE = "model.npz"
HISTORY_FILE = "history.parquet"
HELD_OUT_FILE = "held_out.parquet"
SELECTED_FILE = "selected.csv"
THRESHOLD_FILE = "threshold.json"
RUN_FILES = (
    MANIFEST_FILE,
    RESULT_FILE,
    MODEL_FILE,
    HISTORY_FILE,
    HELD_OUT_FILE,
    SELECTED_FILE,
    THRESHOLD_FILE,
)
PYTHON_SOURCE = "<Python>"  # the source of a search that was saved from Python
FINAL = "final"  # the name of the search on all training rows
MANIFEST_TYPES: dict[str, Any] = {
    "run": schemas.RunManifest,
    **dict.fromkeys(("suite", "reproduction"), SuiteManifest),
}
_CLAIM_PREFIX = ".claim-"
_IGNORED_FILES = (LOCK_FILE, ".DS_Store", "lost+found")
_MANIFEST_REMEDY = "Restore it from a copy, or repeat the original command in a new directory."


def require_durable(location: str | None) -> None:
    """Raise InputError if `location` is in a Ray job's working directory, which Ray deletes."""
    if not is_inside_ray_job():
        return
    if (
        not location
        or not (storage.is_remote(location) or location.startswith(("/", "~", "file:/")))
        or "runtime_resources" in Path(storage.normalize_location(location)).parts
    ):
        raise InputError(
            "Inside a Ray job the working directory is thrown away, and the results with it. Give "
            "--out an absolute path on a durable disk, or a storage URI such as s3://bucket/run."
        )


def read_manifest(directory: Directory) -> Any:
    """Return the manifest of any kind in `directory`, migrated and validated."""
    if storage.get_file_type(directory.location) == "file" or not directory.exists(MANIFEST_FILE):
        raise InputError(
            f"{directory} is not a run: it has no {MANIFEST_FILE}. Give a run's output directory, "
            "or restore that file from a copy."
        )
    manifest, path = directory.read_json(MANIFEST_FILE), directory.get_path(MANIFEST_FILE)
    try:
        header = msgspec.convert(manifest, schemas.ManifestHeader)
    except msgspec.ValidationError:
        raise InputError(
            f"The {MANIFEST_FILE} in {directory} is not smoteopt's, or is damaged. Choose another "
            "directory, or restore that file from a copy."
        ) from None
    try:
        manifest = remove_checksum(manifest)
    except ValueError as error:
        raise InputError(f"{path} is damaged or was edited ({error}). {_MANIFEST_REMEDY}") from None
    if header["format"] > FORMAT:
        raise InputError(f"{directory} was written by a newer smoteopt. Upgrade to open it.")
    try:
        manifest = migrate(manifest)
        # The converted copy would lose unknown keys.
        msgspec.convert(manifest, MANIFEST_TYPES.get(header["kind"], schemas.CheckpointManifest))
    except (msgspec.ValidationError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged ({error}). {_MANIFEST_REMEDY}") from None
    return manifest


def find_manifest(location: str | None, kind: str) -> Any:
    """Return the manifest at `location` if there is one of this `kind`, or else None."""
    if not location or storage.get_file_type(location) == "file":
        return None
    directory = Directory.from_location(location)
    manifest = read_manifest(directory) if directory.exists(MANIFEST_FILE) else {}
    return manifest if manifest.get("kind") == kind else None


def read_run_manifest(directory: Directory) -> schemas.RunManifest:
    """Return the manifest in `directory`, which must be of `search` or `select`."""
    manifest = read_manifest(directory)
    if (kind := manifest["kind"]) != "run":
        raise InputError(f"{directory} is a {kind}, and has no model. Give a run's directory.")
    return manifest


def write_manifest(
    directory: Directory,
    kind: str,
    identity: schemas.Identity,
    *,
    previous: Any,
    obsolete_files: Sequence[str] = (),
    **details: Any,
) -> None:
    """Write a manifest of `kind` to `directory`, with `identity` and the keys in `details`.

    `previous` and `obsolete_files` are as in `replace_manifest`.
    """
    header = schemas.ManifestHeader(format=FORMAT, kind=kind, identity=identity)
    replace_manifest(directory, {**header, **details}, previous, obsolete_files)


def replace_manifest(
    directory: Directory,
    manifest: Mapping[str, Any],
    previous: Any,
    obsolete_files: Sequence[str] = (),
) -> None:
    """Write `manifest` over `previous`, which `open_run_directory` yielded for `directory`.

    Without a lock, this is a compare-and-swap. Each writer creates a claim file before it lists
    the others and reads the manifest again, so of two that conflict, at least one sees the other.
    Only the winner deletes the `obsolete_files`, which must never exist beside the new manifest.
    """
    content = add_checksum(manifest)

    def delete_obsolete_files() -> None:
        for name in obsolete_files:
            directory.delete(name)

    def commit() -> None:
        delete_obsolete_files()
        directory.write_json(MANIFEST_FILE, content)

    if is_locked(directory):
        commit()
        return
    old_checksum, new_checksum = compute_json_checksum(previous), content["checksum"]
    # A dead writer's claim blocks neither the same command nor any change to a later manifest.
    version_prefix = f"{_CLAIM_PREFIX}{old_checksum}-"
    claim = f"{version_prefix}{new_checksum}-{uuid.uuid4().hex}"
    conflict = f"Another process is writing other settings to {directory}. Choose another directory"
    try:
        directory.write(claim, b"")
        claims = [name for name in directory.list_names() if name.startswith(version_prefix)]
        current = read_manifest(directory) if directory.exists(MANIFEST_FILE) else None
        if (current_checksum := compute_json_checksum(current)) == new_checksum:
            delete_obsolete_files()
            return
        if current_checksum != old_checksum:
            raise InputError(f"{conflict}, or repeat the command after that process has ended.")
        for name in claims:
            if not name.startswith(version_prefix + new_checksum):
                raise InputError(
                    f"{conflict}. If that process has ended, delete {directory.get_path(name)} "
                    "and repeat the command."
                )
        commit()
    finally:
        directory.delete(claim)


def get_checkpoint_directory(
    run: Directory, search_name: str, subdirectory: str = CHECKPOINTS
) -> Directory:
    """Return the location of the checkpoints of `search_name` in a `subdirectory` of `run`."""
    return run / subdirectory / search_name


def open_checkpoints(
    run: Directory, record: schemas.CheckpointsRecord, search_name: str
) -> Checkpoints:
    """Return the checkpoints of `search_name` in `run`, located by the manifest's `record`."""
    identity = {**record["identity"], "part": search_name}
    return Checkpoints(get_checkpoint_directory(run, search_name, record["directory"]), identity)


@contextmanager
def open_run_directory(
    directory: Directory, kind: str, verify: Callable[[Any], None], option_name: str = "--out"
) -> Iterator[Any]:
    """Hold the write lock of a directory, and yield its manifest, or None if it is empty.

    Parameters
    ----------
    directory : the output directory.
    kind : the kind that a stored manifest must have.
    verify : raises InputError if a stored manifest describes another request.
    option_name : the option or parameter that named the directory, for error messages.
    """

    def read_verified_manifest() -> Any:
        remedy = f"Give {option_name} a new or empty directory."
        if storage.get_file_type(directory.location) == "file":
            raise InputError(f"{directory} is a file. {remedy}")
        names = [name for name in directory.list_names() if not name.startswith(_CLAIM_PREFIX)]
        if not (names := [name for name in names if name not in _IGNORED_FILES]):
            return None
        if MANIFEST_FILE not in names:
            raise InputError(
                f"{directory} holds other files, such as {names[0]!r}, and is not a run. "
                f"Nothing was changed. {remedy} If it was a run, restore its {MANIFEST_FILE}."
            )
        manifest = read_manifest(directory)
        require_same_identity({"kind": manifest["kind"]}, {"kind": kind}, directory)
        verify(manifest)
        return manifest

    read_verified_manifest()  # fail before creating the lock file
    with acquire_write_lock(directory, option_name):
        yield read_verified_manifest()

"""A fitted search as a run directory."""

from dataclasses import replace
from typing import Any

from smoteopt_ray.errors import InputError
from smoteopt_ray.models.ensemble import Model
from smoteopt_ray.persistence import run_directory
from smoteopt_ray.persistence.model_file import serialize_model
from smoteopt_ray.persistence.results import (
    read_saved_threshold,
    restore_saved_threshold,
    write_saved_threshold,
)
from smoteopt_ray.persistence.run_directory import PYTHON_SOURCE
from smoteopt_ray.persistence.schemas import RunManifest
from smoteopt_ray.runs.outputs import RunOutputs, write_outputs
from smoteopt_ray.storage import Directory


def save_run(
    directory: Directory,
    manifest: dict[str, Any],
    outputs: RunOutputs,
    model: Model,
    threshold: float | None,
    overwrite: bool,
) -> None:
    """Write the `manifest`, the `outputs` and the `model` of a search to `directory`.

    `threshold`, if any, replaces the model's. With `overwrite`, an earlier saved search may go.
    Without it, the same search keeps a threshold that the command line saved there since.
    """

    def verify_manifest(stored: RunManifest) -> None:
        if stored["request"]["source"] != PYTHON_SOURCE:
            raise InputError(f"{directory} holds a command-line run. Choose another directory.")
        if not overwrite and stored["identity"] != manifest["identity"]:
            raise InputError(
                f"{directory} holds another search. Nothing was changed. Choose another "
                "directory, or pass overwrite=True."
            )

    content = serialize_model(model)
    with run_directory.open_run_directory(directory, "run", verify_manifest, "save") as previous:
        manifest = manifest | {"applied_threshold": threshold}
        if previous and threshold is None and not overwrite:
            restore_saved_threshold(directory)
            if (saved := read_saved_threshold(directory)) != previous.get("applied_threshold"):
                threshold = saved
        obsolete_files = [run_directory.RESULT_FILE]
        run_directory.write_manifest(
            directory, "run", previous=previous, obsolete_files=obsolete_files, **manifest
        )
        (directory / manifest["checkpoints"]["directory"]).delete_all()
        for name, history in outputs.histories.items():
            checkpoints = run_directory.open_checkpoints(directory, manifest["checkpoints"], name)
            checkpoints.save_history(history.generations)
        write_saved_threshold(directory, threshold)
        write_outputs(directory, replace(outputs, model=content))

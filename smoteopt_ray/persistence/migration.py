"""Read manifests of earlier formats, and keep results of earlier versions separate."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from smoteopt_ray.data.dataset import Dataset
from smoteopt_ray.data.options import ReadOptions, quote_value
from smoteopt_ray.persistence.schemas import CheckpointsRecord, Identity
from smoteopt_ray.storage import Directory

CHECKPOINTS = "checkpoints"
# Format 1 read these as missing in every column, categories and labels included.
FORMAT_1_MISSING = (
    *("?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT"),
    *("NULL", "null", "<null>", "\\N"),
)
_RESULT_SUFFIXES = (".json", ".parquet", ".npz", ".csv", ".html")


def migrate(manifest: dict[str, Any]) -> dict[str, Any]:
    """Return a stored `manifest` with the keys of the current format."""
    if manifest["format"] > 1:
        return manifest
    if "datasets" in manifest:
        return manifest | _migrate_suite(manifest)
    checkpoints = {"directory": CHECKPOINTS, "identity": manifest["identity"]}
    return manifest | {"version": 1, "code": {}, "checkpoints": checkpoints}


def _migrate_suite(manifest: dict[str, Any]) -> dict[str, Any]:
    """Format 1 neither grouped rows nor encoded missing cells, and hashed one module per method."""
    specs = {
        text.rpartition("=")[0] or text: text.rpartition("=")[2] for text in manifest["methods"]
    }
    specs["--classifier"] = manifest["identity"]["classifier"]
    code = {
        name: {specs[name].partition(":")[0]: hashes[0]}
        for name, hashes in manifest["code"].items()
        if hashes
    }
    notes = [
        f"The module of {name!r} was edited between cells, so its scores mix versions of the code."
        for name, hashes in manifest["code"].items()
        if len(hashes) > 1
    ]
    return {
        "datasets": {
            name: record | {"format": 1, "auto_groups": False}
            for name, record in manifest["datasets"].items()
        },
        "versions": dict.fromkeys(specs.keys() - {"--classifier"}, 1),
        "code": code,
        "code_notes": notes,
    }


def find_format_1_options(
    load: Callable[[ReadOptions], Dataset], options: ReadOptions, stored_notes: Sequence[str]
) -> ReadOptions:
    """Return the options under which a table is read as format 1 read it with `options`.

    Parameters
    ----------
    load : reads the table.
    options : the stored options.
    stored_notes : the stored notes on the table, which name the columns that were left out.
    """
    options = replace(options, missing=(*options.missing, *FORMAT_1_MISSING))
    excluded, included = (
        " ".join(note for note in stored_notes if note.startswith(prefix))
        for prefix in ("Left out ", "Read as ")
    )
    features = load(options).schema.features
    names = [feature.name for feature in features]
    unchanged = [feature.name for feature in features if feature.kind != "date"]
    dropped = [
        name
        for name in names
        if quote_value(name) in excluded
        or (name.startswith("Unnamed: ") and quote_value(name) not in included)
    ]

    def find_restored_columns(kind: str) -> list[str]:
        text = " ".join(note for note in stored_notes if note.startswith(f"Read as {kind}:"))
        return [
            name
            for name in re.findall(r"(?<= )'([^']{1,59})'(?=[,. ])", text)
            if name not in unchanged
        ]

    return replace(
        options,
        drop=(*options.drop, *dropped),
        categorical=(*options.categorical, *find_restored_columns("categories")),
        numeric=(*options.numeric, *find_restored_columns("whole numbers")),
    )


def convert_to_format_1_labels(dataset: Dataset) -> Dataset:
    """Return `dataset` with its classes as format 1 read them: `'-1'` lost its first quote."""
    classes = [
        re.sub("^'(?=[=+@-])", "", c) if isinstance(c, str) else c for c in dataset.schema.classes
    ]
    return replace(dataset, schema=replace(dataset.schema, classes=tuple(classes)))


def may_differ_from_format_1(dataset: Dataset) -> bool:
    """Return whether format 1 could have read or grouped the frame of `dataset` differently."""
    features = zip(dataset.schema.features, dataset.values.T, strict=True)
    return (
        dataset.copies is not None
        or bool(dataset.identifiers)
        or any(
            set(feature.categories) & set(FORMAT_1_MISSING)
            or (feature.kind == "integer" and len(np.unique(values)) >= 0.9 * len(values))
            for feature, values in features
        )
    )


def archive_results(
    directory: Directory, stored: Mapping[str, Any], identity: Identity
) -> CheckpointsRecord:
    """Copy the results in `directory` to a subdirectory, and return a record of new checkpoints.

    The checkpoints of the manifest `stored` are kept. The new ones have `identity`.
    """
    number = int(stored["checkpoints"]["directory"].partition("-")[2] or 1)
    archive = directory / f"superseded-{number}"
    for name in directory.list_names():
        if name.endswith(_RESULT_SUFFIXES) and not archive.exists(name):
            archive.write(name, directory.read(name))
    return {"directory": f"{CHECKPOINTS}-{number + 1}", "identity": identity}

"""A suite's data sets: from suite names, archives, files and directories to rows and folds."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from smoteopt_ray import storage
from smoteopt_ray.data.dataset import Dataset
from smoteopt_ray.data.folds import Split, make_cv_splits, make_holdout_split, require_learnable
from smoteopt_ray.data.grouping import add_auto_groups, remove_groups
from smoteopt_ray.data.options import ReadOptions, format_list
from smoteopt_ray.data.readers.archives import is_partitioned, load_partitioned
from smoteopt_ray.data.readers.catalog import SUITES, load_bundled
from smoteopt_ray.data.readers.formats import BUNDLED_PREFIX, detect_file_format
from smoteopt_ray.data.readers.sources import load_dataset
from smoteopt_ray.errors import InputError
from smoteopt_ray.persistence.run_directory import MANIFEST_FILE
from smoteopt_ray.runs.plan import OUTER_FOLDS
from smoteopt_ray.seeds import derive_seed
from smoteopt_ray.storage import Directory

MAX_DEPTH = 16  # also ends a cycle of symbolic links
_FOLD_FILE = re.compile(r".+-\d+-\d+(tra|tst)\.dat")


@dataclass(frozen=True, eq=False)
class SuiteDataset:
    """A `dataset` and its outer splits: `official_splits`, a `test_fraction` or seeded folds.

    `fold_notes` describe repairs to the official splits.
    """

    dataset: Dataset
    official_splits: list[Split] | None = None
    fold_notes: tuple[str, ...] = ()
    test_fraction: float | None = None  # a single holdout split instead of folds

    def make_splits(self, seed: int) -> list[Split]:
        """Return the outer splits for the suite's `seed`."""
        if self.official_splits:
            return self.official_splits
        seed = derive_seed(seed, "outer folds", self.dataset.name)
        if self.test_fraction:
            return [make_holdout_split(self.dataset, self.test_fraction, seed)]
        return make_cv_splits(self.dataset, OUTER_FOLDS, seed)

    def compute_fingerprint(self) -> str:
        """Return a hash of the rows and the official splits."""
        digest = hashlib.sha256(self.dataset.compute_fingerprint().encode())
        for _, test in self.official_splits or ():
            digest.update(test.tobytes() + b"/")
        return digest.hexdigest()[:32]


def load_suite_dataset(source: str, read_options: ReadOptions) -> SuiteDataset:
    """Load `source` with `read_options`, and its official splits if it has any."""
    try:
        if not source.startswith(BUNDLED_PREFIX) and is_partitioned(source):
            supplied = load_partitioned(source, read_options)
            if supplied.dataset.groups is not None or supplied.dataset.times is not None:
                raise InputError(
                    "Its supplied folds know nothing of --groups or --time-column. Leave those "
                    "out, or use the unpartitioned file."
                )
            suite_dataset = SuiteDataset(supplied.dataset, supplied.splits, supplied.notes)
        else:
            suite_dataset = SuiteDataset(load_dataset(source, read_options))
        if suite_dataset.dataset.weights is not None:
            raise InputError("A suite's methods take no row weights. Add --drop '{weight}'.")
        require_learnable(suite_dataset.dataset)
    except InputError as error:
        raise InputError(f"{'' if source in str(error) else f'{source}: '}{error}") from None
    return suite_dataset


def add_suite_groups(suite_dataset: SuiteDataset) -> SuiteDataset:
    """Add automatic groups to `suite_dataset`. With official splits, only inner folds use them."""
    grouped = replace(suite_dataset, dataset=add_auto_groups(suite_dataset.dataset))
    try:
        grouped.make_splits(0)
    except InputError:
        return replace(suite_dataset, dataset=remove_groups(grouped.dataset, suite_dataset.dataset))
    if not suite_dataset.official_splits or grouped.dataset.notes == suite_dataset.dataset.notes:
        return grouped
    note = "Some rows are copies. The supplied folds stand; inner folds keep copies together."
    notes = (*suite_dataset.dataset.notes, note)
    return replace(suite_dataset, dataset=replace(grouped.dataset, notes=notes))


def resolve_source(source: str) -> str:
    """Return `source` in a form that is independent of the working directory."""
    is_bundled = source in SUITES or source.startswith(BUNDLED_PREFIX)
    return source if is_bundled else storage.normalize_location(source)


def find_sources(sources: Sequence[str]) -> tuple[list[str], list[str]]:
    """Expand `sources` to one source per data set. Also return notes on skipped files."""
    expanded: list[str] = []
    skipped: list[str] = []
    for source in map(resolve_source, sources):
        if source in SUITES:
            expanded += [BUNDLED_PREFIX + name for name in SUITES[source]]
        elif (
            source.startswith(BUNDLED_PREFIX)
            or (file_type := storage.get_file_type(source)) == "file"
        ):
            expanded.append(source)
        elif file_type is None:
            raise InputError(
                f"There is no file or directory {source}. Check the path, or name a bundled suite "
                f"({', '.join(SUITES)}) or set (keel:NAME)."
            )
        elif paths := list(_walk_directory(Directory(source), skipped, 0)):
            expanded += paths
        else:
            raise InputError(
                f"{source} holds no data set. Give tables or KEEL's -5-fold.zip files."
            )
    notes = [f"Not read as data sets: {format_list(skipped)}."] if skipped else []
    return list(dict.fromkeys(expanded)), notes


def _walk_directory(directory: Directory, skipped: list[str], depth: int) -> Iterator[str]:
    if depth > MAX_DEPTH:
        raise InputError(f"{directory} is over {MAX_DEPTH} levels deep. Name the data's directory.")
    if is_partitioned(directory.location):
        yield directory.location
        return
    names = directory.list_names()
    if MANIFEST_FILE in names:  # an output directory, possibly that of this suite
        return
    for name in names:
        path = directory.get_path(name)
        if name.startswith((".", "__")):
            continue
        if storage.get_file_type(path) == "directory":
            yield from _walk_directory(directory / name, skipped, depth + 1)
        elif _FOLD_FILE.fullmatch(name):
            raise InputError(
                f"{directory} mixes the fold files of several data sets. Give each its own "
                "directory, or use the archives."
            )
        elif _is_data_file(path, name):
            yield path
        else:
            skipped.append(name)


def _is_data_file(path: str, name: str) -> bool:
    if "." not in name or name.lower().endswith(
        ".txt"
    ):  # in a directory, these are usually documentation
        return False
    try:
        return name.lower().endswith(".zip") or bool(detect_file_format(path))
    except InputError:
        return False


def describe_bundled() -> list[dict[str, Any]]:
    """Return the name, size, imbalance ratio and suites of each bundled data set."""
    datasets = {name: load_bundled(name) for name in sorted(SUITES["keel100"])}
    return [
        {
            "name": name,
            "rows": len(dataset),
            "features": len(dataset.schema.features),
            "imbalance_ratio": float(dataset.class_counts.max() / dataset.class_counts.min()),
            "suites": [suite for suite, names in SUITES.items() if name in names],
        }
        for name, dataset in datasets.items()
    ]

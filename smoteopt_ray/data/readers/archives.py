"""KEEL's published cross-validation folds, from a `-5-fold.zip` or its extracted directory."""

import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import numpy as np

from smoteopt_ray import storage
from smoteopt_ray.data.dataset import Dataset
from smoteopt_ray.data.folds import Split
from smoteopt_ray.data.options import MAX_ARCHIVE_BYTES, ReadOptions
from smoteopt_ray.data.readers.arff_columns import convert_arff_table
from smoteopt_ray.data.readers.formats import require_uncompressed_size
from smoteopt_ray.data.readers.keel import ArffTable, parse_arff
from smoteopt_ray.errors import InputError

_FOLD_FILE_PATTERN = re.compile(r"(?:.*/)?([^./][^/]*)-(\d+)-(\d+)(tra|tst)\.dat")
_REMEDY = "Download it again."
Rows = list[bytes]  # hashable rows, so that duplicates can be counted


@dataclass(frozen=True, eq=False)
class PartitionedDataset:
    """A data set with its published train/test splits."""

    dataset: Dataset
    splits: list[Split]
    notes: tuple[str, ...] = ()  # about the folds; `dataset.notes` covers the data


def is_partitioned(location: str) -> bool:
    """Return whether the archive or directory `location` holds one data set's fold files."""
    return len({match[1] for match in _list_fold_files(location)[0]}) == 1


def load_partitioned(location: str, options: ReadOptions = ReadOptions()) -> PartitionedDataset:
    """Load the fold files at `location` with `options`.

    Rows are ordered by test fold. Overlapping folds are repaired or refused.
    """
    stem, files = _read_folds(location, options.encoding)
    first = files[0][0]
    header = first.attributes, first.output
    if any((table.attributes, table.output) != header for pair in files for table in pair):
        raise InputError(f"The fold files of {location} differ in their headers. {_REMEDY}")
    folds, notes = _partition_rows(
        [(_to_rows(train), _to_rows(test)) for train, test in files], location
    )
    values = np.frombuffer(b"".join(row for fold in folds for row in fold))
    table = replace(first, values=values.reshape(-1, len(first.attributes)))
    name_match = re.fullmatch(r"(.+)-\d+-fold(\.zip)?", PurePosixPath(location).name, re.IGNORECASE)
    dataset = convert_arff_table(name_match[1] if name_match else stem, table, options)
    fold = np.repeat(np.arange(len(folds)), [len(rows) for rows in folds])[dataset.row_numbers - 1]
    splits = [(np.flatnonzero(fold != n), np.flatnonzero(fold == n)) for n in range(len(folds))]
    return PartitionedDataset(dataset, splits, notes)


def _make_archive_error(location: str, error: Exception) -> InputError:
    return InputError(f"Cannot read the archive {location}: {error}. {_REMEDY}")


def _list_fold_files(location: str) -> tuple[list[re.Match[str]], Callable[[str], bytes], int]:
    """Return the matches of fold file names, a read function, and the uncompressed archive size."""
    file_type, size = storage.get_file_type(location), 0
    if file_type == "file" and location.lower().endswith(".zip"):
        try:
            archive = zipfile.ZipFile(io.BytesIO(storage.read_bytes(location)))
        except zipfile.BadZipFile as error:
            raise _make_archive_error(location, error) from None
        names, size = archive.namelist(), sum(member.file_size for member in archive.infolist())
        read: Callable[[str], bytes] = archive.read
    else:
        directory = storage.Directory.from_location(location)
        names, read = [] if file_type in (None, "file") else directory.list_names(), directory.read
    return [match for name in names if (match := _FOLD_FILE_PATTERN.fullmatch(name))], read, size


def _read_folds(location: str, encoding: str | None) -> tuple[str, list[tuple[ArffTable, ...]]]:
    members, read, size = _list_fold_files(location)
    if len({match[1] for match in members}) != 1:
        raise InputError(
            f"{location} is no archive or directory with one data set's KEEL fold "
            "files, such as NAME-5-1tra.dat."
        )
    require_uncompressed_size(location, size, MAX_ARCHIVE_BYTES, "Use a single table.")
    stem, count = members[0][1], min(int(match[2]) for match in members)
    paths = {(int(match[3]), match[4]): match[0] for match in members if int(match[2]) == count}

    def parse_fold(fold: int, split_name: str) -> ArffTable:
        if (fold, split_name) not in paths:
            raise InputError(f"{location} lacks {stem}-{count}-{fold}{split_name}.dat. {_REMEDY}")
        name = f"{location}/{paths[fold, split_name]}"
        try:
            return parse_arff(read(paths[fold, split_name]), name, encoding)
        except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
            raise _make_archive_error(location, error) from None

    return stem, [
        (parse_fold(fold, "tra"), parse_fold(fold, "tst")) for fold in range(1, max(count, 2) + 1)
    ]


def _to_rows(table: ArffTable) -> Rows:
    return [row.tobytes() for row in table.values + 0.0]


def _partition_rows(
    files: list[tuple[Rows, Rows]], location: str
) -> tuple[list[Rows], tuple[str, ...]]:
    """Return disjoint test folds that cover the data, and notes. Rows are compared as multisets."""
    tests = [test for _, test in files]
    unions = [Counter(train + test) for train, test in files]
    test_rows = Counter(row for test in tests for row in test)
    if all(union == test_rows for union in unions):
        return tests, ()
    union = max(unions, key=len)  # a leaking fold repeats some rows and omits others
    leading_rows = Counter(row for test in tests[:-1] for row in test)
    remainder = union - leading_rows
    if not leading_rows <= union or not remainder or union.total() > 1.01 * test_rows.total():
        raise InputError(
            f"The folds of {location} are not a partition of one data set, and its test folds "
            "cannot be made into one. Use the unpartitioned .dat file."
        )
    note = (
        "The supplied folds leak: they are not a true partition. Kept test folds 1 to "
        f"{len(tests) - 1}, took the other {remainder.total():,} rows as fold {len(tests)}, "
        "and trained on each complement."
    )
    return [*tests[:-1], list(remainder.elements())], (note,)

"""Finished cells on storage: a small file each at first, then merged.

A file in `cells/` is deleted only after a merged file under a new name holds its content. So two
writers on an object store lose none of each other's cells, whoever writes `results.parquet` last.
"""

import hashlib
import itertools
import json
import logging
import time
import uuid
from collections.abc import Collection, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import pyarrow as pa

from smoteopt_ray.arrow_tables import DAMAGED_TABLE_ERRORS
from smoteopt_ray.checksums import add_checksum, remove_checksum
from smoteopt_ray.metrics.registry import METRICS, Metric
from smoteopt_ray.persistence.suite_schemas import CellRecord
from smoteopt_ray.storage import Directory

RESULTS_FILE = "results.parquet"
CELLS = "cells"
REMOVED = "removed"
MIN_MERGE_FILE_COUNT = 256
MERGE_INTERVAL_SECONDS = 30.0
_logger = logging.getLogger("smoteopt")


class CellKey(NamedTuple):
    """Identifies a cell: one `method` on one `fold` of one `dataset`, with one `seed`."""

    dataset: str
    method: str
    fold: int  # from 1
    seed: int

    @classmethod
    def from_record(cls, record: CellRecord) -> CellKey:
        """Return the key of `record`."""
        return cls(record["dataset"], record["method"], record["fold"], record["seed"])

    def to_json(self) -> dict[str, Any]:
        """Return the entries of a `CellRecord` that identify it."""
        dataset, method, fold, seed = self
        return {"dataset": dataset, "method": method, "fold": fold, "seed": seed}

    @property
    def stem(self) -> str:
        """A file name that is valid for any data set and method name."""
        return hashlib.blake2b(json.dumps(self).encode(), digest_size=12).hexdigest()


def _format_file_name(record: CellRecord) -> str:
    return f"{CellKey.from_record(record).stem}{'-failed' if record['error'] else ''}.json"


def save_record(directory: Directory, record: CellRecord) -> None:
    """Write `record` to its file under the suite's `directory`."""
    (directory / CELLS).write(_format_file_name(record), json.dumps(add_checksum(record)).encode())


def _create_schema(metric: Metric) -> pa.Schema:
    return pa.schema(
        dict.fromkeys(["dataset", "method"], pa.string())
        | dict.fromkeys(["fold", "seed"], pa.int64())
        | dict.fromkeys([*METRICS, metric.name, "cpu_seconds"], pa.float64())
        | dict.fromkeys(["error", "note", "search"], pa.string())
    )


class CellStore:
    """The cells stored in `directory`, and those added later. Only merging writes.

    The table has a column for `metric` in addition to the standard metrics.
    """

    def __init__(self, directory: Directory, metric: Metric) -> None:
        self._directory, self._schema = directory, _create_schema(metric)
        self.by_key: dict[CellKey, CellRecord] = {}
        self._file_names: list[str] = []  # in `cells/`, with their content in `by_key`
        self._executor = ThreadPoolExecutor(1, "smoteopt-merger")
        self._merge_future: Future[None] | None = None
        self._last_merge_time = time.monotonic()
        self._read_file(directory, RESULTS_FILE)
        while not self._read_new_files():
            continue

    def _read_new_files(self) -> bool:
        """Return False if a concurrent merge has replaced a file, so the caller must repeat."""
        cells = self._directory / CELLS
        names = set(cells.list_names()).difference(self._file_names)
        oldest_first = sorted(names, key=lambda name: name.endswith(".json"))
        read_names = [name for name in oldest_first if self._read_file(cells, name)]
        self._file_names += read_names
        return len(read_names) == len(names) or {*cells.list_names()} <= {*self._file_names, *names}

    def _read_file(self, directory: Directory, name: str) -> bool:
        try:
            if name.endswith(".json"):
                records: Any = [remove_checksum(json.loads(directory.read(name)))]
            elif name.endswith(".parquet"):
                records = directory.read_table(name).to_pylist()
            else:
                return False
            if not all("error" in record for record in records):
                raise KeyError("error")
            self._insert(records)
        except FileNotFoundError:
            return False
        except (*DAMAGED_TABLE_ERRORS, TypeError, AttributeError):
            path = directory.get_path(name)
            _logger.warning(f"{path} is damaged. Cells that only it held will run again.")
        return True

    def _insert(self, records: Iterable[CellRecord]) -> None:
        for record in records:
            if not self.has_succeeded(key := CellKey.from_record(record)):
                self.by_key[key] = record

    def has_succeeded(self, key: CellKey) -> bool:
        """Return whether the cell `key` has a record without an error."""
        return key in self.by_key and self.by_key[key]["error"] is None

    def add(self, record: CellRecord) -> None:
        """Add a `record` that is already saved. The merge interval grows with the cell count."""
        self._insert([record])
        self._file_names.append(_format_file_name(record))
        is_full = len(self._file_names) >= max(MIN_MERGE_FILE_COUNT, len(self.by_key) // 10)
        interval = max(MERGE_INTERVAL_SECONDS, len(self.by_key) / 500)
        is_due = time.monotonic() - self._last_merge_time >= interval
        if (is_full or is_due) and (self._merge_future is None or self._merge_future.done()):
            self._start_merge()

    def exclude_methods(self, names: Collection[str]) -> dict[CellKey, CellRecord]:
        """Forget and return the records of the methods `names`. The next merge deletes them."""
        return {key: self.by_key.pop(key) for key in list(self.by_key) if key.method in names}

    def archive(self, records: dict[CellKey, CellRecord]) -> None:
        """Keep the excluded `records` in a new file outside the results, and then merge."""
        directory = self._directory / REMOVED
        names = (f"results-{number}.parquet" for number in itertools.count(1))
        name = next(itertools.filterfalse(directory.exists, names))
        directory.write_table(name, self._create_table(records))
        self.merge()
        _logger.warning(
            f"{len(records):,} cells left the results, and are kept in {directory.get_path(name)}."
        )

    def merge(self) -> None:
        """Merge all records into one file and `results.parquet`, and wait for the write."""
        self._start_merge().result()

    def _start_merge(self) -> Future[None]:
        """Merge in a background thread, so that the caller continues to schedule cells."""
        if self._merge_future:
            self._merge_future.result()
        name = f"merged-{uuid.uuid4().hex}.parquet"
        records, old_names = self.by_key.copy(), self._file_names
        self._file_names, self._last_merge_time = [name], time.monotonic()

        def write_merged() -> None:
            table, cells = self._create_table(records), self._directory / CELLS
            cells.write_table(name, table)
            self._directory.write_table(RESULTS_FILE, table)
            for old_name in old_names:
                cells.delete(old_name)

        self._merge_future = self._executor.submit(write_merged)
        return self._merge_future

    def _create_table(self, records: dict[CellKey, CellRecord]) -> pa.Table:
        return pa.Table.from_pylist([records[key] for key in sorted(records)], self._schema)

    def to_table(self) -> pa.Table:
        """Return all records, sorted by key."""
        return self._create_table(self.by_key)

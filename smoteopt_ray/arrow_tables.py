"""Arrow tables without importing pandas, and their Parquet form with a checksum."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from smoteopt_ray.checksums import compute_checksum

DAMAGED_TABLE_ERRORS = (pa.ArrowException, OSError, KeyError, ValueError)
_TABLE_CHECKSUM_PREFIX = b"smoteopt-crc32:"
_BLANK_CHECKSUM = b"0" * 8


def _create_arrow_array(values: np.ndarray | Sequence[str | bytes | None]) -> pa.Array:
    if isinstance(values, np.ndarray):
        data = np.packbits(values, bitorder="little") if values.dtype == bool else values
        buffers = [None, pa.py_buffer(np.ascontiguousarray(data))]
        return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)
    dtype = pa.large_binary() if values and isinstance(values[0], bytes) else pa.large_string()
    cells = [v.encode(errors="replace") if isinstance(v, str) else v or b"" for v in values]
    validity = np.packbits(np.array([v is not None for v in values], bool), bitorder="little")
    offsets = np.cumsum([0, *map(len, cells)], dtype=np.int64)
    buffers = [pa.py_buffer(buffer) for buffer in (validity, offsets, b"".join(cells))]
    return pa.Array.from_buffers(dtype, len(values), buffers)


def create_arrow_table(columns: Mapping[str, Any], metadata: dict | None = None) -> pa.Table:
    """Build a table with `metadata` from `columns`: numeric arrays, or lists of str or bytes.

    `pa.table` would import pandas, which takes longer than a small search.
    """
    arrays = [_create_arrow_array(values) for values in columns.values()]
    return pa.Table.from_arrays(arrays, names=list(columns), metadata=metadata)


def read_numeric_column(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Return a `column` of numbers without nulls. Its `to_numpy` would import pandas."""
    return np.from_dlpack(
        column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    )


def _update_table_checksum(content: bytes) -> bytes:
    """Return the Parquet file `content` with the correct checksum, if it has a field for one."""
    head, prefix, tail = content.rpartition(_TABLE_CHECKSUM_PREFIX)
    if not prefix:  # written by an earlier version
        return content
    tail = tail[len(_BLANK_CHECKSUM) :]
    return b"".join([head, prefix, compute_checksum(head + tail).encode(), tail])


def serialize_table(table: pa.Table) -> bytes:
    """Return `table` as Parquet, with a checksum of the whole file in its metadata.

    Parquet's own checksums cover neither the footer nor the page headers.
    """
    sink = pa.BufferOutputStream()
    options = {"write_statistics": False, "write_page_checksum": True}
    with pq.ParquetWriter(sink, table.schema, **options) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"checksum": _TABLE_CHECKSUM_PREFIX + _BLANK_CHECKSUM})
    return _update_table_checksum(sink.getvalue().to_pybytes())


def parse_table(content: bytes) -> pa.Table:
    """Return the table in the Parquet file `content`. Raises one of `DAMAGED_TABLE_ERRORS`."""
    if _update_table_checksum(content) != content:
        raise ValueError("its checksum does not match")
    source = pa.BufferReader(content)
    return pq.ParquetFile(source, page_checksum_verification=True).read(use_threads=False)

"""Write rows in the user's columns, units and types."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pacsv
import pyarrow.parquet as pq

from smoteopt_ray import storage
from smoteopt_ray.data.dataset import Dataset, Feature, Schema
from smoteopt_ray.data.options import ReadOptions
from smoteopt_ray.data.readers.cells import (
    cast_to_text,
    decode_cells,
    decode_table,
    is_text,
    take_cells,
)
from smoteopt_ray.data.readers.dates import convert_timestamps
from smoteopt_ray.data.readers.formats import Source
from smoteopt_ray.data.readers.tables import open_table
from smoteopt_ray.errors import InputError

MAX_SHEET_ROWS = 1_048_576
MAX_SHEET_COLUMNS = 16_384
_FORMULA = r"^\s*[=+@-]"
_NUMERIC_LABEL = r"^\s*[+-]*[\d.,]*([eE][+-]?\d+)?%?\s*$"  # labels such as -1, +1 and +


def create_typed_table(schema: Schema, values: np.ndarray, y: np.ndarray) -> pa.Table:
    """Return the features `values`, then the class indices `y`, in the types of `schema`."""
    columns = {f.name: _create_column(f, values[:, i]) for i, f in enumerate(schema.features)}
    return pa.table({**columns, schema.target: pa.array(schema.classes).take(y)})


def _create_column(feature: Feature, values: np.ndarray) -> pa.Array:
    is_missing = np.isnan(values)
    if feature.kind == "number":
        return pa.array(values, mask=is_missing)
    if feature.kind == "date":
        return convert_timestamps(values, feature.has_time)
    integers = np.rint(np.nan_to_num(values)).astype(np.int64)
    if feature.kind == "integer":
        return pa.array(integers, mask=is_missing)
    if feature.kind == "category":
        codes = pa.array(integers, mask=is_missing | (integers < 0))
        return pa.array(feature.categories, pa.string()).take(codes)
    is_native = feature.source_format in ("", "False/True")
    literals = pa.array([False, True] if is_native else feature.source_format.split("/"))
    return literals.take(pa.array(integers, mask=is_missing))


def read_source_rows(
    source: Source, options: ReadOptions, row_numbers: np.ndarray, dataset: Dataset
) -> pa.Table:
    """Return labelled rows with all the columns of their source.

    Features and target have the types that `create_typed_table` gives, so that the two tables can
    be concatenated. Other columns keep the types of the file.

    Parameters
    ----------
    source, options : the table's location, and how to read it.
    row_numbers : the rows to return, in order; each is one of `dataset.row_numbers`.
    dataset : the rows as loaded from `source`.
    """
    rows = np.searchsorted(dataset.row_numbers, row_numbers)
    typed = create_typed_table(dataset.schema, dataset.values[rows], dataset.y[rows])
    columns = dict(zip(typed.column_names, typed.columns, strict=True))
    with open_table(source, options) as raw:
        if others := [name for name in raw.names if name not in columns]:
            rest = pa.concat_tables(
                pa.table({name: pa.concat_arrays(batch[name].chunks) for name in others})
                for batch in raw.batches
            )
            columns |= {name: take_cells(rest[name], row_numbers - 1) for name in others}
    return pa.table({name: columns[name] for name in raw.names})


def write_tables(location: str, batches: Iterable[pa.Table]) -> None:
    """Write `batches` atomically as one file, in the format that `location`'s suffix names."""
    suffix = PurePosixPath(location).suffix.lower()
    if suffix not in (".csv", ".tsv", ".parquet", ".xlsx"):
        raise InputError(
            f"Cannot tell how to write {location}. End its name in .csv, .tsv, .parquet or .xlsx."
        )
    remaining = iter(batches)
    if (first := next(remaining, None)) is None:
        raise InputError(f"There are no rows to write to {location}.")
    conformed = (t if t.schema == first.schema else t.cast(first.schema) for t in remaining)
    tables = chain([first], conformed)
    with storage.stage_file(location) as path:
        if suffix == ".parquet":
            with pq.ParquetWriter(path, first.schema) as writer:
                for table in tables:
                    writer.write_table(table)
        elif suffix == ".xlsx":
            _write_workbook(path, first.column_names, map(decode_table, tables))
        else:
            _write_delimited(path, tables, "," if suffix == ".csv" else "\t")


def _escape_formulas(cells: pa.Array) -> pa.Array:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    cells = decode_cells(cells)
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if pa.types.is_nested(cells.type):
        cells = pa.array([None if c is None else str(c) for c in cells.to_pylist()], pa.string())
    if not is_text(cells.type):
        return cast_to_text(cells) if pa.types.is_boolean(cells.type) else cells
    cells = cast_to_text(cells)
    matches = [pc.match_substring_regex(cells, regex) for regex in (_FORMULA, _NUMERIC_LABEL)]
    # Without the space, text that ends in an apostrophe would read back as quoted text.
    prefix = pc.if_else(pc.ends_with(cells, "'"), "' ", "'")
    return pc.if_else(pc.and_not(*matches), pc.binary_join_element_wise(prefix, cells, ""), cells)


def _write_delimited(path: Path, tables: Iterator[pa.Table], separator: str) -> None:
    with path.open("wb") as file:
        for index, table in enumerate(tables):
            names = _escape_formulas(pa.array(table.column_names, pa.string())).to_pylist()
            options = pacsv.WriteOptions(include_header=index == 0, delimiter=separator)
            columns = [_escape_formulas(column) for column in table.columns]
            pacsv.write_csv(pa.table(columns, names=names), file, options)


def _write_workbook(path: Path, names: list[str], tables: Iterator[pa.Table]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet()

    def convert_cell(value: Any) -> Any:
        is_too_long = isinstance(value, int) and abs(value) >= 10**15  # a sheet keeps 15 digits
        is_textual = isinstance(value, str | bytes | list | dict) or getattr(value, "tzinfo", None)
        if not (is_too_long or is_textual):
            return value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", str(value)))
        text.data_type = "s"
        return text

    row_count = 1
    try:
        sheet.append([convert_cell(name) for name in names])
        for table in tables:
            row_count += len(table)
            if row_count > MAX_SHEET_ROWS or len(names) > MAX_SHEET_COLUMNS:
                raise InputError(
                    f"A sheet holds at most {MAX_SHEET_ROWS:,} rows and {MAX_SHEET_COLUMNS:,} "
                    "columns. Write .csv or .parquet instead."
                )
            for batch in table.to_batches(4096):
                for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                    sheet.append([convert_cell(value) for value in row])
    except BaseException:
        sheet.close()
        raise
    workbook.save(path)

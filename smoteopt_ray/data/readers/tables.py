"""Any supported file as a stream of named, untyped columns."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from smoteopt_ray import storage
from smoteopt_ray.data.options import (
    ReadOptions,
    format_list,
    get_batch_row_count,
    require_within_limits,
)
from smoteopt_ray.data.readers import header
from smoteopt_ray.data.readers.assembly import WEIGHT_COLUMN
from smoteopt_ray.data.readers.catalog import read_arff_table
from smoteopt_ray.data.readers.dates import convert_timestamps
from smoteopt_ray.data.readers.formats import FileList, Source, detect_file_format, require_file
from smoteopt_ray.data.readers.keel import ArffTable
from smoteopt_ray.data.readers.numbers import Notation, detect_decimal_mark
from smoteopt_ray.errors import InputError

_EXTENSION_KEY = b"ARROW:extension:name"


@dataclass(frozen=True)
class RawTable:
    """The batches of an open file, with what the file declares about them."""

    names: list[str]
    batches: Iterator[pa.Table]  # can be read once
    notation: Notation
    nominal: tuple[str, ...] = ()  # columns that the file declares to be categories
    output: str | None = None  # the target that it declares
    row_count: int | None = None  # if the file's metadata has it
    notes: tuple[str, ...] = ()
    has_missing_syntax: bool = False  # missing cells are null already, so a `?` is a value


@contextmanager
def open_table(
    source: Source, options: ReadOptions, default_decimal: str | None = None
) -> Iterator[RawTable]:
    """Open the files of `source` with `options`.

    `default_decimal` is the decimal mark of a workbook whose text cells have none.
    """
    if isinstance(source, FileList):
        with ExitStack() as stack:
            tables = [stack.enter_context(open_table(f, options, default_decimal)) for f in source]
            yield _concatenate_tables(source, tables)
        return
    file_format = detect_file_format(source, default="delimited")
    if file_format in ("keel", "arff"):
        yield _from_arff(read_arff_table(source, options.encoding))
        return
    require_file(source)
    with storage.open_local_copy(source) as path:
        if file_format == "parquet":
            yield _from_parquet(path, source)
        elif file_format == "workbook":
            from smoteopt_ray.data.readers.workbook import read_grid

            grid, mark = read_grid(path, source, options.sheet, options.decimal, default_decimal)
            raw = _from_grid(grid, source, separator=None)
            yield replace(raw, notation=Notation(raw.notation.decimal or mark, is_uniform=True))
        else:
            from smoteopt_ray.data.readers.delimited import open_grid

            with open_grid(path, source, options.encoding) as (grid, separator):
                yield _from_grid(grid, source, separator)


def _add_default_weights(table: RawTable) -> RawTable:
    if WEIGHT_COLUMN in table.names:
        return table
    batches = (b.add_column(0, WEIGHT_COLUMN, pa.array(np.ones(len(b)))) for b in table.batches)
    return replace(table, names=[WEIGHT_COLUMN, *table.names], batches=batches)


def _concatenate_tables(files: FileList, tables: list[RawTable]) -> RawTable:
    """Return the rows of all `tables` under the first one's columns, which are matched by name."""
    if any(WEIGHT_COLUMN in table.names for table in tables):
        tables = list(map(_add_default_weights, tables))
    first, orders = tables[0], []
    for index, (file, table) in enumerate(zip(files, tables, strict=True)):
        if any(storage.is_same_location(file, other) for other in files[:index]):
            raise InputError(f"{file} is named twice. Give each file once.")
        names = {name.casefold(): name for name in table.names}
        orders.append([n if n in table.names else names.get(n.casefold()) for n in first.names])
        lacking = [name for name, match in zip(first.names, orders[-1], strict=True) if not match]
        if unmatched := lacking + [name for name in table.names if name not in orders[-1]]:
            raise InputError(
                f"{files[0]} and {file} differ in the columns {format_list(unmatched)}. Several "
                "files must have the same columns."
            )
    if len(marks := {table.notation.decimal for table in tables} - {None}) > 1:
        raise InputError(f"The files {files} have different decimal marks. Export them alike.")
    batches = (
        batch.select(order).rename_columns(first.names)
        for table, order in zip(tables, orders, strict=True)
        for batch in table.batches
    )
    is_point_default = all(table.notation.is_point_default for table in tables)
    notation = Notation(next(iter(marks), None), is_point_default)
    return replace(first, batches=batches, notation=notation, row_count=None)


def _from_grid(grid: Iterator[pa.Table], source: str, separator: str | None) -> RawTable:
    first = next(grid, pa.table({}))
    head = first.slice(0, header.HEAD_ROW_COUNT)
    rows = list(zip(*(column.to_pylist() for column in head.columns), strict=True))
    layout = header.find_layout(rows, source)
    body = first.slice(layout.first_row, header.HEAD_ROW_COUNT)
    decimal = detect_decimal_mark(pa.concat_arrays([c.combine_chunks() for c in body.columns]))
    return RawTable(
        list(layout.columns),
        header.iter_data_batches(chain([first], grid), layout, source),
        Notation(decimal, is_point_default=separator in (None, ",")),
        notes=() if layout.has_header else ("Found no header: the columns are named by position.",),
    )


def _from_parquet(path: Path, source: str) -> RawTable:
    @contextmanager
    def translate_errors() -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"Cannot read {source} as Parquet: {error} Export it again.") from None

    with translate_errors():
        fields = pq.read_schema(path)
        if any((f.metadata or {}).get(_EXTENSION_KEY, b"").startswith(b"pandas.") for f in fields):
            # Periods and intervals read as their storage types until pandas registers its own.
            import pandas.core.arrays.arrow.extension_types  # noqa: F401
        file = pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False)
    labels = file.schema_arrow.names
    require_within_limits(source, 0, len(labels))
    index_columns = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    # Index columns come first, as in a CSV export.
    order = sorted(range(len(labels)), key=lambda index: labels[index] not in index_columns)
    names = header.make_unique_names(
        "" if labels[index].startswith("__index_level_") else labels[index] for index in order
    )

    def iter_batches() -> Iterator[pa.Table]:
        with translate_errors(), file:
            for batch in file.iter_batches(get_batch_row_count(len(names))):
                yield pa.table([batch.column(index) for index in order], names=names)

    return RawTable(names, iter_batches(), Notation(), row_count=file.metadata.num_rows)


def _from_arff(table: ArffTable) -> RawTable:
    columns, nominal = {}, []
    for attribute, cells in zip(table.attributes, table.values.T, strict=True):
        column = pa.array(cells, mask=np.isnan(cells))
        if attribute.kind == "category":
            column = pa.array(attribute.categories, pa.string()).take(column.cast(pa.int64()))
            if attribute.name not in table.text_attributes:
                nominal.append(attribute.name)
        elif attribute.kind == "date":
            column = convert_timestamps(cells, attribute.has_time)
        columns[attribute.name] = column
    batches = iter([pa.table(columns)] if len(table.values) else [])
    return RawTable(
        list(columns), batches, Notation("."), tuple(nominal), table.output, has_missing_syntax=True
    )

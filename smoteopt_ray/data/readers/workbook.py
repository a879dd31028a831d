"""A spreadsheet as a grid of text."""

import zipfile
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from smoteopt_ray.data.options import (
    MAX_WORKBOOK_BYTES,
    format_list,
    get_batch_row_count,
    quote_value,
    require_within_limits,
)
from smoteopt_ray.data.readers.formats import require_uncompressed_size
from smoteopt_ray.data.readers.header import HEAD_ROW_COUNT
from smoteopt_ray.data.readers.numbers import detect_decimal_mark
from smoteopt_ray.errors import InputError


def read_grid(
    path: Path,
    source: str,
    sheet_name: str | None,
    decimal: str | None,
    default_decimal: str | None,
) -> tuple[Iterator[pa.Table], str | None]:
    """Return a sheet of the workbook at `path` as strings, and its decimal mark if known.

    `source` names the file in errors. `sheet_name` defaults to the only visible table. The mark is
    `decimal`, else that of the text cells, else `default_decimal`.
    """
    try:
        _check_uncompressed_size(path, source)
        with CalamineWorkbook.from_path(path) as workbook:
            sheet = _choose_sheet(workbook, source, sheet_name)
    except (CalamineError, OSError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {source} as a workbook: {error}. Save it again.") from None
    require_within_limits(source, sheet.height, sheet.width)
    rows = sheet.iter_rows(preserve_errors=True)
    head = list(islice(rows, HEAD_ROW_COUNT))
    # Numeric cells are formatted with the text cells' decimal mark, so one parser handles both.
    texts = [cell for row in head for cell in row if isinstance(cell, str)]
    mark = decimal or detect_decimal_mark(pa.array(texts, pa.string())) or default_decimal
    return _convert_rows(chain(head, rows), sheet.width, mark or "."), mark


def _convert_rows(rows: Iterator[list[Any]], width: int, mark: str) -> Iterator[pa.Table]:
    while batch := list(islice(rows, get_batch_row_count(8 * width))):
        texts = ([_format_cell(cell, mark) for cell in cells] for cells in zip(*batch, strict=True))
        columns = list(map(pa.array, texts))
        yield pa.table(columns, names=[str(index) for index in range(len(columns))])


def _check_uncompressed_size(path: Path, source: str) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        require_uncompressed_size(source, size, MAX_WORKBOOK_BYTES, "Save the sheet as CSV.")


def _choose_sheet(workbook: CalamineWorkbook, source: str, sheet_name: str | None) -> Any:
    if sheet_name is not None and sheet_name not in workbook.sheet_names:
        names = format_list(workbook.sheet_names)
        raise InputError(f"{source} has no sheet {quote_value(sheet_name)}, only {names}.")
    metadata = workbook.sheets_metadata
    visible = [sheet.name for sheet in metadata if sheet.visible == SheetVisibleEnum.Visible]
    sheets = [
        workbook.get_sheet_by_name(name, load_merged_cells=False)
        for name in ([sheet_name] if sheet_name else visible)
    ]
    sheets = [sheet for sheet in sheets if sheet.height]
    tables = [sheet for sheet in sheets if sheet.width > 1 and sheet.height > 1] or sheets
    if not tables:
        raise InputError(f"{source} is empty. Check that the export finished.")
    if len(tables) > 1:
        names = format_list(sheet.name for sheet in tables)
        raise InputError(f"{source} has several tables: {names}. Choose one with --sheet.")
    return tables[0]


def _format_cell(cell: object, mark: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", mark)
    return str(cell)

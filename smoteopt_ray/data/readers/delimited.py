"""Delimited text files as a grid of strings, read by DuckDB."""

import bz2
import csv
import glob
import gzip
import io
import lzma
import re
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import duckdb
import pyarrow as pa

from smoteopt_ray.data.options import (
    MAX_TEXT_BYTES,
    get_batch_row_count,
    quote_value,
    require_within_limits,
)
from smoteopt_ray.data.readers.formats import require_uncompressed_size
from smoteopt_ray.data.readers.header import HEAD_ROW_COUNT, Grid
from smoteopt_ray.data.readers.keel import make_encoding_error
from smoteopt_ray.errors import InputError

_HEAD_LENGTH = 1 << 22
_ALIGNED = "  "  # in place of a separator: runs of spaces and tabs
_PADDING = re.compile(r'((?<!\S)"(?:[^"]|"")*")|[ \t]+')
_OFFLINE_CONFIG = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
# By default DuckDB may parse `#DIV/0!` as a comment, and a directory `a=1` as a column.
_CSV_OPTIONS = """header=false, comment='', quote='"', escape='"', hive_partitioning=false"""


def _open_single_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) != 1:
            raise InputError(f"{path.name} holds {len(names)} files. Unpack it and name one.")
        return archive.open(names[0])


_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pa.input_stream(path, compression="zstd"),
    ".zip": _open_single_member,
}


@contextmanager
def _open_text(path: Path, source: str, encoding: str | None) -> Iterator[io.TextIOWrapper]:
    opener = _OPENERS.get(path.suffix.lower(), lambda path: path.open("rb"))
    try:
        with opener(path) as raw, io.TextIOWrapper(raw, encoding or "utf-8") as text:
            yield text
    except (UnicodeError, LookupError) as error:
        raise make_encoding_error(source, encoding, error) from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {source}: {error}. Check for truncation.") from None


@contextmanager
def open_grid(path: Path, source: str, encoding: str | None) -> Iterator[tuple[Grid, str]]:
    """Yield the lines of the file at `path` as strings, and the separator.

    Short lines are padded with nulls. `source` names the file in errors; `encoding` defaults to
    UTF-8.
    """
    with tempfile.TemporaryDirectory() as temp_directory:
        with _open_text(path, source, encoding) as text:
            head = text.read(_HEAD_LENGTH)
            if encoding or path.suffix.lower() in _OPENERS or isinstance(text.newlines, tuple):
                path = _copy_as_utf8(head, text, Path(temp_directory, "plain.csv"), source)
        if "\0" in head:
            raise make_encoding_error(source, encoding, ValueError("it holds zero bytes"))
        lines = head.removeprefix("\ufeff").split("\n", 2 * HEAD_ROW_COUNT)[: 2 * HEAD_ROW_COUNT]
        config: dict[str, Any] = {**_OFFLINE_CONFIG, "threads": 1, "temp_directory": temp_directory}
        with duckdb.connect(config=config) as connection:
            connection.execute("set enable_progress_bar = false").fetchall()
            separator = _detect_separator(connection, lines, temp_directory, source)
            width = max(_count_cells(lines, separator), default=1)
            if separator == _ALIGNED:
                path, separator = _copy_without_padding(path, Path(temp_directory), source), " "
            require_within_limits(source, 0, width)
            # With no limit, DuckDB keeps every block that it has read. It needs memory for a few
            # chunks of 2,048 rows, at 16 bytes a cell plus the text.
            memory_limit = (128 << 20) + 4 * 2048 * (16 * width + max(map(len, lines)))
            connection.execute(f"set memory_limit = '{memory_limit}B'").fetchall()
            yield _read_csv(connection, path, separator, width + 1, source), separator


def _copy_as_utf8(head: str, stream: IO[str], output_path: Path, source: str) -> Path:
    with output_path.open("wb") as file:
        while head:
            file.write(head.encode())
            require_uncompressed_size(source, file.tell(), MAX_TEXT_BYTES, "Use a sample.")
            head = stream.read(_HEAD_LENGTH)
    return output_path


def _remove_padding(line: str) -> str:
    """Return `line` with single spaces between its cells."""
    return _PADDING.sub(lambda match: match[1] or " ", line.strip())


def _copy_without_padding(path: Path, directory: Path, source: str) -> Path:
    output_path = directory / "unpadded.csv"
    with _open_text(path, source, None) as text, output_path.open("w", encoding="utf-8") as file:
        file.writelines(f"{_remove_padding(line.removeprefix('\ufeff'))}\n" for line in text)
    return output_path


def _count_cells(lines: list[str], separator: str) -> list[int]:
    if separator == _ALIGNED:
        lines, separator = list(map(_remove_padding, lines)), " "
    widths: list[int] = []
    with suppress(csv.Error):  # DuckDB names the invalid line later
        widths.extend(len(row) for row in csv.reader(lines, delimiter=separator) if row)
    return widths


def _detect_separator(connection: Any, lines: list[str], directory: str, source: str) -> str:
    """Return the separator that DuckDB detects, checked against the rows that it would skip.

    It skips rows that do not fit: with semicolons and decimal commas, that can be the header.
    """
    require_within_limits(source, 0, max(map(lines[0].count, ",;\t")))
    sample = Path(directory, "head.csv")
    sample.write_text("\n".join(line for line in lines if line.strip()), "utf-8")

    def sniff(options: str) -> tuple[str, int, int]:
        query = (
            f"select Delimiter, SkipRows, len(Columns) from sniff_csv({_to_sql_literal(sample)}, "
        )
        try:
            return connection.execute(
                f"{query}{_CSV_OPTIONS}, all_varchar=true{options})"
            ).fetchall()[0]
        except duckdb.Error:
            return ",", 0, 1

    def get_common_width(separator: str) -> tuple[int, int]:
        return (Counter(_count_cells(lines, separator)).most_common(1) or [(1, 0)])[0]

    def count_consistent_rows(separator: str) -> int:
        width, row_count = get_common_width(separator)
        return row_count * (width > 1)

    separator, skipped, columns = sniff("")
    is_mostly_padded = 2 * sum("  " in line for line in lines) > len(lines)
    suffixes = set(Path(source.lower()).suffixes)
    if columns == 1 or skipped:
        anchored = sniff(f", ignore_errors=true, skip={max(skipped - 1, 0)}")[0]
        padded = sniff(", null_padding=true, strict_mode=false, parallel=false")[0]
        candidates = [separator, anchored, padded, ","]
        # DuckDB never proposes spaces. In a .csv file they more likely belong to a single column.
        if is_mostly_padded or suffixes.isdisjoint({".csv", ".tsv", ".tab"}):
            # The first wins a tie. Two spaces enclose an empty cell only if that fits more rows.
            has_runs = any("  " in line for line in lines)
            candidates += [_ALIGNED, " "] if has_runs else [" ", _ALIGNED]
        separator = max(candidates, key=count_consistent_rows)
    if separator == "\t" and is_mostly_padded and suffixes.isdisjoint({".tsv", ".tab"}):
        # A tab may be only one of the gaps between aligned columns.
        (width, row_count), tabbed = get_common_width(_ALIGNED), get_common_width(separator)
        if width > tabbed[0] and row_count >= tabbed[1]:
            return _ALIGNED
    return separator


def _to_sql_literal(path: Path) -> str:
    """Quote `path` for SQL. Bound parameters would make DuckDB import pandas."""
    return "'{}'".format(glob.escape(str(path)).replace("'", "''"))


def _read_csv(connection: Any, path: Path, separator: str, width: int, source: str) -> Grid:
    columns = ", ".join(f"c{index}: 'VARCHAR'" for index in range(width))
    query = (
        f"from read_csv({_to_sql_literal(path)}, {_CSV_OPTIONS}, auto_detect=false, "
        f"delim='{separator}', columns={{{columns}}}, null_padding=true, nullstr=chr(1), "
        "parallel=false, compression='none', buffer_size=8388608)"
    )
    try:
        for batch in connection.sql(query).to_arrow_reader(get_batch_row_count(width)):
            yield pa.Table.from_batches([batch])
    except (duckdb.Error, OSError, pa.ArrowException) as error:
        raise _make_csv_error(str(error), source) from None


def _make_csv_error(message: str, source: str) -> InputError:
    line = re.search(r"Error on Line: (\d+)", message)
    location = f"{source}, line {line[1]}" if line else source
    if "Invalid unicode" in message:
        return make_encoding_error(source, None, ValueError(location))
    if "Expected Number of Columns" in message:
        cause = "it has more cells than the header; text that holds the separator needs quotes"
    elif "unterminated quote" in message:
        cause = "a quotation mark is never closed"
    elif "invalid state" in message:
        cause = "its line endings or quotation marks are inconsistent"
    else:
        cause = quote_value(message.splitlines()[0])
    return InputError(f"Cannot read {location}: {cause}. Correct it, or export the table again.")

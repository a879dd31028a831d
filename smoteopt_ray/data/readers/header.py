"""Header detection in a grid of text that may have title rows and trailing empty rows."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, takewhile
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from smoteopt_ray.data.options import format_list
from smoteopt_ray.data.readers.cells import MISSING, to_boolean_array
from smoteopt_ray.data.readers.numbers import is_numeric_text
from smoteopt_ray.errors import InputError

HEAD_ROW_COUNT = 200
UNNAMED_PREFIX = "Unnamed: "  # as pandas calls such columns
_RULER_CHARACTERS = set("-=_:")  # a row of only these is a ruler, as in SQL output
Grid = Iterator[pa.Table]  # batches of string cells, with no header or types yet
Row = Sequence[str | None]  # None past the end of a short line


@dataclass(frozen=True)
class Layout:
    """The location of the data within a grid."""

    first_row: int  # of data, within the grid
    width: int  # cells in a complete row
    columns: dict[str, int]  # name -> index
    has_header: bool


def _normalize_name(raw: str) -> str:
    return " ".join(normalize("NFC", raw).split())


def make_unique_names(names: Iterable[str]) -> list[str]:
    """Return `names` trimmed, with `.1`, `.2` and so on appended to duplicates.

    Names that differ only in padding are numbered if the shortest comes first, and are otherwise
    unchanged, so that swapping `age` and `age ` never yields the same names.
    """
    raw_names = list(names)
    groups = defaultdict(list)
    for raw in raw_names:
        groups[_normalize_name(raw)].append((len(raw), raw))
    unordered = {stem for stem, group in groups.items() if stem and group != sorted(group)}
    unique: dict[str, None] = {}
    copies: Counter[str] = Counter()
    for index, raw in enumerate(raw_names):
        stem = _normalize_name(raw)
        name = stem = raw if stem in unordered else stem or f"{UNNAMED_PREFIX}{index}"
        while name in unique:
            copies[stem] += 1
            name = f"{stem}.{copies[stem]}"
        unique[name] = None
    return list(unique)


def find_duplicate_names(names: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """Map each of `names` (from `make_unique_names`) to its possible duplicates, if any."""
    present = set(names)
    groups = defaultdict(list)
    for name in names:
        groups[_normalize_name(name)].append(name)
    duplicates = {}
    for variants in groups.values():
        for name in variants:
            numbered = takewhile(present.__contains__, (f"{name}.{n}" for n in count(1)))
            if others := (*(other for other in variants if other != name), *numbered):
                duplicates[name] = others
    return duplicates


def find_layout(head: Sequence[Row], source: str) -> Layout:
    """Detect the header and data columns in `head`, the first rows of the file `source`."""
    texts = np.array([[(cell or "").strip() for cell in row] for row in head], object)
    filled = texts != ""
    filled[[set("".join(row)) <= _RULER_CHARACTERS for row in texts]] = False
    if not filled.any():
        raise InputError(f"{source} is empty. Check that the export finished.")
    numeric = is_numeric_text(pa.array(texts.ravel(), pa.string())).reshape(texts.shape)
    top = _find_first_row(filled, numeric)
    has_header = _is_header(texts[top:], numeric[top:])
    first = top + has_header
    first += int(filled[first:].any(axis=1).argmax()) if filled[first:].any() else 0
    lengths = [len(row) - row.count(None) for row in head]
    width = lengths[top]
    headers = [cell if cell and cell.strip() else "" for cell in head[top]]
    if has_header and set(lengths[first:]) == {width + 1} and filled[first:, width].any():
        width, headers = width + 1, ["", *headers]  # R writes no header for its row names
    while width > 1 and not headers[width - 1] and not filled[first:, width - 1].any():
        width -= 1
    indices = [index for index in range(width) if headers[index] or filled[first:, index].any()]
    names = [headers[index] if has_header else f"column{n}" for n, index in enumerate(indices, 1)]
    return Layout(
        first, width, dict(zip(make_unique_names(names), indices, strict=True)), has_header
    )


def _find_first_row(filled: np.ndarray, numeric: np.ndarray) -> int:
    """Return the index of the fullest row above the first full row that holds a number."""
    sizes = filled.sum(axis=1)
    occupied = sizes[sizes > 0]
    median_size = statistics.median_high(occupied[len(occupied) // 2 :])
    wide = 2 * sizes > median_size
    data = np.flatnonzero((sizes >= median_size) & numeric.any(axis=1))
    if not len(data):
        return int((sizes + ~filled[:, 0] * wide >= median_size).argmax())
    above = sizes[: data[0]]
    if median_size == 2 and len(above) and filled[data[0] - 1, 1:].any() and above.max() == 1:
        return int(data[0] - 1)  # one named column beside an index
    return int(above.argmax() if wide[: data[0]].any() else data[0])


def _is_header(texts: np.ndarray, numeric: np.ndarray) -> bool:
    top, body = texts[0], texts[1:]
    text_indices = [
        index for index, cell in enumerate(top) if cell not in MISSING and not numeric[0, index]
    ]
    unique_indices = [index for index in text_indices if top[index] not in body[:, index]]
    if not numeric[0].any():
        return bool(unique_indices)
    numbers = list(top[numeric[0]])
    if len(numbers) > 2 and numbers == [str(n) for n in range(len(numbers))]:
        return True  # the names that pandas gives an array's columns
    last = np.flatnonzero(top != "")[-1]
    return len(unique_indices) > numeric[0].sum() or any(
        numeric[1:, index].any() or (index == last and 4 * len(set(body[:, index])) < len(body))
        for index in unique_indices
    )


def iter_data_batches(grid: Iterable[pa.Table], layout: Layout, source: str) -> Iterator[pa.Table]:
    """Yield the data rows of `grid` under the column names in `layout`.

    Trailing empty rows are skipped. `source` names the file in errors.
    """
    skip, row_count = layout.first_row, 0
    pending: list[pa.Table] = []
    for batch in grid:
        batch, skip = batch.slice(min(skip, len(batch))), max(0, skip - len(batch))
        short = to_boolean_array(batch.column(layout.width - 1).is_null())
        empty = _find_empty_rows(batch)
        ragged = (short & ~empty) | ~_find_empty_rows(batch, layout.width)
        if ragged.any():
            row = int(ragged.argmax())
            cells = [cell for column in batch.columns if (cell := column[row].as_py()) is not None]
            raise InputError(
                f"{source}, data row {row_count + row + 1 - (short & empty)[:row].sum()} has "
                f"{len(cells)} cells where the table has {layout.width} columns: "
                f"{format_list(cells)}. Correct or remove that row; "
                "text that holds the separator needs quotes."
            )
        batch = batch.select(list(layout.columns.values())).rename_columns(list(layout.columns))
        if short.any():
            batch, empty = batch.filter(~short), empty[~short]
        row_count += len(batch)
        end = 0 if empty.all() else len(empty) - int(empty[::-1].argmin())
        if end:
            yield from pending
            yield batch.slice(0, end)
            pending = []
        if end < len(batch):
            pending.append(batch.slice(end))


def _find_empty_rows(batch: pa.Table, start: int = 0) -> np.ndarray:
    empty = np.ones(len(batch), bool)
    for column in batch.columns[start:]:
        if not empty.any():
            break
        empty &= ~to_boolean_array(pc.not_equal(pc.utf8_trim_whitespace(column), ""))
    return empty

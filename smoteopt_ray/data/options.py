"""The options and size limits for reading a table. Imports no NumPy, so that `--help` is fast."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from smoteopt_ray.errors import InputError
from smoteopt_ray.options import COLUMNS_PANEL, FORMAT_PANEL, Option, omit_unset

MAX_ROWS = 50_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 500_000_000  # 4 GB as float64
MAX_CLASSES = 200
MAX_TEXT_BYTES = 16 << 30  # these three are uncompressed sizes
MAX_WORKBOOK_BYTES = 2 << 30
MAX_ARCHIVE_BYTES = 1 << 30
_BATCH_CELLS = 1 << 20

_ColumnOption = partial(Option, metavar="NAME", panel=COLUMNS_PANEL)
_FormatOption = partial(Option, panel=FORMAT_PANEL)


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table. Each field is the command-line option of the same name."""

    target: Annotated[str | None, _ColumnOption("The class column. Default: the last.")] = None
    positive: Annotated[str | float | None, _ColumnOption("Default: the rarer class.")] = None
    drop: Annotated[tuple[str, ...], _ColumnOption("Leave a column out.")] = ()
    groups: Annotated[str | None, _ColumnOption("Never split rows that share it.")] = None
    time_column: Annotated[str | None, _ColumnOption("Train on earlier rows only.")] = None
    weight_column: Annotated[str | None, _ColumnOption("How much each row counts.")] = None
    encoding: Annotated[str | None, _FormatOption("If not UTF-8, as in cp1252.")] = None
    decimal: Annotated[str | None, _FormatOption("If the cells are ambiguous.", ".|,")] = None
    date_order: Annotated[str | None, _FormatOption("Likewise.", "dmy|mdy")] = None
    missing: Annotated[tuple[str, ...], _FormatOption("Also means a missing cell.", "TEXT")] = ()
    categorical: Annotated[tuple[str, ...], _ColumnOption("Read as categories.")] = ()
    numeric: Annotated[tuple[str, ...], _ColumnOption("Read as numbers, not ids.")] = ()
    sheet: Annotated[str | None, _FormatOption("The sheet of a workbook.")] = None

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> ReadOptions:
        """Create options from JSON `values`, in which tuples are lists and None means unset."""
        return cls(**omit_unset(values))

    def __post_init__(self) -> None:
        for flag, value, choices in (
            ("--decimal", self.decimal, (".", ",")),
            ("--date-order", self.date_order, ("dmy", "mdy")),
        ):
            if value not in (None, *choices):
                raise InputError(
                    f"{flag} is one of {format_list(choices)}, not {quote_value(value)}."
                )


def require_within_limits(name: object, row_count: int, column_count: int) -> None:
    """Raise InputError if `row_count` by `column_count` is too large for the table `name`."""
    for count, limit, unit in (
        (column_count, MAX_COLUMNS, "columns"),
        (row_count, MAX_ROWS, "rows"),
        (row_count * column_count, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise InputError(
                f"{name} has at least {count:,} {unit}, and the limit is {limit:,}. "
                "Use a sample of its rows, or fewer columns."
            )


def get_batch_row_count(column_count: int) -> int:
    """Return the number of rows per batch of a table with `column_count` columns."""
    return max(512, _BATCH_CELLS // max(column_count, 8))


def format_list(items: Iterable[object], max_count: int = 8) -> str:
    """Return the first `max_count` of `items`, quoted for a message, and a count of the rest."""
    quoted = [quote_value(item) for item in items]
    suffix = f" and {len(quoted) - max_count:,} more" if len(quoted) > max_count else ""
    return ", ".join(quoted[:max_count]) + suffix


def quote_value(item: object) -> str:
    """Return `item` for a message: quoted, truncated, and with control characters escaped."""
    return repr(f"{item[:57]}..." if isinstance(item, str) and len(item) > 60 else item)


def find_column(names: Sequence[str], requested_name: str, purpose: str) -> str:
    """Return the one of `names` that matches `requested_name`, or raise an error about `purpose`.

    Case and surrounding whitespace are ignored if that gives a unique match.
    """
    if requested_name in names:
        return requested_name
    matches = [name for name in names if name.casefold() == requested_name.strip().casefold()]
    if len(matches) == 1:
        return matches[0]
    hint = f"The columns are {format_list(names, 20)}"
    if close_matches := difflib.get_close_matches(requested_name, names):
        hint = f"The nearest are {format_list(close_matches)}"
    raise InputError(f"There is no column {quote_value(requested_name)} for {purpose}. {hint}.")

"""Number parsing: either decimal mark, thousands separators, currency symbols and percentages."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from smoteopt_ray.data.readers.cells import (
    Column,
    ParseResult,
    is_text,
    mask_missing_values,
    match_pattern,
)

_MAX_MAGNITUDE = 1e300
_SPACES = " \u00a0\u202f\u2009'\u2019"
_CURRENCY = "[$\u20ac\u00a3\u00a5\u20b9]"
_OTHER_MARK = {".": ",", ",": "."}


@dataclass(frozen=True)
class Notation:
    """The table-wide number format, which applies to columns whose cells are ambiguous."""

    decimal: str | None = None  # the mark that its other columns use
    is_point_default: bool = True  # false between semicolons or tabs, where 1.234 may be 1234
    is_uniform: bool = False  # true for a workbook, whose numeric cells use `decimal` too

    @property
    def default_mark(self) -> str | None:
        """The decimal mark to assume, if any."""
        return self.decimal or ("." if self.is_point_default else None)


def _build_pattern(mark: str) -> str:
    group = f"[{_OTHER_MARK[mark]}{_SPACES}]"
    integer = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}})"
    return rf"^[+-]?({integer}([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?$"


def _strip_symbols(texts: pa.Array) -> pa.Array:
    for pattern, replacement in (
        ("\u2212", "-"),
        (r"^\((.*)\)$|^(.*\d)-$", r"-\1\2"),
        (rf"^(-?){_CURRENCY}[{_SPACES}]?", r"\1"),
        (rf"[{_SPACES}]?(%|{_CURRENCY})$", ""),
    ):
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts


def _parse_by_mark(texts: pa.Array) -> dict[str, np.ndarray]:
    stripped = _strip_symbols(texts)
    is_percentage = match_pattern(texts, r"%\)?$")
    exponent = pc.if_else(is_percentage, "e-2", "")  # exact, where dividing is not
    has_two_exponents = is_percentage & match_pattern(texts, "[eE]")
    values_by_mark = {}
    for mark, other in _OTHER_MARK.items():
        valid = match_pattern(stripped, _build_pattern(mark)) & ~has_two_exponents
        plain = pc.replace_substring_regex(stripped, f"[{other}{_SPACES}]", "")
        plain = pc.binary_join_element_wise(pc.replace_substring(plain, mark, "."), exponent, "")
        values_by_mark[mark] = _to_floats(pc.if_else(valid, plain, None))
    return values_by_mark


def is_numeric_text(texts: pa.Array) -> np.ndarray:
    """Return the mask of the `texts` that are numbers under either decimal mark."""
    return match_pattern(_strip_symbols(texts), f"{_build_pattern('.')}|{_build_pattern(',')}")


def detect_decimal_mark(texts: pa.Array) -> str | None:
    """Return the decimal mark of nearly all unambiguous numbers in `texts`, or None."""
    stripped = _strip_symbols(texts)
    point, comma = (match_pattern(stripped, _build_pattern(mark)) for mark in ".,")
    points, commas = np.count_nonzero(point & ~comma), np.count_nonzero(comma & ~point)
    return "." if points > 20 * commas else "," if commas > 20 * points else None


def _to_floats(cells: pa.Array) -> np.ndarray:
    return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def parse_missing_codes(tokens: tuple[str, ...], decimal_mark: str) -> np.ndarray:
    """Return each of `tokens` as a number under `decimal_mark`, or NaN."""
    return _parse_by_mark(pa.array(tokens))[decimal_mark]


def parse_plain_numbers(
    cells: pa.Array, mark: str | None, missing: tuple[str, ...]
) -> np.ndarray | None:
    """Cast `cells` to floats, or return None unless all are finite, unformatted numbers.

    This is the fast path. `mark` is the decimal mark; `missing` lists extra missing-value tokens.
    """
    if is_text(cells.type):
        if mark is None:
            return None
        if len(cells) > 64 and parse_plain_numbers(cells[:64], mark, missing) is None:
            return None  # a cast that fails on every cell is slow
        cells = mask_missing_values(cells, missing)
        if mark == ",":
            if pc.any(pc.match_substring(cells, ".")).as_py():
                return None
            cells = pc.replace_substring(cells, ",", ".")
    elif pa.types.is_decimal(cells.type):
        cells = cells.cast(pa.string())
    elif not (pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)):
        return None
    try:
        values = _to_floats(cells)
    except pa.ArrowInvalid:
        return None
    if missing:
        codes = parse_missing_codes(missing, mark or ".")
        values = np.where(np.isin(values, codes), np.nan, values)
    return None if (np.abs(values) > _MAX_MAGNITUDE).any() else values


def read_numbers(column: Column, notation: Notation) -> ParseResult:
    """Parse `column` as numbers. `notation` applies where its cells are ambiguous."""
    explicit_mark, missing = column.options.decimal, column.options.missing
    known_mark = explicit_mark or notation.decimal or ""
    values = parse_plain_numbers(column.cells, explicit_mark or notation.default_mark, missing)
    if values is not None:
        return ParseResult(values, decimal=known_mark)
    values_by_mark = {
        mark: np.where(np.abs(parsed) > _MAX_MAGNITUDE, np.nan, parsed)
        for mark, parsed in _parse_by_mark(column.texts).items()
    }
    point, comma = values_by_mark["."], values_by_mark[","]
    points = column.counts[np.isnan(comma) & ~np.isnan(point)].sum()
    commas = column.counts[np.isnan(point) & ~np.isnan(comma)].sum()
    if not is_text(column.cells.type):
        mark = "."
    elif explicit_mark or points or commas:
        mark = known_mark = explicit_mark or ("." if points >= commas else ",")
    else:
        mark = notation.decimal or "."
        is_ambiguous = np.abs(point - comma) > 0
        if notation.is_point_default:
            is_ambiguous &= match_pattern(column.texts, ",")
        if not notation.decimal and is_ambiguous.any():
            raise column.make_error(
                is_ambiguous,
                "may hold a decimal mark or a thousands separator, and no other cell settles it. "
                + column.remedies.set_decimal_mark,
            )
    return replace(column.create_result(values_by_mark[mark]), decimal=known_mark)

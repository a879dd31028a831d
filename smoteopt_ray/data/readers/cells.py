"""One column of a file or frame, before type inference."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from smoteopt_ray.data.options import ReadOptions, quote_value
from smoteopt_ray.data.readers.remedies import FILE_REMEDIES, Remedies
from smoteopt_ray.errors import InputError

# Missing among numbers, dates or booleans, and values in a category column.
MISSING_TOKENS = ("NA", "N/A", "n/a", "NaN", "nan", "NaT", "NULL", "null")
MISSING = ("", "?", "#N/A", "<NA>", "<null>", "\\N", *MISSING_TOKENS)
# Missing among numbers, dates or booleans, though each may be a real category.
PLACEHOLDERS = ("none", "na", "n/a", "n.a.", "nan", "null", "-", "--", "\u2013", "\u2014", ".")
_BOOLEAN_PAIRS = (("false", "true"), ("no", "yes"), ("n", "y"), ("f", "t"))
BOOLEAN_TOKENS = frozenset(token for pair in _BOOLEAN_PAIRS for token in pair)
# A spreadsheet's text prefix. An apostrophe at both ends is quoting, unless a space follows the
# first, which is how `writing` marks text that ends in one.
_TEXT_PREFIX_PATTERN = r"(?s)^'(?:([=+@-](?:.*[^'])?)| ([=+@-].*'))$"
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def is_text(dtype: pa.DataType) -> bool:
    """Return whether `dtype` is an Arrow string type."""
    return dtype in (pa.string(), pa.large_string(), pa.string_view())


def _format_bytes(value: bytes) -> str:
    with suppress(UnicodeDecodeError):
        if not _CONTROL_BYTE.search(value):
            return value.decode()
    return f"0x{value.hex()}"


def decode_cells(cells: pa.Array) -> pa.Array:
    """Return `cells`, an array or a chunked array, in a type that Arrow's kernels support.

    UUIDs and binary cells become text, and other extension types their storage type. A dictionary
    stays one, since it declares categories.
    """
    dtype = cells.type
    if isinstance(cells, pa.ChunkedArray):
        chunks = cells.chunks or [pa.nulls(0, dtype)]
        return pa.chunked_array([decode_cells(chunk) for chunk in chunks])
    if pa.types.is_dictionary(dtype):
        return pa.DictionaryArray.from_arrays(cells.indices, decode_cells(cells.dictionary))
    if pa.types.is_run_end_encoded(dtype):
        return decode_cells(pc.run_end_decode(cells))
    if isinstance(dtype, pa.Bool8Type):
        return cells.storage.cast(pa.bool_())
    if isinstance(dtype, pa.UuidType):
        values = cells.storage.to_pylist()
        return pa.array([value and str(UUID(bytes=value)) for value in values], pa.string())
    if isinstance(dtype, pa.BaseExtensionType):
        if dtype.extension_name.startswith("pandas."):  # a period is stored as a bare ordinal
            return pa.array(cells.to_pandas().astype("string"), pa.string())
        return decode_cells(cells.storage)
    if dtype in (pa.binary(), pa.large_binary(), pa.binary_view()) or (
        pa.types.is_fixed_size_binary(dtype)
    ):
        values = cells.to_pylist()
        return pa.array([None if v is None else _format_bytes(v) for v in values], pa.string())
    if pa.types.is_float16(dtype):
        return cells.cast(pa.float32())
    return cells.cast(pa.string()) if pa.types.is_string_view(dtype) else cells


def decode_table(table: pa.Table) -> pa.Table:
    """Return `table` with `decode_cells` applied to each column."""
    return pa.table(list(map(decode_cells, table.columns)), names=table.column_names)


def _has_views(dtype: pa.DataType) -> bool:
    dtype = getattr(dtype, "storage_type", dtype)
    children = (dtype.field(index).type for index in range(dtype.num_fields))
    return dtype in (pa.string_view(), pa.binary_view()) or any(map(_has_views, children))


def take_cells(cells: pa.Array, indices: np.ndarray) -> pa.Array:
    """Return the `cells` at `indices`, in their type. Arrow's `take` has no kernel for views."""
    if not _has_views(cells.type):
        return cells.take(indices)
    array = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    taken = pa.concat_arrays([array[:0], *(array.slice(index, 1) for index in indices)])
    return taken if array is cells else pa.chunked_array([taken])


def cast_to_text(cells: pa.Array) -> pa.Array:
    """Return `cells` as strings, with booleans as Python prints them."""
    cells = decode_cells(cells)
    if pa.types.is_boolean(cells.type):
        return pc.if_else(cells, "True", "False")
    return cells.cast(pa.string())


def to_boolean_array(mask: pa.Array) -> np.ndarray:
    """Return `mask` as a NumPy array, with False for null."""
    return mask.fill_null(False).to_numpy(zero_copy_only=False)


def match_values(texts: pa.Array, values: Iterable[str]) -> np.ndarray:
    """Return the mask of the `texts` that equal one of `values`."""
    return to_boolean_array(pc.is_in(texts, pa.array(list(values), pa.string())))


def match_pattern(texts: pa.Array, pattern: str) -> np.ndarray:
    """Return the mask of the `texts` that contain a match of the regular expression `pattern`."""
    return to_boolean_array(pc.match_substring_regex(texts, pattern))


def mask_missing_values(
    texts: pa.Array, extra_tokens: tuple[str, ...], literals: frozenset[str] = frozenset()
) -> pa.Array:
    """Return `texts` with nulls for `extra_tokens`, and for `MISSING` apart from `literals`."""
    tokens = [*(text for text in MISSING if text not in literals), *extra_tokens]
    missing = pc.is_in(texts, pa.array(tokens, texts.type))
    return pc.if_else(missing, None, texts) if pc.any(missing).as_py() else texts


@dataclass(frozen=True)
class ParseResult:
    """The result of parsing a column as one type."""

    values: np.ndarray  # float64 per row; NaN where missing or invalid
    # Per distinct text; empty if the cells needed no parsing.
    invalid_mask: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))
    source_format: str = ""  # see `Feature.source_format`
    decimal: str = ""  # see `Feature.decimal`


@dataclass(frozen=True, eq=False)
class Column:
    """The raw `cells` of the column `name`, with the `options` that apply to parsing them."""

    name: str
    cells: pa.ChunkedArray
    row_numbers: np.ndarray
    options: ReadOptions
    literals: frozenset[str] = frozenset()  # tokens in `MISSING` that are values here
    remedies: Remedies = FILE_REMEDIES
    category_tokens: tuple[str, ...] = MISSING_TOKENS  # those in `MISSING` that may be categories

    @cached_property
    def _encoded(self) -> tuple[pa.Array, pa.Array]:
        """The trimmed text of each distinct cell, and each row's index into those texts."""
        cells = self.cells
        if pa.types.is_null(cells.type):
            cells = cells.cast(pa.string())
        encoded = pc.dictionary_encode(cells).combine_chunks()
        try:
            texts = pc.utf8_trim_whitespace(cast_to_text(encoded.dictionary))
        except pa.ArrowException:  # intervals have no cast to text
            texts = pa.nulls(len(encoded.dictionary), pa.string())
        texts = pc.replace_substring_regex(texts, _TEXT_PREFIX_PATTERN, r"\1\2")
        return pc.utf8_normalize(texts, "NFC"), encoded.indices

    @cached_property
    def levels(self) -> tuple[pa.Array, np.ndarray]:
        """The distinct texts, trimmed and sorted, and each row's index into them or -1."""
        texts, indices = self._encoded
        texts = mask_missing_values(texts, self.options.missing, self.literals)
        distinct = pc.unique(texts).drop_null().sort()
        codes = pc.index_in(texts, distinct).take(indices).fill_null(-1)
        return distinct, codes.to_numpy()

    def contains_match(self, pattern: str) -> bool:
        """Return whether any text cell matches `pattern`.

        Low-cardinality columns are deduplicated first.
        """
        has_few_levels = len(self.cells) > 1024 and len(pc.unique(self.cells[:256])) <= 128
        cells = pc.unique(self.cells) if has_few_levels else self.cells
        return bool(match_pattern(cells, pattern).any())

    def find_missing_tokens(self, candidates: Iterable[str] | None = None) -> list[str]:
        """Return the `candidates` that occur and that only `MISSING` marks as missing.

        The default is `category_tokens`.
        """
        candidates = self.category_tokens if candidates is None else candidates
        tokens = {text for text in candidates if text and text in MISSING}
        tokens -= {*self.options.missing, *self.literals}
        if not tokens or not is_text(self.cells.type):
            return []
        texts = self._encoded[0]
        return sorted(set(texts.filter(match_values(texts, tokens)).to_pylist()))

    def keep_literals(self, candidates: Iterable[str] | None = None) -> Column:
        """Return this column with `candidates` as values, apart from those in `options.missing`."""
        tokens = self.find_missing_tokens(candidates)
        return replace(self, literals=self.literals.union(tokens)) if tokens else self

    @property
    def texts(self) -> pa.Array:
        """The distinct texts, trimmed and sorted."""
        return self.levels[0]

    @cached_property
    def counts(self) -> np.ndarray:
        """The row count of each of `texts`."""
        return np.bincount(self.levels[1] + 1, minlength=len(self.texts) + 1)[1:]

    def expand_to_rows(self, text_values: np.ndarray) -> np.ndarray:
        """Map `text_values`, one for each of `texts`, to rows. Missing rows get NaN."""
        return np.append(text_values, np.nan)[self.levels[1]]

    def create_result(self, text_values: np.ndarray, source_format: str = "") -> ParseResult:
        """Return the result of `text_values` (NaN for a failure) in `source_format`."""
        placeholder = match_values(pc.utf8_lower(self.texts), PLACEHOLDERS)
        return ParseResult(
            self.expand_to_rows(text_values), np.isnan(text_values) & ~placeholder, source_format
        )

    def make_error(self, invalid_mask: np.ndarray, problem: str) -> InputError:
        """Return an error of `problem` for the first cell whose text is in `invalid_mask`."""
        rows = np.flatnonzero(self.expand_to_rows(invalid_mask) == 1)
        cell = self.texts[self.levels[1][rows[0]]].as_py()
        others = f" (one of {len(rows):,} such cells)" if len(rows) > 1 else ""
        return InputError(
            f"Column {quote_value(self.name)}, data row {self.row_numbers[rows[0]]}: "
            f"{quote_value(cell)}{others} {problem}"
        )


def read_booleans(column: Column) -> ParseResult:
    """Parse `column` as 0 for false and 1 for true."""
    lower = pc.utf8_lower(column.texts)
    values = np.full(len(lower), np.nan)
    for value, tokens in enumerate(zip(*_BOOLEAN_PAIRS, ("0", "1"), strict=True)):
        values[match_values(lower, tokens)] = value
    return column.create_result(values)


def detect_boolean_format(column: Column) -> str | None:
    """Return the tokens of `column`, such as `no/yes`, if it holds only one boolean pair."""
    if len(column.texts) > 12:
        return None
    texts = column.texts.take(np.argsort(column.counts, kind="stable")).to_pylist()
    by_lowercase = {text.lower(): text for text in texts}
    for pair in _BOOLEAN_PAIRS:
        # A lone `F` or `N` is more likely a category, such as a sex.
        if set(by_lowercase) == set(pair) or (
            pair == _BOOLEAN_PAIRS[0] and set(by_lowercase) < set(pair)
        ):
            return "/".join(by_lowercase.get(token, token.title()) for token in pair)
    return None

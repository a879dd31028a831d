"""Type inference for every format. It uses cells and column names, never the label."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from smoteopt_ray.data.dataset import Feature
from smoteopt_ray.data.options import ReadOptions, find_column, format_list, quote_value
from smoteopt_ray.data.readers.assembly import Levels, TypedColumn
from smoteopt_ray.data.readers.cells import (
    BOOLEAN_TOKENS,
    MISSING,
    MISSING_TOKENS,
    Column,
    ParseResult,
    decode_table,
    detect_boolean_format,
    is_text,
    match_pattern,
    match_values,
    read_booleans,
)
from smoteopt_ray.data.readers.dates import read_dates
from smoteopt_ray.data.readers.header import UNNAMED_PREFIX, find_duplicate_names
from smoteopt_ray.data.readers.identifiers import (
    LOW_CARDINALITY,
    has_id_token,
    has_identifier_name,
    is_code,
    is_exported_index,
    is_identifier,
)
from smoteopt_ray.data.readers.labels import choose_missing_token_classes
from smoteopt_ray.data.readers.numbers import Notation, is_numeric_text, read_numbers
from smoteopt_ray.data.readers.remedies import FILE_REMEDIES, Remedies
from smoteopt_ray.errors import InputError

MAX_CATEGORIES = 1000
# Exclusion reasons, as templates over `Remedies`.
_IDENTIFIER = "an identifier, not a measurement ({0.keep_identifier})"
_ROW_INDEX = "an exported row index ({0.keep_identifier})"
_FREE_TEXT = "text with too many distinct values, such as names or ids ({0.keep_text})"
_MIXED = "a mix of numbers and many kinds of text ({0.keep_text})"
_IDENTIFYING_REASONS = (_IDENTIFIER, _ROW_INDEX, _FREE_TEXT, _MIXED)
NOT_A_NUMBER = "is not a finite number. Correct it, or {0.mark_cell_missing}"
NOT_A_DATE = "is not a date like the others. Correct it, or {0.mark_cell_missing}"
_COLUMN_REMEDY = "; or {0.convert_or_drop}."


class TableColumns:
    """A `ColumnSource` that infers the column types of an Arrow `table` on demand.

    `row_numbers` locate rows in errors. `notation` and `options` control parsing. If
    `has_missing_syntax`, missing cells are null already and `?` is a value. Errors and notes
    suggest `remedies`.
    """

    def __init__(
        self,
        table: pa.Table,
        row_numbers: np.ndarray,
        notation: Notation,
        options: ReadOptions,
        has_missing_syntax: bool = False,
        remedies: Remedies = FILE_REMEDIES,
    ) -> None:
        self.table, self.row_numbers = decode_table(table), row_numbers
        self.notation, self.options, self._remedies = notation, options, remedies
        self._has_missing_syntax = has_missing_syntax
        self.names = names = table.column_names
        self._categorical = {find_column(names, n, "--categorical") for n in options.categorical}
        self._numeric = {find_column(names, name, "--numeric") for name in options.numeric}
        self._reasons: dict[str, str | None] = {}  # of typed columns; None for a feature
        self._notes: dict[str, str] = {}

    @cached_property
    def _duplicate_names(self) -> dict[str, tuple[str, ...]]:
        return find_duplicate_names(self.names)

    @cached_property
    def _leading_unnamed(self) -> set[str]:
        return set(takewhile(lambda name: name.startswith(UNNAMED_PREFIX), self.names))

    def _is_declared_categorical(self, name: str) -> bool:
        return name in self._categorical or pa.types.is_dictionary(self.table.field(name).type)

    def get_column(self, name: str, rows: np.ndarray | None = None) -> Column:
        """Return `rows` (default all) of column `name`, with dictionaries and durations decoded."""
        cells, row_numbers = self.table.column(name), self.row_numbers
        # --categorical alone does not make a `?` in delimited text a value; a declaration does.
        is_declared = pa.types.is_dictionary(cells.type) or (
            self._has_missing_syntax and name in self._categorical
        )
        if pa.types.is_dictionary(cells.type):
            cells = cells.cast(cells.type.value_type)
        if pa.types.is_nested(cells.type):
            cells = pa.chunked_array([pa.nulls(len(cells), pa.string())])
        if is_text(cells.type):
            cells = cells.cast(pa.string())
        if pa.types.is_duration(cells.type):
            cells = pa.chunked_array([cells.to_numpy() / np.timedelta64(1, "s")])
        if rows is not None and len(rows) < len(cells):
            cells, row_numbers = cells.take(rows), row_numbers[rows]
        literals = frozenset({"?"} if self._has_missing_syntax else ())
        tokens = MISSING if is_declared else MISSING_TOKENS
        return Column(name, cells, row_numbers, self.options, literals, self._remedies, tokens)

    def get_levels(self, name: str, rows: np.ndarray | None = None) -> Levels:
        column = self.get_column(name, rows)
        if column.find_missing_tokens() and (
            self._is_declared_categorical(name) or not _is_numeric_or_boolean(column)
        ):
            column = column.keep_literals()
        return _get_levels(column)

    def read_labels(self, name: str) -> tuple[Levels, list[str]]:
        column = self.get_column(name)
        tokens = column.find_missing_tokens()
        if not tokens:
            return _get_levels(column), []
        if self._is_declared_categorical(name):
            classes = tokens
        elif self.options.positive in tokens:
            classes = [str(self.options.positive)]
        elif not len(column.texts) or _is_numeric_or_boolean(column):
            classes = []
        else:
            literal_column = column.keep_literals()
            counts = dict(
                zip(literal_column.texts.to_pylist(), literal_column.counts.tolist(), strict=True)
            )
            token_counts = {token: counts.pop(token) for token in tokens}
            classes = choose_missing_token_classes(name, token_counts, counts)
        notes = []
        for token in tokens:
            role = f"missing (--categorical {quote_value(name)} keeps it as a class)"
            if token in classes:
                role = f"a class (--missing {token} leaves its rows out)"
            notes.append(f"Read the label {quote_value(token)} as {role}.")
        return _get_levels(column.keep_literals(classes)), notes

    def get_note(self, name: str) -> str | None:
        return self._notes.get(name)

    def has_dates(self, name: str) -> bool:
        """Return whether `get_timestamps` reads the column `name` as dates."""
        return _read_likely_dates(self.get_column(name)) is not None

    def get_numbers(self, name: str, rows: np.ndarray) -> np.ndarray:
        column = self.get_column(name, rows)
        return require_parsed(
            column, read_numbers(column, self.notation), "is not a finite number."
        )

    def get_timestamps(self, name: str, rows: np.ndarray) -> np.ndarray:
        column = self.get_column(name, rows)
        if dates := _read_likely_dates(column):
            return require_parsed(column, dates, f"{NOT_A_DATE}.")
        problem = "is neither a date nor a number, and so cannot order the rows in time."
        return require_parsed(column, read_numbers(column, self.notation), problem)

    def read_feature(self, name: str, rows: np.ndarray) -> TypedColumn | str:
        typed = self._infer_feature(self.get_column(name, rows))
        self._reasons[name] = typed if isinstance(typed, str) else None
        if isinstance(typed, str):
            return typed.format(self._remedies)
        return replace(typed[0], duplicate_names=self._duplicate_names.get(name, ())), typed[1]

    def find_identifier_codes(self, name: str, rows: np.ndarray) -> np.ndarray | None:
        if self._reasons.get(name, _IDENTIFIER) not in _IDENTIFYING_REASONS:
            return None
        column = self.get_column(name, rows)
        if not _has_repeated_cells(column):
            return None
        if name not in self._reasons:  # named in --drop, so not typed yet
            with suppress(InputError):
                self.read_feature(name, rows)
        reason = self._reasons.get(name)
        if reason not in _IDENTIFYING_REASONS or len(column.texts) <= LOW_CARDINALITY:
            return None
        if reason != _IDENTIFIER and column.counts.max() > max(LOW_CARDINALITY, 0.05 * len(rows)):
            return None
        return column.levels[1]

    def _infer_feature(self, column: Column) -> TypedColumn | str:
        name = column.name
        if name in self._categorical:
            return self._read_categories(column)
        if name in self._numeric:
            numbers = read_numbers(column, self.notation)
            require_parsed(column, numbers, f"{NOT_A_NUMBER}.")
            return _create_numeric_feature(name, numbers)
        if self._is_declared_categorical(name) and column.find_missing_tokens():
            return self._infer_from_text(column.keep_literals())
        if dates := _read_likely_dates(column):
            values = require_parsed(column, dates, NOT_A_DATE + _COLUMN_REMEDY)
            has_time = bool((values % 86400 > 0).any())
            order = dates.source_format or self.options.date_order or ""
            return Feature(name, "date", source_format=order, has_time=has_time), values
        numbers = read_numbers(column, self.notation)
        if name in self._leading_unnamed and is_exported_index(column, numbers):
            return _ROW_INDEX
        if _is_mostly_parsed(column, numbers):
            return self._infer_from_numbers(column, numbers)
        return self._infer_from_text(column)

    def _infer_from_numbers(self, column: Column, numbers: ParseResult) -> TypedColumn | str:
        invalid = numbers.invalid_mask
        if invalid.any():
            if invalid.sum() > LOW_CARDINALITY and 10 * invalid.sum() > len(invalid):
                return _MIXED
            if has_id_token(column.name):
                return self._infer_from_text(column)
            if _has_text_level(column, invalid):
                typed = self._read_categories(column)
                texts = format_list(column.texts.filter(invalid).to_pylist())
                self._notes[column.name] = (
                    f"a few numbers are mixed with {texts}, so all are categories "
                    f"({self._remedies.mark_text_missing})"
                )
                return typed
        require_parsed(column, numbers, NOT_A_NUMBER + _COLUMN_REMEDY)
        feature, values = _create_numeric_feature(column.name, numbers)
        if feature.kind == "integer" or np.nanmin(values) > 2.0**53:
            if is_identifier(column.name, values[~np.isnan(values)]):
                return self._read_categories(column) if is_code(column) else _IDENTIFIER
            if is_text(column.cells.type) and column.contains_match(r"^\s*0\d+\s*$"):
                return self._infer_from_text(column)  # a zero-padded code, such as a postcode
        return feature, values

    def _infer_from_text(self, column: Column) -> TypedColumn | str:
        distinct, cell_count = len(column.texts), column.counts.sum()
        if not distinct:
            return "no readable values"
        if source_format := detect_boolean_format(column):
            feature = Feature(column.name, "boolean", source_format=source_format)
            return feature, read_booleans(column).values
        if distinct > LOW_CARDINALITY and has_identifier_name(column.name) and not is_code(column):
            return _IDENTIFIER
        if (
            distinct > min(MAX_CATEGORIES, max(LOW_CARDINALITY, cell_count / 2))
            or distinct == cell_count >= 8
        ):
            return _FREE_TEXT
        return self._read_categories(column)

    def _read_categories(self, column: Column) -> TypedColumn:
        column = column.keep_literals()
        categories = tuple(column.texts.to_pylist())
        if tokens := sorted(column.literals.intersection(categories)):
            predicate = "is a category" if len(tokens) == 1 else "are categories"
            remedy = self._remedies.mark_token_missing.format(token=tokens[0])
            self._notes[column.name] = f"{format_list(tokens)} {predicate} ({remedy})"
        codes = column.expand_to_rows(np.arange(len(categories), dtype=float))
        return Feature(column.name, "category", categories), codes


def _get_levels(column: Column) -> Levels:
    return column.texts.to_pylist(), column.levels[1]


def _is_numeric_or_boolean(column: Column) -> bool:
    """Return whether `column` has values, and they are all numbers or all boolean tokens."""
    is_boolean = match_values(pc.utf8_lower(column.texts), BOOLEAN_TOKENS)
    return bool(len(column.texts) and (is_boolean.all() or is_numeric_text(column.texts).all()))


def _has_repeated_cells(column: Column) -> bool:
    cells = column.cells
    return bool(len(pc.unique(cells).drop_null()) < len(cells) - cells.null_count)


def _has_text_level(column: Column, invalid: np.ndarray) -> bool:
    """Return whether the `invalid` texts among a few numbers recur, unlike typos."""
    texts = column.texts.filter(invalid)
    is_malformed = is_numeric_text(texts) | match_pattern(texts, r"(?i)^#|^[+-]?inf(inity)?$")
    return bool(
        len(invalid) <= LOW_CARDINALITY
        and not is_malformed.any()
        and column.counts[invalid].max() >= max(3, column.counts.sum() / 100)
    )


def require_parsed(column: Column, result: ParseResult, problem: str) -> np.ndarray:
    """Return the values of `result`, or raise InputError for the first invalid cell of `column`.

    `problem` ends the message, and is a format string over the column's `Remedies`.
    """
    if result.invalid_mask.any():
        raise column.make_error(result.invalid_mask, problem.format(column.remedies))
    return result.values


def _read_likely_dates(column: Column) -> ParseResult | None:
    is_likely = _is_date_like(column) and _is_mostly_parsed(column, dates := read_dates(column))
    return dates if is_likely else None


def _is_date_like(column: Column) -> bool:
    if not is_text(column.cells.type):
        return pa.types.is_timestamp(column.cells.type) or pa.types.is_date(column.cells.type)
    return column.contains_match(
        r"\d[-/.]\d+[-/.]\d|[A-Za-z]{3}.*\d\d|"
        r"^\s*(\d{4}-\d\d|\d\d?[-/]\d{4}|\d{4}[-/ ][A-Za-z]{3,9}\.?)\s*$"
    )


def _is_mostly_parsed(column: Column, result: ParseResult) -> bool:
    """Return whether `result` covers most cells, or most distinct cells, of `column`."""
    parsed_count = np.count_nonzero(~np.isnan(result.values))
    invalid = result.invalid_mask
    if not invalid.any() or not parsed_count:
        return bool(parsed_count)
    return bool(
        parsed_count >= column.counts[invalid].sum() or (~invalid).sum() > 3 * invalid.sum()
    )


def _create_numeric_feature(name: str, numbers: ParseResult) -> TypedColumn:
    values = numbers.values
    is_fractional = ((values != np.rint(values)) & ~np.isnan(values)).any()
    is_integer = not is_fractional and not (np.abs(values) >= 2.0**63).any()
    feature = Feature(name, "integer" if is_integer else "number", decimal=numbers.decimal)
    return feature, values + 0.0  # -0.0 becomes 0.0

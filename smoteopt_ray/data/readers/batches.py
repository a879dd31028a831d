"""New rows, read under the schema of the training table."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from smoteopt_ray.data.dataset import Feature, Schema
from smoteopt_ray.data.options import ReadOptions, find_column, format_list, quote_value
from smoteopt_ray.data.readers.cells import Column, read_booleans
from smoteopt_ray.data.readers.dates import read_dates
from smoteopt_ray.data.readers.formats import Source
from smoteopt_ray.data.readers.header import find_duplicate_names
from smoteopt_ray.data.readers.inference import (
    NOT_A_DATE,
    NOT_A_NUMBER,
    TableColumns,
    require_parsed,
)
from smoteopt_ray.data.readers.labels import normalize_label
from smoteopt_ray.data.readers.numbers import Notation, read_numbers
from smoteopt_ray.data.readers.remedies import FILE_REMEDIES, Remedies
from smoteopt_ray.data.readers.tables import open_table
from smoteopt_ray.errors import InputError

_UNSEEN_CODE = -1.0  # the value of a category that the schema lacks
_NUMERIC_CODE = re.compile(r"[+-]?\d+([.,]\d+)?(e[+-]\d{1,3})?")


@dataclass(frozen=True, eq=False)
class Batch:
    """Consecutive rows of a file."""

    values: np.ndarray  # float64, rows x the schema's features
    passthrough: pa.Table  # the passthrough columns, unparsed
    row_numbers: np.ndarray
    notation: Notation
    cells: pa.Table  # the features' columns, unparsed


def read_batches(
    source: Source, schema: Schema, options: ReadOptions = ReadOptions(), keep: Sequence[str] = ()
) -> Iterator[Batch]:
    """Yield the rows of `source` in order, as the features of `schema`, matched by name.

    `options` override the stored read options. The columns in `keep` are passed through.
    """
    has_comma = any(feature.decimal == "," for feature in schema.features)
    with open_table(source, options, "," if has_comma else None) as raw:
        reader = FeatureReader(schema, raw.names, source, options)
        names = [find_column(raw.names, name, f"reading {source}") for name in keep]
        row_count = 0
        for table in raw.batches:
            row_numbers = np.arange(row_count + 1, row_count + len(table) + 1)
            row_count += len(table)
            values = reader.read_values(table, row_numbers, raw.notation)
            kept = table.select(list(dict.fromkeys(names)))
            yield Batch(values, kept, row_numbers, raw.notation, reader.select_cells(table))
        if not row_count:
            raise InputError(f"{source} has no rows. Check that the export finished.")


def map_labels_to_classes(columns: TableColumns, schema: Schema, source: Source) -> np.ndarray:
    """Return each row's int32 index in `schema.classes`, or -1 where its label is missing.

    `columns` holds the target column; `source` names the file in errors.
    """
    column = columns.get_column(schema.target)
    column = replace(column, options=_add_stored_missing(column.options, schema))
    texts, codes = column.keep_literals(map(str, schema.classes)).levels
    codes_by_label = {normalize_label(label): code for code, label in enumerate(schema.classes)}
    labels = texts.to_pylist()
    if unknown := [text for text in labels if normalize_label(text) not in codes_by_label]:
        raise InputError(
            f"{source} has labels that the training table lacks: {format_list(unknown)}. "
            f"Correct them to one of {format_list(schema.classes)}, or remove those rows."
        )
    class_indices = [codes_by_label[normalize_label(text)] for text in labels]
    return np.array([*class_indices, -1], np.int32)[codes]


def _add_stored_missing(options: ReadOptions, schema: Schema) -> ReadOptions:
    return replace(options, missing=tuple(dict.fromkeys(schema.missing + options.missing)))


def _match_columns(schema: Schema, names: Sequence[str], source: Source) -> dict[str, str]:
    """Map each feature to its column among `names`, which come from `make_unique_names`."""
    known = {schema.target, *(feature.name for feature in schema.features)}
    present, duplicates = set(names), find_duplicate_names(names)
    unmatched = defaultdict(list)
    for name in present - known:
        unmatched[name.casefold()].append(name)
    matched = {}
    for feature in schema.features:
        name = feature.name
        candidates = [name] if name in present else sorted(unmatched[name.casefold()])
        if not candidates:
            continue
        matched[name] = candidates[0]
        others = duplicates.get(matched[name], ())
        candidates += [other for other in others if other not in known | {*feature.duplicate_names}]
        if len(candidates) > 1:
            raise InputError(
                f"{source} has several columns that may be the model's {quote_value(name)}: "
                f"{format_list(candidates)}. Keep one of them, or give each a distinct name."
            )
    if absent := [feature.name for feature in schema.features if feature.name not in matched]:
        raise InputError(
            f"{source} lacks {'a column' if len(absent) == 1 else 'columns'} that the model "
            f"needs: {format_list(absent, 20)}. It has {format_list(names, 20)}."
        )
    return matched


class FeatureReader:
    """Reads the features of `schema` from successive batches with the columns `names`.

    Each column keeps one date order and decimal mark throughout. `options` override the stored read
    options. Errors name `source` and suggest `remedies`.
    """

    def __init__(
        self,
        schema: Schema,
        names: Sequence[str],
        source: Source,
        options: ReadOptions,
        remedies: Remedies = FILE_REMEDIES,
    ) -> None:
        self._options = replace(_add_stored_missing(options, schema), categorical=(), numeric=())
        self._schema, self._remedies = schema, remedies
        self._date_orders: dict[str, str] = {}
        self._decimal_marks: dict[str, str] = {}
        self._names = _match_columns(schema, names, source)

    def select_cells(self, table: pa.Table) -> pa.Table:
        """Return the features' columns of `table`, under the features' names."""
        return table.select(list(self._names.values())).rename_columns(list(self._names))

    def read_values(
        self, table: pa.Table, row_numbers: np.ndarray, notation: Notation
    ) -> np.ndarray:
        """Return the feature values of `table`, whose numbers are in `notation`.

        `row_numbers` locate rows in errors.
        """
        columns = TableColumns(table, row_numbers, notation, self._options, remedies=self._remedies)
        values = np.empty((len(self._schema.features), len(table)))
        for index, feature in enumerate(self._schema.features):
            column = columns.get_column(self._names[feature.name])
            values[index] = self._read_feature(column, feature, notation)
        return np.ascontiguousarray(values.T)

    def _read_numbers(self, column: Column, feature: Feature, notation: Notation) -> np.ndarray:
        """Parse with the decimal mark of earlier batches, else of the file, else of training."""
        # A mark that the training table also had does not override its columns' marks.
        is_new = notation.is_uniform or notation.decimal != self._schema.detected_decimal
        file_mark = notation.decimal if is_new else None
        mark = self._decimal_marks.get(feature.name) or file_mark or feature.decimal
        numbers = read_numbers(column, replace(notation, decimal=mark or notation.decimal))
        self._decimal_marks[feature.name] = numbers.decimal
        return require_parsed(column, numbers, f"{NOT_A_NUMBER}.")

    def _read_feature(self, column: Column, feature: Feature, notation: Notation) -> np.ndarray:
        if feature.kind == "category":
            return _encode_categories(column, feature.categories)
        if feature.kind == "boolean":
            problem = "is neither true nor false. Correct it, or {0.mark_cell_missing}."
            return require_parsed(column, read_booleans(column), problem)
        if feature.kind != "date":
            return self._read_numbers(column, feature, notation)
        if order := self._date_orders.get(feature.name):
            column = replace(column, options=replace(column.options, date_order=order))
        dates = read_dates(column, feature.source_format)
        self._date_orders[feature.name] = order or dates.source_format
        return require_parsed(column, dates, NOT_A_DATE + ", or {0.override_date_order}.")


def _normalize_category(text: str) -> str | Decimal:
    """Return a key that spreadsheets preserve: they change `007` to `7` and `true` to `TRUE`."""
    key = re.sub("^'(?=[=+@-])", "", normalize_label(text))
    return Decimal(key.replace(",", ".")) if _NUMERIC_CODE.fullmatch(key) else key


def _round_key_to_float(text: str) -> str | float:
    """Return a key that float64 preserves: it rounds codes of more than 15 digits."""
    key = _normalize_category(text)
    return float(key) if isinstance(key, Decimal) else key


def _encode_categories(column: Column, categories: tuple[str, ...]) -> np.ndarray:
    column = column.keep_literals(categories)
    indices = pc.index_in(column.texts, pa.array(categories, pa.string()))
    codes = indices.fill_null(int(_UNSEEN_CODE)).to_numpy().astype(float)
    if indices.null_count:
        has_floats = pa.types.is_floating(column.cells.type) or any("e+" in c for c in categories)
        get_key: Callable[[str], Hashable] = (
            _round_key_to_float if has_floats else _normalize_category
        )
        codes_by_key: dict[Hashable, float] = {}
        for code, key in enumerate(map(get_key, categories)):
            codes_by_key[key] = _UNSEEN_CODE if key in codes_by_key else code
        unknown = column.texts.filter(indices.is_null()).to_pylist()
        codes[codes == _UNSEEN_CODE] = [
            codes_by_key.get(get_key(text), _UNSEEN_CODE) for text in unknown
        ]
    return column.expand_to_rows(codes)

"""The last step of every reader: assign column roles and build the data set."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Protocol

import numpy as np

from smoteopt_ray.data.dataset import Dataset, Feature, Schema, normalize_weights
from smoteopt_ray.data.encoding import MAX_LEVELS
from smoteopt_ray.data.options import (
    MAX_CLASSES,
    ReadOptions,
    find_column,
    format_list,
    quote_value,
)
from smoteopt_ray.data.readers.labels import read_classes
from smoteopt_ray.data.readers.remedies import FILE_REMEDIES
from smoteopt_ray.errors import InputError

Levels = tuple[Sequence[str], np.ndarray]  # distinct cells, and each row's index into them or -1
TypedColumn = tuple[Feature, np.ndarray]

WEIGHT_COLUMN = "{weight}"  # holds the instance weights of an ARFF file
_SAMPLE_ROW_COUNT = 10_000
_KIND_NAMES = {
    "number": "numbers",
    "integer": "whole numbers",
    "boolean": "booleans",
    "category": "categories",
    "date": "dates",
}


class ColumnSource(Protocol):
    """A table whose columns are parsed on demand, according to their roles."""

    @property
    def names(self) -> Sequence[str]: ...

    def get_levels(self, name: str, rows: np.ndarray | None = None) -> Levels:
        """Return the distinct texts of column `name`, and the codes of `rows` (default all)."""

    def read_labels(self, name: str) -> tuple[Levels, list[str]]:
        """Return column `name` as class labels, and notes on its missing-value tokens."""

    def get_note(self, name: str) -> str | None:
        """Return the note, if any, on how `read_feature` typed column `name`."""

    def get_numbers(self, name: str, rows: np.ndarray) -> np.ndarray:
        """Return `rows` of column `name` as numbers, with NaN where missing."""

    def get_timestamps(self, name: str, rows: np.ndarray) -> np.ndarray:
        """Return `rows` of column `name` as numbers that increase with time."""

    def read_feature(self, name: str, rows: np.ndarray) -> TypedColumn | str:
        """Return `rows` of column `name` as a feature, or the reason for its exclusion."""

    def find_identifier_codes(self, name: str, rows: np.ndarray) -> np.ndarray | None:
        """Return the codes of `rows` (-1 where missing) if column `name` is an identifier."""


@dataclass(frozen=True)
class ColumnRoles:
    """The columns that are not features."""

    target: str
    groups: str | None
    time: str | None
    excluded: dict[str, str]  # column -> reason
    weight: str | None = None


def find_weight_column(names: Sequence[str], options: ReadOptions) -> str | None:
    """Return the one of `names` that weights the rows: that in `options`, else the file's own."""
    if options.weight_column is not None:
        return find_column(names, options.weight_column, "--weight-column")
    return WEIGHT_COLUMN if WEIGHT_COLUMN in names and WEIGHT_COLUMN not in options.drop else None


def _assign_roles(columns: ColumnSource, options: ReadOptions, default_target: str) -> ColumnRoles:
    def find(name: str | None, option: str) -> str | None:
        return None if name is None else find_column(names, name, option)

    names = columns.names
    target = find(options.target, "--target") or default_target
    groups, time = find(options.groups, "--groups"), find(options.time_column, "--time-column")
    excluded = {find_column(names, name, "--drop"): "named in --drop" for name in options.drop}
    if groups:
        excluded[groups] = "it defines the groups"
    if time:
        excluded[time] = "it orders the rows in time"
    if WEIGHT_COLUMN in names:
        excluded.setdefault(WEIGHT_COLUMN, "--weight-column replaces it")
    if weight := find_weight_column(names, options):
        excluded[weight] = "it weights the rows"
    if target in excluded:
        raise InputError(
            f"{quote_value(target)} cannot be the target: {excluded[target]}. "
            "Choose one with --target."
        )
    return ColumnRoles(target, groups, time, excluded, weight)


def assemble_dataset(
    name: str, columns: ColumnSource, options: ReadOptions, default_target: str
) -> Dataset:
    """Build the data set `name` from `columns`.

    `options` assigns the roles; `default_target` applies if it names no target.
    """
    roles = _assign_roles(columns, options, default_target)
    (spellings, codes), label_notes = columns.read_labels(roles.target)
    if not len(codes):
        raise InputError(f"{name} has no rows. Check that the export finished.")
    _require_classes(columns, roles.target, (spellings, codes), options.target is not None)
    rows, weights = np.flatnonzero(codes >= 0), None
    label_notes += describe_unlabelled_rows(len(codes) - len(rows))
    if roles.weight:
        weights = read_weights(columns, roles.weight, rows)
        if not weights.any():
            raise InputError(f"Every weight in {quote_value(roles.weight)} is 0. Correct them.")
        if count := np.sum(weights == 0):
            label_notes.append(f"Left out {count:,} of the rows for a weight of 0.")
        rows, weights = rows[weights > 0], normalize_weights(weights[weights > 0])
    classes, y, notes = read_classes(spellings, codes[rows], options.positive)
    notes += label_notes
    groups = None if roles.groups is None else read_group_codes(columns, roles.groups, rows)
    times = None if roles.time is None else read_times(columns, roles.time, rows)
    features, values, exclusion_notes = read_features(columns, roles, rows)
    if not features:
        raise InputError(" ".join([f"{name} has no column to learn from.", *exclusion_notes]))
    notes += [*describe_features(features, values), *exclusion_notes]
    schema = Schema(features, roles.target, classes)
    identifiers = find_repeating_identifiers(columns, roles, rows)
    return Dataset(
        name, schema, values, y, rows + 1, groups, times, tuple(notes), identifiers, weights=weights
    )


def find_repeating_identifiers(
    columns: ColumnSource, roles: ColumnRoles, rows: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the identifier `columns` without `roles` whose values repeat in `rows`.

    Codes are int64, -1 where missing. Call it after `read_features` with the same arguments, so
    that no column is typed twice.
    """
    identifiers = {}
    for name in columns.names:
        if name not in (roles.target, roles.groups, roles.time, roles.weight):
            codes = columns.find_identifier_codes(name, rows)
            if codes is not None and np.bincount(codes[codes >= 0]).max(initial=0) > 1:
                identifiers[name] = codes.astype(np.int64)
    return identifiers


def describe_unlabelled_rows(count: int) -> list[str]:
    """Return the note, if any, on `count` rows without a label."""
    return [f"Left out {count:,} {'row' if count == 1 else 'rows'} with no label."] if count else []


def _is_class_like(levels: Levels) -> bool:
    spellings, codes = levels
    counts = np.bincount(codes[codes >= 0])
    distinct = np.count_nonzero(counts)
    if distinct > 2 and any(_is_fraction(text) for text in spellings[:MAX_CLASSES]):
        return False
    return bool(0 < distinct <= max(2, min(30, int(counts.sum()) // 4)))


def _is_fraction(text: str) -> bool:
    integer_digits, _, fraction_digits = text.replace(",", ".").lstrip("-").partition(".")
    return integer_digits.isdecimal() and fraction_digits.strip("0").isdecimal()


def _require_classes(columns: ColumnSource, target: str, levels: Levels, is_explicit: bool) -> None:
    texts, codes = levels
    distinct, count = len(np.unique(codes[codes >= 0])), np.count_nonzero(codes >= 0)
    if 0 < distinct <= MAX_CLASSES and (is_explicit or (distinct > 1 and _is_class_like(levels))):
        return
    sizes = {}
    sample = np.arange(0, len(codes), len(codes) // _SAMPLE_ROW_COUNT + 1)
    for name in columns.names:
        if name != target and _is_class_like(other := columns.get_levels(name, sample)):
            sizes[name] = len(other[0])
    candidates = sorted((name for name in sizes if sizes[name] > 1), key=sizes.__getitem__)
    quoted = quote_value(target)
    subject = f"The target {quoted}" if is_explicit else f"The last column, {quoted},"
    limit = f", and the limit is {MAX_CLASSES} classes" if distinct > MAX_CLASSES else ""
    hint = f" Likely columns: {format_list(candidates)}." if candidates else ""
    problem = f"does not look like a class: it has {distinct:,} values in {count:,} cells{limit}"
    if distinct == 1:
        problem = f"holds only one class: {quote_value(texts[codes.max()])}, with {count:,} rows"
    raise InputError(f"{subject} {problem}. {FILE_REMEDIES.select_target}{hint}")


def _require_complete(name: str, missing: np.ndarray, rows: np.ndarray, option: str) -> None:
    if missing.any():
        raise InputError(
            f"Column {quote_value(name)} is empty in data row {rows[missing.argmax()] + 1} "
            f"({missing.sum():,} in all), and {option} needs it in every row. Fill or remove them."
        )


def read_group_codes(columns: ColumnSource, name: str, rows: np.ndarray) -> np.ndarray:
    """Return the group codes of `rows` from the column `name` of `columns`."""
    codes = columns.get_levels(name)[1][rows]
    _require_complete(name, codes < 0, rows, "--groups")
    return codes.astype(np.int64)


def read_times(columns: ColumnSource, name: str, rows: np.ndarray) -> np.ndarray:
    """Return the timestamps of `rows` from the column `name` of `columns`."""
    times = columns.get_timestamps(name, rows)
    _require_complete(name, np.isnan(times), rows, "--time-column")
    return times


def read_weights(columns: ColumnSource, name: str, rows: np.ndarray) -> np.ndarray:
    """Return the non-negative weights of `rows` from the column `name` of `columns`."""
    weights = columns.get_numbers(name, rows)
    _require_complete(name, np.isnan(weights), rows, "--weight-column")
    if (weights < 0).any():
        raise InputError(
            f"Column {quote_value(name)} is negative in data row {rows[weights.argmin()] + 1}, "
            "and a weight cannot be. Correct it."
        )
    return weights


def read_features(
    columns: ColumnSource, roles: ColumnRoles, rows: np.ndarray
) -> tuple[tuple[Feature, ...], np.ndarray, list[str]]:
    """Return the features among `columns` without `roles`, their values in `rows`, and notes."""
    reasons, column_notes = defaultdict(list), defaultdict(list)
    names = [name for name in columns.names if name != roles.target]
    values = np.empty((len(rows), len(names)))
    features: list[Feature] = []
    for name in names:
        typed = roles.excluded.get(name) or columns.read_feature(name, rows)
        if isinstance(typed, str):
            reasons[typed].append(name)
        else:
            values[:, len(features)] = typed[1]
            features.append(typed[0])
            if note := columns.get_note(name):
                column_notes[note].append(name)
    notes = [f"In {format_list(names, 40)}, {note}." for note, names in column_notes.items()]
    notes += [f"Left out {format_list(names, 40)}: {reason}." for reason, names in reasons.items()]
    return tuple(features), np.ascontiguousarray(values[:, : len(features)]), notes


def describe_features(features: Sequence[Feature], values: np.ndarray) -> list[str]:
    """Return notes on the types of `features` and on missing `values`."""
    notes = []
    for kind, plural in _KIND_NAMES.items():
        if names := [feature.name for feature in features if feature.kind == kind]:
            notes.append(f"Read as {plural}: {format_list(names, 40)}.")
    if truncated := [feature.name for feature in features if len(feature.categories) > MAX_LEVELS]:
        notes.append(
            f"Only the {MAX_LEVELS} commonest categories are told apart: {format_list(truncated)}."
        )
    missing = np.isnan(values).sum(axis=0)
    if missing.any():
        text = format_list(feature.name for feature in compress(features, missing))
        notes.append(f"Missing cells ({missing.sum():,}) are imputed from training rows: {text}.")
    return notes

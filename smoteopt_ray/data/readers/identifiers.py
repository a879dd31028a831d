"""Recognize columns that identify rows or entities, by their names and values."""

import re

import numpy as np

from smoteopt_ray.data.encoding import MAX_LEVELS
from smoteopt_ray.data.readers.cells import Column, ParseResult

LOW_CARDINALITY = 20
_ID_TOKENS = {"id", "uuid", "guid", "rowid", "rownames"}
# Entities whose rows are not independent. Such a column is never a feature, at any cardinality.
_ENTITY_NAME = re.compile(
    r"(id|nr|no)?(customer|cust|client|patient|user|member|subject|person|employee|participant|"
    r"student|household|account(?!$))(id|no|nr|num|number|key|code|name)?|e?mail(address)?"
)
_MIN_ROWS_PER_LEVEL = 10
_SERIAL_TOKENS = {
    *("index", "idx", "row", "key", "serial", "record", "case"),
    *("no", "nr", "number", "num"),
}
_MEASURE_TOKENS = {
    *("rank", "ranking", "position", "year", "yr", "month", "week", "day", "age", "time"),
    *("count", "total", "amount", "score", "size"),
}


def _split_name(name: str) -> list[str]:
    return [token.lower() for token in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def has_id_token(name: str) -> bool:
    """Return whether `name` starts or ends with an ID token, as `PassengerId` does."""
    tokens = _split_name(name)
    return not _ID_TOKENS.isdisjoint(tokens[:1] + tokens[-1:])


def _is_entity_name(name: str) -> bool:
    return bool(_ENTITY_NAME.fullmatch("".join(_split_name(name))))


def has_identifier_name(name: str) -> bool:
    """Return whether `name` has an ID token, or names an entity such as a customer."""
    return has_id_token(name) or _is_entity_name(name)


def is_code(column: Column) -> bool:
    """Return whether `column`, such as `store_id`, has few enough levels to be a feature."""
    if _is_entity_name(column.name):
        return False
    return len(column.texts) <= min(MAX_LEVELS, column.counts.sum() / _MIN_ROWS_PER_LEVEL)


def is_identifier(name: str, values: np.ndarray) -> bool:
    """Return whether the integer `values` of the column `name` identify rather than measure."""
    row_count, distinct = len(values), len(np.unique(values))
    if has_identifier_name(name) and distinct > min(LOW_CARDINALITY, row_count / 2):
        return True
    tokens = _split_name(name)
    if distinct < 0.9 * row_count or row_count < 5 or not _MEASURE_TOKENS.isdisjoint(tokens):
        return False
    steps = np.diff(values)
    is_serial_name = not _SERIAL_TOKENS.isdisjoint(tokens[-1:])  # `case_no`, but not `no_of_cases`
    if (is_serial_name and distinct == row_count) or (steps == 1).all():
        return True
    if (steps >= 0).all() or (steps <= 0).all():
        # Sorted values are no evidence in themselves, unless they count the rows.
        is_row_counter = values.min() in (0, 1) and np.mean(np.abs(steps) == 1) >= 0.9
        if not (is_row_counter or is_serial_name):
            return False
    # Measurements this dense would have ties (the birthday problem). Serial numbers have none.
    expected_ties = row_count * (row_count - 1) / 2 / (np.ptp(values) + 1)
    return bool(expected_ties > 12 and row_count - distinct < expected_ties / 10)


def is_exported_index(column: Column, numbers: ParseResult) -> bool:
    """Return whether an unnamed leading `column`, parsed as `numbers`, is a row index."""
    if numbers.invalid_mask.any():
        return bool(len(column.texts) >= 0.9 * column.counts.sum())
    values = numbers.values[~np.isnan(numbers.values)]
    if not len(values) or (values % 1 > 0).any():
        return False
    distinct = len(np.unique(values))
    # An index repeats after tables are concatenated, or after rows are sampled with replacement.
    is_repeated_index = distinct > LOW_CARDINALITY and (
        np.mean(np.diff(values) == 1) > 0.5
        or (distinct > len(values) / 10 and 0 <= values.min() <= 5 and values.max() < len(values))
    )
    return bool(distinct >= 0.9 * len(values) or is_repeated_index)

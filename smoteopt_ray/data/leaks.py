"""Detect features that leak the label, and test rows that are copies of training rows."""

import numpy as np

from smoteopt_ray.data.copies import drop_serial_columns, find_copies, hash_rows
from smoteopt_ray.data.dataset import Dataset
from smoteopt_ray.data.folds import MIN_MINORITY_ROWS
from smoteopt_ray.data.options import format_list
from smoteopt_ray.errors import InputError

_ROWS_PER_CLASS = 2000
_OUTLIER_FRACTION = 0.01
MIN_TEST_ROWS = 10
MIN_TEST_FRACTION = 0.1


def find_leaking_columns(dataset: Dataset) -> list[str]:
    """Return the features of `dataset` that each predict the label almost perfectly."""
    by_class = [np.flatnonzero(dataset.y == label) for label in range(len(dataset.schema.classes))]
    by_class = [rows for rows in by_class if len(rows) >= MIN_MINORITY_ROWS]
    if len(by_class) < 2:
        return []
    rows = np.concatenate([rows[:: len(rows) // _ROWS_PER_CLASS + 1] for rows in by_class])
    masks = [dataset.y[rows] == label for label in np.unique(dataset.y[rows])]
    names = []
    for index, feature in enumerate(dataset.schema.features):
        values = np.nan_to_num(dataset.values[rows, index], nan=np.inf)  # missingness can leak too
        is_category = feature.kind == "category"
        separable = (_is_separable(values[mask], values[~mask], is_category) for mask in masks)
        if any(separable) if len(masks) == 2 else all(separable):
            names.append(feature.name)
    return names


def describe_leaks(dataset: Dataset) -> list[str]:
    """Return a note that names the leaking columns of `dataset`, or no note."""
    if not (names := find_leaking_columns(dataset)):
        return []
    return [
        f"Possible leak: the label can be told almost perfectly from {format_list(names)} alone. "
        "If that is not known at the time of prediction, leave it out with --drop."
    ]


def find_unseen_rows(combined: Dataset, training_row_count: int, test_source: str) -> np.ndarray:
    """Return the indices of the test rows that are not copies of training rows.

    Parameters
    ----------
    combined : the training rows, then the test rows.
    training_row_count : the number of training rows.
    test_source : the test table's location, for the error raised if too few rows remain.
    """
    train, test = slice(training_row_count), slice(training_row_count, None)
    keys = hash_rows(drop_serial_columns(combined.values)) ^ combined.y.astype(np.uint64)
    is_copy = np.isin(keys[test], keys[train])
    if is_copy.any() and not _exceeds_chance(keys[train], keys[test], is_copy):
        copies = find_copies(combined.values, combined.y)
        is_copy &= copies is not None and np.isin(copies[test], copies[train])
    remaining = training_row_count + np.flatnonzero(~is_copy)
    lost_classes = len(np.unique(combined.y[remaining])) < min(2, len(np.unique(combined.y[test])))
    minimum = max(MIN_TEST_ROWS, MIN_TEST_FRACTION * len(is_copy))
    if is_copy.any() and (len(remaining) < minimum or lost_classes):
        raise InputError(
            f"{is_copy.sum():,} of the {len(is_copy):,} rows of {test_source} are training rows "
            "too, and too few others remain to score on. Give other rows, or leave out --test."
        )
    return remaining


def _exceeds_chance(training_keys: np.ndarray, test_keys: np.ndarray, is_seen: np.ndarray) -> bool:
    """Whether test rows match training rows far more often than training rows match each other."""
    if np.array_equal(np.sort(training_keys), np.sort(test_keys)):
        return True
    counts = np.unique(training_keys, return_counts=True)[1]
    expected_fraction = counts[counts > 1].sum() / len(training_keys)  # the Good-Turing estimate
    # Four standard errors of the difference. Training rows match in pairs, hence the factor 2.
    smoothed = (expected_fraction * len(training_keys) + 1) / (len(training_keys) + 2)
    margin = 4 * np.sqrt(smoothed * (1 - smoothed) * (2 / len(training_keys) + 1 / len(test_keys)))
    return bool(is_seen.mean() > expected_fraction + max(margin, 0.1))


def _is_separable(values: np.ndarray, others: np.ndarray, is_category: bool) -> bool:
    """Whether the set or range that covers nearly all `values` covers almost none of `others`."""
    if is_category:
        categories, counts = np.unique(values, return_counts=True)
        frequent = categories[counts > _OUTLIER_FRACTION * len(values)]
        is_covered = np.isin(values, frequent).mean() >= 1 - 2 * _OUTLIER_FRACTION
        is_exclusive = np.isin(others, frequent).mean() <= _OUTLIER_FRACTION
        return bool(2 * len(frequent) <= len(values) and is_covered and is_exclusive)
    trimmed = int(_OUTLIER_FRACTION * len(values))
    low, high = np.sort(values)[[trimmed, -1 - trimmed]]
    return bool(((others >= low) & (others <= high)).mean() <= _OUTLIER_FRACTION)

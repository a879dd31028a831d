"""The arguments of `SMOTESearchCV.fit` as one data set, with the caller's splits."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from smoteopt_ray.data.copies import hash_rows
from smoteopt_ray.data.dataset import Dataset, normalize_weights
from smoteopt_ray.data.folds import Split
from smoteopt_ray.data.options import ReadOptions
from smoteopt_ray.data.readers.frame_kinds import is_frame
from smoteopt_ray.data.readers.frames import create_dataset, read_time_values
from smoteopt_ray.errors import InputError
from smoteopt_ray.estimators.grouping import project_rows
from smoteopt_ray.estimators.sklearn_private import check_sample_weight

MAX_SPLITS = 1_000


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """The `indices` in X of the rows that count, with their `weights` and any `splits` of them."""

    indices: np.ndarray | None  # None for all, in order
    weights: np.ndarray | None
    splits: list[Split] | None

    def take(self, cells: Any) -> Any:
        """Return the items of `cells`, which has one for each row of X, or None for None."""
        return cells if cells is None or self.indices is None else np.asarray(cells)[self.indices]


def list_splits(cv: Any, X: Any, y: np.ndarray, params: dict[str, Any]) -> list[Split] | None:
    """Return the splits of `X` and `y` by `cv` with `params`; None if it is a number or None."""
    if cv is None or isinstance(cv, Integral):
        return None
    from itertools import islice

    try:
        pairs = islice(cv.split(X, y, **params) if hasattr(cv, "split") else cv, MAX_SPLITS + 1)
        splits = [(np.arange(len(y))[train], np.arange(len(y))[test]) for train, test in pairs]
    except (TypeError, IndexError, ValueError) as error:
        raise InputError(
            f"cv gave no valid splits ({error}). Pass a number, a splitter or a list of pairs."
        ) from None
    if not 0 < len(splits) <= MAX_SPLITS:
        raise InputError(f"cv must give 1 to {MAX_SPLITS:,} splits. A used iterator gives none.")
    if any(np.isin(test, train).any() for train, test in splits):
        raise InputError("A split of cv tests rows that it trains on. Make them disjoint.")
    return splits


def restrict_splits(splits: list[Split], rows: np.ndarray, row_count: int) -> list[Split]:
    """Return `splits` of `row_count` rows as indices among `rows`, without the other rows."""
    positions = np.full(row_count, -1)
    positions[rows] = np.arange(len(rows))
    mapped = [[np.sort(positions[side]) for side in split] for split in splits]
    return [(train[train >= 0], test[test >= 0]) for train, test in mapped]


def select_rows(
    X: Any, y: np.ndarray, sample_weight: Any, splits: list[Split] | None, merges_rows: bool
) -> TrainingRows:
    """Leave out the rows of `X` and `y` whose `sample_weight` is 0, from `splits` too.

    With `merges_rows`, equal rows of an array that all `splits` treat alike become one weighted
    row, in an order of their own. A weight of 2 is then exactly a repeated row.
    """
    weights = None if sample_weight is None else check_sample_weight(sample_weight, y)
    indices = None if weights is None or weights.all() else np.flatnonzero(weights)
    if indices is not None and len(np.unique(y[indices])) < 2:
        raise InputError("Only one class has sample_weight above zero; two are required.")
    if merges_rows and splits and not is_frame(X):
        sides = np.zeros((len(y), len(splits)))
        for index, (train, test) in enumerate(splits):
            sides[train, index], sides[test, index] = 1, 2
        keys = hash_rows(np.column_stack((y, sides))) + 3 * hash_rows(project_rows(X))
        weights = np.ones(len(y)) if weights is None else weights
        _, first_rows, codes = np.unique(keys, return_index=True, return_inverse=True)
        totals = np.bincount(codes, weights)
        weights = np.zeros(len(y))
        weights[first_rows], indices = totals, first_rows[totals > 0]
    if indices is not None and weights is not None:
        weights, splits = weights[indices], splits and restrict_splits(splits, indices, len(y))
    return TrainingRows(indices, weights, splits)


def create_training_dataset(
    features: Any,
    y: np.ndarray,
    rows: TrainingRows,
    groups: Any,
    times: Any,
    options: ReadOptions,
    target: Any,
) -> Dataset:
    """Return the `rows` of the labels `y`, `groups` and `times`, as a data set named by `target`.

    `features` already holds just those rows, and is read with `options`.
    """
    for name, cells in (("groups", groups), ("times", times)):
        if cells is not None and len(cells) != len(y):
            raise InputError(
                f"{name} must have one value for each of X's {len(y)} rows, not {len(cells)}."
            )
    dataset = create_dataset(features, rows.take(y), groups=rows.take(groups), options=options)
    return replace(
        dataset,
        schema=replace(
            dataset.schema, target=target if isinstance(target, str) and target else "y"
        ),
        row_numbers=dataset.row_numbers if rows.indices is None else rows.indices + 1,
        times=None if times is None else rows.take(read_time_values(times)[0]),
        weights=normalize_weights(rows.weights),
    )

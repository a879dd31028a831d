"""Automatic groups for a Python caller's rows."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from smoteopt_ray.data.dataset import Dataset
from smoteopt_ray.data.folds import Split, make_cv_splits
from smoteopt_ray.data.grouping import NO_HONEST_SCORE, add_auto_groups
from smoteopt_ray.data.readers.frames import create_dataset
from smoteopt_ray.estimators.feature_table import FeatureTable
from smoteopt_ray.estimators.inputs import check_labels, check_X

_PROJECTION_SIZE = 8


def project_rows(values: Any) -> np.ndarray:
    """Return dense rows that are equal where those of `values` are. A sparse matrix stays so."""
    if not hasattr(values, "tocsr"):
        return values
    directions = np.random.default_rng(0).normal(size=(values.shape[1], _PROJECTION_SIZE))
    return values.sorted_indices() @ directions


def group_rows(dataset: Dataset, table: FeatureTable | None = None) -> Dataset:
    """Return `dataset` with automatic groups, computed from `table` if it holds the features."""
    if table is None:
        grouped = add_auto_groups(dataset)
    else:
        values = project_rows(table.values)
        grouped = add_auto_groups(replace(dataset, identifiers=table.identifiers), values)
    if NO_HONEST_SCORE in grouped.notes:
        warnings.warn(f"{NO_HONEST_SCORE} best_score_ is inflated.", stacklevel=3)
    return grouped


def separate_related_rows(X: Any, y: Any, splits: list[Split], is_default: bool) -> list[Split]:
    """Return the `splits` of `X` and `y`, redrawn if related rows could be on both sides.

    If `is_default` is false, the caller chose `cv`: the splits are kept, with a warning.
    """
    try:
        table = FeatureTable.from_input(check_X(X))
        labels = check_labels(table.X, y)[1]
        dataset = create_dataset(np.zeros((len(labels), 1)), labels)
    except ValueError, TypeError:  # text, images or several outputs: not a table of classes
        return splits
    grouped = group_rows(dataset, table)
    if grouped.split_groups is None:
        return splits
    if is_default:
        return make_cv_splits(grouped, len(splits), seed=0)
    warnings.warn(
        "Copies, or rows that share an identifier, may be on both sides of the splits of `cv`, "
        "which inflates the scores. Use cv=None, which keeps them together, or a group splitter.",
        stacklevel=3,
    )
    return splits

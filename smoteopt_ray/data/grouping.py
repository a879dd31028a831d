"""Automatic groups: copies and rows that share an identifier stay on one side of every split."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from smoteopt_ray.data.copies import count_copies, find_copies
from smoteopt_ray.data.dataset import Dataset
from smoteopt_ray.data.folds import MIN_MINORITY_ROWS, get_max_fold_count
from smoteopt_ray.data.options import format_list

MAX_MERGED_GROUP_FRACTION = 0.2  # of the rows; a larger group would not fit in one of five folds
NO_HONEST_SCORE = (
    "No honest score is possible: once copies and rows with the same identifier are kept "
    "together, too few groups of the minority class remain to train and test on."
)


def add_auto_groups(dataset: Dataset, values: np.ndarray | None = None) -> Dataset:
    """Return `dataset` with its `copies`, its identifiers as `groups`, and a note on each.

    Parameters
    ----------
    dataset : the rows as read.
    values : the features to compare, if they are not `dataset.values`.

    Returns
    -------
    If the groups would leave too few to split, the ungrouped rows with the note `NO_HONEST_SCORE`.
    """
    groups, notes = dataset.groups, list[str]()
    if dataset.identifiers and groups is None and dataset.times is None:
        groups, notes = _merge_identifiers(dataset.identifiers)
    copies = find_copies(dataset.values if values is None else values, dataset.y)
    grouped = replace(dataset, groups=groups, copies=copies)
    if copy_count := count_copies(grouped):
        notes.append(
            f"Found {copy_count:,} {'copy' if copy_count == 1 else 'copies'} of other rows. A row "
            "and its copies are never on both sides of a split."
        )
    if not notes:
        return dataset
    grouped = replace(grouped, notes=(*dataset.notes, *notes))
    required = min(MIN_MINORITY_ROWS, get_max_fold_count(dataset))
    return grouped if get_max_fold_count(grouped) >= required else remove_groups(grouped, dataset)


def remove_groups(grouped: Dataset, original: Dataset) -> Dataset:
    """Return the ungrouped `original` with notes on `grouped`, which could not be split."""
    findings = [note.partition(". ")[0] + "." for note in grouped.notes[len(original.notes) :]]
    return replace(original, notes=(*original.notes, *findings, NO_HONEST_SCORE))


def _merge_identifiers(identifiers: Mapping[str, np.ndarray]) -> tuple[np.ndarray, list[str]]:
    """Return group codes that respect as many identifiers as can be split, and notes."""
    by_name = {
        name: np.where(codes < 0, codes.max() + 1 + np.arange(len(codes)), codes)
        for name, codes in identifiers.items()
    }
    # The identifier that repeats most is the one that leaks most.
    first, *others = sorted(by_name, key=lambda name: len(np.unique(by_name[name])))
    groups, merged_names, skipped_names = by_name[first], [first], []
    for name in others:
        merged = _merge_groups(groups, by_name[name])
        limit = max(float(np.bincount(groups).max()), MAX_MERGED_GROUP_FRACTION * len(groups))
        if np.bincount(merged).max() <= limit:
            groups = merged
            merged_names.append(name)
        else:
            skipped_names.append(name)
    notes = [
        f"Rows that share {format_list(merged_names)} form {len(np.unique(groups)):,} groups. No "
        "group is on both sides of a split."
    ]
    if skipped_names:
        names = format_list(skipped_names)
        notes.append(f"Values of {names} repeat too, but link most rows and are not grouped.")
    return groups, notes


def _merge_groups(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return each row's connected component, where rows that share either code are linked."""
    from scipy.sparse import coo_array, csgraph

    offset = first.max() + 1
    size = offset + second.max() + 1
    graph = coo_array((np.ones(len(first), bool), (first, offset + second)), (size, size))
    return csgraph.connected_components(graph, directed=False)[1][first].astype(np.int64)

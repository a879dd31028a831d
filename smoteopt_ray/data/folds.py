"""Splits into training and test rows that respect classes, groups and time."""

import numpy as np

from smoteopt_ray.data.dataset import Dataset
from smoteopt_ray.errors import InputError
from smoteopt_ray.seeds import create_rng

Split = tuple[np.ndarray, np.ndarray]  # sorted training indices, sorted test indices

MIN_MINORITY_ROWS = 4
_MAX_GREEDY_GROUPS = 2000  # per class; the remaining, smaller groups are assigned in bulk
_GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples cover [0, 1) evenly


def require_learnable(dataset: Dataset) -> None:
    """Raise InputError unless `dataset` has two classes with enough rows to train and test."""
    if not len(dataset):
        raise InputError(f"{dataset.name} has no labelled rows. Check its target column.")
    counts, classes = dataset.class_counts, dataset.schema.classes
    largest, *others = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    if not others:
        raise InputError(
            f"{dataset.name} has only one class: {classes[largest]!r}, with {counts[largest]} "
            "rows. Add rows of another class, or choose another target column."
        )
    if (count := counts[others[0]]) < MIN_MINORITY_ROWS:
        raise InputError(
            f"Class {classes[others[0]]!r} has only {count} {'row' if count == 1 else 'rows'} in "
            f"{dataset.name}. Training and testing need two classes of at least "
            f"{MIN_MINORITY_ROWS} rows each: add more rows."
        )


def make_cv_splits(dataset: Dataset, folds: int, seed: int) -> list[Split]:
    """Return at most `folds` splits of `dataset` with disjoint test sets, shuffled by `seed`.

    Without times, every row is tested once. With times, the earliest rows never are, and there
    may be a single split.
    """
    if folds < 2:
        raise InputError(f"Cross-validation needs at least 2 folds, not {folds}.")
    if dataset.times is not None:
        return _make_time_splits(dataset, folds, 1 / (folds + 1), seed)
    for count in range(min(folds, get_max_fold_count(dataset)), 1, -1):
        rng = create_rng(seed, "folds")
        if dataset.groups is not None:
            row_folds = _assign_groups(dataset.y, dataset.groups, np.full(count, 1 / count), rng)
        elif dataset.copies is not None:
            row_folds = _rank_copies(dataset.y, dataset.copies, rng) % count
        else:
            row_folds = _rank_rows(dataset.y, rng) % count
        splits = [_make_split(dataset, row_folds == fold) for fold in range(count)]
        if all(_is_valid_split(dataset, split) for split in splits):
            return splits
    raise _make_split_error(dataset)


def make_holdout_split(dataset: Dataset, fraction: float, seed: int) -> Split:
    """Hold out about `fraction` of `dataset`: the latest rows, or a sample drawn by `seed`."""
    if not 0 < fraction < 1:
        raise InputError(f"The held-out fraction must lie between 0 and 1, not {fraction}.")
    if dataset.times is not None:
        return _make_time_splits(dataset, 1, 1 - fraction, seed)[0]
    y, groups, rng = dataset.y, dataset.split_groups, create_rng(seed, "holdout")
    if groups is None:
        counts = dataset.class_counts
        test_counts = np.minimum(np.maximum(np.rint(fraction * counts), 1), counts - 1)
        is_test = _rank_rows(y, rng) < (counts.cumsum() - counts + test_counts)[y]
    else:
        is_test = _assign_groups(y, groups, np.array([1 - fraction, fraction]), rng) == 1
    if not _is_valid_split(dataset, split := _make_split(dataset, is_test)):
        raise _make_split_error(dataset)
    return split


def get_max_fold_count(dataset: Dataset) -> int:
    """Return how many test sets can each hold the two classes of `dataset` with most groups."""
    units = dataset.class_counts
    if dataset.split_groups is not None:
        units = np.bincount(np.unique(dataset.split_groups * len(units) + dataset.y) % len(units))
    return int(np.sort(units)[-2]) if len(units) > 1 else 0


def _make_split(dataset: Dataset, is_test: np.ndarray, is_train: np.ndarray | None = None) -> Split:
    is_train = ~is_test if is_train is None else is_train
    if dataset.groups is not None and dataset.copies is not None:  # copies may cross the groups
        is_train = is_train & ~np.isin(dataset.copies, dataset.copies[is_test])
    return np.flatnonzero(is_train), np.flatnonzero(is_test)


def _is_valid_split(dataset: Dataset, split: Split) -> bool:
    return len(split[1]) > 0 and bool(np.count_nonzero(np.bincount(dataset.y[split[0]])) >= 2)


def _rank_rows(y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rank the rows by class, and randomly within each class."""
    order, ranks = rng.permutation(len(y)), np.empty(len(y), np.int64)
    # int16 selects NumPy's radix sort.
    ranks[order[np.argsort(y[order].astype(np.int16), kind="stable")]] = np.arange(len(y))
    return ranks


def _rank_copies(y: np.ndarray, copies: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rank the sets of copies by their rarest class, then size, for round-robin assignment."""
    _, codes, sizes = np.unique(copies, return_inverse=True, return_counts=True)
    rarest = np.full(len(sizes), np.iinfo(np.int64).max)
    np.minimum.at(rarest, codes, np.bincount(y).argsort(kind="stable").argsort()[y])
    return np.lexsort((rng.random(len(sizes)), -sizes, rarest)).argsort()[codes]


def _assign_groups(
    y: np.ndarray, groups: np.ndarray, fractions: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the fold of each row, for folds with these target `fractions`.

    Starting with the rarest class, each group joins the fold that has the least of that class.
    """
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    folds = np.full(len(sizes), -1)
    for label in np.argsort(np.bincount(y), kind="stable"):
        counts = np.bincount(codes[y == label], minlength=len(sizes))
        assigned = folds >= 0
        fold_counts = np.bincount(folds[assigned], counts[assigned], len(fractions)).astype(float)
        fold_sizes = np.bincount(folds[assigned], sizes[assigned], len(fractions)).astype(float)
        pending = rng.permutation(np.flatnonzero(~assigned & (counts > 0)))
        pending = pending[np.argsort(-counts[pending], kind="stable")]
        for group in pending[:_MAX_GREEDY_GROUPS]:
            folds[group] = fold = np.lexsort((fold_sizes / fractions, fold_counts / fractions))[0]
            fold_counts[fold] += counts[group]
            fold_sizes[fold] += sizes[group]
        rest = pending[_MAX_GREEDY_GROUPS:]
        folds[rest] = fractions.cumsum()[:-1].searchsorted(np.arange(len(rest)) * _GOLDEN_RATIO % 1)
    return folds[codes]


def _make_time_splits(dataset: Dataset, folds: int, fraction: float, seed: int) -> list[Split]:
    """Train on the past and test on the next period. Periods have equally many minority rows.

    The first training set has `fraction` of the minority rows.
    """
    times, groups = np.asarray(dataset.times), dataset.split_groups
    is_minority = dataset.y != dataset.class_counts.argmax()
    minority_times = np.sort(times[is_minority])
    count, distinct = len(minority_times), np.unique(minority_times)
    if len(distinct) < 2:
        raise _make_split_error(dataset)
    # If possible, the first training set keeps enough minority rows to be split again.
    first = min(max(round(fraction * count), min(MIN_MINORITY_ROWS, (count + 1) // 2)), count - 1)
    start_times = minority_times[np.linspace(first, count, folds, endpoint=False).astype(int)]
    starts = np.unique(np.maximum(distinct.searchsorted(start_times), min(2, len(distinct) - 1)))
    timestamps = np.unique(times)
    before, after = (timestamps.searchsorted(distinct[starts - lag]) for lag in (1, 0))
    cuts = timestamps[(before + after + 1) // 2]
    splits = []
    for period, (start, end) in enumerate(zip(cuts, [*cuts[1:], np.inf], strict=True)):
        train, test = times < start, (times >= start) & (times < end)
        if groups is not None:
            _separate_groups(dataset.y, groups, train, test, create_rng(seed, "t", period))
        if _is_valid_split(dataset, split := _make_split(dataset, test, train)):
            splits.append(split)
    if not splits:
        raise _make_split_error(dataset)
    return [s for s in splits if _can_split_again(dataset, s[0][is_minority[s[0]]])] or splits


def _can_split_again(dataset: Dataset, minority_rows: np.ndarray) -> bool:
    keys = [key for key in (dataset.times, dataset.split_groups) if key is not None]
    return all(len(minority_rows) > 1 and np.ptp(key[minority_rows]) > 0 for key in keys)


def _separate_groups(
    y: np.ndarray, groups: np.ndarray, train: np.ndarray, test: np.ndarray, rng: np.random.Generator
) -> None:
    """Remove each group that is in both masks, `train` and `test`, from one of them, in place."""
    is_overlapping = np.isin(groups, groups[train]) & np.isin(groups, groups[test])
    if len(rows := np.flatnonzero((train | test) & is_overlapping)):
        is_test = _assign_groups(y[rows], groups[rows], np.array([2 / 3, 1 / 3]), rng) == 1
        train[rows[is_test]] = False
        test[rows[~is_test]] = False


def _make_split_error(dataset: Dataset) -> InputError:
    counts = zip(dataset.schema.classes, dataset.class_counts, strict=True)
    keys = {" in different groups": dataset.split_groups, " at different times": dataset.times}
    return InputError(
        f"{dataset.name} cannot be split so that every training set holds two classes (rows: "
        f"{', '.join(f'{label!r} {count}' for label, count in counts)}). Add rows of the rarer "
        f"class{' and'.join(text for text, key in keys.items() if key is not None)}."
    )

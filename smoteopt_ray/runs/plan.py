"""The searches of a run: one for each outer fold, and the final one on all training rows."""

from typing import NamedTuple

import numpy as np

from smoteopt_ray.data.dataset import Dataset
from smoteopt_ray.data.folds import Split, make_cv_splits, make_holdout_split
from smoteopt_ray.persistence.run_directory import FINAL
from smoteopt_ray.seeds import derive_seed

WITHOUT_LEAK = "-without-leak"  # the name suffix of a search that omits the leaking columns
OUTER_FOLDS = 5
HOLDOUT_FRACTION = 0.25
MIN_HOLDOUT_ROWS = 20_000
MIN_HOLDOUT_MINORITY = 200  # with fewer minority rows, a holdout score is too noisy

# By search name: the training rows (None for all) and the test rows (None if it is not scored).
type SearchSplits = dict[str, tuple[np.ndarray | None, np.ndarray | None]]


class AssessmentPlan(NamedTuple):
    """The `splits` of a run, and the `protocol` that describes them if any rows are held out."""

    protocol: str | None
    splits: SearchSplits


def plan_assessment(
    dataset: Dataset, assess: str, seed: int, test_split: Split | None
) -> AssessmentPlan:
    """Split `dataset` by the mode `assess` and `seed`, unless `--test` supplies a `test_split`."""
    if test_split:
        protocol = f"Scored on the {len(test_split[1]):,} rows of the test file."
        return AssessmentPlan(protocol, {FINAL: test_split})
    if assess == "none":
        return AssessmentPlan(None, {FINAL: (None, None)})
    is_large = len(dataset) >= MIN_HOLDOUT_ROWS
    is_large &= np.sort(dataset.class_counts)[-2] >= MIN_HOLDOUT_MINORITY
    seed = derive_seed(seed, "outer folds")
    if assess == "holdout" or (assess == "auto" and is_large):
        splits = [make_holdout_split(dataset, HOLDOUT_FRACTION, seed)]
        protocol = f"Scored on a holdout of {len(splits[0][1]):,} rows, after a search without them"
    else:
        splits = make_cv_splits(dataset, OUTER_FOLDS, seed)
        folds = f"{len(splits)} outer fold{'s' if len(splits) > 1 else ''}"
        protocol = f"Nested cross-validation: {folds}, each with its own search"
    protocol += "; no group is on both sides" * (dataset.groups is not None)
    protocol += "; no row and its copy are on both sides" * (dataset.copies is not None)
    protocol += "; training rows precede test rows" * (dataset.times is not None)
    folds_by_name = {f"fold-{number}": split for number, split in enumerate(splits, 1)}
    return AssessmentPlan(f"{protocol}.", {FINAL: (None, None), **folds_by_name})

"""From a suite's cells to one score per data set and method, over their common splits."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from smoteopt_ray.errors import make_unknown_name_error

SPLIT = ["dataset", "fold", "seed"]
_NON_METRIC_COLUMNS = [*SPLIT, "method", "cpu_seconds", "error", "note"]
_MAX_LISTED_NAMES = 8


@dataclass(frozen=True)
class PairedScores:
    """Tables of data sets by methods. NaN is a method that has no score on that data set."""

    means: pd.DataFrame
    standard_deviations: pd.DataFrame  # standard deviations over folds and seeds
    cpu_seconds: pd.DataFrame  # the mean of one cell
    notes: list[str]  # on the excluded cells

    @property
    def complete(self) -> pd.DataFrame:
        """The data sets on which every method has a score: the input of all means and tests."""
        return self.means.dropna()


def list_metrics(results: pd.DataFrame) -> list[str]:
    """Return the names of the metric columns of `results`."""
    return [name for name in results.select_dtypes("floating") if name not in _NON_METRIC_COLUMNS]


def orient_scores(scores: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Return the `scores` of `metric`, negated if lower is better."""
    return -scores if metric == "cost" else scores


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by the singular or plural of `noun`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_names(names: list[str]) -> str:
    """Return `names` separated by commas, truncated if there are many."""
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return ", ".join(names[:_MAX_LISTED_NAMES]) + (
        f" and {omitted_count} more" if omitted_count > 0 else ""
    )


def pair_scores(results: pd.DataFrame, metric: str) -> PairedScores:
    """Aggregate `metric` in `results` over the splits common to a data set's scored methods."""
    if results.empty:
        return PairedScores(pd.DataFrame(), pd.DataFrame(), pd.DataFrame(), [])
    if metric not in results:
        raise make_unknown_name_error("metric", metric, list_metrics(results))
    results = results.astype({"dataset": str, "method": str, metric: float, "cpu_seconds": float})
    succeeded = results[results["error"].isna()]
    scored = succeeded[np.isfinite(succeeded[metric])]
    split_method_count = scored.groupby(SPLIT)["method"].transform("nunique")
    dataset_method_count = scored.groupby("dataset")["method"].transform("nunique")
    paired = scored[split_method_count == dataset_method_count]

    all_methods, datasets = list(results["method"].unique()), list(results["dataset"].unique())
    scored_methods = set(scored["method"])
    methods = [method for method in all_methods if method in scored_methods]

    def aggregate(column: str, statistic: str) -> pd.DataFrame:
        values = paired.groupby(["dataset", "method"])[column].agg(statistic).unstack()
        return values.reindex(index=datasets if methods else [], columns=methods)

    means = aggregate(metric, "mean")
    notes = []
    if undefined_count := len(succeeded) - len(scored):
        notes.append(f"{metric} is undefined in {format_count(undefined_count, 'cell')}.")
    if unscored := [method for method in all_methods if method not in scored_methods]:
        notes.append(f"Left out, with no score in any cell: {format_names(unscored)}.")
    if len(unmatched := scored[split_method_count != dataset_method_count]):
        notes.append(
            f"Left out, because another method has no score on the same fold and seed: "
            f"{format_count(len(unmatched), 'cell')} of "
            f"{format_names(list(unmatched['dataset'].unique()))}."
        )
    if incomplete := list(means.index[means.isna().any(axis=1)]):
        notes.append(
            f"Left out of overall means, ranks and tests, because the methods share no scored "
            f"cell there: {format_count(len(incomplete), 'data set')} ({format_names(incomplete)})."
        )
    return PairedScores(means, aggregate(metric, "std"), aggregate("cpu_seconds", "mean"), notes)

"""The comparison of a suite's methods, as JSON values."""

import math
from typing import Any

import pandas as pd

from smoteopt_ray.suites import statistics
from smoteopt_ray.suites.pairing import (
    SPLIT,
    format_count,
    format_names,
    orient_scores,
    pair_scores,
)


def summarise(
    results: pd.DataFrame,
    metric: str,
    *,
    planned_cells: int | None = None,
    control: str | None = None,
    rope: float = statistics.ROPE,
) -> dict[str, Any]:
    """Return the methods' means, ranks and tests as JSON values. Display its `notes` with them.

    Parameters
    ----------
    results : one row per cell, as in `results.parquet`.
    metric : the column to compare.
    planned_cells : the cell count of the finished suite; by default, inferred from `results`.
    control : the control of Holm's test; the first method unless a scored one is named. Choosing
        it by its score would inflate the type I error rate.
    rope : the largest difference that the Bayesian test counts as none.
    """
    paired = pair_scores(results, metric)
    scores = paired.complete
    oriented = orient_scores(scores, metric)
    ranks = statistics.rank_scores(oriented)
    average_ranks = ranks.mean().dropna().sort_values(kind="stable")
    order = list(average_ranks.index)
    cpu_seconds = paired.cpu_seconds.loc[scores.index].mean()
    cells = _count_cells(results, planned_cells)
    summary = {
        "metric": metric,
        "datasets": len(scores),
        "cells": cells,
        "methods": [
            {
                "method": method,
                "mean": float(scores[method].mean()),
                "sd": _to_finite(scores[method].std()),
                "average_rank": float(average_ranks[method]),
                "cpu_seconds": _to_finite(cpu_seconds[method]),
            }
            for method in order
        ],
        "pairs": statistics.compare_pairs(oriented[order]),
        "rope": rope,
        "bayesian": statistics.compare_pairs_bayesian(oriented[order], rope),
        "friedman": None,
        "control": None,
        "against_control": [],
        "critical_difference": None,
        "groups": [],
        "failures": _group_messages(results, "error"),
        "cell_notes": _group_messages(results, "note"),
        "notes": [
            *_describe_missing_cells(cells),
            *paired.notes,
            *_describe_test_limits(len(scores), len(order)),
        ],
    }
    if len(order) > 2 and len(scores) >= statistics.MIN_DATASETS:
        control = control if control in order else scores.columns[0]
        summary |= _run_rank_tests(ranks[order], str(control))
    return {"verdict": _format_verdict(summary), **summary}


def _to_finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _run_rank_tests(ranks: pd.DataFrame, control: str) -> dict[str, Any]:
    friedman = statistics.run_friedman_test(ranks)
    difference = statistics.compute_critical_difference(ranks)
    max_span = difference if friedman["significant"] else math.inf
    return {
        "friedman": friedman,
        "control": control,
        "against_control": statistics.compare_with_control(ranks, control),
        "critical_difference": difference,
        "groups": statistics.find_close_groups(ranks.mean(), max_span),
    }


def _count_cells(results: pd.DataFrame, planned: int | None) -> dict[str, int]:
    failed = 0 if results.empty else int(results["error"].notna().sum())
    if planned is None:
        planned = 0 if results.empty else results.groupby(SPLIT).ngroups * results.method.nunique()
    planned = max(planned, len(results))
    return {
        "planned": planned,
        "succeeded": len(results) - failed,
        "failed": failed,
        "not_run": planned - len(results),
    }


def _group_messages(results: pd.DataFrame, column: str) -> list[dict[str, Any]]:
    """Each distinct message of a data set, with the methods and number of cells that have it."""
    if results.empty or column not in results:
        return []
    return [
        {"dataset": name, "message": text, "methods": list(rows.unique()), "cells": len(rows)}
        for (name, text), rows in results.groupby(["dataset", column], sort=False)["method"]
    ]


def _describe_missing_cells(cells: dict[str, int]) -> list[str]:
    total = format_count(cells["planned"], "cell")
    notes = []
    if cells["not_run"]:
        notes.append(f"Unfinished: {cells['not_run']:,} of {total} not yet run.")
    if cells["failed"]:
        notes.append(f"{cells['failed']:,} of {total} failed.")
    return notes


def _describe_test_limits(dataset_count: int, method_count: int) -> list[str]:
    if method_count < 2:
        return ["There is only one method, so nothing is tested."] if method_count else []
    if dataset_count < statistics.MIN_DATASETS:
        return [
            f"Too few data sets for a test: {dataset_count}, and {statistics.MIN_DATASETS} are "
            "needed. Folds and seeds cannot stand in for data sets."
        ]
    if method_count == 2:
        return ["Two methods are compared by Wilcoxon's test alone; Friedman's needs three."]
    pair_count = math.comb(method_count, 2)
    if pair_count * 2.0 ** (1 - dataset_count) >= statistics.ALPHA:
        return [
            f"Too few data sets for Wilcoxon-Holm: with {pair_count} pairs, even {dataset_count} "
            f"wins out of {dataset_count} are not significant."
        ]
    return []


def _format_verdict(summary: dict[str, Any]) -> str:
    methods, metric = summary["methods"], summary["metric"]
    if not methods:
        return "No data set has a score from every method, so there is nothing to compare."
    best, scope = methods[0], format_count(summary["datasets"], "data set")
    name, mean = best["method"], f"a mean {metric} of {best['mean']:.3f}"
    if len(methods) == 1:
        return f"{name} has {mean} on {scope}."
    tied = [row["method"] for row in methods[1:] if row["average_rank"] == best["average_rank"]]
    rank = f"shares first place with {format_names(tied)}" if tied else "has the best average rank"
    prefix = f"{name} {rank} over {scope}, with {mean}"
    if summary["datasets"] < statistics.MIN_DATASETS:
        return f"{prefix}; that is too few data sets for a test."
    worse = [pair["second"] for pair in summary["pairs"] if pair["ahead"] == pair["first"] == name]
    worse_names = "every other method" if len(worse) == len(methods) - 1 else format_names(worse)
    return (
        f"{prefix}, and is significantly ahead of {worse_names or 'no other method'} "
        f"(Wilcoxon-Holm, p < {statistics.ALPHA})."
    )

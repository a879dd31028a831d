"""The results published in the SA-PSO paper, and their comparison with a reproduction."""

import json
from typing import Any

import numpy as np
import pandas as pd

from smoteopt_ray.suites.comparison import summarise
from smoteopt_ray.suites.pairing import SPLIT, format_count
from smoteopt_ray.suites.reproduction import (
    APPARENT,
    BOOSTERS,
    BUDGETS,
    HONEST,
    OPTIMIZERS,
    format_method_name,
)

LED7DIGIT = "led7digit-0-2-4-5-6-7-8-9_vs_1"
TABLE_3_COLUMNS = ("N", "k", "kappa", "accuracy")
TABLE_3 = {
    "wisconsin": (1, 1, 0.9509, 0.980488),
    "glass6": (7, 3, 1.0, 1.0),
    "yeast-2_vs_4": (1, 2, 0.6466, 0.929032),
    "ecoli4": (1, 6, 0.7285, 0.960396),
    LED7DIGIT: (2, 5, 0.6478, 0.924812),
    "page-blocks-1-3_vs_4": (2, 3, 1.0, 1.0),
    "abalone-21_vs_8": (8, 7, 0.6615, 0.988571),
}
TABLE_4_COLUMNS = [(m, method) for m in ("g_mean", "f_measure") for method in (*BOOSTERS, "paper")]
TABLE_4 = {
    "wisconsin": (0.9356, 0.8563, 0.9809, 0.9166, 0.8035, 0.9643),
    "glass6": (0.7746, 0.9414, 1.0, 0.75, 0.7362, 1.0),
    "yeast-2_vs_4": (0.9332, 0.9443, 0.8685, 0.625, 0.6605, 0.6857),
    "ecoli4": (0.9677, 0.9477, 0.9567, 0.6667, 0.5469, 0.75),
    LED7DIGIT: (0.7919, 0.8924, 0.9211, 0.4545, 0.6741, 0.6875),
    "page-blocks-1-3_vs_4": (0.9773, 0.9782, 1.0, 0.7143, 0.7625, 1.0),
    "abalone-21_vs_8": (0.9778, 0.9786, 0.7071, 0.4444, 0.5148, 0.6667),
}
PROTOCOLS = {"apparent": APPARENT, "honest": HONEST}


def _select_common_splits(results: pd.DataFrame, methods: list[str]) -> pd.DataFrame:
    """Return the cells of the splits that all `methods` scored, with search details as columns."""
    rows = results[results["method"].isin(methods) & results["error"].isna()]
    rows = rows[rows.groupby(SPLIT)["method"].transform("size") == len(methods)]
    searches: list[Any] = [json.loads(text) for text in rows["search"].fillna("{}")]
    details = [{**search, **search.get("best_params", {})} for search in searches]
    columns = ["N", "k", "search_score", "evaluations", "improvements"]
    return rows.join(pd.DataFrame(details, rows.index, columns))


def _compute_mean(values: Any) -> float | None:
    return float(np.mean(values)) if len(values) else None


def _summarize_cells(cells: pd.DataFrame) -> dict[str, Any]:
    """Return the mean scores and the median N and k of `cells`."""
    metrics = ("kappa", "accuracy", "g_mean", "f_measure")
    statistics = {name: _compute_mean(cells[name]) for name in metrics}
    for name in ("N", "k"):
        values = cells[name].dropna()
        statistics[name] = float(values.median()) if len(values) else None
    return {**statistics, "kappa_sd": float(cells["kappa"].std()) if len(cells) > 1 else None}


def _average_curves(cells: pd.DataFrame, generations: int) -> list[float]:
    curves = np.zeros((len(cells), generations))
    for curve, improvements in zip(curves, cells["improvements"], strict=True):
        for generation, best in improvements:
            curve[generation:] = best
    return curves.mean(axis=0).tolist() if len(cells) else []


def _compare_with_paper(name: str, cells: pd.DataFrame, generations: int) -> dict[str, Any]:
    published: dict[str, Any] = {method: {} for method in (*BOOSTERS, "paper")}
    for (metric, method), value in zip(TABLE_4_COLUMNS, TABLE_4[name], strict=True):
        published[method][metric] = value
    row: dict[str, Any] = {
        "seeds": int((cells["method"] == HONEST).sum()),
        "published": dict(zip(TABLE_3_COLUMNS, TABLE_3[name], strict=True)) | published["paper"],
    }
    for protocol, method in PROTOCOLS.items():
        method_cells = cells[cells["method"] == method]
        curve = _average_curves(method_cells, generations)
        row[protocol] = {**_summarize_cells(method_cells), "convergence": curve}
    for booster in BOOSTERS:
        scores = _summarize_cells(cells[cells["method"] == booster])
        row[booster] = {"published": published[booster], "honest": scores}
    return row


def _compare_optimizers(results: pd.DataFrame, budget: tuple[int, int]) -> dict[str, Any]:
    names = [format_method_name(optimizer, budget) for optimizer in OPTIMIZERS]
    cells = _select_common_splits(results, names)
    columns = ["search_score", "kappa", "evaluations"]
    means = cells.groupby(["method", "dataset"])[columns].mean().groupby("method").mean()
    verdicts = {column: summarise(cells, column)["verdict"] for column in columns[:2]}
    return {
        "budget": budget[0] * budget[1],
        "optimizers": {
            optimizer: {column: float(means.loc[name, column]) for column in columns}
            for optimizer, name in zip(OPTIMIZERS, names, strict=True)
            if name in means.index
        },
        "verdicts": verdicts,
    }


def summarize_reproduction(results: pd.DataFrame, generations: int) -> dict[str, Any]:
    """Compare `results` with the paper. `generations` is the length of the convergence curves."""
    cells = _select_common_splits(results, [APPARENT, HONEST, *BOOSTERS])
    datasets = {
        name: _compare_with_paper(name, cells[cells["dataset"] == name], generations)
        for name in TABLE_3
    }
    means = {}
    for protocol in ("published", *PROTOCOLS):
        kappas = [row[protocol]["kappa"] for row in datasets.values()]
        means[protocol] = None if None in kappas else _compute_mean(kappas)
    verdict = f"The paper's mean Kappa is {means['published']:.3f}. "
    if min(seed_counts := {row["seeds"] for row in datasets.values()}):
        seeds = format_count(min(seed_counts), "seed") + " or more" * (len(seed_counts) > 1)
        verdict += (
            f"Over {seeds}, its apparent "
            f"protocol gives {means['apparent']:.3f}, which is optimistic because the search sees "
            f"the test rows. Honestly held out, the same method gives {means['honest']:.3f}."
        )
    else:
        verdict += "There is no mean to set beside it until every data set has a result."
    return {
        "verdict": verdict,
        "mean_kappa": means,
        "datasets": datasets,
        "optimizers": [_compare_optimizers(results, budget) for budget in BUDGETS],
    }

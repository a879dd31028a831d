"""A suite's tables, from its summary and its paired scores."""

from typing import Any

import pandas as pd

from smoteopt_ray.metrics.registry import get_metric_label
from smoteopt_ray.report.tables import Cell, Table, make_number_cell, make_score_cell, make_table
from smoteopt_ray.suites.pairing import PairedScores, format_count, orient_scores
from smoteopt_ray.suites.statistics import ALPHA, rank_scores

Summary = dict[str, Any]


def _make_p_cell(p: float) -> Cell:
    return Cell("< 0.0001" if p < 0.0001 else f"{p:.4f}", p)


def _make_score_rows(metric: str, means: pd.DataFrame, sds: pd.DataFrame) -> list[list[Cell]]:
    ranks = rank_scores(orient_scores(means, metric))
    is_best = ranks.eq(ranks.min(axis=1), axis=0) & (ranks.count(axis=1) > 1).to_numpy()[:, None]
    rows = zip(*(table.to_numpy().tolist() for table in (means, sds, is_best)), strict=True)
    return [
        [make_score_cell(mean, sd, bold=best) for mean, sd, best in zip(*row, strict=True)]
        for row in rows
    ]


def make_ranking_table(summary: Summary) -> Table:
    """Return each method's average rank, mean score and CPU time in `summary`."""
    label = get_metric_label(summary["metric"])
    rows = [
        [
            row["method"],
            make_number_cell(row["average_rank"], ".2f"),
            make_score_cell(row["mean"], row["sd"]),
            make_number_cell(row["cpu_seconds"], ",.3f"),
        ]
        for row in summary["methods"]
    ]
    scope = format_count(summary["datasets"], "data set")
    caption = f"Mean {label} ± its standard deviation over {scope}. Rank 1 is the best."
    return make_table(["Method", "Average rank", label, "CPU s per cell"], rows, caption)


def make_dataset_table(metric: str, paired: PairedScores) -> Table:
    """Return the `paired` scores of `metric`, with one row per data set."""
    cells = _make_score_rows(metric, paired.means, paired.standard_deviations)
    rows = [[name, *row] for name, row in zip(paired.means.index, cells, strict=True)]
    if len(complete := paired.complete) > 1:
        means, sds = complete.mean().to_frame().T, complete.std().to_frame().T
        rows.append([f"Mean of {len(complete)}", *_make_score_rows(metric, means, sds)[0]])
    caption = (
        f"Mean {get_metric_label(metric)} ± its standard deviation over folds and seeds; for an "
        "overall mean, over data sets. Bold: the best before rounding."
    )
    return make_table(["Data set", *paired.means.columns], rows, " ".join([caption, *paired.notes]))


def make_control_table(summary: Summary) -> Table:
    """Return Holm's test in `summary` of each method against the control."""
    rows = [
        [
            row["method"],
            make_number_cell(row["z"], ".2f"),
            _make_p_cell(row["p"]),
            _make_p_cell(row["p_holm"]),
            ("worse" if row["z"] > 0 else "better") if row["significant"] else "no",
        ]
        for row in summary["against_control"]
    ]
    caption = f"Holm's test of average ranks against {summary['control']}, at {ALPHA}."
    header = ["Method", "z", "p", "Holm p", f"Differs from {summary['control']}"]
    return make_table(header, rows, caption)


def make_pair_table(summary: Summary) -> Table:
    """Return the wins, ties, losses and Wilcoxon test in `summary` of each pair of methods."""
    header = ["Method", "Against", "Wins", "Ties", "Losses"]
    caption = f"Data sets won, tied and lost on {get_metric_label(summary['metric'])}."
    is_tested = any(pair["p"] is not None for pair in summary["pairs"])
    if is_tested:
        header += ["p", "Holm p", "Significantly ahead"]
        caption += f" Two-sided Wilcoxon tests at {ALPHA}, with Holm's correction over all pairs."
    rows = []
    for pair in summary["pairs"]:
        row = [pair[key] for key in ("first", "second", "wins", "ties", "losses")]
        if is_tested:
            row += [
                _make_p_cell(pair["p"]),
                _make_p_cell(pair["p_holm"]),
                pair["ahead"] or "neither",
            ]
        rows.append(row)
    return make_table(header, rows, caption)


def make_bayesian_table(summary: Summary) -> Table:
    """Return the Bayesian signed-rank test in `summary` of each pair of methods."""
    keys = "p_first", "p_equivalent", "p_second"
    rows = [
        [pair["first"], pair["second"], *(make_number_cell(pair[key], ".3f") for key in keys)]
        for pair in summary["bayesian"]
    ]
    caption = (
        "Bayesian signed-rank test: the probability that each outcome is the likeliest on a new "
        f"data set. Differences in {get_metric_label(summary['metric'])} within "
        f"{summary['rope']:g} count as equivalent."
    )
    return make_table(["Method", "Against", "Better", "Equivalent", "Worse"], rows, caption)


def make_friedman_table(summary: Summary) -> Table:
    """Return the Friedman and Iman-Davenport tests in `summary`."""
    rows = []
    if test := summary["friedman"]:
        f = float("inf") if test["iman_davenport"] is None else test["iman_davenport"]
        chi_square = make_number_cell(test["chi_square"], ".2f")
        rows.append(["Friedman", chi_square, _make_p_cell(test["chi_square_p"])])
        rows.append(["Iman-Davenport", make_number_cell(f, ".2f"), _make_p_cell(test["p"])])
    outcome = "show" if test and test["significant"] else "do not show"
    caption = f"By Iman and Davenport's F at {ALPHA}, the ranks {outcome} that the methods differ."
    return make_table(["Test", "Statistic", "p"], rows, caption)


def make_message_table(messages: list[dict[str, Any]], caption: str) -> Table:
    """Return the errors or notes in `messages` as a table with `caption`."""
    rows = [
        [str(row["dataset"]), ", ".join(row["methods"]), row["cells"], row["message"]]
        for row in messages
    ]
    return make_table(["Data set", "Methods", "Cells", "Message"], rows, caption)

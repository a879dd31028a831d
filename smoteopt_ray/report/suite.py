"""A suite's report: one page, with its tables and figures also as files."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from smoteopt_ray.metrics.registry import get_metric_label
from smoteopt_ray.report import suite_figures, suite_tables
from smoteopt_ray.report.page import render_page
from smoteopt_ray.report.tables import Table, to_csv, to_latex
from smoteopt_ray.storage import Directory
from smoteopt_ray.suites.comparison import summarise
from smoteopt_ray.suites.pairing import list_metrics, pair_scores
from smoteopt_ray.suites.statistics import ALPHA

_FIGURES = {
    "critical_difference": suite_figures.plot_critical_difference,
    "cost_quality": suite_figures.plot_cost_against_quality,
}


def write_suite_report(
    directory: Directory,
    results: pd.DataFrame,
    *,
    metric: str,
    command: str,
    notes: Sequence[str],
    planned_cells: int,
    control: str | None = None,
    protocol: str = "",
) -> dict[str, Any]:
    """Write `report.html`, `tables/` and `figures/`, and return the summary.

    Parameters
    ----------
    directory : the output directory.
    results, metric, planned_cells, control : as for `summarise`.
    command, notes : shown on the page.
    protocol : ends every table's caption.
    """
    summary = summarise(results, metric, planned_cells=planned_cells, control=control)
    metrics = list(dict.fromkeys([metric, *list_metrics(results)]))
    tables = {
        "ranking": suite_tables.make_ranking_table(summary),
        "friedman": suite_tables.make_friedman_table(summary),
        "holm": suite_tables.make_control_table(summary),
        "pairwise": suite_tables.make_pair_table(summary),
        "bayesian": suite_tables.make_bayesian_table(summary),
        "failures": suite_tables.make_message_table(summary["failures"], "Cells that failed."),
        "notes": suite_tables.make_message_table(summary["cell_notes"], "Notes on single cells."),
    }
    for name in metrics:
        tables[name] = suite_tables.make_dataset_table(name, pair_scores(results, name))
    tables = {n: replace(t, caption=f"{t.caption} {protocol}".strip()) for n, t in tables.items()}
    for name, table in tables.items():
        write_table(directory, name, table, summary["notes"])
    figures = {name: write_figure(directory, name, _FIGURES[name], summary) for name in _FIGURES}
    page = render_page(
        "suite.html",
        title=f"Methods compared by {get_metric_label(metric)}",
        kind="Suite",
        verdict=summary["verdict"],
        facts=_list_facts(summary),
        notes=[*summary["notes"], *notes],
        command=command,
        tables={name: table for name, table in tables.items() if table.rows},
        metrics=[(name, get_metric_label(name)) for name in metrics if tables[name].rows],
        figures=figures,
        alpha=ALPHA,
    )
    directory.write("report.html", page.encode())
    return summary


def _list_facts(summary: dict[str, Any]) -> list[tuple[str, str]]:
    cells = summary["cells"]
    return [
        ("Data sets compared", f"{summary['datasets']:,}"),
        ("Methods compared", f"{len(summary['methods']):,}"),
        ("Cells scored", f"{cells['succeeded']:,}"),
        ("Cells failed", f"{cells['failed']:,}"),
        ("Cells not yet run", f"{cells['not_run']:,}"),
    ]


def write_table(directory: Directory, name: str, table: Table, notes: Sequence[str]) -> None:
    """Write `table` to `directory`/tables/`name`.csv and .tex, with `notes` in its caption.

    If it has no rows, delete the files of earlier results instead.
    """
    directory = directory / "tables"
    caveats = [note for note in notes if note not in table.caption]
    table = replace(table, caption=" ".join([table.caption, *caveats]))
    for suffix, render in (("csv", to_csv), ("tex", to_latex)):
        if table.rows:
            directory.write(f"{name}.{suffix}", render(table).encode())
        else:
            directory.delete(f"{name}.{suffix}")


def write_figure(
    directory: Directory, name: str, draw: Callable[[dict[str, Any]], Any], summary: dict[str, Any]
) -> str | None:
    """Write `draw(summary)` to `directory`/figures/`name`.svg and .pdf; return its data URI.

    If there is no figure, delete the files of earlier results and return None.
    """
    directory = directory / "figures"
    files = suite_figures.render_figure(draw, summary)
    for suffix in suite_figures.FORMATS:
        if files:
            directory.write(f"{name}.{suffix}", files[suffix])
        else:
            directory.delete(f"{name}.{suffix}")
    return f"data:image/svg+xml;base64,{base64.b64encode(files['svg']).decode()}" if files else None

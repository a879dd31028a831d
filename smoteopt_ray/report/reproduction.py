"""The report of `smoteopt reproduce`: the published and the reproduced results."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from smoteopt_ray.metrics.registry import get_metric_label
from smoteopt_ray.report.charts import COLORS
from smoteopt_ray.report.page import format_score, render_page
from smoteopt_ray.report.suite import write_figure, write_table
from smoteopt_ray.report.tables import Table, make_number_cell, make_score_cell, make_table
from smoteopt_ray.storage import Directory
from smoteopt_ray.suites.published import LED7DIGIT

Summary = dict[str, Any]
COLUMNS = {"published": "Published", "apparent": "Apparent (optimistic)", "honest": "Honest"}
_OPTIMIZERS = {"sapso": "SA-PSO", "pso": "Plain PSO", "grid": "Grid", "random": "Random"}
_BOOSTERS = {"rusboost": "RUSBoost", "cusboost": "CUSBoost"}
_OPTIMISM_NOTE = "Apparent is optimistic: that search chose by the test rows."


def _abbreviate(name: str) -> str:
    return "led7digit" if name == LED7DIGIT else name


def _append_mean(rows: list[list[Any]]) -> list[list[Any]]:
    columns = [[cell.value for cell in cells] for cells in list(zip(*rows, strict=True))[1:]]
    means = [make_score_cell(None if None in values else fmean(values)) for values in columns]
    return [*rows, ["Mean", *means]]


def _make_protocol_table(summary: Summary, metric: str) -> Table:
    rows = []
    for name, row in summary["datasets"].items():
        cells = [make_score_cell(row[key][metric], row[key].get(f"{metric}_sd")) for key in COLUMNS]
        rows.append([_abbreviate(name), *cells])
    suffix = " ± its standard deviation" if metric == "kappa" else ""
    caption = f"{get_metric_label(metric)}: the mean over seeds{suffix}. {_OPTIMISM_NOTE}"
    return make_table(["Data set", *COLUMNS.values()], _append_mean(rows), caption)


def _make_settings_table(summary: Summary) -> Table:
    rows = []
    for name, row in summary["datasets"].items():
        cells = [make_number_cell(row[key][setting], "g") for setting in "Nk" for key in COLUMNS]
        rows.append([_abbreviate(name), *cells])
    header = [f"{setting}: {title}" for setting in "Nk" for title in COLUMNS.values()]
    return make_table(["Data set", *header], rows, "The best N and k: medians over seeds.")


def _make_booster_table(summary: Summary, metric: str) -> Table:
    baselines = [(booster, key) for booster in _BOOSTERS for key in ("published", "honest")]
    rows = []
    for name, row in summary["datasets"].items():
        columns = [row[key] for key in COLUMNS] + [row[booster][key] for booster, key in baselines]
        rows.append([_abbreviate(name), *(make_score_cell(column[metric]) for column in columns)])
    header = [*COLUMNS.values(), *(f"{_BOOSTERS[booster]}, {key}" for booster, key in baselines)]
    caption = (
        f"{get_metric_label(metric)} of the paper's method, then of the boosters: means over "
        f"seeds. {_OPTIMISM_NOTE} The boosters tune nothing, so both protocols give them the same "
        "score."
    )
    return make_table(["Data set", *header], _append_mean(rows), caption)


def _make_optimizer_table(summary: Summary) -> Table:
    rows = [
        [
            _OPTIMIZERS[name],
            comparison["budget"],
            make_number_cell(row["evaluations"], ".1f"),
            make_score_cell(row["search_score"]),
            make_score_cell(row["kappa"]),
        ]
        for comparison in summary["optimizers"]
        for name, row in comparison["optimizers"].items()
    ]
    header = ["Optimizer", "Budget", "Distinct candidates", "Search Kappa (optimistic)"]
    caption = (
        "Means over data sets and seeds, on the same splits and the same objective. The budget "
        "counts proposals; a repeated one is not evaluated again."
    )
    return make_table([*header, "Held-out Kappa"], rows, caption)


def _plot_convergence(summary: Summary) -> Figure | None:
    if not any(row["seeds"] for row in summary["datasets"].values()):
        return None
    figure = Figure(figsize=(8.4, 4.6), layout="constrained")
    *panels, legend_axes = figure.subplots(2, 4).flat
    datasets = summary["datasets"].items()
    for letter, axes, (name, row) in zip("abcdefg", panels, datasets, strict=True):
        axes.axhline(row["published"]["kappa"], color="#555555", ls=":", label="Published, final")
        for protocol, label, color in (
            ("apparent", "Apparent: test rows\n(optimistic)", COLORS[1]),
            ("honest", "Honest: inner folds", COLORS[0]),
        ):
            curve = row[protocol]["convergence"]
            axes.plot(range(1, len(curve) + 1), curve, color=color, label=label)
        if row["seeds"]:
            held_out = row["honest"]["kappa"]
            axes.axhline(held_out, color=COLORS[0], ls="--", label="Honest: held out, final")
        axes.set_title(f"{letter}. {_abbreviate(name)}", fontsize=9, loc="left")
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.tick_params(labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    legend_axes.set_axis_off()
    reference_axes = max(panels, key=lambda axes: len(axes.lines))
    legend_axes.legend(
        *reference_axes.get_legend_handles_labels(), loc="center", frameon=False, fontsize=8
    )
    figure.supxlabel("Generation", fontsize=10)
    figure.supylabel("Best Kappa so far", fontsize=10)
    return figure


def write_reproduction_report(
    directory: Directory, summary: Summary, command: str, notes: Sequence[str]
) -> None:
    """Write the page, tables and figure of `summary` to `directory`, with `command` and `notes`."""
    tables = {
        "table3_kappa": _make_protocol_table(summary, "kappa"),
        "table3_accuracy": _make_protocol_table(summary, "accuracy"),
        "table3_settings": _make_settings_table(summary),
        "table4_g_mean": _make_booster_table(summary, "g_mean"),
        "table4_f_measure": _make_booster_table(summary, "f_measure"),
        "optimizers": _make_optimizer_table(summary),
    }
    for name, table in tables.items():
        write_table(directory, name, table, notes)
    page = render_page(
        "reproduction.html",
        title="The SA-PSO paper, reproduced",
        kind="Reproduction",
        verdict=summary["verdict"],
        facts=[(title, format_score(summary["mean_kappa"][p])) for p, title in COLUMNS.items()],
        notes=notes,
        command=command,
        tables={name: table for name, table in tables.items() if table.rows},
        figure=write_figure(directory, "figure2", _plot_convergence, summary),
        comparisons=[
            comparison for comparison in summary["optimizers"] if comparison["optimizers"]
        ],
    )
    directory.write("report.html", page.encode())

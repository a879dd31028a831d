"""A suite's figures, drawn from its summary as SVG and PDF."""

import io
import math
from collections.abc import Callable
from itertools import cycle
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from smoteopt_ray.metrics.registry import get_metric_label
from smoteopt_ray.report.charts import COLORS
from smoteopt_ray.report.page import make_printable

_LINE_COLOR = "#1c2733"
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # names are text, whatever dollar signs they hold
    "text.usetex": False,
    "font.size": 10,
    "svg.fonttype": "none",
    "svg.hashsalt": "smoteopt",  # with no date, equal results give equal files
    "pdf.fonttype": 42,  # publishers reject Type 3 fonts
}
_METADATA = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
FORMATS = tuple(_METADATA)
_MAX_NAME_LENGTH = 40

Summary = dict[str, Any]


def _format_name(row: dict[str, Any]) -> str:
    name, half = make_printable(row["method"]), _MAX_NAME_LENGTH // 2
    return name if len(name) <= _MAX_NAME_LENGTH else f"{name[:half]}…{name[-half:]}"


def plot_critical_difference(summary: Summary) -> Figure | None:
    """Plot the average ranks in `summary`, with a bar over each group; None without a test."""
    if summary["critical_difference"] is None:
        return None
    methods, groups = summary["methods"], summary["groups"]
    ranks = {row["method"]: row["average_rank"] for row in methods}
    last, left_count = len(methods), math.ceil(len(methods) / 2)
    first_label = 0.9 + 0.4 * len(groups)
    top, bottom = -2.4, first_label + left_count - 0.5
    figure = Figure(figsize=(4.6, 0.24 * (bottom - top)))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set(xlim=(1, last), ylim=(bottom, top))
    axes.set_axis_off()

    def draw_line(
        xs: list[float], ys: list[float], width: float = 0.9, color: str = _LINE_COLOR
    ) -> None:
        axes.plot(xs, ys, color=color, linewidth=width, solid_capstyle="round", clip_on=False)

    draw_line([1, last], [0, 0])
    for tick in range(1, last + 1, math.ceil(last / 16)):
        draw_line([tick, tick], [0, -0.25])
        axes.text(tick, -0.45, str(tick), ha="center")
    end = 1 + summary["critical_difference"]
    draw_line([1, 1, 1, end, end, end], [-1.35, -1.65, -1.5, -1.5, -1.65, -1.35])
    axes.text((1 + end) / 2, -1.8, f"CD = {end - 1:.2f}", ha="center")
    margin = (last - 1) / 30
    for index, row in enumerate(methods):
        is_left, rank = index < left_count, row["average_rank"]
        depth = first_label + (index if is_left else last - 1 - index)
        edge, side = (1 - margin, "right") if is_left else (last + margin, "left")
        draw_line([rank, rank, edge], [0, depth, depth])
        offset = -margin / 2 if is_left else margin / 2
        axes.text(edge + offset, depth, f"{_format_name(row)} ({rank:.2f})", ha=side, va="center")
    for index, group in enumerate(groups):
        span = [ranks[group[0]] - margin / 100, ranks[group[-1]] + margin / 100]
        draw_line(span, [0.5 + 0.4 * index] * 2, 3.5, COLORS[0])
    return figure


def plot_cost_against_quality(summary: Summary) -> Figure | None:
    """Plot each method's mean score in `summary` against its CPU time; None without timings."""
    timed = [row for row in summary["methods"] if row["cpu_seconds"]]
    if not timed:
        return None
    figure = Figure(figsize=(5.6, 3.4))
    axes = figure.add_subplot(xscale="log", axisbelow=True)
    markers = [
        axes.scatter(row["cpu_seconds"], row["mean"], s=64, color=color, marker=marker)
        for row, color, marker in zip(timed, cycle(COLORS), cycle("osD^vP"))
    ]
    exponents = [math.log10(row["cpu_seconds"]) for row in timed]
    axes.set_xlim(10 ** math.floor(min(exponents) - 0.05), 10 ** math.ceil(max(exponents) + 0.05))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel("CPU seconds per cell (log scale)")
    axes.set_ylabel(f"Mean {get_metric_label(summary['metric'])}")
    axes.margins(y=0.1)
    axes.grid(color="#e3e8ee")
    axes.spines[["top", "right"]].set_visible(False)
    names = [_format_name(row) for row in timed]
    axes.legend(markers, names, loc="upper left", bbox_to_anchor=(1.02, 1), frameon=False)
    return figure


def render_figure(draw: Callable[[Summary], Figure | None], summary: Summary) -> dict[str, bytes]:
    """Return the bytes of `draw(summary)` by file suffix; empty if it returns None."""
    files = {}
    with matplotlib.rc_context(_STYLE):
        if figure := draw(summary):
            for suffix, metadata in _METADATA.items():
                content = io.BytesIO()
                figure.savefig(content, format=suffix, bbox_inches="tight", metadata=metadata)
                files[suffix] = content.getvalue()
    return files

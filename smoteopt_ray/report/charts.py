"""Small inline SVG charts. They load no plotting library, so every run can afford a report."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup, escape
from numpy.typing import ArrayLike

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLORS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#444444")
_COLOR_RAMP = np.array([[250, 226, 140], [110, 196, 170], [34, 130, 180], [20, 36, 100]])
_WIDTH, _HEIGHT = 440, 290
_LEFT, _RIGHT, _TOP, _BOTTOM = 66, 420, 12, 242
_DOT_RADIUS = 5

Range = tuple[float, float]


@dataclass(frozen=True)
class Chart:
    """A rendered `svg` with its `title`, `legend` and `caption`."""

    title: str
    svg: Markup
    legend: Sequence[tuple[str, str]]  # label and colour
    caption: str


@dataclass(frozen=True)
class _Axis:
    label: str
    ticks: list[float]
    start: int
    end: int

    def to_pixels(self, values: ArrayLike) -> np.ndarray:
        return np.interp(
            np.asarray(values), self.ticks[:: len(self.ticks) - 1], (self.start, self.end)
        )


def compute_ticks(low: float, high: float, is_integer: bool = False) -> list[float]:
    """Return multiples of 1, 2 or 5 times a power of ten that enclose `low` and `high`.

    With `is_integer`, the step is at least 1.
    """
    if math.isclose(low, high, rel_tol=1e-4, abs_tol=1e-12):
        margin = 1 if is_integer else abs(low) / 10 or 1
        low, high = (0 if low == 0 else low - margin), high + margin
    min_step = max((high - low) / 6, 1 if is_integer else 0)
    power = 10.0 ** math.floor(math.log10(min_step))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= min_step)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return [index * step for index in range(first, last + 1)]


def _create_axes(
    labels: tuple[str, str], x: np.ndarray, y: np.ndarray, y_range: Range | None = None
) -> tuple[_Axis, _Axis]:
    def choose_ticks(values: np.ndarray) -> list[float]:
        is_integer = bool(values.max() > 1 and np.all(values == values.round()))
        return compute_ticks(float(values.min()), float(values.max()), is_integer)

    y_ticks = compute_ticks(*y_range) if y_range else choose_ticks(y)
    return _Axis(labels[0], choose_ticks(x), _LEFT, _RIGHT), _Axis(
        labels[1], y_ticks, _BOTTOM, _TOP
    )


def _render_svg_tag(title: str, height: int) -> str:
    return f'<svg viewBox="0 0 {_WIDTH} {height}" role="img" aria-label="{escape(title)}">'


def _render_svg(title: str, x: _Axis, y: _Axis, marks: list[str]) -> Markup:
    elements = [_render_svg_tag(title, _HEIGHT)]
    for tick, pixel in zip(x.ticks, x.to_pixels(x.ticks), strict=True):
        elements.append(f'<path class="rule" d="M{pixel:.1f} {_TOP}V{_BOTTOM}"/>')
        elements.append(f'<text x="{pixel:.1f}" y="{_BOTTOM + 20}">{tick:g}</text>')
    for tick, pixel in zip(y.ticks, y.to_pixels(y.ticks), strict=True):
        elements.append(f'<path class="rule" d="M{_LEFT} {pixel:.1f}H{_RIGHT}"/>')
        elements.append(f'<text class="end" x="{_LEFT - 9}" y="{pixel + 4:.1f}">{tick:g}</text>')
    elements.append(f'<text x="{(_LEFT + _RIGHT) / 2}" y="{_HEIGHT - 6}">{escape(x.label)}</text>')
    rotation = f"translate(13 {(_TOP + _BOTTOM) / 2}) rotate(-90)"
    elements.append(f'<text transform="{rotation}">{escape(y.label)}</text>')
    return Markup("".join([*elements, *marks, "</svg>"]))


def _drop_nonfinite(*columns: ArrayLike) -> np.ndarray:
    points = np.array(columns, dtype=float)
    return points[:, np.isfinite(points).all(axis=0)]


def _downsample_line(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return at most four points per pixel of an increasing `x`, which render the same line."""
    if len(x) <= _WIDTH:
        return np.column_stack([x, y])
    starts = np.flatnonzero(np.diff(x.round(), prepend=-1))
    ends = np.append(starts[1:], len(x)) - 1
    heights = [y[starts], np.minimum.reduceat(y, starts), np.maximum.reduceat(y, starts), y[ends]]
    return np.column_stack([np.repeat(x[starts], 4), np.column_stack(heights).ravel()])


def render_line_chart(
    title: str,
    labels: tuple[str, str],
    series: Mapping[str, tuple[ArrayLike, ArrayLike]],
    caption: str,
    *,
    y_range: Range | None = None,
    guide: tuple[Range, Range] | None = None,
    highlighted: Range | None = None,
) -> Chart | None:
    """Return a line chart, or None if no point is finite.

    Parameters
    ----------
    title, caption : the text above and below the chart.
    labels : of the x and y axes.
    series : (xs, ys) by name, with increasing xs.
    y_range : the limits of the y axis; by default, those of the data.
    guide : (xs, ys) of a dashed reference line.
    highlighted : (x, y) of a point to circle.
    """
    lines = {name: points for name, xy in series.items() if (points := _drop_nonfinite(*xy)).size}
    if not lines:
        return None
    all_x, all_y = np.hstack([*lines.values(), *([guide] if guide else [])])
    x, y = _create_axes(labels, all_x, all_y, y_range)

    def render_polyline(xs: ArrayLike, ys: ArrayLike, style: str) -> str:
        points = _downsample_line(x.to_pixels(xs), y.to_pixels(ys)).tolist()
        # The first point comes twice, so that a line of one point shows as a dot.
        path = " ".join(f"{left:.1f},{top:.1f}" for left, top in [points[0], *points])
        return f'<polyline {style} points="{path}"/>'

    marks = [render_polyline(*guide, 'class="guide"')] if guide else []
    legend = list(zip(lines, COLORS, strict=False))
    for name, color in reversed(legend):
        style = f'class="{"line" if lines[name].shape[1] > 1 else "line dot"}" stroke="{color}"'
        marks.append(render_polyline(lines[name][0], lines[name][1], style))
    marks += [_render_ring(x, y, highlighted)] if highlighted else []
    return Chart(title, _render_svg(title, x, y, marks), legend if len(series) > 1 else [], caption)


def _render_ring(x: _Axis, y: _Axis, point: Range) -> str:
    center = f'cx="{x.to_pixels(point[0]):.1f}" cy="{y.to_pixels(point[1]):.1f}"'
    return f'<circle class="ring" {center} r="{2 * _DOT_RADIUS}"/>'


def render_bar_chart(
    title: str, labels: Sequence[str], values: Sequence[float], caption: str
) -> Chart:
    """Return horizontal bars of signed `values` by `labels`, between `title` and `caption`."""
    low, high, row_height = min(0, *values), max(1e-9, *values), 24
    zero, *ends = _Axis("", [low, high], _WIDTH * 2 // 5 + 10, _WIDTH - 56).to_pixels([0, *values])
    marks = [_render_svg_tag(title, row_height * len(values))]
    for index, (label, value, end) in enumerate(zip(labels, values, ends, strict=True)):
        top, text = index * row_height, label if len(label) <= 26 else f"{label[:25]}…"
        bar = (
            f'x="{min(zero, end):.1f}" y="{top + 4}" width="{abs(end - zero) + 1:.1f}" height="16"'
        )
        marks += [
            f'<text class="end" x="{_WIDTH * 2 // 5}" y="{top + 17}">{escape(text)}</text>',
            f'<rect {bar} fill="{COLORS[3 if value > 0 else 0]}"/>',
            f'<text class="end" x="{_WIDTH - 4}" y="{top + 17}">{value:+.2f}</text>',
        ]
    return Chart(title, Markup("".join([*marks, "</svg>"])), [], caption)


def _interpolate_colors(fractions: np.ndarray) -> list[str]:
    stops = np.linspace(0, 1, len(_COLOR_RAMP))
    channels = np.column_stack([np.interp(fractions, stops, channel) for channel in _COLOR_RAMP.T])
    return [f"#{bytes(rgb).hex()}" for rgb in channels.astype(int).tolist()]


def render_scatter_chart(
    title: str,
    labels: tuple[str, str],
    points: tuple[ArrayLike, ArrayLike, ArrayLike],
    caption: str,
    *,
    highlighted: Range | None = None,
) -> Chart | None:
    """Return a scatter chart, or None if no point is finite.

    Parameters
    ----------
    title, caption : the text above and below the chart.
    labels : of the x and y axes.
    points : (xs, ys, scores). A higher score is darker, and hides lower ones that it overlaps.
    highlighted : (x, y) of a point to circle.
    """
    xs, ys, scores = _drop_nonfinite(*points)
    if not len(scores):
        return None
    x, y = _create_axes(labels, xs, ys)
    left, top = x.to_pixels(xs), y.to_pixels(ys)
    best_first = np.argsort(-scores, kind="stable")
    grid_cell = (left // _DOT_RADIUS * _HEIGHT + top // _DOT_RADIUS)[best_first]
    visible = best_first[np.sort(np.unique(grid_cell, return_index=True)[1])][::-1]
    # Color follows rank: on a linear scale, low outliers would compress the high scores.
    unique_scores, score_ranks = np.unique(scores[visible], return_inverse=True)
    palette = _interpolate_colors(np.linspace(1, 0, len(unique_scores))[::-1])
    marks = [
        f'<circle cx="{left[dot]:.1f}" cy="{top[dot]:.1f}" r="{_DOT_RADIUS}" fill="{palette[i]}"/>'
        for dot, i in zip(visible, score_ranks, strict=True)
    ]
    marks += [_render_ring(x, y, highlighted)] if highlighted else []
    keys = np.unique(np.linspace(0, len(unique_scores) - 1, 4).round().astype(int))
    legend = [(f"{unique_scores[key]:.3f}", palette[key]) for key in keys]
    return Chart(title, _render_svg(title, x, y, marks), legend, caption)

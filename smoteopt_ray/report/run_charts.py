"""The charts of a search's progress."""

from typing import Any

import numpy as np

from smoteopt_ray.report.charts import Chart, render_line_chart, render_scatter_chart

MIN_GENERATIONS = 4  # with fewer, an optimizer's course shows nothing


def render_search_charts(
    generations: list[dict[str, Any]], history: dict[str, np.ndarray], best_params: dict[str, Any]
) -> list[Chart]:
    """Return charts of the summaries in `generations` and the evaluations in `history`.

    `best_params` are highlighted.
    """

    def get_series(key: str) -> tuple[list[Any], list[Any]]:
        return [row["generation"] for row in generations], [row.get(key) for row in generations]

    charts = [
        render_line_chart(
            "Convergence",
            ("Generation", "Search score"),
            {"Best so far": get_series("best"), "Mean of the generation": get_series("mean")},
            "The score that the search maximised, so it is optimistic.",
        ),
        _render_landscape(history, best_params),
        _render_selection_sizes(history),
        render_line_chart(
            "Temperature",
            ("Generation", "Temperature"),
            {"": get_series("temperature")},
            "The higher it is, the likelier a particle is to accept a worse move.",
        ),
        render_line_chart(
            "Acceptance rate",
            ("Generation", "Share accepted"),
            {"": get_series("acceptance")},
            "The share of worse moves that were accepted.",
            y_range=(0, 1),
        ),
    ]
    charts = charts if len(generations) >= MIN_GENERATIONS else []
    return [chart for chart in (_render_score_against_time(generations), *charts) if chart]


def _render_score_against_time(generations: list[dict[str, Any]]) -> Chart | None:
    if len(generations) < 2 or "cpu_seconds" not in generations[0]:
        return None
    seconds = np.cumsum([row["cpu_seconds"] for row in generations])
    series = {"Best candidate": (seconds, [row["best"] for row in generations])}
    if "ensemble" in generations[0]:
        series["Stack"] = seconds, [row["ensemble"]["score"] for row in generations]
    caption = "Out of fold on the rows that the search chose by, so it is optimistic."
    return render_line_chart(
        "Score against CPU time", ("CPU seconds", "Search score"), series, caption
    )


def _render_selection_sizes(history: dict[str, np.ndarray]) -> Chart | None:
    if "kept" not in history:
        return None
    generations = np.unique(history["generation"])
    means = [history["kept"][history["generation"] == index].mean() for index in generations]
    return render_line_chart(
        "Rows kept",
        ("Generation", "Rows"),
        {"": (generations, means)},
        "The mean size of each generation's selections, after their local search.",
    )


def _render_landscape(history: dict[str, np.ndarray], best_params: dict[str, Any]) -> Chart | None:
    if not {"N", "k", "score"} <= history.keys():
        return None
    best_point = (best_params["N"], best_params["k"]) if {"N", "k"} <= best_params.keys() else None
    return render_scatter_chart(
        "Landscape of N and k",
        ("N, synthetic rows per minority row", "k, neighbours"),
        (history["N"], history["k"], history["score"]),
        "The best search score at each spot; darker is better."
        + (" Ringed: the best settings." if best_point else ""),
        highlighted=best_point,
    )

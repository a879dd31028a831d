import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from smoteopt_ray.inference.evidence import Evidence
from smoteopt_ray.report.charts import compute_ticks, render_line_chart, render_scatter_chart
from smoteopt_ray.report.decision import render_decision_charts
from smoteopt_ray.report.run import render_run_report
from smoteopt_ray.search.history import History
from tests.report.samples import make_run_inputs


def find_titles(page):
    return re.findall("<h3>(.*?)</h3>", page)


def parse_line_points(chart):
    points = re.search(r'class="line".*?points="(.*?)"', chart.svg)[1]
    return np.array([point.split(",") for point in points.split()], dtype=float).T


def test_finished_search_has_all_sections_with_verdict_first():
    page = render_run_report(**make_run_inputs())
    titles = find_titles(page)
    assert titles[:6] == [
        "Precision and recall",
        "Gains",
        "Calibration",
        "ROC curve",
        "Importance",
        "generated",
    ]
    assert titles[-4:] == ["Convergence", "Landscape of N and k", "Temperature", "Acceptance rate"]
    assert page.index("Tuning helped") < page.index("0.750") < page.index("0.670 to 0.820")
    assert "<dt>Threshold</dt><dd>0.5</dd>" in page
    assert not re.search(r"\b(nan|None)\b", page)


def test_cost_is_headline_when_it_is_the_search_metric():
    inputs = make_run_inputs()
    inputs["result"]["settings"]["metric"] = "cost:fn=10.0,fp=1.0"
    assert "<dt>Cost, held out</dt><dd>0.250</dd>" in render_run_report(**inputs)


def test_unfinished_run_shows_no_held_out_score():
    finished_result = make_run_inputs()["result"]
    result = {
        key: finished_result[key] for key in ("method", "verdict", "notes", "data", "settings")
    }
    page = render_run_report(
        {**result, "status": "unfinished"}, "", History([], False), {}, Evidence(None), ""
    )
    assert "unfinished" in page
    assert find_titles(page) == ["Classes", "Settings of the run"]


def test_selection_shows_kept_rows_and_a_short_search_no_internals():
    selection = {
        "kept": {"negative": 90, "positive": 50},
        "removed_share": {"negative": 0.8, "positive": 0.0},
    }
    result = make_run_inputs()["result"] | {"method": "select", "selection": selection}
    history = History(make_run_inputs()["history"].generations[:3], True)
    page = render_run_report(result, "", history, {}, Evidence(None), "")
    assert "<td>90</td>" in page
    assert "<td>80.0%</td>" in page
    assert "Score against CPU time" in find_titles(page)
    assert not {"Temperature", "Convergence", "ROC curve"} & set(find_titles(page))


@pytest.mark.parametrize(("row_count", "decimals"), [(200, 1), (200_000, 9)])
def test_areas_under_rendered_curves_match_scikit_learn(row_count, decimals):
    rows = make_run_inputs(row_count=row_count)["evidence"].rows
    y_true, score = rows.y, rows.scores.round(decimals)
    precision_recall, _, roc = render_decision_charts(replace(rows, scores=score), 0.5)
    left, bottom = parse_line_points(roc)[:, 0]
    right, top = parse_line_points(roc)[:, -1]
    for chart, compute_expected_area in (
        (roc, roc_auc_score),
        (precision_recall, average_precision_score),
    ):
        x, y = parse_line_points(chart)
        area = np.trapezoid((bottom - y) / (bottom - top), (x - left) / (right - left))
        assert area == pytest.approx(compute_expected_area(y_true, score), abs=0.004)
        assert len(x) < 1500


@pytest.mark.parametrize(
    ("low", "high"), [(0, 1), (0.713, 0.748), (-0.2, 0.9), (0, 0), (0.5, 0.5), (3, 12345), (-1, -1)]
)
def test_ticks_are_few_distinct_and_enclose_the_data(low, high):
    ticks = compute_ticks(low, high)
    assert 2 <= len({f"{tick:g}" for tick in ticks}) == len(ticks) <= 8
    assert ticks[0] <= low <= high <= ticks[-1]


def test_overlapping_points_show_best_score_and_nonfinite_series_has_no_chart():
    chart = render_scatter_chart("", ("", ""), ([1, 1, 5], [2, 2, 4], [0.1, 0.9, 0.5]), "")
    assert [label for label, _ in chart.legend] == ["0.500", "0.900"]
    assert chart.svg.count("<circle") == 2
    assert render_line_chart("", ("", ""), {"": ([0, 1], [None, np.nan])}, "") is None


def test_rendering_imports_no_heavy_library():
    code = (
        "import sys; from smoteopt_ray.report.run import *;"
        f"render_run_report({make_run_inputs()['result']!r},"
        "'', History([], False), {}, Evidence(None), '');"
        "print(sorted({'matplotlib', 'pandas', 'scipy', 'sklearn'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"

"""The parts of a run's page that a decision needs: the threshold, the columns and the members."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from smoteopt_ray.inference.importance import list_importance_rows
from smoteopt_ray.inference.operating_point import compute_gains
from smoteopt_ray.metrics.targets import ScoredRows
from smoteopt_ray.report.charts import Chart, render_bar_chart, render_line_chart
from smoteopt_ray.report.tables import Cell, Table, make_number_cell, make_table

MAX_IMPORTANCE_ROWS = 15
CALIBRATION_BINS = 8


def render_decision_charts(rows: ScoredRows | None, threshold: float | None) -> list[Chart]:
    """Return the precision-recall, calibration and ROC curves of `rows`, marked at `threshold`."""
    if rows is None or not (totals := rows.count_classes()).all():
        return []
    order = np.argsort(-rows.scores[:, 0])
    scores, weights = (
        rows.scores[order, 0],
        np.ones(len(rows)) if rows.weights is None else rows.weights[order],
    )
    # The last index of each distinct score, in descending order of score.
    ends = np.append(np.flatnonzero(np.diff(scores)), len(scores) - 1)
    hits, flagged = np.cumsum(weights * rows.y[order])[ends], weights.cumsum()[ends]
    recall, precision = np.append(0, hits / totals[1]), hits / flagged
    false_positive_rate, prevalence = (
        np.append(0, (flagged - hits) / totals[0]),
        totals[1] / totals.sum(),
    )
    count = 0 if threshold is None else int(np.sum(scores[ends] >= threshold))
    mark = " Ringed: the model's threshold." if count else ""
    charts = [
        render_line_chart(
            "Precision and recall",
            ("Recall", "Precision"),
            # Steps, because a straight line between two of these points overstates precision.
            {"": (np.repeat(recall, 2)[1:-1], np.repeat(precision, 2))},
            f"At every threshold. Dashed: guessing ({prevalence:.3g}).{mark}",
            y_range=(0, 1),
            guide=((0, 1), (prevalence, prevalence)),
            highlighted=(recall[count], precision[count - 1]) if count else None,
        ),
        _render_calibration(scores[::-1], rows.y[order][::-1], weights[::-1]),
        render_line_chart(
            "ROC curve",
            ("False positive rate", "Recall"),
            {"": (false_positive_rate, recall)},
            f"At every threshold. Dashed: guessing.{mark}",
            y_range=(0, 1),
            guide=((0, 1), (0, 1)),
            highlighted=(false_positive_rate[count], recall[count]) if count else None,
        ),
    ]
    return [chart for chart in charts if chart]


def _render_calibration(scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Chart | None:
    """Bins of ascending `scores` expect equally many positives; equal sizes would crowd near 0."""
    expected = np.cumsum(weights * scores)
    bin_count = int(np.clip(y.sum() // 8, 2, CALIBRATION_BINS))
    bins = (expected * (bin_count - 1e-9) / max(expected[-1], 1e-300)).astype(int)
    sizes, predicted, observed = (np.bincount(bins, weights * x) for x in (1, scores, y))
    x, y = predicted[sizes > 0] / sizes[sizes > 0], observed[sizes > 0] / sizes[sizes > 0]
    top = max(x.max(), y.max())
    caption = "Rows grouped by score. On the dashed line, a score is the true probability."
    labels = "Mean score", "Share positive"
    return render_line_chart(
        "Calibration", labels, {"": (x, y)}, caption, y_range=(0, top), guide=((0, top), (0, top))
    )


def make_gains_table(rows: ScoredRows | None) -> Table | None:
    """Return what flagging the top of `rows` gives."""
    if rows is None or not rows.count_classes().all():
        return None
    formats = {
        "flagged_fraction": ".1%",
        "threshold": ".3g",
        "precision": ".1%",
        "recall": ".1%",
        "lift": ".1f",
    }
    cells = [
        [make_number_cell(row[key], spec) for key, spec in formats.items()]
        for row in compute_gains(rows)
    ]
    caption = "Lift is precision over that of guessing. The threshold command chooses another cut."
    return make_table(["Flagged", "Score from", "Precision", "Recall", "Lift"], cells, caption)


def make_importance_table(result: Mapping[str, Any]) -> Table | None:
    """Return the leading columns of `result`."""
    rows = [
        [
            name,
            replace(make_number_cell(share, ".0%"), shade=share),
            make_number_cell(value, ".4f"),
            remark,
        ]
        for name, value, share, remark in list_importance_rows(result, MAX_IMPORTANCE_ROWS)
    ]
    caption = (
        "How much the log loss of rows that the model was not fitted on rises when a column is "
        "shuffled. Columns that carry the same information share it."
    )
    return make_table(["Column", "Share", "Log loss", "Effect"], rows, caption) if rows else None


def render_effect_charts(result: Mapping[str, Any]) -> list[Chart]:
    """Return a chart of each leading column's effect in `result`."""
    labels = list(result["data"]["class_counts"])
    caption = f"What the cell adds to the log-odds of {labels[-1]}, on average."
    return [
        render_bar_chart(name, effect["levels"], effect["log_odds"], caption)
        for name, effect in result.get("feature_effects", {}).items()
    ]


def make_member_table(result: Mapping[str, Any]) -> Table | None:
    """Return the weight of each family and sampler in the model of `result`."""
    weights = defaultdict[tuple[str, str], list[float]](list)
    for member in result.get("members", ()):
        sampler = member.get("sampler") or ("smote" if member.get("N") else "none")
        weights[member.get("family") or result["settings"]["classifier"], sampler].append(
            member["weight"]
        )
    rows = [
        [*key, len(values), Cell(f"{sum(values):.0%}", sum(values), shade=sum(values))]
        for key, values in sorted(weights.items(), key=lambda item: -sum(item[1]))
    ]
    return make_table(["Family", "Sampler", "Members", "Weight"], rows) if rows else None

"""The page of one search or selection. Every run ends with it, so it imports nothing heavy."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from smoteopt_ray.inference.evidence import Evidence
from smoteopt_ray.metrics.registry import get_metric_label
from smoteopt_ray.report import decision
from smoteopt_ray.report.page import format_score, is_number, render_page
from smoteopt_ray.report.run_charts import render_search_charts
from smoteopt_ray.report.tables import Cell, Table, make_number_cell, make_score_cell, make_table
from smoteopt_ray.search.history import History, Layout

_STATUS_NOTES = {
    "cut_short": "The time limit cut this run short. Resume it to finish the search.",
    "unfinished": "This run is unfinished. The page shows what it has found so far.",
}


def render_run_report(
    result: Mapping[str, Any],
    name: str,
    history: History,
    layout: Layout,
    evidence: Evidence,
    command: str,
    template: str = "run.html",
) -> str:
    """Return a self-contained HTML page. Sections without data are omitted.

    Parameters
    ----------
    result, name : the content of `result.json`, or the part that is known so far, and the title.
    history, layout : the final search, and how to read its candidates.
    evidence : the out-of-fold scores.
    command : the command line that repeats the run.
    template : the page to fill.
    """
    status_note = _STATUS_NOTES.get(result["status"])
    assessment = result.get("assessment") or {}
    best_params = result.get("best_params") or {}
    generations = [g.summary | {"cpu_seconds": g.cpu_seconds} for g in history.generations]
    columns = history.to_columns(layout) if generations else {}
    if (threshold := result.get("threshold")) is not None:
        evidence = evidence.match_model_scale([threshold])
    rows = evidence.rows if result["data"]["positive"] is not None else None
    return render_page(
        template,
        title=name,
        kind="Row selection" if result["method"] == "select" else "Search",
        verdict=result["verdict"],
        facts=_list_facts(result),
        notes=[*([status_note] if status_note else []), *result["notes"]],
        command=command,
        threshold_note=_describe_threshold(result, evidence) if rows else "",
        decision_charts=decision.render_decision_charts(rows, threshold),
        gains=decision.make_gains_table(rows),
        importances=decision.make_importance_table(result),
        effect_charts=decision.render_effect_charts(result),
        members=decision.make_member_table(result),
        held_out=_make_held_out_table(result, assessment),
        confusion=_make_confusion_table(assessment),
        search_charts=render_search_charts(generations, columns, best_params),
        budget_advice=result.get("budget_advice"),
        samplers=_make_sampler_table(result),
        classes=_make_class_table(result),
        best_params=_make_value_table(best_params),
        settings=_make_value_table(result["settings"]),
    )


def _describe_threshold(result: Mapping[str, Any], evidence: Evidence) -> str:
    sentences, threshold = evidence.notes, result.get("threshold")
    if threshold is not None and evidence.rows and evidence.rows.count_classes().all():
        flagged = evidence.rows.take(evidence.rows.scores[:, 0] >= threshold).count_classes()
        totals = evidence.rows.count_classes()
        sentences.insert(
            0,
            f"A score from {threshold:.3g} predicts {result['data']['positive']}. That flags "
            f"{flagged.sum() / totals.sum():.1%} of the rows, with a recall of "
            f"{flagged[1] / totals[1]:.0%} at {flagged[1] / (flagged.sum() or 1):.0%} precision.",
        )
    if threshold != result.get("search_threshold"):
        sentences.append(
            "This threshold was saved after the search. The verdict and the held-out scores are "
            f"at the search's own, {result['search_threshold']:.3g}."
        )
    return " ".join(sentences)


def _get_search_metric(result: Mapping[str, Any]) -> str:
    """Return the metric's key in the held-out scores: `cost` for `cost:fn=10,fp=1`."""
    return result["settings"]["metric"].partition(":")[0]


def _list_facts(result: Mapping[str, Any]) -> list[tuple[str, str]]:
    metric, data = _get_search_metric(result), result["data"]
    facts = []
    if held_out := result.get("held_out"):
        facts.append((f"{get_metric_label(metric)}, held out", format_score(held_out.get(metric))))
    if result.get("threshold") is not None:
        facts.append(("Threshold", f"{result['threshold']:.3g}"))
    if not held_out and is_number(result.get("search_score")):
        facts.append(("Search score, optimistic", format_score(result["search_score"])))
    facts += [("Rows", f"{data['rows']:,}"), ("Features", f"{data['features']:,}")]
    if result.get("evaluations") is not None:
        facts.append(("Candidates evaluated", f"{result['evaluations']:,}"))
    if timing := result.get("timing"):
        facts.append(("Total time", f"{timing['total_seconds']:,.1f} s"))
    return facts


def _make_held_out_table(result: Mapping[str, Any], assessment: dict[str, Any]) -> Table | None:
    if not result.get("held_out"):
        return None
    model_scores = {"held_out": result["held_out"], "intervals": assessment.get("intervals")}
    model_name = "Selected rows" if result["method"] == "select" else "Tuned"
    baselines = assessment.get("baselines") or {}
    columns, target = [model_scores, *baselines.values()], _get_search_metric(result)

    def make_cell(scores: dict[str, Any], metric: str) -> Cell:
        interval = (scores.get("intervals") or {}).get(metric)
        detail = " to ".join(map(format_score, interval or ()))
        cell = make_score_cell(scores["held_out"].get(metric), bold=metric == target)
        return replace(cell, detail=detail)

    rows = []
    for metric in sorted(result["held_out"], key=lambda name: name != target):
        label = get_metric_label(metric) + (" (lower is better)" if metric == "cost" else "")
        rows.append([label, *(make_cell(scores, metric) for scores in columns)])
    caption = f"{assessment.get('protocol', '')} Bold: the metric that was searched for."
    if model_scores["intervals"]:
        caption += " Small figures: confidence intervals."
    header = ["Metric", model_name, *(name[:1].upper() + name[1:] for name in baselines)]
    return make_table(header, rows, caption)


def _make_confusion_table(assessment: dict[str, Any]) -> Table | None:
    if not assessment.get("confusion"):
        return None
    labels = [str(label) for label in assessment["classes"]]
    rows = []
    for label, counts in zip(labels, assessment["confusion"], strict=True):
        fractions = np.divide(counts, sum(counts) or 1)
        cells = [
            Cell(f"{row_count:,}", row_count, detail=f"{fraction:.1%}", shade=fraction)
            for row_count, fraction in zip(counts, fractions, strict=True)
        ]
        rows.append([label, *cells])
    caption = "Held-out rows: true classes down, predicted classes across."
    return make_table(["True class", *labels], rows, caption)


def _make_sampler_table(result: Mapping[str, Any]) -> Table | None:
    if not (rows := list_sampler_rows(result)):
        return None
    cells = [
        [
            name,
            make_score_cell(score),
            count,
            make_score_cell(best),
            make_number_cell(weight, ".0%"),
        ]
        for name, score, count, best, weight in rows
    ]
    caption = (
        "Fixed model: one classifier with default settings behind each sampler, on the same inner "
        "folds. Only this column compares samplers fairly; the others describe the search's own "
        "candidates. Trees and the other families are never resampled."
    )
    header = ["Sampler", "Fixed model", "Candidates", "Best candidate", "Weight in the model"]
    return make_table(header, cells, caption)


def list_sampler_rows(result: Mapping[str, Any]) -> list[list[Any]]:
    """Return name, fixed-model score, candidates, best score and weight of `result`'s samplers."""
    scores, searched = result.get("sampler_scores", {}), result.get("samplers", {})
    rows = []
    for name in {**scores, **searched}:
        summary = searched.get(name, {"candidates": 0, "best_score": None, "weight": 0.0})
        values = (summary[key] for key in ("candidates", "best_score", "weight"))
        rows.append([name, scores.get(name), *values])
    return rows


def _make_class_table(result: Mapping[str, Any]) -> Table:
    data, selection = result["data"], result.get("selection")
    rows = []
    for label, size in data["class_counts"].items():
        is_positive = data["positive"] is not None and str(label) == str(data["positive"])
        row = [Cell(str(label), detail="positive class" if is_positive else "", is_text=True), size]
        if selection:
            removed = selection["removed_share"][label]
            row += [selection["kept"][label], make_number_cell(removed, ".1%")]
        rows.append(row)
    return make_table(["Class", "Rows", *(["Kept", "Removed"] if selection else [])], rows)


def _make_value_table(values: dict[str, Any]) -> Table | None:
    values = {name: value for name, value in values.items() if value not in (None, [], {}, ())}
    rows = [[name, _format_value(value)] for name, value in values.items()]
    return make_table(["Name", "Value"], rows) if rows else None


def _format_value(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{name}: {_format_value(item)}" for name, item in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_format_value, value))
    return f"{value:.4g}" if isinstance(value, float) else str(value)

"""Held-out scores with confidence intervals, the comparison with baselines, and the verdict."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from smoteopt_ray.data.grouping import NO_HONEST_SCORE
from smoteopt_ray.data.options import format_list
from smoteopt_ray.metrics.bootstrap import SCORE_LEVEL, Bootstrap, compute_interval
from smoteopt_ray.metrics.registry import Metric, get_metric_label
from smoteopt_ray.metrics.scoring import compute_confusion_matrix
from smoteopt_ray.metrics.targets import Targets
from smoteopt_ray.models.ensemble import Predictions
from smoteopt_ray.persistence.schemas import RunResult, Scores
from smoteopt_ray.seeds import create_rng

SIGNAL_LEVEL = 0.99  # corrected for testing two metrics
# Across folds, a chance likeness of two rows counts twice, since each trains the other's model.
CROSS_VALIDATION_ERROR_FACTOR = 2**0.5


def assess_predictions(
    targets: Targets,
    groups: np.ndarray | None,
    predictions: Predictions,
    baselines: Mapping[str, Predictions],
    metric: Metric,
    seed: int,
    without_leak: Predictions | None = None,
    fold_count: int = 1,
) -> tuple[Scores, dict[str, Any]]:
    """Return the result's `held_out`, and the keys of its `assessment` that depend on scores.

    Parameters
    ----------
    targets, groups : the label and the group of each held-out row, pooled over outer folds.
    predictions : of the searched model for those rows.
    baselines : the predictions of each baseline, by name.
    metric : the metric by which baselines are compared.
    seed : of the bootstrap.
    without_leak : the predictions of a search without the leaking columns, if there was one.
    fold_count : the number of outer folds.
    """
    bootstrap = Bootstrap(targets.y, groups, create_rng(seed, "intervals"), targets.weights)

    def score_model(model: Predictions) -> tuple[Any, dict[str, np.ndarray]]:
        scores, draws = bootstrap.score_predictions(*model, metric)
        if metric.input_kind == "rows":
            draws[metric.name] = values = bootstrap.draw_scorer(targets, *model, metric)
            scores["held_out"][metric.name] = value = float(values[0])
            scores["intervals"][metric.name] = compute_interval(values, value, SCORE_LEVEL)
        return scores, draws

    scores, draws = score_model(predictions)
    held_out, comparisons = scores["held_out"], {}
    for name, baseline in baselines.items():
        comparison, baseline_draws = score_model(baseline)
        if metric.name in draws:
            gain = metric.sign * (held_out[metric.name] - comparison["held_out"][metric.name])
            gains = metric.sign * (draws[metric.name] - baseline_draws[metric.name])
            comparison |= {"gain": gain, "gain_interval": compute_interval(gains, gain)}
        comparisons[name] = comparison

    def exceeds_chance(name: str, chance: float) -> bool:
        error = held_out[name] - compute_interval(draws[name], held_out[name], SIGNAL_LEVEL)[0]
        factor = CROSS_VALIDATION_ERROR_FACTOR if fold_count > 1 else 1.0
        return held_out[name] - factor * error > chance

    has_signal = any(
        name in draws and exceeds_chance(name, chance)
        for name, chance in (("kappa", 0.0), ("roc_auc", 0.5))
    )
    class_count = max(2, predictions.scores.shape[1])
    confusion = compute_confusion_matrix(targets.y, predictions.classes, class_count)
    evidence = {
        "signal": has_signal,
        "confusion": confusion.astype(int).tolist(),
        "intervals": scores["intervals"],
        "baselines": comparisons,
    }
    if without_leak:
        evidence["without_leak"] = score_model(without_leak)[0]
    return held_out, evidence


def format_verdict(result: RunResult) -> str:
    """Return the sentences that state the held-out score of `result` and its significance."""
    held_out, assessment = result["held_out"], result["assessment"]
    name = result["settings"]["metric"].partition(":")[0]
    label, leak = get_metric_label(name), _describe_leak(result, name)
    if NO_HONEST_SCORE in result["notes"]:
        return f"{NO_HONEST_SCORE} The search score is inflated{leak}."
    if held_out is None or assessment is None:
        return (
            "No rows were held out, so there is no honest score: the search score is "
            f"optimistic{leak}."
        )
    confusion = np.array(assessment["confusion"])
    if held_out[name] is None or np.count_nonzero(confusion.sum(axis=1)) < 2:
        return (
            "The held-out rows are all of one class, so they cannot show whether the model tells "
            f"classes apart. It got {confusion.trace():,} of {confusion.sum():,} right."
        )
    (low, high), baselines = assessment["intervals"][name], assessment["baselines"]
    score = f"{label} is {held_out[name]:.3f} (95% interval {low:.3f} to {high:.3f})"
    references = [f"{scores['held_out'][name]:.3f} with {key}" for key, scores in baselines.items()]
    score += (f", against {' and '.join(references)}" if references else "") + leak
    if not assessment["signal"]:
        return f"No signal was found: held-out {score}. Chance could explain this model's results."
    if not baselines:
        return f"Held-out {score}."
    best_baseline = min(baselines, key=lambda key: baselines[key]["gain"])
    if (gain := baselines[best_baseline]["gain"]) <= 0:
        outcome = f"did not help here: {best_baseline} did at least as well"
    elif all(baseline["gain_interval"][0] > 0 for baseline in baselines.values()):
        outcome = f"helped, by {gain:.3f} over {best_baseline}"
    else:
        outcome = f"did not clearly help: its lead of {gain:.3f} may be chance"
    action = "Tuning" if result["method"] == "search" else "Selection"
    return f"Held-out {score}. {action} {outcome}.{_describe_resampling(result)}"


def _describe_leak(result: RunResult, metric_name: str) -> str:
    """Return the clause that qualifies a score which leaking columns may explain."""
    if not (leaks := result["leaks"]):
        return ""
    pronoun = "it" if len(leaks) == 1 else "them"
    clause = f", but {format_list(leaks)} may give the label away"
    if len(leaks) == result["data"]["features"]:
        return f"{clause}, and without {pronoun} no feature is left"
    if not (assessment := result["assessment"]) or "without_leak" not in assessment:
        return clause
    score = assessment["without_leak"]["held_out"][metric_name]
    return f"{clause}: without {pronoun}, {get_metric_label(metric_name)} is {score:.3f}"


def _describe_resampling(result: RunResult) -> str:
    """Return a sentence on the members' samplers, or an empty string if they are unknown."""
    members = result.get("members")
    if not members or not all("N" in member or "sampler" in member for member in members):
        return ""
    names = [member.get("sampler") or ("smote" if member["N"] else "none") for member in members]
    if not (used := [name for name in names if name != "none"]):
        return " The model uses no resampling."
    description = f"resampling ({', '.join(dict.fromkeys(used))})"
    description = "SMOTE resampling" if set(used) == {"smote"} else description
    if len(members) > 1:
        return f" The model uses {description} in {len(used)} of its {len(members)} members."
    setting = f" with N={N}" if (N := members[0].get("N")) else ""
    return f" The model uses {description}{setting}."

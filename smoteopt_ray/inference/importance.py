"""Permutation importance on held-out rows, and the shape of each leading column's effect."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np

from smoteopt_ray.data.dataset import Feature
from smoteopt_ray.data.options import quote_value
from smoteopt_ray.inference.shapley import BATCH_CELLS, find_differences
from smoteopt_ray.metrics.targets import Targets
from smoteopt_ray.search.problem import Problem
from smoteopt_ray.seeds import create_rng

PAIR_COUNT = 600  # of a held-out row and a row that donates a cell, for each model
PREDICTIONS_PER_TRAINING_ROW = 6  # a search costs over a hundred
REFINED_COLUMNS, MIN_SCREENING_PAIRS, MIN_REFINED_PAIRS = 24, 4, 64
EFFECT_COLUMNS, EFFECT_LEVELS = 6, 6
DOMINANT_FRACTION = 0.4


class Permutations(NamedTuple):
    """What replacing each column's cells did to one model's predictions of its held-out rows."""

    weight: float  # of those rows
    loss_increases: np.ndarray  # for each column
    rows: np.ndarray  # for each pair, the held-out row's index in the data set
    changes: (
        np.ndarray
    )  # pairs x columns: log-odds less those with the donor's cell; NaN if skipped


class Effect(TypedDict):
    """How much a column's own cell adds to the log-odds, on average at each of its levels."""

    direction: str
    levels: list[str]
    log_odds: list[float]


def measure_permutations(problem: Problem, model: Any, test: np.ndarray) -> Permutations:
    """Permute each column in the rows `test`, which `model` of `problem` was not trained on."""
    rng, targets = (
        create_rng(problem.seed, "importance"),
        Targets.from_dataset(problem.data.get(), test),
    )
    weights = np.ones(len(test)) if targets.weights is None else targets.weights
    # Each class gets equally many pairs, and their weights undo that.
    class_weights = targets.count_classes()[targets.y]
    quotas, order = (weights / class_weights), rng.permutation(len(test))
    points = (np.arange(PAIR_COUNT) + rng.random()) * quotas.sum() / PAIR_COUNT
    rows = rng.permutation(
        order[quotas[order].cumsum().searchsorted(points).clip(0, len(test) - 1)]
    )
    donors = rng.choice(len(test), PAIR_COUNT, p=weights / weights.sum())
    cells, predict_scores = problem.get_mixable_rows(model, test[np.append(rows, donors)])
    (own, donated), y = np.split(cells, 2), targets.y[rows]
    pair_weights, is_changed = (
        class_weights[rows] / class_weights[rows].sum(),
        find_differences(own, donated),
    )

    def predict(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return each row's log loss, and its log-odds of the last class."""
        scores = predict_scores(values)
        probabilities = model.decision.predict_probabilities(scores)[np.arange(len(labels)), labels]
        return np.array(
            [-np.log(probabilities + 1e-12), model.decision.predict_log_odds(scores)[:, -1]]
        )

    original, increases = predict(own, y), np.zeros(cells.shape[1])
    changes = np.where(is_changed, np.float32(np.nan), np.float32(0))

    def permute_columns(columns: np.ndarray, max_pairs: float) -> np.ndarray:
        """Fill `increases` and `changes` of `columns`; return their mean absolute changes."""
        ranks = is_changed[:, columns].cumsum(axis=0)
        pairs, indices = np.nonzero(is_changed[:, columns] & (ranks <= max_pairs))
        differences, step = np.empty((2, len(pairs))), max(1, BATCH_CELLS // cells.shape[1])
        for start in range(0, len(pairs), step):
            batch, column = pairs[start : start + step], columns[indices[start : start + step]]
            mixed = own[batch]
            mixed[np.arange(len(batch)), column] = donated[batch, column]
            differences[:, start : start + step] = predict(mixed, y[batch]) - original[:, batch]
        changes[pairs, columns[indices]] = -differences[1]
        factors = np.maximum(1, ranks[-1] / int(max_pairs))
        increases[columns] = factors * np.bincount(
            indices, pair_weights[pairs] * differences[0], len(columns)
        )
        return factors * np.bincount(indices, np.abs(differences[1]), len(columns))

    budget, columns = PREDICTIONS_PER_TRAINING_ROW * len(problem.labels), np.arange(cells.shape[1])
    if len(columns) > REFINED_COLUMNS and is_changed.sum() > budget:
        budget //= 2
        sizes = permute_columns(columns, max(MIN_SCREENING_PAIRS, budget // len(columns)))
        columns = np.argsort(-sizes, kind="stable")[:REFINED_COLUMNS]
    permute_columns(columns, max(MIN_REFINED_PAIRS, budget // len(columns)))
    return Permutations(float(weights.sum()), increases, test[rows], changes)


def _format_cell(feature: Feature, value: float) -> str:
    if feature.kind == "category":
        return feature.categories[int(value)] if value >= 0 else "unseen"
    if feature.kind == "boolean":
        return (feature.source_format or "False/True").split("/")[int(value)]
    if feature.kind == "date":
        return str(np.datetime64(int(value // 86400), "D"))
    return f"{value:.4g}" if abs(value) < 1e4 else f"{value:,.0f}"


def _describe_effect(feature: Feature, values: np.ndarray, changes: np.ndarray) -> Effect:
    """Average `changes` by level of `values`: the frequent categories, or ranges of equal size."""
    values, changes = values[np.isfinite(changes)], changes[np.isfinite(changes)]
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    is_ordered = feature.kind not in ("category", "boolean")
    if is_ordered and len(distinct) > EFFECT_LEVELS:
        bins = ((counts.cumsum() - counts / 2) * EFFECT_LEVELS / counts.sum()).astype(int)
        ranges = [distinct[bins == index][[0, -1]] for index in np.unique(bins)]
    else:
        frequent = np.sort(np.argsort(-counts, kind="stable")[:EFFECT_LEVELS])
        ranges = [distinct[[index, index]] for index in frequent]
    levels = [" to ".join(dict.fromkeys(_format_cell(feature, x) for x in pair)) for pair in ranges]
    means = [float(changes[(values >= low) & (values <= high)].mean()) for low, high in ranges]
    steps = np.diff(means if is_ordered else [])
    trend = steps.sum() / max(np.abs(steps).sum(), 1e-12)
    if np.isnan(values).any():
        levels, means = [*levels, "missing"], [*means, float(changes[np.isnan(values)].mean())]
    direction = f"highest at {levels[np.argmax(means)]}, lowest at {levels[np.argmin(means)]}"
    if abs(trend) > 0.6 and abs(steps.sum()) > np.ptp(means) / 3:
        direction = (
            "higher values raise the score" if trend > 0 else "higher values lower the score"
        )
    return Effect(direction=direction, levels=levels, log_odds=means)


def summarize_permutations(
    problem: Problem, samples: Sequence[Permutations], leaks: Collection[str] = ()
) -> dict[str, Any]:
    """Return the result's `feature_importances`, `feature_effects` and `notes` on them.

    `samples` are of disjoint rows of the data of `problem`. `leaks` are known already.
    """
    if not samples:
        return {"notes": []}
    weights, increases, rows, changes = zip(*samples, strict=True)
    means, columns = np.average(increases, axis=0, weights=weights), problem.list_columns()
    order, all_rows, all_changes = (
        np.argsort(-means, kind="stable"),
        np.concatenate(rows),
        np.vstack(changes),
    )
    effects, notes = {}, []
    for index in order[:EFFECT_COLUMNS]:
        name, feature, values = columns[index]
        if means[index] <= 0:
            break
        if feature:
            effects[name] = _describe_effect(feature, values[all_rows], all_changes[:, index])
        fraction = means[index] / means.clip(0).sum()
        if (
            fraction > DOMINANT_FRACTION
            and name not in leaks
            and _resembles_identifier(feature, values)
        ):
            notes.append(
                f"{fraction:.0%} of the importance is in {quote_value(name)}, which resembles an "
                "identifier. If its values will not recur in new rows, leave it out."
            )
    importances = {columns[index][0]: float(means[index]) for index in order}
    return {"feature_importances": importances, "feature_effects": effects, "notes": notes}


def _resembles_identifier(feature: Feature | None, values: np.ndarray) -> bool:
    if feature is None or feature.kind == "category":
        return (
            len(values) > 0
            if feature is None
            else len(feature.categories) > max(50, len(values) / 50)
        )
    return feature.kind == "integer" and len(np.unique(values)) > max(50, 0.95 * len(values))


def list_importance_rows(
    result: Mapping[str, Any], max_count: int
) -> list[tuple[str, float, float, str]]:
    """Return the name, importance, share and remark of up to `max_count` columns in `result`."""
    importances, effects = result.get("feature_importances", {}), result.get("feature_effects", {})
    total, rows = sum(max(value, 0) for value in importances.values()) or 1, []
    for name, value in list(importances.items())[:max_count]:
        remarks = ["POSSIBLE LEAK"] * (name in result.get("leaks", ()))
        remarks += [effects[name]["direction"]] if name in effects else []
        rows.append((name, value, max(value, 0) / total, "; ".join(remarks)))
    return rows

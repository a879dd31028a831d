"""Choose a threshold from out-of-fold scores, and estimate what it achieves on new rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

import numpy as np

from smoteopt_ray.errors import InputError
from smoteopt_ray.metrics.bootstrap import SCORE_LEVEL, Bootstrap, compute_interval
from smoteopt_ray.metrics.registry import parse_metric
from smoteopt_ray.metrics.targets import ScoredRows
from smoteopt_ray.models.decision import STACK_THRESHOLD_BIAS, fit_decision_rule
from smoteopt_ray.models.family import LOGIT_SCALE
from smoteopt_ray.options import ThresholdRequest, parse_fraction
from smoteopt_ray.seeds import create_rng

GAINS_FRACTIONS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)
CUTS_PER_KIND = 150
# The lowest cut that meets a bound has usually been lucky. In standard errors, this margin makes
# the bound hold on average; `jobs.benchmarks.operating_points` checks that.
BOUND_MARGIN = 0.6
STATISTICS = ("precision", "recall", "flagged_fraction")


class OperatingPoint(TypedDict):
    """A threshold on `score`, and what to expect of it."""

    threshold: float
    precision: float | None  # None if no row is flagged
    recall: float
    flagged_fraction: float
    intervals: dict[str, list[float]]
    gains: NotRequired[list[dict[str, float]]]
    notes: NotRequired[list[str]]


def _compute_statistics(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return `STATISTICS` along a new first axis, from flagged and total (negative, positive)."""
    flagged, hits = counts.sum(axis=-1), counts[..., 1]
    return np.array(
        [hits / np.maximum(flagged, 1e-12), hits / totals[..., 1], flagged / totals.sum(axis=-1)]
    )


@dataclass(frozen=True)
class _Curve:
    """The flagged weight of each class at descending `cuts`: observed, and in bootstrap draws."""

    cuts: np.ndarray
    observed: np.ndarray  # (cuts + 1, 2); the last row holds the totals
    draws: np.ndarray  # (draws, cuts + 1, 2)
    priors: np.ndarray  # (draws, 2, 2): half an observation, flagged or not, of each class

    @classmethod
    def from_rows(cls, rows: ScoredRows, cuts: np.ndarray) -> _Curve:
        bins, size = 2 * np.searchsorted(-cuts, -rows.scores[:, 0]) + rows.y, 2 * len(cuts) + 2
        bootstrap = Bootstrap(rows.y, rows.groups, create_rng(0, "threshold"), rows.weights)
        draws = bootstrap.sum_weights(bins, size).reshape(-1, len(cuts) + 1, 2).cumsum(axis=1)
        priors = np.array([[bootstrap.draw_prior(label) for label in (0, 1)] for _ in range(2)])
        observed = np.bincount(bins, rows.weights, size).reshape(-1, 2).cumsum(axis=0)
        return cls(cuts, observed, draws, priors.transpose(2, 0, 1))

    def compute_statistics(self, counts: np.ndarray, prior: np.ndarray | None = None) -> np.ndarray:
        """Return the statistics at every cut of `counts`, with any `prior` observations."""
        prior = np.zeros((2, 2)) if prior is None else prior
        totals = counts[..., -1:, :] + prior.sum(axis=-2, keepdims=True)
        return _compute_statistics(counts[..., :-1, :] + prior[..., :1, :], totals)

    def describe_cut(self, index: int, draw_indices: np.ndarray | None = None) -> OperatingPoint:
        """Describe cut `index`. `draw_indices` are the cuts that each draw would have chosen."""
        observed = self.compute_statistics(self.observed)
        estimates = observed[:, index]
        draws = self.compute_statistics(self.draws[:, [index, -1]], self.priors)[..., 0]
        errors = np.zeros((len(STATISTICS), len(self.draws)))
        if draw_indices is not None:  # how far a draw's value at its own choice is from the truth
            rows = np.arange(len(self.draws))
            chosen = _compute_statistics(self.draws[rows, draw_indices], self.draws[:, -1])
            errors = chosen - observed[:, draw_indices]
        intervals, expected = {}, (estimates - errors.mean(axis=1)).clip(0, 1).tolist()
        for name, estimate, value, fixed, error in zip(
            STATISTICS, estimates, expected, draws, errors, strict=True
        ):
            bounds = compute_interval(fixed, value, SCORE_LEVEL)
            bounds += compute_interval((estimate - error).clip(0, 1), value, SCORE_LEVEL)
            intervals[name] = [min(bounds), max(bounds)]
        return OperatingPoint(
            threshold=float(self.cuts[index]),
            precision=expected[0] if estimates[2] else None,
            recall=expected[1],
            flagged_fraction=expected[2],
            intervals=intervals,
        )


def _place_cuts(scores: np.ndarray, lowest_flagged: np.ndarray) -> np.ndarray:
    """Return a cut halfway between each of `lowest_flagged` and the next lower of `scores`."""
    distinct = np.unique(scores)
    indices = distinct.searchsorted(lowest_flagged)
    return np.where(indices, (distinct[indices - 1] + distinct[indices]) / 2, 0.0)


def _find_top_cuts(rows: ScoredRows, fractions: Any) -> np.ndarray:
    """Return the highest cuts that flag at least `fractions` of the weight of `rows`."""
    order = np.argsort(-rows.scores[:, 0])
    flagged = (
        np.arange(1.0, len(rows) + 1) if rows.weights is None else rows.weights[order].cumsum()
    )
    ranks = flagged.searchsorted(np.multiply(fractions, flagged[-1] * (1 - 1e-12)))
    return _place_cuts(rows.scores[:, 0], rows.scores[order[ranks], 0])


def _list_cuts(rows: ScoredRows) -> np.ndarray:
    """Return descending cuts that follow the positive rows, and the top of all rows."""
    positives = np.sort(rows.scores[rows.y == 1, 0])
    positives = positives[np.linspace(0, len(positives) - 1, CUTS_PER_KIND).round().astype(int)]
    top_cuts = _find_top_cuts(rows, np.geomspace(1 / len(rows), 1, CUTS_PER_KIND))
    return np.unique(np.append(_place_cuts(rows.scores[:, 0], positives), top_cuts))[::-1]


def compute_gains(rows: ScoredRows) -> list[dict[str, float]]:
    """Return the threshold, statistics and lift of flagging several top fractions of `rows`."""
    totals, gains = rows.count_classes(), []
    for cut in np.unique(_find_top_cuts(rows, GAINS_FRACTIONS))[::-1].tolist():
        counts = rows.take(rows.scores[:, 0] >= cut).count_classes()
        values = dict(zip(STATISTICS, _compute_statistics(counts, totals).tolist(), strict=True))
        gains.append(
            {"threshold": cut, **values, "lift": values["recall"] / values["flagged_fraction"]}
        )
    return gains


def describe_threshold(rows: ScoredRows, threshold: float) -> OperatingPoint:
    """Return what to expect from flagging scores of at least `threshold`, judged by `rows`."""
    return _Curve.from_rows(rows, np.array([threshold])).describe_cut(0)


def _meet_bound(rows: ScoredRows, name: str, bound: float, option: str) -> OperatingPoint:
    """Return the cut with the best other statistic among those whose `name` reaches `bound`."""
    curve, statistic = _Curve.from_rows(rows, _list_cuts(rows)), STATISTICS.index(name)
    margins = BOUND_MARGIN * curve.compute_statistics(curve.draws, curve.priors)[statistic].std(0)

    def compute_lower_bounds(counts: np.ndarray) -> np.ndarray:
        return curve.compute_statistics(counts, curve.priors.mean(axis=0))[statistic] - margins

    def choose_cuts(counts: np.ndarray) -> np.ndarray:
        values = compute_lower_bounds(counts)
        if name == "recall":  # the last cut flags every row
            return np.where(
                values[..., -1] >= bound, (values >= bound).argmax(-1), len(margins) - 1
            )
        last = len(margins) - 1 - (values[..., ::-1] >= bound).argmax(-1)
        return np.where(values.max(-1) >= bound, last, values.argmax(-1))

    if name == "precision" and (highest := compute_lower_bounds(curve.observed).max()) < bound:
        raise InputError(
            f"No threshold can be expected to reach a precision of {bound:g}. The out-of-fold "
            f"scores support at most {np.floor(100 * highest) / 100:.2f}. Lower {option}."
        )
    return curve.describe_cut(int(choose_cuts(curve.observed)), choose_cuts(curve.draws))


def _optimize_metric(rows: ScoredRows, text: str, option: str) -> OperatingPoint:
    if (metric := parse_metric(text)).input_kind != "confusion":
        raise InputError(f"{metric.label} does not depend on a threshold. Give another {option}.")
    probabilities = rows.scores.clip(1e-15, 1 - 1e-15)
    scores = np.log(probabilities / (1 - probabilities)) / LOGIT_SCALE
    [cut] = fit_decision_rule(rows, scores, metric, bias=STACK_THRESHOLD_BIAS).thresholds
    threshold = 1 / (1 + np.exp(-LOGIT_SCALE * cut))
    curve = _Curve.from_rows(rows, np.unique(np.append(_list_cuts(rows), threshold))[::-1])
    flagged = curve.draws[:, :-1]
    confusions = np.stack((curve.draws[:, -1:] - flagged, flagged), axis=-1)
    values = metric.sign * metric.function(confusions.reshape(-1, 2, 2)).reshape(flagged.shape[:2])
    return curve.describe_cut(int(np.argmax(curve.cuts == threshold)), values.argmax(axis=1))


def choose_operating_point(
    rows: ScoredRows, current: float, request: ThresholdRequest, spell: Callable[[str], str] = str
) -> OperatingPoint:
    """Return the operating point that `request` asks for, or else that of the `current` threshold.

    `rows` are out-of-fold scores. `spell` gives the name of a field of `request` in an error.
    """
    given = {name: value for name, value in vars(request).items() if value is not None}
    if len(given) > 1:
        raise InputError(f"Give only one of {' and '.join(map(spell, given))}.")
    if not rows.count_classes().all():
        raise InputError("The scored rows are all of one class. Search again with more rows.")
    if not given:
        return describe_threshold(rows, current) | {"gains": compute_gains(rows)}
    [(name, value)] = given.items()
    if name == "metric":
        return _optimize_metric(rows, value, spell(name))
    fraction = parse_fraction(value, spell(name), allows_zero=name == "value")
    if name.startswith("min_"):
        return _meet_bound(rows, name.removeprefix("min_"), fraction, spell(name))
    if name == "value":
        return describe_threshold(rows, fraction)
    point = describe_threshold(rows, float(_find_top_cuts(rows, [fraction])[0]))
    if point["flagged_fraction"] > 1.5 * fraction + 1 / len(rows):
        point["notes"] = ["Many rows have the same score, so no threshold flags fewer."]
    return point

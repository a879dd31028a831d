"""Tests that compare methods over data sets, after Demšar (2006), JMLR 7, 1-30.

`scores` and `ranks` have one row per data set, one column per method and no NaN. A higher score
is better, and rank 1 is the best.
"""

import math
from collections.abc import Sequence
from itertools import combinations, product
from typing import Any, TypedDict

import numpy as np
import pandas as pd
from scipy import stats

ALPHA = 0.05
# With five data sets even five wins give a two-sided Wilcoxon p of 0.0625.
MIN_DATASETS = 6
# Scores that differ only by the order of a sum are tied.
TIE_DECIMALS = 12
_MAX_ENUMERATED_DATASETS = 13
ROPE = 0.01  # the region of practical equivalence, on either side of 0
POSTERIOR_DRAWS = 10_000


# The field names of these records are keys of `result.json`.
class FriedmanResult(TypedDict):
    """The statistics and p-values of Friedman's test and of Iman and Davenport's F."""

    chi_square: float
    chi_square_p: float
    iman_davenport: float | None  # None where all data sets give one order, and F is infinite
    p: float
    significant: bool


class ControlComparison(TypedDict):
    """Holm's test of one method against the control."""

    method: str
    z: float  # positive where the control ranks better
    p: float
    p_holm: float
    significant: bool


class PairComparison(TypedDict):
    """Wins and losses are those of `first`. The test's fields are None on too few data sets."""

    first: str
    second: str
    wins: int
    ties: int
    losses: int
    statistic: float | None
    p: float | None
    p_holm: float | None
    ahead: str | None  # the significantly better method, if there is one


def rank_scores(scores: pd.DataFrame) -> pd.DataFrame:
    """Return the rank of each method within each row of `scores`."""
    return scores.round(TIE_DECIMALS).rank(axis=1, ascending=False)


def run_friedman_test(ranks: pd.DataFrame) -> FriedmanResult:
    """Test whether the methods' `ranks` differ. As in Demšar, there is no tie correction."""
    n, k = ranks.shape
    chi_square = float(12 * n / (k * (k + 1)) * ((ranks.mean() - (k + 1) / 2) ** 2).sum())
    if math.isclose(chi_square, n * (k - 1)):
        f, p = None, math.exp(-(n - 1) * math.lgamma(k + 1))  # the probability of n equal rankings
    else:
        f = (n - 1) * chi_square / (n * (k - 1) - chi_square)
        p = float(stats.f.sf(f, k - 1, (k - 1) * (n - 1)))
    chi_square_p = float(stats.chi2.sf(chi_square, k - 1))
    return FriedmanResult(
        chi_square=chi_square,
        chi_square_p=chi_square_p,
        iman_davenport=f,
        p=p,
        significant=p < ALPHA,
    )


def adjust_holm(p_values: Sequence[float]) -> list[float]:
    """Return `p_values` with Holm's correction, in the same order."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    stepped = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    adjusted[order] = np.minimum(np.maximum.accumulate(stepped), 1)
    return adjusted.tolist()


def _compute_rank_standard_error(ranks: pd.DataFrame) -> float:
    n, k = ranks.shape
    return math.sqrt(k * (k + 1) / (6 * n))


def compare_with_control(ranks: pd.DataFrame, control: str) -> list[ControlComparison]:
    """Run Holm's test of `ranks` against `control`. Significance also requires Friedman's."""
    average = ranks.mean()
    z = (average.drop(control) - average[control]) / _compute_rank_standard_error(ranks)
    p_values = (2 * stats.norm.sf(z.abs())).tolist()
    any_differ = run_friedman_test(ranks)["significant"]
    return [
        ControlComparison(
            method=method,
            z=float(z[method]),
            p=p,
            p_holm=p_holm,
            significant=any_differ and p_holm < ALPHA,
        )
        for method, p, p_holm in zip(z.index, p_values, adjust_holm(p_values), strict=True)
    ]


def compute_critical_difference(ranks: pd.DataFrame, alpha: float = ALPHA) -> float:
    """Return the difference of mean `ranks` that is significant at `alpha` in Nemenyi's test."""
    studentized = stats.studentized_range.ppf(1 - alpha, ranks.shape[1], np.inf)
    return float(studentized / math.sqrt(2) * _compute_rank_standard_error(ranks))


def find_close_groups(average_ranks: pd.Series, difference: float) -> list[list[str]]:
    """Return the maximal groups, best first, whose `average_ranks` span less than `difference`."""
    ordered = average_ranks.sort_values(kind="stable")
    groups: list[list[str]] = []
    for start, lowest in enumerate(ordered):
        remaining = ordered.iloc[start:]
        group = list(remaining.index[remaining - lowest < difference])
        if len(group) > 1 and not (groups and group[-1] == groups[-1][-1]):
            groups.append(group)
    return groups


def run_wilcoxon_test(differences: np.ndarray) -> tuple[float, float]:
    """Return the rank sum of the negative `differences`, and the two-sided p-value.

    A zero adds half its rank to each side.
    """
    signed_ranks = np.sign(differences) * stats.rankdata(np.abs(differences))
    loss_rank_sum = float(len(signed_ranks) * (len(signed_ranks) + 1) / 4 - signed_ranks.sum() / 2)
    if len(differences) > _MAX_ENUMERATED_DATASETS:
        return loss_rank_sum, float(stats.wilcoxon(differences, zero_method="zsplit").pvalue)
    # The exact p that scipy gives here, without its Python call for every pattern of signs.
    rank_sums = np.array(list(product((-1, 1), repeat=len(signed_ranks)))) @ signed_ranks
    return loss_rank_sum, float(np.mean(np.abs(rank_sums) >= abs(signed_ranks.sum())))


def compare_pairs(scores: pd.DataFrame) -> list[PairComparison]:
    """Compare each pair of methods in `scores`, by Wilcoxon-Holm if there are enough data sets."""
    n = len(scores)
    pairs, tests = list[PairComparison](), []
    for first, second in combinations(scores.columns, 2):
        differences = (scores[first] - scores[second]).round(TIE_DECIMALS).to_numpy()
        wins, losses = int((differences > 0).sum()), int((differences < 0).sum())
        pairs.append(
            {
                "first": first,
                "second": second,
                "wins": wins,
                "ties": n - wins - losses,
                "losses": losses,
                "statistic": None,
                "p": None,
                "p_holm": None,
                "ahead": None,
            }
        )
        if n >= MIN_DATASETS:
            tests.append(run_wilcoxon_test(differences))
    adjusted = adjust_holm([p for _, p in tests])
    for pair, (loss_rank_sum, p), p_holm in zip(pairs, tests, adjusted, strict=False):
        win_rank_sum = n * (n + 1) / 2 - loss_rank_sum
        pair.update({"statistic": min(win_rank_sum, loss_rank_sum), "p": p, "p_holm": p_holm})
        if p_holm < ALPHA:
            pair["ahead"] = pair["first"] if win_rank_sum > loss_rank_sum else pair["second"]
    return pairs


def compare_pairs_bayesian(scores: pd.DataFrame, rope: float = ROPE) -> list[dict[str, Any]]:
    """Run the Bayesian signed-rank test of Benavoli et al. (2017) on each pair in `scores`.

    Differences within `rope` are practically equivalent.
    """
    if len(scores) < MIN_DATASETS:
        return []
    # A Dirichlet process whose prior is 0.6 observations of no difference.
    weights = np.random.default_rng(0).dirichlet([0.6, *[1] * len(scores)], POSTERIOR_DRAWS)
    weights, pairs = weights.astype(np.float32), []
    for first, second in combinations(scores.columns, 2):
        differences = np.append(0, scores[first] - scores[second])
        means = ((differences[:, None] + differences) / 2).round(TIE_DECIMALS)
        above, below = (
            np.einsum(
                "ij,ij->i", weights @ np.heaviside(side - rope, 0.5).astype(np.float32), weights
            )
            for side in (means, -means)
        )
        counts = np.bincount(np.argmax([above, 1 - above - below, below], axis=0), minlength=3)
        probabilities = zip(
            ("p_first", "p_equivalent", "p_second"),
            (counts / POSTERIOR_DRAWS).tolist(),
            strict=True,
        )
        pairs.append({"first": first, "second": second, **dict(probabilities)})
    return pairs

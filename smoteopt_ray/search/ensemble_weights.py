"""Which candidates a model averages, and with what weights.

Families are weighted against each other, then the distances within each, then the candidates. So
a group's total weight does not depend on how many of its candidates were evaluated.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from smoteopt_ray.models.calibration import compute_softmax
from smoteopt_ray.models.family import Params

MAX_MEMBERS_PER_DISTANCE = 3
GROUP_TEMPERATURE_FACTOR = 1.5  # different groups make less correlated errors
MIN_FAMILY_WEIGHT = 1e-3  # a stack divides by its prior
MIN_RELATIVE_WEIGHT = 0.1  # of the largest weight; lighter members only slow down prediction


def _keep_top_weights(scores: np.ndarray, temperature: float | None, max_count: int) -> np.ndarray:
    """Return normalized weights: the softmax of `scores`, or without `temperature` themselves."""
    weights = compute_softmax((scores - scores.max()) / temperature) if temperature else scores
    kept = np.where(weights >= MIN_RELATIVE_WEIGHT * weights.max(), weights, 0.0)
    kept[np.argsort(-weights, kind="stable")[max_count:]] = 0
    return kept / kept.sum()


def compute_temperature(minority_size: int) -> float:
    """Return roughly the standard error of an ensemble score on `minority_size` rows."""
    return min(0.35 / math.sqrt(max(minority_size, 1)), 0.08)


def compute_family_weights(
    families: Sequence[str], scores: Sequence[float], minority_size: int
) -> dict[str, float]:
    """Return positive weights of `families` that fall with the best of each one's `scores`.

    A family may repeat. `minority_size` is as in `compute_member_weights`.
    """
    best_scores = {family: score for score, family in sorted(zip(scores, families, strict=True))}
    temperature = GROUP_TEMPERATURE_FACTOR * compute_temperature(minority_size)
    return {
        family: math.exp((score - max(scores)) / temperature) + MIN_FAMILY_WEIGHT
        for family, score in best_scores.items()
    }


def compute_member_weights(
    candidates: Sequence[Params], scores: np.ndarray, minority_size: int, max_per_family: int
) -> np.ndarray:
    """Return a weight for each candidate. They sum to 1.

    Parameters
    ----------
    candidates, scores : each candidate's parameters and ensemble score.
    minority_size : the row count behind the scores; fewer rows give more even weights.
    max_per_family : the most nonzero weights within one family.
    """
    temperature = compute_temperature(minority_size)

    def weight_groups(rows: np.ndarray, name: str, weight_within: Callable) -> np.ndarray:
        groups = np.unique([candidates[row].get(name, "") for row in rows], return_inverse=True)[1]
        weights = np.empty(len(rows))
        for group in range(groups.max() + 1):
            weights[groups == group] = weight_within(rows[groups == group])
        group_scores = np.bincount(groups, weights * scores[rows])
        group_temperature = GROUP_TEMPERATURE_FACTOR * temperature
        return weights * _keep_top_weights(group_scores, group_temperature, len(rows))[groups]

    def weight_distance(rows: np.ndarray) -> np.ndarray:
        return _keep_top_weights(scores[rows], temperature, MAX_MEMBERS_PER_DISTANCE)

    def weight_family(rows: np.ndarray) -> np.ndarray:
        return _keep_top_weights(
            weight_groups(rows, "distance", weight_distance), None, max_per_family
        )

    return weight_groups(np.arange(len(scores)), "family", weight_family)

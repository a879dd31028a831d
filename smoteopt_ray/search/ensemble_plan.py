"""Choose the members of a stack among a search's candidates, and their weights."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, TypedDict

import numpy as np

from smoteopt_ray.metrics.targets import Targets
from smoteopt_ray.models.decision import compute_objective_score
from smoteopt_ray.models.family import Params
from smoteopt_ray.models.stacking import fit_stack
from smoteopt_ray.search.config import SearchConfig
from smoteopt_ray.search.ensemble_weights import compute_family_weights, compute_member_weights

HOPELESS_WEIGHT = 0.55  # of the prior weight


class EnsemblePlan(TypedDict):
    """A stack, as each generation's checkpoint stores it. The heaviest member comes first."""

    members: list[int]  # evaluation indices
    fractions: list[float]  # each member's part of the total weight
    factors: list[float]  # the factor on each member's scores
    offsets: list[float]
    score: float  # the metric out of fold, higher is better


class Contender(NamedTuple):
    """A fully evaluated candidate, with its out-of-fold `scores`."""

    evaluation: int
    stage: int
    params: Params
    ensemble_score: float
    scores: np.ndarray


def plan_ensemble(
    config: SearchConfig, targets: Targets, contenders: Sequence[Contender]
) -> EnsemblePlan:
    """Return the stack that the preset of `config` makes of `contenders`, which score `targets`."""
    groups = defaultdict[tuple[str, Hashable], list[Contender]](list)
    for item in contenders:
        # Resampled candidates are many and noisy, so each stage's average enters the stack as one.
        is_averaged = config.get_family(item.params).uses_sampler
        groups[item.params["family"], item.stage if is_averaged else item.evaluation].append(item)
    minority_size, averages = np.sort(np.bincount(targets.y, minlength=2))[-2], []
    for items in groups.values():
        scores = np.array([item.ensemble_score for item in items])
        weights = compute_member_weights(
            [item.params for item in items], scores, minority_size, config.preset.max_members
        )
        averages.append([pair for pair in zip(items, weights.tolist(), strict=True) if pair[1]])
    predictors = [np.sum([w * item.scores for item, w in pairs], axis=0) for pairs in averages]
    families, family_weights = [family for family, _ in groups], config.preset.family_prior
    if config.preset.has_learned_prior and any(item.stage for item in contenders):
        group_scores = [sum(w * item.ensemble_score for item, w in pairs) for pairs in averages]
        family_weights = compute_family_weights(families, group_scores, minority_size)
    stack = fit_stack(targets, predictors, _compute_prior(family_weights, families))
    members = [
        (item, float(fraction * weight), float(factor * weight))
        for pairs, fraction, factor in zip(averages, stack.fractions, stack.factors, strict=True)
        for item, weight in (pairs if fraction else ())
    ]
    items, fractions, factors = map(list, zip(*sorted(members, key=lambda m: -m[1]), strict=True))
    offsets = stack.offsets.tolist()
    stacked = stack_scores([item.scores for item in items], factors, offsets)
    return EnsemblePlan(
        members=[item.evaluation for item in items],
        fractions=fractions,
        factors=factors,
        offsets=offsets,
        score=compute_objective_score(targets, stacked, config.metric, always_tune=True),
    )


def find_hopeless(
    config: SearchConfig, targets: Targets, pairs: Sequence[tuple[Params, np.ndarray]]
) -> list[bool]:
    """Return whether a stack gives each candidate far less weight than the prior of `config` does.

    `pairs` are the candidates' parameters and their scores of `targets`. With few rows the prior
    prevails. Resampled candidates are never hopeless, so that the samplers can be compared.
    """
    prior = _compute_prior(config.preset.family_prior, [params["family"] for params, _ in pairs])
    fractions = fit_stack(targets, [scores for _, scores in pairs], prior, 0.0).fractions
    return [
        is_light and not config.is_resampled(params)
        for is_light, (params, _) in zip(fractions < HOPELESS_WEIGHT * prior, pairs, strict=True)
    ]


def _compute_prior(family_weights: Mapping[str, float], families: Sequence[str]) -> np.ndarray:
    sizes = Counter(families)
    prior = np.array([family_weights[family] / sizes[family] for family in families])
    return prior / prior.sum()


def stack_scores(
    scores: Sequence[np.ndarray], factors: Sequence[float], offsets: Sequence[float]
) -> np.ndarray:
    """Return the members' `scores` under a plan's `factors` and `offsets`, as scaled log-odds."""
    total = np.tile(np.array(offsets, np.float32), (len(scores[0]), 1))
    for matrix, factor in zip(scores, factors, strict=True):
        total += np.float32(factor) * matrix
    return total

"""The first swarm and the budget of the stacked presets, by the size of the table."""

import math
from typing import Any

from smoteopt_ray.samplers.registry import SAMPLERS
from smoteopt_ray.space import Integer, Real


def _define_starts(family: str, names: str, *rows: tuple[Any, ...]) -> list[dict[str, Any]]:
    return [{"family": family, **dict(zip(names.split(), row, strict=True))} for row in rows]


def _by_family(*values: float) -> dict[str, float]:
    names = "adarbfnn", "boosted-trees", "additive", "forest", "perceptron", "svm"
    return dict(zip(names, values, strict=True))


_TREES = _define_starts(
    "boosted-trees",
    "learning_rate leaves leaf_rows column_fraction l2 splits",
    (0.12, 6, 10, 0.7, 4.0, "best"),
    (0.12, 96, 2, 1.0, 0.3, "random"),
    (0.15, 16, 5, 0.6, 2.0, "random"),
)
_ADDITIVE = _define_starts("additive", "penalty smoothness", (6.0, 0.5), (0.5, 1.0))
_FORESTS = _define_starts("forest", "tries", (2.0,))
_PERCEPTRONS = _define_starts("perceptron", "distance epochs weight_decay", ("plain", 20, 0.5))
_NETWORKS = _define_starts(
    "adarbfnn",
    "distance centres rounds gamma C sampler N k",
    ("weighted", 94, 1, 0.5, 10.0, "none", 0, 1),
    ("squashed", 380, 1, 3.0, 10.0, "smote", 1, 5),
)
# The first five give every family a particle, even under a budget that a user has reduced.
_PORTFOLIO = [_NETWORKS[1], _TREES[0], _ADDITIVE[0], *_FORESTS, *_PERCEPTRONS]
_PORTFOLIO += _NETWORKS[0], _TREES[1], _ADDITIVE[1]
_EACH_SAMPLER = _define_starts("adarbfnn", "sampler", *((name,) for name in SAMPLERS))
_CHEAP_SAMPLERS = _define_starts(
    "adarbfnn", "sampler", ("class-weight",), ("borderline-smote",), ("adasyn",), ("undersampling",)
)
_SMOTE_NETWORKS = _define_starts("adarbfnn", "sampler", ("smote",))
_SMALL_PORTFOLIO = [*_SMOTE_NETWORKS, _TREES[2], _ADDITIVE[0], *_FORESTS, _ADDITIVE[1]]
_SMALL_PORTFOLIO += [*_SMOTE_NETWORKS * 16, *_EACH_SAMPLER]
QUICK_PORTFOLIO = [_NETWORKS[0]]  # for a time limit that allows no more
LATER_PORTFOLIO = [
    *_define_starts("perceptron", "distance", ("plain",), ("stepped",), ("squashed",)),
    *[{"family": "svm"}] * 4,
]

_SLOW_BOOSTING = {"learning_rate": Real(0.04, 0.08, log=True)}
_LARGE_NETWORKS = {
    "centres": Integer(64, 380, log=True),
    "rounds": Integer(1, 1),
    "gamma": Real(0.1, 12.0, log=True),
}
_LARGE_TABLE = {
    "first_cost": 0.3,
    "later_cost": 2.4,
    "space": _LARGE_NETWORKS,
    "later_space": _SLOW_BOOSTING | {"centres": Integer(158, 570, log=True)},
    "family_prior": _by_family(0.3, 0.35, 0.2, 0.15, 0.15, 0.05),
    "family_shares": _by_family(0.2, 0.45, 0.02, 0.1, 0.25, 0.03),
}
_SMALL_TABLE = {
    "first_cost": 0.5,
    "later_cost": 2.2,
    "later_space": _SLOW_BOOSTING,
    "family_prior": _by_family(0.5, 0.15, 0.1, 0.2, 0.1, 0.15),
    "has_learned_prior": True,
    "family_shares": _by_family(0.6, 0.1, 0.02, 0.08, 0.15, 0.3),
}

# Each tier: the table size below which it applies, and the preset's fields for it.
TIERS: list[tuple[float, dict[str, Any]]] = [
    (500, _SMALL_TABLE | {"portfolio": _SMALL_PORTFOLIO, "particles": 28}),
    (1_500, _SMALL_TABLE | {"portfolio": _SMALL_PORTFOLIO + _PERCEPTRONS, "particles": 29}),
    (6_000, _LARGE_TABLE | {"portfolio": _PORTFOLIO + _CHEAP_SAMPLERS, "particles": 12}),
    (math.inf, _LARGE_TABLE | {"portfolio": _PORTFOLIO, "particles": 8}),
]

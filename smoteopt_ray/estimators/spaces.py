"""Conversion of users' search spaces: this package's parameters, lists and SciPy distributions."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from smoteopt_ray.errors import InputError
from smoteopt_ray.space import Categorical, Condition, Integer, Parameter, Real, Space

_TAIL_PROBABILITY = 1e-4  # excluded from each end of a distribution, which may be unbounded
_DRAW_COUNT = 1_000
_BRANCH = "branch"


def has_integer_support(distribution: Any) -> bool:
    """Whether SciPy's `distribution` is discrete and all its values, after `loc`, are integers."""
    if not hasattr(distribution, "pmf"):
        return False
    values = getattr(getattr(distribution, "dist", distribution), "xk", np.zeros(1))
    return bool(distribution.ppf(0.5) % 1 == 0 and not ((values - values[0]) % 1).any())


@dataclass(frozen=True)
class DistributionParameter(Real):
    """A SciPy `distribution`, searched along its cumulative probability."""

    distribution: Any = field(kw_only=True)

    @cached_property
    def _is_integer(self) -> bool:
        return has_integer_support(self.distribution)

    def decode(self, unit: np.ndarray) -> np.ndarray:
        values = np.asarray(
            self.distribution.ppf(unit.clip(_TAIL_PROBABILITY, 1 - _TAIL_PROBABILITY)), float
        )
        return values.clip(self.low, self.high)

    def encode(self, value: Any) -> float:
        return float(self.distribution.cdf(value))

    def get_value(self, columns: np.ndarray) -> Any:
        return int(columns[0]) if self._is_integer else float(columns[0])


def _convert_distribution(distribution: Any) -> Parameter:
    family = getattr(getattr(distribution, "dist", None), "name", None)
    low, high = map(float, distribution.ppf([_TAIL_PROBABILITY, 1 - _TAIL_PROBABILITY]))
    if family == "randint" and has_integer_support(distribution):
        return Integer(int(distribution.support()[0]), int(distribution.support()[1]))
    if family == "uniform":
        return Real(float(distribution.support()[0]), float(distribution.support()[1]))
    return DistributionParameter(low, high, distribution=distribution)


@dataclass(frozen=True)
class QuantileParameter(Real):
    """Ascending `draws` of a distribution, searched by rank. Only drawn values are proposed."""

    draws: tuple[Any, ...] = field(kw_only=True, repr=False)

    def decode(self, unit: np.ndarray) -> np.ndarray:
        return np.array(self.draws, float)[
            (unit * len(self.draws)).astype(int).clip(0, len(self.draws) - 1)
        ]

    def encode(self, value: Any) -> float:
        return float(np.searchsorted(self.draws, value)) / len(self.draws)

    def get_value(self, columns: np.ndarray) -> Any:
        return type(self.draws[0])(columns[0])


def _convert_sampled(distribution: Any) -> Parameter:
    """Represent a distribution that only has `rvs` by seeded draws, made as scikit-learn does."""
    state = np.random.RandomState(0)
    draws = [distribution.rvs(random_state=state) for _ in range(_DRAW_COUNT)]
    draws = [draw.item() if isinstance(draw, np.generic) else draw for draw in draws]
    if {type(draw) for draw in draws} in ({int}, {float}):
        return QuantileParameter(min(draws), max(draws), draws=tuple(sorted(draws)))
    counts, by_text = Counter(map(repr, draws)), {repr(draw): draw for draw in draws}
    return Categorical(list(by_text.values()), list(counts.values()))


def _convert_parameter(name: str, value: Any) -> Parameter:
    if isinstance(value, Real | Categorical):
        return value
    if hasattr(value, "ppf"):
        return _convert_distribution(value)
    if hasattr(value, "rvs"):
        return _convert_sampled(value)
    if isinstance(value, range) and len(value) and value.step == 1:
        return Integer(value[0], value[-1])
    if isinstance(value, np.ndarray) and value.ndim == 1:
        return Categorical(value.tolist())
    if isinstance(value, Sequence) and not isinstance(value, str):
        return Categorical(value)
    raise InputError(
        f"space[{name!r}] is {value!r}. Use Integer, Real, Categorical, Vector, a SciPy "
        "distribution, or a list of choices; a fixed value is a list of one."
    )


def convert_parameters(space: Any) -> dict[str, Parameter]:
    """Return the dict `space` with each value as a `Parameter`."""
    if not isinstance(space, Mapping) or not all(isinstance(name, str) for name in space):
        raise InputError(
            f"space must be a dict from names to ranges, like {{'C': Real(1, 9)}}, not {space!r}."
        )
    return {name: _convert_parameter(name, value) for name, value in space.items()}


@dataclass(frozen=True)
class UnionSpace(Space):
    """One of several spaces. The parameters of the other branches are inactive."""

    def get_params(self, candidate: np.ndarray) -> dict[str, Any]:
        params = super().get_params(candidate)
        prefix = f"{params.pop(_BRANCH)}/"
        return {key.removeprefix(prefix): params[key] for key in params if key.startswith(prefix)}

    @property
    def size(self) -> float:
        sizes = [1.0] * int(self.parameters[_BRANCH].cardinality)
        for name, *_ in self.conditions:
            sizes[int(name.partition("/")[0])] *= self.parameters[name].cardinality
        return math.fsum(sizes)


def create_space(space: Any) -> Space:
    """Convert `space`: a dict of parameters, or a list of dicts as `RandomizedSearchCV` takes."""
    if not isinstance(space, list | tuple) or not space:
        if parameters := convert_parameters(space):
            return Space(parameters)
        raise InputError("The space is empty. Give at least one parameter to search.")
    branches = range(len(space))
    parameters, conditions = {_BRANCH: Categorical(branches)}, []
    for index, branch in enumerate(space):
        for name, parameter in convert_parameters(branch).items():
            parameters[key := f"{index}/{name}"] = parameter
            conditions.append(Condition(key, _BRANCH, [i for i in branches if i != index]))
    return UnionSpace(parameters, conditions)

"""Search spaces. Optimizers move in the unit cube; a space converts their points to candidates."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from smoteopt_ray.errors import InputError

MAX_ENUMERATED_SIZE = 100_000


# The class and field names of the four parameter types are stored in checkpoint directories.
@dataclass(frozen=True)
class Real:
    """A number from `low` to `high`; with `log`, it is sampled on a logarithmic scale."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        if not -math.inf < self.low <= self.high < math.inf:
            raise InputError(f"{self} is not a valid range: expected finite bounds, low <= high.")
        if self.log and self._edges[0] <= 0:
            raise InputError(f"{self} cannot be log-scaled: expected low > 0.")

    @property
    def _edges(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def cardinality(self) -> float:
        """The number of distinct values."""
        return 1 if self.low == self.high else math.inf

    def _scale(self, unit: np.ndarray) -> np.ndarray:
        low, high = self._edges
        return low * (high / low) ** unit if self.log else low + (high - low) * unit

    def decode(self, unit: np.ndarray) -> np.ndarray:
        """Convert `unit` coordinates in [0, 1] to values."""
        return np.clip(self._scale(unit), self.low, self.high)

    def encode(self, value: Any) -> float:
        """Return the coordinate in [0, 1] of `value`, which is clipped to the bounds."""
        low, high = self._edges
        if low == high:
            return 0.5
        value = min(max(value, low), high)
        if self.log:
            return math.log(value / low) / math.log(high / low)
        return (value - low) / (high - low)

    def get_value(self, columns: np.ndarray) -> Any:
        """Return the Python value of this parameter's `columns` of one candidate."""
        return float(columns[0])


@dataclass(frozen=True)
class Integer(Real):
    """An integer from `low` to `high`, both included. With `log`, `low` may still be 0."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low % 1 or self.high % 1:
            raise InputError(f"{self} has a fractional bound: low and high must be integers.")

    @property
    def _edges(self) -> tuple[float, float]:
        return self.low + 1, self.high + 2  # shifted by one, so that 0 has a logarithm

    @property
    def cardinality(self) -> float:
        return int(self.high - self.low) + 1

    def decode(self, unit: np.ndarray) -> np.ndarray:
        return np.clip(np.floor(self._scale(unit)) - 1, self.low, self.high)

    def encode(self, value: Any) -> float:
        return super().encode(value + 1.5)

    def get_value(self, columns: np.ndarray) -> Any:
        return int(columns[0])


@dataclass(frozen=True)
class Categorical:
    """One of `choices`, which may be any objects. `odds` are their relative sampling weights."""

    choices: Sequence[Any]
    odds: Sequence[float] | None = None

    def __post_init__(self) -> None:
        if not len(self.choices):
            raise InputError("A categorical parameter has no choices: give at least one.")

    @cached_property
    def _edges(self) -> np.ndarray:
        odds = np.ones(len(self.choices)) if self.odds is None else np.array(self.odds)
        return np.append(0, odds.cumsum() / odds.sum())

    @property
    def bin_centers(self) -> list[float]:
        """The coordinate in [0, 1] of each choice."""
        return list((self._edges[1:] + self._edges[:-1]) / 2)

    @property
    def cardinality(self) -> float:
        """The number of choices."""
        return len(self.choices)

    def decode(self, unit: np.ndarray) -> np.ndarray:
        """Convert `unit` coordinates in [0, 1] to choice indices."""
        return np.searchsorted(self._edges[1:-1], unit, side="right").astype(float)

    def encode(self, value: Any) -> float:
        """Return the coordinate in [0, 1] of the choice `value`."""
        return self.bin_centers[list(self.choices).index(value)]

    def get_value(self, columns: np.ndarray) -> Any:
        """Return the choice whose index is in this parameter's `columns` of one candidate."""
        return self.choices[int(columns[0])]


@dataclass(frozen=True)
class Vector(Real):
    """`size` real numbers from `low` to `high`, passed as one array. `log` is as in `Real`."""

    size: int = field(kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size < 1:
            raise InputError(f"{self} is empty: expected size >= 1.")

    def get_value(self, columns: np.ndarray) -> Any:
        return columns.copy()


class Condition(NamedTuple):
    """The parameter `name` is inactive while the parameter `parent` has one of `values`."""

    name: str
    parent: str
    values: Sequence[Any]


Parameter = Real | Categorical
type Conditions = Sequence[Condition]


@dataclass(frozen=True)
class Space:
    """Named `parameters`. A candidate is a row of their values, with choices as indices.

    `conditions` apply in order. An inactive parameter is constant, so that candidates which differ
    only there are duplicates.
    """

    parameters: Mapping[str, Parameter]
    conditions: Conditions = ()

    @cached_property
    def columns(self) -> dict[str, slice]:
        """The columns of a candidate that hold each parameter."""
        columns, end = {}, 0
        for name, parameter in self.parameters.items():
            start, end = end, end + getattr(parameter, "size", 1)
            columns[name] = slice(start, end)
        return columns

    @cached_property
    def axes(self) -> list[Parameter]:
        """The parameter of each column."""
        return [p for p in self.parameters.values() for _ in range(getattr(p, "size", 1))]

    def decode(self, points: np.ndarray) -> np.ndarray:
        """Convert `points` of the unit cube, one per row, to candidates."""
        candidates = np.empty_like(points)
        for name, column in self.columns.items():
            candidates[:, column] = self.parameters[name].decode(points[:, column])
        for name, parent, values in self.conditions:
            get_value = self.parameters[parent].get_value
            cells = candidates[:, self.columns[parent].start].tolist()
            is_inactive = {cell: get_value(np.array([cell])) in values for cell in set(cells)}
            inactive = [is_inactive[cell] for cell in cells]
            candidates[inactive, self.columns[name]] = self.parameters[name].decode(np.zeros(1))
        return candidates

    def encode(self, params: Mapping[str, Any]) -> np.ndarray:
        """Return the point of the unit cube for `params`, with NaN for omitted parameters."""
        point = np.full(len(self.axes), np.nan)
        for name, value in params.items():
            point[self.columns[name]] = self.parameters[name].encode(value)
        return point

    def get_params(self, candidate: np.ndarray) -> dict[str, Any]:
        """Return the parameter values of `candidate`, by name."""
        return {
            name: self.parameters[name].get_value(candidate[column])
            for name, column in self.columns.items()
        }

    def drop_inactive(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Return `params` without the parameters that are inactive under them."""
        inactive = {name for name, parent, values in self.conditions if params[parent] in values}
        return {name: value for name, value in params.items() if name not in inactive}

    def create_grid(self, budget: int) -> np.ndarray:
        """Return the finest uniform grid of at most `budget` points of the unit cube."""
        counts, previous = [1] * len(self.axes), None
        while counts != previous:
            previous = counts.copy()
            for index, axis in enumerate(self.axes):
                refined_size = math.prod(counts) // counts[index] * (counts[index] + 1)
                if counts[index] < axis.cardinality and refined_size <= budget:
                    counts[index] += 1
        coordinates = map(_compute_grid_axis, self.axes, counts, strict=True)
        return np.array(list(itertools.product(*coordinates)))

    @cached_property
    def size(self) -> float:
        """The number of distinct candidates; infinite above `MAX_ENUMERATED_SIZE`."""
        product = math.prod((axis.cardinality for axis in self.axes), start=1.0)
        if product > MAX_ENUMERATED_SIZE:
            return math.inf
        if not self.conditions:
            return product
        return len(np.unique(self.decode(self.create_grid(int(product))), axis=0))


def _compute_grid_axis(axis: Parameter, count: int) -> list[float]:
    if count == axis.cardinality and isinstance(axis, Integer):
        return [axis.encode(axis.low + step) for step in range(count)]
    if isinstance(axis, Categorical):
        bins = [int((step + 0.5) / count * axis.cardinality) for step in range(count)]
        return [axis.bin_centers[index] for index in bins]
    return [step / (count - 1) for step in range(count)] if count > 1 else [0.5]

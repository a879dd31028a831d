"""Random and grid search, and the base class of all optimizers of a `Space`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from smoteopt_ray.optimizers.protocol import Evaluate
from smoteopt_ray.space import Space


@dataclass(frozen=True)
class SpaceSearch:
    """The settings that all optimizers of a `Space` share.

    Parameters
    ----------
    space : the search space.
    particles : the number of candidates per generation.
    generations : the number of generations.
    starts : parameter values, possibly partial, that the first generation must include.
    gate : in optimizers that keep personal bests, a score below it never replaces one that reaches
        it.
    stage_generations : the period after which a schedule starts again; by default `generations`.
        No generation then depends on how many follow it.
    """

    space: Space
    particles: int
    generations: int
    starts: Sequence[Mapping[str, Any]] = ()
    gate: float = -math.inf
    stage_generations: int | None = None

    @property
    def period(self) -> int:
        """The number of generations in a stage."""
        return self.stage_generations or self.generations

    @property
    def distinct_candidates(self) -> float:
        return self.space.size

    def describe(self, state: Any) -> dict[str, float | None]:
        return {}

    def _insert_starts(self, points: np.ndarray) -> np.ndarray:
        for point, start in zip(points, self.starts, strict=False):
            coordinates = self.space.encode(start)
            np.copyto(point, coordinates, where=~np.isnan(coordinates))
        return points


@dataclass(frozen=True)
class SweepState:
    """The state of random and grid search: the index of the last generation."""

    STORED_ORDER = ("generation",)

    generation: int


@dataclass(frozen=True)
class RandomSearch(SpaceSearch):
    """Independent uniform samples of the unit cube."""

    state_type = SweepState

    def _propose_points(self, generation: int, rng: np.random.Generator) -> np.ndarray:
        points = rng.random((self.particles, len(self.space.axes)))
        return points if generation else self._insert_starts(points)

    def init(self, evaluate: Evaluate, rng: np.random.Generator) -> SweepState:
        return self.step(SweepState(-1), evaluate, rng)

    def step(self, state: SweepState, evaluate: Evaluate, rng: np.random.Generator) -> SweepState:
        evaluate(self.space.decode(self._propose_points(state.generation + 1, rng)))
        return SweepState(state.generation + 1)


@dataclass(frozen=True)
class GridSearch(RandomSearch):
    """The finest uniform grid within a stage. Later stages are random."""

    @cached_property
    def _grid(self) -> np.ndarray:
        return self.space.create_grid(self.particles * self.period)

    @cached_property
    def distinct_candidates(self) -> float:
        if self.generations > self.period:
            return self.space.size
        return len(np.unique(self.space.decode(self._grid), axis=0))

    def _propose_points(self, generation: int, rng: np.random.Generator) -> np.ndarray:
        if generation >= self.period:
            return super()._propose_points(generation, rng)
        return self._grid[generation * self.particles :][: self.particles]

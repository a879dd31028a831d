"""Particle swarm optimization with simulated annealing. Equation numbers are the paper's."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from smoteopt_ray.optimizers.protocol import Evaluate
from smoteopt_ray.optimizers.random_search import SpaceSearch
from smoteopt_ray.space import Categorical

KAPPA_GATE = 0.4


@dataclass(frozen=True)
class Swarm:
    """The state of `SAPSO` after a generation. Positions are points of the unit cube."""

    STORED_ORDER: ClassVar[tuple[str, ...]] = (
        *("generation", "positions", "velocities", "personal_best", "personal_scores"),
        *("best", "best_score", "temperature", "acceptance"),
    )

    generation: int
    positions: np.ndarray
    velocities: np.ndarray
    personal_best: np.ndarray
    personal_scores: np.ndarray
    best: np.ndarray
    best_score: float
    temperature: float  # for the next generation
    acceptance: float  # the fraction of this generation's worse moves that were accepted


@dataclass(frozen=True)
class SAPSO(SpaceSearch):
    """Eq. 6 to 8, with Metropolis acceptance. Without `annealing` it is plain PSO."""

    annealing: bool = True
    inertia: tuple[float, float] = (0.9, 0.4)
    cognitive_coefficient: float = 1.5
    social_coefficient: float = 1.5
    max_velocity: float = 0.3  # as a fraction of each parameter's range
    total_cooling: float = 1e-3  # the ratio of the final to the initial temperature

    state_type: ClassVar[type[Swarm]] = Swarm

    @property
    def cooling(self) -> float:
        """The factor applied to the temperature in each generation."""
        return float(self.total_cooling ** (1 / max(self.period - 1, 1)))

    def init(self, evaluate: Evaluate, rng: np.random.Generator) -> Swarm:
        shape = (self.particles, len(self.space.axes))
        positions, velocities = self._scatter_particles(shape, rng)
        positions = self._insert_starts(positions)
        scores = evaluate(self.space.decode(positions)).scores
        best_index = int(scores.argmax())
        temperature = self._compute_initial_temperature(scores)
        best, best_score = positions[best_index], float(scores[best_index])
        return Swarm(
            0, positions, velocities, positions, scores, best, best_score, temperature, math.nan
        )

    def step(self, state: Swarm, evaluate: Evaluate, rng: np.random.Generator) -> Swarm:
        positions, velocities = self._move(state, rng)
        scores = evaluate(self.space.decode(positions)).scores
        return self._accept_moves(state, positions, velocities, scores, rng)

    def _accept_moves(
        self,
        state: Swarm,
        positions: np.ndarray,
        velocities: np.ndarray,
        scores: np.ndarray,
        rng: np.random.Generator,
        is_moved: np.ndarray | bool = True,
    ) -> Swarm:
        temperature = state.temperature
        if self._starts_stage(state):
            temperature = self._compute_initial_temperature(scores)
        worse = (scores < state.personal_scores) & is_moved
        accepted = ~worse & is_moved
        # Metropolis: a loss of d is accepted with probability exp(-d / T).
        tolerance = rng.exponential(temperature, len(scores))
        accepted[worse] = state.personal_scores[worse] - scores[worse] < tolerance[worse]
        accepted &= (scores >= self.gate) | (state.personal_scores < self.gate)
        best_index = int(scores.argmax())
        improved = scores[best_index] > state.best_score
        return Swarm(
            generation=state.generation + 1,
            positions=positions,
            velocities=velocities,
            personal_best=np.where(accepted[:, None], positions, state.personal_best),
            personal_scores=np.where(accepted, scores, state.personal_scores),
            best=positions[best_index] if improved else state.best,
            best_score=float(scores[best_index]) if improved else state.best_score,
            temperature=temperature * self.cooling,
            acceptance=float(accepted[worse].mean()) if worse.any() else math.nan,
        )

    def describe(self, state: Swarm) -> dict[str, float | None]:
        temperature = state.temperature / self.cooling if state.generation else state.temperature
        acceptance = None if math.isnan(state.acceptance) else state.acceptance
        return {"temperature": temperature, "acceptance": acceptance}

    def _move(self, state: Swarm, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        if self._starts_stage(state):  # the personal bests remain
            return self._scatter_particles(state.positions.shape, rng)
        (first, last), phase = self.inertia, state.generation % self.period
        inertia = first - (first - last) * phase / max(self.period - 2, 1)  # Eq. 8
        r1, r2 = rng.random((2, *state.positions.shape))
        velocities = (  # Eq. 6
            inertia * state.velocities
            + self.cognitive_coefficient * r1 * (state.personal_best - state.positions)
            + self.social_coefficient * r2 * (state.best - state.positions)
        ).clip(-self.max_velocity, self.max_velocity)
        moved = state.positions + velocities  # Eq. 7
        positions = moved.clip(0, 1)
        # A particle that reaches a bound is reflected, at half its speed.
        velocities = np.where(positions == moved, velocities, -0.5 * velocities)
        # Categories are unordered: copy the personal or the global best, or resample.
        is_categorical = [isinstance(axis, Categorical) for axis in self.space.axes]
        if any(is_categorical):
            choices = np.where(r1 > r2, state.personal_best, state.best)
            resampled, uniform = rng.random((2, *positions.shape))
            choices = np.where(uniform < inertia / 3, resampled, choices)
            positions = np.where(is_categorical, choices, positions)
        return positions, velocities

    def _starts_stage(self, state: Swarm) -> bool:
        return (state.generation + 1) % self.period == 0

    def _scatter_particles(
        self, shape: tuple[int, ...], rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """A Latin hypercube: even a small swarm covers each parameter's whole range."""
        positions = (rng.random(shape).argsort(axis=0) + rng.random(shape)) / shape[0]
        return positions, rng.uniform(-self.max_velocity, self.max_velocity, shape)

    def _compute_initial_temperature(self, scores: np.ndarray) -> float:
        """Return the standard deviation of `scores`: a typical loss is then often accepted."""
        if not self.annealing:
            return 0.0
        finite = scores[np.isfinite(scores)]
        return float(finite.std()) if len(finite) and np.ptp(finite) else 0.01

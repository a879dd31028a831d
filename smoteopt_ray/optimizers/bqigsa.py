"""Binary quantum-inspired gravitational search. Candidates are masks packed by `np.packbits`."""

import math
from dataclasses import dataclass

import numpy as np

from smoteopt_ray.errors import InputError
from smoteopt_ray.optimizers.protocol import Evaluate


@dataclass(frozen=True)
class Agents:
    """The state of `BQIGSA` after a generation, with one row per agent."""

    STORED_ORDER = (
        *("generation", "angles", "velocities", "observed"),
        *("personal_best", "personal_scores"),
    )

    generation: int
    angles: np.ndarray  # a Q-bit is (cos, sin) of its angle, so a bit is 1 with probability sin²
    velocities: np.ndarray
    observed: np.ndarray  # packed: the masks last drawn, before any local search
    personal_best: np.ndarray  # packed
    personal_scores: np.ndarray


@dataclass(frozen=True, eq=False)
class BQIGSA:
    """A search over masks of length `bits`, with `particles` agents for `generations`."""

    bits: int
    particles: int
    generations: int
    initial_probability: float | np.ndarray = 0.5  # of each bit being 1
    gravity: tuple[float, float] = (0.125, 0.02)
    mutation_bits: float = 1.0  # the expected number of flipped bits in a converged agent

    state_type = Agents

    def __post_init__(self) -> None:
        if min(self.bits, self.particles, self.generations) < 1:
            raise InputError("A search needs at least 1 bit, 1 particle and 1 generation.")

    @property
    def distinct_candidates(self) -> float:
        return 2**self.bits if self.bits < 64 else math.inf

    def init(self, evaluate: Evaluate, rng: np.random.Generator) -> Agents:
        angle = np.arcsin(np.sqrt(self.initial_probability))
        angles = np.full((self.particles, self.bits), angle, np.float16)
        observed = _observe_masks(angles, rng)
        return Agents(0, angles, np.zeros_like(angles), observed, *evaluate(observed))

    def step(self, state: Agents, evaluate: Evaluate, rng: np.random.Generator) -> Agents:
        velocities = rng.random(state.angles.shape, np.float32) * state.velocities
        velocities += self._compute_accelerations(state, rng)
        # Angles stay in the first quadrant, where a positive rotation always favours a 1.
        margin = math.asin(math.sqrt(min(self.mutation_bits / self.bits, 0.25)))
        angles = (state.angles + velocities).clip(margin, math.pi / 2 - margin).astype(np.float16)
        observed = _observe_masks(angles, rng)
        masks, scores = evaluate(observed)
        better = scores >= state.personal_scores  # accept ties, to cross plateaus
        return Agents(
            generation=state.generation + 1,
            angles=angles,
            velocities=velocities.clip(-math.pi / 2, math.pi / 2).astype(np.float16),
            observed=observed,
            personal_best=np.where(better[:, None], masks, state.personal_best),
            personal_scores=np.where(better, scores, state.personal_scores),
        )

    def describe(self, state: Agents) -> dict[str, float | None]:
        selected_count = np.bitwise_count(state.personal_best[state.personal_scores.argmax()]).sum()
        return {"share_kept": int(selected_count) / self.bits}

    def _compute_accelerations(self, state: Agents, rng: np.random.Generator) -> np.ndarray:
        progress = state.generation / max(self.generations - 2, 1)
        first, last = self.gravity
        gravity = first + (last - first) * progress
        k_best = round(self.particles - (self.particles - 1) * progress)
        masses = _compute_masses(state.personal_scores)
        observed, personal_best = (
            np.unpackbits(packed, axis=1, count=self.bits).view(np.int8)
            for packed in (state.observed, state.personal_best)
        )
        accelerations = np.zeros(observed.shape, np.float32)
        for agent in np.argsort(-state.personal_scores, kind="stable")[:k_best]:
            hamming = np.bitwise_count(state.observed ^ state.personal_best[agent]).sum(axis=1)
            distances = np.maximum(hamming, 1) / self.bits
            forces = rng.random(self.particles) * gravity * masses[agent] / distances
            accelerations += forces.astype(np.float32)[:, None] * (personal_best[agent] - observed)
        return accelerations


def _observe_masks(angles: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    probabilities = np.square(np.sin(angles, dtype=np.float32))
    return np.packbits(rng.random(angles.shape, np.float32) < probabilities, axis=1)


def _compute_masses(scores: np.ndarray) -> np.ndarray:
    is_finite = np.isfinite(scores)
    worst = scores[is_finite].min() if is_finite.any() else 0
    margins = np.where(is_finite, scores - worst, 0)
    total = math.fsum(margins)
    return margins / total if total else np.full(len(scores), 1 / len(scores))

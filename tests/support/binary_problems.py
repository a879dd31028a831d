"""Binary test problems, and baseline optimizers to compare BQIGSA with."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from smoteopt_ray.distributed.threads import InlineBackend
from smoteopt_ray.optimizers.bqigsa import BQIGSA
from smoteopt_ray.optimizers.protocol import Evaluate, Optimizer
from smoteopt_ray.search.loop import run_search
from smoteopt_ray.search.objective import EvaluationResult
from smoteopt_ray.seeds import create_rng

Problem = Callable[[np.ndarray], float]


def create_max_ones(bits: int) -> Problem:
    """Return the fraction of ones in a mask of length `bits`, as a problem."""
    return lambda mask: float(mask.sum() / bits)


def create_royal_road(bits: int) -> Problem:
    """Return the fraction of all-one blocks of 8 in a mask of length `bits`, as a problem."""
    return lambda mask: float(mask.reshape(bits // 8, 8).all(axis=1).mean())


def create_knapsack(bits: int) -> Problem:
    """Return a knapsack problem with `bits` strongly correlated items.

    The capacity is half the total weight. Selected items are added until one does not fit.
    """
    weights = create_rng(0, "knapsack").integers(1, 11, bits)
    profits, capacity = weights + 5, weights.sum() // 2
    best_profits = np.zeros(capacity + 1)
    for weight, profit in zip(weights, profits, strict=True):
        best_profits[weight:] = np.maximum(best_profits[weight:], best_profits[:-weight] + profit)
    return lambda mask: float(
        profits[mask][weights[mask].cumsum() <= capacity].sum() / best_profits[-1]
    )


PROBLEMS = {
    "Max-ones": (create_max_ones, 320),
    "Royal Road": (create_royal_road, 64),
    "knapsack": (create_knapsack, 250),
}


@dataclass(frozen=True)
class RandomMasks:
    """Random search: `generations` of `particles` uniform masks of length `bits`."""

    bits: int
    particles: int
    generations: int

    state_type = tuple
    distinct_candidates = math.inf

    def init(self, evaluate: Evaluate, rng: np.random.Generator) -> Any:
        evaluate(np.packbits(rng.random((self.particles, self.bits)) < 0.5, axis=1))

    def step(self, state: Any, evaluate: Evaluate, rng: np.random.Generator) -> Any:
        return self.init(evaluate, rng)

    def describe(self, state: Any) -> dict[str, float | None]:
        return {}


@dataclass(frozen=True)
class BinaryPSO(RandomMasks):
    """Sigmoid binary PSO with velocities clipped to `max_velocity`.

    Inertia is 1, because a smaller value moves each bit's probability back to 0.5.
    """

    max_velocity: float = 4.0

    def init(self, evaluate: Evaluate, rng: np.random.Generator) -> Any:
        zeros = np.zeros((self.particles, self.bits))
        return self.step((zeros, zeros, zeros, np.full(self.particles, -np.inf)), evaluate, rng)

    def step(self, state: Any, evaluate: Evaluate, rng: np.random.Generator) -> Any:
        masks, velocities, personal_best, personal_scores = state
        cognitive, social, uniform = rng.random((3, *masks.shape))
        acceleration = 2 * cognitive * (personal_best - masks) + 2 * social * (
            personal_best[personal_scores.argmax()] - masks
        )
        velocities = (velocities + acceleration).clip(-self.max_velocity, self.max_velocity)
        masks = uniform < 1 / (1 + np.exp(-velocities))
        scores = evaluate(np.packbits(masks, axis=1)).scores
        personal_best = np.where((scores >= personal_scores)[:, None], masks, personal_best)
        return masks, velocities, personal_best, np.maximum(scores, personal_scores)


def find_best_score(optimizer: Optimizer, problem: Problem, bits: int, seed: int) -> float:
    """Return the best score of `optimizer` with `seed` on a `problem` with this many `bits`."""

    def objective(candidate: np.ndarray) -> EvaluationResult:
        return EvaluationResult(problem(np.unpackbits(candidate, count=bits).view(bool)))

    [(_, history)] = InlineBackend(1).run(
        [lambda workers: run_search(optimizer, objective, workers, seed)]
    )
    return float(history.scores.max())


def compare_optimizers(
    name: str, particles: int, generations: int, seeds: int
) -> dict[str, np.ndarray]:
    """Return each optimizer's best scores on the problem `name`, one per seed below `seeds`.

    All run `generations` of `particles`.
    """
    create_problem, bits = PROBLEMS[name]
    problem, budget = create_problem(bits), (bits, particles, generations)
    optimizers: dict[str, Optimizer] = {
        "BQIGSA": BQIGSA(*budget),
        "random": RandomMasks(*budget),
        **{
            f"PSO, top speed {max_velocity}": BinaryPSO(*budget, max_velocity)
            for max_velocity in (4, 6)
        },
    }
    return {
        label: np.array([find_best_score(optimizer, problem, bits, seed) for seed in range(seeds)])
        for label, optimizer in optimizers.items()
    }

"""SA-PSO with a sub-swarm for each of several alternatives of unequal cost, such as families."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from smoteopt_ray.optimizers.protocol import Evaluate
from smoteopt_ray.optimizers.sapso import SAPSO, Swarm
from smoteopt_ray.space import Space

SCORE_DECAY = 0.5  # per generation: a gain over an earlier ensemble says less about today's
SHARE_SENSITIVITY, MAX_SHARE_SCORE = 0.4, 3.0


class _Move(NamedTuple):
    particle: int
    position: np.ndarray
    velocity: np.ndarray
    candidate: np.ndarray
    cost: float


@dataclass(frozen=True)
class DelayedSwarm(Swarm):
    """A `Swarm` that also has its particles after each of the few preceding generations."""

    STORED_ORDER = (*Swarm.STORED_ORDER, "earlier_particles")

    earlier_particles: np.ndarray  # generations x particles x the columns of `_pack_particles`


def _pack_particles(state: Swarm) -> np.ndarray:
    return np.column_stack(
        (state.positions, state.velocities, state.personal_best, state.personal_scores)
    )


def _unpack_particles(state: Swarm, packed: np.ndarray, generation: int) -> Swarm:
    positions, velocities, personal_best = np.hsplit(packed[:, :-1], 3)
    return replace(
        state,
        generation=generation,
        positions=positions,
        velocities=velocities,
        personal_best=personal_best,
        personal_scores=packed[:, -1],
    )


@dataclass(frozen=True, kw_only=True)
class PartitionedSwarm(SAPSO):
    """A particle keeps its choice of the parameter `partition`, and follows that choice's best.

    Scores must be in standard errors, where 0 is typical of a good candidate.

    Attributes
    ----------
    delay : the number of latest generations whose scores a generation's moves ignore.
    shares : each choice's part of a generation's cost, before its scores adjust that.
    estimate_cost : the cost of a candidate, from its parameters.
    first_generations, first_cost : the generations of the first stage, and the cost of each but 0.
    later_cost, later_space : the cost of each later generation, and its ranges.
    later_starts : particles that join after the first stage.
    """

    partition: str
    delay: int
    shares: Sequence[float]
    estimate_cost: Callable[[Mapping[str, Any]], float] = field(repr=False)
    first_generations: int
    first_cost: float
    later_cost: float
    later_space: Space
    later_starts: Sequence[Mapping[str, Any]] = ()

    state_type = DelayedSwarm

    def init(self, evaluate: Evaluate, rng: np.random.Generator) -> Swarm:
        state, count = super().init(evaluate, rng), len(self.later_starts)
        later = replace(self, space=self.later_space, starts=self.later_starts)
        added = later._insert_starts(rng.random((count, len(self.space.axes))))
        positions = np.vstack((state.positions, added))
        state = replace(
            state,
            positions=positions,
            velocities=np.vstack((state.velocities, np.zeros_like(added))),
            personal_best=positions,
            personal_scores=np.append(state.personal_scores, [-np.inf] * count),
        )
        earlier = np.repeat(_pack_particles(state)[None], self.delay, axis=0)
        return DelayedSwarm(**vars(state), earlier_particles=earlier)

    def propose(self, state: DelayedSwarm, generation: int, rng: np.random.Generator) -> np.ndarray:
        """Return what `step` will evaluate with `rng` in `generation`, which `state` determines."""
        return np.array([move.candidate for move in self._draw_moves(state, generation, rng)])

    def _draw_moves(
        self, state: DelayedSwarm, generation: int, rng: np.random.Generator
    ) -> list[_Move]:
        recent = [*state.earlier_particles, _pack_particles(state)]
        source = _unpack_particles(
            state, recent[generation - 1 - state.generation], max(0, generation - 1 - self.delay)
        )
        source = replace(self._decay_scores(source, generation), generation=generation - 1)
        if generation < self.first_generations:
            return self._choose_moves(source, self.space, self.first_cost, rng)
        return self._choose_moves(source, self.later_space, self.later_cost, rng)

    def _decay_scores(self, state: Swarm, generation: int) -> Swarm:
        """Return `state` for use in `generation`. Particles without a score join a later stage."""
        is_later, scores = generation >= self.first_generations, state.personal_scores
        scores = np.where(is_later & np.isneginf(scores), 0, scores)
        return replace(state, personal_scores=scores * (SCORE_DECAY if state.generation else 1))

    def step(self, state: Swarm, evaluate: Evaluate, rng: np.random.Generator) -> Swarm:
        assert isinstance(state, DelayedSwarm)
        moves = self._draw_moves(state, state.generation + 1, rng)
        earlier = np.vstack((state.earlier_particles, _pack_particles(state)[None]))[1:]
        state = self._decay_scores(state, state.generation + 1)
        move_scores = evaluate(np.array([move.candidate for move in moves])).scores
        positions, velocities = state.positions.copy(), state.velocities.copy()
        scores = np.full(len(positions), -np.inf)
        for index in np.argsort(move_scores, kind="stable"):  # a particle makes its best move
            particle, position, velocity, *_ = moves[index]
            positions[particle], velocities[particle] = position, velocity
            scores[particle] = move_scores[index]
        is_moved = np.isin(np.arange(len(positions)), [move.particle for move in moves])
        state = self._accept_moves(state, positions, velocities, scores, rng, is_moved)
        return DelayedSwarm(**vars(state), earlier_particles=earlier)

    def _choose_moves(
        self, state: Swarm, space: Space, budget: float, rng: np.random.Generator
    ) -> list[_Move]:
        """Divide `budget` among the sub-swarms by Sainte-Laguë's rule."""
        choices, queues, shares = self._get_choices(state), [], []
        rounds = itertools.tee(self._generate_rounds(state, space, rng), len(self.shares))
        for choice, share in enumerate(self.shares):
            particles = np.flatnonzero((choices == choice) & np.isfinite(state.personal_scores))
            if len(particles):
                particles = particles[np.argsort(-state.personal_scores[particles], kind="stable")]
                best = state.personal_scores[particles[0]].clip(-MAX_SHARE_SCORE, MAX_SHARE_SCORE)
                shares.append(share * np.exp(SHARE_SENSITIVITY * best))
                queues.append(self._generate_moves(particles, rounds[choice], space))
        heads, spent, moves = (
            [next(queue) for queue in queues],
            np.zeros(len(queues)),
            list[_Move](),
        )
        while True:
            index = int(np.argmin((spent + [move.cost / 2 for move in heads]) / shares))
            if moves and spent.sum() + heads[index].cost / 2 > budget:
                return moves
            moves.append(heads[index])
            spent[index] += heads[index].cost
            heads[index] = next(queues[index])

    def _generate_moves(
        self, particles: np.ndarray, rounds: Iterator[tuple[np.ndarray, ...]], space: Space
    ) -> Iterator[_Move]:
        for positions, velocities, candidates in rounds:
            for index in particles:
                cost = self.estimate_cost(space.get_params(candidates[index]))
                yield _Move(index, positions[index], velocities[index], candidates[index], cost)

    def _generate_rounds(
        self, state: Swarm, space: Space, rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, ...]]:
        """Yield alternative moves of the whole swarm: positions, velocities and candidates."""
        choices, column = self._get_choices(state), space.columns[self.partition]
        leaders = np.where(choices[:, None] == choices, state.personal_scores, -np.inf).argmax(1)
        state = replace(state, best=state.personal_best[leaders])
        while True:
            # Without noise, a leader would propose the same move in every round.
            noise = rng.uniform(-self.max_velocity, self.max_velocity, state.velocities.shape)
            positions, velocities = self._move(
                replace(state, velocities=state.velocities + noise), rng
            )
            positions[:, column] = state.positions[:, column]
            yield positions, velocities, space.decode(positions)

    def _get_choices(self, state: Swarm) -> np.ndarray:
        column = self.space.columns[self.partition].start
        return self.space.axes[column].decode(state.positions[:, column]).astype(int)

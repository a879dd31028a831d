import dataclasses
import itertools
import math

import numpy as np
import pytest

from smoteopt_ray.errors import InputError
from smoteopt_ray.optimizers.bqigsa import Agents
from smoteopt_ray.optimizers.partitioned_swarm import DelayedSwarm
from smoteopt_ray.optimizers.protocol import ScoredCandidates
from smoteopt_ray.optimizers.registry import OPTIMIZERS, make_optimizer
from smoteopt_ray.optimizers.sapso import SAPSO
from smoteopt_ray.space import Categorical, Condition, Integer, Real, Space, Vector
from tests.support.standard_functions import FUNCTIONS, find_minimum

UNIT_SQUARE = Space({"x": Vector(0, 1, size=2)})


def collect_states(swarm, score):
    rng = np.random.default_rng(0)

    def evaluate(candidates):
        return ScoredCandidates(candidates, score(candidates))

    states = [swarm.init(evaluate, rng)]
    for _ in range(swarm.generations - 1):
        states.append(swarm.step(states[-1], evaluate, rng))
    return states


@pytest.mark.parametrize("name", FUNCTIONS)
def test_sapso_beats_random_search_on_standard_functions(name):
    medians = {
        o: np.median([find_minimum(name, o, s) for s in range(5)]) for o in ("sapso", "random")
    }
    assert medians["sapso"] < medians["random"] / 2


def test_acceptance_rate_decays_and_the_best_score_is_monotonic():
    noise = np.random.default_rng(1)
    states = collect_states(SAPSO(UNIT_SQUARE, 200, 30), lambda c: noise.normal(0.6, 0.05, len(c)))
    assert states[1].acceptance > 0.3
    assert states[-1].acceptance < 0.02
    assert (np.diff([state.best_score for state in states]) >= 0).all()
    assert (np.diff([state.temperature for state in states]) < 0).all()
    assert max(abs(state.velocities).max() for state in states) <= 0.3


def test_plain_pso_accepts_nothing_worse():
    states = collect_states(
        SAPSO(UNIT_SQUARE, 20, 10, annealing=False), lambda c: np.sin(40 * c.sum(1))
    )
    assert (np.diff([state.personal_scores for state in states], axis=0) >= 0).all()


@pytest.mark.parametrize(("gate", "expected"), [(0.4, False), (-math.inf, True)])
def test_a_gated_score_never_replaces_one_that_passes(gate, expected):
    noise = np.random.default_rng(1)
    states = collect_states(
        SAPSO(UNIT_SQUARE, 50, 20, gate=gate), lambda c: noise.normal(0.4, 0.1, len(c))
    )
    pairs = itertools.pairwise(state.personal_scores for state in states)
    assert any(((before >= 0.4) & (after < 0.4)).any() for before, after in pairs) == expected


def test_the_swarm_converges_when_every_score_is_below_the_gate():
    states = collect_states(
        SAPSO(UNIT_SQUARE, 10, 40, gate=0.4), lambda c: 0.3 - abs(c - 0.7).sum(1)
    )
    assert states[-1].best == pytest.approx([0.7, 0.7], abs=0.01)


@pytest.mark.parametrize("parameter", [Integer(0, 20, log=True), Integer(-3, 4), Integer(5, 5)])
def test_every_integer_is_reachable_and_round_trips(parameter):
    values = list(range(parameter.low, parameter.high + 1))
    assert np.unique(parameter.decode(np.linspace(0, 1, 2000))).tolist() == values
    assert parameter.decode(np.array([parameter.encode(v) for v in values])).tolist() == values


def test_a_log_scale_is_uniform_over_decades():
    assert Real(0.01, 100, log=True).decode(np.linspace(0, 1, 5)) == pytest.approx(
        [0.01, 0.1, 1, 10, 100]
    )


def test_an_inactive_parameter_does_not_add_candidates():
    space = Space({"N": Integer(0, 2), "k": Integer(1, 5)}, [Condition("k", "N", [0])])
    assert space.size == 11


@pytest.mark.parametrize(
    "make_parameter",
    [
        lambda: Real(2, 1),
        lambda: Real(0, 1, log=True),
        lambda: Real(0, math.nan),
        lambda: Integer(0.5, 2),
        lambda: Categorical([]),
    ],
)
def test_invalid_ranges_are_refused(make_parameter):
    with pytest.raises(InputError):
        make_parameter()


@pytest.mark.parametrize(
    "state_type",
    [
        Agents,
        DelayedSwarm,
        *(make_optimizer(name, UNIT_SQUARE, 2, 2).state_type for name in OPTIMIZERS),
    ],
)
def test_stored_order_lists_every_state_field(state_type):
    names = [field.name for field in dataclasses.fields(state_type)]
    assert sorted(state_type.STORED_ORDER) == sorted(names)


def test_an_unknown_optimizer_name_lists_the_choices():
    with pytest.raises(InputError, match="sapso, pso, grid, random"):
        make_optimizer("annealing", UNIT_SQUARE, 2, 2)

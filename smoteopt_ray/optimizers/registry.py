"""The optimizers of a `Space`, by name."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from smoteopt_ray.errors import InputError, make_unknown_name_error
from smoteopt_ray.optimizers.protocol import Optimizer
from smoteopt_ray.optimizers.random_search import GridSearch, RandomSearch
from smoteopt_ray.optimizers.sapso import SAPSO
from smoteopt_ray.options import MAX_GENERATIONS
from smoteopt_ray.space import Space

# Each constructor takes the fields of `SpaceSearch`, in order.
OPTIMIZERS: dict[str, Callable[..., Optimizer]] = {
    "sapso": SAPSO,
    "pso": partial(SAPSO, annealing=False),
    "grid": GridSearch,
    "random": RandomSearch,
}


def make_optimizer(
    name: str,
    space: Space,
    particles: int,
    generations: int,
    starts: Sequence[Mapping[str, Any]] = (),
    gate: float = -math.inf,
    stages: float = 1,
) -> Optimizer:
    """Return the optimizer called `name`.

    Parameters
    ----------
    name : a key of `OPTIMIZERS`.
    space, particles, generations, starts, gate : the fields of `SpaceSearch`.
    stages : how many times the `generations` are run; it may be infinite.
    """
    if particles < 1 or generations < 1:
        raise InputError("A search needs at least 1 particle and 1 generation.")
    if name not in OPTIMIZERS:
        raise make_unknown_name_error("optimizer", name, OPTIMIZERS)
    total = max(generations, int(min(stages * generations, MAX_GENERATIONS)))
    return OPTIMIZERS[name](space, particles, total, starts, gate, generations)

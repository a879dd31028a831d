"""Standard continuous test functions, whose minimum is 0."""

import numpy as np

from smoteopt_ray.distributed.threads import InlineBackend
from smoteopt_ray.optimizers.registry import make_optimizer
from smoteopt_ray.search.loop import run_search
from smoteopt_ray.search.objective import EvaluationResult
from smoteopt_ray.space import Space, Vector


def compute_ackley(x):
    """Return the Ackley function at the point `x`."""
    cosine_term = np.exp(np.cos(2 * np.pi * x).mean())
    return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt((x**2).mean())) - cosine_term


FUNCTIONS = {  # name: function, and the half-width of its usual box
    "sphere": (lambda x: (x**2).sum(), 5.12),
    "rosenbrock": (lambda x: (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum(), 2.048),
    "rastrigin": (lambda x: (10 + x**2 - 10 * np.cos(2 * np.pi * x)).sum(), 5.12),
    "ackley": (compute_ackley, 32.768),
}


def find_minimum(name, optimizer, seed, dimensions=5, particles=20, generations=100):
    """Return the minimum of the function `name` that `optimizer` finds with `seed`.

    The space has `dimensions` coordinates, and the budget is `generations` of `particles`.
    """
    function, half_width = FUNCTIONS[name]
    # Off centre, so that neither a grid's middle nor a pull to the centre finds the optimum.
    space = Space({"x": Vector(-0.7 * half_width, 1.3 * half_width, size=dimensions)})
    search = make_optimizer(optimizer, space, particles, generations)

    def run_job(workers):
        return run_search(search, lambda x: EvaluationResult(-function(x)), workers, seed)

    ((_, history),) = InlineBackend(1).run([run_job])
    return -history.scores.max()

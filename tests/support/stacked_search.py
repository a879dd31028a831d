"""A small search with the default preset, long enough for its generations to overlap."""

import numpy as np

from smoteopt_ray.data.readers.frames import create_dataset
from smoteopt_ray.search.checkpoints import Checkpoints
from smoteopt_ray.search.config import SearchConfig
from smoteopt_ray.search.job import SearchJob
from smoteopt_ray.search.loop import NO_LIMIT
from smoteopt_ray.search.stack_evaluator import DELAY
from smoteopt_ray.search.stacked_problem import StackedProblem
from smoteopt_ray.search.workers import LocalReference
from smoteopt_ray.storage import Directory

_X = np.random.default_rng(0).normal(size=(120, 3))
_DATASET = create_dataset(_X, _X[:, 0] + np.sin(9 * _X[:, 1]) > 1)
BUDGET, MANY_WORKERS = DELAY + 3, 16


def create_job(directory=None, limit=NO_LIMIT, **settings):
    """Return the search with `settings` until `limit`, with any checkpoints in `directory`."""
    config = SearchConfig(budget=BUDGET, **{"particles": 5} | settings)
    problem = StackedProblem(LocalReference(_DATASET), None, 0, config)
    checkpoints = directory and Checkpoints(Directory.from_location(directory), {})
    optimizer = problem.create_optimizer()
    return SearchJob(optimizer, problem, 0, checkpoints, limit, StackedProblem.fit_model)


def describe_result(result):
    """Return each generation's candidates, details and summary in `result`, and its predictions."""
    generations = result.history.generations
    scores = result.output.predict(_DATASET.values)[1]
    return [(g.candidates.tolist(), g.details, g.summary) for g in generations], scores.tolist()

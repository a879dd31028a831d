"""Grouping work into tasks."""

import numpy as np
import pytest

from smoteopt_ray.search.scheduling import group_into_tasks


@pytest.mark.parametrize("parallelism", [1, 2, 11, 500])
def test_tasks_cover_every_item_once_with_the_costliest_first(parallelism):
    costs = np.repeat(np.random.default_rng(0).lognormal(0, 1, 20), 4)
    folds = np.tile(np.arange(4), 20)
    tasks = group_into_tasks(folds.tolist(), costs.tolist(), parallelism)
    assert sorted(index for task in tasks for index in task) == list(range(80))
    assert all(len(set(folds[task])) == 1 for task in tasks)
    totals = [costs[task].sum() for task in tasks]
    assert np.all(np.diff(totals) <= 1e-9)
    assert max(totals) <= max(costs.sum() / parallelism, costs.max())
    assert parallelism > 1 or len(tasks) == 4

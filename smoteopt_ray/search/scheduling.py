"""Group work of known relative costs into tasks."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence

TASKS_PER_WORKER = 3


def group_into_tasks(
    keys: Sequence[Hashable], costs: Sequence[float], parallelism: int
) -> list[list[int]]:
    """Return the indices of each task's items, the costliest task first.

    Items of one task have equal `keys`, so that they share their preparation. A key's items are
    divided, by their `costs`, only as far as `parallelism` workers need.
    """
    max_cost = math.fsum(costs) / (TASKS_PER_WORKER * parallelism - TASKS_PER_WORKER + 1)
    groups, tasks = defaultdict[Hashable, list[int]](list), []
    for index in sorted(range(len(keys)), key=lambda index: -costs[index]):
        groups[keys[index]].append(index)

    def sum_costs(indices: list[int]) -> float:
        return math.fsum(costs[index] for index in indices)

    for indices in groups.values():
        count = min(len(indices), max(1, round(sum_costs(indices) / max_cost)))
        parts: list[list[int]] = [[] for _ in range(count)]
        for index in indices:
            min(parts, key=sum_costs).append(index)
        tasks += parts
    return sorted(tasks, key=sum_costs, reverse=True)

"""Generations of a stacked search overlap where workers would idle, and no result changes."""

import threading
import time
from collections import defaultdict
from concurrent.futures import CancelledError
from queue import SimpleQueue
from types import SimpleNamespace

import numpy as np
import pytest

from smoteopt_ray.distributed.threads import InlineBackend
from smoteopt_ray.search.fold_runner import FoldRunner
from smoteopt_ray.search.loop import SearchLimit
from smoteopt_ray.search.stack_evaluator import DELAY
from smoteopt_ray.search.workers import run_timed
from smoteopt_ray.space import Categorical
from tests.support.stacked_search import BUDGET, MANY_WORKERS, create_job, describe_result


def run_inline(worker_count, *arguments, **settings):
    [(_, result)] = InlineBackend(worker_count).run([create_job(*arguments, **settings)])
    return describe_result(result)


@pytest.fixture(scope="module")
def expected():
    return run_inline(1)


@pytest.fixture
def stages_by_thread(monkeypatch):
    """The stage of each generation that is fitted, by whether its thread is the driver's."""
    stages, promote = defaultdict(list), FoldRunner.promote_candidates

    def record_stage(self, evaluations, stacked):
        is_driver = threading.current_thread() is threading.main_thread()
        stages["driver" if is_driver else "background"].append(evaluations[0].stage)
        return promote(self, evaluations, stacked)

    monkeypatch.setattr(FoldRunner, "promote_candidates", record_stage)
    return stages


def test_generations_run_at_once_with_the_serial_result(expected, monkeypatch):
    barrier, promote = threading.Barrier(DELAY + 1), FoldRunner.promote_candidates

    def wait_at_barrier(self, evaluations, stacked):
        if stacked is not None and evaluations[0].stage <= DELAY:
            barrier.wait(timeout=30)
        return promote(self, evaluations, stacked)

    monkeypatch.setattr(FoldRunner, "promote_candidates", wait_at_barrier)
    assert run_inline(MANY_WORKERS) == expected


@pytest.mark.parametrize(("first", "second"), [(MANY_WORKERS, 1), (1, 4)])
def test_a_search_resumes_on_other_workers(first, second, expected, tmp_path, stages_by_thread):
    run_inline(first, tmp_path, SearchLimit(generations=BUDGET - 1))
    assert run_inline(second, tmp_path) == expected
    assert stages_by_thread["background"]
    stages = stages_by_thread["driver"] + stages_by_thread["background"]
    assert sorted(stages) == [0, *range(BUDGET)]  # no generation is fitted twice


def test_a_candidate_of_several_running_generations_is_evaluated_once():
    params = {"family": Categorical(["forest"]), "tries": Categorical([1.0, 2.0, 3.0, 4.0, 5.0])}
    generations, _ = result = run_inline(MANY_WORKERS, params=params, particles=2)
    rows = [tuple(row) for candidates, *_ in generations for row in candidates]
    assert len(set(rows)) == len(rows)
    assert not generations[-1][0]  # the space is exhausted
    assert result == run_inline(1, params=params, particles=2)


def test_no_generation_starts_early_near_the_deadline(monkeypatch, stages_by_thread):
    monkeypatch.setattr(time, "time", lambda: 0.0)
    monkeypatch.setattr("smoteopt_ray.search.loop.OVERLAP_MARGIN", 1e9)
    assert len(run_inline(MANY_WORKERS, limit=SearchLimit(deadline=1000))[0]) == BUDGET + 1
    assert list(stages_by_thread) == ["driver"]


def test_serial_generations_near_the_deadline_are_not_timed_as_overlapping(monkeypatch):
    clock, promote = [0.0], FoldRunner.promote_candidates

    def advance_clock(self, evaluations, stacked):
        clock[0] += 10 if stacked is None else 2
        return promote(self, evaluations, stacked)

    monkeypatch.setattr(FoldRunner, "promote_candidates", advance_clock)
    fake_time = SimpleNamespace(time=lambda: clock[0], perf_counter=lambda: clock[0])
    monkeypatch.setattr("smoteopt_ray.search.loop.time", fake_time)
    assert len(run_inline(MANY_WORKERS, limit=SearchLimit(deadline=30))[0]) == BUDGET + 1


def test_an_error_cancels_the_prefetched_generations(monkeypatch):
    has_ended, errors, promote = threading.Event(), SimpleQueue(), FoldRunner.promote_candidates
    barrier = threading.Barrier(DELAY + 1)

    def fail_in_generation_1(self, evaluations, stacked):
        if stacked is not None:
            barrier.wait(timeout=30)
            if not evaluations[0].stage:
                raise ZeroDivisionError
            has_ended.wait(30)
        try:
            return promote(self, evaluations, stacked)
        except CancelledError as error:
            errors.put(error)
            raise

    monkeypatch.setattr(FoldRunner, "promote_candidates", fail_in_generation_1)
    workers = SimpleNamespace(
        parallelism=MANY_WORKERS,
        report=lambda progress: None,
        map=lambda function, context, items: [run_timed(function, context, *i) for i in items],
    )
    with pytest.raises(ZeroDivisionError):
        create_job()(workers)
    has_ended.set()
    assert all(errors.get(timeout=30) for _ in range(DELAY))


def test_a_pruned_candidate_ranks_behind_its_familys_promoted_ones(expected):
    space, pruned_count = create_job().objective.space, 0
    for candidates, details, _ in expected[0][1:]:
        rows = [
            (space.get_params(np.array(row))["family"], "ensemble_score" in item, item["fitness"])
            for row, item in zip(candidates, details, strict=True)
        ]
        for family, _, fitness in (row for row in rows if not row[1]):
            assert fitness <= min(row[2] for row in rows if row[:2] == (family, True))
            pruned_count += 1
    assert pruned_count > 5

import logging

import numpy as np
import pytest

from smoteopt_ray.distributed.threads import InlineBackend
from smoteopt_ray.errors import InputError
from smoteopt_ray.optimizers.registry import OPTIMIZERS, make_optimizer
from smoteopt_ray.search.checkpoints import Checkpoints
from smoteopt_ray.search.job import SearchJob
from smoteopt_ray.search.loop import SearchLimit
from smoteopt_ray.search.objective import evaluate_with_error_capture
from smoteopt_ray.space import Categorical, Integer, Real, Space
from smoteopt_ray.storage import Directory

MIXED_SPACE = Space({"a": Integer(0, 30), "b": Real(-1, 1), "c": Categorical("xyz")})
SMALL_SPACE = Space({"a": Integer(0, 3), "b": Integer(1, 3)})


def run_inline(
    name="sapso",
    space=MIXED_SPACE,
    generations=12,
    directory=None,
    stop=np.inf,
    score=lambda candidate: np.sin(candidate).sum(),
    seed=1,
    worker_count=1,
):
    """Return the history of a search, and the candidates that its objective was called with."""
    calls = []

    def compute_objective(candidate):
        calls.append(tuple(candidate))
        return evaluate_with_error_capture(lambda: score(candidate))

    checkpoints = directory and Checkpoints(Directory.from_location(directory), {"seed": seed})
    optimizer, limit = make_optimizer(name, space, 6, generations), SearchLimit(generations=stop)
    job = SearchJob(optimizer, compute_objective, seed, checkpoints, limit)
    [(_, result)] = InlineBackend(worker_count).run([job])
    return result.history, calls


def assert_histories_equal(first, second):
    np.testing.assert_array_equal(first.candidates, second.candidates)
    np.testing.assert_array_equal(first.scores, second.scores)
    assert first.summaries == second.summaries


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_resumed_search_continues_exactly_and_repeats_nothing(name, tmp_path):
    expected, all_calls = run_inline(name)
    interrupted, first_calls = run_inline(name, directory=tmp_path, stop=5)
    resumed, later_calls = run_inline(name, directory=tmp_path, worker_count=2)
    assert not interrupted.finished
    assert resumed.finished
    assert_histories_equal(resumed, expected)
    assert sorted(first_calls + later_calls) == sorted(all_calls)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_duplicates_are_evaluated_once_and_an_exhausted_space_ends_early(name):
    space = Space({"a": Integer(0, 1), "b": Integer(1, 2)})
    history, calls = run_inline(name, space, generations=500)
    assert len(calls) == len(set(calls)) == len(history) == 4
    assert len(history.generations) < 20


@pytest.mark.parametrize("kept_bytes", [0, 100, -9])
def test_a_truncated_last_checkpoint_repeats_one_generation(kept_bytes, tmp_path, caplog):
    run_inline(directory=tmp_path, stop=5)
    newest = max(tmp_path.iterdir())
    newest.write_bytes(newest.read_bytes()[:kept_bytes])
    with caplog.at_level(logging.WARNING):
        resumed, calls = run_inline(directory=tmp_path)
    assert "repeats from generation 4" in caplog.text
    assert len(calls) == (resumed.generation_indices >= 4).sum()
    assert_histories_equal(resumed, run_inline()[0])


def test_checkpoints_are_merged_and_a_damaged_merged_file_is_recovered(tmp_path):
    expected, _ = run_inline(generations=300)
    run_inline(generations=300, directory=tmp_path, stop=200)
    assert len(list(tmp_path.iterdir())) < 20
    assert_histories_equal(run_inline(generations=300, directory=tmp_path)[0], expected)
    sorted(tmp_path.iterdir())[1].write_bytes(b"")
    assert_histories_equal(run_inline(generations=300, directory=tmp_path)[0], expected)
    assert run_inline(generations=300, directory=tmp_path)[1] == []


def test_checkpoints_of_another_search_are_refused(tmp_path):
    run_inline(directory=tmp_path, stop=2)
    with pytest.raises(InputError, match="seed was 1 and is now 2"):
        run_inline(directory=tmp_path, seed=2)


def test_failed_evaluations_are_unranked_and_restored_on_resume(tmp_path):
    def compute_score(candidate):
        return [np.nan, 1 / int(candidate[1] - 1), 0.0, -1.0][int(candidate[0])]

    run_inline("grid", SMALL_SPACE, directory=tmp_path, score=compute_score)
    history, calls = run_inline("grid", SMALL_SPACE, directory=tmp_path, score=compute_score)
    assert calls == []
    assert history.candidates[history.rank_evaluations()[0]].tolist() == [1, 2]
    assert sum(error is not None for error in history.errors) == 6


def test_when_every_candidate_fails_the_first_error_is_shown():
    with pytest.raises(InputError, match="ZeroDivisionError"):
        run_inline(score=lambda candidate: 1 / 0)[0].rank_evaluations()

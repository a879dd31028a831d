"""Run all searches and baselines of a run concurrently."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, cast

from smoteopt_ray.models.ensemble import Predictions
from smoteopt_ray.persistence.run_directory import FINAL
from smoteopt_ray.runs.finalize import Finalizer, run_baselines
from smoteopt_ray.runs.preparation import PreparedRun
from smoteopt_ray.search.checkpoints import Checkpoints
from smoteopt_ray.search.deadline import DeadlineJob
from smoteopt_ray.search.job import SearchJob, SearchResult
from smoteopt_ray.search.loop import SearchLimit
from smoteopt_ray.search.problem import Problem
from smoteopt_ray.search.workers import Backend, Job, Progress

ProgressCallback = Callable[[float, str], None]  # takes the completed fraction and a message


class SearchOutcomes(NamedTuple):
    """The `problems` and `results` by search name, and each scored search's `baselines` by name."""

    problems: dict[str, Problem]
    results: dict[str, SearchResult]
    baselines: list[dict[str, Predictions]]
    is_reduced: bool  # whether the time limit left only one candidate
    deadline: float  # by which the run should end


def run_searches(
    run: PreparedRun,
    backend: Backend,
    open_checkpoints: Callable[[str], Checkpoints | None],
    limit: SearchLimit,
    on_progress: ProgressCallback | None,
) -> SearchOutcomes:
    """Run the searches of `run` on `backend` until `limit`, and report to `on_progress`.

    `open_checkpoints` takes a search's name. Several searches with a deadline need checkpoints.
    """
    plans = [(backend.share(run.dataset), run.plan.splits)]
    if splits := run.splits_without_leak:
        plans.append((backend.share(run.dataset.drop_features(run.leaks)), splits))
    is_alone = len(run.plan.splits) == 1 and not splits
    jobs, baseline_jobs = dict[str, SearchJob](), list[Job]()
    for data, splits in plans:
        for name, (train, test) in splits.items():
            problem = run.create_problem(data, train, name)
            is_scored = test is not None and name in run.plan.splits
            finalize = Finalizer(test, name == FINAL, is_scored or is_alone, run.is_stored)
            arguments = problem.seed, open_checkpoints(name), limit, finalize, is_alone
            jobs[name] = SearchJob(problem.create_optimizer(), problem, *arguments)
            if test is not None and is_scored:
                baseline_jobs.append(partial(run_baselines, problem, test))
    reporter = on_progress and _ProgressReporter(on_progress, run.score_sign, limit, len(jobs))
    all_jobs: list[Job] = [*jobs.values(), *baseline_jobs]
    if math.isfinite(limit.first_deadline):
        all_jobs = [DeadlineJob(job, limit.first_deadline) for job in all_jobs]
    results: dict[int, Any] = {}
    for index, result in backend.run(all_jobs, reporter, start_all=True):
        results[index] = result
        if reporter and result and index < len(jobs):
            reporter.latest[index] = Progress(1, 1, result.history.summaries[-1]["best"] or 0.0)
    baselines = [results.pop(len(jobs) + index) for index in range(len(baseline_jobs))]
    if is_reduced := None in results.values():
        jobs = {name: _reduce_job(job) for name, job in jobs.items()}
        results = dict(backend.run(list(jobs.values()), start_all=True))
    # The held-out score must describe a search as long as the one that chose the model.
    lengths = [len(r.history.generations) for r in results.values() if not r.history.finished]
    if lengths and not is_alone:
        limit = replace(limit, deadline=math.inf, generations=min(lengths))
        results = dict(
            backend.run([replace(job, limit=limit) for job in jobs.values()], start_all=True)
        )
    return SearchOutcomes(
        {name: cast(Problem, job.objective) for name, job in jobs.items()},
        {name: results[index] for index, name in enumerate(jobs)},
        [{} for _ in baselines] if None in baselines else baselines,
        is_reduced,
        limit.final_deadline,
    )


def _reduce_job(job: SearchJob) -> SearchJob:
    """Return the search of one quick candidate. It has no checkpoints, so resuming ignores it."""
    problem = cast(Problem, job.objective).reduce_effort()
    return SearchJob(problem.create_optimizer(), problem, problem.seed, finalize=job.finalize)


@dataclass
class _ProgressReporter:
    """Reports the larger of the fractions of the generations and of the time limit."""

    on_progress: ProgressCallback
    sign: int
    limit: SearchLimit
    search_count: int  # the first job is the final search
    start_time: float = field(default_factory=time.time)
    latest: dict[int, Progress] = field(default_factory=dict)

    def __call__(self, updates: dict[int, Progress]) -> None:
        self.latest.update({i: update for i, update in updates.items() if i < self.search_count})
        done = sum(p.generations_done / p.generations for p in self.latest.values())
        elapsed = (time.time() - self.start_time) / max(self.limit.deadline - self.start_time, 1e-9)
        best = self.sign * self.latest[0].best if 0 in self.latest else math.inf
        message = f"best search score {best:.3f}" if math.isfinite(best) else "searching"
        self.on_progress(max(done / self.search_count, min(elapsed, 0.99)), message)

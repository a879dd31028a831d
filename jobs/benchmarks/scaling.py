"""How work scales over workers and nodes, and what the drivers cost.

python -m jobs.benchmarks.scaling [speedup] [efficiency] [search] [replay] [costs] [joining]
"""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil

from jobs.benchmarks.replay import record_run
from jobs.benchmarks.timing import print_table, run_process
from smoteopt_ray.distributed.backends import open_backend
from smoteopt_ray.search.workers import Backend
from tests.commands import COMMAND
from tests.support.local_cluster import LocalCluster, enter_sandbox, wait_for
from tests.support.sleeping_search import SleepingSearch, start_workers

NODE_COUNT = 4
GENERATIONS = 4  # of 16 candidates


def _run_jobs(
    backend: Backend, count: int, sleep_seconds: float, generations: int
) -> tuple[float, int]:
    """Run `count` sleeping searches; return the wall seconds and the evaluation count."""
    with tempfile.TemporaryDirectory() as directory:
        jobs = [
            SleepingSearch(Path(directory, str(index)), sleep_seconds, generations)
            for index in range(count)
        ]
        started = time.perf_counter()
        evaluations = sum(count for _, count in backend.run(jobs))
        return time.perf_counter() - started, evaluations


def measure_speedup(options: argparse.Namespace, scratch_directory: Path) -> None:
    """Time the suite in `options` on 1 and 2 workers, writing under `scratch_directory`."""
    rows = []
    for backend in options.backends:
        seconds = []
        for workers in (1, 2):
            output_directory = scratch_directory / f"{backend}{workers}"
            execution_options = f"--backend {backend} --workers {workers} --out {output_directory}"
            started = time.perf_counter()
            command = [*COMMAND, "suite", *options.suite.split(), *execution_options.split()]
            subprocess.run(command, check=True, capture_output=True)
            seconds.append(time.perf_counter() - started)
        rows.append(
            [
                backend,
                *(f"{duration:.1f} s" for duration in seconds),
                f"{seconds[0] / seconds[1]:.2f}",
            ]
        )
    print_table([f"`suite {options.suite}`", "1 worker", "2 workers", "speed-up"], rows)


@contextmanager
def _open_simulated_cluster(cpu_count: int) -> Iterator[Backend]:
    """Yield a backend on `cpu_count` logical CPUs, whose processes have all started."""
    cpus_per_node = cpu_count // NODE_COUNT
    node_cpus = [cpus_per_node] * (NODE_COUNT - 1)
    with (
        LocalCluster(cpus_per_node, node_cpus, has_short_intervals=False) as cluster,
        open_backend("ray", cluster.address) as backend,
    ):
        list(backend.run([partial(start_workers, NODE_COUNT * cpus_per_node)]))
        yield backend


def measure_efficiency(options: argparse.Namespace, scratch_directory: Path) -> None:
    """Print the CPU utilization of the cluster in `options`; `scratch_directory` is unused."""
    sleep_seconds = 0.1
    with _open_simulated_cluster(options.cpus) as backend:
        cpus = backend.description["workers"]
        _run_jobs(backend, 3 * cpus, sleep_seconds, 2)  # starts the drivers
        count = options.cells_per_cpu * cpus
        seconds, evaluations = _run_jobs(backend, count, sleep_seconds, GENERATIONS)
    efficiency = f"{evaluations * sleep_seconds / (cpus * seconds):.1%}"
    print_table(
        ["nodes", "logical CPUs", "cells", "sleep per cell", "wall time", "efficiency"],
        [
            [
                NODE_COUNT,
                cpus,
                count,
                f"{evaluations * sleep_seconds / count:.1f} s",
                f"{seconds:.1f} s",
                efficiency,
            ]
        ],
    )


def measure_one_search(options: argparse.Namespace, scratch_directory: Path) -> None:
    """Time the search in `options` on 1 and 2 workers, writing under `scratch_directory`."""
    seconds = []
    for workers in (1, 2):
        arguments = f"{options.search} --workers {workers} --out {scratch_directory}/one{workers}"
        seconds.append(run_process([*COMMAND, "search", *arguments.split()]).seconds)
    row = *(f"{duration:.1f} s" for duration in seconds), f"{seconds[0] / seconds[1]:.2f}"
    print_table(["1 worker", "2 workers", f"speed-up of `search {options.search}`"], [row])


def measure_replay(options: argparse.Namespace, scratch_directory: Path) -> None:
    """Replay the search in `options` as sleeps on its cluster; `scratch_directory` is unused."""
    source, rows = options.search.split()[0], []
    serial_jobs, jobs = record_run(source, 1), record_run(source, options.cpus)
    with _open_simulated_cluster(options.cpus) as backend:

        def time_replay(time_scale: float) -> float:
            started = time.perf_counter()
            list(backend.run([replace(job, time_scale=time_scale) for job in jobs], start_all=True))
            return time.perf_counter() - started

        time_replay(0)  # the driver imports the search
        for scale in options.time_scales:
            seconds = statistics.median(time_replay(scale) for _ in range(3))
            work = scale * sum(job.count_seconds() for job in serial_jobs)
            ratios = f"{work / seconds:.1f}", f"{work / seconds / options.cpus:.0%}"
            rows.append([scale, f"{work:.0f} s", f"{seconds:.1f} s", *ratios])
    print_table(["time scale", "work", f"on {options.cpus} CPUs", "speed-up", "efficiency"], rows)


def measure_costs(options: argparse.Namespace, scratch_directory: Path) -> None:
    """Print the drivers' CPU time for the job count in `options`; `scratch_directory` is unused."""
    count, long_generations = 50 * options.cells_per_cpu, 21
    with LocalCluster(2) as cluster, open_backend("ray", cluster.address) as backend:

        def measure_cpu_per_job(generations: int) -> list[float]:
            groups = [[psutil.Process()], cluster.list_processes("ray::Driver")]
            before = [sum(sum(process.cpu_times()[:2]) for process in group) for group in groups]
            _run_jobs(backend, count, 0, generations)
            after = [sum(sum(process.cpu_times()[:2]) for process in group) for group in groups]
            return [(end - start) / count for start, end in zip(before, after, strict=True)]

        _run_jobs(backend, 20, 0, 2)
        (entry_point_seconds, short_seconds), (_, long_seconds) = (
            measure_cpu_per_job(1),
            measure_cpu_per_job(long_generations),
        )
    generation_seconds = (long_seconds - short_seconds) / (long_generations - 1)
    job_seconds = short_seconds - generation_seconds
    print_table(
        ["CPU time of", "for", "ms"],
        [
            [
                "a driver actor",
                "a generation in one task, with its checkpoint",
                f"{generation_seconds * 1e3:.2f}",
            ],
            ["a driver actor", "a cell, beyond its generations", f"{job_seconds * 1e3:.2f}"],
            ["the entry point", "a cell", f"{entry_point_seconds * 1e3:.2f}"],
        ],
    )
    print_table(
        ["a cell's CPU time", "generations", "CPUs kept busy by one driver", "by the entry point"],
        [
            [
                f"{work_seconds} s",
                generations,
                f"{work_seconds / (job_seconds + generations * generation_seconds):,.0f}",
                f"{work_seconds / entry_point_seconds:,.0f}",
            ]
            for work_seconds, generations in itertools.product((0.2, 2, 20), (GENERATIONS, 30))
        ],
    )


def measure_node_join(options: argparse.Namespace, scratch_directory: Path) -> None:
    """Add a node during a search in `scratch_directory`; `options` is unused."""
    log, joined_node_ids = scratch_directory / "evaluations", []
    with LocalCluster(2) as cluster, open_backend("ray", cluster.address) as backend:
        join_thread = threading.Thread(
            target=lambda: wait_for(log.exists) and joined_node_ids.append(cluster.add_node(2))
        )
        join_thread.start()
        list(backend.run([SleepingSearch(scratch_directory / "joining", 0.2, 16, log=log)]))
        join_thread.join()
    nodes = Counter(
        "joined mid-run" if node_id in joined_node_ids else "first"
        for node_id in log.read_text().split()
    )
    print_table(["node", "evaluations of one search"], nodes.items())
    assert len(nodes) == 2, "the new node got no work"


def main() -> None:
    """Run the sections named on the command line."""
    sections = {
        "speedup": measure_speedup,
        "efficiency": measure_efficiency,
        "search": measure_one_search,
        "replay": measure_replay,
        "costs": measure_costs,
        "joining": measure_node_join,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(sections))
    parser.add_argument("--suite", default="keel100 --methods joint --seeds 2")
    parser.add_argument("--search", default="keel:abalone-17_vs_7-8-9-10 --budget 8")
    # As for larger tables. At 1, the few real cores limit how fast Ray starts the tasks.
    parser.add_argument("--time-scales", type=float, nargs="+", default=[1, 10, 30])
    parser.add_argument("--backends", nargs="+", default=["ray"])
    parser.add_argument("--cpus", type=int, default=64)
    parser.add_argument("--cells-per-cpu", type=int, default=8)
    options = parser.parse_args()
    scratch_directory = enter_sandbox()
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[2])  # workers import `tests.support`
    run_process([sys.executable, "-m", "smoteopt_ray.distributed.warm"])
    for name in options.sections:
        sections[name](options, scratch_directory)


if __name__ == "__main__":
    main()

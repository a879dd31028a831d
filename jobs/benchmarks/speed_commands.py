"""The command line as whole processes: against peers, as a Ray job, and on first use."""

import json
import os
import sys
import time
import uuid

from sklearn.datasets import make_classification

from jobs.benchmarks.tables import TABLES, generate_table
from jobs.benchmarks.timing import Comparison, run_process
from smoteopt_ray.data.readers.frames import create_dataset
from smoteopt_ray.data.writing import create_typed_table, write_tables
from tests.commands import COMMAND
from tests.support.local_cluster import LocalCluster, wait_for

INLINE, RAY = ("--backend", "inline"), ("--backend", "ray")
PEER_FAMILIES = {"categorical": "LightGBM", "tall": "LightGBM"}  # SVC for the other tables
TIMEOUT_FACTOR, MIN_TIMEOUT = 2, 30  # the peer's, in multiples of our time and in seconds


def write_dataset(data, path):
    """Write the data set `data` to `path`, and return `path`."""
    write_tables(str(path), [create_typed_table(data.schema, data.values, data.y)])
    return path


def run_command(scratch_directory, command, *arguments, **options):
    """Run `command` with `arguments` into a new directory under `scratch_directory`.

    Returns the usage, the result and the output directory. `options` go to `run_process`.
    """
    output_directory = scratch_directory / uuid.uuid4().hex
    usage = run_process(
        [*COMMAND, command, *arguments, "--json", "--out", output_directory], **options
    )
    return usage, json.loads(usage.output), output_directory


def _time_job(cluster, *arguments):
    started = time.perf_counter()
    job_id = cluster.submit(*arguments)
    wait_for(lambda: cluster.has_ended(job_id), poll_interval=0.1)
    if cluster.jobs.get_job_status(job_id) != "SUCCEEDED":
        sys.exit(cluster.jobs.get_job_logs(job_id))
    return time.perf_counter() - started


def compare_searches(scratch_directory):
    """Yield `search` without options, on a private Ray and as a job, in `scratch_directory`."""
    rows, paths = {}, {}
    for name, create_table in TABLES.items():
        paths[name] = write_dataset(create_table(), scratch_directory / f"{name}.csv")
        usage, result, run_directory = run_command(scratch_directory, "search", paths[name])
        family = PEER_FAMILIES.get(name, "SVC")
        arguments = paths[name], run_directory / "held_out.parquet", family.lower()
        peer = run_process(
            [sys.executable, "-m", "jobs.benchmarks.peer_search", *arguments],
            timeout=max(TIMEOUT_FACTOR * usage.seconds, MIN_TIMEOUT),
        )
        remark = f"Kappa {result['held_out']['kappa']:.3f}"
        remark += f" and {float(peer.output):.3f}" if peer.output else ""
        rows[name] = Comparison(
            name, usage.seconds, f"Optuna + {family}", peer.seconds, remark, not peer.output
        )
        yield rows[name]
    for name in ("small", "medium"):
        seconds = run_command(scratch_directory, "search", paths[name], *RAY)[0].seconds
        yield rows[name]._replace(task=f"{name}, `--backend ray`", seconds=seconds, remark="")
    with LocalCluster(os.cpu_count(), store_bytes=1 << 30) as cluster:
        _time_job(cluster, "--version")
        yield Comparison("an empty Ray job", _time_job(cluster, "--version"))
        for name in ("small", "medium"):
            seconds = _time_job(cluster, "search", paths[name], "--out", scratch_directory / name)
            yield rows[name]._replace(task=f"{name}, as a Ray job", seconds=seconds, remark="")


def measure_time_limits(scratch_directory):
    """Yield the time of searches that their `--time-limit` ends, in `scratch_directory`."""
    five_classes = make_classification(
        3_000, 10, n_informative=6, n_classes=5, weights=[0.7, 0.1, 0.1, 0.05], random_state=0
    )
    for name, data, limit in (
        ("3,000 x 10, 5 classes", create_dataset(*five_classes), 2),
        ("50,000 x 20", create_dataset(*generate_table(50_000, 20, 0.05)), 60),
    ):
        path = write_dataset(data, scratch_directory / f"limit-{limit}.csv")
        options = "--budget", "unlimited", "--time-limit", limit
        usage, result, _ = run_command(scratch_directory, "search", path, *options)
        remark = f"generations: {result['generations']}"
        yield Comparison(f"{name}, a limit of {limit} s", usage.seconds, remark=remark)


def measure_compilation(scratch_directory):
    """Yield what an empty kernel cache in `scratch_directory` adds to a default search."""
    for name in ("small", "medium"):
        path = write_dataset(TABLES[name](), scratch_directory / f"{name}.csv")
        environment = os.environ | {"SMOTEOPT_CACHE": str(scratch_directory / f"{name}-kernels")}
        first, later = (
            run_command(scratch_directory, "search", path, env=environment)[0].seconds
            for _ in range(2)
        )
        yield Comparison(f"the wait for compilation, {name}", first - later)

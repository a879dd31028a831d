"""The Ray backend on a head with no CPUs, which nodes join and leave."""

import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import ray
from ray.autoscaler.v2.sdk import get_cluster_status

from smoteopt_ray.distributed.backends import open_backend
from smoteopt_ray.distributed.threads import InlineBackend
from smoteopt_ray.errors import WorkerCrashError
from tests.support.local_cluster import LocalCluster, kill, wait_for
from tests.support.sleeping_search import SleepingSearch
from tests.support.stacked_search import MANY_WORKERS, create_job, describe_result


@pytest.fixture(scope="module")
def cluster():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
        with LocalCluster(head_cpus=0) as cluster:
            yield cluster


@pytest.fixture(scope="module")
def backend(cluster):
    with open_backend("ray", cluster.address) as backend:
        yield backend


def test_job_waits_for_nodes_and_repeats_only_in_flight_tasks(cluster, backend, tmp_path):
    (log := tmp_path / "log").touch()
    search = SleepingSearch(tmp_path / "run", 0.03, generations=18, particles=4, log=log)
    results = []
    thread = threading.Thread(target=lambda: results.extend(backend.run([search])), daemon=True)
    thread.start()

    def get_demand():
        return get_cluster_status(cluster.address).resource_demands.ray_task_actor_demand

    def read_evaluations():
        return log.read_text().split()

    assert wait_for(get_demand, poll_interval=0.2)[0].bundles_by_count[0].bundle == {"CPU": 1}
    first = cluster.add_node(1)
    wait_for(lambda: len(read_evaluations()) > 12, poll_interval=0.01)
    kill(cluster.list_processes("ray::Driver"))
    wait_for(lambda: len(read_evaluations()) > 28, poll_interval=0.01)
    cluster.kill_node(cluster.nodes[0])
    second = cluster.add_node(1)
    thread.join(180)
    ((_, distinct_count),) = results
    assert set(read_evaluations()) == {first, second}
    assert distinct_count <= len(read_evaluations()) <= distinct_count + 2 * search.particles


def test_overlapping_generations_survive_a_lost_worker(cluster, backend, tmp_path):
    if not cluster.nodes:
        cluster.add_node(1)
    job, results = create_job(tmp_path), []

    def run_with_high_parallelism(workers):
        return job(
            SimpleNamespace(parallelism=MANY_WORKERS, map=workers.map, report=workers.report)
        )

    jobs = [run_with_high_parallelism]
    thread = threading.Thread(target=lambda: results.extend(backend.run(jobs)), daemon=True)
    thread.start()
    wait_for(lambda: list(tmp_path.glob("*.parquet")), poll_interval=0.01)
    kill(wait_for(lambda: cluster.list_processes("ray::smoteopt_task"), poll_interval=0.001))
    thread.join(180)
    [(_, expected)], [(_, actual)] = InlineBackend(1).run([create_job()]), results
    assert describe_result(actual) == describe_result(expected)


@pytest.mark.parametrize(
    ("task_bytes", "is_declared"), [(1 << 20, False), (300 << 20, True), (1 << 50, True)]
)
def test_tasks_on_large_tables_declare_memory_that_a_node_has(
    cluster, backend, task_bytes, is_declared
):
    if not cluster.nodes:
        cluster.add_node(1)
        wait_for(lambda: backend._refresh_cluster_resources() or backend._max_task_bytes)

    def get_assigned_memory(task_context):
        return ray.get_runtime_context().get_assigned_resources().get("memory", 0)

    task_context = SimpleNamespace(task_bytes=task_bytes)
    ((_, tasks),) = backend.run(
        [lambda workers: workers.map(get_assigned_memory, task_context, [()])]
    )
    max_memory = max(
        n["Resources"]["memory"] for n in ray.nodes() if "CPU" in n["Resources"] and n["Alive"]
    )
    assert tasks[0].value == (min(task_bytes, max_memory) if is_declared else 0)


def test_task_killed_for_memory_fails_after_bounded_retries(cluster, backend, caplog):
    for node in list(cluster.nodes):
        cluster.kill_node(node)
    cluster.add_node(1, is_low_on_memory=True)
    try:
        with pytest.raises(WorkerCrashError, match="Out of memory: Ray killed a task 4 times"):
            list(backend.run([lambda workers: workers.map(time.sleep, 60, [()])]))
    finally:
        cluster.kill_node(cluster.nodes[0])
    assert "low on memory. Retrying" in caplog.text

"""A real head and worker nodes on this machine, for tests and benchmarks.

Call `isolate_ray` first. Only processes that were started here are ever killed.
"""

import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self
from unittest.mock import patch

import psutil

from tests.commands import COMMAND
from tests.support.ray_isolation import isolate_ray

RAY = [sys.executable, "-m", "ray.scripts.scripts"]
OBJECT_STORE_BYTES = 100 << 20
# Any machine is above this threshold, so the memory monitor kills although no memory is consumed.
LOW_MEMORY_ENVIRONMENT = {
    "RAY_memory_usage_threshold": "0.0001",
    "RAY_min_memory_free_bytes": "-1",
    "RAY_memory_monitor_refresh_ms": "50",
}
# By default Ray takes 15 s or more to declare a node dead, and 10 s to export a metric.
_SHORT_INTERVALS = {
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "200",
    "RAY_metrics_report_interval_ms": "1000",
}


def enter_sandbox() -> Path:
    """Re-execute this benchmark in new mount and network namespaces, with loopback only.

    Returns a scratch directory on a tmpfs, which is removed when the benchmark ends.
    """
    if "SMOTEOPT_SANDBOX" not in os.environ:
        user_options = ["--map-root-user"] if os.geteuid() else []
        with tempfile.TemporaryDirectory(prefix="sb") as directory:
            command = [
                "unshare",
                *user_options,
                "--mount",
                "--net",
                sys.executable,
                *sys.orig_argv[1:],
            ]
            status = subprocess.call(command, env={**os.environ, "SMOTEOPT_SANDBOX": directory})
        sys.exit(status)
    scratch_directory = Path(os.environ["SMOTEOPT_SANDBOX"])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    mount_memory(scratch_directory, "4g")
    isolate_ray(scratch_directory)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    return scratch_directory


def mount_memory(directory: Path, size: str) -> None:
    """Mount a tmpfs of `size`, such as "64m", on `directory`."""
    directory.mkdir(exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", directory], check=True)


def wait_for(
    condition: Callable[[], Any], timeout: float = 180, poll_interval: float = 0.05
) -> Any:
    """Call `condition` until its result is true, and return that result.

    It is polled every `poll_interval` seconds. TimeoutError is raised after `timeout` seconds.
    """
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {timeout} s for {condition.__qualname__}.")
        time.sleep(poll_interval)
    return result


def find_free_ports(count: int) -> list[int]:
    """Return `count` distinct loopback ports that are currently unused."""
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in sockets]


def list_process_trees(root_pids: Iterable[int]) -> list[psutil.Process]:
    """Return the processes `root_pids` and all their descendants."""
    processes = []
    for root in root_pids:
        with suppress(psutil.NoSuchProcess):
            processes += [process := psutil.Process(root), *process.children(recursive=True)]
    return processes


def kill(processes: Iterable[psutil.Process]) -> None:
    """Send SIGKILL to those `processes` that still exist."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


class LocalCluster:
    """A head with `head_cpus` and `store_bytes` of object store, and a node per `node_cpus`.

    `has_short_intervals` lets tests observe faults sooner, at a cost in every process's CPU time.
    """

    def __init__(
        self,
        head_cpus: int,
        node_cpus: Sequence[int] = (),
        store_bytes: int = OBJECT_STORE_BYTES,
        has_short_intervals: bool = True,
    ) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="ray"))  # short, for Ray's socket names
        self.nodes: list[Any] = []
        port, dashboard_port, self.metrics_port, agent_port, client_port = find_free_ports(5)
        self.address, self.url = f"127.0.0.1:{port}", f"http://127.0.0.1:{dashboard_port}"
        options = {
            "port": port,
            "dashboard-port": dashboard_port,
            "metrics-export-port": self.metrics_port,
            "dashboard-agent-listen-port": agent_port,
            "ray-client-server-port": client_port,
            "min-worker-port": 0,
            "max-worker-port": 0,
            "num-cpus": head_cpus,
            "object-store-memory": store_bytes,
            "temp-dir": self.directory,
        }
        log_path = self.directory / "head.log"
        intervals = _SHORT_INTERVALS if has_short_intervals else {}
        with log_path.open("w") as output:
            self._head = subprocess.Popen(
                [
                    *RAY,
                    "start",
                    "--head",
                    "--block",
                    *(f"--{name}={value}" for name, value in options.items()),
                ],
                env={**os.environ, **intervals, "PYTHONUNBUFFERED": "1"},
                stdout=output,
                stderr=output,
                cwd=self.directory,
            )
        try:
            wait_for(lambda: "--block" in log_path.read_text() or self._head.poll() is not None)
            if self._head.poll() is not None:
                raise RuntimeError(log_path.read_text())
            for cpus in node_cpus:
                self.add_node(cpus)
            from ray.job_submission import JobSubmissionClient

            self.jobs = JobSubmissionClient(self.url)
        except BaseException:
            self.close()
            raise

    def add_node(self, cpu_count: int, is_low_on_memory: bool = False) -> str:
        """Start a node with `cpu_count` CPUs, and return its ID.

        If it `is_low_on_memory`, Ray's memory monitor kills every task that it runs.
        This uses Ray's `Node` because `ray start --address` is refused on loopback.
        """
        from ray._private.node import Node
        from ray._private.parameter import RayParams

        settings = RayParams(
            gcs_address=self.address,
            num_cpus=cpu_count,
            num_gpus=0,
            object_store_memory=OBJECT_STORE_BYTES,
            min_worker_port=0,
            max_worker_port=0,
            dashboard_agent_listen_port=0,
            no_monitor=True,
            include_log_monitor=False,  # the head's reads the same directory
        )
        with patch.dict(os.environ, LOW_MEMORY_ENVIRONMENT if is_low_on_memory else {}):
            node = Node(settings, head=False, shutdown_at_exit=False, spawn_reaper=False)
        self.nodes.append(node)
        return str(self.nodes[-1].node_id)

    @staticmethod
    def _list_root_pids(nodes: Iterable[Any]) -> list[int]:
        groups = (group for node in nodes for group in node.all_processes.values())
        return [info.process.pid for group in groups for info in group]

    def kill_node(self, node: Any) -> None:
        """Kill all processes of `node`, an element of `nodes`."""
        self.nodes.remove(node)
        kill(list_process_trees(self._list_root_pids([node])))

    def count_memory_kills(self) -> int:
        """Return the number of tasks that Ray's memory monitor has killed on any node."""
        logs = self.directory.glob("session_2*/logs/raylet*.out")
        return sum(log.read_text(errors="replace").count("Selected to kill: (Task") for log in logs)

    def kill_head(self) -> None:
        """Kill all processes of the head node."""
        kill(list_process_trees([self._head.pid]))

    def list_processes(self, title: str = "") -> list[psutil.Process]:
        """Return this cluster's processes whose command line starts with `title`."""
        matches = []
        for process in list_process_trees([self._head.pid, *self._list_root_pids(self.nodes)]):
            with suppress(psutil.NoSuchProcess):
                if " ".join(process.cmdline()).startswith(title):
                    matches.append(process)
        return matches

    def submit(self, *arguments: Any) -> str:
        """Submit `smoteopt` with `arguments` as a Ray job, and return the job's ID."""
        return str(self.jobs.submit_job(entrypoint=shlex.join([*COMMAND, *map(str, arguments)])))

    def has_ended(self, job: str) -> bool:
        """Return whether the job with the ID `job` has a terminal status."""
        return bool(self.jobs.get_job_status(job).is_terminal())

    def close(self) -> None:
        """Kill the cluster's processes and delete its directory."""
        kill(self.list_processes())
        self._head.wait()
        shutil.rmtree(self.directory, ignore_errors=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

"""A job on three nodes with their own networks and disks, against the in-process result.

python -m jobs.benchmarks.three_nodes [--rows 40000]

The head has no CPUs, and it alone sees the table and the output. Workers start with no kernels.
Needs `unshare`, `nsenter` and `ip`. The nodes' network has no route out.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil

from jobs.benchmarks.timing import print_table
from smoteopt_ray.arrow_tables import create_arrow_table
from smoteopt_ray.storage import Directory
from tests.commands import COMMAND
from tests.support.fault_injection import read_run_outputs, run_inline
from tests.support.local_cluster import (
    OBJECT_STORE_BYTES,
    RAY,
    enter_sandbox,
    kill,
    list_process_trees,
    wait_for,
)

COLUMN_COUNT = 100


def run_ip(command: str, prefix: tuple[str, ...] = ()) -> None:
    """Run `ip` with the arguments in `command`, after the command `prefix`."""
    subprocess.run([*prefix, "ip", *command.split()], check=True)


class Host:
    """Network and mount namespaces for host `number`, with a private tmpfs at `disk`."""

    def __init__(self, number: int, disk: Path) -> None:
        self.address, self._link = f"10.77.0.{number}", f"host{number}"
        holder = ["unshare", "--net", "--mount", "sh", "-c", "echo; exec cat"]
        self._holder = subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._holder.stdout.readline()
        self.root_pids = [pid := self._holder.pid]
        self._nsenter = ("nsenter", f"--target={pid}", "--net", "--mount", f"--wdns={Path.cwd()}")
        self.disk = Path(f"/proc/{pid}/root{disk}")
        self.run("mount", "-t", "tmpfs", "tmpfs", str(disk))
        run_ip(f"link add {self._link} type veth peer name eth0 netns {pid}")
        run_ip(f"link set {self._link} master switch up")
        for command in (
            f"addr add {self.address}/24 dev eth0",
            "link set eth0 up",
            "link set lo up",
        ):
            run_ip(command, self._nsenter)

    def run(self, *command: str) -> None:
        """Run `command` in this host's namespaces."""
        subprocess.run([*self._nsenter, *command], check=True, stdout=sys.stderr)

    def start_ray(self, options: str) -> None:
        """Run `ray start` with `options` on this host, and wait until it is up."""
        options += (
            f" --block --node-ip-address={self.address} --object-store-memory={OBJECT_STORE_BYTES}"
        )
        with (log := self.disk / "ray.log").open("w") as output:
            command = [*self._nsenter, *RAY, "start", *options.split()]
            node = subprocess.Popen(command, stdout=output, stderr=output)
        self.root_pids.append(node.pid)
        wait_for(lambda: "--block" in log.read_text() or node.poll() is not None)
        assert node.poll() is None, log.read_text()

    @property
    def received_bytes(self) -> int:
        return int(psutil.net_io_counters(pernic=True)[self._link].bytes_sent)

    @property
    def compilations(self) -> int:
        logs = self.disk.glob("ray/session_2*/logs/worker-*.out")
        return sum(log.read_text().count("[cache] data saved") for log in logs)


def write_table(path: Path, row_count: int) -> None:
    """Write a generated table of `row_count` rows to `path`."""
    values = np.random.default_rng(0).normal(size=(COLUMN_COUNT, row_count))
    label = (values[0] + values[1] * values[2] > 2).astype(np.int64)
    columns = {f"x{index}": column for index, column in enumerate(values)} | {"label": label}
    Directory.from_location(path.parent).write_table(path.name, create_arrow_table(columns))


def main() -> None:
    """Run the job, print each worker's traffic, and exit with 1 if a check fails."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=40_000)
    row_count = parser.parse_args().rows
    scratch_directory = enter_sandbox()
    (disk := scratch_directory / "d").mkdir()
    table, output_directory = disk / "table.parquet", disk / "run"
    command = ["search", str(table)]
    write_table(table, row_count)
    expected, content = run_inline(command, scratch_directory / "alone"), table.read_bytes()
    os.environ.update(
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="1",
        SMOTEOPT_CACHE=str(disk / "kernels"),
        NUMBA_DEBUG_CACHE="1",
        PYTHONUNBUFFERED="1",
    )
    run_ip("link add switch up type bridge")
    head, *workers = hosts = [Host(number, disk) for number in (1, 2, 3)]
    try:
        (head.disk / table.name).write_bytes(content)
        head.start_ray(f"--head --num-cpus=0 --temp-dir={disk}/ray")
        for worker in workers:
            worker.start_ray(f"--address={head.address}:6379 --num-cpus=2")
        submit = [*RAY, "job", "submit", "--address=http://127.0.0.1:8265", "--"]
        head.run(*submit, *COMMAND, *command, "--out", str(output_directory))
        is_identical = (
            read_run_outputs(Directory.from_location(head.disk / output_directory.name)) == expected
        )
        rows = [
            (
                host.address,
                (host.disk / table.name).exists() or (host.disk / output_directory.name).exists(),
                f"{host.received_bytes / 1e6:.1f}",
                len(list(host.disk.glob("kernels/*/*.nbc"))),
                host.compilations,
            )
            for host in workers
        ]
    finally:
        kill(list_process_trees(pid for host in hosts for pid in host.root_pids))
    print_table(["worker", "sees table or output", "MB received", "kernels", "compilations"], rows)
    megabytes = row_count * COLUMN_COUNT * 8 / 1e6
    print(f"The table has {megabytes:.1f} MB. Identical result: {is_identical}.")
    is_isolated = all(
        not sees_files and 0 < kernel_count == compilation_count
        for _, sees_files, _, kernel_count, compilation_count in rows
    )
    sys.exit(not (is_identical and is_isolated))


if __name__ == "__main__":
    main()

"""One search under `ray job submit`, the faults to inject into it, and its result."""

import json
import os
import random
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from smoteopt_ray.persistence.run_directory import get_checkpoint_directory
from smoteopt_ray.search.checkpoints import Checkpoints
from smoteopt_ray.storage import Directory
from tests.commands import COMMAND
from tests.support.local_cluster import LocalCluster, kill, wait_for
from tests.support.local_s3 import LocalS3

SEARCH_NAMES = ("final", "fold-1")
OUTAGE_SECONDS = 2.5  # for SMOTEOPT_OUTAGE_SECONDS, to shorten a long outage


def create_search_arguments(generations: int) -> list[str]:
    """Return the arguments of a small search with this number of `generations`."""
    budget = f"--particles 6 --generations {generations}"
    return f"search keel:glass1 --preset joint --assess holdout {budget}".split()


def create_default_preset_arguments(budget: int) -> list[str]:
    """Return the arguments of a small search with the default preset and this `budget`."""
    return f"search keel:glass1 --assess holdout --budget {budget}".split()


def read_run_outputs(directory: Directory) -> dict[str, Any]:
    """Return the reproducible contents of the run in `directory`."""
    result = directory.read_json("result.json")
    del result["timing"], result["environment"]
    files = ("model.npz", "history.parquet", "held_out.parquet")
    return {**result, **{name: directory.read(name) for name in files}}


def run_inline(command: list[str], output_directory: Path | str) -> dict[str, Any]:
    """Run `command` on the inline backend into `output_directory`; return its outputs."""
    arguments = [*COMMAND, *command, "--backend", "inline", "--out", str(output_directory)]
    subprocess.run(arguments, check=True, capture_output=True)
    return read_run_outputs(Directory.from_location(output_directory))


class FaultInjector:
    """Submits `command` to `cluster`, writing to `output_directory`, and injects faults.

    Each fault method returns whether it was injected, and recovers only as a user would have to.
    `rng` chooses the processes, files and durations.
    """

    def __init__(
        self,
        cluster: LocalCluster,
        command: list[str],
        output_directory: Directory,
        rng: random.Random,
    ) -> None:
        self.cluster, self.output_directory, self._command, self._rng = (
            cluster,
            output_directory,
            command,
            rng,
        )
        # Recomputing a saved generation would change its measured duration.
        self._saved_durations: dict[tuple[str, int], float] = {}
        self._submit()

    def _submit(self) -> None:
        self.job = self.cluster.submit(*self._command, "--out", self.output_directory)

    def _wait_for_exit(self) -> str:
        wait_for(self.has_ended, 300, poll_interval=0.1)
        return str(self.cluster.jobs.get_job_status(self.job))

    def _get_logs(self) -> str:
        return str(self.cluster.jobs.get_job_logs(self.job))

    def _resubmit(self, message: str = "") -> bool:
        if self._wait_for_exit() == "SUCCEEDED":  # it ended before the fault had an effect
            return False
        assert message in self._get_logs(), self._get_logs()
        assert "Traceback" not in self._get_logs(), self._get_logs()
        self._submit()
        return True

    def has_ended(self) -> bool:
        """Return whether the current job has a terminal status."""
        return self.cluster.has_ended(self.job)

    def _find_latest_checkpoints(self) -> dict[str, str]:
        file_names = {
            search_name: get_checkpoint_directory(self.output_directory, search_name).list_names()
            for search_name in SEARCH_NAMES
        }
        return {search_name: names[-1] for search_name, names in file_names.items() if names}

    def wait_for_progress(self) -> None:
        """Wait until a new checkpoint is written or the job ends."""
        before = self._find_latest_checkpoints().items()
        wait_for(
            lambda: self._find_latest_checkpoints().items() - before or self.has_ended(),
            poll_interval=0.1,
        )

    def record_saved_durations(self) -> None:
        """Record the duration of each search's latest saved generation."""
        for search_name, name in self._find_latest_checkpoints().items():
            with suppress(OSError, ValueError):  # just merged, or truncated by a fault
                table = get_checkpoint_directory(self.output_directory, search_name).read_table(
                    name
                )
                details = json.loads(table["details"][-1].as_py())
                self._saved_durations.setdefault(
                    (search_name, details["summary"]["generation"]), details["seconds"]
                )

    def finish(self) -> tuple[dict[str, Any], int]:
        """Wait for success; return the outputs and the count of recomputed saved generations."""
        assert self._wait_for_exit() == "SUCCEEDED", self._get_logs()
        identity = self.output_directory.read_json("run.json")["identity"]
        durations = {
            (search_name, index): generation.seconds
            for search_name in SEARCH_NAMES
            for checkpoints in [
                Checkpoints(
                    get_checkpoint_directory(self.output_directory, search_name),
                    identity | {"part": search_name},
                )
            ]
            for index, generation in enumerate(checkpoints.load()[0])
        }
        assert self._saved_durations, "no checkpoint was seen before a fault"
        return read_run_outputs(self.output_directory), sum(
            durations[key] != duration for key, duration in self._saved_durations.items()
        )

    def _kill_process(self, title: str) -> bool:
        processes = wait_for(
            lambda: self.cluster.list_processes(title) or self.has_ended(), poll_interval=0.01
        )
        if processes is not True:
            kill([self._rng.choice(processes)])
        return processes is not True

    def kill_worker(self) -> bool:
        """Kill one worker that is running a task."""
        return self._kill_process("ray::smoteopt_task")

    def kill_worker_for_memory(self) -> bool:
        """Add a node that is low on memory until Ray's memory monitor kills a task on it."""
        previous_count = self.cluster.count_memory_kills()
        self.cluster.add_node(1, is_low_on_memory=True)
        wait_for(lambda: self.cluster.count_memory_kills() > previous_count or self.has_ended())
        self.cluster.kill_node(self.cluster.nodes[-1])
        return self.cluster.count_memory_kills() > previous_count

    def kill_driver_actor(self) -> bool:
        """Kill one driver actor."""
        return self._kill_process("ray::Driver")

    def kill_node(self) -> bool:
        """Kill one worker node and start another."""
        self.cluster.kill_node(self._rng.choice(self.cluster.nodes))
        self.cluster.add_node(1)  # as an autoscaler would
        return True

    def kill_entry_point(self) -> bool:
        """Kill the job's entry point and resubmit."""
        return self._kill_process(" ".join(COMMAND)) and self._resubmit()

    def kill_head(self) -> bool:
        """Kill the head node, start a new cluster and resubmit."""
        self.cluster.kill_head()
        self.cluster.close()
        self.cluster = LocalCluster(1, [1] * len(self.cluster.nodes))
        self._submit()
        return True

    def stop_job(self) -> bool:
        """Stop the job as `ray job stop` does, and resubmit."""
        self.cluster.jobs.stop_job(self.job)
        return self._resubmit()

    def truncate_checkpoint(self) -> bool:
        """Stop the job, truncate a latest checkpoint and resubmit."""
        wait_for(self._find_latest_checkpoints)
        self.cluster.jobs.stop_job(self.job)
        if self._wait_for_exit() == "SUCCEEDED":
            return False
        wait_for(lambda: not self.cluster.list_processes("ray::Driver"))
        search_name, name = self._rng.choice(sorted(self._find_latest_checkpoints().items()))
        directory = get_checkpoint_directory(self.output_directory, search_name)
        content = directory.read(name)
        directory.write(name, content[: int(self._rng.random() * len(content))])
        self._saved_durations.pop((search_name, int(Path(name).stem.rpartition("-")[2])), None)
        self._submit()
        return True

    def inject_short_outage(self, server: LocalS3) -> bool:
        """Stop `server` for less than the retry timeout."""
        server.stop()
        time.sleep(self._rng.uniform(0.2, 1.0))
        server.start()
        self.wait_for_progress()  # or several in a row would make a long one
        return True

    def inject_long_outage(self, server: LocalS3) -> bool:
        """Stop `server` until the job fails, and resubmit."""
        return self._inject_until_failure(server.stop, server.start, "Storage failed")

    def inject_full_disk(self, disk: Path) -> bool:
        """Fill `disk`, the run's small file system, until the job fails, and resubmit."""

        def fill_disk() -> None:
            with (disk / "filler").open("wb", buffering=0) as filler:
                while not self.has_ended():  # merging checkpoints frees space again
                    with suppress(OSError):
                        os.write(filler.fileno(), bytes(1 << 26))
                    time.sleep(0.1)

        return self._inject_until_failure(
            fill_disk, lambda: (disk / "filler").unlink(), "No space left"
        )

    def _inject_until_failure(
        self, inject: Callable[[], None], repair: Callable[[], None], message: str
    ) -> bool:
        inject()
        self._wait_for_exit()
        repair()
        return self._resubmit(message)

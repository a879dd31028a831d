"""Time per generation and memory along one long search, and the time to resume it after SIGKILL.

python -m jobs.benchmarks.long_search [--generations 5000]
"""

import argparse
import subprocess
import tempfile
import time
from contextlib import suppress

import psutil

from jobs.benchmarks.timing import print_table
from smoteopt_ray.persistence.run_directory import FINAL, get_checkpoint_directory
from smoteopt_ray.search.checkpoints import read_latest_summary
from smoteopt_ray.storage import Directory
from tests.commands import COMMAND
from tests.support.local_cluster import enter_sandbox, kill, list_process_trees, wait_for

STAGE_COUNT = 5


class SearchProcess:
    """A search of `generations` on `backend`, in a subprocess that writes `output_directory`."""

    def __init__(self, output_directory: Directory, backend: str, generations: int) -> None:
        self._checkpoint_directory = get_checkpoint_directory(output_directory, FINAL)
        # Random candidates never repeat and cost the same throughout, unlike a converging swarm's.
        settings = f"--optimizer random --particles 8 --generations {generations} --assess none"
        command = f"search keel:glass1 --preset joint {settings} --backend {backend}"
        arguments = [*command.split(), "--out", str(output_directory)]
        self._process = subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.DEVNULL)

    def count_generations(self) -> int:
        """Return the number of saved generations."""
        return (read_latest_summary(self._checkpoint_directory) or {"generation": -1})[
            "generation"
        ] + 1

    def wait_for_generations(self, generations: int) -> tuple[int, float]:
        """Wait until `generations` are saved; return the actual count and the time."""
        wait_for(
            lambda: self.count_generations() >= generations or self._process.poll() is not None,
            1200,
            0.05,
        )
        assert self._process.poll() is None, "the search ended early"
        return self.count_generations(), time.perf_counter()

    def get_memory_megabytes(self) -> float:
        """Return the resident memory of the process that holds the search's state."""
        processes = list_process_trees([self._process.pid])
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                if "".join(process.cmdline()).startswith("ray::Driver"):
                    return process.memory_info().rss / 1e6
        return processes[0].memory_info().rss / 1e6

    def kill(self) -> None:
        """Kill the subprocess and its descendants."""
        kill(list_process_trees([self._process.pid]))
        self._process.wait()


def measure_search(output_directory: Directory, backend: str, generations: int) -> list[str]:
    """Return the table row of `generations` on `backend`, run in `output_directory`."""
    search, row = SearchProcess(output_directory, backend, 2 * generations), [backend]
    try:
        completed, previous_time = search.wait_for_generations(1)
        for stage in range(1, STAGE_COUNT + 1):
            reached, now = search.wait_for_generations(
                max(completed + 1, generations * stage // STAGE_COUNT)
            )
            generation_ms = (now - previous_time) / (reached - completed) * 1e3
            row.append(f"{generation_ms:.1f} ms, {search.get_memory_megabytes():.0f} MB")
            completed, previous_time = reached, now
        search.kill()
        completed, started = search.count_generations(), time.perf_counter()
        search = SearchProcess(output_directory, backend, 2 * generations)
        return [*row, f"{search.wait_for_generations(completed + 1)[1] - started:.1f} s"]
    finally:
        search.kill()


def main() -> None:
    """Measure both backends and print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--generations", type=int, default=5000)
    generations = parser.parse_args().generations
    enter_sandbox()
    with tempfile.TemporaryDirectory() as directory:
        rows = [
            measure_search(Directory.from_location(directory) / name, name, generations)
            for name in ("ray", "inline")
        ]
    stages = [f"to {generations * stage // STAGE_COUNT:,}" for stage in range(1, STAGE_COUNT + 1)]
    print_table(["backend", *stages, "from restart to the next checkpoint"], rows)


if __name__ == "__main__":
    main()

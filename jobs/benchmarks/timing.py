"""Time and memory measurement, and table output, for all benchmarks."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

import psutil

_BLAS_VARIABLES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def reset_blas_environment():
    """Re-execute without the variables that restrict the peers' OpenBLAS to an older CPU."""
    if any(name in os.environ for name in _BLAS_VARIABLES):
        environment = {
            name: value for name, value in os.environ.items() if name not in _BLAS_VARIABLES
        }
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)


def print_table(header, rows):
    """Print `header` and `rows` as a Markdown table."""
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    print(flush=True)


class Comparison(NamedTuple):
    """One row of the speed table: our `seconds` for `task`, and those of a `peer` if it has one."""

    task: str
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None
    remark: str = ""
    is_bound: bool = False  # the peer was stopped at `peer_seconds`

    def format_cells(self):
        """Return the row's cells, with the ratio of the peer's time to ours."""
        ratio = f"{self.peer_seconds / self.seconds:.1f}" if self.peer_seconds else ""
        ratio = f"over {ratio}" if self.is_bound else ratio
        ours = f"{self.seconds:.3g} s" if self.seconds >= 0.1 else f"{1000 * self.seconds:.3g} ms"
        return [self.task, ours, self.peer, ratio, self.remark]


def time_calls(function, budget_seconds=1.0):
    """Call `function` for `budget_seconds`; return the median duration and all results.

    The first call is a warm-up, unless it exceeds five times the budget.
    """
    times, results = [], []
    while sum(times) < budget_seconds or (len(times) < 2 and times[0] < 5 * budget_seconds):
        started = time.perf_counter()
        results.append(function())
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:] or times), results


class ProcessUsage(NamedTuple):
    """A finished process's wall time, peak memory, stdout (`output`) and stderr (`errors`)."""

    seconds: float
    peak_bytes: int
    output: str
    errors: str


def _get_tree_memory(pid):
    total = 0
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += process.memory_full_info().pss
    return total


def _poll_peak_memory(process):
    peak, poll_interval = 0, 0.02
    while process.returncode is None:
        peak = max(peak, _get_tree_memory(process.pid))
        time.sleep(poll_interval := min(1.1 * poll_interval, 0.2))
    return peak


def run_process(command, measure_memory=False, timeout=None, **options):
    """Run `command` with the `Popen` `options`, and return its `ProcessUsage`.

    With `measure_memory`, the summed proportional set size of its tree is polled (Linux only).
    After `timeout` seconds the tree is killed, and `output` is None.
    """
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors, **options)
        with ThreadPoolExecutor(1) as executor:  # the clock must not wait for the next sample
            peak = executor.submit(_poll_peak_memory, process) if measure_memory else None
            try:
                process.wait(timeout)
            except subprocess.TimeoutExpired:
                root = psutil.Process(process.pid)
                for member in (*root.children(recursive=True), root):
                    member.kill()
                process.wait()
                return ProcessUsage(timeout, 0, None, "")
            seconds = time.perf_counter() - started
        for stream in (output, errors):
            stream.seek(0)
        if process.returncode:
            sys.exit(f"{command} ended with status {process.returncode}:\n{errors.read()}")
        return ProcessUsage(seconds, peak.result() if peak else 0, output.read(), errors.read())

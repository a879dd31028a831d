"""Backends, signals and time limits do not change a run's result. Ray and the signals are real."""

import ipaddress
import os
import shutil
import signal
import uuid
from contextlib import suppress

import numpy as np
import pandas as pd
import psutil
import pytest

from tests.commands import (
    invoke_cli,
    invoke_cli_json,
    run_cli,
    run_cli_json,
    start_cli,
    strip_timing,
    wait_until,
)

FIRST_STAGE = ("search", "keel:glass6", "--generations", 5, "--particles", 5)
SEARCH = (*FIRST_STAGE, "--budget", 5)  # 9 generations in each of 6 searches
RAY, INLINE = ("--backend", "ray"), ("--backend", "inline")


@pytest.fixture(scope="module")
def reference_directory(tmp_path_factory):
    """The output directory of an uninterrupted run on one inline worker."""
    output_directory = tmp_path_factory.mktemp("undisturbed")
    run_cli_json(*SEARCH, "--backend", "inline", "--workers", 1, "--out", output_directory)
    return output_directory


def assert_same_run(output_directory, reference_directory):
    """Assert that the runs in `output_directory` and `reference_directory` are identical."""
    results = [
        invoke_cli_json("resume", directory, cwd=directory)
        for directory in (output_directory, reference_directory)
    ]
    assert strip_timing(results[0]) == strip_timing(results[1])
    for name in ("history.parquet", "held_out.parquet"):
        pd.testing.assert_frame_equal(
            *(
                pd.read_parquet(directory / name)
                for directory in (output_directory, reference_directory)
            )
        )
    with (
        np.load(output_directory / "model.npz") as actual,
        np.load(reference_directory / "model.npz") as expected,
    ):
        assert {name: array.tobytes() for name, array in actual.items()} == {
            name: array.tobytes() for name, array in expected.items()
        }


def get_checkpoint_times(output_directory):
    """Return the modification time of each checkpoint in `output_directory`, by path."""
    return {
        path: path.stat().st_mtime_ns for path in output_directory.glob("checkpoints/*/*.parquet")
    }


def list_tagged_processes(tag):
    """Return the live processes whose TEST_PROCESS_TAG is `tag`."""
    processes = psutil.process_iter(["environ", "status"])
    return [
        process
        for process in processes
        if (process.info["environ"] or {}).get("TEST_PROCESS_TAG") == tag
        and process.info["status"] != psutil.STATUS_ZOMBIE
    ]


@pytest.mark.parametrize(("backend", "workers"), [("ray", 2), ("inline", 48)])  # 48 overlap stages
def test_a_killed_extension_gives_the_result_of_the_larger_budget_and_leaks_no_process(
    backend, workers, reference_directory, tmp_path
):
    tag = uuid.uuid4().hex
    environment = {**os.environ, "TEST_PROCESS_TAG": tag}
    execution = "--backend", backend, "--workers", workers
    invoke_cli(*FIRST_STAGE, "--out", tmp_path, cwd=tmp_path)
    first_model = (tmp_path / "model.npz").read_bytes()
    process = start_cli("resume", tmp_path, "--budget", 5, *execution, env=environment)
    wait_until(lambda: len(get_checkpoint_times(tmp_path)) >= 38, process)
    assert len(list_tagged_processes(tag)) > (3 if backend == "ray" else 0)
    process.kill()
    process.communicate()
    wait_until(lambda: not list_tagged_processes(tag), timeout=5)
    assert invoke_cli_json("status", tmp_path, cwd=tmp_path)["status"] == "stopped"
    assert (tmp_path / "model.npz").read_bytes() == first_model
    before = get_checkpoint_times(tmp_path)
    run_cli("resume", tmp_path, *execution, env=environment)
    wait_until(lambda: not list_tagged_processes(tag), timeout=5)
    assert before.items() < get_checkpoint_times(tmp_path).items()
    assert_same_run(tmp_path, reference_directory)


@pytest.mark.parametrize(
    ("backend", "stop_signal", "status"),
    [("inline", signal.SIGTERM, 143), ("ray", signal.SIGINT, 130)],
)
def test_a_signal_stops_the_run_resumably(
    backend, stop_signal, status, reference_directory, tmp_path
):
    process = start_cli(*SEARCH, "--backend", backend, "--out", tmp_path, start_new_session=True)
    wait_until(lambda: len(get_checkpoint_times(tmp_path)) >= 12, process)
    os.killpg(process.pid, stop_signal)  # as a terminal does
    stderr = process.communicate(timeout=30)[1]
    assert process.returncode == status
    assert "smoteopt resume" in stderr
    assert "Traceback" not in stderr
    invoke_cli("report", tmp_path, cwd=tmp_path)
    assert "no held-out score yet" in (tmp_path / "report.html").read_text()
    invoke_cli(*SEARCH, "--backend", "inline", "--out", tmp_path, cwd=tmp_path)
    assert_same_run(tmp_path, reference_directory)


def test_a_time_limit_gives_a_shorter_search_that_resumes_to_the_full_one(
    reference_directory, tmp_path
):
    short = invoke_cli_json(*SEARCH, "--time-limit", 0, "--out", tmp_path, *INLINE, cwd=tmp_path)
    assert short["status"] == "cut_short"
    assert "time limit" in short["verdict"]
    assert short["held_out"]["kappa"] > 0.5
    history = pd.read_parquet(tmp_path / "history.parquet")
    assert history.groupby("search").generation.max().tolist() == [0] * 6
    invoke_cli("resume", tmp_path, *INLINE, cwd=tmp_path)
    assert_same_run(tmp_path, reference_directory)


def test_searches_are_truncated_to_the_fewest_completed_generations(reference_directory, tmp_path):
    shutil.copytree(reference_directory, tmp_path, dirs_exist_ok=True)
    (tmp_path / "result.json").unlink()
    for path in sorted(tmp_path.glob("checkpoints/fold-2/*"))[7:]:
        path.unlink()
    invoke_cli("resume", tmp_path, *INLINE, "--time-limit", 0, cwd=tmp_path)
    history = pd.read_parquet(tmp_path / "history.parquet")
    assert history.groupby("search").generation.max().tolist() == [6] * 6


AUDIT_HOOK_SOURCE = """
import sys
def reject_non_loopback(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo"):
        address = arguments if event == "socket.getaddrinfo" else arguments[1]
        if isinstance(address, tuple):
            with open({log!r}, "a") as log:
                print(address[0], file=log)
            if address[0] not in ("127.0.0.1", "::1", "localhost"):
                raise OSError("the test allows loopback only")
sys.addaudithook(reject_non_loopback)
open({log!r}, "a").close()
"""


def test_embedded_ray_uses_only_loopback_by_default(tmp_path):
    """Runs without `isolate_ray`; an audit hook rejects a non-loopback address before its use."""
    log, tag = tmp_path / "addresses", uuid.uuid4().hex
    (tmp_path / "sitecustomize.py").write_text(AUDIT_HOOK_SOURCE.format(log=str(log)))
    environment = {k: v for k, v in os.environ.items() if not k.startswith("RAY_")}
    environment |= {"HOME": str(tmp_path), "PYTHONPATH": str(tmp_path), "TEST_PROCESS_TAG": tag}
    process = start_cli(
        *SEARCH, *RAY, "--generations", 9999, "--out", tmp_path / "run", env=environment
    )
    try:
        wait_until(lambda: len(get_checkpoint_times(tmp_path / "run")) >= 12, process)
        connections = []
        for child in list_tagged_processes(tag):
            with suppress(psutil.NoSuchProcess):  # Ray ends spare workers at any time
                connections += child.net_connections("inet")
    finally:
        process.terminate()
    process.communicate(timeout=30)
    assert process.returncode == 143
    assert any(connection.status == psutil.CONN_LISTEN for connection in connections)
    for connection in connections:
        assert ipaddress.ip_address(connection.laddr.ip.removeprefix("::ffff:")).is_loopback, (
            connection
        )
    assert set(log.read_text().split()) <= {"127.0.0.1", "::1", "localhost"}
    wait_until(lambda: not list_tagged_processes(tag), timeout=5)

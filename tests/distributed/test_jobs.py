"""Ray Jobs on a real head, which all tests of this file share."""

import os
import random
import re
import subprocess
import sysconfig
import urllib.request
import venv
from pathlib import Path

import pytest
import yaml

from smoteopt_ray.storage import Directory
from tests.commands import COMMAND as SMOTEOPT
from tests.commands import run_cli
from tests.support.fault_injection import (
    FaultInjector,
    create_search_arguments,
    read_run_outputs,
    run_inline,
)
from tests.support.local_cluster import RAY, LocalCluster, wait_for

ROOT = Path(__file__).parents[2]
COMMAND = create_search_arguments(generations=70)  # enough for checkpoints to be merged


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(head_cpus=2) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return run_inline(COMMAND, tmp_path_factory.mktemp("inline"))


def test_package_is_uploaded_through_the_runtime_environment(cluster, expected, tmp_path):
    # A Python with the dependencies alone. It replaces the `pip` step, which needs an index.
    venv.create(bare_venv := tmp_path / "bare", symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": bare_venv}))
    (packages / "dependencies.pth").write_text(str(Path(yaml.__file__).parents[1]))
    python = str(bare_venv / "bin" / "python")
    import_check = subprocess.run([python, "-I", "-c", "import smoteopt_ray"], capture_output=True)
    assert b"ModuleNotFoundError" in import_check.stderr
    environment = yaml.safe_load((ROOT / "jobs/runtime-env.yaml").read_text())
    del environment["pip"]
    (tmp_path / "env.yaml").write_text(yaml.safe_dump(environment | {"py_executable": python}))

    submit = [*RAY, "job", "submit", "--address", cluster.url, "--submission-id", "uploaded"]
    job = [python, *SMOTEOPT[1:], *COMMAND, "--out", tmp_path / "run"]
    command = [*submit, "--runtime-env", tmp_path / "env.yaml", "--", *job]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert process.returncode == 0, process.stdout + process.stderr
    assert read_run_outputs(Directory.from_location(tmp_path / "run")) == expected
    log = cluster.jobs.get_job_logs("uploaded")
    assert re.search(r"\d+% done", log)
    assert not re.search("[\r\x1b]|Compiling", log)  # the kernels are found under a new path too


def test_job_recovers_from_faults_without_repeating_saved_generations(cluster, expected, tmp_path):
    injector = FaultInjector(cluster, COMMAND, Directory.from_location(tmp_path), random.Random(0))
    for inject_fault in (
        injector.kill_worker,
        injector.kill_driver_actor,
        injector.kill_entry_point,
        injector.truncate_checkpoint,
    ):
        injector.wait_for_progress()
        injector.record_saved_durations()
        if inject_fault == injector.truncate_checkpoint:  # begins with `ray job stop`
            stopped_job = injector.job
        assert inject_fault()
    assert injector.finish() == (expected, 0)
    assert f"smoteopt resume {tmp_path}" in cluster.jobs.get_job_logs(stopped_job)


def test_running_job_exports_gauges_and_rejects_a_second_writer(cluster, tmp_path):
    command = [*create_search_arguments(generations=5_000), "--out", tmp_path]
    job = cluster.submit(*command)

    def read_gauges():
        job_id = cluster.jobs.get_job_info(job).job_id
        token = {"Authorization": f"Bearer {os.environ['RAY_AUTH_TOKEN']}"}
        request = urllib.request.Request(f"http://127.0.0.1:{cluster.metrics_port}", headers=token)
        with urllib.request.urlopen(request) as response:
            pattern = rf'^ray_smoteopt_(\w+){{.*job_id="{job_id}".*}} (\S+)'
            values = dict(re.findall(pattern, response.read().decode(), re.MULTILINE))
        return len(values) == 2 and float(values["progress"]) and values

    try:
        gauges = wait_for(read_gauges, poll_interval=0.3)
        second_writer = run_cli(*command, "--backend", "inline", status=2)
    finally:
        cluster.jobs.stop_job(job)
    assert 0 < float(gauges["progress"]) < 1
    assert 0 < float(gauges["best_score"]) <= 1
    assert "Another process is working" in second_writer.stderr


@pytest.mark.parametrize("output_arguments", [[], ["--out", "relative"]])
def test_job_rejects_a_temporary_output_directory(cluster, output_arguments):
    job = cluster.submit(*COMMAND, *output_arguments)
    wait_for(lambda: cluster.has_ended(job))
    assert cluster.jobs.get_job_info(job).driver_exit_code == 2
    assert "working directory is thrown away" in cluster.jobs.get_job_logs(job)

import errno
import shlex
import subprocess
from pathlib import Path

import pytest

from smoteopt_ray.distributed.threads import InlineBackend
from smoteopt_ray.optimizers.sapso import Swarm
from smoteopt_ray.search.checkpoints import Checkpoints
from smoteopt_ray.storage import Directory
from tests.commands import COMMAND
from tests.support.fault_injection import create_search_arguments, read_run_outputs, run_inline
from tests.support.sleeping_search import SleepingSearch

MOUNT_NAMESPACE = ["unshare", "--map-root-user", "--mount"]


def test_a_full_disk_stops_a_run_and_it_resumes(tmp_path):
    if subprocess.run(shlex.join([*MOUNT_NAMESPACE, "true"]), shell=True).returncode:
        pytest.skip("a small disk needs a mount namespace")
    command = create_search_arguments(generations=10)
    search = shlex.join([*COMMAND, *command, "--backend", "inline", "--out", "disk/run"])
    script = f"""mkdir disk && mount -t tmpfs -o size=40k tmpfs disk
        {search}; echo status $?; ls disk/run/checkpoints/*
        mount -o remount,size=50m disk && {search} && cp -r disk/run resumed"""
    process = subprocess.run(
        [*MOUNT_NAMESPACE, "sh", "-c", script],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    assert "status 1\n" in process.stdout
    assert "generation-000001" in process.stdout
    assert "No space left" in process.stderr
    assert "Traceback" not in process.stderr
    assert read_run_outputs(Directory.from_location(tmp_path / "resumed")) == run_inline(
        command, tmp_path / "inline"
    )


def test_transient_network_mount_error_is_retried(tmp_path, monkeypatch):
    errors, write = [OSError(errno.ESTALE, "Stale file handle")], Path.write_bytes

    def write_or_fail(path, content):
        if errors:
            raise errors.pop()
        write(path, content)

    monkeypatch.setattr(Path, "write_bytes", write_or_fail)
    Directory.from_location(tmp_path).write("file", b"content")
    assert not errors
    assert (tmp_path / "file").read_bytes() == b"content"


def run_search(directory, generations):
    list(InlineBackend(1).run([SleepingSearch(directory, 0, generations, particles=2)]))


def test_corrupt_merged_checkpoint_preserves_earlier_generations(tmp_path):
    run_search(tmp_path, 135)
    (tmp_path / "generation-000064-000127.parquet").write_bytes(b"PAR1")
    generations, state = Checkpoints(Directory.from_location(tmp_path), {}).load(Swarm)
    assert (len(generations), state.generation) == (64, 63)


def test_two_writers_may_merge_at_different_generations(tmp_path):
    run_search(tmp_path / "a", 135)
    run_search(tmp_path / "b", 65)
    second_writer = Checkpoints(Directory.from_location(tmp_path / "b"), {})
    generations, state = Checkpoints(Directory.from_location(tmp_path / "a"), {}).load(Swarm)
    second_writer.load(Swarm)
    second_writer.save(generations[:67], state)
    (tmp_path / "b/generation-000000-000064.parquet").rename(
        tmp_path / "a/generation-000000-000064.parquet"
    )
    loaded = Checkpoints(Directory.from_location(tmp_path / "a"), {}).load()[0]
    assert [generation.summary["generation"] for generation in loaded] == list(range(135))

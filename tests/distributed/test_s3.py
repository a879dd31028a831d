import itertools
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow.fs as pafs
import pytest

from smoteopt_ray import storage
from smoteopt_ray.distributed.threads import InlineBackend
from smoteopt_ray.errors import InputError, StorageError
from smoteopt_ray.persistence import run_directory
from smoteopt_ray.search.checkpoints import Checkpoints
from smoteopt_ray.storage import Directory, get_file_type
from tests.commands import run_cli, run_cli_json, start_cli
from tests.support.fault_injection import read_run_outputs, run_inline
from tests.support.local_s3 import ACCESS_KEY, BUCKET, OUTAGE, SECRET_KEY, LocalS3
from tests.support.sleeping_search import SleepingSearch


@pytest.fixture(scope="module")
def running_server():
    server = LocalS3()
    yield server
    server.stop()


@pytest.fixture(autouse=True)
def server(running_server, monkeypatch):
    for name, value in running_server.environment.items():
        monkeypatch.setenv(name, value)
    running_server.should_fail, running_server.failure = lambda request: False, OUTAGE
    storage._get_remote_filesystem.cache_clear()
    yield running_server
    storage._get_remote_filesystem.cache_clear()


@pytest.fixture
def directory(request):
    return Directory.from_location(
        f"s3://{BUCKET}/{request.node.name.replace('[', '-').rstrip(']')}"
    )


@pytest.fixture
def short_retry_timeout(monkeypatch):
    monkeypatch.setenv("SMOTEOPT_OUTAGE_SECONDS", "0.1")


def test_every_command_works_on_a_bucket_through_an_outage(
    server, directory, tmp_path, short_retry_timeout
):
    rows = np.random.default_rng(0).normal(size=(150, 2))
    table = "a,b,label\n" + "".join(f"{a},{b},{int(a + b > 1)}\n" for a, b in rows)
    (tmp_path / "table.csv").write_text(table)
    directory.write("table.csv", table.encode())
    settings = ["--particles", "4", "--generations", "4", "--assess", "holdout"]
    run = directory / "run"
    expected = run_inline(["search", str(tmp_path / "table.csv"), *settings], tmp_path / "run")

    server.should_fail = lambda request: "generation-000002" in request.path
    data, inline = directory.get_path("table.csv"), ["--backend", "inline"]
    processes = [run_cli("search", data, *settings, *inline, "--out", run, status=1)]
    assert "Storage failed" in processes[0].stderr
    server.should_fail = lambda request: False
    state = run_cli_json("status", run)
    assert max(search["generations_done"] for search in state["searches"].values()) == 2

    # Object stores have no lock, so a second writer runs, and must not change the result.
    second = start_cli("resume", run, *inline)
    processes.append(run_cli("resume", run, *inline))
    assert second.wait(120) == 0, second.stderr.read()
    assert read_run_outputs(run) == expected

    run.delete("report.html")
    processes += [
        run_cli("report", run),
        run_cli("predict", run, data, "--out", directory.get_path("p.csv")),
    ]
    assert b"<html" in run.read("report.html")
    assert len(directory.read("p.csv").splitlines()) == 151
    contents = list(read_files(directory))
    for content in contents + [(process.stdout + process.stderr).encode() for process in processes]:
        assert ACCESS_KEY.encode() not in content
        assert SECRET_KEY.encode() not in content


def read_files(directory):
    for name in directory.list_names():
        if get_file_type(directory.get_path(name)) == "file":
            yield directory.read(name)
        else:
            yield from read_files(directory / name)


def test_write_is_retried_during_a_short_outage(server, directory):
    server.stop()
    threading.Timer(0.3, server.start).start()
    directory.write("file", b"content")
    assert directory.read("file") == b"content"


@pytest.mark.parametrize(
    "operation", [Directory.exists, Directory.read, lambda directory, _: directory.list_names()]
)
def test_an_outage_is_not_a_missing_file(server, directory, short_retry_timeout, operation):
    server.should_fail = lambda request: True
    with pytest.raises(StorageError):
        operation(directory, "file")


def test_an_outage_is_not_a_corrupt_checkpoint(server, directory, short_retry_timeout):
    list(InlineBackend(1).run([SleepingSearch(directory.location, 0, generations=3)]))
    server.should_fail = lambda request: request.method == "GET" and "generation-" in request.path
    with pytest.raises(StorageError):
        Checkpoints(directory, {}).load(object)
    assert len(directory.list_names()) == 3


def test_permanent_errors_are_not_retried(directory, monkeypatch):
    started = time.monotonic()
    with pytest.raises(StorageError, match="Create the bucket"):
        Directory.from_location("s3://absent/run").write("file", b"")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "wrong")
    storage._get_remote_filesystem.cache_clear()
    for operation in (
        Directory.exists,
        Directory.read,
        lambda directory, name: directory.write(name, b""),
    ):
        with pytest.raises(StorageError, match="Check AWS_ACCESS_KEY_ID"):
            operation(directory, "file")
    assert time.monotonic() - started < storage.OUTAGE_SECONDS / 2


@pytest.mark.parametrize(
    ("status", "code", "remedy"),
    [
        (400, "ExpiredToken", "Renew the expired credentials"),
        (400, "InvalidToken", "Correct or unset AWS_SESSION_TOKEN"),
        (403, "RequestTimeTooSkewed", "Correct this machine's clock"),
        (400, "InvalidBucketName", "Correct the bucket's name"),
    ],
)
def test_a_rejected_request_fails_at_once_with_its_cause(server, directory, status, code, remedy):
    requests = []
    server.should_fail, server.failure = lambda request: not requests.append(1), (status, code)
    for operation in (
        directory.exists,  # a HEAD request, whose response has no error code
        directory.read,
        directory.delete,
        lambda name: directory.write(name, b""),
        lambda name: directory.list_names(),
    ):
        requests.clear()
        with pytest.raises(StorageError, match=remedy):
            operation("file")
        assert len(requests) < 5  # retries would send dozens


def test_a_key_that_resembles_an_error_code_is_retried(server, directory):
    requests = itertools.count()
    server.should_fail = lambda request: next(requests) == 0
    directory.write("ExpiredToken", b"content")


def test_a_uri_is_percent_decoded_and_a_listed_name_is_not(server):
    directory = Directory.from_location(f"s3://{BUCKET}/my%20run")
    assert directory == Directory.from_location(f"s3://{BUCKET}/my run/")
    directory.write("5%20?.csv", b"content")
    stored = server.client.get_object(Bucket=BUCKET, Key="my run/5%20?.csv")
    assert stored["Body"].read() == b"content"
    assert [directory.read(name) for name in directory.list_names()] == [b"content"]


def claim_directory(directory, seed, before_write=lambda: None):
    """Open `directory` and write a manifest with `seed`. Return "accepted" or the error."""
    details = {"seed": seed, "version": 1, "checkpoints": {"directory": "c", "identity": {}}}
    with run_directory.open_run_directory(directory, "test", lambda stored: None) as previous:
        before_write()
        try:
            run_directory.write_manifest(
                directory, "test", {}, previous=previous, obsolete_files=["result.json"], **details
            )
        except InputError as error:
            return str(error)
    return "accepted"


@pytest.mark.parametrize("seeds", [(0, 1), (0, 0)], ids=["different", "same"])
def test_simultaneous_writers_are_both_accepted_only_with_the_same_settings(directory, seeds):
    barrier = threading.Barrier(2, timeout=60)
    with ThreadPoolExecutor(2) as pool:
        outcomes = list(pool.map(lambda s: claim_directory(directory, s, barrier.wait), seeds))
    accepted = [seed for seed, text in zip(seeds, outcomes, strict=True) if text == "accepted"]
    assert len(accepted) == 2 if seeds == (0, 0) else len(accepted) < 2
    assert directory.list_names() == ["run.json"] * bool(accepted)
    assert all(run_directory.read_manifest(directory)["seed"] == seed for seed in accepted)


def test_a_writer_that_found_the_directory_empty_does_not_replace_a_later_manifest(directory):
    outcome = claim_directory(directory, 0, before_write=lambda: claim_directory(directory, 1))
    assert "Another process is writing other settings" in outcome
    assert run_directory.read_manifest(directory)["seed"] == 1


def test_only_an_accepted_writer_deletes_obsolete_files(directory):
    def finish_other_run():
        claim_directory(directory, 1)
        directory.write("result.json", b"{}")

    assert claim_directory(directory, 0, before_write=finish_other_run) != "accepted"
    assert directory.exists("result.json")
    assert claim_directory(directory, 2) == "accepted"
    assert not directory.exists("result.json")


def test_a_dead_writers_claim_refuses_other_settings_but_not_its_own(
    server, directory, short_retry_timeout
):
    server.should_fail = lambda request: (
        request.method == "DELETE" or (request.method == "PUT" and "run.json" in request.path)
    )
    with pytest.raises(StorageError):
        claim_directory(directory, 0)
    server.should_fail = lambda request: False
    [claim] = directory.list_names()
    assert f"delete {directory.get_path(claim)}" in claim_directory(directory, 1)
    assert claim_directory(directory, 0) == "accepted"


@pytest.mark.parametrize(
    ("size", "failing_index"), [(100, 0), *((11 << 20, index) for index in range(4))]
)
def test_a_failed_upload_leaves_the_old_object(server, directory, monkeypatch, size, failing_index):
    directory.write("file", b"old")
    monkeypatch.setenv("SMOTEOPT_OUTAGE_SECONDS", "0")
    requests = itertools.count()  # of a large upload: its start, two parts and its end
    server.should_fail = lambda request: next(requests) == failing_index
    with pytest.raises(StorageError), storage.stage_file(directory.get_path("file")) as staged:
        staged.write_bytes(bytes(size))
    server.should_fail = lambda request: False
    assert directory.read("file") == b"old"


def test_ctrl_c_during_an_upload_commits_no_empty_object(server, directory, request):
    # A process that a shell starts in the background inherits an ignored SIGINT.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous_handler))

    def send_interrupt(http_request):
        if "uploads" in http_request.args:
            os.kill(os.getpid(), signal.SIGINT)

    server.should_fail, content = send_interrupt, bytes(6 << 20)
    with pytest.raises(KeyboardInterrupt):
        directory.write("file", content)
    for thread in threading.enumerate():
        if thread.name.startswith("smoteopt-upload"):
            thread.join()
    assert len(directory.read("file")) == len(content)


def test_with_an_endpoint_no_region_is_looked_up(directory, monkeypatch):
    monkeypatch.delenv("AWS_REGION")
    monkeypatch.setattr(pafs, "resolve_s3_region", pytest.fail)
    assert directory.list_names() == []


@pytest.mark.parametrize(
    "uri", ["key:hidden@bucket/run", "key:hid/den@bucket", "bucket?key=hidden"]
)
def test_credentials_in_a_uri_are_refused_and_not_shown(uri):
    with pytest.raises(InputError, match="must not hold credentials") as error:
        Directory.from_location(f"s3://{uri}")
    assert "hid" not in str(error.value)

"""Connect to a Ray cluster, or start an embedded one on this machine."""

import logging
import os
import secrets
import signal
import socket
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import ray

from smoteopt_ray.distributed import ray_private
from smoteopt_ray.distributed.process_cleanup import terminate_children_on_exit
from smoteopt_ray.distributed.threads import count_available_cores
from smoteopt_ray.errors import InputError, RunError

# A socket path has at most 103 bytes on macOS and 107 on Linux. Ray appends up to 68.
MAX_TEMP_DIRECTORY_BYTES = 35
_SHORT_TEMP_DIRECTORIES = ("/tmp", "/var/tmp", "/dev/shm")


@contextmanager
def _patch_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set `variables`. On exit, restore the whole environment, which `ray.init` also modifies."""
    original = os.environ.copy()
    try:
        os.environ.update(variables)
        yield
    finally:
        os.environ.clear()
        os.environ.update(original)


def _require_reachable(address: str) -> None:
    """Raise InputError if `address` is unreachable, where Ray would retry for minutes."""
    if "://" in address:
        raise InputError(
            f"{address} is not the address of a Ray head. Give HOST:6379 or 'auto' on a node of "
            "the cluster; from elsewhere, run the command through `ray job submit`."
        )
    if address != "auto":
        host, _, port = address.rpartition(":")
        try:
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        except (OSError, ValueError, OverflowError) as error:
            raise InputError(
                f"No Ray head answers at {address} ({error}). Give its HOST:PORT, or omit "
                "the address and RAY_ADDRESS to use this machine."
            ) from None


def _init_ray(**options: Any) -> None:
    """Call `ray.init`, and restore the program's SIGTERM handler, which Ray replaces."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)
    except (OSError, ray.exceptions.RayError, RuntimeError) as error:
        raise RunError(f"Ray did not start: {error} (The inline backend needs no Ray.)") from None
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _ensure_auth_token() -> None:
    """Set RAY_AUTH_TOKEN if the user has no token, or Ray would write one to the home directory.

    It stays set: Ray caches it in this process, and a later cluster's processes need the same one.
    """
    if os.environ.get("RAY_AUTH_TOKEN") or os.environ.get("RAY_AUTH_TOKEN_PATH"):
        return
    with suppress(OSError, RuntimeError):  # RuntimeError: the user has no home directory
        if (Path.home() / ".ray" / "auth_token").read_bytes().strip():
            return
    os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)


def _create_embedded_environment() -> dict[str, str]:
    """Return the environment variables of an embedded cluster."""
    environment = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    if hasattr(os, "nice"):  # at Ray's default, any other program would starve the workers
        environment["RAY_worker_niceness"] = str(os.nice(0))
    if sys.platform != "win32":  # there Ray uses TCP instead of socket files
        configured = [os.environ.get(name) for name in ("RAY_TMPDIR", "TMPDIR")]
        for directory in filter(None, [*configured, *_SHORT_TEMP_DIRECTORIES]):
            path = Path(directory).absolute()
            with suppress(OSError):
                if len(bytes(path)) <= MAX_TEMP_DIRECTORY_BYTES:
                    path.mkdir(parents=True, exist_ok=True)
                    if os.access(path, os.W_OK):
                        return environment | {"RAY_TMPDIR": str(path)}
    return environment


def is_embedded(address: str | None) -> bool:
    """Return whether `address`, or else RAY_ADDRESS, selects a new cluster on this machine."""
    return (address or os.environ.get("RAY_ADDRESS") or "local") == "local"


@contextmanager
def connect_cluster(address: str | None, workers: int | None) -> Iterator[bool]:
    """Connect to `address`, or start an embedded cluster with `workers` CPUs.

    Yield whether this context owns the connection; an existing one is left open.
    """
    if ray.is_initialized():
        yield False
        return
    if not is_embedded(address):
        address = address or os.environ["RAY_ADDRESS"]
        _require_reachable(address)
        try:
            _init_ray(address=address)
            yield True
        finally:
            ray.shutdown()
        return
    _ensure_auth_token()
    options = {"num_gpus": 0, "include_dashboard": False, **ray_private.EMBEDDED_INIT_OPTIONS}
    with (
        terminate_children_on_exit() as process_tag,
        _patch_environment(_create_embedded_environment()),
        ray_private.restrict_to_loopback(),
    ):
        try:
            with _patch_environment(process_tag):
                _init_ray(address="local", num_cpus=workers or count_available_cores(), **options)
            yield True
        finally:
            ray_private.kill_embedded_cluster()

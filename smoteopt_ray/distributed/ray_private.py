"""Every use of Ray's private API. pyproject.toml bounds the version; a test checks each name."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import ray
from ray._private import ray_constants
from ray._private.node import Node

EMBEDDED_INIT_OPTIONS = {"_system_config": {"enable_metrics_collection": False}}
DISABLED_CONSTANTS = ("ENABLE_RAY_CLUSTER", "RAY_ENABLE_UV_RUN_RUNTIME_ENV")
SKIPPED_NODE_METHODS = ("start_api_server", "start_monitor", "start_log_monitor")


def is_driver_process() -> bool:
    """Return whether this process is connected to Ray as a driver, rather than as a worker."""
    return ray.is_initialized() and ray.get_runtime_context().worker.mode == ray.SCRIPT_MODE


@contextmanager
def _patch_attributes(owner: Any, names: tuple[str, ...], value: Any) -> Iterator[None]:
    with ExitStack() as stack:
        for name in names:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield


@contextmanager
def restrict_to_loopback() -> Iterator[None]:
    """Make a head that starts in this context listen on loopback only, and contact no host.

    Ray's API server queries cloud metadata addresses even with usage statistics off, and has no
    option against that. An embedded cluster needs no API server, so none is started. Nor are the
    autoscaler and the log monitor, which would only slow the workers' startup.
    """
    with (
        _patch_attributes(ray_constants, DISABLED_CONSTANTS, False),
        _patch_attributes(Node, SKIPPED_NODE_METHODS, lambda *_, **__: None),
    ):
        yield


def kill_embedded_cluster() -> None:
    """Shut down immediately: there is nothing to save, and a graceful shutdown takes a second."""
    kill = Node.kill_all_processes
    with _patch_attributes(Node, ("kill_all_processes",), lambda n, **_: kill(n, False, False)):
        ray.shutdown()

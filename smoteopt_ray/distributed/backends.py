"""Backend selection. Ray is imported only if it is selected."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from smoteopt_ray.distributed.threads import InlineBackend
from smoteopt_ray.errors import InputError
from smoteopt_ray.search.workers import Backend

MAX_WORKERS = 10_000


def is_inside_ray_job() -> bool:
    """Return whether Ray Jobs started this process."""
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def _is_ray_driver() -> bool:
    """Return False in a Ray task, where nested tasks could deadlock on its CPU."""
    if not sys.modules.get("ray"):
        return False
    from smoteopt_ray.distributed.ray_private import is_driver_process

    return is_driver_process()


def validate_backend_options(name: str | None, address: str | None, workers: int | None) -> None:
    """Raise InputError if the backend's `name`, `address` or number of `workers` is invalid."""
    if name not in (None, "auto", "ray", "inline"):
        raise InputError(f"There is no backend '{name}'. Choose auto, ray or inline.")
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"There must be from 1 to {MAX_WORKERS:,} workers, not {workers}.")
    if name == "inline" and address:
        raise InputError("An address is for Ray. Omit it, or choose the ray backend.")


@contextmanager
def open_backend(
    name: str | None = None, address: str | None = None, workers: int | None = None
) -> Iterator[Backend]:
    """Yield the backend `name`, 'ray' or 'inline', with at most `workers` concurrent tasks.

    With 'auto' or None, it is Ray only if Ray is already connected or there is an `address`.
    """
    validate_backend_options(name, address, workers)
    if name == "inline" or not (name == "ray" or address or _is_ray_driver()):
        yield InlineBackend(workers)
        return
    from smoteopt_ray.distributed.cluster import connect_cluster, is_embedded
    from smoteopt_ray.distributed.ray_backend import RayBackend

    with connect_cluster(address, workers) as owns_connection:
        backend = RayBackend(None if owns_connection and is_embedded(address) else workers)
        try:
            yield backend
        finally:
            if (
                not owns_connection
            ):  # otherwise the actors exit with the connection, without warnings
                backend.close()

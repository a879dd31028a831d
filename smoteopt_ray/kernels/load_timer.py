"""The time that each thread has spent loading kernels, which reported timings exclude."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_load_time = threading.local()


def get_load_time() -> tuple[float, float]:
    """Return this thread's total load time, as wall and CPU seconds."""
    return getattr(_load_time, "seconds", (0.0, 0.0))


@contextmanager
def measure_load_time() -> Iterator[None]:
    """Add the duration of the context to this thread's load time."""
    wall, cpu = get_load_time()
    wall, cpu = wall - time.perf_counter(), cpu - time.thread_time()
    try:
        yield
    finally:
        _load_time.seconds = wall + time.perf_counter(), cpu + time.thread_time()

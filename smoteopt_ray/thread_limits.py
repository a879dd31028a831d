"""Limit numerical libraries to one thread, so that sums round identically on every backend."""

import sys
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController


@lru_cache(maxsize=1)
def _get_controller(module_count: int) -> ThreadpoolController:
    """Cached by `module_count`: the scan takes milliseconds, and only an import adds a library."""
    return ThreadpoolController()


def limit_blas_threads() -> AbstractContextManager[Any]:
    """Limit BLAS to one thread in the whole process, from this call until the context exits."""
    return _get_controller(len(sys.modules)).limit(limits=1, user_api="blas")


def limit_native_threads() -> AbstractContextManager[Any]:
    """Also limit OpenMP, whose limit is per thread. For use inside `limit_blas_threads`."""
    controller = _get_controller(len(sys.modules))
    controller.limit(limits=1, user_api="blas")  # not undone, as another thread may be computing
    return controller.limit(limits=1, user_api="openmp")

"""Kernel compilation: on first use, once per machine, into a cache keyed by the source.

numba's cache misses edits to a callee in another file, and depends on the source's path, which is
new for every uploaded working directory. Its index already separates CPU models.

This is the only module that uses numba's private API.
"""

import hashlib
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from filelock import FileLock
from numba import types
from numba.core import caching, cgutils, codegen, config
from numba.extending import overload

from smoteopt_ray.kernels.load_timer import measure_load_time

# Without numba's runtime a kernel cannot allocate, and passes arrays without counting references.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_FIRST_SEARCH_KERNELS = "build_tree", "fit_boosted_network"
# One child process for each group of modules. The network's take as long as the others together.
_PRECOMPILED_MODULES = "network smote", "forest neighbors boosted_trees metrics perceptron"
_PRECOMPILER_VARIABLE = "SMOTEOPT_IS_PRECOMPILER"
_load_lock = threading.RLock()
_thread_state = threading.local()
MAX_CACHED_SCRATCH_SIZE = 1 << 24  # in float32 elements
FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
get_or_insert_function = cgutils.get_or_insert_function  # for simd.py, like FEATURES


def input_array(dtype: Any, dimensions: int = 1) -> Any:
    """Return the type of a contiguous input array of `dtype` with `dimensions` axes.

    It is read-only, so that arrays from Ray's object store need no second specialization.
    """
    return types.Array(dtype, dimensions, "C", readonly=True)


def output_array(dtype: Any, dimensions: int = 1) -> Any:
    """Return the type of a contiguous writable array of `dtype` with `dimensions` axes."""
    return types.Array(dtype, dimensions, "C")


@cache
def get_cache_directory() -> Path:
    """Return the directory of compiled kernels for this source and numba version."""
    digest = hashlib.sha256(numba.__version__.encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    cache_home = os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser()
    root = os.environ.get("SMOTEOPT_CACHE") or Path(cache_home, "smoteopt")
    directory = Path(root, digest.hexdigest()[:16])
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError:  # with a read-only cache directory, each process compiles for itself
        (directory := Path(tempfile.mkdtemp(prefix="smoteopt-kernels-"), directory.name)).mkdir()
    return directory


class _CacheLocator(caching.UserWideCacheLocator):
    def get_cache_path(self) -> str:
        return str(get_cache_directory())

    def get_source_stamp(self) -> str:
        return get_cache_directory().name


class _CacheImpl(caching.CompileResultCacheImpl):
    _locator_classes = (_CacheLocator,)


class _KernelCache(caching.FunctionCache):
    _impl_class = _CacheImpl

    def load_overload(self, signature: Any, context: Any) -> Any:
        # The base class first imports all of numba's typing rules, which only compiling needs.
        with self._guard_against_spurious_io_errors():
            if loaded := self._load_overload(signature, context):
                return loaded
        _announce_compilation()
        if self._py_func.__name__ in _FIRST_SEARCH_KERNELS and (os.process_cpu_count() or 1) > 1:
            _start_precompilers()
        return None


@cache  # it keeps the pipes open, whose ends stop the children
def _start_precompilers() -> list[subprocess.Popen[Any]]:
    if _PRECOMPILER_VARIABLE in os.environ:
        return []
    command = sys.executable, "-m", "smoteopt_ray.kernels.precompile"
    environment = os.environ | {
        "SMOTEOPT_CACHE": str(get_cache_directory().parent),
        "PYTHONPATH": os.pathsep.join(sys.path),
        _PRECOMPILER_VARIABLE: "1",
    }
    start = partial(subprocess.Popen, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)
    return [start([*command, *names.split()], env=environment) for names in _PRECOMPILED_MODULES]


@cache
def _announce_compilation() -> None:
    print("Compiling kernels for this machine. Later runs skip this.", file=sys.stderr, flush=True)


@contextmanager
def _verify_cache_files(name: str) -> Iterator[None]:
    """Delete the kernel's files unless they match their checksum, and record it afterwards.

    numba would run damaged machine code.
    """
    directory = get_cache_directory()

    def compute_checksum() -> bytes:
        paths = sorted(directory.glob(f"*.{name}-*.nb[ic]"))
        return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).digest()

    record = directory / f"{name}.sha256"
    if not (record.exists() and record.read_bytes() == compute_checksum()):
        for path in (record, *directory.glob(f"*.{name}-*.nb[ic]")):
            path.unlink(missing_ok=True)
    yield
    with suppress(OSError):  # on a full disk, the next process compiles again
        if not record.exists() or record.read_bytes() != compute_checksum():
            record.write_bytes(compute_checksum())


class Kernel:
    """A `function` that is compiled on first use, for the argument types in `signature`."""

    def __init__(self, function: Callable[..., Any], signature: tuple[Any, ...]) -> None:
        self._function, self._signature = function, signature
        self._compiled: Any = None
        self.__doc__ = function.__doc__

    def load(self, timeout: float = -1) -> Any:
        """Return the dispatcher, which is read from the cache or compiled.

        Raises TimeoutError if another process holds its lock for `timeout` seconds; -1 is no limit.
        """
        # The file lock lets one worker compile while the others wait and then read its result.
        lock = FileLock(get_cache_directory() / f"{self._function.__name__}.lock", timeout)
        with measure_load_time(), lock, _load_lock:
            if self._compiled is None:
                dispatcher = numba.njit(**_OPTIONS)(self._function)
                dispatcher._cache = _KernelCache(self._function)
                with _verify_cache_files(self._function.__name__):
                    dispatcher.compile(self._signature)
                dispatcher.disable_compile()
                self._compiled = dispatcher
        return self._compiled

    def __call__(self, *arguments: Any) -> Any:
        return (self._compiled or self.load())(*arguments)


def jit_kernel(*signature: Any) -> Callable[[Callable[..., Any]], Kernel]:
    """Return a decorator that creates a `Kernel` with the argument types in `signature`."""
    return lambda function: Kernel(function, signature)


def jit_internal(function: Callable[..., Any]) -> Any:
    """Compile a `function` that only kernels call."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def jit_inline(function: Callable[..., Any]) -> Any:
    """Compile a `function` that is inlined, because passing tuples of arrays is expensive."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


def jit_overload(operator: Callable[..., Any]) -> Any:
    """Return a decorator that registers an implementation of `operator` for use in kernels."""
    return overload(operator, jit_options={"_nrt": False}, strict=False)


def get_scratch_buffer(size: int) -> np.ndarray:
    """Return this thread's uninitialized, cache-line-aligned buffer of at least `size` floats."""
    cached: np.ndarray | None = getattr(_thread_state, "scratch", None)
    if cached is not None and len(cached) >= size:
        return cached
    raw = np.empty(size + size // 4 + 16, np.float32)
    aligned = raw[-raw.ctypes.data % 64 // 4 :]
    if size <= MAX_CACHED_SCRATCH_SIZE:
        _thread_state.scratch = aligned
    return aligned

"""The lock that a process holds while it writes to a run's directory."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from smoteopt_ray.errors import InputError, StorageError
from smoteopt_ray.storage import Directory

LOCK_FILE = ".lock"
_LOCKING_UNSUPPORTED_ERRNOS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)


def _create_lock(directory: Directory) -> Any:
    from filelock import FileLock

    # The fallback is a marker file, which outlives a writer that dies.
    return FileLock(directory.get_path(LOCK_FILE), timeout=0, fallback_to_soft=False)


@contextmanager
def acquire_write_lock(directory: Directory, option_name: str) -> Iterator[None]:
    """Hold the lock of `directory`, which errors name as `option_name`.

    The operating system releases the lock of a process that dies.
    Object stores and some file systems have no locks. There, `replace_manifest` refuses a second
    writer with other settings, and one with the same settings writes the same whole files.
    """
    if directory.is_remote:
        yield
        return
    from filelock import Timeout

    lock = _create_lock(directory)
    try:
        lock.acquire(timeout=0.5)  # `is_locked` holds it briefly
    except Timeout:
        raise InputError(
            f"Another process is working on {directory}. Wait for it or stop it; "
            "`smoteopt status` shows its progress."
        ) from None
    except OSError as error:
        if error.errno not in _LOCKING_UNSUPPORTED_ERRNOS:
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            message = f"Cannot write to {directory}: {error}. Choose another {option_name}."
            raise (StorageError if is_full else InputError)(message) from None
    try:
        yield
    finally:
        lock.release()


def is_locked(directory: Directory) -> bool | None:
    """Return whether a process is writing to `directory`, or None if that cannot be determined."""
    if directory.is_remote:
        return None
    if not directory.exists(LOCK_FILE):
        return False
    from filelock import Timeout

    try:
        with _create_lock(directory):
            return False
    except Timeout:
        return True
    except OSError:
        return None

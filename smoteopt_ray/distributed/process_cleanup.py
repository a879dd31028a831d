"""Kills an embedded cluster's processes when the program that started them exits or is killed.

Ray terminates its children, but a worker that is still starting outlives a SIGKILL by a minute.
This file is also the watchdog process, so it imports only the standard library.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PROCESS_TAG_VARIABLE = "SMOTEOPT_PRIVATE_RAY"


@contextmanager
def terminate_children_on_exit() -> Iterator[dict[str, str]]:
    """Yield environment variables. Every process that inherits them is killed on exit."""
    token = os.urandom(16).hex()
    command = [sys.executable, "-I", "-S", __file__, token]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as watchdog:
        try:
            # Without SPT_NOENV, setting a process's title overwrites its tag.
            yield {PROCESS_TAG_VARIABLE: token, "SPT_NOENV": "1"}
        finally:
            with suppress(OSError):  # a forked child may hold the pipe open, so write to it
                watchdog.communicate(b"\n")


def _kill_tagged_processes(token: str) -> bool:
    has_killed = False
    for environment in Path("/proc").glob("[0-9]*/environ"):  # Linux; elsewhere there are none
        with suppress(OSError):
            if f"{PROCESS_TAG_VARIABLE}={token}".encode() in environment.read_bytes():
                os.kill(int(environment.parent.name), signal.SIGKILL)
                has_killed = True
    return has_killed


if __name__ == "__main__":
    sys.stdin.buffer.read(1)  # returns when the parent writes or exits
    for _ in range(100):  # a process may have forked during the scan
        if not _kill_tagged_processes(sys.argv[1]):
            break

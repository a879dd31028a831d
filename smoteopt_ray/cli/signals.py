"""The handling of SIGINT and SIGTERM, and the start time from which time limits count."""

import os
import time
from contextlib import suppress
from types import FrameType

from smoteopt_ray.errors import format_resume_command

START_TIME = time.time()
received_signals: list[int] = []
_resume_hints: list[str] = []


def mark_resumable(location: str) -> None:
    """Name `location` in the hint that is printed when a signal arrives."""
    _resume_hints[:] = [f" Continue with: {format_resume_command(location)}"]


def check_stopped() -> None:
    """Raise KeyboardInterrupt again after a signal, in case the compiler swallowed the first."""
    if received_signals:
        raise KeyboardInterrupt


def handle_signal(number: int, frame: FrameType | None) -> None:
    """Interrupt the command on the signal `number`. `frame` is unused."""
    if received_signals:  # every write is atomic, so a second signal can exit immediately
        os._exit(128 + number)
    received_signals.append(number)
    # Printed before any cleanup, because `ray job stop` allows three seconds.
    message = f"{os.linesep * os.isatty(2)}Stopping.{''.join(_resume_hints)}\n"
    with suppress(OSError):
        os.write(2, message.encode(errors="replace"))
    raise KeyboardInterrupt  # the only exception that Ray's blocking calls propagate

"""The entry point: signal handlers, messages instead of tracebacks, and the exit status."""

import logging
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

from smoteopt_ray.cli.signals import handle_signal, received_signals
from smoteopt_ray.cli.terminal import print_message
from smoteopt_ray.errors import InputError, RunError


def main() -> NoReturn:
    """Run the command in `sys.argv`, and exit."""
    # The workers provide the parallelism. BLAS threads would only spin, and slow the start-up.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A worker thread waits this long for the GIL after each kernel, and most take under 1 ms.
    sys.setswitchinterval(1e-4)
    logging.getLogger("smoteopt").addHandler(handler := logging.StreamHandler())
    handler.setFormatter(logging.Formatter("Warning: %(message)s"))
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle_signal)
    status = 1
    try:
        from smoteopt_ray.cli.app import app  # slow, so after the signal handlers are installed

        app(prog_name="smoteopt")  # always raises
    except SystemExit as error:
        if error.code == signal.SIGTERM:  # from Ray's handler, which is active while Ray starts
            received_signals.append(signal.SIGTERM)
        status = error.code if isinstance(error.code, int) else int(error.code is not None)
    except (InputError, RunError) as error:
        print_message(f"Error: {error}", error=True)
        status = 2 if isinstance(error, InputError) else 1
    except MemoryError:
        message = "Error: Out of memory. Progress is saved; repeat with fewer --workers."
        print_message(message, error=True)
    except BaseException:
        if not received_signals:
            sys.excepthook(*sys.exc_info())
    if received_signals and status:
        status = 128 + received_signals[0]
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):  # a closed pipe
            stream.flush()
    os._exit(status)  # threads may still be inside a kernel, and module teardown is slow

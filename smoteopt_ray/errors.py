"""The failures that a user can act on. The command line prints them without a traceback."""

import difflib
import shlex
from collections.abc import Iterable


class InputError(ValueError):
    """Bad data or usage. The message names the cause and the remedy. Exit status 2."""


class RunError(RuntimeError):
    """The request was valid, but could not be completed. Exit status 1."""


class StorageError(RunError):
    """Storage stayed unreachable or is full. What was written before is intact."""


class WorkerCrashError(RunError):
    """A task crashed its worker process on every attempt."""


def make_unknown_name_error(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """Return the error for a `name` of some `kind` that is none of `choices`."""
    choices = list(choices)
    matches = difflib.get_close_matches(name.lower(), choices)
    hint = f" Did you mean {' or '.join(matches)}?" if matches else ""
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}.")


def format_resume_command(location: object) -> str:
    """Return the command that resumes the run or suite at `location`, quoted for a shell."""
    return shlex.join(["smoteopt", "resume", str(location)])

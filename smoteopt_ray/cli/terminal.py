"""Output: a progress bar on a terminal, plain lines elsewhere. Control characters are escaped."""

import json
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

from smoteopt_ray.cli.signals import check_stopped

LINE_INTERVAL_SECONDS = 5.0
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def _escape_control_characters(text: str) -> str:
    return _CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text)


def print_message(text: str = "", error: bool = False) -> None:
    """Print `text` to standard output, or to standard error if `error` is true."""
    stream = sys.stderr if error else sys.stdout
    encoding = stream.encoding or "utf-8"
    encoded = _escape_control_characters(text).encode(encoding, "backslashreplace")
    print(encoded.decode(encoding), file=stream)


def print_json(content: Any) -> None:
    """Print `content` as indented JSON."""
    print(json.dumps(content, indent=2))


def print_notes(notes: Sequence[str]) -> None:
    """Print each of `notes` on a line."""
    for note in notes:
        print_message(f"Note: {note}")


def print_table(rows: Sequence[Sequence[Any]], text_columns: Sequence[int] = (0,)) -> None:
    """Print `rows`, header first. The `text_columns` are aligned left, and the others right."""
    cells = [[_escape_control_characters(format_value(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    specs = [f"{'<' if i in text_columns else '>'}{width}" for i, width in enumerate(widths)]
    for row in cells:
        print_message("  ".join(map(format, row, specs, strict=True)).rstrip())


def format_value(value: Any) -> str:
    """Return `value` as a table cell: a float with three decimals, and None as a dash."""
    return "-" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)


@contextmanager
def track_progress() -> Iterator[Callable[[float, str], None]]:
    """Yield a callback that takes the completed fraction and a message, and displays them.

    Meanwhile, standard output is redirected to standard error.
    """
    # The rate is measured from the first report of progress, because resumed work takes no time.
    start_time = start_fraction = 0.0
    open_display = _open_progress_bar if sys.stderr.isatty() else _open_progress_lines
    with redirect_stdout(sys.stderr), open_display() as show_progress:

        def report_progress(fraction: float, message: str) -> None:
            nonlocal start_time, start_fraction
            check_stopped()
            if not start_fraction:
                start_time, start_fraction = time.monotonic(), fraction
            if fraction > start_fraction:
                total_seconds = (time.monotonic() - start_time) / (fraction - start_fraction)
                minutes, seconds = divmod(round(total_seconds * (1 - fraction)), 60)
                message += f", about {minutes // 60}:{minutes % 60:02}:{seconds:02} left"
            show_progress(fraction, message)

        yield report_progress


@contextmanager
def _open_progress_bar() -> Iterator[Callable[[float, str], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = BarColumn(24), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("starting", total=1.0)
        yield lambda fraction, message: bar.update(task, completed=fraction, description=message)


@contextmanager
def _open_progress_lines() -> Iterator[Callable[[float, str], None]]:
    last_time, last_fraction = -LINE_INTERVAL_SECONDS, 0.0

    def print_progress(fraction: float, message: str) -> None:
        nonlocal last_time, last_fraction
        is_due = time.monotonic() - last_time >= LINE_INTERVAL_SECONDS
        if fraction >= last_fraction + 0.1 or (fraction > last_fraction and is_due):
            last_time, last_fraction = time.monotonic(), fraction
            print_message(f"{fraction:4.0%} done, {message}", error=True)

    yield print_progress


def format_backend(environment: Mapping[str, Any]) -> str:
    """Return a line that names the backend in a result's `environment`."""
    name = "Ray" if environment["backend"] == "ray" else "threads"
    return f"Backend: {name}, workers: {environment['workers']}"

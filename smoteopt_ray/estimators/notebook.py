"""Progress in a Jupyter notebook."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from typing import Any

from smoteopt_ray.runs.searches import ProgressCallback

DELAY_SECONDS = 1.5  # a shorter fit shows nothing


@contextmanager
def track_notebook_progress() -> Iterator[ProgressCallback | None]:
    """Yield a callback that updates a progress bar, or None outside a notebook's kernel."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if not hasattr(shell, "kernel"):
        yield None
        return
    from IPython.display import HTML, display

    start_time, handle = time.monotonic(), None

    def show_progress(fraction: float, message: str) -> None:
        nonlocal handle
        if (seconds := time.monotonic() - start_time) >= DELAY_SECONDS:
            bar: Any = HTML(
                f'<progress value="{fraction:.3f}"></progress> {seconds:.0f} s, {escape(message)}'
            )
            handle = handle or display(bar, display_id=True)
            handle.update(bar)

    try:
        yield show_progress
    finally:
        if handle:
            handle.update(HTML(""))

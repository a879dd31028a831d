"""The template engine and the text formatting common to all report pages."""

import math
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

MISSING = "n/a"


def is_number(value: Any) -> bool:
    """Return whether `value` is finite and not None."""
    return value is not None and math.isfinite(value)


def format_score(value: float | None) -> str:
    """Return `value` with three decimals, or "n/a"."""
    return f"{value:.3f}" if is_number(value) else MISSING


def make_printable(text: str) -> str:
    """Return `text` with spaces for control characters, which XML and LaTeX reject."""
    return "".join(character if character.isprintable() else " " for character in text)


@cache
def _get_environment() -> Environment:
    return Environment(
        loader=PackageLoader("smoteopt_ray.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render_page(template: str, **content: Any) -> str:
    """Render `template` with the variables in `content`.

    Every page needs `title`, `kind`, `verdict`, `facts`, `notes` and `command`.
    """
    return _get_environment().get_template(template).render(content)

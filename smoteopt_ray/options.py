"""Option declarations. The command line and its config file are derived from annotated fields."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from smoteopt_ray.errors import InputError

COLUMNS_PANEL = "Columns"
FORMAT_PANEL = "File format"
UNLIMITED = "unlimited"
MAX_BUDGET = 10_000
MAX_GENERATIONS = 999_999


class Option(NamedTuple):
    """The `Annotated` metadata that makes a dataclass field an option of the same name.

    Attributes
    ----------
    help : the help text. A `{field}` in it is replaced by the names in that registry.
    metavar : the placeholder of the value.
    panel : the heading under which the option is listed.
    default : the description of the default.
    """

    help: str
    metavar: str | None = None
    panel: str | None = None
    default: str | None = None


def parse_budget(value: Any, name: str = "--budget") -> float:
    """Return the budget `value` of the option `name`: 1 for None, and infinity for unlimited."""
    text = "1" if value is None else str(value).strip().lower()
    if text == UNLIMITED:
        return math.inf
    if text.isdecimal() and len(text) < 10 and 1 <= int(text) <= MAX_BUDGET:
        return int(text)
    raise InputError(
        f"{name} must be an integer from 1 to {MAX_BUDGET:,} or {UNLIMITED!r}, not {value!r}."
    )


def omit_unset(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the items of `options` that the user specified, with lists converted to tuples."""
    return {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in options.items()
        if value not in (None, (), [])
    }


@dataclass(frozen=True)
class ThresholdRequest:
    """How to choose a threshold. At most one field is set; each is the option of the same name."""

    top: Annotated[str | float | None, Option("Flag this share of the rows.", "5%")] = None
    min_precision: Annotated[
        str | float | None, Option("The most recall at this precision.", "0.8")
    ] = None
    min_recall: Annotated[str | float | None, Option("The fewest rows at this recall.", "0.9")] = (
        None
    )
    metric: Annotated[str | None, Option("The best for this metric, or for cost:fn=10,fp=1.")] = (
        None
    )
    value: Annotated[str | float | None, Option("Flag scores from this one upward.", "0.5")] = None


def parse_fraction(value: Any, name: str, allows_zero: bool = False) -> float:
    """Return `value`, of the option `name`, such as 0.05 or 5%. It is 0 only if `allows_zero`."""
    text = str(value).strip()
    with suppress(ValueError):
        fraction = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if 0 < fraction <= 1 or (allows_zero and fraction == 0):
            return fraction
    raise InputError(f"{name} must be between 0 and 1, or a percentage such as 5%, not {value!r}.")

"""The options of `search`, `select` and `suite`. Imports no NumPy, so that `--help` is fast."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from smoteopt_ray.errors import InputError, make_unknown_name_error
from smoteopt_ray.options import COLUMNS_PANEL, MAX_GENERATIONS, UNLIMITED, Option, parse_budget

ASSESSMENTS = ("auto", "nested", "holdout", "none")
MAX_PARTICLES = 100_000


@dataclass(frozen=True)
class Settings:
    """Every choice, other than the data, that determines the result.

    `method` is "search" or "select". `selection_metric` is the metric of a suite's selection
    methods, or None for their default. Every other field is the option of the same name.
    """

    method: str = "search"
    preset: Annotated[
        str | None, Option("{presets}.", default="auto; joint for a named classifier")
    ] = None
    optimizer: Annotated[str | None, Option("{optimizers}.", default="sapso")] = None
    local_search: Annotated[str | None, Option("{local_searches}.", default="hill-climbing")] = None
    particles: Annotated[int | None, Option("Candidates in each generation.")] = None
    generations: Annotated[int | None, Option("Generations, counting the first.")] = None
    param: Annotated[
        Sequence[str], Option("A range, NAME=VALUE or NAME=A,B,C.", "NAME=LOW:HIGH")
    ] = ()
    metric: Annotated[str, Option("{metrics}.", default="kappa; selections: g_mean")] = "kappa"
    classifier: Annotated[
        str, Option("{classifiers}, module:factory.", default="adarbfnn; 1nn for `select`")
    ] = "adarbfnn"
    assess: Annotated[str, Option(f"{', '.join(ASSESSMENTS)}.", default="auto")] = "auto"
    seed: Annotated[int, Option("The same seed gives the same result.", default="0")] = 0
    selection_metric: str | None = None
    auto_groups: Annotated[
        bool,
        Option(
            "Keep copies, and rows that share an identifier, on one side of every split.",
            panel=COLUMNS_PANEL,
            default="on",
        ),
    ] = True
    sampler: Annotated[
        str | None, Option("{samplers}.", "NAME[,NAME]", default="all; smote for joint and paper")
    ] = None
    budget: Annotated[
        str | int | None,
        Option("Multiplies the effort; or unlimited, with --time-limit.", "N", default="1"),
    ] = None

    def __post_init__(self) -> None:
        from smoteopt_ray.metrics.registry import parse_metric

        if self.assess not in ASSESSMENTS:
            raise make_unknown_name_error("assessment", self.assess, ASSESSMENTS)
        for name, limit in (("particles", MAX_PARTICLES), ("generations", MAX_GENERATIONS)):
            if (count := getattr(self, name)) is not None and not 1 <= count <= limit:
                raise InputError(f"--{name} must be from 1 to {limit:,}, not {count}.")
        object.__setattr__(self, "metric", str(parse_metric(self.metric)))
        object.__setattr__(self, "param", sorted(self.param))
        if self.budget is not None:
            budget = parse_budget(self.budget)
            object.__setattr__(self, "budget", UNLIMITED if math.isinf(budget) else budget)
        if self.sampler is not None:
            from smoteopt_ray.search.config import parse_sampler_names

            object.__setattr__(self, "sampler", ",".join(parse_sampler_names(self.sampler)))

    @property
    def has_custom_classifier(self) -> bool:
        """Whether `classifier` is a user's `module:factory`."""
        return ":" in self.classifier

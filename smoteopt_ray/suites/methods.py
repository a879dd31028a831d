"""The methods of a suite, by name. Drivers import this, so it loads no classifier."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from smoteopt_ray.data.dataset import Dataset
from smoteopt_ray.data.folds import Split
from smoteopt_ray.errors import InputError, make_unknown_name_error
from smoteopt_ray.metrics.registry import parse_metric
from smoteopt_ray.runs.problems import create_search_config, make_selection
from smoteopt_ray.runs.settings import Settings
from smoteopt_ray.search.presets import get_preset_version, list_presets
from smoteopt_ray.search.problem import Problem
from smoteopt_ray.search.stacked_problem import create_problem
from smoteopt_ray.search.workers import SharedReference
from smoteopt_ray.selection.problem import (
    DEFAULT_LOCAL_SEARCH,
    DEFAULT_METRIC,
    LOCAL_SEARCHES,
    SMOTEPSOProblem,
)
from smoteopt_ray.selection.problem import VERSION as SELECTION_VERSION

# The arguments are the data, the training row indices, the suite's settings and the cell's seed.
ProblemFactory = Callable[[SharedReference[Dataset], np.ndarray, Settings, int], Problem]

RESAMPLERS = (
    *("none", "rus", "ros", "smote", "smote-tl", "smote-enn", "ncl", "oss"),
    *("borderline-smote", "adasyn", "smote-nc", "svm-smote", "kmeans-smote"),
)
CLASSIFIER_ADJUSTMENTS = ("class-weight", "threshold-moving")
ENSEMBLE_BASELINES = (
    *("rusboost", "cusboost", "smoteboost", "smote-forest", "balanced-forest"),
    *("easy-ensemble", "balanced-bagging", "self-paced-ensemble", "lightgbm"),
)
BASELINE_VERSION = 1  # of the methods above, and of how a user's method is run


def _create_preset_problem(
    preset: str, data: SharedReference[Dataset], rows: np.ndarray, settings: Settings, seed: int
) -> Problem:
    config = create_search_config(replace(settings, preset=preset))
    return create_problem(data, rows, seed, config)


def _create_selection_problem(
    local_search: str,
    data: SharedReference[Dataset],
    rows: np.ndarray,
    settings: Settings,
    seed: int,
) -> Problem:
    metric = settings.selection_metric or DEFAULT_METRIC
    settings = replace(settings, local_search=local_search, metric=metric)
    return make_selection(settings, data, rows, seed)


def _create_smote_pso_problem(
    data: SharedReference[Dataset], rows: np.ndarray, settings: Settings, seed: int
) -> Problem:
    metric = parse_metric(settings.selection_metric or DEFAULT_METRIC)
    budget: Any = {"particles": settings.particles, "generations": settings.generations}
    return SMOTEPSOProblem(data, rows, seed, metric, **budget, classifier=settings.classifier)


SELECTIONS: dict[str, ProblemFactory] = {
    "memetic": partial(_create_selection_problem, DEFAULT_LOCAL_SEARCH),
    **{
        "bqigsa" if name == "none" else name: partial(_create_selection_problem, name)
        for name in LOCAL_SEARCHES
    },
    "smote-pso": _create_smote_pso_problem,
}
# To add a search method, add an entry here.
SEARCHES: dict[str, ProblemFactory] = {
    name: partial(_create_preset_problem, name) for name in list_presets()
} | SELECTIONS
BUILT_IN = (*SEARCHES, *RESAMPLERS, *CLASSIFIER_ADJUSTMENTS, *ENSEMBLE_BASELINES)


@dataclass(frozen=True)
class Method:
    """A method with its `name` in the results, and the `spec` that selects its implementation."""

    name: str
    spec: str  # a built-in name or module:factory; the cells' seeds derive from it

    def __str__(self) -> str:
        return self.name if self.name == self.spec else f"{self.name}={self.spec}"

    @property
    def is_custom(self) -> bool:
        """Whether `spec` is a user's `module:factory`."""
        return ":" in self.spec

    @property
    def version(self) -> int:
        """Increases whenever a method's stored cells are no longer comparable with new ones."""
        if self.spec in list_presets():
            return get_preset_version(self.spec)
        return SELECTION_VERSION if self.spec in SELECTIONS else BASELINE_VERSION

    @property
    def relative_cost(self) -> float:
        """A rough relative cost, for the order of cells and the progress bar."""
        return 10.0 if self.spec in SEARCHES else 1.0 if self.spec in RESAMPLERS else 4.0

    def create_problem(
        self, data: SharedReference[Dataset], split: Split, settings: Settings, seed: int
    ) -> Problem | None:
        """Return the problem on the training rows of `split` in `data`; None without a search.

        `settings` are the suite's, and `seed` is the cell's.
        """
        factory = SEARCHES.get(self.spec)
        return factory(data, split[0], settings, seed) if factory else None


def parse_methods(texts: Iterable[str]) -> list[Method]:
    """Return the distinct methods in `texts`: `[name=]built-in` or `[name=]module:factory`."""
    methods: dict[str, Method] = {}
    for text in filter(None, map(str.strip, texts)):
        name, _, spec = (token.strip() for token in text.rpartition("="))
        method = Method(name or spec, spec)
        if not method.is_custom and spec not in BUILT_IN:
            choices = [*BUILT_IN, "module:factory", "name=module:factory"]
            raise make_unknown_name_error("method", text, choices)
        if name in BUILT_IN and name != spec:
            raise InputError(f"{name!r} is a built-in method. Give {spec} another name.")
        if (other := methods.setdefault(method.name, method)) != method:
            raise InputError(
                f"The name {method.name!r} stands for {other.spec} in this suite, so it cannot "
                f"stand for {spec} too. Choose another name."
            )
    if not methods:
        raise InputError(f"Name at least one method in --methods: {', '.join(BUILT_IN)}.")
    return list(methods.values())


def require_compatible_classifier(methods: Iterable[Method], classifier: str) -> None:
    """Refuse `methods` that resample encoded rows if `classifier` asks for typed ones."""
    from smoteopt_ray.models.classifiers import needs_typed_frame

    names = [method.name for method in methods if method.spec in RESAMPLERS[1:]]
    if names and needs_typed_frame(classifier):
        raise InputError(
            f"{classifier} asks for typed columns, and {', '.join(names)} can give only encoded "
            "rows. Remove typed_frame, or give a sampler that has it as module:factory."
        )

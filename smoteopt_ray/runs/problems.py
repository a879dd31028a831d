"""Translate a run's settings into a search problem."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from smoteopt_ray.data.dataset import Dataset
from smoteopt_ray.errors import InputError
from smoteopt_ray.metrics.registry import parse_metric
from smoteopt_ray.models.registry import load_classifier
from smoteopt_ray.options import parse_budget
from smoteopt_ray.runs.settings import Settings
from smoteopt_ray.search.config import SearchConfig, choose_default_preset, parse_sampler_names
from smoteopt_ray.search.problem import Problem
from smoteopt_ray.search.stacked_problem import create_problem
from smoteopt_ray.search.workers import SharedReference
from smoteopt_ray.seeds import derive_seed
from smoteopt_ray.selection.problem import DEFAULT_LOCAL_SEARCH, InstanceSelectionProblem
from smoteopt_ray.selection.problem import VERSION as SELECTION_VERSION
from smoteopt_ray.space import Categorical, Integer, Parameter, Real


def _parse_literal(text: str) -> Any:
    for parse in (int, float):
        with suppress(ValueError, OverflowError):
            if math.isfinite(value := parse(text)):
                return value
    return {"true": True, "false": False, "none": None}.get(text.lower(), text)


def parse_param(text: str) -> tuple[str, Parameter]:
    """Parse `text` as NAME=LOW:HIGH, NAME=VALUE or NAME=A,B,C. A 100-fold range is log-scaled."""
    name, _, value_text = map(str.strip, text.partition("="))
    is_range = ":" in value_text
    values = [_parse_literal(item.strip()) for item in value_text.split(":" if is_range else ",")]
    is_numeric = all(type(value) in (int, float) for value in values)
    if not name or "" in values or (is_range and not (is_numeric and len(values) == 2)):
        raise InputError(
            f"Cannot read --param {text!r}. Write NAME=LOW:HIGH or NAME=VALUE, "
            "or NAME=A,B,C with no empty choice."
        )
    if not is_range and (len(values) > 1 or not is_numeric):
        return name, Categorical(values)
    low, high = values[0], values[-1]
    if low > high:
        raise InputError(f"--param {text!r} has its bounds reversed. Put the lower one first.")
    range_type = Integer if all(isinstance(value, int) for value in values) else Real
    # Candidates are float64, in which larger integers are inexact and larger ranges overflow.
    limit = 2**53 if range_type is Integer else 1e300
    if max(-low, high) > limit or 0 < low < high / limit:
        raise InputError(
            f"--param {text!r} is out of range. Keep each bound, and HIGH/LOW, within {limit:.0e}."
        )
    return name, range_type(low, high, log=0 < 100 * low <= high)


def create_search_config(settings: Settings) -> SearchConfig:
    """Return the hyperparameter search that `settings` describe."""
    params = dict(map(parse_param, settings.param))
    if len(params) < len(settings.param):
        raise InputError("Two --param options name the same parameter. Keep one of them.")
    return SearchConfig(
        settings.preset
        or choose_default_preset(
            settings.classifier != Settings.classifier, params, settings.optimizer
        ),
        settings.classifier,
        parse_metric(settings.metric),
        settings.optimizer or SearchConfig.optimizer,
        settings.particles,
        settings.generations,
        params,
        parse_sampler_names(settings.sampler),
        parse_budget(settings.budget),
    )


def get_score_sign(settings: Settings) -> int:
    """Return the factor that converts a maximized score to the metric of `settings`."""
    return 1 if settings.method == "select" else parse_metric(settings.metric).sign


def get_method_version(settings: Settings) -> int:
    """Return the version of the method of `settings`, which rises when scores change meaning."""
    if settings.method == "select":
        return SELECTION_VERSION
    return create_search_config(settings).version


def make_problem(
    settings: Settings, data: SharedReference[Dataset], rows: np.ndarray | None, search_name: str
) -> Problem:
    """Return the problem of `settings` on the `rows` of `data`, seeded by `search_name`."""
    load_classifier(settings.classifier)
    seed = derive_seed(settings.seed, "search", search_name)
    if settings.method == "select":
        return make_selection(settings, data, rows, seed)
    return create_problem(data, rows, seed, create_search_config(settings))


def make_selection(
    settings: Settings, data: SharedReference[Dataset], rows: np.ndarray | None, seed: int
) -> InstanceSelectionProblem:
    """Return the instance selection of `settings` on the `rows` of `data`, with `seed`."""
    return InstanceSelectionProblem(
        data,
        rows,
        seed,
        parse_metric(settings.metric),
        DEFAULT_LOCAL_SEARCH if settings.local_search is None else settings.local_search,
        particles=settings.particles,
        generations=settings.generations,
        classifier=settings.classifier,
    )

"""A user's choices for one search, resolved against a preset into a search space."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from smoteopt_ray.data.folds import Split
from smoteopt_ray.errors import InputError, make_unknown_name_error
from smoteopt_ray.metrics.registry import METRICS, Metric
from smoteopt_ray.models.family import ModelFamily, Params
from smoteopt_ray.models.registry import FAMILIES, get_classifier_family
from smoteopt_ray.samplers.base import Sampler
from smoteopt_ray.samplers.class_balance import compute_balancing_N
from smoteopt_ray.samplers.registry import SAMPLERS
from smoteopt_ray.samplers.smote import DEFAULT_K
from smoteopt_ray.search.presets import (
    DEFAULT_PRESET,
    PRESETS,
    SINGLE_CLASSIFIER_PRESET,
    Preset,
    get_preset_version,
)
from smoteopt_ray.space import Categorical, Condition, Integer, Parameter, Space

BASELINE_SAMPLER = "smote"
GRID = "grid"
SAMPLER_PARAMETERS = {name for sampler in SAMPLERS.values() for name in sampler.limits}


@dataclass(frozen=True)
class SearchConfig:
    """What to search. `params` replaces ranges of the preset, or adds some."""

    preset_name: str = DEFAULT_PRESET
    classifier: str | None = None  # None for the preset's own families
    metric: Metric = METRICS["kappa"]
    optimizer: str = "sapso"
    particles: int | None = None
    generations: int | None = None
    params: Mapping[str, Parameter] = field(default_factory=dict)
    sampler_names: Sequence[str] = ()  # empty for the preset's own
    budget: float = 1  # multiplies the preset's stages; it may be infinite
    table_size: float = 0  # selects the preset's tier
    is_reduced: bool = False  # a single stage, which starts with the cheapest candidate
    inner_folds: int | None = None
    splits: Sequence[Split] = field(default=(), compare=False)  # replace the drawn inner folds

    @property
    def version(self) -> int:
        return get_preset_version(self.preset_name)

    @property
    def stages(self) -> float:
        return 1 if self.is_reduced else self.budget * self.preset.stages

    @cached_property
    def uses_preset_families(self) -> bool:
        return self.classifier in (None, PRESETS[self.preset_name, self.version].classifier)

    @cached_property
    def preset(self) -> Preset:
        """The preset with the user's classifier and budget applied."""
        preset = PRESETS[self.preset_name, self.version]
        tier = next((fields for size, fields in preset.tiers if self.table_size < size), {})
        overrides = tier if self.uses_preset_families else preset.other_classifier
        if overrides is None:
            raise InputError(
                f"The {self.preset_name} preset has its own classifiers. Name none, or use the "
                f"preset {SINGLE_CLASSIFIER_PRESET}."
            )
        choices = {"particles": self.particles, "generations": self.generations}
        choices["inner_folds"] = len(self.splits) or self.inner_folds
        choices = {name: value for name, value in choices.items() if value is not None}
        samplers = {"samplers": self.sampler_names} if self.sampler_names else {}
        return replace(preset, **{**overrides, **choices, **samplers})

    @cached_property
    def families(self) -> dict[str, ModelFamily]:
        if self.classifier is None or self.uses_preset_families:
            return _look_up("model family", FAMILIES, self.preset.families)
        return {self.classifier: get_classifier_family(self.classifier)}

    @cached_property
    def samplers(self) -> dict[str, Sampler]:
        return _look_up("sampler", SAMPLERS, self.preset.samplers)

    @property
    def _components(self) -> dict[str, Mapping[str, Sampler | ModelFamily]]:
        """The samplers and the families, under the parameter that selects among them."""
        return {"sampler": self.samplers, "family": self.families}

    def get_family(self, params: Params) -> ModelFamily:
        """Return the family that the candidate `params` selects."""
        first, *others = self.families
        return self.families[params.get("family", first) if others else first]

    @property
    def reports_samplers(self) -> bool:
        """Whether results name the sampler, which they do unless it can only be SMOTE."""
        return list(self.samplers) != [BASELINE_SAMPLER] or len(self.families) > 1

    def is_resampled(self, params: Params) -> bool:
        """Return whether the family of the candidate `params` takes a sampler."""
        return not self.families or self.get_family(params).uses_sampler

    def _select_sampler(self, params: Params) -> str:
        """A range that the user named `sampler` is a parameter of the user's classifier."""
        default = self.preset.samplers[0]
        return default if "sampler" in self.params else params.get("sampler", default)

    def get_sampler_name(self, params: Params) -> str:
        """Return the sampler that changes the rows of the candidate `params`, or "none"."""
        name = self._select_sampler(params)
        is_neutral = SAMPLERS[name].is_neutral
        return (
            name
            if self.is_resampled(params) and not (is_neutral and is_neutral(params))
            else "none"
        )

    def estimate_cost(self, params: Params) -> float:
        """Return the relative cost of the candidate `params`. It never depends on a clock."""
        sampler_cost = SAMPLERS[self.get_sampler_name(params)].relative_cost
        return self.get_family(params).estimate_cost(params) + sampler_cost

    @cached_property
    def sampler_parameter_names(self) -> list[str]:
        return [*dict.fromkeys(name for s in self.samplers.values() for name in s.limits)]

    def split_params(self, params: Params) -> tuple[Sampler, dict[str, Any]]:
        """Return the sampler that the candidate `params` selects, and the model's parameters."""
        sampler = SAMPLERS[self._select_sampler(params)]
        names = {
            *sampler.limits,
            *self.sampler_parameter_names,
            *({"sampler", *SAMPLER_PARAMETERS} - self.params.keys()),
        }
        return sampler, {name: value for name, value in params.items() if name not in names}

    def create_space(self, class_counts: np.ndarray, max_k: int, is_later: bool = False) -> Space:
        """Return the space for rows with these `class_counts`, which have `max_k` neighbors.

        With `is_later`, it has the ranges of the stages after the first.
        """
        if "sampler" in self.params and self.reports_samplers:
            raise InputError(
                "sampler is no range here. Name the samplers with --sampler, or sampler= in Python."
            )
        parameters: dict[str, Parameter] = {}
        conditions: list[Condition] = []
        for selector, components in self._components.items():
            for component in components.values():
                defaults = component.get_search_space(class_counts)
                parameters |= {n: p for n, p in defaults.items() if n not in parameters}
                if len(components) > 1:
                    odds = [self.preset.odds.get(name, 1.0) for name in components]
                    parameters.setdefault(selector, Categorical(tuple(components), odds))
            for name in parameters if len(components) > 1 else ():
                unused_by = [
                    key for key, component in components.items() if name not in component.limits
                ]
                if 0 < len(unused_by) < len(components):
                    conditions.append(Condition(name, selector, unused_by))
        parameters |= {**self.preset.space, **(self.preset.later_space if is_later else {})}
        for name, bound in self.preset.ranges.items():
            if not isinstance(default := parameters.get(name), Categorical | None):
                parameters[name] = replace(bound, high=min(bound.high, default.high))
        parameters |= {name: self.validate_parameter(name, p) for name, p in self.params.items()}
        unsampled = [name for name, family in self.families.items() if not family.uses_sampler]
        if unsampled and "family" in parameters:
            names = ["sampler", *self.sampler_parameter_names]
            conditions += [Condition(n, "family", unsampled) for n in parameters if n in names]
        for sampler in self.samplers.values():
            conditions += [item for item in sampler.conditions if item not in conditions]
            if sampler.restrict_space:
                sampler.restrict_space(parameters, class_counts, max_k)
        return Space(parameters, conditions)

    def get_baseline_params(self, class_counts: np.ndarray) -> dict[str, dict[str, Any]]:
        """Return, by name, the settings that a user would take for these `class_counts`."""
        defaults = next((dict(family.baseline_params) for family in self.families.values()), {})
        if self.preset.samplers[0] != BASELINE_SAMPLER:
            defaults["sampler"] = BASELINE_SAMPLER
        N = max(1, compute_balancing_N(class_counts))
        return {
            "no resampling": {"N": 0, **defaults},
            "default SMOTE": {"N": N, "k": DEFAULT_K, **defaults},
        } | {
            family.baseline_name: {"family": name, **family.baseline_params}
            for name, family in self.families.items()
            if family.baseline_name
        }

    def validate_parameter(self, name: str, requested: Parameter) -> Parameter:
        """Return the range `requested` for the parameter `name`, in that parameter's type."""
        limits: dict[str, Parameter] = {}
        for selector, components in self._components.items():
            limits |= {
                n: p for component in components.values() for n, p in component.limits.items()
            }
            limits |= {selector: Categorical(tuple(components))} if len(components) > 1 else {}
        if name in limits:
            return check_range(name, requested, limits[name])
        free_names = [
            n for family in self.families.values() for n in family.list_free_parameters(name)
        ]
        if name not in free_names:
            owner = (
                f"the {self.preset_name} preset" if self.uses_preset_families else self.classifier
            )
            raise make_unknown_name_error(f"parameter of {owner}", name, [*limits, *free_names])
        return requested


def parse_sampler_names(names: str | Sequence[str] | None) -> list[str]:
    """Return `names`, a sequence or a comma-separated text, in the order of the registry."""
    items = names.split(",") if isinstance(names, str) else names or ()
    chosen = _look_up("sampler", SAMPLERS, [str(item).strip().lower() for item in items])
    return [name for name in SAMPLERS if name in chosen]


def choose_default_preset(
    has_classifier: bool, param_names: Collection[str], optimizer: str | None
) -> str:
    """Return the preset of a search that names none.

    A user who `has_classifier`, or whose `param_names` all belong to SMOTE and the network, is
    searching that one classifier. So is one whose `optimizer` is a grid.
    """
    config = SearchConfig(SINGLE_CLASSIFIER_PRESET)
    components: list[Sampler | ModelFamily] = [*config.samplers.values(), *config.families.values()]
    known_names = {name for component in components for name in component.limits}
    is_single = has_classifier or optimizer == GRID
    is_single |= bool(param_names) and known_names.issuperset(param_names)
    return SINGLE_CLASSIFIER_PRESET if is_single else DEFAULT_PRESET


def _look_up[T](kind: str, registry: Mapping[str, T], names: Sequence[str]) -> dict[str, T]:
    if unknown := [name for name in names if name not in registry]:
        raise make_unknown_name_error(kind, unknown[0], registry)
    return {name: registry[name] for name in names}


def check_range(name: str, requested: Parameter, limit: Parameter) -> Parameter:
    """Return the range `requested` for the parameter `name` if it lies within `limit`."""
    is_list = isinstance(requested, Categorical)
    values = (
        requested.choices if isinstance(requested, Categorical) else [requested.low, requested.high]
    )
    if isinstance(limit, Categorical):
        if all(value in limit.choices for value in values):
            return requested
        raise InputError(f"{name} must be among: {', '.join(limit.choices)}.")
    is_integer = isinstance(limit, Integer)
    for value in values:
        is_number = isinstance(value, int | float | np.number) and not isinstance(value, bool)
        if not (is_number and limit.low <= value <= limit.high and not (is_integer and value % 1)):
            raise InputError(
                f"{name} cannot be {value!r}. Give {'integers' if is_integer else 'numbers'} from "
                f"{limit.low:g} to {limit.high:g}."
            )
    if is_list:
        return Categorical([int(value) if is_integer else float(value) for value in values])
    if hasattr(getattr(requested, "distribution", None), "pmf"):  # only the distribution's values
        return requested
    return replace(
        limit, low=values[0], high=values[1], log=limit.log or getattr(requested, "log", False)
    )

"""A search that stacks several model families. Each of its stages has inner folds of its own."""

import math
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from smoteopt_ray.data.dataset import Dataset
from smoteopt_ray.data.folds import Split
from smoteopt_ray.errors import InputError
from smoteopt_ray.metrics.targets import Targets
from smoteopt_ray.models.ensemble import Model
from smoteopt_ray.optimizers.partitioned_swarm import PartitionedSwarm
from smoteopt_ray.optimizers.protocol import Optimizer
from smoteopt_ray.optimizers.sapso import SAPSO
from smoteopt_ray.options import MAX_GENERATIONS
from smoteopt_ray.search.config import GRID, SearchConfig
from smoteopt_ray.search.cross_validator import CrossValidator, WeightedParams
from smoteopt_ray.search.fold_runner import EVALUATED_FRACTION, Evaluation
from smoteopt_ray.search.history import Generation, History
from smoteopt_ray.search.hyperparameter_problem import HyperparameterProblem
from smoteopt_ray.search.portfolios import QUICK_PORTFOLIO
from smoteopt_ray.search.presets import SINGLE_CLASSIFIER_PRESET
from smoteopt_ray.search.problem import SearchSummary
from smoteopt_ray.search.stack_evaluator import DELAY, StackEvaluator
from smoteopt_ray.search.workers import SharedReference, Workers
from smoteopt_ray.seeds import derive_seed

WIDE_COLUMN_COUNT = 60  # a table's size is its row count, times its columns' multiple of this
MIN_NOTABLE_GAIN = 1.5
ANNEALING_GENERATIONS = 4  # the swarm is reheated after this many
MAX_SAMPLE_FACTOR = 4  # each stage samples more rows of a large class, up to this multiple
_validator_lock = threading.Lock()


@dataclass(frozen=True, eq=False)
class StackedProblem(HyperparameterProblem):
    """The first stage has the preset's generations, and each later stage has one."""

    def __post_init__(self) -> None:
        width = max(1, len(self.labels.schema.features) / WIDE_COLUMN_COUNT)
        config = replace(self.config, table_size=len(self.labels) * width)
        object.__setattr__(self, "config", config)

    def get_stage(self, generation: int) -> int:
        """Return the index of the stage that `generation` belongs to."""
        return max(0, generation + 1 - self.config.preset.generations)

    @cached_property
    def tested_rows(self) -> np.ndarray:
        """The ascending indices, among the training rows, of the rows that inner folds test."""
        return np.sort(np.concatenate([test for _, test in self.splits]))

    @cached_property
    def targets(self) -> Targets:
        """The targets of `tested_rows`."""
        rows = self.tested_rows if self.rows is None else self.rows[self.tested_rows]
        return Targets.from_dataset(self.data.get(), rows)

    @cached_property
    def _validators(self) -> dict[int, CrossValidator]:
        return {}

    @cached_property
    def cached_evaluations(self) -> dict[int, Evaluation]:
        """Those with outputs, by index. A later job in this process finds them here."""
        return {}

    def _derive_stage_seed(self, stage: int) -> int:
        return derive_seed(self.seed, "stage", stage) if stage else self.seed

    def get_stage_splits(self, stage: int) -> list[Split]:
        """Return the inner folds of `stage`. All stages test the same rows, in as many folds."""
        if stage and self.labels.times is None:
            with suppress(InputError):  # some draws of a few groups cannot be split
                if len(drawn := self.make_splits(self._derive_stage_seed(stage))) == len(
                    self.splits
                ):
                    return drawn
        return self.splits

    def get_validator(self, stage: int, cache_size: int = 1) -> CrossValidator:
        """Return the validator of `stage`. `cache_size` stay cached, with their prepared folds."""
        with _validator_lock:
            if stage not in self._validators:
                for evicted in sorted(self._validators, reverse=True)[cache_size - 1 :]:
                    del self._validators[evicted]
                splits, seed = self.get_stage_splits(stage), self._derive_stage_seed(stage)
                self._validators[stage] = self._create_validator(splits, seed, stage + 1)
            return self._validators[stage]

    def _create_validator(self, splits: list[Split], seed: int, stages: float) -> CrossValidator:
        arguments = self.data.get(), self.rows, splits, self.create_trainer, self.config, seed
        return CrossValidator(*arguments, int(min(stages, MAX_SAMPLE_FACTOR)))

    def _get_baseline_validator(self) -> CrossValidator:
        """Baselines get the last stage's sample size, or more rows would pass for tuning."""
        stages = self.config.stages
        return (
            self._create_validator(self.splits, self.seed, stages) if stages > 1 else self.validator
        )

    @property
    def validator(self) -> CrossValidator:
        return self.get_validator(0)

    def create_evaluator(self, workers: Workers, generations: list[Generation]) -> StackEvaluator:
        return StackEvaluator(workers, self, generations)

    @property
    def _family_names(self) -> Sequence[str]:
        """The families in the space, which a user may have restricted."""
        return getattr(self.space.parameters["family"], "choices", ())

    def _select_starts(self, portfolio: Sequence[Any]) -> list[Any]:
        return [start for start in portfolio if start["family"] in self._family_names]

    def list_starts(self) -> list[Any]:
        preset = self.config.preset
        portfolio = QUICK_PORTFOLIO if self.config.is_reduced else preset.portfolio
        return self._select_starts(portfolio) + preset.particles * [
            {"family": self._family_names[0]}
        ]

    def create_optimizer(self) -> Optimizer:
        config, preset, optimizer = self.config, self.config.preset, super().create_optimizer()
        if config.optimizer == GRID:
            raise InputError(
                f"The {config.preset_name} preset has too many parameters for a grid. Choose "
                f"another optimizer, or the preset {SINGLE_CLASSIFIER_PRESET}."
            )
        settings = dict(vars(optimizer))
        settings["generations"] = int(min(preset.generations + config.stages - 1, MAX_GENERATIONS))
        if not isinstance(optimizer, SAPSO):
            return type(optimizer)(**settings)
        settings |= {"gate": -np.inf, "stage_generations": ANNEALING_GENERATIONS}
        later_space = config.create_space(self.labels.class_counts, self.max_k, is_later=True)
        scale = preset.particles / EVALUATED_FRACTION
        return PartitionedSwarm(
            **settings,
            partition="family",
            delay=DELAY,
            shares=[preset.family_shares[name] for name in self._family_names],
            estimate_cost=config.estimate_cost,
            first_generations=preset.generations,
            first_cost=scale * preset.first_cost,
            later_cost=scale * preset.later_cost,
            later_space=later_space,
            later_starts=self.restrict_starts(self._select_starts(preset.later_portfolio)),
        )

    def list_members(self, history: History, key: str = "fractions") -> WeightedParams:
        plan = history.summaries[-1]["ensemble"]
        params = map(self.space.get_params, history.candidates[plan["members"]])
        return list(zip(params, plan[key], strict=True))

    def fit_fold_models(self, history: History, model: Model) -> list[tuple[Model, np.ndarray]]:
        return self.validator.fit_fold_models(self.list_members(history, "factors"), model.decision)

    def summarize(self, history: History) -> SearchSummary:
        return super().summarize(history) | {"budget_advice": self._advise_on_budget(history)}

    def _advise_on_budget(self, history: History) -> str:
        """Judge by the later half of the generations, if any candidate there was scored."""
        later = history.generations[max(1, len(history.generations) // 2) :]
        gains = [item["fitness"] for g in later for item in g.details if "ensemble_score" in item]
        if not gains:
            return "The search is too short to tell whether a larger budget would help."
        # The largest of n gains that are noise is about sqrt(2 ln n) standard errors.
        if max(gains) > max(MIN_NOTABLE_GAIN, math.sqrt(2 * math.log(len(gains)))):
            return (
                "A larger budget is likely to help a little: recent candidates still added to the "
                f"model, by up to {max(gains):.1f} standard errors."
            )
        return (
            "A larger budget is unlikely to help much: no recent candidate added more to the "
            "model than chance would."
        )

    def fit_model(self, history: History) -> Model:
        assert history.fitted, "SearchJob has the evaluator fit the model, in parallel"
        return history.fitted.value


def create_problem(
    data: SharedReference[Dataset], rows: np.ndarray | None, seed: int, config: SearchConfig
) -> HyperparameterProblem:
    """Return the search of `config` on the `rows` of `data`, with `seed`."""
    problem_type = StackedProblem if config.preset.family_prior else HyperparameterProblem
    return problem_type(data, rows, seed, config)

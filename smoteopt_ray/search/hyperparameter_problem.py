"""The objective of a search: a metric of pooled out-of-fold predictions on real rows."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from smoteopt_ray.data.folds import Split, make_cv_splits
from smoteopt_ray.errors import InputError
from smoteopt_ray.models.ensemble import Model
from smoteopt_ray.models.family import Params
from smoteopt_ray.optimizers.protocol import Optimizer
from smoteopt_ray.optimizers.registry import make_optimizer
from smoteopt_ray.optimizers.sapso import KAPPA_GATE
from smoteopt_ray.samplers.class_balance import compute_imbalance_ratio, list_minority_classes
from smoteopt_ray.samplers.registry import SAMPLERS
from smoteopt_ray.samplers.smote import DEFAULT_K, MAX_K
from smoteopt_ray.search.config import GRID, SearchConfig
from smoteopt_ray.search.cross_validator import CrossValidator, WeightedParams
from smoteopt_ray.search.ensemble_weights import compute_member_weights
from smoteopt_ray.search.halving_evaluator import HalvingEvaluator
from smoteopt_ray.search.history import Generation, History, Layout
from smoteopt_ray.search.objective import EvaluationResult, evaluate_with_error_capture
from smoteopt_ray.search.problem import Problem, SamplerSummary, SearchSummary
from smoteopt_ray.search.trainer import DatasetTrainer, Trainer
from smoteopt_ray.search.workers import BatchEvaluator, Evaluator, Workers
from smoteopt_ray.seeds import derive_seed
from smoteopt_ray.space import Categorical, Parameter, Space


@dataclass(frozen=True, eq=False)
class HyperparameterProblem(Problem):
    """Tunes the samplers and model families of `config`."""

    config: SearchConfig

    @cached_property
    def splits(self) -> list[Split]:
        """The inner folds, as indices among the training rows."""
        return self.make_splits(self.seed)

    def make_splits(self, seed: int) -> list[Split]:
        """Return inner folds that are drawn from `seed`."""
        if self.config.splits:
            return list(self.config.splits)
        fold_count, seed = self.config.preset.inner_folds, derive_seed(seed, "inner folds")
        try:
            return make_cv_splits(self.labels, fold_count, seed)
        except InputError:
            if self.labels.copies is None:
                raise
        # Too few distinct minority rows. This inflates the search score, never a held-out one.
        return make_cv_splits(replace(self.labels, copies=None), fold_count, seed)

    @cached_property
    def max_k(self) -> int:
        """The number of neighbors that a minority row has in every inner training fold."""
        counts, y = self.labels.class_counts, self.labels.y
        sizes = [np.bincount(y[train], minlength=len(counts)) for train, _ in self.splits]
        return max(1, int(np.min(sizes, axis=0)[list_minority_classes(counts)].max(initial=0)) - 1)

    @cached_property
    def space(self) -> Space:
        return self.config.create_space(self.labels.class_counts, self.max_k)

    @property
    def task_bytes(self) -> int:
        return 2 * self.data.get().values.nbytes

    @property
    def gate(self) -> float:
        return KAPPA_GATE if self.config.metric.name == "kappa" else -math.inf

    @property
    def layout(self) -> Layout:
        return {
            name: [str(c) for c in p.choices] if isinstance(p, Categorical) else type(p).__name__
            for name, p in self.space.parameters.items()
        }

    @cached_property
    def validator(self) -> CrossValidator:
        return CrossValidator(
            self.data.get(), self.rows, self.splits, self.create_trainer, self.config, self.seed
        )

    def create_trainer(self, *arguments: Any) -> Trainer:
        """Return a trainer; `arguments` are (train, test, seed, max_rows_per_class)."""
        return DatasetTrainer(self.data.get(), self.config, *arguments)

    def reduce_effort(self) -> Self:
        config = replace(self.config, particles=1, generations=1, budget=1, is_reduced=True)
        return replace(self, config=config)

    def list_starts(self) -> list[Any]:
        """Return the first particles. The optimizer draws the values that one omits."""
        return [*self.config.get_baseline_params(self.labels.class_counts).values()]

    def restrict_starts(self, starts: Sequence[Params]) -> list[dict[str, Any]]:
        """Return `starts` without the values that the space does not have."""
        ranges = self.space.parameters
        return [
            {name: v for name, v in params.items() if name in ranges and _accepts(ranges[name], v)}
            for params in starts
        ]

    def create_optimizer(self) -> Optimizer:
        config, starts = self.config, self.restrict_starts(self.list_starts())
        budget = config.preset.particles, config.preset.generations
        return make_optimizer(
            config.optimizer, self.space, *budget, starts, self.gate, config.stages
        )

    def create_evaluator(self, workers: Workers, generations: list[Generation]) -> Evaluator:
        """Return the evaluator that continues after `generations`, on `workers`."""
        is_pruned = self.config.preset.prunes and self.config.optimizer != GRID
        return (HalvingEvaluator if is_pruned else BatchEvaluator)(workers, self)

    def __call__(self, candidate: np.ndarray) -> EvaluationResult:
        params, validator = self.space.get_params(candidate), self.validator
        if self.config.uses_preset_families:
            return validator.evaluate(params)
        return evaluate_with_error_capture(lambda: validator.evaluate(params).score)

    def rank_evaluations(self, history: History) -> np.ndarray:
        """Return the evaluations of `history`, best first; ties go to the smaller SMOTE N."""
        column = self.space.columns.get("N")
        return history.rank_evaluations(history.candidates[:, column.start] if column else None)

    def list_members(self, history: History) -> WeightedParams:
        """Return the candidates of `history` in the model, heaviest first, with their weights."""
        order, max_members = self.rank_evaluations(history), self.config.preset.max_members
        if max_members == 1:
            return [(self.space.get_params(history.candidates[order[0]]), 1.0)]
        candidates = list(map(self.space.get_params, history.candidates[order]))
        scores, minority_size = (
            np.array(history.details)[order],
            np.sort(self.labels.class_counts)[-2],
        )
        weights = compute_member_weights(candidates, scores, minority_size, max_members).tolist()
        members = [member for member in zip(candidates, weights, strict=True) if member[1]]
        return sorted(members, key=lambda member: -member[1])

    def fit_model(self, history: History) -> Model:
        return self.validator.fit_model(self.list_members(history))

    def fit_fold_models(self, history: History, model: Model) -> list[tuple[Model, np.ndarray]]:
        return self.validator.fit_fold_models(self.list_members(history), model.decision)

    def _get_baseline_validator(self) -> CrossValidator:
        return self.validator

    def fit_baselines(self) -> Mapping[str, Model]:
        """Return baselines with the threshold tuning and calibration of the searched model."""
        validator = self._get_baseline_validator()
        return {
            name: validator.fit_single_candidate({"N": 0, "k": 1} | params)
            for name, params in self.config.get_baseline_params(self.labels.class_counts).items()
        }

    def compare_samplers(self) -> dict[str, float]:
        """Searched candidates differ in all their settings, so they cannot compare samplers."""
        config, counts, validator = self.config, self.labels.class_counts, self.validator
        if not config.reports_samplers or config.is_reduced:
            return {}
        # Each sampler removes half of the log imbalance.
        N = max(1, round(compute_imbalance_ratio(counts) ** 0.5 - 1))
        params = config.get_baseline_params(counts)["no resampling"]
        params |= {"N": N, "k": min(DEFAULT_K, self.max_k), "balance": 0.5}
        scores = {
            name: evaluate_with_error_capture(
                partial(validator.score_sufficient_folds, params | {"sampler": name})
            ).score
            for name in dict.fromkeys(["none", *config.samplers])
        }
        ranked = sorted((-score, name) for name, score in scores.items() if math.isfinite(score))
        return {name: config.metric.sign * scores[name] for _, name in ranked}

    def get_reported_params(self, params: Params) -> dict[str, Any]:
        """Return `params` without inactive parameters, except SMOTE's N and k."""
        reported = {n: params[n] for n in ("N", "k") if n in params}
        active = self.space.drop_inactive(params)
        reported |= {"N": 0} if "N" in params and "N" not in active else {}
        if self.config.reports_samplers:
            return reported | active | {"sampler": self.config.get_sampler_name(params)}
        return reported | active

    def _summarize_samplers(
        self, history: History, members: WeightedParams
    ) -> dict[str, SamplerSummary]:
        """Describe each sampler's candidates, in the families that are resampled."""
        config, order = self.config, self.rank_evaluations(history)
        ranked = defaultdict[str, list[tuple[Params, float]]](list)
        for candidate, score in zip(history.candidates[order], history.scores[order], strict=True):
            if config.is_resampled(params := self.space.get_params(candidate)):
                ranked[config.get_sampler_name(params)].append((params, config.metric.sign * score))
        weights = defaultdict[str, float](float)
        for member, weight in members:
            weights[config.get_sampler_name(member)] += weight * config.is_resampled(member)
        return {
            name: SamplerSummary(
                candidates=len(pairs),
                best_score=float(pairs[0][1]),
                weight=float(weights[name]),
                best_params={key: pairs[0][0][key] for key in SAMPLERS[name].limits},
            )
            for name, pairs in ranked.items()
        }

    def summarize(self, history: History) -> SearchSummary:
        order = self.rank_evaluations(history)
        score, notes = float(history.scores[order[0]]), []
        if (count := len(self.splits)) < self.config.preset.inner_folds:
            notes.append(f"The data allows only {count} inner fold{'s' if count > 1 else ''}.")
        if self.max_k < MAX_K:
            notes.append(f"The minority is small, so k was at most {self.max_k}.")
        classes, counts = self.labels.schema.classes, self.labels.class_counts
        if singletons := [repr(classes[label]) for label in np.flatnonzero(counts == 1)]:
            notes.append(f"Too small for SMOTE, and kept as it is: class {', '.join(singletons)}.")
        if score < self.gate:
            notes.append(f"No candidate passed the Kappa gate of {self.gate}; this is the best.")
        if errors := [error for error in history.errors if error]:
            notes.append(f"{len(errors)} candidates failed. The first error was: {errors[0]}")
        members = self.list_members(history)
        best_params = self.space.get_params(history.candidates[order[0]])
        summary = SearchSummary(
            best_params=self.get_reported_params(best_params),
            members=[{**self.get_reported_params(params), "weight": w} for params, w in members],
            search_score=self.config.metric.sign * score,
            notes=notes,
        )
        if self.config.reports_samplers:
            summary["samplers"] = self._summarize_samplers(history, members)
        return summary


def _accepts(parameter: Parameter, value: Any) -> bool:
    """A range clips a value outside it; a list of choices cannot."""
    return not isinstance(parameter, Categorical) or value in parameter.choices

"""`HyperparameterProblem` for a user's estimator, which gets the original columns and labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from sklearn import config_context, get_config

from smoteopt_ray.data.dataset import Feature
from smoteopt_ray.data.readers.frame_kinds import get_columns, is_frame, wrap_frame
from smoteopt_ray.data.readers.frames import list_column_names
from smoteopt_ray.errors import make_unknown_name_error
from smoteopt_ray.estimators.estimator_model import EstimatorModel
from smoteopt_ray.estimators.feature_table import FeatureTable
from smoteopt_ray.estimators.inputs import clone_with_params
from smoteopt_ray.estimators.scoring import take_row_params
from smoteopt_ray.estimators.smote import FrameOversampler
from smoteopt_ray.models.decision import DecisionRule
from smoteopt_ray.models.ensemble import Predictions, create_predictions
from smoteopt_ray.models.family import ModelFamily, Params
from smoteopt_ray.models.sklearn_adapter import (
    SklearnModelAdapter,
    get_weight_arguments,
    list_parameters,
    require_score_per_class,
)
from smoteopt_ray.samplers.base import SamplerInput, SamplingPlan
from smoteopt_ray.samplers.smote import MAX_K, SMOTE_SAMPLER
from smoteopt_ray.search.config import SearchConfig
from smoteopt_ray.search.history import History, Layout
from smoteopt_ray.search.hyperparameter_problem import HyperparameterProblem
from smoteopt_ray.search.trainer import Trainer
from smoteopt_ray.search.workers import SharedReference
from smoteopt_ray.space import Categorical, Parameter
from smoteopt_ray.thread_limits import limit_native_threads

_PREFIX = "estimator__"  # optional, except for an estimator's parameter named as a sampler's


@dataclass(frozen=True)
class EstimatorConfig(SearchConfig):
    """The search of `estimator`. Its space holds each choice as an index.

    A candidate's seed derives from the repr of its values, which is not stable for every object.
    """

    estimator: Any = field(kw_only=True)

    @property
    def families(self) -> dict[str, ModelFamily]:
        return {}

    def validate_parameter(self, name: str, requested: Parameter) -> Parameter:
        if name in self.sampler_parameter_names:
            return super().validate_parameter(name, requested)
        if (key := name.removeprefix(_PREFIX)) not in (
            names := list_parameters(self.estimator, key)
        ):
            kind = f"parameter of {type(self.estimator).__name__}"
            raise make_unknown_name_error(kind, name, [*self.sampler_parameter_names, *names])
        if isinstance(requested, Categorical):
            return Categorical(range(len(requested.choices)))
        return requested

    def resolve_choices(self, params: Params) -> dict[str, Any]:
        """Return `params` with each choice's index replaced by the choice."""
        return dict(params) | {
            name: parameter.choices[params[name]]
            for name, parameter in self.params.items()
            if name not in self.sampler_parameter_names and isinstance(parameter, Categorical)
        }

    def create_estimator(self, params: Params, seed: int) -> Any:
        """Return an unfitted estimator with `params`, and `seed` for unset random states."""
        items = self.split_params(self.resolve_choices(params))[1].items()
        params = {key.removeprefix(_PREFIX): item for key, item in items}
        return clone_with_params(self.estimator, params, seed)


class _EstimatorTrainer:
    """A `Trainer` of the caller's estimator on rows `train` of `problem`, tested on rows `test`."""

    def __init__(
        self, problem: EstimatorProblem, train: np.ndarray | None, test: np.ndarray, seed: int
    ) -> None:
        table, y = problem.table.get(), problem.data.get().y
        train = np.arange(len(y)) if train is None else train
        self._problem, self._table, self._y = problem, table.take(train), y[train]
        self._seed, self._X_test = seed, table.take(test).X
        self._fit_params = take_row_params(problem.fit_params.get(), len(y), train)

    @cached_property
    def _oversampler(self) -> FrameOversampler:
        return FrameOversampler(self._table, self._y, self._seed, MAX_K)

    @cached_property
    def _sampler_input(self) -> SamplerInput:
        X = self._table.encode_rows(np.arange(len(self._y)))
        return SamplerInput(X, self._y, np.bincount(self._y), MAX_K)

    def _create_plan(self, params: Params, seed: int) -> SamplingPlan:
        sampler = self._problem.config.split_params(params)[0]
        if sampler is SMOTE_SAMPLER:  # it needs only the minority rows encoded
            return self._oversampler.create_plan(params["N"], params["k"])
        return sampler.sample(self._sampler_input, params, seed)

    def fit_member(self, params: Params, seed: int) -> SklearnModelAdapter:
        plan, labels = self._create_plan(params, seed), self._problem.classes
        estimator = self._problem.config.create_estimator(params, seed)
        X, y = self._table.apply_plan(plan), labels[plan.resample_column(self._y)]
        sources = plan.resample_column(np.arange(len(self._y)))
        params = take_row_params(self._fit_params, len(self._y), sources)
        with config_context(**self._problem.sklearn_config), limit_native_threads():
            if plan.row_weights is not None:
                factors = plan.row_weights[sources] / plan.row_weights.mean()
                is_routed = get_config()["enable_metadata_routing"]
                [key] = ["sample_weight"] if is_routed else get_weight_arguments(estimator, factors)
                params[key] = factors * params.get(key, 1)
            estimator.fit(X, y, **params)
        require_score_per_class(estimator, len(labels))
        return SklearnModelAdapter(estimator, len(labels), labels)

    def predict_test_rows(self, member: SklearnModelAdapter) -> np.ndarray:
        return member.predict_scores(self._X_test)

    def create_model(
        self, members: Sequence[tuple[Any, float]], decision: DecisionRule
    ) -> EstimatorModel:
        [(fitted, _)], X = members, self._table.X
        columns, backend = (
            (get_columns(X), wrap_frame(X).implementation) if is_frame(X) else (None, None)
        )
        return EstimatorModel(self._problem.labels.schema, fitted, decision, columns, backend)


@dataclass(frozen=True, eq=False)
class EstimatorProblem(HyperparameterProblem):
    """The search of a user's estimator. `data` holds the labels and groups, and `table` holds X."""

    config: EstimatorConfig
    table: SharedReference[FeatureTable]
    classes: np.ndarray  # the caller's label for each class index
    fit_params: SharedReference[dict[str, Any]]
    sklearn_config: dict[str, Any]  # it is thread-local, so workers must set it

    @property
    def layout(self) -> Layout:
        choices = {
            name: p.choices for name, p in self.config.params.items() if isinstance(p, Categorical)
        }
        names = choices.keys() - self.config.sampler_parameter_names
        return super().layout | {name: list(map(str, choices[name])) for name in names}

    def create_trainer(self, *arguments: Any) -> Trainer:
        return _EstimatorTrainer(self, *arguments[:3])

    def get_reported_params(self, params: Params) -> dict[str, Any]:
        reported = self.config.resolve_choices(super().get_reported_params(params))
        return {
            n: v if isinstance(v, str | int | float | None) else repr(v)
            for n, v in reported.items()
        }

    def predict_rows(self, model: Any, rows: np.ndarray) -> Predictions:
        return create_predictions(
            model.decision, model.predict_scores(self.table.get().take(rows).X)
        )

    def get_mixable_rows(
        self, model: Any, rows: np.ndarray
    ) -> tuple[np.ndarray, Callable[..., np.ndarray]]:
        return model.get_mixable_rows(self.table.get().take(rows).X)

    def list_columns(self) -> list[tuple[str, Feature | None, np.ndarray]]:
        table = self.table.get()
        if hasattr(table.X, "tocsr"):
            return [(f.name, None, np.empty(0)) for f in table.schema.features]
        typed: dict[str, tuple[Feature | None, np.ndarray]] = {
            f.name: (f, table.values[:, i]) for i, f in enumerate(table.schema.features)
        }
        return [
            (name, *typed.get(name, (None, np.arange(len(table)))))
            for name in list_column_names(table.X)
        ]

    def fit_fold_models(self, history: History, model: Any) -> list[tuple[Any, np.ndarray]]:
        is_sparse = hasattr(self.table.get().X, "tocsr")  # such a matrix may have a million columns
        return [] if is_sparse else super().fit_fold_models(history, model)

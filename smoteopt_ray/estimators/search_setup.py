"""From the parameters of a `SMOTESearchCV` and the arguments of its `fit` to a run."""

import math
import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import RegressorMixin
from sklearn.utils.validation import has_fit_parameter

from smoteopt_ray.data.dataset import Dataset
from smoteopt_ray.data.folds import Split, require_learnable
from smoteopt_ray.data.grouping import NO_HONEST_SCORE
from smoteopt_ray.data.leaks import find_leaking_columns
from smoteopt_ray.data.options import ReadOptions, find_column
from smoteopt_ray.data.readers.frame_kinds import get_columns, is_frame, select_columns, take_rows
from smoteopt_ray.data.readers.frames import get_feature_names
from smoteopt_ray.data.readers.labels import order_classes
from smoteopt_ray.data.readers.remedies import FRAME_REMEDIES
from smoteopt_ray.errors import InputError, make_unknown_name_error
from smoteopt_ray.estimators.estimator_problem import EstimatorConfig, EstimatorProblem
from smoteopt_ray.estimators.feature_table import FeatureTable
from smoteopt_ray.estimators.grouping import group_rows
from smoteopt_ray.estimators.identity import compute_fingerprint, describe_value
from smoteopt_ray.estimators.inputs import check_labels
from smoteopt_ray.estimators.python_run import PythonRun, plan_given_splits
from smoteopt_ray.estimators.routing import RoutedParams, route_params
from smoteopt_ray.estimators.scoring import (
    ScorerFunction,
    create_scorer_metric,
    resolve_scoring,
    take_row_params,
)
from smoteopt_ray.estimators.search_session import get_budget, require_count
from smoteopt_ray.estimators.spaces import convert_parameters
from smoteopt_ray.estimators.training_rows import (
    MAX_SPLITS,
    create_training_dataset,
    list_splits,
    select_rows,
)
from smoteopt_ray.metrics.registry import Metric
from smoteopt_ray.options import UNLIMITED, parse_budget
from smoteopt_ray.persistence.run_directory import PYTHON_SOURCE, find_manifest
from smoteopt_ray.runs.plan import plan_assessment
from smoteopt_ray.runs.request import Request
from smoteopt_ray.runs.settings import ASSESSMENTS, Settings
from smoteopt_ray.search.config import SearchConfig, choose_default_preset, parse_sampler_names
from smoteopt_ray.search.presets import DEFAULT_PRESET, SINGLE_CLASSIFIER_PRESET
from smoteopt_ray.search.stacked_problem import create_problem
from smoteopt_ray.search.workers import Backend

_IDENTITY_PARAMS = ("estimator", "space", "preset", "metric", "positive", "optimizer")
_IDENTITY_PARAMS += ("particles", "generations", "auto_groups")  # type: ignore[assignment]


@dataclass(frozen=True, eq=False)
class SearchSetup:
    """The validated inputs of `search`. With a user's estimator, `table` holds the features."""

    search: Any
    config: SearchConfig
    dataset: Dataset
    table: FeatureTable | None
    classes: np.ndarray  # sorted
    splits: list[Split] | None
    scorer: Any
    params: RoutedParams
    read_options: ReadOptions
    X: Any  # the rows of `dataset` as they were passed

    @classmethod
    def from_inputs(
        cls, search: Any, X: Any, y: Any, own: dict[str, Any], others: dict[str, Any]
    ) -> Self:
        """Validate `search`, `X`, `y`, its `own` keywords of `fit` and the `others`."""
        metric, scorer = resolve_scoring(search.scoring, search.metric)
        config, (classes, indices) = _create_config(search, metric), check_labels(X, y)
        if metric.costs and len(classes) > 2:
            raise InputError(f"Costs are for two classes; y has {len(classes)}. Change metric.")
        options, labels, estimator = (
            _create_read_options(search, X),
            classes[indices],
            search.estimator,
        )
        params = route_params(search, scorer, own, others)
        splits = list_splits(search.cv, X, labels, params.split)
        merges_rows = (
            isinstance(search.cv, list)
            and search.assess == "none"
            and not (others or scorer)
            and own["groups"] is own["times"] is None
        )
        merges_rows &= estimator is None or has_fit_parameter(estimator, "sample_weight")
        rows = select_rows(X, indices, own["sample_weight"], splits, merges_rows)
        if rows.indices is not None:
            if options.positive is None and len(classes) == 2:  # the remaining rows may mislead
                positive = order_classes(classes.tolist(), indices, None, FRAME_REMEDIES)[0][1]
                options = replace(options, positive=positive)
            X = take_rows(X, rows.indices) if is_frame(X) else X[rows.indices]
            params = RoutedParams(
                *(take_row_params(item, len(labels), rows.indices) for item in params)
            )
            if merges_rows and splits and estimator is not None and not is_frame(X):
                params.fit["sample_weight"] = rows.weights
        features, table = X, None
        if estimator is not None:
            if options.drop:
                pairs = zip(get_columns(X), get_feature_names(X), strict=True)
                X = select_columns(
                    X, [column for column, name in pairs if name not in options.drop]
                )
            features, table = (
                np.zeros((X.shape[0], 1)),
                FeatureTable.from_input(X, replace(options, drop=())),
            )
        dataset = create_training_dataset(
            features, labels, rows, own["groups"], own["times"], options, getattr(y, "name", None)
        )
        dataset = group_rows(dataset, table) if search.auto_groups else dataset
        return cls(search, config, dataset, table, classes, rows.splits, scorer, params, options, X)

    def get_identity(self) -> dict[str, Any]:
        """Return all that decides the result, by stored key. Some keys appear only if set."""
        search, has_X = self.search, self.table is not None or self.scorer is not None
        unnamed = replace(self.dataset, schema=replace(self.dataset.schema, target="y"))
        data = compute_fingerprint(unnamed.compute_fingerprint(), self.X if has_X else None)
        optional = {
            "sampler": self.config.sampler_names,
            "scoring": search.scoring,
            "cv": compute_fingerprint(self.splits) if self.splits else search.cv,
            "fit parameters": any(self.params) and compute_fingerprint(tuple(self.params)),
            "column types": self.table
            and self.read_options.categorical + self.read_options.numeric,
        }
        identity = {name: getattr(search, name) for name in _IDENTITY_PARAMS}
        identity |= {name: value for name, value in optional.items() if value}
        return identity | {"preset": self.config.preset_name, "fingerprint": data}

    def create_run(self, backend: Backend, seed: int) -> PythonRun:
        """Return the run with `seed`, whose data is shared through `backend`."""
        config, dataset, search = self.config, self.dataset, self.search
        labels, factory = np.array(dataset.schema.classes, self.classes.dtype), create_problem
        if self.table is not None or self.scorer is not None:
            table = backend.share(self.table or FeatureTable(self.X, dataset.values))
            if self.scorer is not None:
                function = ScorerFunction(
                    self.scorer, table, labels, backend.share(self.params.score), get_config()
                )
                config = replace(config, metric=create_scorer_metric(function))
            if self.table is not None:
                fit_params = backend.share(self.params.fit)
                factory = partial(
                    EstimatorProblem,
                    table=table,
                    classes=labels,
                    fit_params=fit_params,
                    sklearn_config=get_config(),
                )
        settings = Settings(
            preset=config.preset_name,
            optimizer=config.optimizer,
            particles=config.particles,
            generations=config.generations,
            metric=Settings.metric if self.scorer else str(config.metric),
            classifier=Settings.classifier
            if self.table is None
            else type(search.estimator).__name__,
            assess=search.assess,
            seed=seed,
            auto_groups=bool(search.auto_groups),
            sampler=",".join(config.sampler_names) or None,
            budget=search.budget,
        )
        request = Request(PYTHON_SOURCE, settings, replace(self.read_options, positive=None))
        assess = "none" if NO_HONEST_SCORE in dataset.notes else search.assess
        plan, leaks = plan_assessment(dataset, "none", seed, None), []
        if assess != "none":
            require_learnable(dataset)
            plan = (
                plan_given_splits(dataset, self.splits, assess)
                if self.splits
                else plan_assessment(dataset, assess, seed, None)
            )
            leaks = find_leaking_columns(self._get_typed_dataset())
        identity = request.create_identity(self._get_typed_dataset().compute_fingerprint())
        return PythonRun(request, dataset, plan, identity, leaks, config, factory, self.splits)

    def _get_typed_dataset(self) -> Dataset:
        if self.table is None or not isinstance(self.table.values, np.ndarray):
            return self.dataset
        schema = replace(self.dataset.schema, features=self.table.schema.features)
        return replace(self.dataset, schema=schema, values=self.table.values)


def _create_read_options(search: Any, X: Any) -> ReadOptions:
    def list_items(value: Any) -> tuple[str, ...]:
        is_single = isinstance(value, str) or not isinstance(value, Collection)
        return () if value is None else tuple(map(str, [value] if is_single else value))

    choices = {
        name: list_items(getattr(search, name))
        for name in ("categorical", "numeric", "drop", "missing")
    }
    if any(choices.values()) and not is_frame(X):
        raise InputError(
            "categorical, numeric, drop and missing describe a DataFrame. Pass X as one."
        )
    if choices["missing"] and search.estimator is not None:
        raise InputError(
            "estimator gets the cells of X as they are. Instead of missing, use NaN in X."
        )
    for key in ("categorical", "numeric", "drop"):
        choices[key] = tuple(find_column(get_feature_names(X), name, key) for name in choices[key])
    return replace(ReadOptions.from_dict(choices), positive=search.positive)


def _choose_preset(search: Any, param_names: Collection[str]) -> str:
    if search.preset != DEFAULT_PRESET:
        return search.preset
    location = None if search.checkpoint_dir is None else os.fspath(search.checkpoint_dir)
    stored = find_manifest(location, "SMOTESearchCV")
    if stored and stored["identity"].get("preset") == describe_value(SINGLE_CLASSIFIER_PRESET):
        return SINGLE_CLASSIFIER_PRESET  # it was the default of format 1
    return choose_default_preset(search.estimator is not None, param_names, search.optimizer)


def _create_config(search: Any, metric: Metric) -> SearchConfig:
    params, estimator = (
        convert_parameters({} if search.space is None else search.space),
        search.estimator,
    )
    if search.assess not in ASSESSMENTS:
        raise make_unknown_name_error("assess", str(search.assess), ASSESSMENTS)
    options: dict[str, Any] = {
        "preset_name": _choose_preset(search, params),
        "metric": metric,
        "optimizer": search.optimizer,
        "params": params,
        "sampler_names": parse_sampler_names(search.sampler),
        "budget": parse_budget(search.budget, "budget"),
        **get_budget(search),
    }
    if isinstance(search.cv, Integral):
        options["inner_folds"] = require_count("cv", search.cv, 2, MAX_SPLITS)
    if math.isinf(options["budget"]) and search.time_limit is None:
        raise InputError(f"budget={UNLIMITED!r} never ends by itself. Give time_limit too.")
    if estimator is None:
        return SearchConfig(**options)
    if isinstance(estimator, type | RegressorMixin) or not all(
        hasattr(estimator, name) for name in ("fit", "predict", "get_params")
    ):
        raise InputError(f"estimator is {estimator!r}. Give a classifier such as SVC(), or None.")
    return EstimatorConfig(classifier="estimator", estimator=estimator, **options)

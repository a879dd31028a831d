"""A search that ends in a model, as runs, estimators and suites see it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NotRequired, TypedDict

import numpy as np

from smoteopt_ray.data.dataset import Dataset, Feature
from smoteopt_ray.models.ensemble import Model, Predictions, pool_predictions
from smoteopt_ray.optimizers.protocol import Optimizer
from smoteopt_ray.search.history import History, Layout
from smoteopt_ray.search.objective import EvaluationResult
from smoteopt_ray.search.workers import SharedReference

MAX_COPIED_CELLS = 1 << 22


class SamplerSummary(TypedDict):
    """The search scores of one sampler's candidates, and their total `weight` in the model."""

    candidates: int
    best_score: float
    weight: float
    best_params: dict[str, Any]  # the sampler's own


class SearchSummary(TypedDict):
    """What a finished search found, under the keys of `result.json`."""

    best_params: dict[str, Any]
    samplers: NotRequired[dict[str, SamplerSummary]]  # best first; absent for plain SMOTE searches
    sampler_scores: NotRequired[dict[str, float]]  # from `Problem.compare_samplers`
    members: NotRequired[list[dict[str, Any]]]
    search_score: float
    budget_advice: NotRequired[str]
    selection: NotRequired[dict[str, dict[str, Any]]]
    notes: list[str]


@dataclass(frozen=True, eq=False)
class Problem(ABC):
    """An objective on some rows of a data set. Evaluating and fitting run on workers."""

    data: SharedReference[Dataset]
    rows: np.ndarray | None  # the training rows; None for all
    seed: int

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the fields only: each process fills its own caches."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def labels(self) -> Dataset:
        """The training rows without their feature values."""
        dataset = self.data.get()
        labels = replace(dataset, values=dataset.values[:, :0])
        return labels if self.rows is None else labels.take(self.rows)

    @property
    @abstractmethod
    def layout(self) -> Layout: ...

    @abstractmethod
    def create_optimizer(self) -> Optimizer:
        """Return the optimizer, or raise InputError if the settings do not suit the rows."""

    @abstractmethod
    def __call__(self, candidate: np.ndarray) -> EvaluationResult: ...

    @abstractmethod
    def fit_model(self, history: History) -> Model:
        """Return the final model of the search recorded in `history`."""

    @abstractmethod
    def fit_baselines(self) -> Mapping[str, Model]:
        """Return, by name, the models that a user would get from the same rows without a search."""

    @abstractmethod
    def reduce_effort(self) -> Problem:
        """Return the quickest search that gives a model of the same rows."""

    def predict_rows(self, model: Any, rows: np.ndarray) -> Predictions:
        """Return the predictions of `model` for these `rows` of the data."""
        values = self.data.get().values
        batches = np.array_split(rows, 1 + len(rows) * values.shape[1] // MAX_COPIED_CELLS)
        return pool_predictions([model.predict(values[batch]) for batch in batches])

    def get_mixable_rows(
        self, model: Any, rows: np.ndarray
    ) -> tuple[np.ndarray, Callable[..., np.ndarray]]:
        """Return the cells of `rows` as numbers, and the scores of `model` for any such cells."""
        return self.data.get().values[rows], model.predict_scores

    def list_columns(self) -> list[tuple[str, Feature | None, np.ndarray]]:
        """Return the name of each column of those cells, with its type and values if it has any."""
        dataset = self.data.get()
        return [(f.name, f, dataset.values[:, i]) for i, f in enumerate(dataset.schema.features)]

    def fit_fold_models(self, history: History, model: Model) -> list[tuple[Model, np.ndarray]]:
        """Return the final `model` of `history` as fitted on inner folds, with their test rows."""
        return []

    def compare_samplers(self) -> dict[str, float]:
        """Return each sampler's score under one fixed model, best first, if several apply."""
        return {}

    @abstractmethod
    def summarize(self, history: History) -> SearchSummary:
        """Return the findings of the search recorded in `history`."""

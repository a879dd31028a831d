"""Fit candidates on one set of training rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from smoteopt_ray.data.dataset import Dataset
from smoteopt_ray.data.derived_features import FeatureDeriver
from smoteopt_ray.models.decision import DecisionRule
from smoteopt_ray.models.ensemble import ELEMENT_BATCH_SIZE, Model
from smoteopt_ray.models.family import Params
from smoteopt_ray.models.members import NO_RESAMPLING, EnsembleMember, InputBatch, fit_member
from smoteopt_ray.models.subsampling import sample_rows
from smoteopt_ray.models.training_set import TrainingSet
from smoteopt_ray.search.config import SearchConfig
from smoteopt_ray.seeds import create_rng

MAX_CACHED_ELEMENTS = 1 << 22
MAX_VALIDATION_ROWS_PER_CLASS = 6_000
MAX_SYNTHETIC_ROWS_IN_SAMPLE = 200_000


class Trainer(Protocol):
    """Training rows and test rows, prepared once for all candidates."""

    def predict_test_rows(self, member: Any) -> np.ndarray:
        """Return the scores of the test rows under the fitted `member`."""

    def fit_member(self, params: Params, seed: int) -> Any:
        """Fit the candidate `params` with `seed`."""

    def create_model(self, members: Sequence[tuple[Any, float]], decision: DecisionRule) -> Any:
        """Return the model of the (member, weight) pairs `members`, under the rule `decision`."""


class DatasetTrainer:
    """A `Trainer` of model families on rows of a data set.

    Parameters
    ----------
    dataset, config : the rows, and the families and samplers that candidates select from.
    train, test : row indices; `train` is None for all rows.
    seed : drives the auxiliary models and the subsampling.
    max_rows_per_class : a larger class is subsampled to about this size.
    """

    def __init__(
        self,
        dataset: Dataset,
        config: SearchConfig,
        train: np.ndarray | None,
        test: np.ndarray,
        seed: int,
        max_rows_per_class: int | None,
    ) -> None:
        self._dataset, self._config, self._test, self._seed = dataset, config, test, seed
        self._deriver = None
        if config.preset.derives_features and FeatureDeriver.applies_to(dataset.schema):
            rows = dataset if train is None else dataset.take(train)
            (self._deriver, dataset), train = FeatureDeriver.fit_transform(rows, seed), None
        options = config.preset.missing_indicators, max_rows_per_class
        training = self._training = TrainingSet.from_dataset(dataset, train, seed, *options)
        if self._deriver and (kept := self._training.rows) is not None:  # frees the other rows
            rows = dataset.take(kept)
            self._training = replace(self._training, dataset=rows, rows=np.arange(len(kept)))
        self._element_count = len(test) * training.X.shape[1]
        self._cached_batch = (
            self._create_batch(test) if self._element_count <= MAX_CACHED_ELEMENTS else None
        )

    def _create_batch(self, rows: np.ndarray) -> InputBatch:
        values = self._dataset.values[rows]
        return InputBatch(
            self._deriver.transform(values) if self._deriver else values, self._training.encoder
        )

    @cached_property
    def _validation(self) -> tuple[np.ndarray, ...]:
        """A weighted sample of the test rows, which early stopping scores after every round."""
        y, rng = self._dataset.y[self._test], create_rng(self._seed, "validation rows")
        kept, weights = sample_rows(y, np.ones(len(y)), MAX_VALIDATION_ROWS_PER_CLASS, rng)
        if self._dataset.weights is not None:
            weights *= self._dataset.weights[self._test[kept]]
        return self._create_batch(self._test[kept]).values, y[kept], weights

    def fit_member(self, params: Params, seed: int) -> EnsembleMember:
        """Fit the candidate `params` with `seed`."""
        family, training = self._config.get_family(params), self._training
        sampler, model_params = self._config.split_params(params)
        plan = (
            sampler.sample(training.sampler_input, params, seed)
            if family.uses_sampler
            else NO_RESAMPLING
        )
        if len(training.y) < training.class_counts.sum():  # the real rows are a sample too
            plan = plan.subsample_synthetic_rows(MAX_SYNTHETIC_ROWS_IN_SAMPLE, seed)
        stops_early = family.get_refit_params is not None and len(self._test) > 0
        validation = self._validation if stops_early else None
        return fit_member(training, family, model_params, seed, plan, validation)

    def predict_test_rows(self, member: EnsembleMember) -> np.ndarray:
        """Return the scores of the test rows under the fitted `member`."""
        if self._cached_batch:
            return member.predict_scores(self._cached_batch)
        batches = np.array_split(self._test, self._element_count // ELEMENT_BATCH_SIZE)
        return np.vstack(
            [member.predict_scores(self._create_batch(rows)) for rows in batches if len(rows)]
        )

    def create_model(self, members: Sequence[tuple[Any, float]], decision: DecisionRule) -> Model:
        """Return the ensemble of the (member, weight) pairs `members` under `decision`."""
        weighted = [replace(member, weight=weight) for member, weight in members]
        return Model(
            self._dataset.schema, self._training.encoder, weighted, decision, deriver=self._deriver
        )

"""The members of an ensemble: one family's models, fitted on resampled rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from smoteopt_ray.data.encoding import Encoder
from smoteopt_ray.models.family import FittedModel, ModelFamily, Params, TrainingData
from smoteopt_ray.models.training_set import TrainingSet
from smoteopt_ray.models.transforms import FeatureTransform
from smoteopt_ray.samplers.base import SamplingPlan

RAW, ENCODED = "raw", "standard"  # the `distance` of a member that has no learned transform
NO_RESAMPLING = SamplingPlan()


@dataclass(frozen=True, eq=False)
class InputBatch:
    """Raw `values` to predict, with each encoded or transformed form of them computed once."""

    values: np.ndarray
    encoder: Encoder
    _cache: dict[str, np.ndarray] = field(default_factory=dict, init=False)

    def get_matrix(self, distance: str, transform: FeatureTransform) -> np.ndarray:
        """Return the rows under `transform`, which is cached by the name `distance`."""
        if distance == RAW:
            return self.values
        if ENCODED not in self._cache:
            self._cache[ENCODED] = self.encoder.transform(self.values)
        if distance not in self._cache:
            self._cache[distance] = transform.apply(self._cache[ENCODED])
        return self._cache[distance]


@dataclass(frozen=True, eq=False)
class EnsembleMember:
    """One fitted candidate."""

    distance: str  # members of one ensemble that share this name share the transform
    transform: FeatureTransform
    models: Sequence[FittedModel]  # together they give a column per scored class
    weight: float = 1.0  # the factor on its scores in the ensemble's sum

    def predict_scores(self, batch: InputBatch) -> np.ndarray:
        """Return a column of scores per scored class for the rows of `batch`."""
        X = batch.get_matrix(self.distance, self.transform)
        columns = [model.predict_scores(X).reshape(len(X), -1) for model in self.models]
        return columns[0] if len(columns) == 1 else np.hstack(columns)


def fit_member(
    training: TrainingSet,
    family: ModelFamily,
    params: Params,
    seed: int,
    plan: SamplingPlan = NO_RESAMPLING,
    validation: tuple[np.ndarray, ...] | None = None,
) -> EnsembleMember:
    """Fit `family` with `params` and `seed` on the rows of `training`, resampled by `plan`.

    `validation` is for a family that stops early.
    """
    schema, is_discrete = training.dataset.schema, training.encoder.is_discrete
    distance, transform, X = ENCODED, FeatureTransform(), training.X
    if family.input_kind == "raw":
        assert training.rows is not None
        distance, X, is_discrete = RAW, training.dataset.values[training.rows], schema.is_discrete
    elif family.input_kind == "transformed":
        distance = params["distance"]
        transform, X = training.apply_distance(distance)
    X, y = plan.resample_features(X, is_discrete), plan.resample_column(training.y)
    cache = training.family_cache if plan is NO_RESAMPLING else {}
    data = TrainingData(X, y, plan.resample_weights(training.weights), schema, cache, validation)
    return EnsembleMember(distance, transform, family.fit(data, params, seed))

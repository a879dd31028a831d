"""`AdaRBFNNClassifier`."""

import math
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np

from smoteopt_ray.data.drift import summarize_columns
from smoteopt_ray.data.readers.frames import create_dataset
from smoteopt_ray.errors import InputError
from smoteopt_ray.estimators.classifier import AllowEmpty, ModelClassifier
from smoteopt_ray.estimators.inputs import check_labels, check_X
from smoteopt_ray.estimators.search_session import RandomState, require_count, resolve_seed
from smoteopt_ray.estimators.sklearn_private import check_sample_weight
from smoteopt_ray.models.decision import DecisionRule
from smoteopt_ray.models.ensemble import Model
from smoteopt_ray.models.members import fit_member
from smoteopt_ray.models.network import PAPER_NETWORK_FAMILY
from smoteopt_ray.models.training_set import TrainingSet
from smoteopt_ray.seeds import derive_seed


class AdaRBFNNClassifier(ModelClassifier):
    """AdaBoost over radial basis function networks; one-vs-rest for more than two classes.

    It imputes and standardises its input, and reads a DataFrame's categories, booleans and dates.
    It does not resample, and its probabilities are uncalibrated: `SMOTESearchCV` adds SMOTE,
    hyperparameter search and calibration.

    Parameters
    ----------
    n_estimators : the maximum number of boosting rounds.
    n_centers : hidden units in each round's network, at most one per row.
    width : a factor on the units' width.
    allow_empty : names of columns that may be entirely missing at prediction, or True for all.
    random_state : an integer makes the result reproducible.
    """

    def __init__(
        self,
        n_estimators: int = 10,
        n_centers: int = 20,
        *,
        width: float = 1.0,
        allow_empty: AllowEmpty = False,
        random_state: RandomState = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.n_centers = n_centers
        self.width = width
        self.allow_empty = allow_empty
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on `X` and `y`. `sample_weight` initialises boosting; weight 0 excludes a row."""
        if not isinstance(self.width, Real) or not 0 < self.width < math.inf:
            raise InputError(f"width must be a number above 0, not {self.width!r}.")
        params = {
            "rounds": require_count("n_estimators", self.n_estimators, maximum=1_000),
            "centres": require_count("n_centers", self.n_centers, maximum=2_048),
            "width": self.width,
        }
        X, seed = check_X(X), derive_seed(resolve_seed(self.random_state), "adarbfnn")
        classes, class_indices = check_labels(X, y)
        weights = check_sample_weight(sample_weight, class_indices)
        rows = None if weights.all() else np.flatnonzero(weights)
        dataset = create_dataset(X, classes[class_indices])
        training_set = TrainingSet.from_dataset(dataset, rows, seed)
        if np.count_nonzero(training_set.class_counts) < 2:
            raise InputError("Only one class has sample_weight above zero; two are required.")
        weights = weights[weights > 0]
        training_set = replace(training_set, weights=(weights / weights.mean()).astype(np.float32))
        member = fit_member(training_set, PAPER_NETWORK_FAMILY, params, seed)
        # Summaries are per class, because a preceding sampler changes the class proportions.
        subset = dataset if rows is None else dataset.take(rows)
        summaries = summarize_columns(dataset.schema, subset.values, subset.y)
        decision = DecisionRule.create_default(len(classes))
        model = Model(dataset.schema, training_set.encoder, [member], decision, summaries)
        self._set_fitted_model(model, classes, X)
        return self

"""Predictions in scikit-learn's terms, from a model that orders its classes by size."""

import warnings
from collections.abc import Collection
from contextlib import nullcontext, suppress
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from smoteopt_ray.data.dataset import Schema
from smoteopt_ray.data.drift import MIN_ROWS, ColumnSummaries, DriftCheck
from smoteopt_ray.data.readers.frame_kinds import (
    convert_records,
    get_columns,
    is_frame,
    select_columns,
)
from smoteopt_ray.data.readers.frames import list_column_names, read_feature_values, to_dense_array
from smoteopt_ray.distributed.threads import count_available_cores
from smoteopt_ray.errors import InputError
from smoteopt_ray.estimators.inputs import check_X, require_feature_count, set_feature_attributes
from smoteopt_ray.estimators.search_session import resolve_worker_count
from smoteopt_ray.models.ensemble import Model
from smoteopt_ray.models.sklearn_adapter import SklearnModelAdapter
from smoteopt_ray.thread_limits import limit_blas_threads

type AllowEmpty = bool | str | Collection[str]


class DriftWarning(UserWarning):
    """A column of the rows to predict differs from the training rows."""


class ModelClassifier(ClassifierMixin, BaseEstimator):
    """The prediction methods of a fitted model. A subclass's `fit` calls `_set_fitted_model`."""

    allow_empty: AllowEmpty = False

    def _set_fitted_model(self, model: Any, classes: np.ndarray, X: Any) -> None:
        """Store `model`, its sorted `classes`, and the columns of its training input `X`."""
        set_feature_attributes(self, X)
        self._columns = get_columns(X) if is_frame(X) else None
        self._feature_names = list_column_names(X)
        names = zip(self._columns, self._feature_names, strict=True) if self._columns else ()
        self._renamed_columns = {old for old, new in names if str(old) != " ".join(new.split())}
        self._model, self.classes_ = model, classes
        labels = classes.tolist()
        # For each of the model's classes, its index in `classes_`.
        self._label_indices = np.array([labels.index(label) for label in model.schema.classes])

    def _get_model(self) -> Any:
        if not hasattr(self, "classes_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._model

    @property
    def _thread_count(self) -> int:
        n_jobs = getattr(self, "n_jobs", None)
        return 1 if n_jobs is None else resolve_worker_count(n_jobs) or count_available_cores()

    def _read_input(self, X: Any, checks_drift: bool = True) -> tuple[Any, np.ndarray | None]:
        """Return `X` as the model takes it, and its typed values if they are known."""
        model, X = self._get_model(), check_X(convert_records(X))
        if not is_frame(X) or self._columns is None:
            require_feature_count(self, X)
        if not is_frame(X) and self._columns is not None and not self._is_array_compatible():
            import pandas as pd

            X = pd.DataFrame(X.toarray() if hasattr(X, "toarray") else X, columns=self._columns)
        values, allow_empty = None, self.allow_empty
        if isinstance(model, Model):
            X = values = self._read_values(X, model.schema)
        elif model.profile and X.shape[0] >= MIN_ROWS:
            # The user's estimator decides which columns it uses, and what it accepts in them.
            with suppress(InputError):
                values, allow_empty = self._read_values(X, model.profile[0]), True
        if checks_drift and model.profile and values is not None and len(values) >= MIN_ROWS:
            self._check_drift(model.profile[0], model.profile[1], values, allow_empty)
        return X, values

    def _score_input(self, rows: Any) -> np.ndarray:
        if not isinstance(model := self._model, Model):
            return model.predict_scores(rows)
        # A scikit-learn member limits the BLAS threads; the context restores the caller's limit.
        has_adapter = any(isinstance(item.models[0], SklearnModelAdapter) for item in model.members)
        with limit_blas_threads() if has_adapter else nullcontext():
            return model.predict_scores(rows, self._thread_count)

    def _predict_scores(self, X: Any) -> np.ndarray:
        return self._score_input(self._read_input(X)[0])

    def _read_values(self, X: Any, schema: Schema) -> np.ndarray:
        if self._columns is None:  # fitted on an array, whose columns are called x0, x1 and so on
            if is_frame(X) and set(get_columns(X)) != {item.name for item in schema.features}:
                X = to_dense_array(X)
        elif self._renamed_columns and is_frame(X) and self._renamed_columns <= {*get_columns(X)}:
            # The feature `age`, fitted from the column `age `, must not match a new column `age`.
            present = set(get_columns(X))
            X = select_columns(X, [column for column in self._columns if column in present])
        return read_feature_values(X, schema)

    @staticmethod
    def _check_drift(
        schema: Schema, summaries: ColumnSummaries, values: np.ndarray, allow_empty: AllowEmpty
    ) -> None:
        if allow_empty is True:
            allow_empty = [feature.name for feature in schema.features]
        allowed = [allow_empty] if isinstance(allow_empty, str) else allow_empty or ()
        check = DriftCheck(schema, summaries)
        check.add_batch(values)
        drifts = check.find_drift(allowed)
        if emptied := [drift for drift in drifts if drift.is_emptied]:
            raise InputError(
                f"{' '.join(drift.message for drift in emptied)} Correct X, or predict anyway "
                f"with set_params(allow_empty={[drift.column for drift in emptied]})."
            )
        for drift in drifts:
            warnings.warn(drift.message, DriftWarning, stacklevel=5)

    def _is_array_compatible(self) -> bool:
        features = self._model.schema.features
        is_numeric = all(feature.kind in ("number", "integer") for feature in features)
        is_complete = len(features) == self.n_features_in_
        return isinstance(self._model, Model) and is_numeric and is_complete

    def predict(self, X: Any) -> np.ndarray:
        """Return the class of each row of `X`. A DataFrame's columns are matched by name."""
        scores = self._predict_scores(X)
        return self.classes_[self._label_indices[self._model.decision.predict_classes(scores)]]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the class probabilities of each row of `X`, in the order of `classes_`."""
        scores = self._predict_scores(X)
        return self._model.decision.predict_probabilities(scores)[:, self._label_indices.argsort()]

    def decision_function(self, X: Any) -> np.ndarray:
        """Return a score per row of `X` and class; for two classes, one score per row.

        That score is positive where `classes_[1]` is predicted.
        """
        margins = self._predict_scores(X).astype(float) - self._model.decision.thresholds
        if len(self.classes_) > 2:
            return margins[:, self._label_indices.argsort()]
        if self._label_indices[1]:
            return margins[:, 0]
        return np.finfo(float).tiny - margins[:, 0]  # a tie goes to the model's first class

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

"""imbalanced-learn's sampler protocol: the outputs have the types of the inputs."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin

from smoteopt_ray.data.readers.frame_kinds import is_frame, take_rows
from smoteopt_ray.errors import InputError
from smoteopt_ray.estimators.feature_table import FeatureTable
from smoteopt_ray.estimators.inputs import check_labels, check_X, set_feature_attributes


class BaseResampler(OneToOneFeatureMixin, BaseEstimator, ABC):
    """Validates and converts the inputs. A subclass selects or creates rows in `_resample`."""

    @abstractmethod
    def _resample(
        self, table: FeatureTable, classes: np.ndarray, y: np.ndarray
    ) -> tuple[Any, np.ndarray]:
        """Return the new X, and for each of its rows the input row whose label it has.

        `y` holds indices into `classes`. This also sets `sampling_strategy_`.
        """

    def fit(self, X: Any, y: Any) -> Self:
        """Resample `X` and `y`, and keep only the fitted attributes."""
        self.fit_resample(X, y)
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Return `X` and `y` resampled, each with the type of its input."""
        return self._resample_with_input_types(X, y, self._resample)

    def _resample_with_input_types(
        self, X: Any, y: Any, resample: Callable[..., Any]
    ) -> tuple[Any, Any]:
        valid_X = check_X(X, allow_duplicate_names=True)
        classes, indices = check_labels(valid_X, _flatten_labels(y))
        new_X, source_rows = resample(FeatureTable.from_input(valid_X), classes, indices)
        set_feature_attributes(self, valid_X)
        if hasattr(y, "iloc"):
            new_y = y.take(source_rows)
            new_y.index = new_X.index if hasattr(new_X, "iloc") else range(len(source_rows))
        elif hasattr(y, "is_null") or is_frame(y):  # a Series or frame of polars or Arrow
            new_y = take_rows(y, source_rows)
        else:
            new_y = np.asarray(y).take(source_rows, axis=0)
            new_y = new_y.ravel() if new_y.size == len(source_rows) else new_y
        new_X = new_X.tolist() if isinstance(X, list) else new_X
        return new_X, new_y.tolist() if isinstance(y, list) else new_y

    def __sklearn_tags__(self) -> Any:
        from imblearn.base import BaseSampler

        tags = BaseSampler.__sklearn_tags__(self)
        tags.input_tags.allow_nan = True
        return tags


def _flatten_labels(y: Any) -> Any:
    """Return `y` as one label per row, also if it is a column vector or one-hot encoded."""
    if y is None or (labels := np.asarray(y)).ndim != 2:
        return y
    if labels.shape[1] == 1:
        return labels[:, 0]
    if not (np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all()):
        raise InputError("Multilabel and multioutput targets are not supported in y.")
    return labels.argmax(axis=1)

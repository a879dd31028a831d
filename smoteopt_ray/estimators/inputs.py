"""The handling of X, y and nested estimators that scikit-learn's conventions require."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from smoteopt_ray.data.readers import frame_kinds
from smoteopt_ray.data.readers.frame_kinds import get_columns, is_frame
from smoteopt_ray.errors import InputError
from smoteopt_ray.models.classifiers import set_random_states

_MISSING_LABELS = "y has missing values (NaN). Remove or label those rows."


def check_X(X: Any, allow_duplicate_names: bool = False) -> Any:
    """Return `X` as it is if it is a DataFrame, or else as a numeric array or CSR matrix.

    NaN is allowed. Duplicate column names are an error unless `allow_duplicate_names`.
    """
    if is_frame(X):
        if not allow_duplicate_names:
            frame_kinds.require_unique_columns(get_columns(X))
        return X
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub":
        with np.errstate(over="ignore", invalid="ignore"):
            if X.dtype.kind != "f" or np.isfinite(X.sum()):  # much faster than check_array
                return X
    return check_array(X, accept_sparse="csr", ensure_all_finite="allow-nan", input_name="X")


def check_labels(X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Validate the labels `y` of `X`. Return the sorted classes and each row's class index."""
    if y is None:
        raise InputError("Fitting requires y to be passed, but the target y is None.")
    if not (type(y) is np.ndarray and y.shape == X.shape[:1] and y.dtype.kind in "iub"):
        if frame_kinds.has_nulls(y):
            raise InputError(_MISSING_LABELS)
        y = column_or_1d(np.asarray(y), warn=True)  # or nullable integers would become floats
        check_consistent_length(X, y)
        if y.dtype == object:
            import pandas as pd

            if pd.isna(y).any():
                raise InputError(_MISSING_LABELS)
            if len({isinstance(label, str) for label in pd.unique(y)}) > 1:
                raise InputError("y mixes text and numbers. Convert it to one of them.")
        check_classification_targets(y)
    bounds = np.array([y.min(), y.max()]) if len(y) and y.dtype.kind in "iu" else None
    is_consecutive = bounds is not None and int(bounds[1]) - int(bounds[0]) == 1
    classes: Any = bounds if is_consecutive else np.unique(y)
    if len(classes) < 2:
        summary = f"only one class: {classes.tolist()[0]!r}" if len(y) else "no class"
        raise InputError(f"y has {summary}, with {len(y)} rows. Add rows of another class.")
    indices = (y == classes[1]).astype(np.int32) if len(classes) == 2 else classes.searchsorted(y)
    return classes, indices


def clone_with_params(estimator: Any, params: dict[str, Any], seed: int) -> Any:
    """Return a clone of `estimator` with copies of `params`, and `seed` for unset random states."""
    return set_random_states(clone(estimator).set_params(**clone(params, safe=False)), seed)


def set_feature_attributes(estimator: Any, X: Any) -> None:
    """Set `n_features_in_` and `feature_names_in_` of `estimator` from `X`."""
    estimator.n_features_in_ = X.shape[1]
    vars(estimator).pop("feature_names_in_", None)
    if is_frame(X) and all(isinstance(name, str) for name in get_columns(X)):
        estimator.feature_names_in_ = np.asarray(get_columns(X), object)


def require_feature_count(estimator: Any, X: Any) -> None:
    """Raise InputError unless `X` has the column count that `estimator` was fitted on."""
    if X.shape[1] != estimator.n_features_in_:
        raise InputError(
            f"X has {X.shape[1]} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )

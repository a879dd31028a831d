"""The resamplers that a search is compared with, from imbalanced-learn."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from imblearn.combine import SMOTEENN, SMOTETomek
from imblearn.over_sampling import (
    ADASYN,
    SMOTE,
    SMOTEN,
    SMOTENC,
    SVMSMOTE,
    BorderlineSMOTE,
    KMeansSMOTE,
    RandomOverSampler,
)
from imblearn.under_sampling import NeighbourhoodCleaningRule, OneSidedSelection, RandomUnderSampler

from smoteopt_ray.data.encoding import Encoder
from smoteopt_ray.errors import RunError, make_unknown_name_error
from smoteopt_ray.suites.methods import RESAMPLERS

SMOTE_NEIGHBOR_COUNT, DANGER_NEIGHBOR_COUNT, CLUSTER_COUNT = 5, 10, 8
# imbalanced-learn reports these outcomes only by the text of an exception.
_NO_PARENTS = (
    "Not any neig|No samples will be generated|No clusters found|considered as noise"
    "|float NaN to integer"  # every cluster of k-means consists of equal rows
)


def resample(
    name: str,
    X: np.ndarray,
    y: np.ndarray,
    seed: int,
    notes: list[str] | None = None,
    categorical: Sequence[int] = (),
) -> tuple[np.ndarray, np.ndarray]:
    """Return `X` and `y` after the resampler `name` with `seed`. `ros` and `smote` append rows.

    A class with a single row is kept unchanged: SMOTE has no neighbor for it, and undersampling
    would shrink every other class to one row. A variant of SMOTE that finds no rows to start from
    becomes plain SMOTE, and adds that to `notes`. `categorical` are the columns of codes.
    """
    if name not in RESAMPLERS:
        raise make_unknown_name_error("resampler", name, RESAMPLERS)
    counts = np.bincount(y)
    sizes = counts[counts > 1]
    if name == "none" or len(sizes) < 2:
        return X, y
    is_singleton = counts[y] == 1
    samplers = _create_samplers(int(sizes.min()), int(sizes.sum()), categorical, X.shape[1], seed)
    try:
        new_X, new_y = samplers[name].fit_resample(X[~is_singleton], y[~is_singleton])
    except (RuntimeError, ValueError) as error:
        if not re.search(_NO_PARENTS, str(error)):
            raise
        new_X, new_y = samplers["smote"].fit_resample(X[~is_singleton], y[~is_singleton])
        if notes is not None:
            notes.append(f"{name} found no rows to oversample from, so plain SMOTE ran.")
    new_X, new_y = (
        np.concatenate([X[is_singleton], new_X]),
        np.concatenate([y[is_singleton], new_y]),
    )
    if len(np.unique(new_y)) < 2:
        raise RunError(f"{name} left fewer than two classes, so no classifier can be trained.")
    return new_X, new_y


def resample_with_categories(
    X: np.ndarray, y: np.ndarray, encoder: Encoder, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return `X`, a matrix of `encoder`, and `y` after SMOTE-NC with `seed`.

    The indicators of one feature are one category.
    """
    offset, features = len(encoder.continuous), encoder.indicator_features
    blocks = [offset + np.flatnonzero(features == index) for index in np.unique(features)]
    levels = [np.unique(X[:, block], axis=0, return_inverse=True) for block in blocks]
    coded = np.column_stack((X[:, :offset], *(codes for _, codes in levels)))
    coded, y = resample("smote-nc", coded, y, seed, categorical=range(offset, coded.shape[1]))
    result = np.empty((len(y), X.shape[1]), np.float32)
    result[:, :offset] = coded[:, :offset]
    for block, (rows, _), codes in zip(blocks, levels, coded.T[offset:], strict=True):
        result[:, block] = rows[codes.astype(int)]
    return result, y


def _create_samplers(
    min_class_size: int, row_count: int, categorical: Sequence[int], column_count: int, seed: int
) -> dict[str, Any]:
    k = min(SMOTE_NEIGHBOR_COUNT, min_class_size - 1)
    options, m = {"k_neighbors": k, "random_state": seed}, min(DANGER_NEIGHBOR_COUNT, row_count - 1)
    smote, is_nominal = SMOTE(**options), len(categorical) == column_count
    smote_nc = SMOTEN(**options) if is_nominal else SMOTENC(list(categorical), **options)
    return {
        "borderline-smote": BorderlineSMOTE(m_neighbors=m, **options),
        "adasyn": ADASYN(n_neighbors=k, random_state=seed),
        "smote-nc": smote_nc if categorical else smote,
        "svm-smote": SVMSMOTE(m_neighbors=m, **options),
        "kmeans-smote": KMeansSMOTE(
            k_neighbors=min(2, k),
            kmeans_estimator=min(CLUSTER_COUNT, row_count),
            # The default demands a cluster that is half minority, which few such tables have.
            cluster_balance_threshold=min_class_size / row_count,
            random_state=seed,
        ),
        "rus": RandomUnderSampler(random_state=seed),
        "ros": RandomOverSampler(random_state=seed),
        "smote": smote,
        "smote-tl": SMOTETomek(smote=smote),
        "smote-enn": SMOTEENN(smote=smote),
        "ncl": NeighbourhoodCleaningRule(),
        "oss": OneSidedSelection(random_state=seed),
    }

"""Each sampler against imbalanced-learn's."""

import numpy as np
import pytest
from imblearn.over_sampling import ADASYN, BorderlineSMOTE
from imblearn.under_sampling import EditedNearestNeighbours, RandomUnderSampler
from sklearn.datasets import make_classification
from sklearn.utils.class_weight import compute_sample_weight

from smoteopt_ray.samplers.base import SamplerInput
from smoteopt_ray.samplers.registry import SAMPLERS

X, Y = make_classification(600, 6, weights=[0.85], class_sep=0.7, random_state=0)
X = X.astype(np.float32)
MINORITY = np.flatnonzero(Y == 1)
SMOTE_PARAMS = {"N": 4, "k": 5}
TARGET = {1: 5 * len(MINORITY)}


def create_plan(name, params):
    return SAMPLERS[name].sample(SamplerInput(X, Y, np.bincount(Y)), params, 0)


def test_borderline_smote_has_the_same_parents():
    oracle = BorderlineSMOTE(sampling_strategy=TARGET, random_state=0)
    expected_labels = oracle.fit_resample(X, Y)[1]
    plan = create_plan("borderline-smote", SMOTE_PARAMS)
    assert set(plan.parent_pairs[:, 0]) == set(oracle.in_danger_indices[1])
    assert len(set(plan.parent_pairs[:, 0])) < len(MINORITY)
    np.testing.assert_array_equal(plan.resample_column(Y), expected_labels)


def test_adasyn_gives_each_parent_as_many_rows():
    oracle = ADASYN(sampling_strategy=TARGET, random_state=0)
    expected_size = len(oracle.fit_resample(X, Y)[1])
    neighbors = oracle.nn_.fit(X).kneighbors(X[MINORITY], return_distance=False)[:, 1:]
    ratios = (Y[neighbors] != 1).mean(axis=1)
    quotas = ratios / ratios.sum() * 4 * len(MINORITY)
    assert len(X) + np.rint(quotas).sum() == expected_size  # these are the oracle's quotas
    counts = np.bincount(create_plan("adasyn", SMOTE_PARAMS).parent_pairs[:, 0], minlength=len(X))
    assert np.abs(counts[MINORITY] - quotas).max() < 1
    assert counts.sum() == 4 * len(MINORITY)


def test_smote_enn_removes_the_same_rows():
    oversampled, cleaned = (create_plan(name, SMOTE_PARAMS) for name in ("smote", "smote-enn"))
    is_discrete = np.zeros(X.shape[1], bool)
    rows, oracle = oversampled.resample_features(X, is_discrete), EditedNearestNeighbours()
    oracle.set_params(sampling_strategy="all").fit_resample(rows, oversampled.resample_column(Y))
    expected = rows[np.sort(oracle.sample_indices_)]
    assert len(expected) < len(rows)
    np.testing.assert_array_equal(cleaned.resample_features(X, is_discrete), expected)


def test_undersampling_keeps_as_many_distinct_rows():
    kept = create_plan("undersampling", {"balance": 1.0}).kept_rows
    expected = RandomUnderSampler().fit_resample(X, Y)[1]
    np.testing.assert_array_equal(np.bincount(Y[np.unique(kept)]), np.bincount(expected))
    assert len(create_plan("undersampling", {"balance": 0.0}).kept_rows) == len(X)


def test_class_weights_are_balanced_ones():
    weights = create_plan("class-weight", {"balance": 1.0}).row_weights
    assert weights / weights.mean() == pytest.approx(compute_sample_weight("balanced", Y))

import numpy as np
import pytest
from imblearn.ensemble import RUSBoostClassifier
from sklearn.datasets import make_blobs
from sklearn.metrics import balanced_accuracy_score

from smoteopt_ray.errors import InputError, RunError
from smoteopt_ray.suites.baselines import resample
from smoteopt_ray.suites.boosters import ResamplingBooster, make_ensemble_baseline
from smoteopt_ray.suites.methods import ENSEMBLE_BASELINES, RESAMPLERS


def make_data(sizes, cluster_std=0.6, seed=0):
    centers = [[0, 0], [3, 0], [0, 3], [3, 3]][: len(sizes)]
    X, y = make_blobs(sizes, centers=centers, cluster_std=cluster_std, random_state=seed)
    return X.astype(np.float32), y


@pytest.mark.parametrize(
    ("name", "counts"),
    [("none", [60, 4]), ("rus", [4, 4]), ("ros", [60, 60]), ("smote", [60, 60])],
)
def test_class_sizes_with_four_minority_rows(name, counts):
    assert np.bincount(resample(name, *make_data([60, 4]), 0)[1]).tolist() == counts


@pytest.mark.parametrize("name", ["ncl", "oss"])
def test_cleaning_removes_only_majority_rows(name):
    majority, minority = np.bincount(resample(name, *make_data([100, 20], 1.5), 0)[1])
    assert majority < 100
    assert minority == 20


@pytest.mark.parametrize("name", ["smote-tl", "smote-enn"])
def test_cleaning_after_smote_keeps_some_synthetic_rows(name):
    X, y = make_data([100, 20], 1.5)
    cleaned, oversampled = (set(map(bytes, resample(n, X, y, 0)[0])) for n in (name, "smote"))
    assert cleaned < oversampled
    assert cleaned - set(map(bytes, X))


@pytest.mark.parametrize("name", RESAMPLERS)
def test_singleton_class_is_kept_and_does_not_shrink_other_classes(name):
    X, y = make_data([50, 12, 6, 1])
    new_X, new_y = resample(name, X, y, 3)
    np.testing.assert_array_equal(new_X[new_y == 3], X[y == 3])
    assert np.count_nonzero(new_y == 2) >= 6
    assert new_X.dtype == np.float32
    np.testing.assert_array_equal(new_X, resample(name, X, y, 3)[0])


def test_removing_a_class_raises():
    X = np.arange(40, dtype=np.float32)[:, None]
    with pytest.raises(RunError, match="fewer than two classes"):
        resample("smote-enn", X, np.arange(40) % 2, 0)


def test_unknown_name_suggests_closest_match():
    with pytest.raises(InputError, match="Did you mean smote-enn"):
        resample("smoteenn", *make_data([9, 4]), 0)
    with pytest.raises(InputError, match="Did you mean rusboost"):
        make_ensemble_baseline("rusbost", 0)


@pytest.mark.parametrize("name", ENSEMBLE_BASELINES)
@pytest.mark.parametrize("sizes", [[80, 4], [60, 12, 6]])
def test_ensemble_baselines_are_accurate_and_deterministic(name, sizes):
    X, y = make_data(sizes, 0.4)
    X_test, y_test = make_data([30] * len(sizes), 0.4, seed=1)
    first, second = (make_ensemble_baseline(name, 5).fit(X, y) for _ in range(2))
    assert balanced_accuracy_score(y_test, first.predict(X_test)) > 0.85
    np.testing.assert_array_equal(first.predict_proba(X_test), second.predict_proba(X_test))


@pytest.mark.parametrize("name", ["rusboost", "cusboost", "smoteboost"])
def test_tree_weights_match_adaboost_m2_on_original_rows(name):
    X, y = make_data([80, 15], 1.6)
    model = ResamplingBooster(name, rounds=3).fit(X, y)
    weights = np.ones(len(y))
    assert len(model.trees_) == 3
    for tree, tree_weight in zip(model.trees_, model.tree_weights_, strict=True):
        true_class_probability = tree.predict_proba(X)[np.arange(len(y)), y]
        error = np.average(1 - true_class_probability, weights=weights)
        assert tree_weight == pytest.approx(np.log((1 - error) / error))
        weights *= np.exp(-tree_weight * true_class_probability)


def test_rusboost_fits_data_that_imbalanced_learn_rejects():
    X, y = np.zeros((40, 1), dtype=np.float32), (np.arange(40) >= 4).astype(int)
    with pytest.raises(ValueError, match="worse than random"):
        RUSBoostClassifier(random_state=0).fit(X, y)
    assert make_ensemble_baseline("rusboost", 0).fit(X, y).predict(X).tolist() == [1] * 40

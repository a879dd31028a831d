"""The families of `best`, against scikit-learn, and as one saved model."""

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.svm import SVC

from smoteopt_ray import SMOTESearchCV
from smoteopt_ray.data.dataset import Schema
from smoteopt_ray.models.family import TrainingData, encode_signed_labels
from smoteopt_ray.models.forest import Forest, fit_forest
from smoteopt_ray.models.registry import FAMILIES
from smoteopt_ray.persistence.model_file import load_model, serialize_model
from smoteopt_ray.storage import Directory


def make_table(rows):
    X, y = make_classification(rows + 4_000, 8, n_informative=5, weights=[0.85], random_state=1)
    X = X.astype(np.float32)
    return X[:rows], y[:rows], X[rows:], y[rows:]


@pytest.mark.parametrize(("rows", "agreement"), [(300, 0.995), (3_000, 0.98)])
def test_the_svm_predicts_as_scikit_learns_does(rows, agreement):
    X, y, X_new, _ = make_table(rows)
    data = TrainingData(X, y, np.ones(rows, np.float32), Schema((), "y", (0, 1)), {})
    [model] = FAMILIES["svm"].fit(data, {"gamma": 0.05, "C": 5.0}, 0)
    expected = SVC(gamma=0.05, C=5).fit(X, y).predict(X_new)
    assert np.mean((model.predict_scores(X_new) > 0) == expected) >= agreement


def test_the_forest_ranks_as_well_as_extra_trees():
    X, y, X_new, y_true = make_table(600)
    model = fit_forest(X, encode_signed_labels(y, 1), np.ones(600, np.float32), {"tries": 1.0}, 0)
    expected = ExtraTreesClassifier(64, random_state=0).fit(X, y).predict_proba(X_new)[:, 1]
    assert np.array_equal(model.predict_scores(X) > 0, y)
    assert (
        roc_auc_score(y_true, model.predict_scores(X_new)) > roc_auc_score(y_true, expected) - 0.01
    )


def test_best_stacks_its_families_into_one_calibrated_model_that_loads(tmp_path):
    X, y, X_new, y_true = make_table(300)
    search = SMOTESearchCV(preset="best", particles=8, random_state=0).fit(X, y)
    probabilities = search.predict_proba(X_new)[:, 1]
    assert probabilities.mean() == pytest.approx(y.mean(), abs=0.03)
    assert brier_score_loss(y_true, probabilities) < 0.6 * y_true.var()
    (tmp_path / "model.npz").write_bytes(serialize_model(search._model))
    loaded = load_model(Directory.from_location(tmp_path))
    assert len({isinstance(member.models[0], Forest) for member in loaded.members}) == 2
    assert np.array_equal(loaded.predict(X_new.astype(float)).scores[:, 0], probabilities)

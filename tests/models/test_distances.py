"""Each learned distance beats the plain one on the kind of table that it exists for."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

from smoteopt_ray.data.dataset import Dataset, Feature, Schema
from smoteopt_ray.models.training_set import TrainingSet
from smoteopt_ray.models.transforms import compute_arcsinh


def make_table(kind):
    rng = np.random.default_rng(0)
    if kind == "log-normal":
        X = rng.normal(size=(1_600, 4))
        return np.exp(2 * X), (X[:, :3].sum(axis=1) > 1.7).astype(np.int32)
    X = rng.normal(size=(1_600, 24))
    signal = X.sum(axis=1) / 24**0.5 if "diagonal" in kind else X[:, :2].min(axis=1) + 0.7
    return (np.sinh(4 * X) if "heavy" in kind else X), (signal > 1).astype(np.int32)


def compute_neighbor_auc(X, y, distance):
    schema = Schema(tuple(Feature(str(index)) for index in range(X.shape[1])), "y", (0, 1))
    dataset = Dataset("generated", schema, X, y, np.arange(len(y)) + 1)
    training = TrainingSet.from_dataset(dataset, np.arange(600), seed=0)
    transform, X_train = training.apply_distance(distance)
    X_test = transform.apply(training.encoder.transform(X[600:]))
    classifier = KNeighborsClassifier(5).fit(X_train, training.y)
    return roc_auc_score(y[600:], classifier.predict_proba(X_test)[:, 1])


@pytest.mark.parametrize(
    ("distance", "simpler", "kind"),
    [
        ("weighted", "plain", "axes"),
        ("rotated", "weighted", "diagonal"),
        ("squashed", "weighted", "log-normal"),
        ("stepped", "weighted", "heavy axes"),
        ("squashed-rotated", "squashed", "heavy diagonal"),
    ],
)
def test_a_distance_improves_on_the_simpler_one(distance, simpler, kind):
    X, y = make_table(kind)
    assert compute_neighbor_auc(X, y, distance) > compute_neighbor_auc(X, y, simpler) + 0.04


def test_arcsinh_matches_numpy_over_the_range_of_encoded_values():
    X = np.outer([-1, 0, 1], np.logspace(-9, 9, 500)).astype(np.float32)
    np.testing.assert_allclose(compute_arcsinh(X), np.arcsinh(X), rtol=1e-6, atol=3e-7)

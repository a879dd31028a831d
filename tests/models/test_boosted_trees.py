"""The stored trees and splines against LightGBM and scikit-learn."""

import lightgbm
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from smoteopt_ray.data.dataset import Feature, Schema
from smoteopt_ray.models import additive
from smoteopt_ray.models.boosted_trees import BOOSTED_TREES_FAMILY, parse_model_text
from smoteopt_ray.models.family import LOGIT_SCALE, TrainingData
from smoteopt_ray.models.lightgbm_api import BinnedRows, Booster


def make_rows(row_count, seed, missing_fraction=0.1):
    rng = np.random.default_rng(seed)
    X = np.column_stack((rng.normal(size=(row_count, 3)), rng.integers(12, size=row_count)))
    y = (X[:, 0] * X[:, 1] + X[:, 3] % 3 + rng.normal(size=row_count) > 2).astype(np.int32)
    X[rng.random(X.shape) < missing_fraction] = np.nan
    return X, y


@pytest.mark.parametrize("missing_fraction", [0.0, 0.1])
@pytest.mark.parametrize("leaf_rows", [5, 5_000])  # no split is possible with 5,000
def test_stored_trees_give_the_log_odds_of_lightgbm(missing_fraction, leaf_rows):
    params = {"objective": "binary", "verbosity": -1, "min_data_in_leaf": leaf_rows, "max_bin": 127}
    rows = lightgbm.Dataset(*make_rows(2_000, 0, missing_fraction), categorical_feature=[3])
    booster = lightgbm.train(params | {"num_threads": 1}, rows, 40)
    X_test = make_rows(500, 1)[0]
    X_test[:20, 3] = [-1, 40] * 10  # unseen categories
    scores = parse_model_text(booster.model_to_string()).predict_scores(X_test)
    expected = booster.predict(X_test, raw_score=True)
    np.testing.assert_allclose(scores * LOGIT_SCALE, expected, atol=1e-4)


def test_the_c_api_trains_as_the_python_package_does():
    (X, y), weights = make_rows(3_000, 0), np.linspace(0.5, 2, 3_000)
    params = {"objective": "binary", "verbosity": -1, "num_threads": 1, "force_col_wise": True}
    params |= {"num_leaves": 256, "min_data_in_leaf": 2, "max_bin": 127}
    booster = Booster(BinnedRows(X, y, weights, params | {"categorical_feature": 3}), None, params)
    for _ in range(100):
        booster.add_tree()
    text = booster.format_model(100)
    assert len(text) > 1 << 20  # larger than the first buffer
    expected = lightgbm.train(
        params, lightgbm.Dataset(X, y, weight=weights, categorical_feature=[3])
    )
    scores = parse_model_text(text).predict_scores(X) * LOGIT_SCALE
    np.testing.assert_allclose(scores, expected.predict(X, raw_score=True), atol=1e-4)


def test_boosting_stops_early_on_noise():
    (X, y), (X_valid, y_valid) = make_rows(1_000, 0), make_rows(1_000, 1)
    schema, weights = Schema(tuple(map(Feature, "abcd")), "y", (0, 1)), np.ones(1_000, np.float32)

    def count_trees(labels):
        data = TrainingData(X, y, weights, schema, {}, (X_valid, labels, weights))
        [model] = BOOSTED_TREES_FAMILY.fit(data, BOOSTED_TREES_FAMILY.baseline_params, 0)
        return model.tree_count

    assert count_trees(y_valid[::-1]) <= 3
    assert 10 < count_trees(y_valid) < 200


def test_the_additive_model_matches_logistic_regression_on_its_basis():
    X, y = make_rows(1_500, 0, missing_fraction=0)
    X = ((X - X.mean(axis=0)) / X.std(axis=0)).astype(np.float32)
    schema = Schema(tuple(map(Feature, "abcd")), "y", (0, 1))
    data = TrainingData(X, y, np.ones(len(y), np.float32), schema, {})
    [model] = additive.ADDITIVE_FAMILY.fit(data, {"penalty": 5.0, "smoothness": 1.0}, 0)
    basis = additive._create_basis(X)[2][:, 1:].astype(float)
    expected = LogisticRegression(C=1 / 5, tol=1e-8, max_iter=1_000).fit(basis, y)
    errors = model.predict_scores(X) * LOGIT_SCALE - expected.decision_function(basis)
    assert np.abs(errors).mean() < 0.03


@pytest.mark.parametrize("signal", ["tail", "missing", "category"])
def test_screening_a_wide_table_keeps_the_column_that_decides(signal):
    rng = np.random.default_rng(0)
    X, features = rng.normal(size=(150, 1_200)), [Feature(str(index)) for index in range(1_200)]
    y = (X[:, -1] >= np.sort(X[:, -1])[-12]).astype(np.int32)
    if signal == "missing":
        X[:, -1] = np.where(y, np.nan, rng.normal(size=150))
    if signal == "category":  # no threshold on the codes separates the classes
        X[:, -1] = np.where(y, 1, rng.choice([0, 2], 150))
        features[-1] = Feature("c", "category", ("a", "b", "c"))
    data = TrainingData(X, y, np.ones(150, np.float32), Schema(tuple(features), "y", (0, 1)), {})
    params = {**BOOSTED_TREES_FAMILY.baseline_params, "leaf_rows": 2, "tree_count": 1}
    [trees] = BOOSTED_TREES_FAMILY.fit(data, params, 0)
    assert trees.splits[0, 0] == 1_199
    assert trees.validate_shapes(1_200)

"""Thresholds and Shapley values against their known truth."""

import itertools
import math
from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from smoteopt_ray import SMOTESearchCV, load
from smoteopt_ray.inference.operating_point import choose_operating_point
from smoteopt_ray.inference.shapley import Explainer
from smoteopt_ray.metrics.targets import ScoredRows
from smoteopt_ray.models.additive import AdditiveModel
from smoteopt_ray.models.boosted_trees import BoostedTrees, parse_model_text
from smoteopt_ray.options import ThresholdRequest


@pytest.mark.parametrize("name", ["precision", "recall"])
def test_a_bound_holds_on_average_and_its_interval_covers(name):
    rng, truths, coverage = np.random.default_rng(0), [], []
    population = expit(rng.normal(-4, 3, 200_000))
    for _ in range(40):
        scores = rng.choice(population, 1_000)
        rows = ScoredRows((rng.random(1_000) < scores).astype(int), scores=scores[:, None])
        point = choose_operating_point(rows, 0.5, ThresholdRequest(**{f"min_{name}": 0.8}))
        flagged = population[population >= point["threshold"]]
        truths.append(flagged.sum() / (len(flagged) if name == "precision" else population.sum()))
        coverage.append(point["intervals"][name][0] <= truths[-1] <= point["intervals"][name][1])
    assert 0.8 <= np.mean(truths) < 0.85
    assert np.mean(coverage) >= 0.9


def compute_brute_force(predict, row, background):
    count, values = len(row), np.zeros(len(row))
    for mask in map(np.array, itertools.product((False, True), repeat=count)):
        worth, size = predict(np.where(mask, row, background)).mean(), mask.sum()
        values[mask] += worth / (count * math.comb(count - 1, size - 1)) if size else 0
        values[~mask] -= worth / (count * math.comb(count - 1, size)) if size < count else 0
    return values


def test_deep_trees_give_exact_values_for_any_row_count_and_merged_columns():
    rng = np.random.default_rng(0)
    X = np.column_stack((rng.normal(size=(900, 4)), rng.integers(9, size=900)))
    y = X[:, 0] * X[:, 1] + X[:, 2] * (X[:, 4] % 2) + X[:, 3] + rng.normal(size=900) > 1
    X[rng.random(X.shape) < 0.1] = np.nan
    params = {"objective": "binary", "num_leaves": 200, "min_data_in_leaf": 2, "verbosity": -1}
    booster = lightgbm.train(params, lightgbm.Dataset(X, y, categorical_feature=[4]), 4)
    trees, players = parse_model_text(booster.model_to_string()), np.array([0, 1, 2, 2, 3])
    rows, background = X[:37], X[100:141]
    values = trees.to_nodes().compute_contributions(rows, background, players)
    for row, actual in zip(rows, values, strict=True):

        def predict(is_own, row=row):
            return trees.predict_scores(np.where(is_own[:, players], row, background))

        expected = compute_brute_force(predict, np.ones(4), np.zeros((len(background), 4)))
        np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("kinds", "tolerance"), [(BoostedTrees | AdditiveModel, 1e-5), (object, 0.03)]
)
def test_contributions_equal_brute_force_shapley_values(kinds, tolerance, finished_run):
    model = load(finished_run / "run")._model
    model = replace(model, members=[m for m in model.members if isinstance(m.models[0], kinds)])
    assert any(isinstance(member.models[0], BoostedTrees) for member in model.members)
    explainer, rows = Explainer.from_model(model, model.background), model.background[::8].copy()
    rows[0, :3], rows[1, 1:3] = np.nan, -1
    expected = [compute_brute_force(explainer.predict, row, model.background) for row in rows]
    np.testing.assert_allclose(
        explainer.explain(rows, np.zeros(4, int))[:, :-1], expected, atol=tolerance
    )


@pytest.mark.parametrize("estimator", [None, LogisticRegression()])
def test_with_three_classes_a_row_sums_to_its_predicted_log_odds(estimator):
    X = np.random.default_rng(0).normal(size=(240, 3))
    search = SMOTESearchCV(estimator, particles=5, generations=1, random_state=0)
    highest = (
        search.fit(X, np.digitize(X[:, 0] + 0.3 * X[:, 1], [0, 1])).predict_proba(X[:9]).max(axis=1)
    )
    np.testing.assert_allclose(expit(search.explain(X[:9]).sum(axis=1)), highest, atol=1e-5)
    assert search.feature_importances_.argsort().tolist() == [2, 1, 0]
    assert search.threshold_ is None


def test_an_identifier_that_carries_the_model_is_named():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"ticket": rng.choice(10**7, 300, replace=False), "age": rng.normal(size=300)})
    search = SMOTESearchCV(particles=5, generations=1, random_state=0).fit(X, X.ticket > 8e6)
    assert any("'ticket', which resembles an identifier" in note for note in search.notes_)

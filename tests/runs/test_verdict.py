"""The verdict's comparisons, and informative missing values."""

import numpy as np
import pandas as pd
import pytest

from smoteopt_ray import load
from smoteopt_ray.metrics.registry import METRICS
from smoteopt_ray.metrics.scoring import compute_all_metrics
from smoteopt_ray.metrics.targets import Targets
from smoteopt_ray.models.decision import compute_objective_score, fit_decision_rule
from smoteopt_ray.models.ensemble import Predictions
from smoteopt_ray.runs.assessment import assess_predictions

SMALL_BUDGET = {"particles": 8, "generations": 2}


def test_a_leaking_column_is_named_with_the_score_without_it(execute_search, make_customer_table):
    table = make_customer_table()
    expected = execute_search(table, **SMALL_BUDGET)["held_out"]["kappa"]
    table.insert(0, "refund", np.where(table.churn == "yes", 5.5, 0.5))
    result = execute_search(table, **SMALL_BUDGET)
    without_leak = result["assessment"]["without_leak"]["held_out"]["kappa"]
    assert result["held_out"]["kappa"] > 0.95
    assert without_leak == pytest.approx(expected, abs=0.1)
    first_sentence = result["verdict"].partition(". ")[0]
    assert (
        f"'refund' may give the label away: without it, Kappa is {without_leak:.3f}"
        in first_sentence
    )
    assert (
        "no feature is left"
        in execute_search(table[["refund", "churn"]], **SMALL_BUDGET)["verdict"]
    )


@pytest.mark.parametrize("classifier", ["logistic", "tree"])
def test_a_candidate_equal_to_the_baseline_has_no_gain(
    classifier, execute_search, make_customer_table
):
    result = execute_search(make_customer_table(), classifier=classifier, param=["N=0"])
    assert result["assessment"]["baselines"]["no resampling"]["held_out"] == result["held_out"]
    assert "did not help" in result["verdict"]
    assert result["verdict"].endswith("The model uses no resampling.")


def test_the_verdict_names_the_resampling_that_the_model_uses(execute_search, make_customer_table):
    result = execute_search(
        make_customer_table(), classifier="logistic", param=["N=2"], assess="holdout"
    )
    assert result["verdict"].endswith("The model uses SMOTE resampling with N=2.")


@pytest.mark.parametrize("name", ["kappa", "f_measure", "mcc", "g_mean"])
def test_a_candidate_is_scored_at_its_final_threshold(name):
    rng, metric = np.random.default_rng(0), METRICS[name]
    y_true = (rng.random(4000) < 0.1).astype(np.int32)
    scores = (0.15 * (rng.normal(size=4000) + 1.5 * y_true) - 0.7).astype(np.float32)[:, None]
    y_pred = fit_decision_rule(Targets(y_true), scores, metric, always_tune=True).predict_classes(
        scores
    )
    expected = compute_all_metrics(y_true, y_pred, scores, metric)[name]
    assert expected > 0.25
    assert compute_objective_score(
        Targets(y_true), scores, metric, always_tune=True
    ) == pytest.approx(expected, abs=0.005)


def make_informative_missing(kind):
    """Return a table in which only the missingness of a column of this `kind` predicts `y`."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(600, 3)), columns=list("abc"))
    is_marked = rng.random(600) < 0.1
    table["x"] = {
        "flag": pd.Series(1.0, table.index).where(is_marked),
        "number": pd.Series(rng.normal(50, 10, 600)).mask(is_marked),
        "category": pd.Series(rng.choice(["u", "v", "w"], 600)).mask(is_marked),
        "boolean": pd.Series(rng.choice(["yes", "no"], 600)).mask(is_marked),
    }[kind]
    return table.assign(y=rng.random(600) < np.where(is_marked, 0.85, 0.02))


@pytest.mark.parametrize("settings", [SMALL_BUDGET, {"classifier": "logistic", **SMALL_BUDGET}])
@pytest.mark.parametrize("kind", ["flag", "number", "category", "boolean"])
def test_missingness_reaches_the_model(kind, settings, execute_search):
    assert execute_search(make_informative_missing(kind), **settings)["held_out"]["kappa"] > 0.7


def test_missingness_reaches_a_selection_but_not_the_paper_preset(execute_search):
    table = make_informative_missing("flag")
    assert execute_search(table, method="select", classifier="1nn")["held_out"]["kappa"] > 0.5
    assert execute_search(table, preset="paper", **SMALL_BUDGET)["verdict"].startswith("No signal")


def test_a_missing_code_of_training_applies_to_frames_and_arrays(execute_search):
    table = make_informative_missing("number")
    result = execute_search(
        table.fillna(-999), {"missing": ("-999",)}, assess="none", **SMALL_BUDGET
    )
    model, X = load(result["environment"]["out"]), table.drop(columns="y")
    for coded in (X.fillna(-999), X.fillna(-999).to_numpy()):
        np.testing.assert_array_equal(model.predict_proba(coded), model.predict_proba(X))


def test_outer_folds_need_stronger_evidence_of_a_signal_than_a_holdout():
    y_true = np.repeat([0, 1], 500)
    scores = np.tile(np.linspace(0, 0.9, 500), 2) + 0.053 * y_true  # 3.1 standard errors of AUC
    predictions = Predictions(np.zeros(1_000, np.int32), scores[:, None])
    arguments = Targets(y_true), None, predictions, {}, METRICS["kappa"], 0
    assert assess_predictions(*arguments, fold_count=1)[1]["signal"]
    assert not assess_predictions(*arguments, fold_count=5)[1]["signal"]

"""The commands that use a finished run, and their Python equivalents."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.metrics import cohen_kappa_score, precision_score, recall_score, roc_auc_score

from smoteopt_ray import InputError, load
from smoteopt_ray.inference import evaluation
from tests.commands import invoke_cli, invoke_cli_json


def predict_file(directory, *options):
    invoke_cli("predict", "run", "new.csv", "--out", "out.csv", *options, cwd=directory)
    return pd.read_csv(directory / "out.csv")


def test_a_saved_threshold_applies_everywhere_and_can_be_reset(finished_run, tmp_path):
    shutil.copytree(finished_run, tmp_path, dirs_exist_ok=True)

    def read_threshold():
        return json.loads((tmp_path / "run" / "result.json").read_text())["threshold"]

    original, before = read_threshold(), predict_file(tmp_path)
    assert ((before.score > original) == (before.prediction == "yes")).all()
    point = invoke_cli_json("threshold", "run", "--top", "5%", "--save", cwd=tmp_path)
    held_out = pd.read_parquet(tmp_path / "run" / "held_out.parquet")
    is_flagged, y_true = held_out.score >= point["threshold"], held_out.truth == "yes"
    assert point["flagged_fraction"] == is_flagged.mean() == 0.05
    assert point["precision"] == pytest.approx(precision_score(y_true, is_flagged))
    assert read_threshold() == load(tmp_path / "run").threshold_ == point["threshold"] > original
    assert (
        (before.score >= point["threshold"]) == (predict_file(tmp_path).prediction == "yes")
    ).all()
    assert "saved after the search" in (tmp_path / "run" / "report.html").read_text()
    training = invoke_cli_json("evaluate", "run", "new.csv", cwd=tmp_path)["training"]
    assert training["held_out"]["recall"] == pytest.approx(recall_score(y_true, is_flagged))
    assert "lift" in invoke_cli("threshold", "run", "--reset", cwd=tmp_path)
    assert read_threshold() == original
    pd.testing.assert_frame_equal(predict_file(tmp_path), before)


def test_each_demand_moves_the_threshold_its_way(finished_run):
    model = load(finished_run / "run")
    assert model.choose_threshold(min_recall=0.9)["recall"] >= 0.9
    assert model.choose_threshold(min_recall=1)["recall"] == 1
    costs = [model.choose_threshold(metric=f"cost:fn={fn},fp=3")["threshold"] for fn in (27, 3, 1)]
    np.testing.assert_allclose(costs, [0.1, 0.5, 0.75], atol=0.15)
    assert model.choose_threshold(value=1)["precision"] is None
    assert model.choose_threshold(min_precision="70%") == invoke_cli_json(
        "threshold", "run", "--min-precision", 0.7, cwd=finished_run
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("threshold run --min-precision 0.9999", "support at most 0.9"),
        ("threshold run --top 5", "percentage such as 5%"),
        ("threshold run --top 5% --value 0.5", "only one of --top and --value"),
        ("threshold run --metric roc_auc", "does not depend on a threshold"),
        ("threshold run --save", "needs a choice"),
        ("explain run new.csv", "--out together"),
        ("explain run new.csv --out a.csv", "overwrite an input"),
        ("export run --out model.csv", "end its name in .onnx"),
        ("evaluate run new.csv --target plan", "labels that the training table lacks"),
        ("evaluate run new.csv new.csv", "named twice"),
        ("search a.csv keel:iris0", "differ in the columns"),
    ],
)
def test_a_bad_request_names_its_cause(arguments, message, finished_run):
    with pytest.raises(InputError, match=message):
        invoke_cli(*arguments.split(), cwd=finished_run)


def test_predict_flags_by_a_threshold_or_the_top_share(finished_run):
    top = predict_file(finished_run, "--top", "5%")
    assert set(top.index[top.prediction == "yes"]) == set(top.score.nlargest(30).index)
    lowest = top.score.nlargest(30).min()
    pd.testing.assert_frame_equal(
        predict_file(finished_run, "--threshold", repr(float(lowest))), top
    )


def test_planted_effects_rank_first_with_their_direction(finished_run):
    result = invoke_cli_json("explain", "run", cwd=finished_run)
    importances, effects = result["feature_importances"], result["feature_effects"]
    assert next(iter(importances)) == "spend"
    assert set(list(importances)[1:3]) == {"plan", "region"}
    assert min(importances["plan"], importances["region"]) > 5 * list(importances.values())[3]
    assert effects["spend"]["direction"] == "higher values raise the score"
    assert effects["plan"]["direction"].startswith("highest at basic")


def test_contributions_sum_to_the_log_odds_and_give_the_reasons(finished_run, make_table):
    rows = make_table(30, 2).assign(plan=["basic", "unheard of", None] * 10)
    rows.to_csv(finished_run / "few.csv", index=False)
    invoke_cli("explain", "run", "few.csv", "--out", "parts.parquet", cwd=finished_run)
    invoke_cli("predict", "run", "few.csv", "--out", "why.csv", "--reasons", 2, cwd=finished_run)
    parts, reasons = (
        pd.read_parquet(finished_run / "parts.parquet"),
        pd.read_csv(finished_run / "why.csv"),
    )
    np.testing.assert_allclose(parts.sum(axis=1), logit(reasons.score), atol=1e-4)
    model = load(finished_run / "run")
    np.testing.assert_allclose(model.explain(rows[3:4]), parts[3:4], atol=1e-4)
    support = parts.drop(columns="base_value").mul(
        np.where(reasons.prediction == "yes", 1, -1), axis=0
    )
    assert reasons.reason_1.tolist() == support.idxmax(axis=1).tolist()
    is_spend = reasons.reason_1 == "spend"
    np.testing.assert_allclose(reasons.reason_1_value[is_spend].astype(float), rows.spend[is_spend])
    np.testing.assert_array_equal(
        model.predict_proba(rows[:2].to_dict("records")), model.predict_proba(rows[:2])
    )


def test_evaluate_matches_scikit_learn_and_python(finished_run):
    summary, scores = (
        invoke_cli_json("evaluate", "run", "new.csv", cwd=finished_run),
        predict_file(finished_run),
    )
    table = pd.read_csv(finished_run / "new.csv")
    assert summary["held_out"]["kappa"] == pytest.approx(
        cohen_kappa_score(table.churn, scores.prediction)
    )
    assert summary["held_out"]["roc_auc"] == pytest.approx(roc_auc_score(table.churn, scores.score))
    assert (summary["drift"], summary["is_worse"], summary["notes"]) == ({}, False, [])
    assert summary["model"]["trained_at"]
    assert load(finished_run / "run").evaluate(table, table.churn) == summary


def test_evaluate_finds_a_broken_period(finished_run, make_table):
    table = make_table(900, 3).assign(day=pd.date_range("2026-01-01", periods=90).repeat(10))
    table.loc[310:, "spend"] /= 100
    table.assign(day=table.day.dt.strftime("%d/%m/%Y")).to_csv(
        finished_run / "broken.csv", index=False
    )
    summary = invoke_cli_json(
        "evaluate", "run", "broken.csv", "--time-column", "day", cwd=finished_run
    )
    assert summary["is_worse"]
    assert list(summary["drift"]) == ["spend"]
    periods = [(item["period"], item["rows"], list(item["drift"])) for item in summary["periods"]]
    assert periods == [
        ("2026-01", 310, []),
        ("2026-02", 280, ["spend"]),
        ("2026-03", 310, ["spend"]),
    ]


def test_a_sample_of_the_scores_gives_nearly_the_exact_metrics(
    finished_run, make_table, monkeypatch
):
    model, table = load(finished_run / "run"), make_table(12_000, 4)
    exact = model.evaluate(table, table.churn)["held_out"]
    monkeypatch.setattr(evaluation, "MAX_SCORES", 5_000)
    sampled = model.evaluate(table, table.churn)["held_out"]
    assert sampled["kappa"] == exact["kappa"]
    assert sampled["pr_auc"] != exact["pr_auc"]
    assert sampled == pytest.approx(exact, abs=0.01)

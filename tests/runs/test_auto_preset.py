"""The default preset, through the command line and Python."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from smoteopt_ray import Integer, SMOTESearchCV, load
from tests.commands import invoke_cli

BUDGET = ("--particles", 4, "--generations", 1, "--assess", "none")


def make_shop_table(row_count, seed):
    """Return rows whose label depends on a column of 300 levels, and on the weekday."""
    rng = np.random.default_rng(seed)
    shops, days = rng.integers(300, size=row_count), rng.integers(2_000, size=row_count)
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    risk = np.where((shops % 7 == 0) | (dates.day_of_week == 6), 0.6, 0.02)
    X = pd.DataFrame({"shop": [f"s{shop}" for shop in shops], "day": dates})
    return X.assign(noise=rng.normal(size=row_count)), rng.random(row_count) < risk, risk


def test_many_levels_and_weekdays_are_learned_and_saved(tmp_path):
    (X, y, _), (X_test, y_test, risk) = make_shop_table(6_000, 0), make_shop_table(3_000, 1)
    X.assign(y=y).to_parquet(tmp_path / "t.parquet")
    invoke_cli("search", tmp_path / "t.parquet", "--out", tmp_path / "run", *BUDGET, cwd=tmp_path)
    scores = load(tmp_path / "run").predict_proba(X_test)[:, 1]
    assert roc_auc_score(y_test, scores) > roc_auc_score(y_test, risk) - 0.03


def test_time_ordered_trees_learn_from_the_latest_rows(execute_search, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"time": np.arange(1_000), "x": rng.random(1_000), "z": rng.random(1_000)})
    table.loc[850::3, "z"] += 5  # a second cause, which no inner fold trains on
    table["y"] = ((table.x > 0.85) | (table.z > 2)).astype(int)
    settings = {"param": ["family=boosted-trees"], "particles": 3, "assess": "none"}
    execute_search(table, {"time_column": "time"}, **settings)
    new_rows = pd.DataFrame({"x": [0.3, 0.3], "z": [5.5, 0.5]})
    assert load(tmp_path / "run-0").predict(new_rows).tolist() == [1, 0]


def test_the_verdict_compares_with_boosted_trees(execute_search, make_customer_table):
    result = execute_search(make_customer_table(), particles=6, generations=1)
    assert [*result["assessment"]["baselines"]] == [
        "no resampling",
        "default SMOTE",
        "boosted trees",
    ]
    assert "with boosted trees" in result["verdict"]
    assert sum(member["weight"] for member in result["members"]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", "auto"),
        ("--param leaves=4:8", "auto"),
        ("--preset auto --param N=2", "auto"),
        ("--classifier adarbfnn", "joint"),
        ("--classifier logistic", "joint"),
        ("--classifier logistic --sampler none", "joint"),  # nothing is left to search
        ("--optimizer grid", "joint"),
        ("--param gamma=0.5:2", "joint"),
    ],
)
def test_the_default_preset_follows_what_is_named(options, expected, tmp_path):
    invoke_cli("search", "keel:glass1", "--out", tmp_path, *BUDGET, *options.split(), cwd=tmp_path)
    result = json.loads((tmp_path / "result.json").read_text())
    assert (result["settings"]["preset"], result["environment"]["backend"]) == (expected, "inline")


def test_resample_uses_the_best_candidate_with_smote(tmp_path):
    invoke_cli("search", "keel:glass1", "--out", tmp_path / "run", "--assess", "none", cwd=tmp_path)
    history = pd.read_parquet(tmp_path / "run" / "history.parquet").query(
        "N > 0 and sampler == 'smote'"
    )
    best = history.sort_values(["score", "N"], ascending=[False, True], kind="stable").iloc[0]
    assert set(history.family) == {"adarbfnn"}
    invoke_cli("resample", tmp_path / "run", "--out", tmp_path / "rows.csv", cwd=tmp_path)
    assert pd.read_csv(tmp_path / "rows.csv").synthetic.sum() == 76 * best.N


def test_python_chooses_joint_for_one_classifier_or_its_checkpoints(make_customer_table, tmp_path):
    X = make_customer_table().select_dtypes("number")
    y, budget = make_customer_table().churn, {"particles": 4, "generations": 1, "random_state": 0}
    assert SMOTESearchCV(**budget).fit(X, y).preset_ == "auto"
    assert SMOTESearchCV(LogisticRegression(), **budget).fit(X, y).preset_ == "joint"
    assert SMOTESearchCV(space={"N": Integer(1, 2)}, **budget).fit(X, y).preset_ == "joint"
    first = SMOTESearchCV(preset="joint", checkpoint_dir=tmp_path, **budget).fit(X, y)
    second = SMOTESearchCV(checkpoint_dir=tmp_path, **budget).fit(X, y)
    np.testing.assert_array_equal(second.predict_proba(X), first.predict_proba(X))


@pytest.mark.parametrize("class_count", [2, 4])
def test_the_worker_count_does_not_change_the_model(class_count):
    rng = np.random.default_rng(0)
    y = np.minimum(rng.geometric(0.7, 500), class_count)
    X = rng.normal(size=(500, 4)) + 2 * np.eye(4)[y - 1]
    one, two = (SMOTESearchCV(particles=8, random_state=0, n_jobs=n).fit(X, y) for n in (1, 3))
    np.testing.assert_array_equal(one.predict_proba(X), two.predict_proba(X))
    assert one.score(X, y) > 0.6

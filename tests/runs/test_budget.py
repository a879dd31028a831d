"""`--budget` and `--sampler`, through the command line and Python."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from imblearn.ensemble import BalancedBaggingClassifier
from imblearn.over_sampling import RandomOverSampler
from imblearn.under_sampling import RandomUnderSampler
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from smoteopt_ray import InputError, SMOTESearchCV
from smoteopt_ray.data.readers.frames import create_dataset
from smoteopt_ray.models.training_set import TrainingSet
from smoteopt_ray.samplers.registry import SAMPLERS
from smoteopt_ray.search.config import SearchConfig
from smoteopt_ray.search.presets import PRESETS
from smoteopt_ray.search.stacked_problem import create_problem
from smoteopt_ray.search.workers import LocalReference
from tests.commands import invoke_cli, invoke_cli_json

SEARCH = ("search", "keel:glass1", "--particles", 4, "--assess", "none")


@pytest.fixture
def table(make_customer_table):
    X = make_customer_table(200)
    return X.select_dtypes("number"), X.churn


@pytest.mark.parametrize(
    ("preset", "optimizer"),
    [("auto", "sapso"), ("auto", "random"), ("joint", "sapso"), ("joint", "grid")],
)
def test_extending_a_search_equals_asking_for_the_larger_budget(preset, optimizer, table, tmp_path):
    settings = {"preset": preset, "optimizer": optimizer, "particles": 4, "random_state": 0}
    first = SMOTESearchCV(checkpoint_dir=tmp_path, **settings).fit(*table)
    extended = SMOTESearchCV(checkpoint_dir=tmp_path, budget=3, **settings).fit(*table)
    expected = SMOTESearchCV(budget=3, **settings).fit(*table)
    assert len(extended.cv_results_["params"]) > len(first.cv_results_["params"])
    assert extended.cv_results_["params"] == expected.cv_results_["params"]
    np.testing.assert_array_equal(*(m.predict_proba(table[0]) for m in (extended, expected)))


def test_later_stages_sample_more_rows_of_a_large_class(table, monkeypatch):
    preset = replace(PRESETS["auto", 2], search_rows=15, final_rows=20)
    monkeypatch.setitem(PRESETS, ("auto", 2), preset)
    limits, create = [], TrainingSet.from_dataset
    monkeypatch.setattr(
        TrainingSet, "from_dataset", lambda *items: limits.append(items[-1]) or create(*items)
    )
    SMOTESearchCV(budget=5, particles=4, n_jobs=1, random_state=0).fit(*table)
    assert limits[:20] == [size for size in (15, 30, 45, 60, 60) for _ in range(4)]
    assert limits[20] in (40, 60, 80)  # the final fit follows its latest member
    limits.clear()
    dataset = create_dataset(*table)
    create_problem(LocalReference(dataset), None, 0, SearchConfig(budget=3)).fit_baselines()
    assert set(limits) == {45, 60}


def test_a_budget_is_inherited_and_never_lowered(tmp_path):
    larger = invoke_cli_json(*SEARCH, "--budget", 2, cwd=tmp_path)
    assert invoke_cli_json(*SEARCH, cwd=tmp_path) == larger
    with pytest.raises(InputError, match="larger budget than 1"):
        invoke_cli(*SEARCH, "--budget", 1, cwd=tmp_path)
    assert invoke_cli_json(*SEARCH, cwd=tmp_path) == larger


def test_an_unlimited_budget_uses_its_time_and_equals_a_finite_one(table, tmp_path):
    settings = {"particles": 4, "random_state": 0}
    SMOTESearchCV(budget=2, **settings).fit(*table)  # loads the kernels
    timed = SMOTESearchCV(budget="unlimited", time_limit=1.5, **settings).fit(*table)
    assert timed.finished_
    budget = int(timed.cv_results_["generation"].max())
    assert budget > 1
    expected = SMOTESearchCV(budget=budget, **settings).fit(*table)
    np.testing.assert_array_equal(*(m.predict_proba(table[0]) for m in (timed, expected)))
    options = *SEARCH, "--budget", "unlimited", "--out", "run"
    with pytest.raises(InputError, match="--time-limit"):
        invoke_cli(*options, cwd=tmp_path)
    result = invoke_cli_json(*options, "--time-limit", 0, cwd=tmp_path)
    assert (
        result["status"] == invoke_cli_json("status", "run", cwd=tmp_path)["status"] == "finished"
    )
    assert invoke_cli_json("resume", "run", cwd=tmp_path) == result


@pytest.mark.parametrize("budget", ["0", "1.5", "many", "1e9"])
def test_an_invalid_budget_is_refused(budget, table, tmp_path):
    with pytest.raises(InputError, match=r"^--budget must be an integer"):
        invoke_cli(*SEARCH, "--budget", budget, cwd=tmp_path)
    with pytest.raises(InputError, match=r"^budget must be an integer"):
        SMOTESearchCV(budget=budget).fit(*table)


def test_every_sampler_is_compared_and_can_be_written(tmp_path):
    result = invoke_cli_json(*SEARCH[:2], "--assess", "none", "--out", "run", cwd=tmp_path)
    assert result["sampler_scores"].keys() == SAMPLERS.keys()
    assert len(set(result["sampler_scores"].values())) > 3
    page = (tmp_path / "run" / "report.html").read_text()
    assert all(text in page for text in (*SAMPLERS, result["budget_advice"], "CPU sec"))
    tables = {}
    for name, sampler in SAMPLERS.items():
        values = {"N": 1, "k": 3, "balance": 1}
        params = [f"--param={key}={values[key]}" for key in sampler.limits]
        invoke_cli("resample", "run", "--sampler", name, *params, "--out", "t.csv", cwd=tmp_path)
        tables[name] = pd.read_csv(tmp_path / "t.csv")
    sizes = {name: (len(rows), rows.synthetic.sum()) for name, rows in tables.items()}
    assert sizes["none"] == sizes["class-weight"] == (214, 0)
    assert sizes["smote"] == sizes["adasyn"] == sizes["borderline-smote"] == (290, 76)
    assert sizes["undersampling"] == (152, 0)
    assert tables["smote-enn"].row.nunique() + sizes["smote-enn"][1] == sizes["smote-enn"][0] < 290
    assert tables["class-weight"].weight.sum() == pytest.approx(2 * 138)


def test_the_samplers_can_be_restricted(tmp_path):
    options = "--sampler", "Undersampling, adasyn", "--classifier", "logistic", "--out", "run"
    result = invoke_cli_json(*SEARCH[:4], *options, cwd=tmp_path)
    history = pd.read_parquet(tmp_path / "run" / "history.parquet")
    assert set(history.sampler) == {"adasyn", "undersampling"}
    assert list(result["assessment"]["baselines"]) == ["no resampling", "default SMOTE"]
    with pytest.raises(InputError, match="Did you mean adasyn"):
        invoke_cli(*SEARCH, "--sampler", "adasin", cwd=tmp_path)
    with pytest.raises(InputError, match="with --sampler"):
        invoke_cli(*SEARCH, "--param", "sampler=none,smote", cwd=tmp_path)
    with pytest.raises(InputError, match="too many parameters for a grid"):
        invoke_cli(*SEARCH, "--preset", "auto", "--optimizer", "grid", cwd=tmp_path)


def test_an_estimators_own_parameter_named_sampler_is_searched(table):
    choices = [RandomUnderSampler(), RandomOverSampler()]
    search = SMOTESearchCV(BalancedBaggingClassifier(n_estimators=2), {"sampler": choices})
    search.set_params(particles=2, generations=1, random_state=0).fit(*table)
    assert type(search.best_estimator_.sampler) is type(search.best_params_["sampler"])
    assert search.cv_results_["error"] == [None, None]


def test_a_users_estimator_takes_every_sampler(table):
    search = SMOTESearchCV(LogisticRegression(), sampler=list(SAMPLERS), random_state=0)
    results = pd.DataFrame(search.set_params(particles=14, generations=1).fit(*table).cv_results_)
    assert results.param_sampler.nunique() == len(SAMPLERS)
    assert results.error.dropna().tolist() == []
    with pytest.raises(InputError, match="takes no sample_weight"):
        SMOTESearchCV(KNeighborsClassifier(), sampler="class-weight").fit(*table)

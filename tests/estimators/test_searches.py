import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from smoteopt_ray import (
    Categorical,
    InputError,
    Integer,
    Real,
    SAPSOSearchCV,
    SMOTESearchCV,
    Vector,
    optimize,
)

SPACE = {
    "n": Integer(-5, 20),
    "rate": Real(1e-6, 1, log=True),
    "kind": Categorical(["a", None, len]),
    "point": Vector(-3, 3, size=3),
}


def compute_loss(params):
    loss = (params["n"] - 7) ** 2 + (math.log10(params["rate"]) + 4) ** 2
    return loss + (params["kind"] is not len) + ((params["point"] - 1) ** 2).sum()


def get_values(result):
    return [entry["value"] for entry in result.history]


def test_the_optimum_of_mixed_parameters_is_found_in_either_direction():
    minimum = optimize(compute_loss, SPACE, generations=60, random_state=0)
    assert (minimum.best_params["n"], minimum.best_params["kind"]) == (7, len)
    assert (
        minimum.best_value == compute_loss(minimum.best_params) == min(get_values(minimum)) < 0.05
    )
    maximum = optimize(
        lambda p: -compute_loss(p), SPACE, "maximize", generations=60, random_state=0
    )
    assert maximum.best_value == -minimum.best_value


def test_a_failure_affects_only_its_candidate():
    result = optimize(lambda p: math.nan if p["n"] == 3 else 1 / p["n"], {"n": range(5)})
    errors = {entry["params"]["n"]: entry["error"] for entry in result.history if entry["error"]}
    assert errors == {0: "ZeroDivisionError: division by zero", 3: "The score was nan."}
    assert (result.best_params, result.evaluations) == ({"n": 4}, 5)
    with pytest.raises(InputError, match="first error was: KeyError: 'm'"):
        optimize(lambda p: p["m"], {"n": range(5)})


@pytest.mark.parametrize("random_state", [0, None])
def test_an_interrupted_search_continues(tmp_path, random_state):
    calls, interrupt_call = [], 25

    def compute_loss_and_count(params):
        calls.append(params)
        if len(calls) == interrupt_call:
            raise KeyboardInterrupt
        return compute_loss(params)

    settings = {"particles": 10, "generations": 5, "random_state": random_state}
    np.random.seed(1)
    uninterrupted = optimize(compute_loss, SPACE, **settings)
    np.random.seed(1)
    with pytest.raises(KeyboardInterrupt):
        optimize(compute_loss_and_count, SPACE, **settings, checkpoint_dir=tmp_path)
    resumed = optimize(compute_loss_and_count, SPACE, **settings, checkpoint_dir=tmp_path, n_jobs=2)
    assert get_values(resumed) == get_values(uninterrupted)
    assert len(calls) == uninterrupted.evaluations + 5
    with pytest.raises(InputError, match="function was"):
        optimize(compute_loss, SPACE, **settings, checkpoint_dir=tmp_path)


def test_an_unrelated_directory_is_not_modified(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(InputError, match="checkpoint_dir a new or empty"):
        optimize(compute_loss, SPACE, checkpoint_dir=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


def test_a_space_within_the_budget_matches_grid_search(numeric_data):
    space = [{"kernel": ["linear"], "C": [0.1, 1]}, {"gamma": [0.1, 1.0, 3.0]}]
    options = {"scoring": ["f1", "roc_auc"], "refit": "f1", "cv": GroupKFold(3)}
    params = {"groups": np.arange(300) // 2, "sample_weight": np.linspace(1, 2, 300)}
    search, grid_search = (
        search_type(SVC(), space, **options, return_train_score=True).fit(*numeric_data, **params)
        for search_type in (SAPSOSearchCV, GridSearchCV)
    )
    actual, expected = pd.DataFrame(search.cv_results_), pd.DataFrame(grid_search.cv_results_)
    assert set(actual) == {*expected, "generation"}
    columns = [name for name in expected if not name.endswith("_time")]
    pd.testing.assert_frame_equal(actual[columns], expected[columns])
    assert (search.best_params_, search.best_score_) == (
        grid_search.best_params_,
        grid_search.best_score_,
    )
    assert search.score(*numeric_data) == grid_search.score(*numeric_data)


def test_a_search_of_distributions_respects_n_iter_and_resumes(numeric_data, tmp_path):
    space = {
        "ccp_alpha": stats.expon(scale=0.01),
        "min_impurity_decrease": stats.loguniform(1e-5, 1e-2),
        "max_depth": stats.randint(1, 4),
        "min_samples_leaf": stats.poisson(3, loc=1),
        "max_features": stats.uniform(0.25, 0.5),
    }
    settings = {"param_distributions": space, "n_iter": 10, "cv": 2, "random_state": 0}
    uninterrupted = (
        SAPSOSearchCV(DecisionTreeClassifier(), **settings).fit(*numeric_data).cv_results_
    )
    assert len(uninterrupted["params"]) == 10
    assert set(uninterrupted["param_max_depth"]) == {1, 2, 3}
    search = SAPSOSearchCV(DecisionTreeClassifier(), **settings, checkpoint_dir=tmp_path)
    assert len(search.set_params(time_limit=0).fit(*numeric_data).cv_results_["params"]) == 4
    resumed = search.set_params(time_limit=None).fit(*numeric_data).cv_results_
    assert resumed["params"] == uninterrupted["params"]
    np.testing.assert_array_equal(resumed["split1_test_score"], uninterrupted["split1_test_score"])
    with pytest.raises(InputError, match=r"estimator was .*gini.* and is now .*entropy"):
        search.set_params(estimator__criterion="entropy").fit(*numeric_data)


def test_error_score_replaces_failed_fits_or_raises(numeric_data):
    search = SAPSOSearchCV(SVC(), {"C": [-1, 1]}, cv=2, error_score=0)
    with pytest.warns(FitFailedWarning, match="2 of 4 fits failed"):
        assert search.fit(*numeric_data).cv_results_["mean_test_score"][0] == 0
    assert search.best_params_ == {"C": 1}
    with pytest.raises(ValueError, match="'C' parameter"):
        search.set_params(error_score="raise").fit(*numeric_data)


def test_ray_gives_the_same_results(numeric_data):
    import ray

    from smoteopt_ray.distributed.backends import open_backend

    X, y = numeric_data
    target = X[0]

    def run_searches(backend):
        options = {"random_state": 0, "backend": backend, "particles": 3}
        space = {"x": Vector(-3, 3, size=4)}
        result = optimize(lambda p: abs(p["x"] - target).sum(), space, generations=3, **options)
        sapso_search = SAPSOSearchCV(SVC(), {"C": Real(0.1, 9)}, n_iter=5, cv=2, **options).fit(
            X, y
        )
        smote_search = SMOTESearchCV(SVC(), generations=2, **options).fit(X, y)
        return (
            get_values(result),
            sapso_search.cv_results_["params"],
            smote_search.predict_proba(X).tolist(),
        )

    with open_backend("ray", None, 1):
        assert run_searches(None) == run_searches("inline")
        assert ray.is_initialized()

"""What `SMOTESearchCV`, `SMOTE` and `SAPSOSearchCV` take from scikit-learn's conventions."""

import pickle

import imblearn.over_sampling
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, fbeta_score, make_scorer, recall_score, roc_auc_score
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    RepeatedStratifiedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from smoteopt_ray import SMOTE, InputError, Real, SAPSOSearchCV, SMOTESearchCV, load
from tests.commands import invoke_cli, invoke_cli_json

X, y = make_classification(500, 5, weights=[0.85], class_sep=0.8, random_state=1)
FRAME = pd.DataFrame(X, columns=list("abcde"))
SMALL = {"particles": 5, "generations": 1, "random_state": 0}


class RecordingClassifier(LogisticRegression):
    calls = []  # noqa: RUF012  # shared by its clones

    def fit(self, X, y, sample_weight=None, tag=None):
        self.calls.append((np.asarray(X)[:, 0], sample_weight, tag))
        return super().fit(X, y, sample_weight)


@pytest.fixture
def calls():
    RecordingClassifier.calls.clear()
    return RecordingClassifier.calls


@pytest.mark.parametrize(
    "cv",
    [
        3,
        RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0),
        ShuffleSplit(3, random_state=0),
    ],
)
def test_any_cv_gives_a_calibrated_model(cv):
    search = SMOTESearchCV(cv=cv, **SMALL).fit(X, y)
    assert search.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.04)
    assert f1_score(y, search.predict(X)) > 0.5


@pytest.mark.parametrize("order", [{"cv": TimeSeriesSplit(3)}, {}])
def test_time_order_holds_in_the_search_and_the_assessment(order, calls):
    rows, times = np.column_stack((np.arange(500) / 500, X)), None if order else np.arange(500)
    search = SMOTESearchCV(RecordingClassifier(), {"N": [0]}, assess="auto", **order, **SMALL)
    assert search.fit(rows, y, times=times).held_out_["roc_auc"] > 0.7
    real_rows = [np.round(seen * 500, 6) for seen, *_ in calls]
    assert all(
        (seen[: int(seen.max()) + 1] == np.arange(seen.max() + 1)).all() for seen in real_rows
    )


def test_the_threshold_follows_the_scorer():
    def fit(scoring):
        return SMOTESearchCV(LogisticRegression(), {"N": [0]}, scoring=scoring, **SMALL).fit(X, y)

    thresholds = [fit(make_scorer(fbeta_score, beta=beta)).threshold_ for beta in (4, 1, 0.25)]
    assert thresholds == sorted(set(thresholds))
    assert fit("neg_log_loss").threshold_ == fit(None).threshold_
    with pytest.raises(InputError, match=r"make_scorer\(f1_score\)"):
        fit(f1_score)


def test_a_callable_gets_the_rows_that_it_scores_and_leads_the_verdict(tmp_path):
    def score_profit(estimator, rows, labels):
        assert (labels == y[rows.index]).all()
        return np.mean(estimator.predict(rows) * (labels * 20 - 1))

    search = SMOTESearchCV(scoring=score_profit, assess="holdout", **SMALL).fit(FRAME, y)
    assert search.verdict_.startswith(f"Held-out Score is {search.held_out_['score']:.3f}")
    assert search.held_out_["recall"] > 0.8
    search.save(tmp_path / "run")
    assert (
        load(tmp_path / "run")
        .evaluate(FRAME, y)["notes"][0]
        .startswith("Some of these rows are training")
    )


@pytest.mark.parametrize("estimator", [None, make_pipeline(StandardScaler(), LogisticRegression())])
def test_weights_count_in_fitting_and_calibration(estimator):
    rng = np.random.default_rng(0)
    rows, is_heavy = rng.normal(size=(900, 2)), np.arange(900) < 300
    labels = np.where(is_heavy, rows[:, 0] > 0.5, rows[:, 0] < -1.2)
    search = SMOTESearchCV(estimator, assess="holdout", **SMALL)
    search.fit(rows, labels, sample_weight=np.where(is_heavy, 100, 1))
    assert search.held_out_["kappa"] > 0.85
    assert recall_score(labels[:300], search.predict(rows[:300])) > 0.9
    assert search.predict_proba(rows[:300])[:, 1].mean() == pytest.approx(
        labels[:300].mean(), abs=0.04
    )


def test_a_weight_column_equals_sample_weight(tmp_path):
    weights = np.arange(500) % 4
    FRAME.assign(y=y, w=weights).to_parquet(tmp_path / "rows.parquet")
    options = "--target", "y", "--weight-column", "w", "--particles", 5, "--generations", 1
    result = invoke_cli_json(
        "search", "rows.parquet", *options, "--assess", "holdout", "--out", "run", cwd=tmp_path
    )
    search = SMOTESearchCV(assess="holdout", **SMALL).fit(FRAME, y, sample_weight=weights)
    assert search.held_out_ == result["held_out"]
    np.testing.assert_array_equal(
        search.predict_proba(FRAME), load(tmp_path / "run").predict_proba(FRAME)
    )


@pytest.mark.parametrize("is_routed", [False, True])
def test_fit_parameters_follow_their_rows(is_routed, calls):
    with sklearn.config_context(enable_metadata_routing=is_routed):
        estimator = RecordingClassifier()
        estimator = (
            estimator.set_fit_request(sample_weight=True, tag=True) if is_routed else estimator
        )
        search = SMOTESearchCV(estimator, {"N": [1]}, cv=GroupKFold(3), n_jobs=2, **SMALL)
        search.fit(X, y, groups=np.arange(500) % 7, sample_weight=1 + X[:, 0] ** 2, tag=X[:, 0])
    for seen, weights, tags in calls:
        np.testing.assert_array_equal(weights, 1 + tags**2)
        assert 0.8 < np.mean(seen == tags) < 1  # a synthetic row has its parent's


def test_halving_fits_under_half_of_the_folds(calls):
    search = SMOTESearchCV(
        RecordingClassifier(), {"C": Real(1e-3, 10, log=True)}, cv=5, random_state=0
    )
    scores = search.fit(X, y).cv_results_["mean_test_score"]
    assert (len(scores), np.isfinite(scores).sum()) == (30, 5)
    assert len(calls) < 30 * 5 / 2


def test_reading_choices_match_the_command_line():
    table = FRAME.assign(zip=np.arange(500) % 3, a=np.where(y, X[:, 0], -999))
    search = SMOTESearchCV(categorical="zip", drop=["E"], missing=-999, **SMALL).fit(table, y)
    assert "Read as categories: 'zip'." in search.notes_
    assert search.feature_importances_[4] == 0
    replaced = table.replace(-999, np.nan).drop(columns="e")
    np.testing.assert_array_equal(search.predict_proba(table), search.predict_proba(replaced))
    with pytest.raises(InputError, match="no column 'f' for drop"):
        SMOTESearchCV(drop="f").fit(FRAME, y)


def test_saving_never_replaces_another_search_by_accident(tmp_path):
    search = pickle.loads(pickle.dumps(SMOTESearchCV(**SMALL).fit(X, y)))
    search.save(tmp_path)
    threshold = search.choose_threshold(top=0.1, apply=True)["threshold"]
    search.save(tmp_path)
    assert load(tmp_path).threshold_ == threshold
    assert "inner folds" in invoke_cli("threshold", ".", cwd=tmp_path)
    with pytest.raises(InputError, match="overwrite=True"):
        search.fit(X[:400], y[:400]).save(tmp_path)
    search.save(tmp_path, overwrite=True)
    np.testing.assert_array_equal(load(tmp_path).predict(X), search.predict(X))
    with pytest.raises(InputError, match="saved from Python"):
        invoke_cli("resume", ".", cwd=tmp_path)


def test_the_command_line_gives_a_classifier_typed_columns(tmp_path):
    (tmp_path / "typed.py").write_text(
        "from sklearn.ensemble import HistGradientBoostingClassifier\n"
        "def make():\n"
        "    return HistGradientBoostingClassifier(max_iter=9, categorical_features=['kind'])\n"
        "make.typed_frame = True\n"
    )
    FRAME.assign(kind=list("vwxyz") * 100, y=y).to_csv(tmp_path / "rows.csv", index=False)
    options = (
        "--classifier",
        "typed:make",
        "--backend",
        "inline",
        "--particles",
        2,
        "--generations",
        1,
    )
    result = invoke_cli_json("search", "rows.csv", *options, "--assess", "holdout", cwd=tmp_path)
    assert result["held_out"]["roc_auc"] > 0.7


@pytest.mark.parametrize("strategy", ["auto", "minority", "all", {2: 90}, {0: 400, 1: 100}, 0.5])
def test_smote_adds_as_many_rows_as_imbalanced_learn(strategy):
    labels = y if strategy == 0.5 else np.repeat([0, 1, 2], [380, 80, 40])
    options = {"sampling_strategy": strategy, "k_neighbors": 3, "random_state": 0}
    expected = imblearn.over_sampling.SMOTE(**options).fit_resample(X, labels)[1]
    sampler = SMOTE(**options)
    assert (
        np.bincount(sampler.fit_resample(X, labels)[1]).tolist() == np.bincount(expected).tolist()
    )
    assert set(sampler.k_.values()) == {3}


def test_sapso_search_takes_any_distribution_and_refuses_callbacks():
    class Powers:
        def rvs(self, random_state):
            return 10.0 ** random_state.randint(-20, 4)

    search = SAPSOSearchCV(LogisticRegression(), {"C": Powers()}, n_iter=6, cv=2, random_state=0)
    exponents = np.log10(search.fit(X, y).cv_results_["param_C"].astype(float))
    np.testing.assert_allclose(exponents, exponents.round())
    assert len(exponents) > 3
    with pytest.raises(InputError, match="no callbacks"):
        search.set_callbacks(object())


def test_a_list_of_splits_keeps_the_positive_class_and_the_assessed_rows():
    rng = np.random.default_rng(0)
    rows = np.vstack((rng.integers(0, 2, (250, 2)), rng.integers(1, 9, (50, 2)))).astype(float)
    order = rng.permutation(300)
    rows, labels = rows[order], np.repeat(["common", "rare"], [250, 50])[order]
    options = {"cv": list(KFold(3).split(rows)), "auto_groups": False, **SMALL}
    search = SMOTESearchCV(LogisticRegression(), **options).fit(rows, labels)
    assert sum(search.evaluate(rows, labels)["confusion"][1]) == 50
    assessed = SMOTESearchCV(LogisticRegression(), assess="auto", **options).fit(rows, labels)
    splitter = clone(assessed).set_params(cv=KFold(3)).fit(rows, labels)
    assert assessed.held_out_ == splitter.held_out_


def test_saving_again_loses_neither_a_model_nor_a_threshold(tmp_path):
    search = SMOTESearchCV(LogisticRegression(), **SMALL).fit(FRAME, y)
    search.choose_threshold(value=0.7, apply=True)
    search.save(tmp_path)
    search.fit(FRAME, y).save(tmp_path)
    assert load(tmp_path).threshold_ == search.threshold_ != 0.7
    invoke_cli_json("threshold", str(tmp_path), "--value", "0.9", "--save", cwd=tmp_path)
    (tmp_path / "threshold.json").write_text("{")
    search.set_params(metric="mcc").save(tmp_path)
    assert load(tmp_path).threshold_ == 0.9
    search.set_params(metric="kappa", cv=KFold(3)).fit(FRAME, y)
    with pytest.raises(InputError, match="holds another search"):
        search.save(tmp_path)


def test_a_scorer_without_observed_errors_has_an_interval_with_a_width():
    scorer = make_scorer(roc_auc_score, response_method="decision_function")
    search = SMOTESearchCV(LogisticRegression(), scoring=scorer, assess="holdout", **SMALL)
    assert "1.000 (95% interval 0.9" in search.fit(X + 6 * y[:, None], y).verdict_


def test_bad_arguments_of_a_fitted_search_raise_input_errors():
    labels = np.array(["no", "yes"])[y]
    with pytest.raises(InputError, match="pos_label='yes'"):
        SMOTESearchCV(LogisticRegression(), scoring="f1", **SMALL).fit(X, labels)
    search = SMOTESearchCV(LogisticRegression(), **SMALL).fit(X, y)
    with pytest.raises(InputError, match="min_precision"):
        search.choose_threshold(precision=0.8)
    with pytest.raises(InputError, match="groups has missing values"):
        search.evaluate(X, y, groups=[None, "a"] * 250)
    scores = search.evaluate(X[y == 0], y[y == 0])["held_out"]
    assert scores["recall"] is scores["g_mean"] is None


def test_explain_takes_other_polars_types_than_those_of_training():
    frame = pl.from_pandas(FRAME).with_columns(pl.col("a").round().cast(pl.Int64))
    search = SMOTESearchCV(LogisticRegression(), **SMALL).fit(frame, y)
    rows = frame.head(3)
    assert search.explain(rows.cast(pl.Float64)).equals(search.explain(rows))


@pytest.mark.parametrize("estimator", [KNeighborsClassifier(1), DecisionTreeClassifier()])
def test_thresholds_hold_for_a_model_with_few_distinct_scores(estimator):
    rows, labels = make_classification(5_300, 5, weights=[0.82], class_sep=0.7, random_state=2)
    search = SMOTESearchCV(estimator, assess="nested", **SMALL).fit(rows[:300], labels[:300])
    scores, labels = search.predict_proba(rows[300:])[:, 1], labels[300:]
    assert (scores >= search.choose_threshold(top="5%")["threshold"]).mean() >= 0.05
    cut = search.choose_threshold(min_recall=0.9)["threshold"]
    assert (scores[labels == 1] >= cut).mean() >= 0.85

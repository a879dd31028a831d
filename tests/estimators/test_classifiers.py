import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import cohen_kappa_score, roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_classifiers_train
from threadpoolctl import threadpool_info, threadpool_limits

from smoteopt_ray import AdaRBFNNClassifier, InputError, Integer, Real, SMOTESearchCV

SMALL_BUDGET = {"particles": 3, "generations": 2, "random_state": 0}


def make_blobs(sizes, seed):
    y = np.repeat(np.arange(len(sizes)), sizes)
    return np.random.default_rng(seed).normal(size=(len(y), 5)) + 3.5 * np.eye(5)[y], y


@pytest.mark.parametrize("labels", [["z", "a"], [-1, 1], [True, False], ["m", "z", "a"]])
@pytest.mark.parametrize(
    "model",
    [
        AdaRBFNNClassifier(random_state=0),
        SMOTESearchCV(**SMALL_BUDGET),
        SMOTESearchCV(GaussianNB(), **SMALL_BUDGET),
        SMOTESearchCV(SVC(), **SMALL_BUDGET),
    ],
)
def test_predictions_are_in_the_users_labels(model, labels):
    labels, sizes = np.array(labels), [150, 30, 60][: len(labels)]
    (X, y), (new_X, new_y) = make_blobs(sizes, 0), make_blobs(sizes, 1)
    model = pickle.loads(pickle.dumps(model.fit(X, labels[y])))
    predicted, margins = model.predict(new_X), model.decision_function(new_X)
    assert cohen_kappa_score(labels[new_y], predicted) > 0.75
    class_indices = margins.argmax(axis=1) if len(labels) > 2 else (margins > 0).astype(int)
    assert model.classes_[class_indices].tolist() == predicted.tolist()
    for label, probabilities in zip(model.classes_, model.predict_proba(new_X).T, strict=True):
        assert roc_auc_score(labels[new_y] == label, probabilities) > 0.9


def test_sample_weights_move_the_boundary(numeric_data):
    X, y = numeric_data
    low_weight_count, high_weight_count = (
        AdaRBFNNClassifier(1, 5, random_state=0).fit(X, y, np.where(y, weight, 1)).predict(X).sum()
        for weight in (0.05, 50)
    )
    assert low_weight_count < 30 < high_weight_count


@pytest.mark.parametrize("use_pipeline", [False, True])
def test_columns_are_matched_by_name(mixed_data, use_pipeline):
    X, y = mixed_data
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["<script>", "code"]),
        (StandardScaler(), ["size", "float32"]),
    )
    estimator = (
        make_pipeline(columns, LogisticRegression(class_weight={"ill": 2}))
        if use_pipeline
        else None
    )
    search = SMOTESearchCV(estimator, **SMALL_BUDGET).fit(X, y)
    assert not any(search.cv_results_["error"])
    shuffled = X[X.columns[::-1]].assign(extra=1)
    np.testing.assert_array_equal(search.predict_proba(shuffled), search.predict_proba(X))
    with pytest.warns(UserWarning, match="'<script>' has categories unseen"):
        assert set(search.predict(X.assign(**{"<script>": "unseen"}))) == {"ill", "positive"}
    with pytest.raises(InputError, match="size"):
        search.predict(X.drop(columns="size"))


def test_an_array_follows_the_columns_of_the_fitted_frame(numeric_data):
    X = pd.DataFrame(numeric_data[0], columns=list("abcd")).assign(
        constant=1.0, flag=[0.0, 1.0] * 150
    )
    model = AdaRBFNNClassifier(random_state=0).fit(X, numeric_data[1])
    for equivalent in (X.to_numpy(), X.astype(object), X[X.columns[::-1]]):
        np.testing.assert_array_equal(model.predict_proba(equivalent), model.predict_proba(X))


@pytest.mark.parametrize("estimator", [None, LogisticRegression()])
def test_probabilities_are_calibrated_on_real_rows(numeric_data, estimator):
    search = SMOTESearchCV(estimator, {"N": [8]}, **SMALL_BUDGET).fit(*numeric_data)
    X, y = np.random.default_rng(5).normal(size=(3000, 4)), np.arange(3000) % 10 == 0
    assert search.predict_proba(X + 1.5 * y[:, None])[:, 1].mean() == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize("estimator", [None, KNeighborsClassifier(1)])
def test_groups_keep_near_duplicates_out_of_the_inner_score(estimator):
    rng, groups = np.random.default_rng(0), np.arange(1200) // 4
    X = rng.normal(size=(300, 8))[groups] + rng.normal(0, 0.01, (1200, 8))
    search, y = SMOTESearchCV(estimator, **SMALL_BUDGET), groups < 75
    assert search.fit(X, y, groups).best_score_ < 0.2 < 0.3 < search.fit(X, y).best_score_


def test_groups_are_routed(numeric_data):
    with config_context(enable_metadata_routing=True):
        search, params = (
            SMOTESearchCV(GaussianNB(), **SMALL_BUDGET),
            {"groups": np.arange(300) // 3},
        )
        assert cross_val_score(search, *numeric_data, cv=GroupKFold(2), params=params).min() > 0.8


def test_validation_rows_are_real_and_never_parents_of_training_rows(numeric_data):
    X, y = numeric_data
    real_cells = X

    class SpyClassifier(GaussianNB):
        def fit(self, X, y):
            self.minority_rows_ = X[y == 1]
            return super().fit(X, y)

        def predict_proba(self, X):
            assert np.isin(X, real_cells).all()  # importances mix the cells of real rows
            if len(self.minority_rows_) < 180:  # a fold's model
                assert not (self.minority_rows_[:, 0] > 1e3).any() or not (X[:, 0] > 1e3).any()
            return super().predict_proba(X)

    X[-1, 0] = 1e9  # every synthetic row with this parent exceeds 1e3
    search = SMOTESearchCV(SpyClassifier(), {"N": [5]}, **SMALL_BUDGET).fit(X, y)
    assert not any(search.cv_results_["error"])
    assert len(search.best_estimator_.minority_rows_) == 180


def test_the_estimators_parameters_are_searched_and_may_fail(numeric_data):
    scaler = StandardScaler()
    space = {"standardscaler": [scaler, "passthrough"], "svc__C": [-1, 1.0], "k": Integer(2, 3)}
    search = SMOTESearchCV(make_pipeline(scaler, SVC()), space, random_state=0, generations=2)
    results = pd.DataFrame(search.fit(*numeric_data).cv_results_)
    assert (results["error"].notna() == (results["param_svc__C"] == -1)).all()
    assert results["error"].notna().any()
    assert search.best_score_ == results["mean_test_score"].max()
    assert results["rank_test_score"][search.best_index_] == 1
    assert search.best_params_["standardscaler"] in space["standardscaler"]
    assert not hasattr(scaler, "mean_")


def test_a_small_minority_bounds_k_and_adds_a_note(numeric_data):
    search = SMOTESearchCV(**SMALL_BUDGET).fit(numeric_data[0][:275], numeric_data[1][:275])
    assert max(search.cv_results_["param_k"]) <= 3
    assert any("k was at most" in note for note in search.notes_)


@pytest.mark.parametrize("estimator", [None, SVC()])
def test_a_resumed_search_equals_an_uninterrupted_one(numeric_data, tmp_path, estimator):
    X, y = numeric_data
    search = SMOTESearchCV(estimator, **SMALL_BUDGET, checkpoint_dir=tmp_path, time_limit=0)
    assert not search.fit(X, y).finished_
    search.set_params(time_limit=None, n_jobs=2).fit(X, y)
    expected = SMOTESearchCV(estimator, **SMALL_BUDGET).fit(X, y)
    np.testing.assert_array_equal(search.predict_proba(X), expected.predict_proba(X))
    with pytest.raises(InputError, match="the data has changed"):
        search.fit(X + 1, y)
    with pytest.raises(InputError, match=r"metric was .*kappa.* and is now .*mcc"):
        search.set_params(metric="mcc").fit(X, y)


def test_thread_limits_are_restored(numeric_data):
    with threadpool_limits(2):
        before = threadpool_info()
        SMOTESearchCV(GaussianNB(), **SMALL_BUDGET).fit(*numeric_data).predict(numeric_data[0])
        assert threadpool_info() == before


def test_the_expected_check_failure_is_due_to_the_threshold_only():
    class UncalibratedSearch(SMOTESearchCV):
        def predict_proba(self, X):
            margins = self.decision_function(X)
            return softmax(margins if margins.ndim > 1 else np.c_[-margins, margins], axis=1)

    check_classifiers_train("SMOTESearchCV", UncalibratedSearch(**SMALL_BUDGET))


@pytest.mark.parametrize(
    ("settings", "row_count", "message"),
    [
        ({}, 270, "only one class: 0, with 270 rows"),
        ({}, 271, "0 270, 1 1"),
        ({"metric": "best"}, 300, "not a metric"),
        ({"estimator": SVC}, 300, "Give a classifier"),
        ({"estimator": SVC(), "space": {"gama": Real(1, 2)}}, 300, "Did you mean gamma"),
        ({"estimator": SVC(C=-1)}, 300, "first error was: InvalidParameterError"),
        ({"space": {"N": 3}}, 300, "list of one"),
    ],
)
def test_input_errors_name_the_cause(numeric_data, settings, row_count, message):
    with pytest.raises(InputError, match=message):
        SMOTESearchCV(**settings).fit(numeric_data[0][:row_count], numeric_data[1][:row_count])


def test_a_huge_sparse_matrix_is_refused_before_it_is_made_dense(numeric_data):
    with pytest.raises(InputError, match="made dense"):
        SMOTESearchCV().fit(sparse.csr_array((300, 10**7)), numeric_data[1])


def test_nullable_labels_keep_their_type_and_ambiguous_ones_are_refused(numeric_data):
    X, y = numeric_data
    assert AdaRBFNNClassifier().fit(X, pd.Series(y, dtype="boolean")).predict(X).dtype == bool
    for third_label, message in ((1, "mixes text"), (None, "missing"), ("YES ", "several ways")):
        with pytest.raises(InputError, match=message):
            AdaRBFNNClassifier().fit(X, pd.Series(["no", "yes", third_label] * 100, dtype=object))

"""Boosted trees as a practitioner runs them: bagged over inner folds, with a tuned threshold."""

import tempfile
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.model_selection import StratifiedKFold

EARLY_STOPPING_ROUNDS = 30


def _fit_lightgbm(X, y, X_valid, y_valid, seed, thread_count):
    import lightgbm

    model = lightgbm.LGBMClassifier(
        n_estimators=1_000, learning_rate=0.05, random_state=seed, n_jobs=thread_count, verbose=-1
    )
    stopping = lightgbm.early_stopping(EARLY_STOPPING_ROUNDS, verbose=False)
    return model.fit(X, y, eval_X=X_valid, eval_y=y_valid, callbacks=[stopping])


def _fit_catboost(X, y, X_valid, y_valid, seed, thread_count):
    from catboost import CatBoostClassifier

    model = CatBoostClassifier(
        learning_rate=0.08,
        early_stopping_rounds=EARLY_STOPPING_ROUNDS,
        cat_features=list(X.select_dtypes("category")),
        random_seed=seed,
        thread_count=thread_count,
        verbose=False,
        allow_writing_files=False,
    )
    return model.fit(X, y, eval_set=(X_valid, y_valid))


def convert_for_peers(X):
    """Return the frame `X` with its text as categories, under names that every peer accepts."""
    X = X.set_axis([f"x{index}" for index in range(X.shape[1])], axis=1)
    for name in X.select_dtypes(exclude=["number", "bool"]):
        X[name] = pd.Categorical(X[name].astype("str").fillna("missing"))
    return X


class BaggedPeer:
    """The mean of the models of `fit` over 4 inner folds from `seed`, on `thread_count` threads."""

    def __init__(self, fit, seed, thread_count=1):
        self._fit, self._seed, self._thread_count = fit, seed, thread_count

    def fit(self, X, y):
        self.models_, probabilities = [], np.empty(len(y))
        for train, test in StratifiedKFold(4, shuffle=True, random_state=self._seed).split(X, y):
            arguments = X.iloc[train], y[train], X.iloc[test], y[test]
            self.models_.append(self._fit(*arguments, self._seed, self._thread_count))
            probabilities[test] = self.models_[-1].predict_proba(X.iloc[test])[:, 1]
        self.threshold_ = _choose_threshold(y, logit(probabilities.clip(1e-7, 1 - 1e-7)))
        return self

    def predict_proba(self, X):
        return np.mean([model.predict_proba(X) for model in self.models_], axis=0)

    def predict(self, X):
        return (self.predict_proba(X)[:, 1] > self.threshold_).astype(int)


class AutoGluonPeer(BaggedPeer):
    """AutoGluon's default tree models on 4 bagged folds, in at most 30 s, without stacking."""

    def __init__(self, seed):
        self._seed = seed

    def fit(self, X, y):
        from autogluon.tabular import TabularPredictor
        from autogluon.tabular.configs.hyperparameter_configs import get_hyperparameter_config

        defaults = get_hyperparameter_config("default")
        self._directory = tempfile.TemporaryDirectory()
        options = {"path": self._directory.name, "learner_kwargs": {"random_state": self._seed}}
        predictor = TabularPredictor("target", eval_metric="log_loss", verbosity=0, **options).fit(
            X.assign(target=y).reset_index(drop=True),
            hyperparameters={name: defaults[name] for name in ("GBM", "CAT", "XGB", "RF", "XT")},
            num_bag_folds=4,
            num_stack_levels=0,
            time_limit=30,
            num_cpus=1,
            ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
        )
        self._predictor, probabilities = predictor, predictor.predict_proba_oof()[1].to_numpy(float)
        self.threshold_ = _choose_threshold(y, logit(probabilities.clip(1e-7, 1 - 1e-7)))
        return self

    def predict_proba(self, X):
        return self._predictor.predict_proba(X).to_numpy(float)


# Each takes a seed; the boosters also take a thread count.
PEERS = {
    "lightgbm": partial(BaggedPeer, _fit_lightgbm),
    "catboost": partial(BaggedPeer, _fit_catboost),
    "autogluon": AutoGluonPeer,
}


def _choose_threshold(y, logits):
    """Return the probability that maximizes Kappa, with each row smoothed over nearby logits."""
    bandwidth, best_kappa, best_cut = 0.7 * y.sum() ** -0.2, -np.inf, 0.0
    counts, edges = np.histogram(logits, 400)
    positives, centers = np.histogram(logits[y == 1], edges)[0], (edges[1:] + edges[:-1]) / 2
    for cut in np.arange(-6, 3, 0.05):
        above = expit((centers - cut) / bandwidth)
        hits, flagged = positives @ above, counts @ above
        chance = y.sum() * flagged / len(y)
        if (kappa := 2 * (hits - chance) / (y.sum() + flagged - 2 * chance)) > best_kappa:
            best_kappa, best_cut = kappa, cut
    return expit(best_cut)

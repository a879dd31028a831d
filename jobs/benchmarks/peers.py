"""What users would otherwise run, as classifiers. Each factory is also a suite method."""

import numpy as np
import optuna
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import cohen_kappa_score, make_scorer
from sklearn.model_selection import StratifiedKFold, TunedThresholdClassifierCV, cross_val_predict
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.metaestimators import available_if

optuna.logging.set_verbosity(optuna.logging.ERROR)


def create_lightgbm(**settings):
    """Return a silent, single-threaded LightGBM classifier with `settings`."""
    from lightgbm import LGBMClassifier

    return LGBMClassifier(**{"verbose": -1, "n_jobs": 1, **settings})


def create_inner_folds(y, seed):
    """Return a stratified splitter for `y` with at most 4 folds, shuffled by `seed`."""
    return StratifiedKFold(min(4, np.bincount(y).min()), shuffle=True, random_state=seed)


class DelegatingClassifier(ClassifierMixin, BaseEstimator):
    """Forwards predictions to the fitted attribute `model_`."""

    def predict(self, X):
        return self.model_.predict(X)

    @available_if(lambda self: getattr(self, "family", None) != "svc")
    def predict_proba(self, X):
        return self.model_.predict_proba(X)

    @available_if(lambda self: getattr(self, "family", None) == "svc")
    def decision_function(self, X):
        return self.model_.decision_function(X)


class OptunaSmote(DelegatingClassifier):
    """30 TPE trials over SMOTE and a classifier, for the Kappa of pooled predictions on 4 folds.

    `n_jobs` goes to Optuna's threads for the SVC, and to LightGBM's threads. `family` is
    "svc" or "lightgbm", and `random_state` seeds the folds, the sampler and the models.
    """

    def __init__(self, family="svc", n_jobs=1, random_state=None):
        self.family, self.n_jobs, self.random_state = family, n_jobs, random_state

    def _create_pipeline(self, trial, X, y):
        counts = np.bincount(y)
        minority_class, minority_count = int(counts.argmin()), counts.min()
        training_minority_count = minority_count - -(
            -minority_count // create_inner_folds(y, 0).n_splits
        )
        N = trial.suggest_int("N", 0, min(20, int(np.ceil(counts.max() / minority_count))))
        k = trial.suggest_int("k", 1, max(1, min(10, training_minority_count - 1)))
        if self.family == "svc":
            gamma = trial.suggest_float("gamma", 0.03, 3, log=True) / X.shape[1]
            classifier = SVC(C=trial.suggest_float("C", 0.3, 300, log=True), gamma=gamma)
        else:
            classifier = create_lightgbm(
                n_estimators=60,
                learning_rate=trial.suggest_float("rate", 0.03, 0.5, log=True),
                num_leaves=trial.suggest_int("leaves", 4, 32),
                min_child_samples=trial.suggest_int("leaf", 2, 20),
                colsample_bytree=trial.suggest_float("columns", 0.4, 1),
                n_jobs=self.n_jobs,
                random_state=self.random_state,
            )
        smote = SMOTE(
            sampling_strategy=lambda labels: {
                minority_class: (N + 1) * int((labels == minority_class).sum())
            },
            k_neighbors=k,
            random_state=self.random_state,
        )
        return make_pipeline(*([smote] if N and training_minority_count > 1 else []), classifier)

    def fit(self, X, y):
        self.classes_, folds = np.unique(y), create_inner_folds(y, self.random_state)
        scaler = StandardScaler().fit(X)
        X = scaler.transform(X)

        def objective(trial):
            return cohen_kappa_score(
                y, cross_val_predict(self._create_pipeline(trial, X, y), X, y, cv=folds)
            )

        sampler = optuna.samplers.TPESampler(seed=self.random_state)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        study.optimize(objective, n_trials=30, n_jobs=self.n_jobs if self.family == "svc" else 1)
        best = self._create_pipeline(optuna.trial.FixedTrial(study.best_params), X, y).fit(X, y)
        self.model_ = make_pipeline(scaler, *(step for _, step in best.steps))
        return self


class SmoteLightGBM(DelegatingClassifier):
    """SMOTE and LightGBM with default settings, seeded by `random_state`."""

    def __init__(self, random_state=None):
        self.random_state = random_state

    def fit(self, X, y):
        smote = SMOTE(k_neighbors=min(5, np.bincount(y).min() - 1), random_state=self.random_state)
        self.model_ = make_pipeline(smote, create_lightgbm(random_state=self.random_state)).fit(
            X, y
        )
        self.classes_ = self.model_.classes_
        return self


def create_optuna_svc():
    """Return SMOTE and an SVC, tuned by Optuna."""
    return OptunaSmote("svc")


def create_optuna_lightgbm():
    """Return SMOTE and LightGBM, tuned by Optuna."""
    return OptunaSmote("lightgbm")


def create_smote_lightgbm():
    """Return SMOTE and LightGBM, untuned."""
    return SmoteLightGBM()


def create_tuned_lightgbm():
    """Return LightGBM with its threshold tuned for Kappa."""
    return TunedThresholdClassifierCV(
        create_lightgbm(), scoring=make_scorer(cohen_kappa_score), cv=4
    )

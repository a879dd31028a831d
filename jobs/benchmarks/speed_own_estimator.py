"""One LightGBM pipeline under three searches, with the same space, folds and candidate count."""

import os
import time

import imblearn.over_sampling
import numpy as np
import optuna
from imblearn.pipeline import Pipeline
from lightgbm import LGBMClassifier
from scipy import stats
from sklearn.metrics import average_precision_score
from sklearn.model_selection import RandomizedSearchCV, StratifiedKFold

from jobs.benchmarks.tables import generate_table
from jobs.benchmarks.timing import Comparison
from smoteopt_ray import Integer, Real, SMOTESearchCV

CANDIDATE_COUNT, MAX_N, FRESH_ROWS, CORE_COUNT = 30, 8, 50_000, os.cpu_count()
SPACE = {
    "num_leaves": Integer(4, 64),
    "learning_rate": Real(0.02, 0.3, log=True),
    "min_child_samples": Integer(5, 60),
}


def _create_pipeline(seed):
    classifier = LGBMClassifier(n_jobs=1, verbose=-1, random_state=seed)
    sampler = imblearn.over_sampling.SMOTE(random_state=seed)
    return Pipeline([("smote", sampler), ("model", classifier)])


class _Oversampling:
    """Our N as imbalanced-learn's `sampling_strategy`."""

    def __init__(self, N):
        self.N = N

    def __call__(self, y):
        return {1: int(y.sum()) * (1 + self.N)}


def _search_ours(X, y, cv, seed):
    space = SPACE | {"N": Integer(0, MAX_N), "k": Integer(1, 10)}
    options = {"metric": "pr_auc", "cv": cv, "n_jobs": CORE_COUNT, "random_state": seed}
    return SMOTESearchCV(_create_pipeline(seed)["model"], space, **options).fit(X, y)


def _search_randomly(X, y, cv, seed):
    space = {
        f"model__{name}": stats.loguniform(p.low, p.high)
        if p.log
        else stats.randint(p.low, p.high + 1)
        for name, p in SPACE.items()
    }
    space |= {
        "smote__sampling_strategy": list(map(_Oversampling, range(MAX_N + 1))),
        "smote__k_neighbors": range(1, 11),
    }
    options = {"scoring": "average_precision", "cv": cv, "n_jobs": CORE_COUNT, "random_state": seed}
    return RandomizedSearchCV(_create_pipeline(seed), space, n_iter=CANDIDATE_COUNT, **options).fit(
        X, y
    )


def _search_with_optuna(X, y, cv, seed, prunes=False):
    def create_model(trial):
        params = {
            f"model__{name}": (trial.suggest_float if p.log else trial.suggest_int)(
                name, p.low, p.high, log=p.log
            )
            for name, p in SPACE.items()
        }
        params["smote__sampling_strategy"] = _Oversampling(trial.suggest_int("N", 0, MAX_N))
        return _create_pipeline(seed).set_params(
            smote__k_neighbors=trial.suggest_int("k", 1, 10), **params
        )

    def score_trial(trial):
        scores = []
        for train, test in cv.split(X, y):
            model = create_model(trial).fit(X[train], y[train])
            scores.append(average_precision_score(y[test], model.predict_proba(X[test])[:, 1]))
            trial.report(np.mean(scores), len(scores))
            if prunes and trial.should_prune():
                raise optuna.TrialPruned
        return np.mean(scores)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(score_trial, CANDIDATE_COUNT, n_jobs=CORE_COUNT)
    return create_model(optuna.trial.FixedTrial(study.best_params)).fit(X, y)


SEARCHES = {
    "ours": _search_ours,
    "RandomizedSearchCV": _search_randomly,
    "Optuna": _search_with_optuna,
    "Optuna with its pruner": lambda *arguments: _search_with_optuna(*arguments, prunes=True),
}


def compare_searches(scratch_directory):
    """Yield the mean time and fresh-row PR AUC of each search, over six generated tables."""
    results = {name: [] for name in SEARCHES}
    for seed, row_count in enumerate((1_500, 3_000, 6_000) * 2):
        X, y = generate_table(row_count + FRESH_ROWS, 15, 0.06, seed)
        cv = StratifiedKFold(5, shuffle=True, random_state=seed)
        for name, search in SEARCHES.items():
            started = time.perf_counter()
            model = search(X[:row_count], y[:row_count], cv, seed)
            seconds = time.perf_counter() - started
            results[name].append(
                (
                    seconds,
                    average_precision_score(
                        y[row_count:], model.predict_proba(X[row_count:])[:, 1]
                    ),
                )
            )
    ours = np.array(results.pop("ours"))
    for name, rows in results.items():
        (seconds, quality), (peer_seconds, peer_quality) = ours.mean(axis=0), np.mean(rows, axis=0)
        error = stats.sem(ours - rows)[1]
        remark = f"PR AUC {quality:.3f} and {peer_quality:.3f}, ± {error:.3f}"
        yield Comparison("`SMOTESearchCV` of LightGBM", seconds, name, peer_seconds, remark)

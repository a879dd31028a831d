"""Baselines that are whole classifiers: boosters, forests and other ensembles."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from imblearn import FunctionSampler
from imblearn.ensemble import (
    BalancedBaggingClassifier,
    BalancedRandomForestClassifier,
    EasyEnsembleClassifier,
)
from imblearn.pipeline import make_pipeline
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.cluster import KMeans
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

from smoteopt_ray.errors import make_unknown_name_error
from smoteopt_ray.models.classifiers import make_classifier
from smoteopt_ray.seeds import create_rng, derive_seed
from smoteopt_ray.suites.baselines import resample
from smoteopt_ray.suites.methods import ENSEMBLE_BASELINES
from smoteopt_ray.suites.self_paced import SelfPacedEnsemble

MAX_CLUSTERS = 5
CCP_ALPHA = 0.02  # of five values from 0 to 0.08, the best for these boosters on keel44
MIN_LOSS = 1e-10

# Maps the boosting weights and a seed to one round's training rows, labels and weights.
Sample = tuple[np.ndarray, np.ndarray, np.ndarray]
RoundSampler = Callable[[np.ndarray, int], Sample]


def _create_random_undersampler(X: np.ndarray, y: np.ndarray, _: int) -> RoundSampler:
    def draw_sample(weights: np.ndarray, seed: int) -> Sample:
        rows = resample("rus", np.arange(len(y))[:, None], y, seed)[0].ravel()
        return X[rows], y[rows], weights[rows]

    return draw_sample


def _create_cluster_undersampler(X: np.ndarray, y: np.ndarray, cluster_seed: int) -> RoundSampler:
    in_majority = y == np.bincount(y).argmax()
    majority, minority = np.flatnonzero(in_majority), np.flatnonzero(~in_majority)
    count = min(MAX_CLUSTERS, len(np.unique(X[majority], axis=0)))
    labels = KMeans(count, random_state=cluster_seed).fit_predict(X[majority])
    clusters = [majority[labels == label] for label in np.unique(labels)]

    def draw_sample(weights: np.ndarray, seed: int) -> Sample:
        rng = create_rng(seed, "halves")
        samples = [rng.choice(rows, (len(rows) + 1) // 2, replace=False) for rows in clusters]
        rows = np.concatenate([minority, *samples])
        return X[rows], y[rows], weights[rows]

    return draw_sample


def _create_smote_sampler(X: np.ndarray, y: np.ndarray, _: int) -> RoundSampler:
    def draw_sample(weights: np.ndarray, seed: int) -> Sample:
        new_X, new_y = (array[len(y) :] for array in resample("smote", X, y, seed))
        new_weights = np.full(len(new_y), weights.mean())
        return np.vstack([X, new_X]), np.append(y, new_y), np.append(weights, new_weights)

    return draw_sample


_SAMPLER_FACTORIES = {
    "rusboost": _create_random_undersampler,
    "cusboost": _create_cluster_undersampler,
    "smoteboost": _create_smote_sampler,
}


class ResamplingBooster(ClassifierMixin, BaseEstimator):
    """AdaBoost.M2 whose rounds train on a resample and are scored on the original rows.

    imbalanced-learn's RUSBoost is not used: it is SAMME, and raises when its first learner is
    worse than chance. Here such a round is skipped, and the next one draws a new sample.

    `method` selects the sampler, `rounds` bounds the tree count, and `random_state` seeds both.
    """

    def __init__(self, method: str = "rusboost", rounds: int = 10, random_state: int = 0) -> None:
        self.method = method
        self.rounds = rounds
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.classes_, y = np.unique(y, return_inverse=True)
        self.prior_ = np.bincount(y) / len(y)
        self.trees_: list[DecisionTreeClassifier] = []
        self.tree_weights_: list[float] = []
        draw_sample = _SAMPLER_FACTORIES[self.method](
            X, y, derive_seed(self.random_state, "sampling")
        )
        is_true_class = y[:, None] == np.arange(len(self.classes_))
        mislabel_weights = (~is_true_class).astype(float)
        for round_index in range(self.rounds):
            mislabel_weights /= mislabel_weights.sum()
            seed = derive_seed(self.random_state, "round", round_index)
            # Approximates pruned C4.5 with at least two rows per leaf.
            tree = DecisionTreeClassifier(
                criterion="entropy", min_samples_leaf=2, ccp_alpha=CCP_ALPHA, random_state=seed
            ).fit(*draw_sample(mislabel_weights.sum(axis=1), seed))
            probabilities = tree.predict_proba(X)
            loss = (1 - probabilities[is_true_class][:, None] + probabilities) / 2
            pseudo_loss = max(float((mislabel_weights * loss).sum()), MIN_LOSS)
            if pseudo_loss >= 0.5 - MIN_LOSS:
                continue
            beta = pseudo_loss / (1 - pseudo_loss)
            self.trees_.append(tree)
            self.tree_weights_.append(-np.log(beta))
            mislabel_weights *= beta ** (1 - loss)
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        if not self.trees_:
            return np.tile(self.prior_, (len(X), 1))
        probabilities = [tree.predict_proba(X) for tree in self.trees_]
        return np.average(probabilities, axis=0, weights=self.tree_weights_)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


_ENSEMBLE_TYPES = {
    "balanced-forest": BalancedRandomForestClassifier,
    "easy-ensemble": EasyEnsembleClassifier,
    # A bootstrap sample may miss a small minority, which raises. Undersampling varies the trees.
    "balanced-bagging": partial(BalancedBaggingClassifier, bootstrap=False),
    "self-paced-ensemble": SelfPacedEnsemble,
}


def _convert_for_lightgbm(frame: Any) -> Any:
    """It refuses dates, and some characters in names."""
    frame = pd.DataFrame(frame).set_axis([f"x{index}" for index in range(frame.shape[1])], axis=1)
    dates = frame.select_dtypes("datetime").items()
    return frame.assign(
        **{name: (x - np.datetime64(0, "s")).dt.total_seconds() for name, x in dates}
    )


def make_ensemble_baseline(name: str, seed: int) -> Any:
    """Return the unfitted classifier of the baseline `name`, seeded with `seed`."""
    if name in _SAMPLER_FACTORIES:
        return ResamplingBooster(name, random_state=seed)
    if name == "smote-forest":
        smote = FunctionSampler(func=partial(resample, "smote", seed=derive_seed(seed, "smote")))
        return make_pipeline(smote, make_classifier("forest", seed))
    if name in _ENSEMBLE_TYPES:
        return _ENSEMBLE_TYPES[name](random_state=seed)
    if name == "lightgbm":
        from lightgbm import LGBMClassifier

        model = LGBMClassifier(random_state=seed % 2**31, n_jobs=1, verbose=-1)
        return make_pipeline(FunctionTransformer(_convert_for_lightgbm), model)
    raise make_unknown_name_error("method", name, ENSEMBLE_BASELINES)

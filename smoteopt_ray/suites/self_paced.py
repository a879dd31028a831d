"""The self-paced ensemble of Liu et al. (2020), which imbalanced-learn does not have."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.tree import DecisionTreeClassifier

from smoteopt_ray.seeds import create_rng

BIN_COUNT = 5


def draw_by_hardness(
    hardness: np.ndarray, pace: float, size: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw `size` rows with `rng`. A bin of `hardness` has the weight 1 / (its mean + `pace`)."""
    bins = ((hardness - hardness.min()) * (BIN_COUNT - 1e-9) / (np.ptp(hardness) or 1)).astype(int)
    counts = np.bincount(bins)[bins]
    weights = 1 / (np.bincount(bins, hardness)[bins] / counts + pace + 1e-6) / counts
    return rng.choice(len(hardness), size, replace=False, p=weights / weights.sum())


class SelfPacedEnsemble(ClassifierMixin, BaseEstimator):
    """The mean of `tree_count` trees on balanced samples, drawn from `random_state`.

    Early samples equalize the total hardness of the bins, and later ones favour hard rows.
    """

    def __init__(self, tree_count: int = 50, random_state: int = 0) -> None:
        self.tree_count = tree_count
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.classes_, y = np.unique(y, return_inverse=True)
        rng, counts = create_rng(self.random_state, "self-paced"), np.bincount(y)
        size, votes = int(counts[counts > 1].min(initial=len(y))), np.zeros(len(y))
        self.trees_: list[DecisionTreeClassifier] = []
        for index in range(self.tree_count):
            hardness, pace = (
                1 - votes / max(index, 1),
                np.tan(index * np.pi / (2 * self.tree_count)),
            )
            groups = (np.flatnonzero(y == label) for label in range(len(counts)))
            rows = np.concatenate(
                [g[draw_by_hardness(hardness[g], pace, min(size, len(g)), rng)] for g in groups]
            )
            self.trees_.append(
                DecisionTreeClassifier(random_state=int(rng.integers(2**31))).fit(X[rows], y[rows])
            )
            votes += self.trees_[-1].predict_proba(X)[np.arange(len(y)), y]
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return np.mean([tree.predict_proba(X) for tree in self.trees_], axis=0)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

"""Valid and invalid custom methods."""

import os

import numpy as np
from sklearn.dummy import DummyClassifier


class MajorityClassifier(DummyClassifier):
    pass


class FailingClassifier(MajorityClassifier):
    def fit(self, X, y):
        if "DISABLE_CLASSIFIER_FAILURE" not in os.environ:
            raise OSError("<b>injected failure</b>")
        return super().fit(X, y)


class CrashingClassifier(MajorityClassifier):
    def fit(self, X, y):
        if y.sum() == 8:  # one of the five training folds of a table with 11 minority rows
            os._exit(1)
        return super().fit(X, y)


class InvalidLabelClassifier(MajorityClassifier):
    def predict(self, X):
        return np.full(len(X), 7)


class SingleClassSampler:
    def fit_resample(self, X, y):
        return X[y == 0], y[y == 0]

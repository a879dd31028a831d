import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.svm import SVC, SVR

from smoteopt_ray import SMOTESearchCV
from smoteopt_ray.errors import InputError
from smoteopt_ray.models.decision import predict_classes
from smoteopt_ray.models.sklearn_adapter import fit_classifier


def test_an_svm_of_many_classes_keeps_its_predicted_class():
    X, y = make_blobs(240, 5, centers=40, random_state=0)
    fitted = fit_classifier(SVC(), X, y, 40)
    expected = fitted.classifier.decision_function(X).argmax(axis=1)
    assert np.array_equal(predict_classes(fitted.predict_scores(X)), expected)


def test_scores_that_are_not_by_class_are_refused():
    X, y = make_blobs(60, 2, centers=3, random_state=0)
    pairwise = SVC(decision_function_shape="ovo")
    with pytest.raises(InputError, match="'ovr'"):
        fit_classifier(pairwise, X, y, 3)
    for estimator, remedy in ((pairwise, "'ovr'"), (SVR(), "Give a classifier")):
        with pytest.raises(InputError, match=remedy):
            SMOTESearchCV(estimator, particles=2, generations=1, random_state=0).fit(X, y)

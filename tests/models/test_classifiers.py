import subprocess
import sys

import numpy as np
import pytest
from sklearn.datasets import make_blobs

from smoteopt_ray.errors import InputError
from smoteopt_ray.models.classifiers import SKLEARN_CLASSIFIERS, make_classifier
from smoteopt_ray.models.registry import load_classifier

USER_MODULE = """
from sklearn.ensemble import BaggingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

SHARED = make_pipeline(BaggingClassifier(DecisionTreeClassifier(random_state=3)))

def make():
    return SHARED

def return_number():
    return 5

def require_argument(size):
    return SHARED
"""


@pytest.fixture
def user_directory(tmp_path, monkeypatch):
    (tmp_path / "my_model.py").write_text(USER_MODULE)
    (tmp_path / "my_broken.py").write_text("1 / 0")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry not in ("", ".")])
    yield
    sys.modules.pop("my_model", None)


@pytest.mark.parametrize("name", SKLEARN_CLASSIFIERS)
def test_built_in_classifiers_learn_and_repeat(name):
    X, y = make_blobs(90, centers=[[-2, 0], [2, 0]], cluster_std=0.5, random_state=0)
    first, second = (make_classifier(name, 7).fit(X[:60], y[:60]) for _ in range(2))
    assert first.score(X[60:], y[60:]) > 0.9
    method = "predict_proba" if hasattr(first, "predict_proba") else "decision_function"
    np.testing.assert_array_equal(getattr(first, method)(X / 9), getattr(second, method)(X / 9))


def test_a_factory_in_the_current_directory_gets_only_its_unset_seeds(user_directory):
    first, second = make_classifier("my_model:make", 11), make_classifier("my_model:make", 12)
    assert (first[0].random_state, second[0].random_state) == (11, 12)
    assert first[0].estimator.random_state == 3


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("forrest", "Did you mean forest.*adarbfnn"),
        ("my_model:mak", "Did you mean make"),
        ("my_model:", "not of the form"),
        ("dir/my_model.py:make", "not of the form"),
        ("my_missing:make", "No module named 'my_missing'"),
        ("my_broken:make", "ZeroDivisionError"),
        ("my_model:return_number", "returned a int"),
        ("my_model:require_argument", "no arguments"),
    ],
)
def test_bad_names_give_cause_and_remedy(user_directory, name, message):
    with pytest.raises(InputError, match=message):
        load_classifier(name)


def test_listing_the_names_does_not_load_scikit_learn():
    code = "import sys, smoteopt_ray.models.registry; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0

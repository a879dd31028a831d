import subprocess
import sys

import pytest
from imblearn.utils.estimator_checks import estimator_checks_generator
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import check_estimator

from smoteopt_ray import (
    SMOTE,
    AdaRBFNNClassifier,
    MemeticSelector,
    Real,
    SAPSOSearchCV,
    SMOTESearchCV,
)

WEIGHTS_REASON = (
    "Centres are drawn from the rows, so a weight of 2 is not the same as a repeated row."
)
THRESHOLD_REASON = "predict uses the tuned threshold, so it need not be the larger probability."
SMALL_BUDGET = {"particles": 2, "generations": 1}
EXPECTED_FAILURES = {
    AdaRBFNNClassifier: {
        "check_sample_weight_equivalence_on_dense_data": WEIGHTS_REASON,
        "check_sample_weight_equivalence_on_sparse_data": WEIGHTS_REASON,
    },
    SMOTESearchCV: {"check_classifiers_train": THRESHOLD_REASON},
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        SMOTE(),
        MemeticSelector(particles=1, generations=1),
        AdaRBFNNClassifier(),
        SMOTESearchCV(**SMALL_BUDGET),
        SMOTESearchCV(LogisticRegression(), particles=1, generations=1),
        SAPSOSearchCV(LogisticRegression(), {"C": Real(0.1, 10)}, n_iter=2, cv=2),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_scikit_learn_estimator_checks(estimator):
    expected_failures = EXPECTED_FAILURES.get(type(estimator))
    results = check_estimator(estimator, expected_failed_checks=expected_failures, on_fail=None)
    failed = {
        result["check_name"]: repr(result["exception"])[:600]
        for result in results
        if result["status"] == "failed"
    }
    assert not failed
    assert len(results) > 25


@pytest.mark.parametrize(
    "estimator",
    [
        SMOTE(random_state=0),
        SMOTE(2, random_state=0),
        MemeticSelector(**SMALL_BUDGET, random_state=0),
    ],
)
def test_imbalanced_learn_sampler_checks(estimator):
    checks = list(estimator_checks_generator(estimator))
    for sampler, check in checks:
        check(sampler)
    assert len(checks) > 12


def test_imports_load_only_what_is_used():
    program = """
import sys
import smoteopt_ray
assert "numpy" not in sys.modules
smoteopt_ray.optimize(lambda p: p["x"], {"x": smoteopt_ray.Real(0, 1)}, generations=2)
print(*{"ray", "matplotlib", "sklearn", "numba", "pandas", "scipy"} & set(sys.modules))
"""
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (process.returncode, process.stdout.strip()) == (0, ""), process.stderr

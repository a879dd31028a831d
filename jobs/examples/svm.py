"""Tune an SVM's penalty C and kernel width sigma: each particle's position is (C, sigma).

Run it with `python jobs/examples/svm.py`.
"""

from typing import Any

from sklearn.datasets import load_digits
from sklearn.metrics import cohen_kappa_score
from sklearn.model_selection import cross_val_predict, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from smoteopt_ray import Real, optimize


def create_svm(C: float, sigma: float) -> Any:
    """Return a scaled RBF SVM with the penalty `C` and the kernel width `sigma`."""
    return make_pipeline(StandardScaler(), SVC(C=C, gamma=1 / (2 * sigma**2)))


def main() -> dict[str, float]:
    """Return the best parameters and their held-out Kappa."""
    X, digit = load_digits(return_X_y=True)
    y = digit == 8  # one row in ten
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, test_size=0.5, stratify=y, random_state=0
    )

    def compute_kappa(params: dict[str, float]) -> float:
        return cohen_kappa_score(
            y_train, cross_val_predict(create_svm(**params), X_train, y_train, cv=3)
        )

    space = {"C": Real(0.01, 1000, log=True), "sigma": Real(1, 100, log=True)}
    result = optimize(compute_kappa, space, "maximize", particles=6, generations=6, random_state=0)
    y_pred = create_svm(**result.best_params).fit(X_train, y_train).predict(X_test)
    return {**result.best_params, "held_out_kappa": cohen_kappa_score(y_test, y_pred)}


if __name__ == "__main__":
    print(main())

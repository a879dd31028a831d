"""Search a small BP network's weights and thresholds: a particle has one dimension for each.

Run it with `python jobs/examples/bp_network.py`.
"""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import cohen_kappa_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from smoteopt_ray import Vector, optimize

HIDDEN_UNITS = 4


def predict_log_odds(params: dict[str, np.ndarray], X: np.ndarray) -> np.ndarray:
    """Return the log-odds for `X` of the one-hidden-layer network with `params`."""
    weights, thresholds = params["weights"].reshape(-1, HIDDEN_UNITS), params["thresholds"]
    return np.tanh(X @ weights[:-1] - thresholds[:-1]) @ weights[-1] - thresholds[-1]


def main() -> dict[str, float]:
    """Return the best network's training loss and held-out Kappa."""
    X, y = load_breast_cancer(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
    scaler = StandardScaler().fit(X_train)
    X_train, X_test = scaler.transform(X_train), scaler.transform(X_test)

    def compute_log_loss(params: dict[str, np.ndarray]) -> float:
        return np.logaddexp(0, (1 - 2 * y_train) * predict_log_odds(params, X_train)).mean()

    space = {
        "weights": Vector(-2, 2, size=(X.shape[1] + 1) * HIDDEN_UNITS),
        "thresholds": Vector(-2, 2, size=HIDDEN_UNITS + 1),
    }
    result = optimize(compute_log_loss, space, particles=30, generations=100, random_state=0)
    kappa = cohen_kappa_score(y_test, predict_log_odds(result.best_params, X_test) > 0)
    return {"training_loss": result.best_value, "held_out_kappa": kappa}


if __name__ == "__main__":
    print(main())

"""An RBF SVM, fitted by scikit-learn and stored as a one-round network of its support vectors."""

from functools import partial

import numpy as np

from smoteopt_ray.models import network
from smoteopt_ray.models.family import ModelFamily, Params, fit_one_vs_rest
from smoteopt_ray.models.network import KERNEL_LIMITS, Network, NetworkSettings
from smoteopt_ray.models.subsampling import sample_rows
from smoteopt_ray.space import Parameter

MAX_ROWS_PER_CLASS = 600  # an SVM's training time is quadratic in its rows


def _fit_svm(
    X: np.ndarray, signs: np.ndarray, weights: np.ndarray, params: Params, seed: int
) -> Network:
    from sklearn import config_context
    from sklearn.svm import SVC

    gamma, C = params["gamma"], params["C"]
    if (signs == signs[0]).all():
        return Network.create_constant(signs[0], X.shape[1])
    if len(X) > 2 * MAX_ROWS_PER_CLASS:  # rows far outside a similar model's margin hardly matter
        settings, pools = (
            NetworkSettings(1, 62, gamma=gamma, C=C),
            network.create_balanced_pools(signs),
        )
        scores = network.fit_network(X, signs, weights, settings, seed, pools).predict_scores(X)
        importance, rng = weights * (1.2 - signs * scores).clip(0, 1), np.random.default_rng(seed)
        kept, factors = sample_rows((signs > 0).astype(int), importance, MAX_ROWS_PER_CLASS, rng)
        X, signs, weights = X[kept], signs[kept], weights[kept] * factors
    with config_context(assume_finite=True, skip_parameter_validation=True):
        svm = SVC(C=C, gamma=gamma, tol=0.02, random_state=0).fit(X, signs, weights)
    layer = np.concatenate((svm.dual_coef_[0], svm.intercept_, (gamma, 1)))
    return Network(X[svm.support_][None], layer[None].astype(np.float32), uses_margin=True)


def _get_search_space(class_counts: np.ndarray) -> dict[str, Parameter]:
    space = network.get_network_space(class_counts)
    return {name: space[name] for name in KERNEL_LIMITS}


SVM_FAMILY = ModelFamily(
    partial(fit_one_vs_rest, _fit_svm),
    Network,
    "transformed",
    _get_search_space,
    KERNEL_LIMITS,
    estimate_cost=lambda params: 2.0,
)

"""A scikit-learn scorer as a `Metric`, applied to predictions that are already known."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer, get_scorer_names

from smoteopt_ray.errors import InputError, make_unknown_name_error
from smoteopt_ray.estimators.feature_table import FeatureTable
from smoteopt_ray.estimators.sklearn_private import take_items
from smoteopt_ray.metrics.registry import METRICS, SCORER, UNREGULARIZED, Metric, parse_metric
from smoteopt_ray.metrics.targets import Targets
from smoteopt_ray.search.workers import SharedReference

# These do not depend on which class is positive.
_BUILT_IN = {
    "roc_auc": "roc_auc",
    "balanced_accuracy": "balanced_accuracy",
    "matthews_corrcoef": "mcc",
}


class _KnownPredictions(ClassifierMixin, BaseEstimator):
    def __init__(self, classes: np.ndarray, labels: np.ndarray, probabilities: np.ndarray) -> None:
        self.classes_, self._labels, self._probabilities = classes, labels, probabilities

    def __repr__(self) -> str:
        return "SMOTESearchCV()"

    def predict(self, X: Any) -> np.ndarray:
        return self._labels

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._probabilities

    def decision_function(self, X: Any) -> np.ndarray:
        logits = np.log(self._probabilities + 1e-300)
        return logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits


@dataclass(frozen=True, eq=False)
class ScorerFunction:
    """Calls `scorer` on rows of `table`. `labels` has the caller's label of each class index."""

    scorer: Any
    table: SharedReference[FeatureTable]
    labels: np.ndarray
    params: SharedReference[dict[str, Any]]  # routed metadata
    sklearn_config: dict[str, Any]  # it is thread-local, so workers must set it

    def __call__(self, targets: Targets, classes: np.ndarray, probabilities: np.ndarray) -> float:
        from sklearn import config_context

        assert targets.rows is not None
        table, order = self.table.get(), self.labels.argsort()
        estimator = _KnownPredictions(
            self.labels[order], self.labels[classes], probabilities[:, order]
        )
        params = take_row_params(self.params.get(), len(table), targets.rows)
        X, y = table.take(targets.rows).X, self.labels[targets.y]
        try:
            with config_context(**self.sklearn_config):
                return float(self.scorer(estimator, X, y, **params))
        except ValueError as error:
            if "pos_label" not in str(error):
                raise
            raise InputError(
                f"scoring does not know the positive class ({error}). Give make_scorer(function, "
                f"pos_label={self.labels[-1].item()!r}), or use metric."
            ) from None


def take_row_params(params: dict[str, Any], row_count: int, rows: np.ndarray) -> dict[str, Any]:
    """Return `params` with the `rows` of each one that has `row_count` items."""

    def has_rows(value: Any) -> bool:
        is_sized = hasattr(value, "__len__") and not isinstance(value, str | dict)
        return is_sized and getattr(value, "shape", None) != () and np.shape(value)[0] == row_count

    return {name: take_items(v, rows) if has_rows(v) else v for name, v in params.items()}


def resolve_scoring(scoring: Any, metric: str) -> tuple[Metric, Any]:
    """Return the metric that `scoring`, or else `metric`, names, and its scorer if it needs one."""
    if scoring is None:
        return parse_metric(metric), None
    if metric != "kappa":
        raise InputError("metric and scoring both say what to optimise. Give only one of them.")
    if isinstance(scoring, str) and scoring in _BUILT_IN:
        return METRICS[_BUILT_IN[scoring]], None
    if isinstance(scoring, str) and scoring not in get_scorer_names():
        if scoring in METRICS or scoring.startswith("cost"):
            return parse_metric(scoring), None
        raise make_unknown_name_error("scoring", scoring, get_scorer_names())
    if not (isinstance(scoring, str) or callable(scoring)):
        raise InputError(f"scoring must be one scorer's name or a callable, not {scoring!r}.")
    if getattr(scoring, "__module__", "").startswith("sklearn.metrics._") and not hasattr(
        scoring, "get_metadata_routing"
    ):
        raise InputError(f"scoring is a metric function. Give make_scorer({scoring.__name__}).")
    return create_scorer_metric(None), get_scorer(scoring)


def create_scorer_metric(function: Any) -> Metric:
    """Return the metric whose `function` is a `ScorerFunction`."""
    return Metric(SCORER, "Score", function, "rows", threshold_policy=UNREGULARIZED)

"""The metrics by name."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from smoteopt_ray import kernels
from smoteopt_ray.errors import InputError

_COST = r"(fn|fp)=\+?((?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?)"
SCORER = "score"  # the name of the metric of a user's scorer


class ThresholdPolicy(NamedTuple):
    """How a decision threshold is tuned for a metric."""

    is_regularized: bool  # toward a classifier's own threshold, which the optimum is close to
    bandwidth: float  # of the kernel that smooths the scores, for a class of one row


REGULARIZED = ThresholdPolicy(True, 0.17)
CLASS_BALANCED = ThresholdPolicy(False, 0.35)
UNREGULARIZED = ThresholdPolicy(False, 0.17)


@dataclass(frozen=True)
class Metric:
    """A quality measure of predictions.

    Attributes
    ----------
    name : the key in options and results.
    label : the name in sentences and tables.
    function : maps a stack of inputs to one value each.
    input_kind : "confusion" for matrices whose rows are the true classes; "ranking" for the
        (negative, positive) weight at each score level, in descending order; "rows" for
        a user's scorer, whose function takes (targets, classes, probabilities).
    sign : 1 if higher is better, -1 if lower is.
    threshold_policy : how the threshold is tuned. A ranking metric uses Kappa's threshold.
    is_searchable : whether `--metric` accepts it; others are only reported.
    kernel_code : the confusion metric that instance selection maximizes for it, if any.
    costs : of a false negative and of a false positive, for the metric `cost`.
    """

    name: str
    label: str
    function: Callable[..., Any] = field(compare=False)
    input_kind: Literal["confusion", "ranking", "rows"] = "confusion"
    sign: int = 1
    threshold_policy: ThresholdPolicy = REGULARIZED
    is_searchable: bool = True
    kernel_code: int | None = None
    costs: tuple[float, float] | None = None

    def __str__(self) -> str:
        return "cost:fn={!r},fp={!r}".format(*self.costs) if self.costs else self.name


def _score_confusions(code: int, confusions: np.ndarray) -> np.ndarray:
    values = np.empty(len(confusions))
    kernels.metrics.score_confusions(np.ascontiguousarray(confusions, np.float64), code, values)
    return values


def _compute_area(column: int, level_weights: np.ndarray) -> np.ndarray:
    areas = np.empty((len(level_weights), 2))
    kernels.metrics.compute_curve_areas(np.ascontiguousarray(level_weights, np.float64), areas)
    return areas[:, column]


def _compute_mean_cost(costs: tuple[float, float], confusions: np.ndarray) -> np.ndarray:
    total = costs[0] * confusions[:, 1, 0] + costs[1] * confusions[:, 0, 1]
    return total / confusions.sum(axis=(1, 2))


def _define_confusion_metric(
    name: str, label: str, code: int, policy: ThresholdPolicy | None = None
) -> Metric:
    """Return the kernel's metric `code`, which is searchable if it has a threshold `policy`."""
    function = partial(_score_confusions, code)
    return Metric(name, label, function, "confusion", 1, policy or REGULARIZED, bool(policy), code)


METRICS = {
    metric.name: metric
    for metric in (
        _define_confusion_metric("kappa", "Kappa", 0, REGULARIZED),
        _define_confusion_metric("g_mean", "G-mean", 1, CLASS_BALANCED),
        _define_confusion_metric("f_measure", "F-measure", 2, REGULARIZED),
        _define_confusion_metric("accuracy", "Accuracy", 3),
        _define_confusion_metric("recall", "Recall", 4),
        _define_confusion_metric("precision", "Precision", 5),
        _define_confusion_metric("specificity", "Specificity", 6),
        _define_confusion_metric("mcc", "MCC", 7, REGULARIZED),
        _define_confusion_metric("balanced_accuracy", "Balanced accuracy", 8, CLASS_BALANCED),
        # 1-NN gives votes, not scores. Their ROC AUC is the balanced accuracy.
        Metric("roc_auc", "ROC AUC", partial(_compute_area, 0), "ranking", kernel_code=8),
        Metric("pr_auc", "PR AUC", partial(_compute_area, 1), "ranking", kernel_code=2),
    )
}


def list_searchable_metrics() -> list[str]:
    """Return the metrics that a user may choose, with an example of costs."""
    return [*(m.name for m in METRICS.values() if m.is_searchable), "cost:fn=10,fp=1"]


def list_metrics(input_kind: str, chosen: Metric) -> list[Metric]:
    """Return the reported metrics of one `input_kind`, which include the `chosen` one."""
    metrics = METRICS | {chosen.name: chosen}
    return [metric for metric in metrics.values() if metric.input_kind == input_kind]


def get_metric_label(name: str) -> str:
    """Return the label of the metric, or other result column, called `name`."""
    return METRICS[name].label if name in METRICS else name.replace("_", " ").capitalize()


def parse_metric(text: str) -> Metric:
    """Return the searchable metric that `text` names, or one of costs as in cost:fn=10,fp=1."""
    normalized = str(text).lower().replace(" ", "")
    if (metric := METRICS.get(normalized.replace("-", "_"))) and metric.is_searchable:
        return metric
    if match := re.fullmatch(f"cost[:=]{_COST},{_COST}", normalized):
        by_name = {match[1]: float(match[2]), match[3]: float(match[4])}
        if len(by_name) == 2 and all(0 < cost < math.inf for cost in by_name.values()):
            costs = by_name["fn"], by_name["fp"]
            function = partial(_compute_mean_cost, costs)
            return Metric("cost", "Cost", function, "confusion", -1, UNREGULARIZED, costs=costs)
    raise InputError(
        f"{str(text)!r} is not a metric. Choose {', '.join(list_searchable_metrics())}; fn and fp "
        "are the positive costs of a false negative and of a false positive."
    )

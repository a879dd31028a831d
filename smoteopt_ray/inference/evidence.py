"""What a model is known to achieve: its out-of-fold scores, and what follows from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from smoteopt_ray.errors import InputError
from smoteopt_ray.inference.evaluation import score_reference
from smoteopt_ray.inference.operating_point import OperatingPoint, choose_operating_point
from smoteopt_ray.metrics.registry import Metric
from smoteopt_ray.metrics.targets import ScoredRows
from smoteopt_ray.models.decision import DecisionRule
from smoteopt_ray.options import ThresholdRequest

MAX_STANDARD_ERRORS, MAX_RELATIVE_DIFFERENCE = 2.5, 0.2
OTHER_SCALE = (
    "The assessed models score on another scale than the saved one, so the estimates come from "
    "the search's inner folds, and are somewhat optimistic."
)


@dataclass(frozen=True)
class Evidence:
    """Scored `rows`: those of the assessment, or else those of the search's inner folds.

    With an assessment, the latter are `inner_rows`. They have the saved model's calibration.
    """

    rows: ScoredRows | None
    assessed: dict[str, Any] | None = None  # the assessment's `held_out` and `intervals`
    is_threshold_replaced: bool = False
    inner_rows: ScoredRows | None = None

    @property
    def notes(self) -> list[str]:
        """A caveat if the rows are those that the search chose by."""
        if self.assessed and self.rows is self.inner_rows is not None:
            return [OTHER_SCALE]
        return (
            []
            if self.assessed or self.rows is None
            else [
                "No rows were held out in training, so the estimates come from the search's inner "
                "folds, and are somewhat optimistic."
            ]
        )

    def choose_threshold(
        self, current: float | None, request: ThresholdRequest, spell: Callable[[str], str] = str
    ) -> OperatingPoint:
        """Return the operating point of `request`, or else that of the `current` threshold.

        `spell` gives the name of a field of `request` in an error.
        """
        current = require_threshold(current)
        if self.rows is None:
            raise InputError(
                "This model stores no out-of-fold scores to choose a threshold from. Search again."
            )
        point = choose_operating_point(self.rows, current, request, spell)
        cuts = [item["threshold"] for item in (point, *point.get("gains", ()))]
        if (matched := self.match_model_scale(cuts)).rows is not self.rows:
            return matched.choose_threshold(current, request, spell)
        return point | {"notes": [*point.get("notes", []), *self.notes]}

    def match_model_scale(self, cuts: Sequence[float]) -> Evidence:
        """Return the evidence of `inner_rows` if one of `cuts` flags another share of them.

        Each assessed model has its own calibration, which matters most with few distinct scores.
        """
        rows, inner = self.rows, self.inner_rows
        if not (rows and inner and inner.count_classes().all()):
            return self
        shares = np.array(
            [np.average(item.scores >= cuts, 0, item.weights) for item in (rows, inner)]
        )
        mean = shares.mean(axis=0)
        errors = np.sqrt(mean * (1 - mean) / min(len(rows), len(inner)))
        tolerances = np.maximum(MAX_STANDARD_ERRORS * errors, MAX_RELATIVE_DIFFERENCE * mean)
        return replace(self, rows=inner) if (np.ptp(shares, axis=0) > tolerances).any() else self

    def score_model(self, rule: DecisionRule, metric: Metric) -> dict[str, Any] | None:
        """Return the training-time `held_out` and `intervals` under `rule`, with `metric`."""
        if self.rows is None or (self.assessed and not self.is_threshold_replaced):
            return self.assessed
        rows = self.rows
        if (threshold := rule.probability_threshold) is not None:
            rows = self.match_model_scale([threshold]).rows or rows
            classes = (rows.scores[:, 0] >= threshold).astype(np.int32)
        else:
            logits = np.log(rows.scores + 1e-300) - rule.intercepts
            classes = rule.predict_classes(logits / rule.slope)
        return score_reference(rows, classes, metric)


def require_threshold(threshold: float | None) -> float:
    """Return a model's `threshold`, or raise InputError if it has none."""
    if threshold is None:
        raise InputError(
            "A threshold divides two classes, and this model has more. Use the "
            "probability of each class, or search again on one class against the rest."
        )
    return threshold

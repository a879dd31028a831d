"""A fitted model: the encoder, the weighted members and the decision rule."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from smoteopt_ray.data.dataset import Schema
from smoteopt_ray.data.derived_features import FeatureDeriver
from smoteopt_ray.data.drift import ColumnSummaries
from smoteopt_ray.data.encoding import Encoder
from smoteopt_ray.metrics.targets import ScoredRows
from smoteopt_ray.models.decision import DecisionRule
from smoteopt_ray.models.members import EnsembleMember, InputBatch

ELEMENT_BATCH_SIZE = 1 << 18  # a batch and its transforms fit in the CPU cache


class Predictions(NamedTuple):
    """Class indices, and a probability per class or just the positive class's of two."""

    classes: np.ndarray
    scores: np.ndarray


def pool_predictions(parts: Sequence[Predictions]) -> Predictions:
    """Return the predictions of all `parts`, in order."""
    return Predictions(*map(np.concatenate, zip(*parts, strict=True)))


def create_predictions(rule: DecisionRule, scores: np.ndarray) -> Predictions:
    """Return the classes and probabilities that `rule` gives the uncalibrated `scores`."""
    return Predictions(
        rule.predict_classes(scores), rule.predict_probabilities(scores)[:, -scores.shape[1] :]
    )


@dataclass(frozen=True, eq=False)
class Model:
    """Everything that prediction needs, as plain data."""

    schema: Schema
    encoder: Encoder
    members: Sequence[EnsembleMember]
    decision: DecisionRule
    summaries: ColumnSummaries | None = None  # None disables the drift check
    deriver: FeatureDeriver | None = None  # precedes the encoder
    validation: ScoredRows | None = None  # a sample of the search's out-of-fold predictions
    background: np.ndarray | None = None  # the raw training rows that explanations compare with

    @property
    def profile(self) -> tuple[Schema, ColumnSummaries] | None:
        """What a drift check compares with."""
        return (self.schema, self.summaries) if self.summaries else None

    def predict_scores(self, values: np.ndarray, thread_count: int = 1) -> np.ndarray:
        """Return the uncalibrated weighted sum for raw `values`, on `thread_count` threads."""
        total = np.zeros((len(values), len(self.decision.thresholds)), np.float32)
        step = max(256, ELEMENT_BATCH_SIZE // len(self.encoder.is_discrete))

        def add_batch(start: int) -> None:
            rows = values[start : start + step]
            batch = InputBatch(self.deriver.transform(rows) if self.deriver else rows, self.encoder)
            for member in self.members:
                total[start : start + step] += np.float32(member.weight) * member.predict_scores(
                    batch
                )

        starts = range(0, len(values), step)
        if thread_count > 1 and len(starts) > 1:
            with ThreadPoolExecutor(thread_count) as pool:
                list(pool.map(add_batch, starts))
        else:
            list(map(add_batch, starts))
        return total

    def predict(self, values: np.ndarray, thread_count: int = 1) -> Predictions:
        """Return classes and probabilities for raw `values`, on `thread_count` threads."""
        return create_predictions(self.decision, self.predict_scores(values, thread_count))

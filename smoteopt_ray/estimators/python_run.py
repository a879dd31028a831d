"""A run whose rows, classifier and splits come from a Python caller."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from smoteopt_ray.data.dataset import Dataset
from smoteopt_ray.data.folds import Split
from smoteopt_ray.errors import InputError
from smoteopt_ray.estimators.training_rows import restrict_splits
from smoteopt_ray.metrics.registry import Metric
from smoteopt_ray.persistence.run_directory import FINAL
from smoteopt_ray.runs.plan import AssessmentPlan, SearchSplits
from smoteopt_ray.runs.preparation import PreparedRun
from smoteopt_ray.search.config import SearchConfig
from smoteopt_ray.search.problem import Problem
from smoteopt_ray.search.workers import SharedReference
from smoteopt_ray.seeds import derive_seed


@dataclass(frozen=True, eq=False)
class PythonRun(PreparedRun):
    """`problem_factory` takes the data, the training rows, a seed and their `config`."""

    config: SearchConfig
    problem_factory: Callable[..., Problem]
    splits: list[Split] | None  # the caller's, of all rows
    is_stored = False

    @property
    def metric(self) -> Metric:
        return self.config.metric

    @property
    def splits_without_leak(self) -> SearchSplits:
        return super().splits_without_leak if self.config.classifier is None else {}

    def create_problem(
        self, data: SharedReference[Dataset], rows: np.ndarray | None, search_name: str
    ) -> Problem:
        inner = self.splits and tuple(list_inner_splits(self.dataset, self.splits, rows))
        if self.splits and not inner:
            raise InputError(
                "No split of cv trains on two classes and tests other rows. Change cv."
            )
        seed = derive_seed(self.request.settings.seed, "search", search_name)
        return self.problem_factory(data, rows, seed, replace(self.config, splits=inner or ()))


def list_inner_splits(
    dataset: Dataset, splits: list[Split], rows: np.ndarray | None
) -> list[Split]:
    """Return the usable `splits` of `dataset` within its `rows`, as indices among those."""
    rows = np.arange(len(dataset)) if rows is None else rows
    pairs = restrict_splits(splits, rows, len(dataset))
    return [
        (train, test)
        for train, test in pairs
        if len(test) and len(np.unique(dataset.y[rows[train]])) > 1
    ]


def plan_given_splits(dataset: Dataset, splits: list[Split], assess: str) -> AssessmentPlan:
    """Score on the caller's `splits` of `dataset`; on the last alone if `assess` is "holdout".

    Each search takes its inner folds from the other splits, so it sees no later or related row.
    """
    folds, is_tested = dict[str, tuple[np.ndarray, np.ndarray]](), np.zeros(len(dataset), bool)
    for train, test in splits[-1:] if assess == "holdout" else splits:
        train, test = np.unique(train), np.unique(test[~is_tested[test]])
        if len(test) and list_inner_splits(dataset, splits, train):
            folds[f"fold-{len(folds) + 1}"], is_tested[test] = (train, test), True
    if not folds:
        raise InputError(
            "assess needs a split of cv within whose training rows another split remains. Give "
            "more splits, or a number as cv with groups or times."
        )
    protocol = f"Scored on {len(folds)} of the splits of cv, each after its own search."
    return AssessmentPlan(protocol, {FINAL: (None, None), **folds})

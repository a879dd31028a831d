"""The evaluations of a search, by generation."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from smoteopt_ray.errors import InputError
from smoteopt_ray.search.workers import TimedResult

# How to read each column of a candidate: "Integer", "Real", or the names of its choices.
# It is empty where candidates are packed masks of rows, which are bytes.
Layout = dict[str, str | list[str]]


@dataclass(frozen=True, eq=False)
class Generation:
    """The candidates first evaluated in one generation, and their results."""

    proposed_candidates: np.ndarray
    improved_candidates: np.ndarray | None  # the scored candidates, if a local search changed any
    scores: np.ndarray
    errors: dict[int, str]  # by index in `scores`
    summary: dict[str, Any]  # generation, best, mean, evaluations, and the optimizer's statistics
    seconds: float
    cpu_seconds: float
    details: list[Any] = field(default_factory=list)  # by index; empty if no result had any

    @property
    def candidates(self) -> np.ndarray:
        """The candidates that were scored."""
        improved = self.improved_candidates
        return self.proposed_candidates if improved is None else improved


@dataclass(frozen=True, eq=False)
class History:
    """The `generations` so far. `finished` is false if a limit ended the search early."""

    generations: list[Generation]
    finished: bool
    fitted: TimedResult | None = None  # the model, on its way from the evaluator to `finalize`

    def __len__(self) -> int:
        return len(self.scores)

    @cached_property
    def candidates(self) -> np.ndarray:
        """The scored candidate of each evaluation."""
        return np.concatenate([g.candidates for g in self.generations if len(g.scores)])

    @cached_property
    def scores(self) -> np.ndarray:
        """The score of each evaluation; NaN if it failed or was pruned."""
        return np.concatenate([g.scores for g in self.generations])

    @property
    def generation_indices(self) -> np.ndarray:
        """The generation of each evaluation."""
        sizes = [len(g.scores) for g in self.generations]
        return np.repeat(np.arange(len(sizes)), sizes)

    @property
    def errors(self) -> list[str | None]:
        """The error message of each evaluation, or None."""
        return [g.errors.get(index) for g in self.generations for index in range(len(g.scores))]

    @property
    def details(self) -> list[Any]:
        """The details of each evaluation, or None."""
        return [item for g in self.generations for item in g.details or [None] * len(g.scores)]

    @property
    def summaries(self) -> list[dict[str, Any]]:
        """The summary of each generation."""
        return [g.summary for g in self.generations]

    @property
    def seconds(self) -> float:
        """The total wall-clock time."""
        return sum(g.seconds for g in self.generations)

    @property
    def cpu_seconds(self) -> float:
        """The total CPU time of the evaluations, and of the model if it is `fitted`."""
        fitting_seconds = self.fitted.cpu_seconds if self.fitted else 0.0
        return sum(g.cpu_seconds for g in self.generations) + fitting_seconds

    def rank_evaluations(self, tie_break: np.ndarray | None = None) -> np.ndarray:
        """Return the indices of the successful evaluations, best first.

        Ties go to the lower `tie_break` value, then to the lower index.
        """
        success_count = int(np.isfinite(self.scores).sum())
        if not success_count:
            raise InputError(f"Every candidate failed. The first error was: {self.errors[0]}")
        keys = (-self.scores,) if tie_break is None else (tie_break, -self.scores)
        return np.lexsort(keys)[:success_count]

    def to_columns(self, layout: Layout) -> dict[str, Any]:
        """Return a table with one row per evaluation, with candidates decoded by `layout`."""
        columns: dict[str, Any] = {"generation": self.generation_indices, "score": self.scores}
        if self.candidates.dtype == np.uint8:
            columns["kept"] = np.bitwise_count(self.candidates).sum(axis=1, dtype=np.int64)
        for (name, column_type), values in zip(layout.items(), self.candidates.T, strict=False):
            if isinstance(column_type, list):
                columns[name] = [column_type[int(value)] for value in values]
            else:
                columns[name] = values.astype(np.int64 if column_type == "Integer" else np.float64)
        return {**columns, "error": self.errors}

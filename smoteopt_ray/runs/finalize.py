"""The work after each search of a run: fit its model, and predict its test rows."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from smoteopt_ray.inference.explain import add_training_profile
from smoteopt_ray.inference.importance import Permutations, measure_permutations
from smoteopt_ray.models.ensemble import Model, Predictions
from smoteopt_ray.persistence.model_file import serialize_model
from smoteopt_ray.search.history import History
from smoteopt_ray.search.problem import Problem, SearchSummary
from smoteopt_ray.search.workers import Workers


@dataclass
class SearchOutput:
    """The final search has `summary`, `model` and `threshold`; a scored one has `predictions`."""

    summary: SearchSummary | None = None
    model: Any = None
    threshold: float | None = None
    predictions: Predictions | None = None
    permutations: list[Permutations] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Finalizer:
    """The `finalize` of a `SearchJob`.

    Attributes
    ----------
    test : the rows to predict, if any.
    is_final : whether the search gives the run's model.
    measures_importance : on `test`, or without it on the inner folds.
    is_stored : whether the model is returned as a file, with all that a report shows.
    """

    test: np.ndarray | None
    is_final: bool
    measures_importance: bool
    is_stored: bool

    def __call__(self, problem: Problem, history: History) -> SearchOutput:
        dataset, model, output = problem.data.get(), problem.fit_model(history), SearchOutput()
        if self.test is not None:
            output.predictions = problem.predict_rows(model, self.test)
        if self.measures_importance:
            pairs = (
                problem.fit_fold_models(history, model)
                if self.test is None
                else [(model, self.test)]
            )
            output.permutations = [measure_permutations(problem, *pair) for pair in pairs]
        if not self.is_final:
            return output
        if isinstance(model, Model):
            model = add_training_profile(
                model, dataset if problem.rows is None else dataset.take(problem.rows)
            )
        output.summary, output.threshold = (
            problem.summarize(history),
            model.decision.probability_threshold,
        )
        output.model = serialize_model(model) if self.is_stored else model
        if self.is_stored and (scores := problem.compare_samplers()):
            output.summary["sampler_scores"] = scores
        return output


def run_baselines(problem: Problem, test: np.ndarray, workers: Workers) -> dict[str, Predictions]:
    """A job on `workers` that predicts the rows `test` with each baseline of `problem`."""
    return workers.map(_predict_baselines, problem, [(test,)])[0].value


def _predict_baselines(problem: Problem, test: np.ndarray) -> dict[str, Predictions]:
    models = problem.fit_baselines().items()
    return {name: problem.predict_rows(model, test) for name, model in models}

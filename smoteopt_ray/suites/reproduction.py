"""The SA-PSO paper's experiment as a suite: its apparent protocol beside an honest one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from smoteopt_ray.data.dataset import Dataset
from smoteopt_ray.data.folds import Split
from smoteopt_ray.data.options import ReadOptions
from smoteopt_ray.metrics.targets import Targets
from smoteopt_ray.models.decision import DecisionRule, compute_objective_score
from smoteopt_ray.models.ensemble import Model
from smoteopt_ray.runs.problems import create_search_config
from smoteopt_ray.runs.request import Settings, format_cli_arguments
from smoteopt_ray.search.history import History
from smoteopt_ray.search.hyperparameter_problem import HyperparameterProblem
from smoteopt_ray.search.objective import EvaluationResult
from smoteopt_ray.search.problem import Problem
from smoteopt_ray.search.workers import SharedReference
from smoteopt_ray.suites.collection import SuiteDataset, load_suite_dataset
from smoteopt_ray.suites.methods import Method
from smoteopt_ray.suites.suite import SuiteRequest

TEST_FRACTION = 0.3
APPARENT, HONEST = "apparent-optimistic", "honest"
BOOSTERS = ("rusboost", "cusboost")
OPTIMIZERS = ("sapso", "pso", "grid", "random")
# Particles and generations. The seven N x k spaces are so small that the paper's 30 generations
# would let every optimizer try most of them.
BUDGETS = ((4, 5), (6, 10))


@dataclass(frozen=True, eq=False)
class TestSetTuningProblem(HyperparameterProblem):
    """Scores candidates on `test_rows`. Used only to measure the resulting optimistic bias."""

    test_rows: np.ndarray

    def _fit_candidate(self, candidate: np.ndarray) -> Model:
        rule = DecisionRule.create_default(len(self.labels.class_counts))
        member = self.validator.refit_candidate(self.space.get_params(candidate))
        return self.validator.create_model([(member, 1.0)], rule)

    def __call__(self, candidate: np.ndarray) -> EvaluationResult:
        dataset = self.data.get()
        scores = self._fit_candidate(candidate).predict_scores(dataset.values[self.test_rows])
        score = compute_objective_score(
            Targets(dataset.y[self.test_rows]), scores, self.config.metric
        )
        return EvaluationResult(score)

    def fit_model(self, history: History) -> Model:
        return self._fit_candidate(history.candidates[self.rank_evaluations(history)[0]])


@dataclass(frozen=True)
class PaperSearch(Method):
    """The paper's search with an `optimizer` and a `budget` of (particles, generations).

    All instances have one `spec`, hence one seed, so every optimizer gets the same objective.
    """

    spec: str = "paper"
    optimizer: str = "sapso"
    budget: tuple[int, int] | None = None

    def __str__(self) -> str:
        return self.name

    def create_problem(
        self, data: SharedReference[Dataset], split: Split, settings: Settings, seed: int
    ) -> Problem | None:
        config = create_search_config(replace(settings, preset="paper", optimizer=self.optimizer))
        if self.budget:
            config = replace(config, particles=self.budget[0], generations=self.budget[1])
        if self.name == APPARENT:
            return TestSetTuningProblem(data, split[0], seed, config, split[1])
        return HyperparameterProblem(data, split[0], seed, config)


def format_method_name(optimizer: str, budget: tuple[int, int]) -> str:
    """Return the method name of `optimizer` with a `budget` of (particles, generations)."""
    return f"{optimizer}-{budget[0] * budget[1]}"


METHODS = (
    PaperSearch(APPARENT),
    PaperSearch(HONEST),
    *(Method(name, name) for name in BOOSTERS),
    *(
        PaperSearch(format_method_name(optimizer, budget), optimizer=optimizer, budget=budget)
        for budget in BUDGETS
        for optimizer in OPTIMIZERS
    ),
)


class Reproduction(SuiteRequest):
    """The request of `smoteopt reproduce`: fixed data sets and methods, with one holdout split."""

    kind = "reproduction"

    @classmethod
    def from_seeds(cls, seeds: Sequence[int], **budget: Any) -> Reproduction:
        """Return the request for `seeds`. `budget` holds keyword arguments of `Settings`."""
        methods = [method.name for method in METHODS]
        return cls(Settings(**budget), ["paper7"], methods, seeds, auto_groups=False)

    def format_command(self) -> list[str]:
        budget = {"particles": self.settings.particles, "generations": self.settings.generations}
        return ["smoteopt", "reproduce", *format_cli_arguments({**self._seed_options, **budget})]

    def parse_methods(self, texts: Sequence[str]) -> list[Method]:
        return list(METHODS)

    def load_dataset(self, source: str, read_options: ReadOptions) -> SuiteDataset:
        return replace(load_suite_dataset(source, read_options), test_fraction=TEST_FRACTION)

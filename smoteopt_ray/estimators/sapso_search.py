"""`SAPSOSearchCV`: scikit-learn's search interface, with candidates from the search loop."""

import math
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NoReturn, Self

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone, is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import check_cv
from sklearn.utils import get_tags, indexable

from smoteopt_ray.data.folds import Split
from smoteopt_ray.errors import InputError
from smoteopt_ray.estimators.grouping import separate_related_rows
from smoteopt_ray.estimators.identity import compute_fingerprint
from smoteopt_ray.estimators.inputs import clone_with_params
from smoteopt_ray.estimators.search_session import (
    ExecutionParams,
    Location,
    RandomState,
    open_search,
    require_count,
)
from smoteopt_ray.estimators.sklearn_private import BaseSearchCV, FitResult, SearchCVAdapter
from smoteopt_ray.estimators.spaces import create_space
from smoteopt_ray.optimizers.protocol import Evaluate, Optimizer
from smoteopt_ray.optimizers.random_search import GridSearch
from smoteopt_ray.optimizers.sapso import SAPSO, Swarm
from smoteopt_ray.search.history import History
from smoteopt_ray.search.objective import EvaluationResult
from smoteopt_ray.search.workers import SharedReference
from smoteopt_ray.seeds import derive_seed
from smoteopt_ray.space import MAX_ENUMERATED_SIZE, Space
from smoteopt_ray.thread_limits import limit_native_threads


class AllFitsFailed(InputError, TypeError):
    """Both a ValueError and a TypeError, because the estimator may have raised either."""


@dataclass(frozen=True)
class _BudgetedSAPSO(SAPSO):
    """SA-PSO with at most `budget` evaluations, so that the last generation may be partial."""

    budget: int = 0

    def step(self, state: Swarm, evaluate: Evaluate, rng: np.random.Generator) -> Swarm:
        remaining = self.budget - (state.generation + 1) * self.particles
        # Particles beyond the budget repeat the last candidate, whose score is cached.
        indices = np.minimum(np.arange(self.particles), remaining - 1)
        return super().step(state, lambda candidates: evaluate(candidates[indices]), rng)


@dataclass(frozen=True)
class _CrossValidationObjective:
    estimator: Any
    space: Space
    data: SharedReference[tuple[Callable[..., FitResult], list[Split]]]
    metric: Any  # which of several scores is the objective
    seed: int
    sklearn_config: dict[str, Any]  # it is thread-local, so workers must set it

    def __call__(self, candidate: np.ndarray) -> EvaluationResult:
        evaluate, splits = self.data.get()
        estimator = clone_with_params(self.estimator, self.space.get_params(candidate), self.seed)
        with config_context(**self.sklearn_config), limit_native_threads():
            fits = [evaluate(clone(estimator), train=train, test=test) for train, test in splits]
        for fit in fits:  # checkpoints store them as JSON
            for key in {"test_scores", "train_scores"} & set(fit):
                if isinstance(scores := fit[key], dict):
                    fit[key] = {name: float(score) for name, score in scores.items()}
                else:
                    fit[key] = float(scores)
        score = float(np.mean([self._select_score(fit["test_scores"]) for fit in fits]))
        error = next((fit["fit_error"] for fit in fits if fit["fit_error"]), None)
        if not math.isfinite(score):
            return EvaluationResult(math.nan, error or f"The score was {score}.", details=fits)
        return EvaluationResult(score, error, details=fits)

    def _select_score(self, scores: Any) -> float:
        if isinstance(scores, dict):
            return scores.get(self.metric, next(iter(scores.values())))
        return scores


class SAPSOSearchCV(ExecutionParams, BaseSearchCV):
    """`RandomizedSearchCV`, with candidates that SA-PSO proposes from the earlier scores.

    Parameters
    ----------
    estimator, scoring, cv, refit, error_score, return_train_score, verbose, pre_dispatch :
        as in `RandomizedSearchCV`, and so are the fitted attributes and methods. Of several
        metrics, the one that `refit` names is optimised, or else the first.
    space : a dict, or a list of dicts, of `Integer`, `Real`, `Categorical`, lists or SciPy
        distributions. `param_distributions` is another name for it.
    n_iter : the maximum number of candidates. A space that is no larger is searched exhaustively.
    particles : candidates in each generation; by default the square root of `n_iter`.
    time_limit : seconds after which no further generation starts.
    random_state : an integer makes the result reproducible. It also seeds an unseeded estimator.
    n_jobs : concurrent threads or Ray tasks; -1 for all. None is one thread, or all of Ray.
    backend : "inline" or "ray"; by default Ray only if it is connected.
    checkpoint_dir : a directory or storage URI; fitting again continues the search in it.
    """

    def __init__(
        self,
        estimator: Any,
        space: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
        *,
        param_distributions: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
        n_iter: int = 30,
        particles: int | None = None,
        scoring: Any = None,
        cv: Any = None,
        refit: Any = True,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        time_limit: float | None = None,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        backend: str | None = None,
        checkpoint_dir: Location | None = None,
    ) -> None:
        super().__init__(time_limit, random_state, n_jobs, backend, checkpoint_dir)
        self.estimator = estimator
        self.space = space
        self.param_distributions = param_distributions
        self.n_iter = n_iter
        self.particles = particles
        self.scoring = scoring
        self.cv = cv
        self.refit = refit
        self.error_score = error_score
        self.return_train_score = return_train_score
        self.verbose = verbose
        self.pre_dispatch = pre_dispatch

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Search on `X` and `y`. Of `params`, `groups` is for `cv` and the rest for `estimator`."""
        X, y = indexable(X, y)
        adapter = SearchCVAdapter(self, X, params)
        if (self.space is None) == (self.param_distributions is None):
            raise InputError("Give either space or param_distributions: they are aliases.")
        if y is None and get_tags(self.estimator).target_tags.required:
            raise InputError("This estimator requires y to be passed, but the target y is None.")
        space_spec = self.param_distributions if self.space is None else self.space
        space, metric = create_space(space_spec), adapter.refit_metric
        optimizer = self._create_optimizer(space)
        cv = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        if not (splits := list(cv.split(X, y, **adapter.split_params))):
            raise InputError("cv gave no splits. Pass a splitter or a list, not a used iterator.")
        ungrouped_splits = splits
        if is_classifier(self.estimator) and (self.cv is None or isinstance(self.cv, Integral)):
            splits = separate_related_rows(X, y, splits, is_default=self.cv is None)

        def get_settings() -> dict[str, Any]:
            names = "estimator", "n_iter", "particles", "scoring", "error_score"
            return {name: getattr(self, name) for name in (*names, "return_train_score")} | {
                "space": space_spec,
                "steering metric": metric if isinstance(metric, str) else None,
                "the splits' digest": compute_fingerprint(splits),
                "fingerprint": compute_fingerprint(X, y, params),
            }

        is_regrouped = splits is not ungrouped_splits
        with open_search(self, "SAPSOSearchCV", get_settings, 1, lambda: is_regrouped) as session:
            seed = derive_seed(session.seed, "estimator")
            data = session.backend.share((adapter.create_split_evaluator(X, y), splits))
            objective = _CrossValidationObjective(
                self.estimator, space, data, metric, seed, get_config()
            )
            history, _ = session.run(optimizer, objective, session.seed)
        candidates = [space.get_params(candidate) for candidate in history.candidates]
        fits = _collect_fit_results(history)
        adapter.set_results(candidates, fits, generation=history.generation_indices)
        self.finished_ = history.finished
        if self.refit:
            start_time = time.perf_counter()
            self.best_estimator_ = clone_with_params(self.estimator, self.best_params_, seed)
            self.best_estimator_.fit(*((X,) if y is None else (X, y)), **adapter.fit_params)
            self.refit_time_ = time.perf_counter() - start_time
            if hasattr(self.best_estimator_, "feature_names_in_"):
                self.feature_names_in_ = self.best_estimator_.feature_names_in_
        return self

    def set_callbacks(self, *callbacks: Any) -> NoReturn:
        """Refuse `callbacks`, which could not follow fits on Ray or from checkpoints."""
        raise InputError(
            "SAPSOSearchCV takes no callbacks, because its fits may run elsewhere or be read from "
            "checkpoints. Use verbose, time_limit and cv_results_ instead."
        )

    def _create_optimizer(self, space: Space) -> Optimizer:
        budget = require_count("n_iter", self.n_iter)
        particles = math.ceil(budget**0.5) if self.particles is None else self.particles
        particles = min(require_count("particles", particles), budget)
        grid_size = math.prod(axis.cardinality for axis in space.axes)
        if space.size <= budget and grid_size <= MAX_ENUMERATED_SIZE:
            return GridSearch(space, particles, math.ceil(grid_size / particles))
        return _BudgetedSAPSO(space, particles, math.ceil(budget / particles), budget=budget)


def _collect_fit_results(history: History) -> list[FitResult]:
    """Return the fits in `history`. Raise if all failed, and warn if some did."""
    fits = [fit for candidate_fits in history.details for fit in candidate_fits]
    errors = [fit["fit_error"] for fit in fits if fit["fit_error"]]
    if len(errors) == len(fits) or np.isnan(history.scores).all():
        raise AllFitsFailed(f"Every candidate failed. The first error was: {history.errors[0]}")
    if errors:
        message = f"{len(errors)} of {len(fits)} fits failed. The first error was:\n{errors[0]}"
        warnings.warn(message, FitFailedWarning, stacklevel=3)
    return fits

"""`MemeticSelector`, the sampler that keeps real rows only."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

# scikit-learn adds `set_fit_resample_request` to a class only if this was imported before it.
import imblearn.base  # noqa: F401
import numpy as np

from smoteopt_ray.data.readers.frames import create_dataset
from smoteopt_ray.estimators.feature_table import FeatureTable
from smoteopt_ray.estimators.grouping import group_rows
from smoteopt_ray.estimators.sampler import BaseResampler
from smoteopt_ray.estimators.search_session import (
    ExecutionParams,
    Location,
    RandomState,
    get_budget,
    open_search,
)
from smoteopt_ray.metrics.registry import parse_metric
from smoteopt_ray.persistence.migration import may_differ_from_format_1
from smoteopt_ray.persistence.run_directory import FINAL
from smoteopt_ray.search.workers import LocalReference
from smoteopt_ray.seeds import derive_seed
from smoteopt_ray.selection.problem import (
    DEFAULT_LOCAL_SEARCH,
    DEFAULT_METRIC,
    VERSION,
    InstanceSelectionProblem,
)

_IDENTITY_PARAMS = ("local_search", "metric", "particles", "generations", "auto_groups")


class MemeticSelector(ExecutionParams, BaseResampler):
    """Keep the real rows whose 1-NN classifies best, as `smoteopt select` does.

    No row is changed or created, and every class keeps at least one. Distances are measured on
    standardised columns. A DataFrame keeps its columns, types and index.

    Parameters
    ----------
    local_search : hill-climbing, annealing, tabu, editing, condensing, restoring or none.
    metric : g_mean, kappa, f_measure, mcc, balanced_accuracy, pr_auc, roc_auc or "cost:fn=10,fp=1".
    particles, generations : override the default budget.
    auto_groups : copies, and rows that share an identifier, are not each other's neighbors.
    time_limit : seconds after which no further generation starts.
    random_state : an integer makes the result reproducible, on any backend.
    n_jobs : concurrent threads or Ray tasks; -1 for all. None is one thread, or all of Ray.
    backend : "inline" or "ray"; by default Ray only if it is connected.
    checkpoint_dir : a directory or storage URI; fitting again continues the search in it.

    Attributes
    ----------
    sample_indices_ : the sorted indices in X of the kept rows.
    sampling_strategy_ : by class, the number of rows kept.
    best_score_ : the fitness that the search maximised. It is optimistic.
    notes_ : messages on how the columns were read.
    finished_ : False if the time limit ended the search early.
    """

    def __init__(
        self,
        local_search: str = DEFAULT_LOCAL_SEARCH,
        *,
        metric: str = DEFAULT_METRIC,
        particles: int | None = None,
        generations: int | None = None,
        auto_groups: bool = True,
        time_limit: float | None = None,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        backend: str | None = None,
        checkpoint_dir: Location | None = None,
    ) -> None:
        super().__init__(time_limit, random_state, n_jobs, backend, checkpoint_dir)
        self.local_search = local_search
        self.metric = metric
        self.particles = particles
        self.generations = generations
        self.auto_groups = auto_groups

    def _resample(
        self, table: FeatureTable, classes: np.ndarray, y: np.ndarray, groups: Any = None
    ) -> tuple[Any, np.ndarray]:
        dataset = create_dataset(table.X, classes[y], groups=groups)
        dataset = group_rows(dataset) if self.auto_groups else dataset
        data, metric = LocalReference(dataset), parse_metric(self.metric)
        budget = get_budget(self)
        problem = InstanceSelectionProblem(data, None, 0, metric, self.local_search, **budget)
        optimizer = problem.create_optimizer()  # validates before any directory is written

        def get_settings() -> dict[str, Any]:
            params = {name: getattr(self, name) for name in _IDENTITY_PARAMS}
            return params | {"fingerprint": dataset.compute_fingerprint()}

        def is_changed() -> bool:
            return may_differ_from_format_1(dataset) or bool(np.isnan(dataset.values).any())

        with open_search(self, "MemeticSelector", get_settings, VERSION, is_changed) as session:
            seed = derive_seed(session.seed, "search", FINAL)
            problem = replace(problem, data=session.backend.share(dataset), seed=seed)
            history, _ = session.run(optimizer, problem, seed)
        rows = self.sample_indices_ = problem.get_selected_rows(history)
        class_counts = np.bincount(y[rows], minlength=len(classes))
        self.sampling_strategy_ = dict(zip(classes.tolist(), class_counts.tolist(), strict=True))
        self.best_score_ = float(history.scores[history.rank_evaluations()[0]])
        self.notes_, self.finished_ = list(dataset.notes), history.finished
        return table.take(rows).X, rows

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Call `fit_resample` with `X`, `y` and `groups`, and keep only the fitted attributes."""
        self.fit_resample(X, y, groups)
        return self

    def fit_resample(self, X: Any, y: Any, groups: Any = None) -> tuple[Any, Any]:
        """Return the selected rows of `X` and `y`. Rows with equal `groups` are not neighbors."""
        return self._resample_with_input_types(X, y, partial(self._resample, groups=groups))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.sampler_tags.sample_indices = True
        return tags

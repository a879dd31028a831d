"""Every use of scikit-learn's private API. pyproject.toml bounds its version on both sides."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.model_selection._search import BaseSearchCV
from sklearn.model_selection._validation import _fit_and_score, _insert_error_scores
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import _check_method_params, _check_sample_weight

# One fit on one split: "test_scores", "fit_error", the times and optionally "train_scores".
type FitResult = dict[str, Any]


def check_sample_weight(sample_weight: Any, y: np.ndarray) -> np.ndarray:
    """Return `sample_weight` as one non-negative float per label in `y`; ones for None."""
    return _check_sample_weight(sample_weight, y, dtype=np.float64, ensure_non_negative=True)


def take_items(items: Any, rows: np.ndarray) -> Any:
    """Return the `rows` of `items`: a list, an array, a sparse matrix, a Series or a frame."""
    return _safe_indexing(items, rows)


class SearchCVAdapter:
    """The steps of `BaseSearchCV.fit` for `search`, with `params` as the keywords of `fit`.

    Attributes
    ----------
    refit_metric : the name of the metric that selects the best candidate.
    split_params, fit_params : the part of `params` for the splitter, and for the estimator.
    """

    def __init__(self, search: BaseSearchCV, X: Any, params: dict[str, Any]) -> None:
        search._validate_params()
        self._search = search
        self._scorers, metric = search._get_scorers()
        self.refit_metric = search.refit if isinstance(search.refit, str) else metric
        routed = search._get_routed_params_for_fit(_check_method_params(X, params=params))
        self.split_params, self.fit_params = routed.splitter.split, dict(routed.estimator.fit)
        self._score_params = dict(routed.scorer.score)

    def create_split_evaluator(self, X: Any, y: Any) -> Callable[..., FitResult]:
        """Return a picklable function of (estimator, train=, test=) that fits on `X` and `y`."""
        return partial(
            _fit_and_score,
            X=X,
            y=y,
            scorer=self._scorers,
            parameters=None,
            fit_params=self.fit_params,
            score_params=self._score_params,
            return_times=True,
            return_train_score=self._search.return_train_score,
            error_score=self._search.error_score,
            verbose=self._search.verbose,
        )

    def set_results(
        self, candidates: list[dict[str, Any]], fits: list[FitResult], **columns: Any
    ) -> None:
        """Set the search's fitted attributes from the `fits` of `candidates`, split by split.

        `columns` are further entries of `cv_results_`.
        """
        search = self._search
        search.n_splits_ = len(fits) // len(candidates)
        search.scorer_ = getattr(self._scorers, "_scorers", self._scorers)
        if callable(search.scoring):
            _insert_error_scores(fits, search.error_score)
        search.multimetric_ = isinstance(fits[0]["test_scores"], dict)
        if search.multimetric_:
            search._check_refit_for_multimetric(fits[0]["test_scores"])
        search.cv_results_ = search._format_results(candidates, search.n_splits_, fits, columns)
        if search.refit or not search.multimetric_:
            metric = search.refit if search.multimetric_ else "score"
            search.best_index_ = search._select_best_index(search.refit, metric, search.cv_results_)
            search.best_params_ = candidates[search.best_index_]
            if not callable(search.refit):
                search.best_score_ = search.cv_results_[f"mean_test_{metric}"][search.best_index_]

"""Cross-validation of one set of training rows, prepared once and shared by all candidates."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from smoteopt_ray.data.dataset import Dataset
from smoteopt_ray.data.folds import Split
from smoteopt_ray.metrics.targets import ScoredRows, Targets, subsample_scored_rows
from smoteopt_ray.models import decision
from smoteopt_ray.models.decision import DecisionRule
from smoteopt_ray.models.ensemble import create_predictions
from smoteopt_ray.models.family import Params
from smoteopt_ray.search.config import SearchConfig
from smoteopt_ray.search.objective import EvaluationResult
from smoteopt_ray.search.trainer import MAX_CACHED_ELEMENTS, Trainer
from smoteopt_ray.seeds import derive_seed

type WeightedParams = Sequence[tuple[Params, float]]

SUFFICIENT_ROWS = 300  # minority rows, to compare samplers or measure importances on
SUFFICIENT_UNCACHED_ROWS = 40  # for a user's classifier, which has to be fitted again
MAX_CACHED_BYTES = 32 << 20
MAX_STORED_SCORES = 20_000


class CrossValidator:
    """Scores candidates out of fold, and fits the final model.

    Parameters
    ----------
    dataset : the whole data set; only its labels, weights and groups are read here.
    rows : the indices of the training rows; None for all.
    splits : the inner folds, as indices among `rows`.
    create_trainer : (train, test, seed, max_rows_per_class) -> a trainer.
    config, seed : the search's settings and seed.
    sample_factor : multiplies the preset's `search_rows` and `final_rows`.
    """

    def __init__(
        self,
        dataset: Dataset,
        rows: np.ndarray | None,
        splits: Sequence[Split],
        create_trainer: Callable[..., Trainer],
        config: SearchConfig,
        seed: int,
        sample_factor: int = 1,
    ) -> None:
        self._sample_factor = sample_factor
        self._rows, self._create_trainer, self._seed = rows, create_trainer, seed
        self._config, self._preset, self._metric = config, config.preset, config.metric
        self._splits = splits if rows is None else [(rows[a], rows[b]) for a, b in splits]
        tested = np.concatenate([test for _, test in self._splits])
        self._dataset, self._targets = dataset, Targets.from_dataset(dataset, tested)
        # Time-ordered folds neither test the earliest rows nor train on the latest.
        self._trains_on_all_rows = np.count_nonzero(np.bincount(tested)) == len(
            dataset if rows is None else rows
        )
        self._trainers = dict[int | None, Trainer]()
        self._trainer_locks = {fold: threading.Lock() for fold in (None, *range(len(splits)))}
        self._prediction_cache: dict[str, np.ndarray] = {}
        self._member_cache: dict[tuple[str, int], Any] = {}
        self._cached_bytes = 0

    def _get_trainer(self, fold: int | None) -> Trainer:
        """Return the trainer of `fold`, or with None of all rows. Each is prepared on first use."""
        with self._trainer_locks[fold]:
            if fold not in self._trainers:
                if fold is None:
                    split, max_rows = (self._rows, np.empty(0, np.int64)), self._preset.final_rows
                else:
                    split, max_rows = self._splits[fold], self._preset.search_rows
                seed = derive_seed(self._seed, *(("refit",) if fold is None else ("fold", fold)))
                max_rows = max_rows and max_rows * self._sample_factor
                self._trainers[fold] = self._create_trainer(*split, seed, max_rows)
            return self._trainers[fold]

    def get_targets(self, fold: int) -> Targets:
        """Return the targets of the test rows of `fold`."""
        return Targets.from_dataset(self._dataset, self._splits[fold][1])

    @cached_property
    def sufficient_folds(self) -> range:
        """The first folds, which together test enough minority rows to compare on, if they can."""
        size = SUFFICIENT_ROWS if self._config.uses_preset_families else SUFFICIENT_UNCACHED_ROWS
        minority_size = max(1, np.sort(np.bincount(self._targets.y, minlength=2))[-2])
        return range(math.ceil(len(self._splits) * min(1, size / minority_size)))

    def fit_fold(self, params: Params, fold: int) -> tuple[np.ndarray, Any]:
        """Return the scores of the test rows of `fold` under `params`, and the fitted member."""
        member = self._fit_fold_member(params, fold)
        return self._get_trainer(fold).predict_test_rows(member), member

    def _fit_fold_member(self, params: Params, fold: int) -> Any:
        """Cached while that is cheap, because `fit_fold_models` needs the best ones again."""
        if member := self._member_cache.get(key := (repr(params), fold)):
            return member
        seed = self._derive_candidate_seed(params) ^ fold
        member = self._get_trainer(fold).fit_member(params, seed)
        is_needed = self._config.uses_preset_families and fold in self.sufficient_folds
        if is_needed and self._cached_bytes < MAX_CACHED_BYTES:
            self._member_cache[key] = member
            arrays = (array for model in member.models for array in model.to_arrays().values())
            self._cached_bytes += sum(array.nbytes for array in arrays)
        return member

    def fit_fold_models(
        self, members: WeightedParams, rule: DecisionRule
    ) -> list[tuple[Any, np.ndarray]]:
        """Return the model of `members` and `rule` on the sufficient folds, with its test rows."""
        return [
            (
                self._get_trainer(fold).create_model(
                    [(self._fit_fold_member(params, fold), w) for params, w in members], rule
                ),
                self._splits[fold][1],
            )
            for fold in self.sufficient_folds
        ]

    def refit_candidate(self, params: Params) -> Any:
        """Return the member of `params` on all training rows."""
        return self._get_trainer(None).fit_member(params, self._derive_candidate_seed(params))

    def _derive_candidate_seed(self, params: Params) -> int:
        return derive_seed(self._seed, "candidate", repr(params))

    def _predict_out_of_fold(self, params: Params) -> np.ndarray:
        """Cached while that is cheap, because the final model needs the best ones again."""
        if (scores := self._prediction_cache.get(repr(params))) is None:
            folds = range(len(self._splits))
            scores = np.concatenate([self.fit_fold(params, fold)[0] for fold in folds])
            self._cache_predictions(params, scores)
        return scores

    def _cache_predictions(self, params: Params, scores: np.ndarray) -> None:
        if (len(self._prediction_cache) + 1) * scores.size <= MAX_CACHED_ELEMENTS:
            self._prediction_cache[repr(params)] = scores

    def evaluate(self, params: Params) -> EvaluationResult:
        """Return the score of `params`; for an ensemble, with its ensemble score as `details`."""
        arguments = self._targets, self._predict_out_of_fold(params), self._metric
        if self._preset.max_members > 1:
            score, ensemble_score = decision.score_ensemble_member(*arguments)
            return EvaluationResult(score, details=ensemble_score)
        return EvaluationResult(
            decision.compute_objective_score(*arguments, self._preset.tunes_threshold)
        )

    def score_sufficient_folds(self, params: Params) -> float:
        """Return the score of `params` on the sufficient folds, at its tuned threshold."""
        scores = [self.fit_fold(params, fold)[0] for fold in self.sufficient_folds]
        return self.score_first_folds(params, scores)

    def score_first_folds(self, params: Params, fold_scores: Sequence[np.ndarray]) -> float:
        """Return the score of `params`, given the `fold_scores` of its first folds."""
        scores = np.concatenate(fold_scores)
        if len(fold_scores) == len(self._splits):
            self._cache_predictions(params, scores)
        targets = self._targets.take(slice(len(scores)))
        return decision.compute_objective_score(targets, scores, self._metric, always_tune=True)

    def create_model(self, members: Sequence[tuple[Any, float]], rule: DecisionRule) -> Any:
        """Return the model of the fitted (member, weight) pairs `members` under `rule`."""
        return self._get_trainer(None).create_model(members, rule)

    def calibrate_model(
        self,
        members: Sequence[tuple[Any, float]],
        targets: Targets,
        scores: np.ndarray,
        **options: Any,
    ) -> Any:
        """Return the model of `members`, with the rule of their out-of-fold `scores` of `targets`.

        `options` are those of `fit_decision_rule`.
        """
        arguments = targets, scores, self._metric, self._preset.tunes_threshold
        rule, groups = decision.fit_decision_rule(*arguments, **options), self._dataset.groups
        scored = ScoredRows(
            targets.y,
            targets.weights,
            scores=create_predictions(rule, scores).scores,
            groups=None if groups is None else groups[targets.rows],
        )
        validation = subsample_scored_rows(scored, MAX_STORED_SCORES // scores.shape[1])
        return replace(self.create_model(members, rule), validation=validation)

    def fit_model(self, members: WeightedParams) -> Any:
        """Fit `members` on all training rows, and their rule out of fold."""
        scores = np.sum([w * self._predict_out_of_fold(params) for params, w in members], axis=0)
        fitted = [(self.refit_candidate(params), weight) for params, weight in members]
        return self.calibrate_model(fitted, self._targets, scores)

    def fit_single_candidate(self, params: Params) -> Any:
        """As `fit_model` of `params` alone, but a family that stops early keeps its fold models."""
        if not (self._config.families and self._config.get_family(params).get_refit_params):
            return self.fit_model([(params, 1.0)])
        scores, fitted = zip(
            *(self.fit_fold(params, f) for f in range(len(self._splits))), strict=True
        )
        members = self.finalize_members(params, fitted)
        weighted = [(member, 1 / len(members)) for member in members]
        return self.calibrate_model(weighted, self._targets, np.concatenate(scores))

    def finalize_members(self, params: Params, fold_members: Sequence[Any]) -> Sequence[Any]:
        """Return the members whose mean is the final model of `params`.

        `fold_members` are its fold models if its family stops early, and otherwise empty.
        """
        if fold_members and self._trains_on_all_rows:
            return fold_members
        if get_refit_params := self._config.get_family(params).get_refit_params:
            params = {**params, **get_refit_params(fold_members[-1].models)}
        return [self.refit_candidate(params)]

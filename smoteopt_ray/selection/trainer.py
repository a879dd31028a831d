"""Classifiers fitted on subsets of the training rows."""

from dataclasses import dataclass, replace

import numpy as np

from smoteopt_ray.metrics.targets import ScoredRows, subsample_scored_rows
from smoteopt_ray.models.calibration import fit_calibration
from smoteopt_ray.models.decision import DecisionRule
from smoteopt_ray.models.ensemble import Model, create_predictions
from smoteopt_ray.models.members import fit_member
from smoteopt_ray.models.registry import get_classifier_family
from smoteopt_ray.models.training_set import TrainingSet
from smoteopt_ray.samplers.base import SamplingPlan
from smoteopt_ray.search.cross_validator import MAX_STORED_SCORES
from smoteopt_ray.seeds import create_rng

CALIBRATION_FOLDS = 5


@dataclass(frozen=True, eq=False)
class SubsetTrainer:
    """Every subset uses the encoder of all `training` rows, so distances are the search's."""

    training: TrainingSet
    classifier: str
    seed: int

    def fit_rows(self, rows: np.ndarray | None = None, plan: SamplingPlan | None = None) -> Model:
        """Fit on these `rows`, or on all under `plan`, with the classifier's own decision rule."""
        training, family = self.training, get_classifier_family(self.classifier)
        member = fit_member(
            training, family, {}, training.seed, plan or SamplingPlan(kept_rows=rows)
        )
        rule = DecisionRule.create_default(len(training.class_counts))
        return Model(training.dataset.schema, training.encoder, [member], rule)

    def fit_calibrated(self, rows: np.ndarray, groups: np.ndarray) -> Model:
        """Fit on the selected `rows`, and calibrate on all training rows.

        The model itself scores the `groups` that it has not seen. The others are scored fold by
        fold, by models of the selected rows outside the fold.
        """
        model, y = self.fit_rows(rows), self.training.y
        values = self.training.dataset.values[self.training.rows]
        scores = model.predict_scores(values)
        seen_groups = create_rng(self.seed, "calibration").permutation(np.unique(groups[rows]))
        for fold in range(min(CALIBRATION_FOLDS, len(seen_groups))):
            is_test = np.isin(groups, seen_groups[fold::CALIBRATION_FOLDS])
            train = rows[~is_test[rows]]
            if len(np.unique(y[train])) > 1:  # otherwise only the model itself can score them
                scores[is_test] = self.fit_rows(train).predict_scores(values[is_test])
        rule = DecisionRule(model.decision.thresholds, *fit_calibration(y, scores))
        scored = ScoredRows(y, scores=create_predictions(rule, scores).scores)
        validation = subsample_scored_rows(scored, MAX_STORED_SCORES // scores.shape[1])
        return replace(model, decision=rule, validation=validation)

    def fit_undersampled(self) -> Model:
        """Fit on as many random rows of each class as the smallest of two or more rows has."""
        rng, y = create_rng(self.seed, "undersampling"), self.training.y
        counts = np.bincount(y)
        size = counts[counts > 1].min(initial=len(y))
        samples = [
            rng.permutation(np.flatnonzero(y == label))[:size] for label in range(len(counts))
        ]
        return self.fit_rows(np.sort(np.concatenate(samples)))

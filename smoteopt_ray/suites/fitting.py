"""Fit a method without a search on one fold, and predict its test rows. For workers."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from smoteopt_ray.data.dataset import Dataset
from smoteopt_ray.data.folds import Split, make_cv_splits
from smoteopt_ray.data.readers.frames import read_feature_values
from smoteopt_ray.metrics.registry import parse_metric
from smoteopt_ray.metrics.targets import Targets
from smoteopt_ray.models.classifiers import make_classifier, needs_typed_frame
from smoteopt_ray.models.decision import fit_decision_rule, predict_classes
from smoteopt_ray.models.ensemble import Predictions
from smoteopt_ray.models.frame_layout import FrameLayout
from smoteopt_ray.models.members import InputBatch, fit_member
from smoteopt_ray.models.registry import get_classifier_family
from smoteopt_ray.models.sklearn_adapter import SklearnModelAdapter, fit_classifier
from smoteopt_ray.models.training_set import TrainingSet
from smoteopt_ray.runs.settings import Settings
from smoteopt_ray.seeds import derive_seed
from smoteopt_ray.suites.baselines import resample, resample_with_categories
from smoteopt_ray.suites.boosters import make_ensemble_baseline
from smoteopt_ray.suites.custom_methods import create_seeded_method
from smoteopt_ray.suites.methods import ENSEMBLE_BASELINES, RESAMPLERS
from smoteopt_ray.thread_limits import limit_native_threads

THRESHOLD_FOLDS = 4


@dataclass(frozen=True, eq=False)
class BaselineFit:
    """One cell: the `split` of `dataset`, the suite's `settings` and the cell's `seed`."""

    dataset: Dataset
    split: Split
    settings: Settings
    seed: int
    notes: list[str] = field(default_factory=list)

    def predict(self, spec: str) -> Predictions:
        """Fit the method `spec`, a baseline or `module:factory`, and predict the test rows."""
        dataset, seed = self.dataset, self.seed
        training = TrainingSet.from_dataset(
            dataset, self.split[0], seed, dataset.missing_indicators
        )
        if spec in ENSEMBLE_BASELINES:
            return self._run_classifier(
                make_ensemble_baseline(spec, seed), training, spec == "lightgbm"
            )
        if spec == "threshold-moving":
            return self._move_threshold(training)
        if spec == "class-weight":
            factors = 1 / training.class_counts[training.y]
            training = replace(training, weights=(factors / factors.mean()).astype(np.float32))
        if spec in ("none", "class-weight"):
            return self._run_suite_classifier(training)
        with limit_native_threads():
            if spec == "smote-nc":
                X, y = resample_with_categories(training.X, training.y, training.encoder, seed)
            elif spec in RESAMPLERS:
                X, y = resample(spec, training.X, training.y, seed, self.notes)
            else:
                method = create_seeded_method(spec, seed)
                if hasattr(method, "predict"):
                    return self._run_classifier(method, training, needs_typed_frame(spec))
                if needs_typed_frame(spec):
                    return self._run_suite_classifier(self._resample_frame(method, training))
                X, y = method.fit_resample(training.X.copy(), training.y.copy())
        X = np.ascontiguousarray(X, np.float32)
        if X.shape[1:] != training.X.shape[1:] or not np.isfinite(X).all():
            raise ValueError("A sampler must keep the columns, and return finite values.")
        return self._run_suite_classifier(
            training.replace_rows(X, self._validate_sample(y, len(X)))
        )

    def _resample_frame(self, sampler: Any, training: TrainingSet) -> TrainingSet:
        schema = self.dataset.schema
        frame = FrameLayout.from_schema(schema).create_frame(self.dataset.values[self.split[0]])
        frame, y = sampler.fit_resample(frame, training.y.copy())
        is_boolean = [feature.kind == "boolean" for feature in schema.features]
        frame = frame.round(dict.fromkeys(frame.columns[is_boolean], 0))
        values, y = read_feature_values(frame, schema), self._validate_sample(y, len(frame))
        resampled = training.replace_rows(training.encoder.transform(values), y)
        return replace(
            resampled, dataset=replace(self.dataset, values=values), rows=np.arange(len(y))
        )

    def _validate_sample(self, labels: Any, row_count: int) -> np.ndarray:
        if len(np.unique(y := self._validate_labels(labels, row_count))) < 2:
            raise ValueError("A sampler must keep at least two classes.")
        return y

    def _validate_labels(self, labels: Any, row_count: int) -> np.ndarray:
        """Return `labels` as class indices. The kernels use them without bounds checks."""
        indices, count = np.asarray(labels), len(self.dataset.schema.classes)
        if indices.shape != (row_count,) or not np.isin(indices, np.arange(count)).all():
            raise ValueError(f"A method must return one class from 0 to {count - 1} per row.")
        return indices.astype(np.int32)

    def _move_threshold(self, training: TrainingSet) -> Predictions:
        rows = self.dataset.take(self.split[0])
        splits = make_cv_splits(rows, THRESHOLD_FOLDS, derive_seed(self.seed, "threshold"))
        scores = [
            replace(self, dataset=rows, split=split).predict("none").scores for split in splits
        ]
        targets = Targets.from_dataset(rows, np.concatenate([test for _, test in splits]))
        rule = fit_decision_rule(
            targets, np.concatenate(scores), parse_metric(self.settings.metric)
        )
        test_scores = self._run_suite_classifier(training).scores
        return Predictions(rule.predict_classes(test_scores), test_scores)

    def _run_suite_classifier(self, training: TrainingSet) -> Predictions:
        name, seed = self.settings.classifier, derive_seed(self.seed, "classifier")
        if (family := get_classifier_family(name)).model_type is SklearnModelAdapter:
            return self._run_classifier(
                make_classifier(name, seed), training, needs_typed_frame(name)
            )
        member = fit_member(training, family, family.baseline_params, seed)
        scores = member.predict_scores(
            InputBatch(self.dataset.values[self.split[1]], training.encoder)
        )
        return Predictions(predict_classes(scores), scores)

    def _run_classifier(
        self, classifier: Any, training: TrainingSet, is_typed: bool
    ) -> Predictions:
        """The labels come from `classifier.predict`, which may tune a threshold."""
        schema, X_test = self.dataset.schema, self.dataset.values[self.split[1]]
        layout = FrameLayout.from_schema(schema) if is_typed else None
        if layout and training.rows is None:
            raise ValueError(
                "This sampler returns encoded rows, and --classifier asks for typed ones."
            )
        X = training.dataset.values[training.rows] if layout else training.X
        X_test = X_test if layout else training.encoder.transform(X_test)
        weights = None if (training.weights == 1).all() else training.weights
        scores = fit_classifier(
            classifier, X, training.y, len(schema.classes), weights, layout
        ).predict_scores(X_test)
        if np.isnan(scores).any():
            raise ValueError("The classifier's scores contain NaN.")
        with limit_native_threads():
            y_pred = classifier.predict(layout.create_frame(X_test) if layout else X_test.copy())
        return Predictions(self._validate_labels(y_pred, len(X_test)), scores)

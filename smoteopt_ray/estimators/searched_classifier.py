"""What a searched model offers besides predictions: threshold, explanations, monitoring, export."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from smoteopt_ray.data.options import format_list
from smoteopt_ray.data.readers import frame_kinds
from smoteopt_ray.data.readers.frames import encode_labels, read_time_values
from smoteopt_ray.errors import InputError, make_unknown_name_error
from smoteopt_ray.estimators.classifier import ModelClassifier
from smoteopt_ray.estimators.search_session import Location
from smoteopt_ray.estimators.sklearn_private import check_sample_weight
from smoteopt_ray.inference.evaluation import Evaluation, LabelledBatch, divide_into_periods
from smoteopt_ray.inference.evidence import Evidence
from smoteopt_ray.inference.operating_point import OperatingPoint
from smoteopt_ray.inference.stored_run import describe_provenance
from smoteopt_ray.metrics.registry import Metric
from smoteopt_ray.models.ensemble import Model, create_predictions
from smoteopt_ray.options import ThresholdRequest


class SearchedClassifier(ModelClassifier):
    """A subclass supplies the search's `_result`, `_evidence` and `_metric`."""

    _result: Any
    _evidence: Evidence
    _metric: Metric
    _applied_threshold: float | None = None

    def _get_result_item(self, key: str) -> Any:
        self._get_model()
        if (value := self._result.get(key)) is None:
            raise AttributeError(f"This model has no {key}: its search did not measure that.")
        return value

    def _get_stored_model(self) -> Model:
        model = self._get_model()
        return model if isinstance(model, Model) else model.convert_to_stored_model()

    @property
    def threshold_(self) -> float | None:
        """The positive class's probability from which it is predicted; None for more classes."""
        threshold = self._get_model().decision.probability_threshold
        return threshold if self._applied_threshold is None else self._applied_threshold

    @property
    def feature_importances_(self) -> np.ndarray:
        """For each column of X, how much shuffling it raises the out-of-fold log loss."""
        importances = self._get_result_item("feature_importances")
        return np.array([importances.get(name, 0.0) for name in self._feature_names])

    @property
    def verdict_(self) -> str:
        """What the held-out rows say about the model, or that there were none."""
        return self._get_result_item("verdict")

    @property
    def held_out_(self) -> dict[str, float | None] | None:
        """The metrics on rows that the search never saw; None without an assessment."""
        self._get_model()
        return self._result["held_out"]

    def choose_threshold(self, *, apply: bool = False, **demand: Any) -> OperatingPoint:
        """Return a threshold with the precision, recall and flagged fraction to expect of it.

        `demand` is one of top, min_precision, min_recall, metric and value; without one, the
        current threshold comes with `gains`. With `apply`, this object predicts by it from now on.
        """
        for name in demand.keys() - (names := vars(ThresholdRequest())):
            raise make_unknown_name_error("demand", name, names)
        point = self._evidence.choose_threshold(self.threshold_, ThresholdRequest(**demand))
        if apply and demand:
            self._applied_threshold = point["threshold"]
            self._model = replace(
                self._model, decision=self._model.decision.replace_threshold(point["threshold"])
            )
            self._evidence = replace(self._evidence, is_threshold_replaced=True)
        return point

    def explain(self, X: Any) -> Any:
        """Return a DataFrame of each column's contribution, and `base_value`, for the rows `X`.

        A row sums to the log-odds of the positive class, or with more classes of the predicted one.
        """
        from smoteopt_ray.inference.explain import create_contribution_table, create_explainer

        rows, model = self._read_input(X)[0], self._model
        classes = model.decision.predict_classes(self._score_input(rows))
        if isinstance(model, Model):
            names = [feature.name for feature in model.schema.features]
            contributions = create_explainer(model, rows).explain(rows, classes, self._thread_count)
        else:
            names, contributions = model.list_column_names(), model.explain(rows, classes)
        table = create_contribution_table(names, contributions)
        if frame_kinds.is_pandas(X):
            return table.to_pandas().set_axis(X.index)
        if frame_kinds.is_frame(X):
            return frame_kinds.convert_frame(table, frame_kinds.wrap_frame(X).implementation)
        return table.to_pandas()

    def evaluate(
        self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None, times: Any = None
    ) -> Mapping[str, Any]:
        """Return what `smoteopt evaluate --json` prints for the new rows `X` with labels `y`.

        `groups` and `sample_weight` are as in `fit`. With `times`, it also scores each period.
        """
        (rows, values), model = self._read_input(X, checks_drift=False), self._model
        predictions, labels = (
            create_predictions(model.decision, self._score_input(rows)),
            np.asarray(y).ravel(),
        )
        if any(
            cells is not None and len(cells) != len(predictions.classes)
            for cells in (labels, groups, times)
        ):
            raise InputError(
                f"y, groups and times need {len(predictions.classes)} values, as X has rows."
            )
        matches = labels[:, None] == np.array(model.schema.classes, object)
        if len(unknown := labels[~matches.any(axis=1)]):
            raise InputError(
                f"y has unknown labels: {format_list(dict.fromkeys(unknown.tolist()))}. "
                f"Correct them to one of {format_list(model.schema.classes)}, or remove those rows."
            )
        periods = None
        if times is not None:
            times, is_date = read_time_values(times)
            periods = divide_into_periods(times, is_date)
        background = model.background if isinstance(model, Model) else None
        evaluation = Evaluation(len(self.classes_), model.profile, background, periods)
        codes = None if groups is None else encode_labels(groups, "groups", len(labels))[1]
        weights = check_sample_weight(sample_weight, labels)
        evaluation.add_batch(
            LabelledBatch(values, matches.argmax(axis=1), predictions, weights, codes, times)
        )
        evaluation.notes += self._evidence.notes
        summary = evaluation.summarize(
            self._metric, self._evidence.score_model(model.decision, self._metric)
        )
        return summary | {"model": describe_provenance(self._result)}

    def export(self, path: Location) -> None:
        """Write the model to `path` as one ONNX file, as `smoteopt export` does."""
        from smoteopt_ray.inference.export import export_model

        export_model(self._get_stored_model(), describe_provenance(self._result), os.fspath(path))

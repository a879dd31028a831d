"""Any scikit-learn classifier as a model family."""

import json
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from smoteopt_ray.data.options import format_list
from smoteopt_ray.data.readers.frame_kinds import copy_rows
from smoteopt_ray.errors import InputError
from smoteopt_ray.models.classifiers import make_classifier, needs_typed_frame
from smoteopt_ray.models.family import ModelFamily, Params, TrainingData, list_scored_classes
from smoteopt_ray.models.frame_layout import FrameLayout
from smoteopt_ray.models.onnx_graph import Tensor
from smoteopt_ray.models.onnx_sklearn import convert_classifier, create_export_error
from smoteopt_ray.thread_limits import limit_native_threads

SCORE_LIMIT = 2.0
MIN_PROBABILITY = 1e-7


@dataclass(frozen=True, eq=False)
class SklearnModelAdapter:
    """A fitted `classifier` of `class_count` classes.

    It was fitted on class indices, or on the `labels` that they index. With a `layout`, it takes
    raw values as that frame.
    """

    KIND: ClassVar[str] = "skops"

    classifier: Any
    class_count: int
    labels: np.ndarray | None = None
    layout: FrameLayout | None = None

    def _encode_labels(self, labels: Any) -> np.ndarray:
        """Return the class index of each of `labels`; -1 if it is none."""
        known = np.arange(self.class_count) if self.labels is None else self.labels
        matches = np.asarray(labels).reshape(-1, 1) == known
        return np.where(matches.any(axis=1), matches.argmax(axis=1), -1)

    @property
    def _output_classes(self) -> np.ndarray:
        """The class index of each column of the classifier's outputs."""
        default = range(self.class_count) if self.labels is None else np.sort(self.labels)
        return self._encode_labels(getattr(self.classifier, "classes_", default))

    def predict_scores(self, X: Any) -> np.ndarray:
        """Return scores of the rows `X`, from the classifier's most informative method."""
        if not self.layout:
            return self._score_input(copy_rows(X))
        try:
            return self._score_input(self.layout.create_frame(X))
        except ValueError as error:
            if "NaN" not in str(error) or not (names := self.layout.list_incomplete_columns(X)):
                raise
            raise InputError(
                f"{type(self.classifier).__name__} takes no missing cells, and "
                f"{format_list(names)} has some. Fill them, or fit a pipeline with an imputer."
            ) from None

    def _score_input(self, X: Any) -> np.ndarray:
        classifier, class_count, columns = self.classifier, self.class_count, self._output_classes
        with limit_native_threads():
            if hasattr(classifier, "predict_proba"):
                probabilities = np.clip(
                    classifier.predict_proba(X), MIN_PROBABILITY, 1 - MIN_PROBABILITY
                )
                outputs = np.arcsinh(np.log(probabilities / (1 - probabilities))) / 1.75
            elif hasattr(classifier, "decision_function"):
                margins = np.asarray(classifier.decision_function(X))
                if margins.ndim > 1:  # an SVM counts votes, and tanh would tie the large counts
                    margins = margins - np.sort(margins)[:, -2:].mean(axis=1, keepdims=True)
                outputs = SCORE_LIMIT * np.tanh(margins / 8 * 3)
                outputs = np.column_stack((-outputs, outputs)) if outputs.ndim == 1 else outputs
            else:
                labels = np.asarray(classifier.predict(X))
                if len(invalid := labels[(y_pred := self._encode_labels(labels)) < 0]):
                    raise InputError(
                        f"{type(classifier).__name__}.predict returned {invalid[:3].tolist()}; "
                        f"expected class indices in [0, {class_count}). Use a classifier."
                    )
                outputs = np.where(y_pred[:, None] == columns, 1.0, -1.0)
        scores = np.full((len(outputs), class_count), -SCORE_LIMIT, np.float32)
        scores[:, columns] = outputs
        return scores[:, 1:] if class_count == 2 else scores

    def export_onnx(self, X: Tensor) -> Tensor:
        """Convert the classifier with skl2onnx. It must take numbers alone."""
        classifier, columns = self.classifier, self._output_classes.tolist()
        has_probabilities = hasattr(classifier, "predict_proba")
        is_supported = has_probabilities or (
            hasattr(classifier, "decision_function") and self.class_count == 2
        )
        is_numeric = not self.layout or self.layout.is_numeric
        if not (is_supported and is_numeric) or len(columns) < self.class_count:
            raise create_export_error(
                classifier, "it takes typed columns, or has no score per class"
            )
        outputs = convert_classifier(classifier, X, has_probabilities)
        outputs = outputs.take(
            [columns.index(label) for label in list_scored_classes(self.class_count)]
        )
        if not has_probabilities:
            return (outputs / 8 * 3).apply("Tanh") * SCORE_LIMIT
        outputs = outputs.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)
        return (outputs / (outputs * -1 + 1)).apply("Log").compute_arcsinh() / 1.75

    def validate_shapes(self, feature_count: int) -> bool:
        """Always true: scikit-learn checks `feature_count` itself when it predicts."""
        return True

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the classifier's skops serialization, under the empty key."""
        import skops.io

        arrays = {"": np.frombuffer(skops.io.dumps(self.classifier), np.uint8)}
        if self.layout:
            labels = None if self.labels is None else self.labels.tolist()
            record = {
                "labels": labels,
                "columns": self.layout.columns,
                "library": self.layout.library,
            }
            arrays["layout"] = np.frombuffer(json.dumps(record, default=str).encode(), np.uint8)
        return arrays

    @classmethod
    def from_stored(
        cls, classifier: Any, class_count: int, arrays: Mapping[str, np.ndarray]
    ) -> Self:
        """Rebuild the adapter of `classifier`, of `class_count` classes, from its `arrays`."""
        if "layout" not in arrays:
            return cls(classifier, class_count)
        record = json.loads(arrays["layout"].tobytes())
        labels = None if record["labels"] is None else np.array(record["labels"])
        return cls(
            classifier, class_count, labels, FrameLayout(record["columns"], record["library"])
        )


def require_score_per_class(classifier: Any, class_count: int) -> None:
    """Refuse a `classifier` whose scores are per pair of classes, if `class_count` exceeds 2."""
    if class_count == 2 or hasattr(classifier, "predict_proba"):
        return
    for name, value in getattr(classifier, "get_params", dict)().items():
        if name.endswith("decision_function_shape") and value == "ovo":
            raise InputError(f"{name}='ovo' gives no score for each class. Use 'ovr'.")


def get_weight_arguments(classifier: Any, weights: np.ndarray | None) -> dict[str, np.ndarray]:
    """Return the arguments that pass `weights`, if any, to `classifier` or its last step."""
    if weights is None:
        return {}
    if steps := getattr(classifier, "steps", None):
        name, last = steps[-1]
        return {f"{name}__{key}": v for key, v in get_weight_arguments(last, weights).items()}
    from sklearn.utils.validation import has_fit_parameter

    if not has_fit_parameter(classifier, "sample_weight"):
        name = type(classifier).__name__
        raise InputError(f"{name} takes no sample_weight, so it cannot use row or class weights.")
    return {"sample_weight": weights}


def fit_classifier(
    classifier: Any,
    X: np.ndarray,
    y: np.ndarray,
    class_count: int,
    weights: np.ndarray | None = None,
    layout: FrameLayout | None = None,
) -> SklearnModelAdapter:
    """Fit `classifier` for `class_count` classes on copies of `X` and `y`, with any `weights`.

    With a `layout`, `X` holds raw values, and the classifier gets them as that frame.
    """
    X = layout.create_frame(X) if layout else X.copy()
    require_score_per_class(classifier, class_count)
    with limit_native_threads():
        warnings.filterwarnings("ignore", "Stochastic Optimizer: Maximum iterations")
        classifier.fit(X, y.copy(), **get_weight_arguments(classifier, weights))
    return SklearnModelAdapter(classifier, class_count, layout=layout)


def _fit(name: str, data: TrainingData, params: Params, seed: int) -> list[SklearnModelAdapter]:
    classifier = make_classifier(name, seed)
    classifier = classifier.set_params(**params) if params else classifier
    weights = None if (data.weights == 1).all() else data.weights / data.weights.mean()
    layout = FrameLayout.from_schema(data.schema) if needs_typed_frame(name) else None
    return [fit_classifier(classifier, data.X, data.y, len(data.schema.classes), weights, layout)]


def list_parameters(classifier: Any, requested: str = "") -> list[str]:
    """Return the parameters of `classifier`, with `requested` if its `set_params` accepts that."""
    from sklearn.base import clone

    names = list(getattr(classifier, "get_params", dict)())
    if requested and requested not in names:
        with suppress(ValueError, TypeError, AttributeError):
            clone(classifier).set_params(**{requested: 1})
            names.append(requested)
    return names


def create_sklearn_family(name: str) -> ModelFamily:
    """Return the family of the classifier `name`: a built-in one, or `module:factory`."""
    return ModelFamily(
        partial(_fit, name),
        SklearnModelAdapter,
        "raw" if needs_typed_frame(name) else "encoded",
        list_free_parameters=lambda requested: list_parameters(make_classifier(name, 0), requested),
    )

"""The model family interface.

Every fitted model scores on one scale: above 0 for the class, and about 1 where it is confident.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

import numpy as np

from smoteopt_ray.data.dataset import Schema
from smoteopt_ray.models.onnx_graph import Tensor
from smoteopt_ray.space import Parameter

LOGIT_SCALE = 4.0  # a probabilistic model's score is its log-odds divided by this

type Params = Mapping[str, Any]


class FittedModel(Protocol):
    """A trained predictor. Its class also has `from_arrays`, the inverse of `to_arrays`."""

    KIND: ClassVar[str]  # its name in a model file

    def predict_scores(self, X: np.ndarray) -> np.ndarray:
        """Return float32 scores of the rows `X`: one column, or one per class."""

    def validate_shapes(self, feature_count: int) -> bool:
        """Whether loaded arrays are consistent for input of `feature_count` columns."""

    def export_onnx(self, X: Tensor) -> Tensor:
        """Return the ONNX form of `predict_scores(X)`, as one or more columns."""

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the model as plain arrays, by stored key."""


class TrainingData(NamedTuple):
    """Resampled rows in the form that a family's `input_kind` asks for."""

    X: np.ndarray
    y: np.ndarray  # class indices
    weights: np.ndarray  # float32
    schema: Schema
    cache: dict[Any, Any]  # shared by the candidates that get these very rows
    validation: tuple[np.ndarray, ...] | None = None  # raw (X, y, weights) for early stopping


def _get_empty_space(class_counts: np.ndarray) -> dict[str, Parameter]:
    return {}


def _get_unit_cost(params: Params) -> float:
    return 1.0


@dataclass(frozen=True)
class ModelFamily:
    """A kind of classifier that a search can tune.

    Attributes
    ----------
    fit : (data, params, seed) -> models whose scores, side by side, give a column per class, or a
        single one for class 1 of two. It must be a pure function.
    model_type : the class of those models.
    input_kind : "raw" for float64 columns with category codes and NaN; "encoded" for the
        standardized float32 matrix; "transformed" for that matrix under the parameter `distance`.
    get_search_space : the default ranges, from the training rows' class counts.
    limits : the widest range that a user may ask for, for each of its parameters.
    baseline_params : the settings to use without a search.
    baseline_name : if given, those settings are a baseline of the verdict under this name.
    list_free_parameters : returns further parameters, which a user may give any range. It takes
        the requested name, because some classifiers accept more than they list.
    uses_sampler : whether its rows are resampled.
    get_refit_params : makes it stop early on `validation`. Its final model is then the mean of its
        fold models, so its input must be raw. If the folds never train on some rows, it is refitted
        instead, with the parameters that this returns for the last fold's models.
    estimate_cost : the cost of a candidate, where a small network's is about 1. It divides a
        budget between families, and orders tasks.
    """

    fit: Callable[[TrainingData, Params, int], Sequence[FittedModel]]
    model_type: Any
    input_kind: Literal["raw", "encoded", "transformed"] = "encoded"
    get_search_space: Callable[[np.ndarray], dict[str, Parameter]] = _get_empty_space
    limits: Mapping[str, Parameter] = field(default_factory=dict)
    baseline_params: Params = field(default_factory=dict)
    list_free_parameters: Callable[[str], Iterable[str]] = lambda requested: ()
    baseline_name: str | None = None
    uses_sampler: bool = True
    get_refit_params: Callable[[Any], Params] | None = None
    estimate_cost: Callable[[Params], float] = _get_unit_cost


def list_scored_classes(class_count: int) -> range:
    """Return the classes that get a score: all of `class_count`, or just the second of two."""
    return range(1 if class_count == 2 else 0, class_count)


def encode_signed_labels(y: np.ndarray, label: int) -> np.ndarray:
    """Return float32 +1 where `y` equals `label`, and -1 elsewhere."""
    return np.where(y == label, np.float32(1), np.float32(-1))


def fit_one_vs_rest(
    fit_binary: Callable[..., FittedModel], data: TrainingData, params: Params, seed: int
) -> list[FittedModel]:
    """Call `fit_binary(X, signs, weights, params, seed)` on `data` for each scored class."""
    return [
        fit_binary(data.X, encode_signed_labels(data.y, label), data.weights, params, seed)
        for label in list_scored_classes(len(data.schema.classes))
    ]

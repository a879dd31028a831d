"""Feature transforms: maps of the encoded columns that change the distance between rows."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np

from smoteopt_ray import kernels
from smoteopt_ray.array_record import ArrayRecord
from smoteopt_ray.models.forest import Forest
from smoteopt_ray.models.network import Network
from smoteopt_ray.models.onnx_graph import Tensor

KNOT_COUNT = 16
MAX_ROTATED_COLUMNS = 128  # a rotation costs the square of this per row, and overfits beyond it
_create_empty = partial(np.zeros, (0, 0), np.float32)


@dataclass(frozen=True, eq=False)
class FeatureTransform(ArrayRecord):
    """An arcsinh or piecewise-linear map of each column, a scaling, then a rotation.

    Each step may be empty. Discrete columns are never rotated, so SMOTE can still copy them.
    """

    STORED_KEYS: ClassVar = {
        "squash": "arcsinh",
        "knots": "knots",
        "scale": "scale",
        "mix": "rotation",
    }

    arcsinh: np.ndarray = field(default_factory=_create_empty)  # median, 1 / spread, output mean
    knots: np.ndarray = field(default_factory=_create_empty)  # ascending values for each column
    scale: np.ndarray = field(default_factory=_create_empty)
    rotation: np.ndarray = field(default_factory=_create_empty)  # padded for `multiply_matrices`

    def apply(self, X: np.ndarray) -> np.ndarray:
        """Return the transformed rows of the float32 matrix `X`."""
        if continuous_count := self.arcsinh.shape[1]:
            median, inverse_spread, mean = self.arcsinh
            mapped = compute_arcsinh((X[:, :continuous_count] - median) * inverse_spread) - mean
            has_discrete = continuous_count < X.shape[1]
            X = np.hstack((mapped, X[:, continuous_count:])) if has_discrete else mapped
        if self.knots.size:
            X, source = np.empty_like(X), X
            kernels.forest.apply_piecewise_linear(source, self.knots, X)
        if self.scale.size:
            X = X * self.scale
        if self.rotation.size:
            X, source = np.empty_like(X), X
            buffer = kernels.compiler.get_scratch_buffer(64 * (len(self.rotation) + 2))
            kernels.network.multiply_matrices(source, self.rotation, X, buffer)
        return X

    def export_onnx(self, X: Tensor, feature_count: int) -> Tensor:
        """Return the ONNX form of `apply(X)`, where `X` has `feature_count` columns."""
        if count := self.arcsinh.shape[1]:
            median, inverse_spread, mean = self.arcsinh
            mapped = ((X.take(range(count)) - median) * inverse_spread).compute_arcsinh() - mean
            discrete = [X.take(range(count, feature_count))] if count < feature_count else []
            X = X.graph.concatenate([mapped, *discrete])
        if self.knots.size:  # a rank is the sum of one ramp for each segment
            lows, widths = self.knots.T[:-1], np.maximum(np.diff(self.knots).T, 1e-30)
            first, *ramps = (
                ((X - low) / width).clip(0, 1) for low, width in zip(lows, widths, strict=True)
            )
            X = sum(ramps, first) / len(lows) - 0.5
        X = X * self.scale if self.scale.size else X
        return X @ self.rotation[:feature_count, :feature_count].T if self.rotation.size else X

    def validate_shapes(self, feature_count: int) -> bool:
        """Whether the arrays suit `feature_count` columns. The kernels check no bounds."""
        return (
            self.rotation.shape in ((0, 0), (-(-feature_count // 4) * 4, feature_count + 2))
            and self.scale.shape in ((0, 0), (1, 1), (1, feature_count))
            and self.knots.shape in ((0, 0), (feature_count, KNOT_COUNT))
            and self.arcsinh.shape[1] <= feature_count
        )

    def multiply_scale(self, factors: np.ndarray | float) -> Self:
        """Return a copy whose column scales are multiplied by `factors`."""
        scale = factors * (self.scale if self.scale.size else np.ones((1, 1)))
        return replace(self, scale=np.asarray(scale, np.float32))

    def add_rotation(self, matrix: np.ndarray, feature_count: int) -> Self:
        """Return a copy that applies `matrix` to the first of `feature_count` columns."""
        rotation = np.eye(-(-feature_count // 4) * 4, feature_count + 2, dtype=np.float32)
        rotation[feature_count:] = 0
        rotation[: len(matrix), : len(matrix)] = matrix.T
        return replace(self, rotation=rotation)


def compute_arcsinh(X: np.ndarray) -> np.ndarray:
    """Return arcsinh(`X`) to about 1e-7. Without AVX-512, NumPy's own is 5 times slower."""
    result = X * X
    result += 1
    np.sqrt(result, out=result)
    result += np.abs(X)
    return np.copysign(np.log(result, out=result), X, out=result)


def fit_arcsinh_transform(X: np.ndarray, continuous_count: int) -> FeatureTransform:
    """Compress the tails of the first `continuous_count` columns of `X`, and standardize them."""
    ordered = np.sort(X[:, :continuous_count], axis=0)
    low, median, high = ordered[[len(X) // 4, len(X) // 2, 3 * len(X) // 4]]
    inverse_spread = 1 / np.maximum((high - low) / 2, np.float32(0.02))
    mapped = compute_arcsinh((ordered - median) * inverse_spread)
    std, scale = mapped.std(axis=0), np.ones(X.shape[1])
    scale[:continuous_count] = np.divide(1, std, out=np.zeros(continuous_count), where=std > 1e-6)
    parameters = np.array([median, inverse_spread, mapped.mean(axis=0)], np.float32)
    return FeatureTransform(parameters).multiply_scale(scale)


def fit_piecewise_linear_transform(forests: list[Forest], feature_count: int) -> FeatureTransform:
    """Make each of `feature_count` columns steepest where `forests` gained most by splitting it."""
    gains = np.concatenate([forest.gains for forest in forests])
    has_gain = gains > 0
    columns = np.concatenate([forest.links[:, 0] for forest in forests])[has_gain]
    splits = np.concatenate([forest.values for forest in forests])[has_gain]
    if not len(splits):
        return FeatureTransform()
    order, totals = (
        np.lexsort((splits, columns)),
        np.bincount(columns, gains[has_gain], feature_count),
    )
    quantiles = np.linspace(0.002, 0.998, KNOT_COUNT)
    targets = (totals.cumsum() - totals)[:, None] + totals[:, None] * quantiles
    indices = np.searchsorted(gains[has_gain][order].cumsum(dtype=float), targets)
    knots = splits[order][np.minimum(indices, len(splits) - 1)]
    return FeatureTransform(knots=knots).multiply_scale(np.sqrt(totals / totals.max()))


def compute_scale_factors(values: np.ndarray, mean: float, power: float) -> np.ndarray:
    """Return (`values` / `mean`) ** `power`, with a floor from which a later step can recover."""
    return (np.maximum(values, 0) / max(mean, 1e-30) + 0.01) ** power


def compute_gradients(network: Network) -> np.ndarray:
    """Return the gradient of the first round of `network` at each centre, up to a common factor."""
    centres, layer = network.centres[0].astype(float), network.layers[0]
    norms = (centres * centres).sum(axis=1)
    squared_distances = np.maximum(norms[:, None] + norms - 2 * centres @ centres.T, 0)
    activations = np.exp(-layer[-2] * squared_distances) * layer[:-3]
    return activations @ centres - activations.sum(axis=1)[:, None] * centres

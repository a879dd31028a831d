"""An additive logistic model: a linear spline for each number, and a weight for each indicator."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from smoteopt_ray import kernels
from smoteopt_ray.array_record import ArrayRecord
from smoteopt_ray.models.family import (
    LOGIT_SCALE,
    ModelFamily,
    Params,
    TrainingData,
    list_scored_classes,
)
from smoteopt_ray.models.onnx_graph import Tensor
from smoteopt_ray.space import Parameter, Real

KNOT_QUANTILES = (0.0, 0.02, 0.15, 0.38, 0.62, 0.85, 0.98, 1.0)
MAX_DEVIATIONS = 5.0  # the splines are constant beyond this many standard deviations
MAX_NEWTON_STEPS, MAX_CG_STEPS = 12, 12
ROW_BATCH_SIZE = 512
MAX_CACHED_ELEMENTS = 1 << 22  # a larger design matrix is built again for each candidate


@dataclass(frozen=True, eq=False)
class AdditiveModel(ArrayRecord):
    """A fitted two-class model whose log-odds are a sum of one spline per encoded column."""

    KIND: ClassVar[str] = "additive"
    STORED_KEYS: ClassVar = {key: key for key in ("knots", "slopes", "bias")}

    knots: np.ndarray  # columns x ascending values
    slopes: np.ndarray  # columns x segments
    bias: float

    def validate_shapes(self, feature_count: int) -> bool:
        """Whether the arrays suit `feature_count` columns. The kernel checks no bounds."""
        shape = feature_count, self.slopes.shape[-1] + 1
        return self.knots.shape == shape and len(self.slopes) == feature_count

    def predict_scores(self, X: np.ndarray) -> np.ndarray:
        """Return the scaled log-odds of each encoded row of `X`."""
        sums = np.full(len(X), self.bias, np.float32)
        kernels.boosted_trees.add_spline_outputs(X, self.knots, self.slopes, sums)
        return sums * np.float32(1 / LOGIT_SCALE)

    def export_onnx(self, X: Tensor) -> Tensor:
        segments = zip(self.knots.T[:-1], self.knots.T[1:], self.slopes.T, strict=True)
        first, *others = (
            (X.clip(low, high) - low) @ slopes[:, None] for low, high, slopes in segments
        )
        return sum(others, first + self.bias) / LOGIT_SCALE


def _create_basis(X: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the knots, a mask of the segments with their own slope, and the design matrix.

    Its columns are 1, each clipped feature, and a ramp from 0 to 1 over each such segment.
    """
    sample = np.sort(X[:: 1 + len(X) // 4096].clip(-MAX_DEVIATIONS, MAX_DEVIATIONS), axis=0)
    knots = np.ascontiguousarray(
        sample[(np.array(KNOT_QUANTILES) * (len(sample) - 1)).astype(int)].T
    )
    widths = np.diff(knots)
    has_ramp = (widths > 1e-3) & ((widths > 1e-3).sum(axis=1) > 1)[:, None]
    columns, low = np.nonzero(has_ramp)[0], knots[:, :-1][has_ramp]
    design = np.ones((len(X), 1 + len(knots) + len(columns)), np.float32)
    for start in range(0, len(X), ROW_BATCH_SIZE):  # bounds the temporary arrays
        rows, output = X[start : start + ROW_BATCH_SIZE], design[start : start + ROW_BATCH_SIZE]
        output[:, 1 : 1 + len(knots)] = rows.clip(knots[:, 0], knots[:, -1]) - knots[:, 0]
        output[:, 1 + len(knots) :] = ((rows[:, columns] - low) / widths[has_ramp]).clip(0, 1)
    return knots, has_ramp, design


def _solve_logistic(
    design: np.ndarray, is_positive: np.ndarray, weights: np.ndarray, penalties: np.ndarray
) -> np.ndarray:
    """Minimize the weighted log loss plus the L2 `penalties`, by truncated Newton steps."""
    coefficients: np.ndarray = np.zeros(design.shape[1], np.float32)
    targets = is_positive.astype(np.float32)
    coefficients[0] = np.log((weights @ targets + 0.5) / (weights @ (1 - targets) + 0.5))
    logits = np.full(len(design), coefficients[0])

    def compute_loss(logits: np.ndarray, values: np.ndarray) -> float:
        softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
        return float(weights @ (softplus - targets * logits) + penalties @ values**2 / 2)

    loss = compute_loss(logits, coefficients)
    for _ in range(MAX_NEWTON_STEPS):
        probabilities = 0.5 + 0.5 * np.tanh(logits / 2)
        curvatures = weights * probabilities * (1 - probabilities)
        residual = (weights * (targets - probabilities)) @ design - penalties * coefficients
        step, direction = np.zeros_like(coefficients), residual
        norm = first_norm = residual @ residual
        for _ in range(MAX_CG_STEPS):  # conjugate gradients on the Hessian
            if norm <= 0.01 * first_norm:
                break
            product = (curvatures * (design @ direction)) @ design + penalties * direction
            rate = norm / (direction @ product)
            step, residual = step + rate * direction, residual - rate * product
            norm, previous_norm = residual @ residual, norm
            direction = residual + norm / previous_norm * direction
        change = design @ step
        for _ in range(20):
            if (trial := compute_loss(logits + change, coefficients + step)) <= loss:
                break
            step, change = step / 2, change / 2
        coefficients, logits, gain, loss = coefficients + step, logits + change, loss - trial, trial
        if gain < 1e-3 * loss:
            break
    return coefficients


def _fit(data: TrainingData, params: Params, seed: int) -> list[AdditiveModel]:
    if (basis := data.cache.get("additive")) is None:
        knots, has_ramp, design = _create_basis(data.X)
        means = np.append(np.float32(0), design[:, 1:].mean(axis=0))  # centering aids convergence
        design -= means
        basis = knots, has_ramp, design, means
        if design.size <= MAX_CACHED_ELEMENTS:
            data.cache["additive"] = basis
    knots, has_ramp, design, means = basis
    penalties = np.full(design.shape[1], params["penalty"], np.float32)
    penalties[0], models = 1e-3, []
    penalties[1 + len(knots) :] *= params["smoothness"]
    for label in list_scored_classes(len(data.schema.classes)):
        coefficients = _solve_logistic(design, data.y == label, data.weights, penalties)
        linear, ramps = np.split(coefficients[1:], [len(knots)])
        slopes = np.repeat(linear[:, None], has_ramp.shape[1], axis=1)
        slopes[has_ramp] += ramps / np.diff(knots)[has_ramp]
        models.append(AdditiveModel(knots, slopes, float(coefficients[0] - coefficients @ means)))
    return models


def _get_search_space(class_counts: np.ndarray) -> dict[str, Parameter]:
    return {"penalty": Real(0.1, 100.0, log=True), "smoothness": Real(0.1, 10.0, log=True)}


ADDITIVE_FAMILY = ModelFamily(
    _fit,
    AdditiveModel,
    "encoded",
    _get_search_space,
    limits=dict.fromkeys(("penalty", "smoothness"), Real(1e-4, 1e5, log=True)),
    baseline_params={"penalty": 5.0, "smoothness": 1.0},
    uses_sampler=False,
    estimate_cost=lambda params: 0.4,
)

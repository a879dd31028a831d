"""A small multilayer perceptron."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from smoteopt_ray import kernels
from smoteopt_ray.array_record import ArrayRecord
from smoteopt_ray.models.family import LOGIT_SCALE, ModelFamily, Params, fit_one_vs_rest
from smoteopt_ray.models.network import KERNEL_LIMITS
from smoteopt_ray.models.onnx_graph import Tensor
from smoteopt_ray.models.transforms import compute_arcsinh
from smoteopt_ray.space import Integer, Parameter, Real

LEARNING_RATE = 0.01
MIN_STEPS, MAX_STEPS = 150, 20_000


@dataclass(frozen=True, eq=False)
class Perceptron(ArrayRecord):
    """A fitted two-class perceptron, in the layout of `kernels.perceptron`."""

    KIND: ClassVar[str] = "perceptron"
    STORED_KEYS: ClassVar = {"parameters": "parameters"}

    parameters: np.ndarray

    def validate_shapes(self, feature_count: int) -> bool:
        """Whether the parameters suit `feature_count` columns. The kernel checks no bounds."""
        kernel = kernels.perceptron
        return self.parameters.shape == (feature_count + kernel.OUTPUT_BIAS + 1, kernel.WIDTH)

    def predict_scores(self, X: np.ndarray) -> np.ndarray:
        """Return the scaled log-odds of each row of `X`."""
        logits, parameters = np.empty(len(X), np.float32), self.parameters.copy()
        inputs = compute_arcsinh(X)
        kernels.perceptron.predict_logits(inputs, parameters, _create_workspace(), logits)
        return logits / np.float32(LOGIT_SCALE)

    def export_onnx(self, X: Tensor) -> Tensor:
        kernel = kernels.perceptron
        first, upper = np.split(self.parameters, [-kernel.OUTPUT_BIAS - 1])
        units = (X.compute_arcsinh() @ first + upper[kernel.FIRST_BIAS]).apply("Max", 0)
        units = (units @ upper[: kernel.WIDTH] + upper[kernel.SECOND_BIAS]).apply("Max", 0)
        return (units @ upper[kernel.OUTPUT_WEIGHTS, :, None] + upper[-1, 0]) / LOGIT_SCALE


def _create_workspace() -> np.ndarray:
    shape = kernels.perceptron.WORKSPACE_ROWS, kernels.perceptron.WIDTH
    size = shape[0] * shape[1]
    return kernels.compiler.get_scratch_buffer(size)[:size].reshape(shape)


def _fit_perceptron(
    X: np.ndarray, signs: np.ndarray, weights: np.ndarray, params: Params, seed: int
) -> Perceptron:
    kernel, rng, (row_count, width) = kernels.perceptron, np.random.default_rng(seed), X.shape
    targets = (signs > 0).astype(np.float32)
    state = np.zeros((4, width + kernel.OUTPUT_BIAS + 1, kernel.WIDTH), np.float32)
    first, upper = state[0, :width], state[0, width:]
    first[:] = rng.normal(0, width**-0.5, first.shape)
    upper[: kernel.WIDTH] = rng.normal(0, kernel.WIDTH**-0.5, (kernel.WIDTH, kernel.WIDTH))
    upper[kernel.OUTPUT_WEIGHTS] = rng.normal(0, 0.3 * kernel.WIDTH**-0.5, kernel.WIDTH)
    upper[-1, 0] = np.log((weights @ targets + 0.5) / (weights @ (1 - targets) + 0.5))
    # The square root of a row's weight decides how often it is drawn, and also scales its loss.
    roots, size = np.sqrt(weights), kernel.BATCH_SIZE
    step_count = min(max(params["epochs"] * row_count // size, MIN_STEPS), MAX_STEPS)
    quotas, draw_count = roots.cumsum(dtype=float), step_count * size
    draws = quotas.searchsorted((np.arange(draw_count) + 0.5) * (quotas[-1] / draw_count))
    inputs = compute_arcsinh(X), targets, roots, rng.permutation(draws).reshape(-1, size)
    buffers = _create_workspace(), np.empty((size, width), np.float32), np.empty(size, np.float32)
    kernel.fit_parameters(*inputs, LEARNING_RATE, params["weight_decay"], state, *buffers)
    return Perceptron(state[0].copy())


def _get_search_space(class_counts: np.ndarray) -> dict[str, Parameter]:
    return {
        "distance": KERNEL_LIMITS["distance"],
        "epochs": Integer(10, 45, log=True),
        "weight_decay": Real(0.15, 1.5, log=True),
    }


PERCEPTRON_FAMILY = ModelFamily(
    partial(fit_one_vs_rest, _fit_perceptron),
    Perceptron,
    "transformed",
    _get_search_space,
    limits={
        "distance": KERNEL_LIMITS["distance"],
        "epochs": Integer(1, 1_000),
        "weight_decay": Real(1e-4, 10.0, log=True),
    },
    baseline_params={"distance": "plain", "epochs": 20, "weight_decay": 0.5},
    uses_sampler=False,
    estimate_cost=lambda params: 0.5 + params["epochs"] / 12,
)

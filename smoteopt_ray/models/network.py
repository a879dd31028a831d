"""AdaRBFNN: AdaBoost over RBF networks, in the paper's form and with a margin loss."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Self

import numpy as np

from smoteopt_ray import kernels
from smoteopt_ray.array_record import ArrayRecord
from smoteopt_ray.models.distances import DISTANCES
from smoteopt_ray.models.family import ModelFamily, Params, fit_one_vs_rest
from smoteopt_ray.models.onnx_graph import Tensor
from smoteopt_ray.space import Categorical, Integer, Parameter, Real

PAPER_RIDGE = 1e-5  # per unit of row weight: the least that float32 solves reliably
MARGIN_LEARNING_RATE = 0.2
KERNEL_LIMITS: dict[str, Parameter] = {
    "gamma": Real(1e-4, 1e3, log=True),
    "C": Real(1e-4, 1e5, log=True),
    "distance": Categorical(tuple(DISTANCES)),
}
_SIZE_LIMITS: dict[str, Parameter] = {"rounds": Integer(1, 1_000), "centres": Integer(1, 2_048)}

type Pools = Sequence[tuple[np.ndarray, float]]  # (row indices, fraction of the centres)


@dataclass(frozen=True)
class NetworkSettings:
    """Hyperparameters of one network. The defaults are the paper's."""

    rounds: int = 10
    centres: int = 20
    width: float = 1.0  # times Eq. 4's sigma
    gamma: float = 0.0  # if not 0, units are exp(-gamma * distance^2) and `width` is unused
    C: float | None = None  # if given, the loss is C * squared hinge + w'K(centres)w
    learning_rate: float = 1.0  # how far a round's errors move the row weights


@dataclass(frozen=True, eq=False)
class Network(ArrayRecord):
    """A fitted two-class AdaRBFNN."""

    KIND: ClassVar[str] = "network"
    STORED_KEYS: ClassVar = {"centres": "centres", "layers": "layers", "margin": "uses_margin"}

    centres: np.ndarray  # rounds x units x features
    layers: np.ndarray  # rounds x (unit weights, bias, gamma, vote)
    uses_margin: bool  # whether rounds vote with their outputs instead of their signs

    @classmethod
    def create_constant(cls, score: float, feature_count: int) -> Self:
        """Return a network that gives `score` to every row of `feature_count` columns."""
        layer = np.array([[0, score, 1, 1]], np.float32)
        return cls(np.zeros((1, 1, feature_count), np.float32), layer, uses_margin=True)

    def validate_shapes(self, feature_count: int) -> bool:
        """Whether the arrays suit `feature_count` columns. The kernels check no bounds."""
        rounds, units, columns = self.centres.shape
        return rounds > 0 and columns == feature_count and self.layers.shape == (rounds, units + 3)

    def predict_scores(self, X: np.ndarray) -> np.ndarray:
        """Return a score for each row of `X`, above 0 for the positive class."""
        scores, status = np.empty(len(X), np.float32), 0
        arguments = X, self.centres, self.layers, self.uses_margin, scores
        get_buffer = kernels.compiler.get_scratch_buffer
        # A negative status is the buffer size that the kernel needs.
        while status := kernels.network.predict_network(*arguments, get_buffer(-status)):
            pass
        return scores

    def export_onnx(self, X: Tensor) -> Tensor:
        norms, limit, votes = (X * X).sum_columns(), kernels.network.VOTE_LIMIT, []
        for centres, layer in zip(
            self.centres.astype(float), self.layers.astype(float), strict=True
        ):
            weights, (bias, gamma, vote) = layer[:-3, None], layer[-3:]
            distances = X @ (-2 * centres.T) + norms + (centres**2).sum(axis=1)
            output = (distances * -gamma).apply("Exp") @ weights + bias
            output = output.clip(-limit, limit) if self.uses_margin else (output > 0).select(1, -1)
            votes.append(output * (vote / self.layers[:, -1].sum(dtype=float)))
        return sum(votes[1:], votes[0])


def create_balanced_pools(signs: np.ndarray) -> Pools:
    """Return pools that draw half of the centres from each side of `signs`."""
    is_positive = signs > 0
    return [(is_positive.nonzero()[0], 0.5), ((~is_positive).nonzero()[0], 0.5)]


def _allocate_centres(pools: Pools, unit_count: int) -> np.ndarray:
    """Return each pool's (start, end, centre count). Other pools make up for a small one."""
    counts = [min(len(rows), int(fraction * unit_count)) for rows, fraction in pools]
    quotas, start = [], 0
    for index, (rows, _) in enumerate(pools):
        counts[index] = min(len(rows), counts[index] + unit_count - sum(counts))
        quotas.append((start, start + len(rows), counts[index]))
        start += len(rows)
    return np.array(quotas, np.int64)


def fit_network(
    X: np.ndarray,
    signs: np.ndarray,
    weights: np.ndarray,
    settings: NetworkSettings,
    seed: int,
    pools: Pools | None = None,
) -> Network:
    """Fit a two-class network.

    Parameters
    ----------
    X, signs, weights : float32 rows, their labels as +1 or -1, and their weights.
    settings, seed : the hyperparameters, and the seed from which centres are drawn.
    pools : a partition of the rows that centres come from; by default all rows alike.
    """
    unit_count, pools = min(settings.centres, len(X)), pools or [(np.arange(len(X)), 1.0)]
    order = np.concatenate([rows for rows, _ in pools])
    centres = np.empty((settings.rounds, unit_count, X.shape[1]), np.float32)
    layers = np.empty((settings.rounds, unit_count + 3), np.float32)
    uses_margin = settings.C is not None
    ridge = 1 / settings.C if settings.C else PAPER_RIDGE * float(weights.sum())
    inputs = X, signs, weights, order, _allocate_centres(pools, unit_count)
    scalars = float(settings.gamma), float(settings.width), ridge, settings.learning_rate
    fit = partial(kernels.network.fit_boosted_network, *inputs, *scalars, uses_margin, seed)
    round_count = 0  # a negative result is the buffer size that the kernel needs
    while (
        round_count := fit(centres, layers, kernels.compiler.get_scratch_buffer(-round_count))
    ) < 0:
        pass
    if not round_count:  # no round beat chance: predict the weighted majority
        return Network.create_constant(1.0 if (signs * weights).sum() > 0 else -1.0, X.shape[1])
    return Network(centres[:round_count], layers[:round_count], uses_margin)


def _fit_paper_network(
    X: np.ndarray, signs: np.ndarray, weights: np.ndarray, params: Params, seed: int
) -> Network:
    return fit_network(X, signs, weights, NetworkSettings(**params), seed)


def _fit_margin_network(
    X: np.ndarray, signs: np.ndarray, weights: np.ndarray, params: Params, seed: int
) -> Network:
    values = {name: params[name] for name in ("rounds", "centres", "gamma", "C")}
    settings = NetworkSettings(**values, learning_rate=MARGIN_LEARNING_RATE)
    return fit_network(X, signs, weights, settings, seed, create_balanced_pools(signs))


def get_network_space(class_counts: np.ndarray) -> dict[str, Parameter]:
    """Return the margin network's default ranges for classes of the sizes `class_counts`."""
    return {
        "distance": KERNEL_LIMITS["distance"],
        "centres": Integer(48, 94 if class_counts.sum() < 1_000 else 158, log=True),
        "rounds": Integer(1, 3),
        "gamma": Real(0.05, 4.0, log=True),
        "C": Real(1.0, 400.0, log=True),
    }


PAPER_NETWORK_FAMILY = ModelFamily(
    partial(fit_one_vs_rest, _fit_paper_network),
    Network,
    limits={**_SIZE_LIMITS, "width": Real(1e-3, 1e3, log=True)},
)
NETWORK_FAMILY = ModelFamily(
    partial(fit_one_vs_rest, _fit_margin_network),
    Network,
    "transformed",
    get_network_space,
    limits=_SIZE_LIMITS | KERNEL_LIMITS,
    baseline_params={"distance": "plain", "centres": 126, "rounds": 1, "gamma": 0.5, "C": 10.0},
    estimate_cost=lambda params: params["rounds"] * (0.5 + (params["centres"] / 240) ** 2),
)

"""Extremely randomized trees as plain arrays."""

import sys
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from smoteopt_ray import kernels
from smoteopt_ray.array_record import ArrayRecord
from smoteopt_ray.models.family import LOGIT_SCALE, ModelFamily, Params, fit_one_vs_rest
from smoteopt_ray.models.onnx_graph import Tensor
from smoteopt_ray.models.tree_nodes import TreeNodes
from smoteopt_ray.space import Parameter, Real

ROW_BATCH_SIZE = 1_024
MAX_DRAWS, MAX_SCORED_ROWS = 32, 256  # in the family's nodes; more cost time and gain nothing
VOTE_SMOOTHING = 0.02  # bounds the log-odds of a unanimous vote


@dataclass(frozen=True, eq=False)
class Forest(ArrayRecord):
    """A fitted two-class forest."""

    KIND: ClassVar[str] = "forest"
    STORED_KEYS: ClassVar = {key: key for key in ("roots", "links", "values", "gains")}

    roots: np.ndarray  # the index of each tree's first node
    links: np.ndarray  # per node: its column or -1, and its left child's offset from the root
    values: np.ndarray  # per node: its split value, or a leaf's positive fraction
    gains: np.ndarray  # per node: the impurity decrease

    def validate_shapes(self, feature_count: int) -> bool:
        """Whether every path ends in a leaf and reads only `feature_count` columns."""
        sizes = np.diff(self.roots, append=len(self.values))
        if self.roots[0] or sizes.min() < 1 or self.links.shape != (len(self.values), 2):
            return False
        column, child = self.links.T
        offset = np.arange(len(column)) - np.repeat(self.roots, sizes)
        is_split = (column >= 0) & (column < feature_count) & (child > offset)
        is_split &= child < np.repeat(sizes, sizes) - 1
        return bool(((column == kernels.forest.LEAF) | is_split).all())

    def predict_scores(self, X: np.ndarray) -> np.ndarray:
        """Return the vote on each row of `X`, scaled to a network's margin: 40% maps to 0."""
        return self.compute_votes(X) * 3 - np.float32(1.2)

    def compute_votes(self, X: np.ndarray) -> np.ndarray:
        """Return the mean positive fraction of the leaves that each row of `X` reaches."""
        sums, workspace = np.zeros(len(X), np.float32), np.empty((2, ROW_BATCH_SIZE), np.uint32)
        kernels.forest.add_leaf_values(X, self.roots, self.links, self.values, workspace, sums)
        return sums / len(self.roots)

    def export_onnx(self, X: Tensor) -> Tensor:
        return self.export_votes(X) * 3 - 1.2

    def export_votes(self, X: Tensor) -> Tensor:
        """Return the ONNX form of `compute_votes(X)`."""
        is_split, values = self.links[:, 0] != kernels.forest.LEAF, self.values.astype(float)
        indices = np.where(is_split, is_split.cumsum() - 1, -(~is_split).cumsum())
        starts = np.repeat(self.roots, np.diff(self.roots, append=len(values)))
        left = (starts + self.links[:, 1])[is_split]
        nodes = np.zeros((len(left), 5), int)
        nodes[:, :3] = np.column_stack((self.links[is_split, 0], indices[left], indices[left + 1]))
        trees = TreeNodes(nodes, values[is_split], values[~is_split], indices[self.roots])
        return trees.export_onnx(X) / len(self.roots)


class LogOddsForest(Forest):
    """A forest whose scores are scaled log-odds, which a stack can add to other families'."""

    KIND: ClassVar[str] = "log-odds-forest"

    def predict_scores(self, X: np.ndarray) -> np.ndarray:
        votes = self.compute_votes(X)
        return np.log((votes + VOTE_SMOOTHING) / (1 - votes + VOTE_SMOOTHING)) / LOGIT_SCALE

    def export_onnx(self, X: Tensor) -> Tensor:
        votes = self.export_votes(X)
        odds = (votes + VOTE_SMOOTHING) / (votes * -1 + (1 + VOTE_SMOOTHING))
        return odds.apply("Log") / LOGIT_SCALE


def fit_forest(
    X: np.ndarray, signs: np.ndarray, weights: np.ndarray, params: Params, seed: int
) -> Forest:
    """Fit a two-class forest.

    Parameters
    ----------
    X, signs, weights : float32 rows, their labels as +1 or -1, and their weights.
    params : `tries`, the splits tried at a node as a multiple of the square root of the column
        count; and optionally `tree_count`, `max_draws` and `max_rows`, as in `build_tree`.
    seed : the seed of the random splits.
    """
    rows = np.argsort(-signs, kind="stable").astype(np.int32)
    tries = max(1, round(params["tries"] * X.shape[1] ** 0.5))
    limits = params.get("max_draws", sys.maxsize), params.get("max_rows", len(X))
    sizes = int((signs > 0).sum()), tries, *limits
    build_tree = partial(
        kernels.forest.build_tree, np.ascontiguousarray(X.T), weights, rows, *sizes
    )
    links, values = np.empty((2 * len(X), 2), np.int32), np.empty(2 * len(X), np.float32)
    gains, spans, trees = np.empty_like(values), np.empty((2 * len(X), 4), np.int32), []
    for index in range(params.get("tree_count", 64)):
        size = build_tree(seed + (index << 32), links, values, gains, spans)
        trees.append((links[:size].copy(), values[:size].copy(), gains[:size].copy()))
    roots = np.cumsum([0, *(len(nodes) for nodes, *_ in trees[:-1])])
    return Forest(roots, *map(np.concatenate, zip(*trees, strict=True)))


def _fit_log_odds_forest(
    X: np.ndarray, signs: np.ndarray, weights: np.ndarray, params: Params, seed: int
) -> LogOddsForest:
    params = {**params, "max_draws": MAX_DRAWS, "max_rows": MAX_SCORED_ROWS}
    return LogOddsForest(**vars(fit_forest(X, signs, weights, params, seed)))


def _get_search_space(class_counts: np.ndarray) -> dict[str, Parameter]:
    return {"tries": Real(1.0, 4.0, log=True)}


FOREST_FAMILY = ModelFamily(
    partial(fit_one_vs_rest, _fit_log_odds_forest),
    LogOddsForest,
    "encoded",
    _get_search_space,
    limits={"tries": Real(0.1, 100, log=True)},
    baseline_params={"tries": 2.0},
    uses_sampler=False,
    estimate_cost=lambda params: 2.4 * params["tries"] ** 0.5,
)

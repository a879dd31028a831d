"""Trees as linked nodes: the form in which they are explained and exported."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from smoteopt_ray import kernels
from smoteopt_ray.models.onnx_graph import Tensor

_BRANCH_LEQ, _BRANCH_MEMBER = 0, 6  # ONNX's node modes


class TreeNodes(NamedTuple):
    """A sum of trees. A negative child or root n is the leaf ~n.

    `nodes` has each split's column, left and right child, whether a missing cell goes right, and
    the bit mask of the category codes that go left, which is 0 if `thresholds` decides.
    """

    nodes: np.ndarray
    thresholds: np.ndarray  # the largest value that goes left
    leaf_values: np.ndarray
    roots: np.ndarray

    def compute_contributions(
        self, X: np.ndarray, background: np.ndarray, players: np.ndarray
    ) -> np.ndarray:
        """Return the Shapley values of the rows `X` against `background`.

        `players` gives the output column of each column of `X`.
        """
        kernel, size = kernels.tree_shapley, kernels.tree_shapley.BLOCK_SIZE
        arguments = *self, players, _get_coefficients(kernel.MAX_DEPTH), *kernel.create_workspace()
        blocks, background_blocks = _transpose_blocks(X, size), _transpose_blocks(background, size)
        sums = np.zeros((len(blocks), players.max() + 1, size))
        for block, block_sums in zip(blocks, sums, strict=True):
            for index, background_block in enumerate(background_blocks):
                count = min(size, len(background) - index * size)
                kernel.add_tree_contributions(
                    block, background_block, count, *arguments, block_sums
                )
        return sums.transpose(0, 2, 1).reshape(-1, sums.shape[1])[: len(X)] / len(background)

    def export_onnx(self, X: Tensor) -> Tensor:
        """Return the sum of the trees' outputs for the rows `X`."""
        constant = self.leaf_values[~self.roots[self.roots < 0]].sum()
        if not len(self.nodes):
            return X.take([0]).apply("IsNaN").cast(float) * 0 + constant
        columns, left, right, missing_goes_right, masks = self.nodes.T
        members = [
            code
            for mask in masks[masks > 0].tolist()
            for code in (*(bit for bit in range(mask.bit_length()) if mask >> bit & 1), np.nan)
        ]
        lists = {
            "tree_roots": self.roots[self.roots >= 0],
            "nodes_featureids": columns,
            "nodes_missing_value_tracks_true": 1 - missing_goes_right,
            "nodes_trueleafs": (left < 0).astype(int),
            "nodes_truenodeids": np.maximum(left, ~left),
            "nodes_falseleafs": (right < 0).astype(int),
            "nodes_falsenodeids": np.maximum(right, ~right),
            "leaf_targetids": np.zeros(len(self.leaf_values), int),
        }
        return constant + X.apply(
            "TreeEnsemble",
            domain="ai.onnx.ml",
            n_targets=1,
            nodes_modes=np.where(masks, _BRANCH_MEMBER, _BRANCH_LEQ).astype(np.uint8),
            nodes_splits=self.thresholds,
            leaf_weights=self.leaf_values,
            **{name: values.tolist() for name, values in lists.items()},
            **({"membership_values": np.array(members, float)} if members else {}),
        )


def concatenate_trees(pairs: Sequence[tuple[TreeNodes, float]]) -> TreeNodes:
    """Return the sum of the (trees, factor) `pairs`."""
    parts, node_count, leaf_count = [], 0, 0
    for trees, factor in pairs:
        nodes, roots = trees.nodes.copy(), trees.roots.copy()
        for links in (nodes[:, 1:3], roots):
            links += np.where(links < 0, -leaf_count, node_count)
        parts.append((nodes, trees.thresholds, factor * trees.leaf_values, roots))
        node_count, leaf_count = node_count + len(nodes), leaf_count + len(trees.leaf_values)
    return TreeNodes(*map(np.concatenate, zip(*parts, strict=True)))


def _transpose_blocks(X: np.ndarray, size: int) -> np.ndarray:
    """Return `X` as blocks x columns x `size` rows. The last block is padded with zeros."""
    padded = np.pad(X, ((0, -len(X) % size), (0, 0)))
    return padded.reshape(-1, size, X.shape[1]).transpose(0, 2, 1).copy()


@cache
def _get_coefficients(count: int) -> np.ndarray:
    """Return a! b! / (a + b + 1)! at [a + 1, b + 1], for a and b below `count`, and else 0."""
    log_factorials, sizes = np.log(np.arange(2 * count).clip(1)).cumsum(), np.arange(count)
    numerators = log_factorials[sizes, None] + log_factorials[sizes]
    return np.pad(np.exp(numerators - log_factorials[sizes[:, None] + sizes + 1]), (1, 0))

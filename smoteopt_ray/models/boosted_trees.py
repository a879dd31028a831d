"""Gradient-boosted trees: trained by LightGBM, stored and evaluated as plain arrays."""

import threading
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar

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
from smoteopt_ray.models.lightgbm_api import BinnedRows, Booster
from smoteopt_ray.models.onnx_graph import Tensor
from smoteopt_ray.models.tree_nodes import TreeNodes
from smoteopt_ray.space import Categorical, Integer, Parameter, Real

MAX_ROUNDS = 1_000
MAX_LEAVES = 256  # the kernel holds leaf indices and bins in bytes
EARLY_STOPPING_ROUNDS = 20
MIN_SCREENED_COLUMNS = 128
_DATASET_PARAMS = {"max_bin": 127, "feature_pre_filter": False, "num_threads": 1, "verbosity": -1}
_FIXED_PARAMS = {
    "objective": "binary",
    "metric": "binary_logloss",
    "deterministic": True,
    "force_col_wise": True,
}


@dataclass(frozen=True, eq=False)
class BoostedTrees(ArrayRecord):
    """Fitted two-class trees, in the layout of `kernels.boosted_trees.add_tree_outputs`."""

    KIND: ClassVar[str] = "boosted-trees"
    STORED_KEYS: ClassVar = {
        key: key for key in ("edges", "edge_offsets", "splits", "tree_offsets", "leaf_values")
    }

    edges: np.ndarray
    edge_offsets: np.ndarray
    splits: np.ndarray
    tree_offsets: np.ndarray
    leaf_values: np.ndarray

    @property
    def tree_count(self) -> int:
        return len(self.tree_offsets) - 1

    def validate_shapes(self, feature_count: int) -> bool:
        """Whether the arrays suit `feature_count` columns. The kernel checks no bounds."""
        return bool(
            _is_partition(self.edge_offsets, len(self.edges))
            and _is_partition(self.tree_offsets, len(self.splits))
            and len(self.edge_offsets) == feature_count + 1
            and self.splits.shape == (len(self.leaf_values) - self.tree_count, 4)
            and np.isin(self.splits[:, 0], np.flatnonzero(np.diff(self.edge_offsets))).all()
        )

    def predict_scores(self, X: np.ndarray) -> np.ndarray:
        """Return the scaled log-odds of each raw row of `X`."""
        kernel, sums = kernels.boosted_trees, np.zeros(len(X), np.float32)
        bins = np.empty((X.shape[1] + 1, min(len(X), kernel.ROW_BATCH_SIZE)), np.uint8)
        trees = self.edges, self.edge_offsets, self.splits, self.tree_offsets, self.leaf_values
        kernel.add_tree_outputs(np.ascontiguousarray(X), *trees, bins, sums)
        return sums

    def to_nodes(self) -> TreeNodes:
        """Return the same trees as linked nodes."""
        kernel, (columns, leaves, conditions, types) = kernels.boosted_trees, self.splits.T
        children, roots, leaf_list = [], [], leaves.tolist()
        for tree, (start, end) in enumerate(pairwise(self.tree_offsets.tolist())):
            # Backward, so that each leaf's entry is the next node that its rows reach.
            successors, links = [~(start + tree + leaf) for leaf in range(end - start + 1)], []
            for node in reversed(range(start, end)):
                links.append((successors[leaf_list[node]], successors[node - start + 1]))
                successors[leaf_list[node]] = node
            children += reversed(links)
            roots.append(successors[0])
        is_categorical, goes_right = types == kernel.CATEGORICAL, types != kernel.MISSING_GOES_LEFT
        thresholds = self.edges[
            self.edge_offsets[columns] + np.where(is_categorical, 0, conditions - 1)
        ]
        masks = np.where(is_categorical, conditions >> 2, 0)
        nodes = np.column_stack(
            (columns, np.array(children, int).reshape(-1, 2), goes_right, masks)
        )
        return TreeNodes(nodes, thresholds, self.leaf_values.astype(float), np.array(roots))

    def export_onnx(self, X: Tensor) -> Tensor:
        return self.to_nodes().export_onnx(X)


def _is_partition(offsets: np.ndarray, size: int) -> bool:
    return offsets[0] == 0 and offsets[-1] == size and bool((np.diff(offsets) >= 0).all())


def parse_model_text(text: str) -> BoostedTrees:
    """Convert the `text` of a LightGBM model of at most `MAX_LEAVES` leaves a tree."""
    kernel = kernels.boosted_trees
    header, *blocks = text.partition("end of trees")[0].split("\nTree=")
    trees = [dict(line.split("=", 1) for line in b.splitlines()[1:] if "=" in line) for b in blocks]
    feature_count = int(header.partition("max_feature_idx=")[2].split()[0]) + 1

    def concatenate(key: str, dtype: type = int) -> np.ndarray:
        return np.array(" ".join(tree.get(key, "") for tree in trees).split(), dtype)

    split_counts = concatenate("num_leaves") - 1
    tree_offsets = np.append(0, split_counts.cumsum())
    # A left child keeps its parent's leaf index, so a split divides its leftmost leaf.
    children, starts = concatenate("left_child"), np.repeat(tree_offsets[:-1], split_counts)
    leaves = children.copy()
    while (is_inner := leaves >= 0).any():
        leaves[is_inner] = children[(starts + leaves)[is_inner]]
    # Bit 0 marks a categorical split and bit 1 "missing goes left". Bits 2 and 3 are 0 if training
    # saw no missing cell, which then counts as zero.
    flags, thresholds = concatenate("decision_type"), concatenate("threshold", float)
    columns, is_categorical = concatenate("split_feature"), flags & 1 == 1
    missing_goes_left = np.where(flags >> 2, flags & 2 > 0, thresholds >= 0)
    types = np.where(missing_goes_left, kernel.MISSING_GOES_LEFT, kernel.MISSING_GOES_RIGHT)
    types[is_categorical] = kernel.CATEGORICAL
    # Complex numbers sort by their real part, the column, and then by the threshold.
    keys = np.column_stack((columns, thresholds)).view(complex)[:, 0]
    code_edges = 1j * (np.arange(kernel.MAX_CATEGORY_CODE + 2) - 0.5)  # code c is in bin c + 2
    code_keys = np.unique(columns[is_categorical])[:, None] + code_edges
    edges = np.unique(np.append(keys[~is_categorical], code_keys))
    edge_offsets = edges.real.searchsorted(np.arange(feature_count + 1))
    conditions = edges.searchsorted(keys) - edge_offsets[columns] + 1
    conditions[is_categorical] = concatenate("cat_threshold") << 2
    return BoostedTrees(
        edges.imag.copy(),
        edge_offsets.astype(np.int32),
        np.column_stack((columns, ~leaves, conditions, types)).astype(np.int32),
        tree_offsets.astype(np.int32),
        (concatenate("leaf_value", float) / LOGIT_SCALE).astype(np.float32),
    )


def _screen_columns(data: TrainingData, label: int, categorical: list[int]) -> np.ndarray:
    """Return `data.X` with only as many non-constant columns as rows: those that split best.

    Scanning the bins of the others would take most of the time. `categorical` columns all stay.
    """
    X, kept_count = data.X, max(len(data.X), MIN_SCREENED_COLUMNS)
    if X.shape[1] <= kept_count:
        return X
    order, weights = X.argsort(axis=0, kind="stable"), data.weights.astype(float)
    residuals = weights * ((data.y == label) - np.average(data.y == label, weights=weights))
    left_weights, ordered = weights[order[:-1]].cumsum(axis=0), np.take_along_axis(X, order, 0)
    gains = residuals[order[:-1]].cumsum(axis=0) ** 2
    gains /= left_weights * (weights.sum() - left_weights) + 1e-30
    is_split = (ordered[:-1] != ordered[1:]) & ~np.isnan(ordered[:-1])  # missing cells sort last
    best_gains = (gains * is_split).max(axis=0, initial=0)
    is_kept = (-best_gains).argsort(kind="stable").argsort() < kept_count
    is_kept[categorical] = True
    return np.where(is_kept, X, 0)


def _create_booster(data: TrainingData, label: int, params: dict[str, Any]) -> Booster:
    # Candidates on other threads share the fold's binned rows.
    with data.cache.setdefault("lightgbm lock", threading.Lock()):
        if (key := ("lightgbm", label)) not in data.cache:
            categorical = [
                index
                for index, feature in enumerate(data.schema.features)
                if 2 < len(feature.categories) <= kernels.boosted_trees.MAX_CATEGORY_CODE + 1
            ]
            options = _DATASET_PARAMS | {"categorical_feature": ",".join(map(str, categorical))}
            X = _screen_columns(data, label, categorical)
            rows, validation = BinnedRows(X, data.y == label, data.weights, options), None
            if data.validation:
                X, y, weights = data.validation
                validation = BinnedRows(X, y == label, weights, options, rows)
            data.cache[key] = rows, validation
        rows, validation = data.cache[key]
        return Booster(rows, validation, _DATASET_PARAMS | params)


def _fit_binary(data: TrainingData, label: int, params: Params, seed: int) -> BoostedTrees:
    booster = _create_booster(
        data,
        label,
        _FIXED_PARAMS
        | {
            "learning_rate": params["learning_rate"],
            "num_leaves": params["leaves"],
            "min_data_in_leaf": params["leaf_rows"],
            "feature_fraction": params["column_fraction"],
            "lambda_l2": params["l2"],
            "extra_trees": params["splits"] == "random",
            "seed": seed % 2**31,
        },
    )
    best_loss, best_round = np.inf, 0
    for index in range(MAX_ROUNDS if data.validation else params.get("tree_count", 100)):
        booster.add_tree()
        loss = booster.compute_validation_loss() if data.validation else -index
        if loss < best_loss:
            best_loss, best_round = loss, index
        elif index - best_round >= EARLY_STOPPING_ROUNDS:
            break
    return parse_model_text(booster.format_model(best_round + 1))


def _fit(data: TrainingData, params: Params, seed: int) -> list[BoostedTrees]:
    labels = list_scored_classes(len(data.schema.classes))
    return [_fit_binary(data, label, params, seed) for label in labels]


def _get_refit_params(models: list[BoostedTrees]) -> Params:
    return {"tree_count": max(model.tree_count for model in models)}


def _get_search_space(class_counts: np.ndarray) -> dict[str, Parameter]:
    return {
        "learning_rate": Real(0.07, 0.15, log=True),
        "leaves": Integer(4, 96, log=True),
        "leaf_rows": Integer(2, 40, log=True),
        "column_fraction": Real(0.25, 1.0),
        "l2": Real(0.1, 20.0, log=True),
        "splits": Categorical(("best", "random")),
    }


BOOSTED_TREES_FAMILY = ModelFamily(
    _fit,
    BoostedTrees,
    "raw",
    _get_search_space,
    limits={
        "learning_rate": Real(1e-3, 1.0, log=True),
        "leaves": Integer(2, MAX_LEAVES),
        "leaf_rows": Integer(1, 10_000),
        "column_fraction": Real(0.01, 1.0),
        "l2": Real(1e-4, 1e4, log=True),
        "splits": Categorical(("best", "random")),
    },
    baseline_params={
        "learning_rate": 0.1,
        "leaves": 31,
        "leaf_rows": 20,
        "column_fraction": 1.0,
        "l2": 1e-4,
        "splits": "best",
    },
    baseline_name="boosted trees",
    uses_sampler=False,
    get_refit_params=_get_refit_params,
    estimate_cost=lambda params: 4 * (0.1 / params["learning_rate"]) ** 0.7,
)

"""Shapley values of a model's log-odds, against background rows.

A column that is absent from a coalition takes a background row's cell. Boosted trees of two classes
are computed exactly, and the rest from seeded orders of the columns. Each background row has orders
of its own, each also reversed, which is exact for main effects and interactions of two columns.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from smoteopt_ray.models.boosted_trees import BoostedTrees
from smoteopt_ray.models.ensemble import Model
from smoteopt_ray.models.tree_nodes import concatenate_trees
from smoteopt_ray.seeds import create_rng
from smoteopt_ray.thread_limits import limit_blas_threads

BACKGROUND_CELLS, BACKGROUND_ROWS = 4_096, (8, 32)  # wider tables have fewer rows, in this range
BATCH_CELLS = 1 << 19

type Predictor = Callable[[np.ndarray], np.ndarray]


def choose_background(shape: tuple[int, int], score_rows: Predictor | None = None) -> np.ndarray:
    """Return indices into a table of `shape`; with `score_rows`, evenly spaced by their score."""
    size = min(shape[0], int(np.clip(BACKGROUND_CELLS // shape[1], *BACKGROUND_ROWS)))
    rows = create_rng(0, "background").choice(shape[0], min(shape[0], 8 * size), replace=False)
    rows = rows[np.argsort(score_rows(rows)[:, -1], kind="stable")] if score_rows else rows
    return rows[((np.arange(size) + 0.5) * len(rows) / size).astype(int)]


def find_differences(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return where the cells of `first` and `second` differ; missing cells are equal."""
    return (first != second) & ~(np.isnan(first) & np.isnan(second))


def sample_contributions(
    predict: Predictor,
    cells: np.ndarray,
    background: np.ndarray,
    outputs: np.ndarray,
    order_count: int = 1,
) -> np.ndarray:
    """Return the estimated Shapley value of each of `cells`. A row's does not depend on the others.

    Parameters
    ----------
    predict : maps rows of cells to one or more columns.
    background : the rows to compare with.
    outputs : for each row, the column of `predict` to explain.
    order_count : the number of orders for each background row.
    """
    column_count, starts = cells.shape[1], np.repeat(predict(background), 2 * order_count, axis=0)
    origins = np.repeat(background, 2 * order_count, axis=0)
    orders = create_rng(0, "orders").random((len(origins) // 2, column_count)).argsort(axis=1)
    orders = np.stack((orders, orders[:, ::-1]), axis=1).reshape(origins.shape)
    ranks, step = orders.argsort(axis=1).astype(np.int16), max(1, BATCH_CELLS // column_count)
    # Each chain turns a background row into a row, a cell at a time. Equal cells need no step.
    rows, chains, positions = np.nonzero(
        find_differences(cells[:, orders], np.take_along_axis(origins, orders, axis=1))
    )
    is_first = np.diff(rows * len(origins) + chains, prepend=-1) > 0
    values = predict(cells)[np.arange(len(cells)), outputs][rows]  # right for the last steps
    inner = np.flatnonzero(~np.roll(is_first, -1))
    for start in range(0, len(inner), step):
        batch = inner[start : start + step]
        mixed = origins[chains[batch]]
        is_replaced = ranks[chains[batch]] <= positions[batch, None].astype(np.int16)
        np.putmask(mixed, is_replaced, cells[rows[batch]])
        values[batch] = predict(mixed)[np.arange(len(batch)), outputs[rows[batch]]]
    changes = values - np.where(is_first, starts[chains, outputs[rows]], np.roll(values, 1))
    sums = np.bincount(rows * column_count + orders[chains, positions], changes, cells.size)
    return sums.reshape(cells.shape) / len(origins)


@dataclass(frozen=True)
class Explainer:
    """Explains `predict`, as the sum of `predict_sampled` and a part that has `compute_exact`."""

    background: np.ndarray
    predict: Predictor  # cells -> a column of log-odds for each scored class
    predict_sampled: Predictor | None
    compute_exact: Predictor | None = None  # cells -> contributions
    order_count: int = 1

    @classmethod
    def from_model(cls, model: Model, background: np.ndarray) -> Explainer:
        """Return the explainer of `model` against the raw rows `background`."""

        def predict(part: Model, values: np.ndarray) -> np.ndarray:
            return model.decision.predict_log_odds(part.predict_scores(values))

        pairs = [
            (trees.to_nodes(), member.weight * model.decision.slope)
            for member in model.members
            if isinstance(trees := member.models[0], BoostedTrees) and len(member.models) == 1
        ]
        if not pairs:  # with more classes, log-odds are not a sum over the members
            return cls(background, partial(predict, model), partial(predict, model))
        nodes, deriver, count = concatenate_trees(pairs), model.deriver, background.shape[1]
        players = deriver.list_source_columns(count) if deriver else np.arange(count)

        def compute_exact(values: np.ndarray) -> np.ndarray:
            rows = [deriver.transform(x) if deriver else x for x in (values, background)]
            return nodes.compute_contributions(rows[0], rows[1], players)

        others = [
            member for member in model.members if not isinstance(member.models[0], BoostedTrees)
        ]
        sampled = partial(predict, replace(model, members=others)) if others else None
        return cls(background, partial(predict, model), sampled, compute_exact)

    def explain(self, cells: np.ndarray, classes: np.ndarray, thread_count: int = 1) -> np.ndarray:
        """Return each row's contributions, and then its base value, on `thread_count` threads.

        They sum to the log-odds of the positive class, or with more classes of the row's `classes`.
        """
        base_values = self.predict(self.background).mean(axis=0)
        outputs = classes if len(base_values) > 1 else np.zeros(len(cells), int)
        result = np.column_stack((np.zeros(cells.shape), base_values[outputs]))
        step = int(np.clip(BATCH_CELLS // (self.background.size * self.order_count), 1, 256))

        def add_batch(start: int) -> None:
            rows = slice(start, start + step)
            if self.compute_exact:
                result[rows, :-1] += self.compute_exact(cells[rows])
            if self.predict_sampled:
                arguments = cells[rows], self.background, outputs[rows], self.order_count
                result[rows, :-1] += sample_contributions(self.predict_sampled, *arguments)

        with limit_blas_threads(), ThreadPoolExecutor(thread_count) as pool:
            list(pool.map(add_batch, range(0, len(cells), step)))
        return result

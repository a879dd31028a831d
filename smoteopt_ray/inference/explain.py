"""Per-row explanations as table columns."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from smoteopt_ray.data.dataset import Dataset
from smoteopt_ray.data.drift import summarize_columns
from smoteopt_ray.data.readers.cells import cast_to_text
from smoteopt_ray.errors import InputError
from smoteopt_ray.inference.columns import append_columns
from smoteopt_ray.inference.shapley import BACKGROUND_ROWS, Explainer, choose_background
from smoteopt_ray.models.ensemble import Model

_log = logging.getLogger("smoteopt")


def add_training_profile(model: Model, training: Dataset) -> Model:
    """Return `model` with the column summaries and background rows of its `training` rows."""
    values = training.values
    rows = choose_background(values.shape, lambda rows: model.predict_scores(values[rows]))
    summaries = summarize_columns(training.schema, values, training.y)
    return replace(model, summaries=summaries, background=values[rows])


def create_explainer(model: Model, values: np.ndarray) -> Explainer:
    """Return the explainer of `model`. One without background rows takes them from `values`."""
    if model.background is not None:
        return Explainer.from_model(model, model.background)
    problem = "This model is from a version that stored no training rows to compare with."
    if len(values) < BACKGROUND_ROWS[1]:
        raise InputError(f"{problem} Give at least {BACKGROUND_ROWS[1]} rows, or search again.")
    _log.warning(f"{problem} Comparing with a sample of the given rows.")
    rows = choose_background(values.shape, lambda rows: model.predict_scores(values[rows]))
    return Explainer.from_model(model, values[rows])


def create_contribution_table(names: Sequence[str], contributions: np.ndarray) -> pa.Table:
    """Return the `contributions` of the columns `names`, whose last column is `base_value`."""
    table = pa.table(list(contributions.T[:-1]), names=list(names))
    return append_columns(table, pa.table({"base_value": contributions[:, -1]}))


def create_reason_columns(
    cells: pa.Table, contributions: np.ndarray, signs: np.ndarray, count: int
) -> dict[str, pa.Array]:
    """Return the name, cell and contribution of each row's `count` leading columns of `cells`.

    Those are the ones whose `contributions`, times the row's `signs`, are largest and above 0.
    """
    support, rows = contributions[:, :-1] * signs[:, None], np.arange(len(cells))
    texts = pa.chunked_array([cast_to_text(column.combine_chunks()) for column in cells.columns])
    columns: dict[str, pa.Array] = {}
    for rank, indices in enumerate(np.argsort(-support, kind="stable")[:, :count].T, 1):
        is_absent = support[rows, indices] <= 0
        columns |= {
            f"reason_{rank}": pa.array(cells.column_names).take(pa.array(indices, mask=is_absent)),
            f"reason_{rank}_value": texts.take(
                pa.array(indices * len(rows) + rows, mask=is_absent)
            ),
            f"reason_{rank}_effect": pa.array(contributions[rows, indices], mask=is_absent),
        }
    return columns

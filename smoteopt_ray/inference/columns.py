"""The columns that output tables add to the user's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from smoteopt_ray.data.dataset import Label
from smoteopt_ray.models.ensemble import Predictions


def decode_labels(labels: Sequence[Label], class_indices: np.ndarray) -> np.ndarray | list[Label]:
    """Return the element of `labels` at each of `class_indices`."""
    if isinstance(labels[0], str):
        return [labels[index] for index in class_indices.tolist()]
    return np.array(labels)[class_indices]


def create_prediction_columns(labels: Sequence[Label], predictions: Predictions) -> dict[str, Any]:
    """Return the output columns for `predictions` of the classes `labels`.

    `score` is the positive class's probability, or with more than two classes the predicted one's.
    """
    y_pred, scores = predictions
    columns = {"prediction": decode_labels(labels, y_pred)}
    if scores.shape[1] == 1:
        return {**columns, "score": scores[:, 0]}
    class_scores = {f"score_{label}": scores[:, index] for index, label in enumerate(labels)}
    return {**columns, "score": scores[np.arange(len(y_pred)), y_pred], **class_scores}


def append_columns(table: pa.Table, added: pa.Table) -> pa.Table:
    """Append the columns of `added` to `table`, whose clashing names get the suffix `_original`."""
    names = table.column_names
    for index, name in enumerate(table.column_names):
        if name in added.column_names:
            while name in (*names, *added.column_names):
                name += "_original"
            names[index] = name
    return pa.Table.from_arrays([*table.columns, *added.columns], [*names, *added.column_names])

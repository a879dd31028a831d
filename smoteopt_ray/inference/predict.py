"""Apply a run's model to a file of any size."""

import logging
import math
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from smoteopt_ray.arrow_tables import create_arrow_table
from smoteopt_ray.data.drift import Drift, DriftCheck
from smoteopt_ray.data.options import ReadOptions, find_column
from smoteopt_ray.data.readers.batches import Batch, read_batches
from smoteopt_ray.data.writing import write_tables
from smoteopt_ray.distributed.threads import count_available_cores
from smoteopt_ray.errors import InputError
from smoteopt_ray.inference.columns import append_columns, create_prediction_columns
from smoteopt_ray.inference.evidence import require_threshold
from smoteopt_ray.inference.explain import (
    create_contribution_table,
    create_explainer,
    create_reason_columns,
)
from smoteopt_ray.inference.shapley import Explainer
from smoteopt_ray.models.ensemble import Model, Predictions
from smoteopt_ray.options import parse_fraction

_log = logging.getLogger("smoteopt")


def _report_drift(drifts: Sequence[Drift], source: str) -> None:
    if emptied := [drift for drift in drifts if drift.is_emptied]:
        options = " ".join(f"--allow-empty {shlex.quote(drift.column)}" for drift in emptied)
        raise InputError(
            f"{' '.join(drift.message for drift in emptied)} Nothing was written. "
            f"Correct {source}, or predict anyway with {options}"
        )
    for drift in drifts:
        _log.warning(drift.message)


@dataclass
class FilePredictor:
    """Writes a row for each row of a table, in order.

    Parameters
    ----------
    model : the fitted model.
    source, options : the location of the input table, and how to read it.
    keep : the input columns to copy to the output.
    allow_empty : the feature columns that may be entirely missing.
    """

    model: Model
    source: str
    options: ReadOptions
    keep: Sequence[str] = ()
    allow_empty: Sequence[str] = ()
    row_count: int = 0  # written so far
    _explainer: Explainer | None = None

    def _read_batches(self) -> Iterator[Batch]:
        return read_batches(self.source, self.model.schema, self.options, self.keep)

    def _predict_batch(self, batch: Batch) -> Predictions:
        return self.model.predict(batch.values, count_available_cores())

    def _explain_batch(self, batch: Batch, classes: np.ndarray) -> np.ndarray:
        self._explainer = self._explainer or create_explainer(self.model, batch.values)
        return self._explainer.explain(batch.values, classes, count_available_cores())

    def _write_file(self, output_file: str, create_table: Callable[[Batch], pa.Table]) -> None:
        schema, summaries = self.model.schema, self.model.summaries
        names = [feature.name for feature in schema.features]
        allowed = [find_column(names, name, "--allow-empty") for name in self.allow_empty]
        check = DriftCheck(schema, summaries) if summaries else None

        def generate_tables() -> Iterator[pa.Table]:
            for batch in self._read_batches():
                if check:
                    check.add_batch(batch.values)
                yield append_columns(batch.passthrough, create_table(batch))
                self.row_count += len(batch.values)
            if check:  # inside the generator, so that an error discards the staged file
                _report_drift(check.find_drift(allowed), self.source)

        write_tables(output_file, generate_tables())

    def _flag_top_rows(self, fraction: float) -> Callable[[Batch], Predictions]:
        """Score the whole table first. Among equal scores, earlier rows are flagged first."""
        scores = np.concatenate(
            [self._predict_batch(batch).scores for batch in self._read_batches()]
        )
        classes, count = np.zeros(len(scores), np.int8), math.ceil(fraction * len(scores) - 1e-9)
        classes[np.argsort(-scores[:, 0], kind="stable")[:count]] = 1
        return lambda batch: Predictions(
            classes[batch.row_numbers - 1], scores[batch.row_numbers - 1]
        )

    def write_predictions(
        self, output_file: str, threshold: str | None, top: str | None, reason_count: int
    ) -> None:
        """Write predictions to `output_file`. The other parameters are the options of `predict`."""
        predict: Callable[[Batch], Predictions] = self._predict_batch
        if threshold is not None and top is not None:
            raise InputError("Give only one of --threshold and --top.")
        if threshold is not None or top is not None:
            require_threshold(self.model.decision.probability_threshold)
        if threshold is not None:
            value = parse_fraction(threshold, "--threshold", allows_zero=True)
            self.model = replace(self.model, decision=self.model.decision.replace_threshold(value))
        if top is not None:
            predict = self._flag_top_rows(parse_fraction(top, "--top"))

        def create_table(batch: Batch) -> pa.Table:
            classes, scores = predictions = predict(batch)
            columns = create_prediction_columns(self.model.schema.classes, predictions)
            table = create_arrow_table(columns)
            if not reason_count:
                return table
            signs = np.where((classes > 0) | (scores.shape[1] > 1), 1, -1)
            contributions = self._explain_batch(batch, classes)
            reasons = create_reason_columns(batch.cells, contributions, signs, reason_count)
            return append_columns(table, pa.table(reasons))

        self._write_file(output_file, create_table)

    def write_contributions(self, output_file: str) -> None:
        """Write each feature's contribution, and the base value, to `output_file`."""

        def create_table(batch: Batch) -> pa.Table:
            contributions = self._explain_batch(batch, self._predict_batch(batch).classes)
            return create_contribution_table(batch.cells.column_names, contributions)

        self._write_file(output_file, create_table)

"""Evaluate a run's model on labelled files of any size."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from smoteopt_ray.data.dataset import Schema
from smoteopt_ray.data.options import ReadOptions
from smoteopt_ray.data.readers.assembly import (
    describe_unlabelled_rows,
    find_weight_column,
    read_times,
    read_weights,
)
from smoteopt_ray.data.readers.batches import Batch, map_labels_to_classes, read_batches
from smoteopt_ray.data.readers.formats import Source
from smoteopt_ray.data.readers.inference import TableColumns
from smoteopt_ray.data.readers.tables import open_table
from smoteopt_ray.distributed.threads import count_available_cores
from smoteopt_ray.inference.evaluation import (
    Evaluation,
    LabelledBatch,
    Periods,
    divide_into_periods,
)
from smoteopt_ray.inference.stored_run import StoredRun
from smoteopt_ray.seeds import derive_seed


def _read_labelled_batches(
    source: Source, schema: Schema, options: ReadOptions, roles: list[str]
) -> Iterator[tuple[Batch, TableColumns, np.ndarray]]:
    """Yield each batch, its target and `roles` columns, and its class indices or -1."""
    names = list(dict.fromkeys([schema.target, *roles]))
    for batch in read_batches(source, schema, options, names):
        table = batch.passthrough.rename_columns(names)
        columns = TableColumns(table, batch.row_numbers, batch.notation, options)
        yield batch, columns, map_labels_to_classes(columns, schema, source)


def _read_periods(source: Source, schema: Schema, options: ReadOptions) -> tuple[Periods, Any]:
    """Return the periods, and a function that reads a batch's times as the whole column does."""
    name, distinct = str(options.time_column), []
    for batch, columns, y in _read_labelled_batches(
        source, replace(schema, features=()), options, [name]
    ):
        distinct.append(columns.table[name].filter(y >= 0).unique())
        notation = batch.notation
    cells = pa.chunked_array(distinct).unique()
    rows = np.arange(len(cells))
    whole = TableColumns(pa.table({name: cells}), rows + 1, notation, options)
    times = read_times(whole, name, rows)

    def get_times(batch_cells: pa.ChunkedArray) -> np.ndarray:
        return times[pc.index_in(batch_cells, cells).to_numpy()]

    return divide_into_periods(times, whole.has_dates(name)), get_times


def evaluate_file(run: StoredRun, source: Source, options: ReadOptions) -> dict[str, Any]:
    """Return the output of `evaluate --json` for the model of `run` on `source`.

    `options` say how to read it. Its groups, times and weights are those of the run by default.
    """
    model, stored = run.model, dict[str, Any](run.manifest["request"]["reading"])
    schema = replace(model.schema, target=options.target or model.schema.target)
    with open_table(source, options) as raw:
        present = {name.casefold() for name in raw.names}
    roles: dict[str, Any] = {
        role: getattr(options, role) or name
        for role in ("groups", "time_column", "weight_column")
        for name in [stored.get(role)]
        if getattr(options, role) or (name and name.casefold() in present)
    }
    if weight_column := find_weight_column(raw.names, replace(options, **roles)):
        roles["weight_column"] = weight_column
    options = replace(options, **roles)
    periods, get_times = (
        _read_periods(source, schema, options) if options.time_column else (None, None)
    )
    evaluation, unlabelled_count = (
        Evaluation(len(schema.classes), model.profile, model.background, periods),
        0,
    )
    if stored.get("weight_column") and not options.weight_column:
        evaluation.notes.append("These rows have no weights, and the training rows had.")
    for batch, columns, y in _read_labelled_batches(source, schema, options, [*roles.values()]):
        rows = np.flatnonzero(y >= 0)
        unlabelled_count += len(y) - len(rows)
        weights = groups = None
        if options.weight_column:
            weights = read_weights(columns, options.weight_column, rows)
            rows, weights = rows[weights > 0], weights[weights > 0]
        if not len(rows):
            continue
        if options.groups:
            texts, codes = columns.get_levels(options.groups, rows)
            groups = np.array([derive_seed(0, text) for text in (*texts, "")])[codes]
        times = get_times and get_times(columns.table[options.time_column].take(rows))
        values = batch.values[rows]
        predictions = model.predict(values, count_available_cores())
        evaluation.add_batch(LabelledBatch(values, y[rows], predictions, weights, groups, times))
    evaluation.notes += [*describe_unlabelled_rows(unlabelled_count), *run.evidence.notes]
    summary = evaluation.summarize(run.metric, run.evidence.score_model(model.decision, run.metric))
    return summary | {"model": run.provenance}

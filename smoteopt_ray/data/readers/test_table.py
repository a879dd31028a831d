"""A user-supplied test table, read under the training table's schema."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from smoteopt_ray.data.dataset import Dataset
from smoteopt_ray.data.options import ReadOptions, quote_value, require_within_limits
from smoteopt_ray.data.readers.assembly import (
    describe_unlabelled_rows,
    find_weight_column,
    read_group_codes,
    read_times,
    read_weights,
)
from smoteopt_ray.data.readers.batches import map_labels_to_classes, read_batches
from smoteopt_ray.data.readers.cells import cast_to_text
from smoteopt_ray.data.readers.formats import Source
from smoteopt_ray.data.readers.inference import TableColumns
from smoteopt_ray.data.readers.tables import open_table
from smoteopt_ray.errors import InputError

_OVERLAP_NOTE = "The test table shares {} with the training table, so its score may be optimistic."
_TIME_NOTE = "Some test rows are no later than the training rows, so their score may be optimistic."


def append_test(
    training: Dataset, source: Source, test_source: str, options: ReadOptions
) -> Dataset:
    """Return the rows of `training`, then the labelled rows of `test_source`.

    `source` is the training file; both files are read with `options`.
    """
    schema = training.schema
    with open_table(test_source, options) as raw:
        weight_column = find_weight_column(raw.names, options)
    options = replace(options, categorical=(), numeric=(), weight_column=weight_column)
    roles = schema.target, options.groups, options.time_column, options.weight_column
    keep = [name for name in roles if name]
    batches = []
    for batch in read_batches(test_source, schema, options, keep):
        require_within_limits(test_source, batch.row_numbers[-1], len(schema.features))
        batches.append(batch)
    kept = pa.concat_tables(batch.passthrough for batch in batches)
    kept = kept.rename_columns(list(dict.fromkeys(keep)))
    columns = TableColumns(kept, np.arange(1, len(kept) + 1), batches[0].notation, options)
    y = map_labels_to_classes(columns, schema, test_source)
    rows, weights = np.flatnonzero(y >= 0), None
    if options.weight_column:
        weights = read_weights(columns, options.weight_column, rows)
        y[rows[weights == 0]] = -1
        rows, weights = rows[weights > 0], weights[weights > 0]
    if not len(rows):
        raise InputError(f"{test_source} has no labelled rows. Use `smoteopt predict` for it.")
    notes = [f"Test table: {note}" for note in describe_unlabelled_rows(len(y) - len(rows))]
    groups = times = None
    if weights is not None:
        known = np.ones(len(training)) if training.weights is None else training.weights
        weights = np.append(known, weights / weights.mean())
    elif training.weights is not None:
        weights = np.append(training.weights, np.ones(len(rows)))
    if options.groups:
        groups = _merge_group_codes(training, source, columns, rows, options.groups)
        if count := len(np.intersect1d(groups[: len(training)], groups[len(training) :])):
            notes.append(_OVERLAP_NOTE.format(f"{count:,} of its groups"))
    for name in training.identifiers:
        with suppress(InputError):  # a test table needs no identifier column
            training_ids = set(_read_column(training, source, options, name).to_pylist())
            test_ids = set(_read_column(training, test_source, options, name).to_pylist())
            if count := len(training_ids & test_ids - {None, ""}):
                notes.append(_OVERLAP_NOTE.format(f"{count:,} values of {quote_value(name)}"))
    if options.time_column and training.times is not None:
        times = np.concatenate([training.times, read_times(columns, options.time_column, rows)])
        if times[len(training) :].min() <= training.times.max():
            notes.append(_TIME_NOTE)
    test_values = [batch.values[y[batch.row_numbers - 1] >= 0] for batch in batches]
    return replace(
        training,
        values=np.concatenate([training.values, *test_values]),
        y=np.concatenate([training.y, y[rows]]),
        row_numbers=np.concatenate([training.row_numbers, rows + 1]),
        groups=groups,
        times=times,
        weights=weights,
        identifiers={},
        notes=(*training.notes, *notes),
    )


def _read_column(training: Dataset, source: Source, options: ReadOptions, name: str) -> pa.Array:
    batches = read_batches(source, replace(training.schema, features=()), options, [name])
    return cast_to_text(pa.concat_tables(batch.passthrough for batch in batches).column(0))


def _merge_group_codes(
    training: Dataset, source: Source, test: TableColumns, rows: np.ndarray, name: str
) -> np.ndarray:
    """Return the group codes of both tables. Training rows keep theirs, and thus their folds."""
    assert training.groups is not None
    texts = _read_column(training, source, test.options, name).take(training.row_numbers - 1)
    known = dict(zip(map(str.strip, texts.to_pylist()), training.groups.tolist(), strict=True))
    levels = enumerate(test.get_levels(name)[0], int(training.groups.max()) + 1)
    codes = np.array([known.get(text, new_code) for new_code, text in levels], np.int64)
    return np.concatenate([training.groups, codes[read_group_codes(test, name, rows)]])

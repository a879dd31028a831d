"""Loading a complete table from a file as a data set."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from smoteopt_ray.data.dataset import Dataset
from smoteopt_ray.data.leaks import describe_leaks
from smoteopt_ray.data.options import ReadOptions, format_list, quote_value, require_within_limits
from smoteopt_ray.data.readers.assembly import assemble_dataset
from smoteopt_ray.data.readers.cells import MISSING, decode_cells, is_text, to_boolean_array
from smoteopt_ray.data.readers.formats import Source, get_dataset_name
from smoteopt_ray.data.readers.header import UNNAMED_PREFIX
from smoteopt_ray.data.readers.inference import TableColumns
from smoteopt_ray.data.readers.numbers import parse_plain_numbers
from smoteopt_ray.data.readers.tables import RawTable, open_table
from smoteopt_ray.errors import InputError


def load_table(source: Source, options: ReadOptions) -> Dataset:
    """Load the file `source` with `options`, inferring its column types."""
    with open_table(source, options) as raw:
        table = _concatenate_batches(raw, source, options)
    options = replace(options, categorical=options.categorical + raw.nominal)
    row_numbers = np.arange(1, len(table) + 1)
    columns = TableColumns(table, row_numbers, raw.notation, options, raw.has_missing_syntax)
    names = [name for name in columns.names if not name.startswith(UNNAMED_PREFIX)] or columns.names
    if len(columns.names) < 2:
        raise InputError(
            f"{source} has too few columns to learn from: {format_list(raw.names)}. "
            "In a text file, separate them with commas, semicolons, tabs, | or spaces."
        )
    dataset = assemble_dataset(get_dataset_name(source), columns, options, raw.output or names[-1])
    del table, columns
    pa.default_memory_pool().release_unused()
    notes = list(raw.notes)
    if not (options.target or raw.output):
        notes.append(f"Took the last column, {quote_value(names[-1])}, as the target.")
    detected_decimal = raw.notation.decimal or ""
    return replace(
        dataset,
        schema=replace(dataset.schema, missing=options.missing, detected_decimal=detected_decimal),
        notes=(*notes, *dataset.notes, *describe_leaks(dataset)),
    )


def _concatenate_batches(raw: RawTable, source: Source, options: ReadOptions) -> pa.Table:
    """Return all batches as one table. Fractional columns become floats, to save memory."""
    require_within_limits(source, raw.row_count or 0, len(raw.names))
    roles = (options.target or raw.names[-1], options.groups or "", *options.categorical)
    text_names = {name.strip().casefold() for name in roles}
    mark = options.decimal or raw.notation.default_mark
    chunks: dict[str, list[pa.Array]] = {name: [] for name in raw.names}
    markers = pa.array([text for text in MISSING if text not in options.missing], pa.string())
    row_count = 0
    for batch in raw.batches:
        row_count += len(batch)
        require_within_limits(source, row_count, len(raw.names))
        for name, column in zip(raw.names, batch.columns, strict=True):
            cells = decode_cells(column.combine_chunks())
            # A declared `NA` or `?` is a category, which conversion to floats would lose.
            has_marker = name in raw.nominal and to_boolean_array(pc.is_in(cells, markers)).any()
            if is_text(cells.type) and name.casefold() not in text_names and not has_marker:
                numbers = parse_plain_numbers(cells, mark, options.missing)
                if numbers is not None and (numbers > np.floor(numbers)).any():
                    cells = pa.array(numbers, from_pandas=True)
                else:
                    cells = pa.concat_arrays([cells])  # a copy, so that the batch can be freed
            chunks[name].append(cells)
    if not row_count:
        raise InputError(f"{source} has no rows. Check that the export finished.")
    return pa.table({name: _concatenate_chunks(arrays, mark) for name, arrays in chunks.items()})


def _concatenate_chunks(arrays: list[pa.Array], mark: str | None) -> pa.ChunkedArray:
    if len({chunk.type for chunk in arrays}) > 1:
        for index, chunk in enumerate(arrays):
            texts = chunk.cast(pa.string())
            arrays[index] = texts if is_text(chunk.type) else pc.replace_substring(texts, ".", mark)
    return pa.chunked_array(arrays)

"""Arrays, sparse matrices and DataFrames from Python callers."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from smoteopt_ray.data.dataset import Dataset, Feature, Schema
from smoteopt_ray.data.options import ReadOptions, format_list, require_within_limits
from smoteopt_ray.data.readers import assembly, frame_kinds
from smoteopt_ray.data.readers.labels import normalize_label, order_classes
from smoteopt_ray.data.readers.remedies import FRAME_REMEDIES
from smoteopt_ray.errors import InputError

MAX_DENSE_CELLS = 100_000_000  # 800 MB


class TypedFrame(NamedTuple):
    """The result of type inference on a DataFrame."""

    features: tuple[Feature, ...]
    values: np.ndarray
    notes: list[str]
    identifiers: dict[str, np.ndarray]  # see `Dataset.identifiers`


def create_dataset(
    X: Any, y: Any, *, groups: Any = None, options: ReadOptions = ReadOptions()
) -> Dataset:
    """Return the data set of the features `X`, the labels `y` and optional `groups`.

    A DataFrame is typed as a file is; any other `X` is numeric and keeps every column. `options`
    give the positive class, by default the rarer of two, and how to read a DataFrame.
    """
    notes: list[str] = []
    identifiers: dict[str, np.ndarray] = {}
    if frame_kinds.is_frame(X):
        features, values, notes, identifiers = infer_frame_types(X, options)
    else:
        values = to_dense_array(X)
        features = tuple(Feature(f"x{index}") for index in range(values.shape[1]))
    require_within_limits("X", *values.shape)
    if not values.size:
        problem = f"X has nothing to learn from: its shape is {values.shape}."
        raise InputError(" ".join([problem, *notes]))
    labels, codes = encode_labels(y, "y", len(values))
    if len({normalize_label(label) for label in labels}) < len(labels):
        raise InputError(
            f"y spells one class in several ways: {format_list(labels)}. Keep one spelling."
        )
    classes, codes = order_classes(labels, codes, options.positive, FRAME_REMEDIES)
    name = getattr(y, "name", None)
    return Dataset(
        "X",
        Schema(features, name if isinstance(name, str) and name else "y", classes, options.missing),
        values,
        codes,
        np.arange(1, len(values) + 1),
        groups=None if groups is None else encode_labels(groups, "groups", len(values))[1],
        notes=tuple(notes),
        identifiers=identifiers,
    )


def read_feature_values(X: Any, schema: Schema) -> np.ndarray:
    """Return the features of `schema` in `X`: a DataFrame's by name, an array's by index."""
    if frame_kinds.is_frame(X):
        columns = frame_kinds.get_columns(X)
        is_named = any(feature.name != f"x{index}" for index, feature in enumerate(schema.features))
        if is_named or any(isinstance(name, str) for name in columns):
            return _read_frame(X, columns, schema)
    elif any(feature.kind not in ("number", "integer") for feature in schema.features):
        raise InputError(
            "The model was fitted on a DataFrame with more than numbers. Pass a DataFrame."
        )
    values = to_dense_array(X)
    if values.shape[1] != len(schema.features):
        raise InputError(
            f"X has {values.shape[1]} features, but the model is expecting {len(schema.features)} "
            f"features as input: {format_list(feature.name for feature in schema.features)}."
        )
    return _mask_missing_codes(values, schema)


def _mask_missing_codes(values: np.ndarray, schema: Schema) -> np.ndarray:
    """Return `values` with NaN for the numbers in `schema.missing`."""
    if not schema.missing:
        return values
    from smoteopt_ray.data.readers.numbers import parse_missing_codes

    return np.where(np.isin(values, parse_missing_codes(schema.missing, ".")), np.nan, values)


def to_dense_array(X: Any) -> np.ndarray:
    """Return `X` as a 2D float64 array without infinities, or raise InputError."""
    if hasattr(X, "toarray"):
        if np.prod(X.shape, dtype=float) > MAX_DENSE_CELLS:
            raise InputError(
                f"X is sparse with shape {X.shape}, and at most {MAX_DENSE_CELLS:,} cells are made "
                "dense. Reduce its columns first, for example with TruncatedSVD."
            )
        X = X.toarray()
    try:
        values = np.asarray(X)
        if values.dtype.kind == "c":
            raise ValueError("Complex data not supported")
        values = np.asarray(values, np.float64, order="C")
    except ValueError as error:
        raise InputError(
            f"X must hold numbers ({error}). Pass other columns in a DataFrame."
        ) from None
    if values.ndim != 2:
        raise InputError(f"X must be 2D, rows by features, not {values.shape}. Reshape your data.")
    if np.isinf(values).any():
        row, column = np.argwhere(np.isinf(values))[0]
        raise InputError(f"X[{row}, {column}] is infinity. Use NaN for a missing value.")
    return values


def encode_labels(cells: Any, name: str, row_count: int) -> tuple[list[Any], np.ndarray]:
    """Return the distinct `cells` of the argument `name`, and the code of each of `row_count`."""
    is_complete, cells = not frame_kinds.has_nulls(cells), np.asarray(cells)
    if cells.shape not in ((row_count,), (row_count, 1)):
        raise InputError(
            f"{name} must have one value for each of X's {row_count} rows, not shape {cells.shape}."
        )
    try:
        distinct, codes = np.unique(cells.ravel(), return_inverse=True)
        is_complete &= all(value is not None and value == value for value in distinct)
    except TypeError:
        is_complete = False
    if not is_complete:
        raise InputError(
            f"{name} has missing values (NaN) or mixed types. Remove or correct those rows."
        )
    labels = [value.item() if isinstance(value, np.generic) else value for value in distinct]
    return labels, codes.astype(np.int64)


def get_feature_names(frame: Any) -> list[str]:
    """Return the unique feature names of the columns of `frame`."""
    from smoteopt_ray.data.readers.header import make_unique_names

    return make_unique_names(map(str, frame_kinds.get_columns(frame)))


def list_column_names(X: Any) -> list[str]:
    """Return the feature names of the frame `X`, or x0, x1 and so on for a matrix."""
    is_frame = frame_kinds.is_frame(X)
    return get_feature_names(X) if is_frame else [f"x{index}" for index in range(X.shape[1])]


def infer_frame_types(frame: Any, options: ReadOptions = ReadOptions()) -> TypedFrame:
    """Type each column of `frame` under `options`, and exclude identifiers and free text."""
    import pyarrow as pa

    from smoteopt_ray.data.readers.inference import TableColumns
    from smoteopt_ray.data.readers.numbers import Notation

    require_within_limits("X", *frame.shape)
    table = frame_kinds.convert_to_arrow(frame, get_feature_names(frame))
    declared = tuple(field.name for field in table.schema if pa.types.is_dictionary(field.type))
    rows = np.arange(len(table))
    declared = tuple(name for name in declared if name not in options.numeric)
    options = replace(options, categorical=options.categorical + declared)
    columns = TableColumns(table, rows + 1, Notation(), options, remedies=FRAME_REMEDIES)
    roles = assembly.ColumnRoles("", None, None, dict.fromkeys(options.drop, "named in drop"))
    features, values, excluded = assembly.read_features(columns, roles, rows)
    notes = [*assembly.describe_features(features, values), *excluded]
    identifiers = assembly.find_repeating_identifiers(columns, roles, rows)
    return TypedFrame(features, values, notes, identifiers)


def read_time_values(times: Any) -> tuple[np.ndarray, bool]:
    """Return `times` as numbers that increase with time, and whether they are dates."""
    import pandas as pd

    from smoteopt_ray.data.readers.inference import TableColumns
    from smoteopt_ray.data.readers.numbers import Notation

    frame = pd.DataFrame({"times": times if hasattr(times, "iloc") else np.asarray(times)})
    table, rows = frame_kinds.convert_to_arrow(frame, ["times"]), np.arange(len(frame))
    columns = TableColumns(table, rows + 1, Notation(), ReadOptions(), remedies=FRAME_REMEDIES)
    if np.isnan(values := columns.get_timestamps("times", rows)).any():
        raise InputError("times has missing values. Fill them, or remove those rows.")
    return values, columns.has_dates("times")


def _read_numeric_frame(frame: Any, columns: list[Any], schema: Schema) -> np.ndarray | None:
    """Return the features if none needs parsing, else None. This keeps single rows fast."""
    indices = {name: index for index, name in enumerate(columns)}
    numeric_kinds = ("number", "integer", "boolean")
    if not all(
        feature.kind in numeric_kinds and feature.name in indices for feature in schema.features
    ):
        return None
    names = [feature.name for feature in schema.features]
    if frame_kinds.is_pandas(frame):
        selected = frame if names == columns else frame.iloc[:, [*map(indices.get, names)]]
    else:
        import narwhals as nw

        selected = frame_kinds.wrap_frame(frame)
        selected = selected if names == columns else selected[:, names]
        if not all(dtype in (nw.Float64, nw.Int64) for dtype in selected.schema.values()):
            return None
    cells = selected.to_numpy()
    if cells.dtype.kind not in "iu" and cells.dtype != np.float64:
        return None
    values = np.asarray(cells, np.float64, order="C")
    booleans = values[:, [feature.kind == "boolean" for feature in schema.features]]
    return None if np.isinf(values).any() or ((booleans != 0) & (booleans != 1)).any() else values


def _read_frame(frame: Any, columns: list[Any], schema: Schema) -> np.ndarray:
    frame_kinds.require_unique_columns(columns)
    if (values := _read_numeric_frame(frame, columns, schema)) is not None:
        return _mask_missing_codes(values, schema)
    from smoteopt_ray.data.readers.batches import FeatureReader
    from smoteopt_ray.data.readers.numbers import Notation

    table = frame_kinds.convert_to_arrow(frame, get_feature_names(frame))
    reader = FeatureReader(schema, table.column_names, "X", ReadOptions(), FRAME_REMEDIES)
    return reader.read_values(table, np.arange(1, len(table) + 1), Notation())

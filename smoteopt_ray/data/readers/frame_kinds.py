"""Operations on a DataFrame of any library: pandas directly, and all others through narwhals."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from smoteopt_ray.data.options import format_list
from smoteopt_ray.errors import InputError


def is_pandas(X: Any) -> bool:
    """Return whether `X` is a pandas DataFrame, without importing pandas."""
    return isinstance(X, getattr(sys.modules.get("pandas"), "DataFrame", ()))


def is_frame(X: Any) -> bool:
    """Return whether `X` is a DataFrame.

    Raises InputError if its columns cannot be read by name.
    """
    if is_pandas(X):
        return True
    if isinstance(X, (np.ndarray, list)) or hasattr(X, "tocsr"):
        return False
    import narwhals as nw

    try:
        wrapped = nw.from_native(X, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"X repeats a column name. Rename or drop one. {error}") from None
    if isinstance(wrapped, nw.LazyFrame):
        raise InputError(f"X is a lazy frame ({type(X).__name__}). Collect it first.")
    if not isinstance(wrapped, nw.DataFrame) and hasattr(X, "schema"):
        raise InputError(f"X is a {type(X).__name__}. Convert it with pyarrow.table(X).")
    return isinstance(wrapped, nw.DataFrame)


def convert_records(X: Any) -> Any:
    """Return a list of dicts `X` as a DataFrame, and anything else as it is."""
    if not (isinstance(X, list | tuple) and X and isinstance(X[0], Mapping)):
        return X
    import pandas as pd

    return pd.DataFrame(list(map(dict, X)))


def wrap_frame(frame: Any) -> Any:
    """Return `frame` as an eager narwhals DataFrame."""
    import narwhals as nw

    return nw.from_native(frame, eager_only=True)


def get_columns(frame: Any) -> list[Any]:
    """Return the column labels of `frame`, unconverted."""
    return frame.columns.tolist() if is_pandas(frame) else wrap_frame(frame).columns


def require_unique_columns(columns: Sequence[Any]) -> None:
    """Raise InputError if `columns` has duplicate labels."""
    if len(set(columns)) < len(columns):
        repeated = [name for name, count in Counter(columns).items() if count > 1]
        raise InputError(
            f"X has more than one column named {format_list(repeated)}, and columns are matched by "
            "name. Rename or drop the others."
        )


def has_nulls(cells: Any) -> bool:
    """Return whether `cells`, a polars or Arrow column, has nulls, which NumPy may lose."""
    return hasattr(cells, "is_null") and bool(np.asarray(cells.is_null()).any())


def copy_rows(X: Any) -> Any:
    """Return a copy of the frame or matrix `X`, for code that may modify it."""
    return X.copy() if hasattr(X, "copy") else wrap_frame(X).clone().to_native()


def select_columns(frame: Any, columns: list[Any]) -> Any:
    """Return the `columns` of `frame`, as the same type."""
    return frame[columns] if is_pandas(frame) else wrap_frame(frame)[:, columns].to_native()


def take_rows(data: Any, indices: np.ndarray) -> Any:
    """Return the rows at `indices` of `data` (a frame, Series or Arrow array), as the same type."""
    if type(data).__module__.startswith("pyarrow."):
        import pyarrow as pa

        from smoteopt_ray.data.readers.cells import take_cells

        if isinstance(data, pa.Array | pa.ChunkedArray):
            return take_cells(data, indices)
        columns = [take_cells(column, indices) for column in data.columns]
        return type(data).from_arrays(columns, schema=data.schema)
    if hasattr(data, "take"):
        return data.take(indices)
    import narwhals as nw

    return nw.from_native(data, eager_only=True, allow_series=True)[indices].to_native()


def convert_to_arrow(frame: Any, names: Sequence[str]) -> Any:
    """Return `frame` as a `pyarrow.Table` with the column names `names`."""
    import pyarrow as pa

    if not is_pandas(frame):
        import narwhals as nw

        wrapped = wrap_frame(frame)
        objects = [
            nw.new_series(name, texts, nw.String, backend=wrapped.implementation)
            for name, dtype in wrapped.schema.items()
            if dtype in (nw.Object, nw.Int128)  # Arrow has neither type
            for texts in [[None if cell is None else str(cell) for cell in wrapped[name]]]
        ]
        wrapped = wrapped.with_columns(objects) if objects else wrapped
        return wrapped.to_arrow().rename_columns(names)

    def convert_series(series: Any) -> pa.Array:
        with suppress(pa.ArrowException, OverflowError, TypeError):
            cells = pa.array(series, from_pandas=True)
            if not isinstance(getattr(cells.type, "value_type", cells.type), pa.ExtensionType):
                return cells
        # Mixed objects, intervals, periods and sparse columns are read as a file's text is.
        return pa.array(series.astype(object).map(str, na_action="ignore"), pa.string())

    return pa.table([convert_series(series) for _, series in frame.items()], names=names)


def convert_frame(frame: Any, backend: Any) -> Any:
    """Convert `frame` to the library `backend`, a `narwhals.Implementation`."""
    import narwhals as nw

    if backend.is_pandas() if is_pandas(frame) else wrap_frame(frame).implementation is backend:
        return frame
    table = convert_to_arrow(frame, list(map(str, get_columns(frame))))
    return nw.from_arrow(table, backend=backend).to_native()

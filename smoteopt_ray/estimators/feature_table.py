"""Row selection and oversampling that preserve the type and dtypes of a user's X."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from smoteopt_ray.data.dataset import Feature, Kind, Schema
from smoteopt_ray.data.encoding import Encoder
from smoteopt_ray.data.options import ReadOptions
from smoteopt_ray.data.readers import frame_kinds
from smoteopt_ray.data.readers.frame_kinds import is_frame, is_pandas, take_rows, wrap_frame
from smoteopt_ray.data.readers.frames import (
    get_feature_names,
    infer_frame_types,
    list_column_names,
    to_dense_array,
)
from smoteopt_ray.errors import InputError
from smoteopt_ray.samplers.base import SamplingPlan

# The columns' scales are estimated from evenly spaced rows, within these limits.
_MAX_SCALING_ROWS = 4_096
_MAX_SCALING_ELEMENTS = 1 << 19
_INTERPOLATED_KINDS = ("number", "integer", "date")


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """A user's X, with the numeric values of its features."""

    X: Any  # a DataFrame, an array or a CSR matrix
    values: Any  # the columns that distances are measured on, as numbers
    features: tuple[Feature, ...] | None = None  # None where all of X is plain numbers

    @classmethod
    def from_input(cls, X: Any, options: ReadOptions = ReadOptions()) -> FeatureTable:
        """Wrap `X`, a result of `check_X`. `options` declare the types of a frame's columns."""
        if not is_frame(X):
            return cls(X, X)
        if all(X.shape) and not options.categorical and (floats := _read_floats(X)) is not None:
            return cls(X, to_dense_array(floats))
        features, values, notes, _ = infer_frame_types(X, options)
        if not values.size:
            raise InputError(" ".join(["X has no column to compute distances on.", *notes]))
        return cls(X, values, features)

    @cached_property
    def identifiers(self) -> dict[str, np.ndarray]:
        """As `Dataset.identifiers`."""
        return infer_frame_types(self.X).identifiers if is_frame(self.X) else {}

    @property
    def schema(self) -> Schema:
        """The columns of `values`."""
        return Schema(self.features or tuple(map(Feature, list_column_names(self.X))), "", ())

    def __len__(self) -> int:
        return int(self.X.shape[0])

    def take(self, rows: np.ndarray) -> FeatureTable:
        """Return the table of the row indices `rows`."""
        if is_frame(self.X):
            return replace(self, X=take_rows(self.X, rows), values=self.values[rows])
        return FeatureTable.from_input(self.X[rows])

    def encode_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return `rows` for the neighbor search: imputed, standardised and one-hot encoded."""
        values, column_count = self.values[rows], self.values.shape[1]
        sample_size = min(_MAX_SCALING_ROWS, max(256, _MAX_SCALING_ELEMENTS // column_count))
        sample = self.values[:: 1 + len(self) // sample_size]
        if hasattr(values, "tocsr"):  # columns that are empty in these rows change no distance
            columns = np.union1d(values.indices, [0])
            values, sample = to_dense_array(values[:, columns]), to_dense_array(sample[:, columns])
        features = self.features or (Feature(""),) * values.shape[1]
        encoder = Encoder.fit(Schema(features, "", ()), np.ascontiguousarray(sample, np.float64))
        return encoder.transform(values)

    def apply_plan(self, plan: SamplingPlan) -> Any:
        """Return a new X of the same type: the kept rows of `plan`, then its synthetic rows."""
        X = self.append_synthetic_rows(replace(plan, kept_rows=None))
        if plan.kept_rows is None:
            return X
        rows = np.append(plan.kept_rows, np.arange(len(self), X.shape[0]))
        return take_rows(X, rows) if is_frame(X) else X[rows]

    def append_synthetic_rows(self, plan: SamplingPlan) -> Any:
        """Return a new X of the same type: the real rows, then the synthetic rows of `plan`."""
        if not len(plan.interpolation_factors):
            return (
                self.X.reset_index(drop=True)
                if is_pandas(self.X)
                else frame_kinds.copy_rows(self.X)
            )
        if is_pandas(self.X):
            return self._extend_with_pandas(plan)
        if is_frame(self.X):
            return self._extend_with_narwhals(plan)
        if hasattr(self.X, "tocsr"):
            return _extend_sparse_matrix(self.X, plan)
        return _extend_array(self.X, plan)

    def _extend_with_pandas(self, plan: SamplingPlan) -> Any:
        import pandas as pd

        frame, dtypes = self.X, set(self.X.dtypes)
        if self.features is None and dtypes == {np.dtype(float)}:
            values = _extend_array(self.values, plan)
            return pd.DataFrame(values, columns=frame.columns, copy=False)
        columns = [
            _extend_column(series, kind, plan)
            for kind, (_, series) in zip(self._list_kinds(), frame.items(), strict=True)
        ]
        return pd.concat(columns, axis=1).set_axis(frame.columns, axis=1)

    def _extend_with_narwhals(self, plan: SamplingPlan) -> Any:
        """Copy cells within the frame's library, which preserves every dtype."""
        import narwhals as nw
        import pandas as pd
        import pyarrow as pa
        import pyarrow.compute as pc

        frame, columns = wrap_frame(self.X), []
        for kind, series in zip(self._list_kinds(), frame.iter_columns(), strict=True):
            sources = _choose_sources(len(self), kind, plan)
            cells = frame_kinds.take_rows(series.to_native(), sources)
            column, dtype = nw.from_native(cells, series_only=True).alias(series.name), series.dtype
            is_number = dtype.is_float() or (dtype.is_integer() and dtype != nw.Int128)
            if kind in _INTERPOLATED_KINDS and (is_number or dtype.is_temporal()):
                copied = frame_kinds.convert_to_arrow(column.to_frame().to_native(), ["x"])["x"]
                real = pc.if_else(copied.is_null(nan_is_null=True), None, copied)[: len(self)]
                real_series = pd.Series(pd.arrays.ArrowExtensionArray(real))
                interpolated = pa.array(_extend_column(real_series, kind, plan))
                table = pa.table({series.name: pc.coalesce(interpolated, copied)})
                column = nw.from_arrow(table, backend=frame.implementation)[series.name]
            columns.append(column)
        return columns[0].to_frame().with_columns(columns[1:]).to_native()

    def _list_kinds(self) -> list[Kind | None]:
        """Return the feature kind of each column of the frame; None if it is not a feature."""
        kinds = {feature.name: feature.kind for feature in self.schema.features}
        return [kinds.get(name) for name in get_feature_names(self.X)]


def _read_floats(frame: Any) -> np.ndarray | None:
    """Return `frame` as an array if every column has a float dtype."""
    if is_pandas(frame):
        all_floats = all(dtype.kind == "f" for dtype in frame.dtypes)
        return frame.to_numpy(np.float64, na_value=np.nan) if all_floats else None
    wrapped = wrap_frame(frame)
    all_floats = all(dtype.is_float() for dtype in wrapped.schema.values())
    return wrapped.to_numpy() if all_floats else None


def _extend_array(X: np.ndarray, plan: SamplingPlan) -> np.ndarray:
    if X.dtype in (np.float32, np.float64):
        return plan.resample_features(np.ascontiguousarray(X), np.zeros(X.shape[1], bool))
    if X.dtype.kind in "iu":  # an offset from the lower parent, because float64 would lose digits
        parents, neighbors = X[plan.parent_pairs.T]
        low, high = np.minimum(parents, neighbors), np.maximum(parents, neighbors)
        factors = plan.interpolation_factors[:, None]
        factors = np.where(parents <= neighbors, factors, 1 - factors)
        span = high.astype(np.uint64) - low.astype(np.uint64)
        return np.concatenate((X, low + np.rint(factors * span).astype(np.uint64).astype(X.dtype)))
    floats = _extend_array(X.astype(np.float64), plan)
    return floats >= 0.5 if X.dtype == bool else floats.astype(X.dtype)


def _extend_sparse_matrix(X: Any, plan: SamplingPlan) -> Any:
    from scipy import sparse

    parents, neighbors = (X[rows].astype(np.float64) for rows in plan.parent_pairs.T)
    offsets = (neighbors - parents).multiply(plan.interpolation_factors[:, None])
    synthetic = (parents + offsets).tocsr()
    if X.dtype.kind != "f":
        synthetic.data = np.rint(synthetic.data)
        synthetic.eliminate_zeros()
    return type(X)(sparse.vstack((X, synthetic.astype(X.dtype)), format="csr"))


def _choose_sources(row_count: int, kind: str | None, plan: SamplingPlan) -> np.ndarray:
    """Return the row that each cell is copied from: the nearer, or the parent if `kind` is None."""
    parents, neighbors = plan.parent_pairs.T
    nearer = np.where(plan.interpolation_factors < 0.5, parents, neighbors)
    return np.concatenate((np.arange(row_count), parents if kind is None else nearer))


def _interpolate_times(series: Any, is_valid: np.ndarray, plan: SamplingPlan) -> Any:
    """Interpolate `series`, in whole days if all parents are whole days apart locally or in UTC."""
    import pandas as pd

    times = (pd.DatetimeIndex if series.dtype.kind == "M" else pd.TimedeltaIndex)(series)
    (parents, neighbors), zone = plan.parent_pairs.T, getattr(times, "tz", None)
    for timestamps in (times,) if zone is None else (times.tz_localize(None), times):
        span = timestamps[neighbors] - timestamps[parents]
        if (span.floor("D") == span)[is_valid].all():
            days = timestamps[parents] + (span * plan.interpolation_factors).round("D")
            if timestamps is times:
                return days
            return days.tz_localize(zone, np.ones(len(days), bool), "shift_forward")
    return times[parents] + span * plan.interpolation_factors


def _extend_column(series: Any, kind: str | None, plan: SamplingPlan) -> Any:
    """`kind` is None for a non-feature column, such as an id, which is copied from the parent."""
    import pandas as pd

    (parents, neighbors), row_count = plan.parent_pairs.T, len(series)
    copied = series.take(_choose_sources(row_count, kind, plan)).reset_index(drop=True)
    dtype, missing = series.dtype, series.isna().to_numpy()
    is_sparse = isinstance(dtype, pd.SparseDtype)
    if kind not in _INTERPOLATED_KINDS or dtype.kind not in "fiumM":
        return copied
    is_valid = ~(missing[parents] | missing[neighbors])
    if dtype.kind in "mM":
        interpolated = pd.Series(_interpolate_times(series, is_valid, plan)).astype(dtype).array
    else:
        numpy_dtype = dtype.subtype if is_sparse else getattr(dtype, "numpy_dtype", dtype)
        cells = series.to_numpy(numpy_dtype, **({"na_value": 0} if missing.any() else {}))
        interpolated = _extend_array(cells[:, None], plan)[row_count:, 0]
    result = copied.sparse.to_dense() if is_sparse else copied
    result.iloc[row_count + np.flatnonzero(is_valid)] = interpolated[is_valid]
    return result.astype(dtype)

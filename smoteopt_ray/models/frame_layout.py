"""Raw values as the typed DataFrame that a user's classifier takes."""

from dataclasses import dataclass
from typing import Any, Self, TypedDict

import numpy as np

from smoteopt_ray.data.dataset import Feature, Schema

_DEFAULT_DTYPES = {"category": "category", "boolean": "float64", "date": "datetime64[us]"}


class ColumnLayout(TypedDict):
    """One column of the frame. These keys are stored in model files."""

    name: Any
    feature: int | None  # its index in the raw values; None for a column that stays empty
    dtype: str
    levels: list[Any] | None  # the cell of each code, if the feature is discrete
    categories: list[Any] | None  # of a category dtype


@dataclass(frozen=True)
class FrameLayout:
    """The `columns` of a frame of the `library` that narwhals names, or of a "numpy" array."""

    columns: list[ColumnLayout]
    library: str = "pandas"

    @classmethod
    def from_schema(cls, schema: Schema) -> Self:
        """Return the layout of the features of `schema`: categories, dates and floats."""

        def describe_column(index: int, feature: Feature) -> ColumnLayout:
            levels, dtype = (
                list(feature.categories) or None,
                _DEFAULT_DTYPES.get(feature.kind, "float64"),
            )
            return ColumnLayout(
                name=feature.name, feature=index, dtype=dtype, levels=levels, categories=levels
            )

        return cls([describe_column(*pair) for pair in enumerate(schema.features)])

    @property
    def is_numeric(self) -> bool:
        """Whether the frame holds just the raw values, as numbers."""
        return all(
            column["feature"] == index
            and column["levels"] in (None, [0, 1])
            and column["dtype"].lower().startswith(("float", "int", "uint", "bool"))
            for index, column in enumerate(self.columns)
        )

    def list_incomplete_columns(self, values: np.ndarray) -> list[str]:
        """Return the names of the columns with a missing cell in the raw rows `values`."""
        names = {column["feature"]: column["name"] for column in self.columns}
        return [
            names.get(i) or f"x{i}" for i in np.flatnonzero(np.isnan(values).any(axis=0)).tolist()
        ]

    def create_frame(self, values: np.ndarray) -> Any:
        """Return the raw rows `values` as a frame. An unseen category is a missing cell."""
        if self.library == "numpy":
            dtype = np.dtype(self.columns[0]["dtype"])
            return values.astype(dtype if dtype.kind == "f" or _can_cast(values, dtype) else float)
        import pandas as pd

        frame = pd.DataFrame(
            {column["name"]: _create_series(column, values) for column in self.columns}
        )
        if self.library == "pandas":
            return frame
        import narwhals as nw

        from smoteopt_ray.data.readers.frame_kinds import convert_frame

        return convert_frame(frame, nw.Implementation.from_string(self.library))


def _create_series(column: ColumnLayout, values: np.ndarray) -> Any:
    import pandas as pd

    index, dtype = column["feature"], column["dtype"]
    cells = np.full(len(values), np.nan) if index is None else values[:, index]
    if column["levels"] is not None:
        cells = np.array([*column["levels"], None], object)[
            np.nan_to_num(cells, nan=-1).astype(int)
        ]
    if column["categories"] is not None:
        return pd.Series(pd.Categorical(cells, column["categories"]))
    if dtype.startswith("datetime"):
        times = pd.Series(pd.to_datetime(np.rint(cells * 1e6), unit="us", utc=True))
        return (times if "," in dtype else times.dt.tz_localize(None)).astype(dtype)
    series = pd.Series(cells)
    if dtype.lower().startswith(("int", "uint", "bool")):
        is_nullable = dtype == "boolean" or not dtype.islower() or "[" in dtype
        known = np.asarray(series.dropna() if is_nullable else series, float)
        if not _can_cast(known, np.dtype(dtype.lower().partition("[")[0].removesuffix("ean"))):
            return series
    return series.astype(dtype)


def _can_cast(values: np.ndarray, dtype: np.dtype) -> bool:
    """Whether `values` keep their value as the integers or booleans `dtype`."""
    with np.errstate(invalid="ignore"):
        return bool((values.astype(dtype) == values).all())

"""A user's fitted estimator with its decision rule, which takes the user's own columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from smoteopt_ray.data.dataset import Schema
from smoteopt_ray.data.drift import ColumnSummaries, summarize_columns
from smoteopt_ray.data.encoding import Encoder
from smoteopt_ray.data.options import format_list
from smoteopt_ray.data.readers import frame_kinds
from smoteopt_ray.data.readers.frame_kinds import get_columns, is_frame, is_pandas, wrap_frame
from smoteopt_ray.data.readers.frames import get_feature_names, list_column_names, to_dense_array
from smoteopt_ray.errors import InputError
from smoteopt_ray.estimators.feature_table import FeatureTable
from smoteopt_ray.inference.shapley import Explainer, choose_background
from smoteopt_ray.metrics.targets import ScoredRows
from smoteopt_ray.models.decision import DecisionRule
from smoteopt_ray.models.ensemble import Model
from smoteopt_ray.models.frame_layout import ColumnLayout, FrameLayout
from smoteopt_ray.models.members import RAW, EnsembleMember
from smoteopt_ray.models.sklearn_adapter import SklearnModelAdapter
from smoteopt_ray.models.transforms import FeatureTransform
from smoteopt_ray.thread_limits import limit_blas_threads


@dataclass(frozen=True, eq=False)
class EstimatorModel:
    """`schema` has the classes. The last three fields are set on the final model alone."""

    schema: Schema
    fitted: SklearnModelAdapter
    decision: DecisionRule
    columns: list[Any] | None  # of the DataFrame that it was fitted on
    backend: Any  # the `narwhals.Implementation` of that DataFrame
    validation: ScoredRows | None = None
    background: FeatureTable | None = None
    profile: tuple[Schema, ColumnSummaries] | None = None  # None for a sparse matrix
    layout: FrameLayout | None = None

    def _convert_input(self, X: Any) -> Any:
        """Return `X` with the columns and the type of the training input."""
        if self.columns is None:
            return np.asarray(X) if is_frame(X) else X
        if (columns := get_columns(X)) != self.columns:
            if missing := [name for name in self.columns if name not in columns]:
                raise InputError(
                    f"X lacks columns that the model needs: {format_list(missing, 20)}."
                )
            X = frame_kinds.select_columns(X, self.columns)
        return frame_kinds.convert_frame(X, self.backend)

    def predict_scores(self, X: Any) -> np.ndarray:
        """Return the uncalibrated scores of `X`."""
        with limit_blas_threads():
            return self.fitted.predict_scores(self._convert_input(X))

    def list_column_names(self) -> list[str]:
        """Return the names of the columns that the estimator takes."""
        assert self.background
        return list_column_names(self.background.X)

    def add_training_profile(self, table: FeatureTable) -> EstimatorModel:
        """Return the model with all that it stores of its training rows `table`."""
        rows = choose_background(
            table.X.shape, lambda rows: self.predict_scores(table.take(rows).X)
        )
        model = replace(self, background=table.take(rows))
        if not isinstance(table.values, np.ndarray):
            return model
        profile = table.schema, summarize_columns(table.schema, table.values)
        return replace(model, profile=profile, layout=_describe_layout(table))

    def get_mixable_rows(self, X: Any) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """Return the cells of `X` as numbers, and the scores of any rows of such numbers."""
        if not is_frame(X):
            convert = type(X) if hasattr(X, "tocsr") else np.asarray
            return to_dense_array(X), lambda cells: self.fitted.predict_scores(
                convert(cells.astype(X.dtype))
            )
        import pandas as pd

        series = (
            [cells for _, cells in X.items()]
            if is_pandas(X)
            else list(wrap_frame(X).iter_columns())
        )
        codes = [pd.factorize(cells.to_numpy(), use_na_sentinel=False)[0] for cells in series]
        first_rows = [np.unique(code, return_index=True)[1][code] for code in codes]

        def predict_scores(cells: np.ndarray) -> np.ndarray:
            pairs = zip(series, cells.T.astype(int), strict=True)
            if is_pandas(X):
                return self.fitted.predict_scores(
                    pd.DataFrame({s.name: s.array.take(rows) for s, rows in pairs})
                )
            first, *others = (column[rows] for column, rows in pairs)
            return self.fitted.predict_scores(first.to_frame().with_columns(others).to_native())

        return np.column_stack(first_rows).astype(float), predict_scores

    def explain(self, X: Any, classes: np.ndarray) -> np.ndarray:
        """Return the output of `Explainer.explain` for the rows `X` and their `classes`."""
        assert self.background
        cells, predict_scores = self.get_mixable_rows(
            _concatenate_rows(self._convert_input(X), self.background.X)
        )

        def predict(rows: np.ndarray) -> np.ndarray:
            return self.decision.predict_log_odds(predict_scores(rows))

        return Explainer(cells[len(classes) :], predict, predict).explain(
            cells[: len(classes)], classes
        )

    def convert_to_stored_model(self) -> Model:
        """Return the equal model that reads typed values, as the command line has them."""
        if not (self.profile and self.layout and self.background):
            raise InputError("A model of a sparse matrix cannot be stored. Fit it on a DataFrame.")
        (columns, summaries), values = self.profile, np.array(self.background.values, float)
        schema = replace(self.schema, features=columns.features)
        member = EnsembleMember(RAW, FeatureTransform(), [replace(self.fitted, layout=self.layout)])
        encoder = Encoder.fit(schema, values)
        model = Model(
            schema, encoder, [member], self.decision, summaries, None, self.validation, values
        )
        try:
            with limit_blas_threads():
                is_equal = np.allclose(
                    model.predict_scores(values), self.predict_scores(self.background.X), atol=1e-5
                )
        except Exception:  # the estimator may raise anything for an empty column
            is_equal = False
        if not is_equal:
            raise InputError(
                "The estimator depends on more of X than its numbers, categories, booleans and "
                "datetimes, such as free text or an identifier, so the command line cannot run it. "
                "Convert or drop those columns, or store the search with pickle."
            )
        return model


def _concatenate_rows(first: Any, second: Any) -> Any:
    if hasattr(second, "tocsr"):
        return type(second)(np.vstack((to_dense_array(first), second.toarray())))
    if not is_frame(second):
        return np.vstack((first.toarray() if hasattr(first, "toarray") else first, second))
    if not is_pandas(second):
        import narwhals as nw

        frames = [wrap_frame(first), wrap_frame(second)]
        casts = [
            nw.col(name).cast(nw.Float64 if dtype.is_numeric() else nw.String)
            for name, dtype in frames[1].schema.items()
            if dtype != frames[0].schema[name]
        ]
        return nw.concat([frame.with_columns(casts) for frame in frames]).to_native()
    import pandas as pd

    frame = pd.concat([first, second], ignore_index=True)  # it decodes categories that differ
    return frame.astype(dict.fromkeys(second.select_dtypes("category"), "category"))


def _describe_layout(table: FeatureTable) -> FrameLayout:
    if not is_frame(table.X):
        column = ColumnLayout(
            name="", feature=0, dtype=str(table.X.dtype), levels=None, categories=None
        )
        return FrameLayout([column], "numpy")
    features = {
        feature.name: (index, feature) for index, feature in enumerate(table.schema.features)
    }
    discrete = np.flatnonzero(table.schema.is_discrete)
    # One row for each level keeps the conversion to pandas small.
    rows = np.unique(
        [0, *(r for i in discrete for r in np.unique(table.values[:, i], return_index=True)[1])]
    )
    sample, columns = table.take(rows), []
    frame = sample.X if is_pandas(sample.X) else wrap_frame(sample.X).to_pandas()
    for name, (label, series) in zip(get_feature_names(frame), frame.items(), strict=True):
        index, feature = features.get(name, (None, None))
        levels = None
        if feature and index in discrete:
            cells = dict(zip(sample.values[:, index].tolist(), series.tolist(), strict=True))
            levels = [cells.get(code) for code in range(len(feature.categories) or 2)]
        categories = series.cat.categories.tolist() if series.dtype == "category" else None
        columns.append(
            ColumnLayout(
                name=label,
                feature=index,
                dtype=str(series.dtype),
                levels=levels,
                categories=categories,
            )
        )
    return FrameLayout(
        columns, "pandas" if is_pandas(table.X) else str(wrap_frame(table.X).implementation)
    )

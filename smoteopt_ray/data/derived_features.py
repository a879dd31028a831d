"""Features derived from raw columns: target statistics of large categories, and calendar fields."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from smoteopt_ray.array_record import ArrayRecord
from smoteopt_ray.data.dataset import Dataset, Feature, Schema
from smoteopt_ray.seeds import create_rng

MAX_DIRECT_LEVELS = 16  # a category with more levels is replaced by its statistics
MAX_STATISTIC_CLASSES = 8
FOLD_COUNT = 10
FREQUENCY_ROWS = 4_000
_CALENDAR_FIELDS = ("weekday", "day", "month", "hour")


@dataclass(frozen=True, eq=False)
class FeatureDeriver(ArrayRecord):
    """Maps raw rows to their other columns, then the statistics, then the calendar fields."""

    STORED_KEYS: ClassVar = {key: key for key in ("categories", "offsets", "statistics", "dates")}

    categories: np.ndarray  # the indices of the replaced features
    offsets: np.ndarray  # where each one's rows of `statistics` start, and their total count
    statistics: np.ndarray  # rows: unseen, missing, each level; columns: log frequency, log ratios
    dates: np.ndarray  # the indices of the date features

    @staticmethod
    def applies_to(schema: Schema) -> bool:
        """Whether `schema` has a large category or a date."""
        return any(
            len(f.categories) > MAX_DIRECT_LEVELS or f.kind == "date" for f in schema.features
        )

    @classmethod
    def fit_transform(cls, dataset: Dataset, seed: int) -> tuple[Self, Dataset]:
        """Fit on `dataset`, and derive its own rows out of fold, with folds drawn from `seed`."""
        features = dataset.schema.features
        sizes = np.array([len(feature.categories) for feature in features])
        categories = np.flatnonzero(sizes > MAX_DIRECT_LEVELS)
        dates = np.flatnonzero([feature.kind == "date" for feature in features])
        offsets = np.append(0, (sizes[categories] + 2).cumsum())
        labels = range(1, min(len(dataset.schema.classes), MAX_STATISTIC_CLASSES + 1))
        deriver = cls(categories, offsets, np.empty((offsets[-1], 1 + len(labels))), dates)
        # A row never sees its own label, nor those of its group, which test rows would not either.
        units = np.arange(len(dataset)) if dataset.split_groups is None else dataset.split_groups
        units = np.unique(units, return_inverse=True)[1]
        folds = (
            create_rng(seed, "target statistics").permutation(units.max() + 1)[units] % FOLD_COUNT
        )
        out_of_fold = np.empty((len(dataset), len(categories), 1 + len(labels)))
        class_count = len(dataset.schema.classes)
        for index, levels in enumerate(deriver._find_levels(dataset.values).T):
            start, end = offsets[index : index + 2]
            cells = (folds * (end - start) + levels - start) * class_count + dataset.y
            shape = FOLD_COUNT, end - start, class_count
            counts = np.bincount(cells, minlength=np.prod(shape)).reshape(shape)
            total = counts.sum(axis=0)
            deriver.statistics[start:end] = _compute_statistics(total, labels)
            statistics = _compute_statistics(total - counts, labels)
            out_of_fold[:, index] = statistics[folds, levels - start]
            out_of_fold[:, index, 0] = deriver.statistics[levels, 0]  # it reveals no label
        values = deriver._assemble(dataset.values, out_of_fold)
        return deriver, replace(
            dataset, schema=deriver.derive_schema(dataset.schema), values=values
        )

    def validate_shapes(self, schema: Schema) -> bool:
        """Whether `statistics` has a row for every level of the large categories of `schema`."""
        sizes = [len(schema.features[index].categories) + 2 for index in self.categories]
        return np.diff(self.offsets).tolist() == sizes and len(self.statistics) == sum(sizes)

    def _find_levels(self, values: np.ndarray) -> np.ndarray:
        codes = values[:, self.categories]
        return self.offsets[:-1] + np.where(
            np.isnan(codes), 1, np.where(codes < 0, 0, codes + 2)
        ).astype(int)

    def _assemble(self, values: np.ndarray, statistics: np.ndarray) -> np.ndarray:
        seconds = values[:, self.dates]
        days = np.floor(seconds / 86400)
        is_known = np.isfinite(days)
        calendar = np.where(is_known, days, 0).astype(np.int64).astype("datetime64[D]")
        months = calendar.astype("datetime64[M]")
        fields = [
            (days + 3) % 7,
            (calendar - months).astype(int),
            months.astype(int) % 12,
            seconds % 86400 // 3600,
        ]
        others = np.delete(values, self.categories, axis=1)
        fields = [np.where(is_known, field, np.nan) for field in fields]
        return np.hstack(
            (
                others,
                statistics.reshape(len(values), len(self.categories) * statistics.shape[2]),
                *fields,
            )
        )

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Return the derived rows of raw `values` that were not fitted on."""
        return self._assemble(values, self.statistics[self._find_levels(values)])

    def list_source_columns(self, feature_count: int) -> np.ndarray:
        """Return the raw column, among `feature_count`, that each derived column depends on."""
        others = np.delete(np.arange(feature_count), self.categories)
        statistics = np.repeat(self.categories, self.statistics.shape[1])
        return np.concatenate((others, statistics, np.tile(self.dates, len(_CALENDAR_FIELDS))))

    def derive_schema(self, schema: Schema) -> Schema:
        """Return the schema of the derived rows of a table with this `schema`."""
        features = schema.features
        names = [
            f"{features[i].name} ({n})"
            for i in self.categories
            for n in range(self.statistics.shape[1])
        ]
        names += [f"{features[i].name} ({field})" for field in _CALENDAR_FIELDS for i in self.dates]
        others = [feature for index, feature in enumerate(features) if index not in self.categories]
        return replace(schema, features=(*others, *map(Feature, names)))


def _compute_statistics(counts: np.ndarray, labels: range) -> np.ndarray:
    """Return each level's log frequency, and its smoothed log risk ratio for each of `labels`."""
    sizes = counts.sum(axis=-1, keepdims=True)
    priors = (counts.sum(axis=-2, keepdims=True) + 0.5) / (sizes.sum(axis=-2, keepdims=True) + 1)
    # A gamma prior worth two rows of the class: a level needs a few of them to move the ratio.
    ratios = (counts[..., labels] + 2) / (sizes * priors[..., labels] + 2)
    # Per a fixed number of rows, because a fold's trees also predict with all rows' statistics.
    frequencies = sizes * FREQUENCY_ROWS / (sizes.sum(axis=-2, keepdims=True) + 1)
    return np.concatenate((np.log1p(frequencies), np.log(ratios)), axis=-1)

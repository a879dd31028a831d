"""Encode a table in the user's units as the float32 matrix in which distances are measured."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from smoteopt_ray.array_record import ArrayRecord
from smoteopt_ray.data.dataset import Schema

type Moments = tuple[np.ndarray, np.ndarray, np.ndarray]  # origin, mean and scale

MAX_LEVELS = 64
CLIP = 1e6  # standard deviations; sums of squares stay far inside float32
_ELEMENT_BATCH_SIZE = 1 << 17
_BOOLEAN_SCALE = np.sqrt(2.0)  # a differing boolean adds the same distance as a differing category


@dataclass(frozen=True, eq=False)
class Encoder(ArrayRecord):
    """Imputation, scaling and indicators, all learnt from training rows.

    Encoded columns come in this order: continuous, boolean, category and missing indicators.
    """

    STORED_KEYS: ClassVar = {key: key for key in ("continuous", "origin", "mean", "scale")} | {
        "indicated": "indicator_features",
        "level": "indicator_categories",
        "when_missing": "is_missing_default",
        "height": "indicator_values",
    }

    continuous: np.ndarray  # indices into the schema's features
    origin: np.ndarray  # the minimum: subtracting it first preserves the precision of 1e12 + x
    mean: np.ndarray  # relative to `origin`
    scale: np.ndarray  # 1 / standard deviation; 0 for a constant or empty column
    indicator_features: np.ndarray  # for each indicator: the index of its feature,
    indicator_categories: np.ndarray  # the value that activates it,
    is_missing_default: np.ndarray  # whether a missing value activates it too,
    indicator_values: np.ndarray  # and its value when active

    @classmethod
    def fit(cls, schema: Schema, values: np.ndarray, missing_indicators: bool = False) -> Encoder:
        """Fit an encoder to the training `values` of the features in `schema`.

        With `missing_indicators`, each column that has missing values gets one more indicator.
        """
        kinds = np.array([feature.kind for feature in schema.features], str)
        has_indicator = np.zeros(len(kinds), bool)
        if missing_indicators:
            has_indicator = np.isnan(np.max(values, axis=0, initial=-np.inf))
        indicators: list[tuple] = []
        for index in np.flatnonzero(kinds == "boolean"):
            is_mostly_true = np.sum(values[:, index] == 1) > np.sum(values[:, index] == 0)
            indicators.append((index, 1.0, is_mostly_true, _BOOLEAN_SCALE))
        for index in np.flatnonzero(kinds == "category"):
            for rank, category in enumerate(_find_frequent_categories(values[:, index])):
                indicators.append((index, category, rank == 0 and not has_indicator[index], 1.0))
        for index in np.flatnonzero(has_indicator):  # NaN equals nothing: active only if missing
            value = 1.0 if kinds[index] == "category" else _BOOLEAN_SCALE
            indicators.append((index, np.nan, True, value))
        indices, categories, defaults, scales = np.array(indicators, float).reshape(-1, 4).T.copy()
        continuous = np.flatnonzero(np.logical_not(schema.is_discrete))
        moments = _compute_moments(values, continuous)
        return cls(continuous, *moments, indices.astype(np.int64), categories, defaults > 0, scales)

    @property
    def is_discrete(self) -> np.ndarray:
        """For each encoded column, whether it is an indicator, which cannot be interpolated."""
        return np.repeat([False, True], [len(self.continuous), len(self.indicator_features)])

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Encode `values`, which have one column per feature, as a float32 matrix."""
        offset = len(self.continuous)
        encoded = np.empty((len(values), offset + len(self.indicator_features)), np.float32)
        for rows in _iterate_batches(*encoded.shape):
            block = values[rows].take(self.continuous, axis=1) - self.origin
            block -= self.mean
            with np.errstate(over="ignore", invalid="ignore"):
                block *= self.scale
            block[np.isnan(block)] = 0.0
            encoded[rows, :offset] = block.clip(-CLIP, CLIP, out=block)
            if len(self.indicator_features):
                codes = values[rows].take(self.indicator_features, axis=1)
                is_active = codes == self.indicator_categories
                is_active |= np.isnan(codes) & self.is_missing_default
                encoded[rows, offset:] = is_active * self.indicator_values
        return encoded


def _iterate_batches(row_count: int, column_count: int) -> Iterator[slice]:
    step = max(1, _ELEMENT_BATCH_SIZE // max(1, column_count))
    return (slice(start, start + step) for start in range(0, row_count, step))


def _compute_moments(values: np.ndarray, columns: np.ndarray) -> Moments:
    low = np.fmin.reduce(values, axis=0, initial=np.inf)[columns].astype(float)
    span = np.fmax.reduce(values, axis=0, initial=-np.inf)[columns] - low
    varies = span > 1e-300
    low[np.isinf(low)] = 0.0
    span[~varies] = 1.0
    count, total, squares = np.zeros((3, len(columns)))
    for rows in _iterate_batches(len(values), len(columns)):
        unit = values[rows].take(columns, axis=1) - low
        unit /= span  # in [0, 1]: no square overflows
        count += len(unit)
        if (missing := np.isnan(unit)).any():
            unit[missing] = 0.0
            count -= missing.sum(axis=0)
        total += np.einsum("ij->j", unit)  # faster than `sum` for few columns
        squares += np.einsum("ij,ij->j", unit, unit)
    count = np.maximum(count, 1)
    mean = total / count
    deviation = np.sqrt(np.maximum(squares / count - mean**2, 0.0)) * span
    return low, mean * span, np.divide(1.0, deviation, out=np.zeros_like(low), where=varies)


def _find_frequent_categories(codes: np.ndarray) -> np.ndarray:
    counts = np.bincount(codes[codes >= 0].astype(np.int64))
    return np.argsort(-counts, kind="stable")[: min(MAX_LEVELS, np.count_nonzero(counts))]

"""Per-column training summaries, and a streaming check of new rows against them.

Each statistic of a column is a proportion. A column is reported if one of them differs from its
training value both significantly (a G-test, corrected for the number of columns) and by at least
`MIN_DIFFERENCE`. Proportions assume no distribution, so skew and heavy tails raise no false alarm.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from smoteopt_ray.array_record import ArrayRecord
from smoteopt_ray.data.dataset import Feature, Schema
from smoteopt_ray.data.options import quote_value

MIN_ROWS = 5  # a smaller batch is not checked
MIN_REFUSED_ROWS = 30  # an empty column in fewer rows is only reported
MIN_DIFFERENCE = 0.15
_FALSE_ALARM_RATE = 0.005  # per batch, for one statistic of each column
_QUANTILES = (0, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97, 1)
_CUT_COUNT = 2 * len(_QUANTILES)  # one just below and one just above each quantile, for ties
_SAMPLE_ELEMENTS = 1 << 18
# A column's statistics. `_SPECIAL` counts zeros of a number, and unseen values of a category.
# Zeros are counted separately because a change of units does not affect them.
_MISSING, _SPECIAL, _FIRST_CUT = range(3)


@dataclass(frozen=True, eq=False)
class ColumnSummaries(ArrayRecord):
    """Each array has one row per feature.

    The statistics are the missing fraction, the fraction of zeros or unseen categories, and for
    each cut point the fraction of nonzero numbers up to it or the frequency of that category.
    """

    STORED_KEYS: ClassVar = {key: key for key in ("cut_points", "sample_sizes", "lower", "upper")}

    cut_points: np.ndarray  # quantiles of nonzero numbers, or the most frequent codes
    sample_sizes: np.ndarray  # the denominator of each statistic
    lower: np.ndarray  # the range of each statistic's training value
    upper: np.ndarray

    def validate_shapes(self, feature_count: int) -> bool:
        """Return whether all arrays have the shapes for `feature_count` features."""
        shapes = {array.shape for array in (self.sample_sizes, self.lower, self.upper)}
        expected = (feature_count, _FIRST_CUT + _CUT_COUNT)
        return shapes == {expected} and self.cut_points.shape == (feature_count, _CUT_COUNT)


@dataclass(frozen=True)
class Drift:
    """A `column` whose distribution has changed, and a `message` that describes how."""

    column: str
    message: str
    is_emptied: bool = False  # filled in most training rows, and in none of many new rows


def summarize_columns(
    schema: Schema, values: np.ndarray, y: np.ndarray | None = None
) -> ColumnSummaries:
    """Summarize the training `values` of the features in `schema`.

    Pass class indices as `y` if `values` may have been resampled. New rows may then resemble any of
    the large classes, since each may be the real majority.
    """
    rows = _sample_rows(values, 8 * _SAMPLE_ELEMENTS, 20_000)
    sample = np.asarray(values[rows], np.float64)
    cut_points = np.array(list(map(_choose_cut_points, schema.features, sample.T, strict=True)))
    counts, sizes = _count_statistics(schema, sample, cut_points)
    for index, feature in enumerate(schema.features):
        if feature.kind == "category":  # Good-Turing: singletons estimate the unseen fraction
            counts[index, _SPECIAL] = np.count_nonzero(_count_codes(sample[:, index]) == 1)
    fractions = [counts / np.maximum(sizes, 1)]
    if y is not None:
        class_sizes = np.bincount(y[rows])
        for label in np.flatnonzero(2 * class_sizes >= class_sizes.max()):
            counts, totals = _count_statistics(schema, sample[y[rows] == label], cut_points)
            fractions.append(np.where(totals, counts / np.maximum(totals, 1), fractions[0]))
    return ColumnSummaries(cut_points, sizes, np.min(fractions, 0), np.max(fractions, 0))


class DriftCheck:
    """Compares batches of `schema`'s features with training `summaries`, in constant memory."""

    def __init__(self, schema: Schema, summaries: ColumnSummaries) -> None:
        self._schema, self._features, self._summaries = schema, schema.features, summaries
        self._totals = np.zeros((2, *summaries.lower.shape))  # numerators, denominators
        self._empty = np.ones(len(schema.features), bool)
        self._row_count, self._squared_weights = 0, 0.0

    def add_batch(self, values: np.ndarray) -> None:
        """Count the rows of `values`. A large batch is sampled, but empty columns are exact."""
        if not len(values):
            return
        sample = values[_sample_rows(values, _SAMPLE_ELEMENTS, 4_096)]
        weight = len(values) / len(sample)
        self._totals += weight * _count_statistics(self._schema, sample, self._summaries.cut_points)
        self._row_count += len(values)
        self._squared_weights += weight * len(values)
        self._empty &= np.isnan(sample).all(axis=0)
        self._empty[self._empty] = np.isnan(values[:, self._empty]).all(axis=0)

    def find_drift(self, allow_empty: Collection[str] = ()) -> list[Drift]:
        """Return at most one finding per column. Columns in `allow_empty` are not `is_emptied`."""
        if self._row_count < MIN_ROWS:
            return []
        training, (counts, totals) = self._summaries, self._totals
        observed = counts / np.maximum(totals, 1)
        expected = observed.clip(training.lower, training.upper)
        sizes = totals * self._row_count / self._squared_weights  # Kish's effective sample size
        log_ratio = _compute_log_ratio(observed, sizes, expected, training.sample_sizes)
        is_large = np.abs(observed - expected) >= MIN_DIFFERENCE
        is_large[:, _MISSING] |= self._empty
        changed = is_large & (log_ratio > np.log(len(self._features) / _FALSE_ALARM_RATE))
        changed[[feature.kind == "date" for feature in self._features], _SPECIAL:] = False
        emptied = self._empty & (training.lower[:, _MISSING] < 0.5)
        emptied &= self._row_count >= MIN_REFUSED_ROWS
        changed[:, _MISSING] |= emptied
        findings = []
        for index in np.flatnonzero(changed.any(axis=1)).tolist():
            name, statistic = self._features[index].name, int(changed[index].argmax())
            if statistic >= _FIRST_CUT:
                statistic = int((log_ratio[index] * changed[index]).argmax())
            fractions = observed[index, statistic], expected[index, statistic]
            change = self._describe_change(index, statistic, *fractions)
            is_emptied = bool(emptied[index]) and name not in allow_empty
            findings.append(Drift(name, f"Column {quote_value(name)} {change}", is_emptied))
        return findings

    def _describe_change(self, index: int, statistic: int, observed: float, expected: float) -> str:
        feature, comparison = self._features[index], f"against {expected:.0%} in training."
        if statistic == _MISSING:
            extent = f"all {self._row_count:,}" if self._empty[index] else f"{observed:.0%} of the"
            return f"is empty in {extent} rows, {comparison}"
        if statistic == _SPECIAL and feature.kind == "category":
            return f"has categories unseen in training in {observed:.0%} of its values."
        if statistic == _SPECIAL:
            return f"is 0 in {observed:.0%} of its values, {comparison}"
        cut = self._summaries.cut_points[index, statistic - _FIRST_CUT]
        if self._schema.is_discrete[index]:
            category = feature.categories[int(cut)] if feature.kind == "category" else bool(cut)
            return f"is {quote_value(category)} in {observed:.0%} of its values, {comparison}"
        side = "below"
        if observed < expected:
            side, observed, expected = "above", 1 - observed, 1 - expected
        return (
            f"has shifted or is in other units: {observed:.0%} of its nonzero values are {side} "
            f"{cut:.5g}, against {expected:.0%} in training."
        )


def _sample_rows(values: np.ndarray, max_elements: int, max_rows: int) -> np.ndarray | slice:
    """Return seeded random indices: a stride would alias with periodic rows."""
    size = min(max_rows, max(512, max_elements // values.shape[1]))
    if len(values) <= size:
        return slice(None)
    return np.sort(np.random.default_rng(0).choice(len(values), size, replace=False))


def _count_codes(values: np.ndarray) -> np.ndarray:
    return np.bincount(values[values >= 0].astype(np.int64))


def _choose_cut_points(feature: Feature, values: np.ndarray) -> np.ndarray:
    cut_points = np.full(_CUT_COUNT, np.nan)
    if feature.kind in ("category", "boolean"):
        codes = np.argsort(-_count_codes(values), kind="stable")[:_CUT_COUNT]
        cut_points[: len(codes)] = codes
    elif len(nonzero := np.sort(values[np.abs(values) > 0])):
        quantiles = nonzero[np.rint(np.multiply(_QUANTILES, len(nonzero) - 1)).astype(int)]
        margin = 1e-6 * np.abs(quantiles)  # absorbs a round trip through float32
        margin = np.minimum(margin, 1e-3 * nonzero[-1] - 1e-3 * nonzero[0] or np.inf)
        cut_points[:] = np.concatenate((quantiles - margin, quantiles + margin))
    return cut_points


def _count_statistics(schema: Schema, values: np.ndarray, cut_points: np.ndarray) -> np.ndarray:
    """Return numerators and denominators, with shape (2, features, statistics)."""
    columns, is_discrete = values.T.copy(), schema.is_discrete
    counts, sizes = totals = np.empty((2, len(columns), _FIRST_CUT + _CUT_COUNT))
    is_special = np.where(is_discrete[:, None], columns < 0, columns == 0)
    counts[:, _MISSING], sizes[:, _MISSING] = np.isnan(columns).sum(axis=1), len(values)
    counts[:, _SPECIAL] = is_special.sum(axis=1)
    sizes[:, _SPECIAL] = len(values) - counts[:, _MISSING]
    sizes[:, _FIRST_CUT:] = (sizes[:, _SPECIAL] - counts[:, _SPECIAL])[:, None]
    columns[is_special] = np.nan
    for mask, compare in ((is_discrete, np.equal), (~is_discrete, np.less_equal)):
        matches = compare(columns[mask, None, :], cut_points[mask, :, None])
        counts[mask, _FIRST_CUT:] = np.bitwise_count(np.packbits(matches, axis=2)).sum(axis=2)
    return totals


def _compute_log_ratio(
    first: np.ndarray, first_size: np.ndarray, second: np.ndarray, second_size: np.ndarray
) -> np.ndarray:
    """Return the log-likelihood ratio against equal proportions: half the G statistic."""

    def compute_entropy(fraction: np.ndarray) -> np.ndarray:
        fraction = fraction.clip(1e-12, 1 - 1e-12)
        return -fraction * np.log(fraction) - (1 - fraction) * np.log1p(-fraction)

    size = first_size + second_size
    pooled = (first * first_size + second * second_size) / np.maximum(size, 1e-12)
    separate = first_size * compute_entropy(first) + second_size * compute_entropy(second)
    return size * compute_entropy(pooled) - separate

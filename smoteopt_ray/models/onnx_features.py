"""The ONNX form of the steps from raw values to a model's input."""

import numpy as np

from smoteopt_ray.data.derived_features import FeatureDeriver
from smoteopt_ray.data.encoding import CLIP, Encoder
from smoteopt_ray.models.onnx_graph import Tensor


def export_encoder(encoder: Encoder, values: Tensor) -> Tensor:
    """Return `encoder.transform(values)`, rounded alike, since trees split on the result."""
    parts = []
    if len(encoder.continuous):
        scaled = (values.take(encoder.continuous) - encoder.origin - encoder.mean) * encoder.scale
        parts.append(scaled.apply("IsNaN").select(0, scaled).clip(-CLIP, CLIP))
    if len(encoder.indicator_features):
        codes = values.take(encoder.indicator_features)
        is_default = codes.apply("IsNaN").apply("And", encoder.is_missing_default)
        is_active = codes.apply("Equal", encoder.indicator_categories).apply("Or", is_default)
        parts.append(is_active.cast(float) * encoder.indicator_values)
    return values.graph.concatenate(parts).round_to_float32()


def export_deriver(deriver: FeatureDeriver, values: Tensor, feature_count: int) -> Tensor:
    """Return `deriver.transform(values)`, where `values` has `feature_count` columns."""
    graph, others = values.graph, np.delete(np.arange(feature_count), deriver.categories)
    parts = [values.take(others)] if len(others) else []
    if len(deriver.categories):
        codes = values.take(deriver.categories)
        levels = codes.apply("IsNaN").select(1, (codes < 0).select(0, codes + 2))
        indices = (levels + deriver.offsets[:-1].astype(float)).cast(np.int64)
        parts.append(graph.add_node("Gather", deriver.statistics, indices).apply("Flatten"))
    if len(deriver.dates):
        parts += _export_calendar_fields(values.take(deriver.dates))
    return graph.concatenate(parts)


def _export_calendar_fields(seconds: Tensor) -> list[Tensor]:
    """Count in 400-year eras from 1 March of year 0, so that a leap day ends its year."""
    days = seconds // 86400
    era_day = (days + 719468) % 146097
    year = (era_day - era_day // 1460 + era_day // 36524 - era_day // 146096) // 365
    year_day = era_day - (year * 365 + year // 4 - year // 100)
    month = (year_day * 5 + 2) // 153
    day = year_day - (month * 153 + 2) // 5
    return [(days + 3) % 7, day, (month + 2) % 12, seconds % 86400 // 3600]

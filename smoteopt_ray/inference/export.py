"""A model as one ONNX file, checked against the model with onnxruntime."""

import json
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import numpy as np

from smoteopt_ray import __version__, storage
from smoteopt_ray.data.dataset import Feature, Schema
from smoteopt_ray.data.options import format_list
from smoteopt_ray.errors import InputError, RunError
from smoteopt_ray.models.ensemble import Model
from smoteopt_ray.models.members import RAW
from smoteopt_ray.models.onnx_features import export_deriver, export_encoder
from smoteopt_ray.models.onnx_graph import Graph, Tensor
from smoteopt_ray.seeds import create_rng

OUTPUTS = ("prediction", "probabilities")
TOLERANCE = 1e-4
CHECKED_ROWS = 500
# Rounding moves a few rows across a step, such as a sign vote or a tie between neighbors.
MAX_MISMATCH_FRACTION = 0.005
IR_VERSION = 10
_MISSING_CODE, _UNSEEN_TEXT = -2, "\ufffd"


def _is_text(feature: Feature) -> bool:
    is_yes_no = feature.source_format.lower() not in ("", "false/true")
    return feature.kind == "category" or (feature.kind == "boolean" and is_yes_no)


def _list_levels(feature: Feature) -> tuple[str, ...]:
    return feature.categories or tuple(feature.source_format.split("/"))


def _map_spellings(feature: Feature, schema: Schema) -> dict[str, int]:
    """Return the code that `predict` gives each level, in any usual case, and each missing text."""
    import pyarrow as pa

    from smoteopt_ray.data.readers.cells import MISSING
    from smoteopt_ray.data.readers.frames import read_feature_values

    cases = str, str.lower, str.upper, str.title, str.capitalize
    texts = [convert(level) for convert in cases for level in _list_levels(feature)]
    texts = list(dict.fromkeys([*texts, *MISSING, *schema.missing]))
    single = Schema((feature,), "", (), schema.missing)
    codes = read_feature_values(pa.table({feature.name: texts}), single)[:, 0]
    return dict(
        zip(texts, np.nan_to_num(codes, nan=_MISSING_CODE).astype(int).tolist(), strict=True)
    )


def _export_column(column: Tensor, feature: Feature, schema: Schema) -> Tensor:
    from smoteopt_ray.data.readers.numbers import parse_missing_codes

    if not _is_text(feature):
        for code in parse_missing_codes(schema.missing, ".") if schema.missing else ():
            column = column.apply("Equal", code).select(np.nan, column)
        return column
    codes = _map_spellings(feature, schema)
    column = column.apply(
        "LabelEncoder",
        domain="ai.onnx.ml",
        keys_strings=list(codes),
        values_int64s=list(codes.values()),
        default_int64=-1 if feature.kind == "category" else _MISSING_CODE,
    ).cast(float)
    return column.apply("Equal", _MISSING_CODE).select(np.nan, column)


def _export_scores(model: Model, values: Tensor) -> Tensor:
    if model.deriver:
        values = export_deriver(model.deriver, values, len(model.schema.features))
    inputs, encoded, terms = {RAW: values}, export_encoder(model.encoder, values), []
    for member in model.members:
        if member.distance not in inputs:
            width = len(model.encoder.is_discrete)
            inputs[member.distance] = member.transform.export_onnx(encoded, width)
        columns = [part.export_onnx(inputs[member.distance]) for part in member.models]
        terms.append(values.graph.concatenate(columns) * member.weight)
    return sum(terms[1:], terms[0])


def _export_outputs(model: Model, scores: Tensor) -> None:
    graph, rule, labels = scores.graph, model.decision, np.array(model.schema.classes)
    margins = scores - rule.thresholds
    if len(labels) == 2:
        scores, margins = (graph.concatenate([scores * 0, x]) for x in (scores, margins))
    indices = margins.apply("ArgMax", axis=1, keepdims=0)
    labels_array = labels.astype(object) if labels.dtype.kind == "U" else labels
    table = graph.add_node("Constant", value=labels_array)
    table.apply("Gather", indices, output=OUTPUTS[0])
    logits = (scores * rule.slope + rule.intercepts).take(labels.argsort())
    logits.apply("Softmax", axis=1, output=OUTPUTS[1])


def _create_proto(model: Model, metadata: Mapping[str, Any]) -> Any:
    from onnx import TensorProto, helper

    schema, labels = model.schema, np.array(model.schema.classes)
    graph = Graph("_" * (1 + max(len(f.name) - len(f.name.lstrip("_")) for f in schema.features)))
    columns = [_export_column(Tensor(graph, f.name), f, schema) for f in schema.features]
    _export_outputs(model, _export_scores(model, graph.concatenate(columns)))
    declare, types = helper.make_tensor_value_info, (TensorProto.DOUBLE, TensorProto.STRING)
    inputs = [declare(f.name, types[_is_text(f)], ["rows", 1]) for f in schema.features]
    outputs = [
        declare(OUTPUTS[0], helper.np_dtype_to_tensor_dtype(labels.dtype), ["rows"]),
        declare(OUTPUTS[1], TensorProto.DOUBLE, ["rows", len(labels)]),
    ]
    proto = helper.make_model(
        helper.make_graph(graph.nodes, "smoteopt", inputs, outputs),
        opset_imports=[helper.make_opsetid(*item) for item in graph.opsets.items()],
        ir_version=IR_VERSION,
        producer_name="smoteopt",
        producer_version=__version__,
    )
    properties = {"classes": np.sort(labels).tolist(), **metadata}
    properties["dates"] = [feature.name for feature in schema.features if feature.kind == "date"]
    if len(labels) == 2:
        threshold = model.decision.probability_threshold
        properties |= {"positive": schema.classes[1], "threshold": threshold}
    helper.set_model_props(proto, {key: json.dumps(value) for key, value in properties.items()})
    return proto


def _generate_rows(model: Model, missing_fraction: float) -> np.ndarray:
    """Return mixtures of training cells, all levels, unseen ones, and a `missing_fraction`."""
    rng, features = create_rng(0, "export"), model.schema.features
    values = rng.normal(size=(CHECKED_ROWS, len(features)))
    encoder, kept = model.encoder, np.arange(len(features))
    kept = np.delete(kept, model.deriver.categories) if model.deriver else kept
    for index, column in enumerate(kept[encoder.continuous[encoder.continuous < len(kept)]]):
        values[:, column] /= encoder.scale[index] or 1
        values[:, column] += encoder.origin[index] + encoder.mean[index]
    for column in np.flatnonzero(model.schema.is_discrete):
        count = len(features[column].categories)
        values[:, column] = rng.integers(-bool(count), count or 2, CHECKED_ROWS)
    if model.background is not None:
        real = model.background[rng.integers(len(model.background), size=CHECKED_ROWS)]
        values = np.where(rng.random(values.shape) < rng.random((CHECKED_ROWS, 1)), values, real)
    return np.where(rng.random(values.shape) < missing_fraction, np.nan, values)


def create_onnx_inputs(schema: Schema, values: np.ndarray) -> dict[str, np.ndarray]:
    """Return the inputs of an exported model for the raw `values` of the features in `schema`."""
    inputs = {}
    for feature, cells in zip(schema.features, values.T[:, :, None], strict=True):
        if _is_text(feature):
            texts = np.array([*_list_levels(feature), "", _UNSEEN_TEXT], object)
            cells = texts[np.nan_to_num(cells, nan=_MISSING_CODE).astype(int)]
        inputs[feature.name] = np.ascontiguousarray(cells)
    return inputs


def _verify_content(model: Model, content: bytes) -> float:
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)
    values, labels = _generate_rows(model, 0.03), np.array(model.schema.classes)
    try:
        scores = model.predict_scores(values)
    except InputError:  # a user's estimator that takes no missing cells
        scores = model.predict_scores(values := _generate_rows(model, 0.0))
    try:
        session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
        predicted, probabilities = session.run(None, create_onnx_inputs(model.schema, values))
    except Exception as error:  # onnxruntime's errors have no common base
        raise RunError(
            f"onnxruntime cannot run this model ({error}). Nothing was written."
        ) from None
    expected = model.decision.predict_probabilities(scores)[:, labels.argsort()]
    errors = np.abs(probabilities - expected).max(axis=1)
    is_equal = (errors <= TOLERANCE) & (predicted == labels[model.decision.predict_classes(scores)])
    if 1 - is_equal.mean() > MAX_MISMATCH_FRACTION:
        raise RunError(
            f"The exported model differs on {np.sum(~is_equal)} of {CHECKED_ROWS} checked rows, by "
            f"up to {errors.max():.2g}. Nothing was written. Serve it with smoteopt_ray.load."
        )
    return float(errors.max())


def export_model(model: Model, metadata: Mapping[str, Any], location: str) -> float:
    """Write `model` with `metadata` to `location`; return the largest error of a probability."""
    if not location.lower().endswith(".onnx"):
        raise InputError(f"The exported file is ONNX, so end its name in .onnx, unlike {location}.")
    if not all(map(find_spec, ("onnx", "onnxruntime"))):
        raise InputError(
            'Exporting needs the extra onnx. In the project, run: pip install ".[onnx]"'
        )
    if clashes := [feature.name for feature in model.schema.features if feature.name in OUTPUTS]:
        raise InputError(
            f"The column {format_list(clashes)} has the name of an output of the ONNX model. "
            "Rename it, and search again."
        )
    content = _create_proto(model, metadata).SerializeToString()
    error = _verify_content(model, content)
    storage.write_bytes(location, content)
    return error

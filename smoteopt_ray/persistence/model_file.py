"""A model as one `.npz` file of plain arrays and JSON. Loading it never runs code from it."""

import io
import json
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from smoteopt_ray.data.dataset import Schema
from smoteopt_ray.data.derived_features import FeatureDeriver
from smoteopt_ray.data.drift import ColumnSummaries
from smoteopt_ray.data.encoding import Encoder
from smoteopt_ray.errors import InputError, format_resume_command
from smoteopt_ray.metrics.targets import ScoredRows
from smoteopt_ray.models.decision import DecisionRule
from smoteopt_ray.models.ensemble import Model
from smoteopt_ray.models.family import FittedModel
from smoteopt_ray.models.forest import Forest
from smoteopt_ray.models.members import RAW, EnsembleMember
from smoteopt_ray.models.registry import CLASSIFIERS, FAMILIES
from smoteopt_ray.models.sklearn_adapter import SklearnModelAdapter
from smoteopt_ray.models.transforms import FeatureTransform
from smoteopt_ray.persistence.results import read_output, read_result_file
from smoteopt_ray.persistence.run_directory import MODEL_FILE, RESULT_FILE
from smoteopt_ray.storage import Directory

type Records = dict[str, dict[str, np.ndarray]]  # the arrays by directory and name

FORMAT = 2  # format 1 is the same without the summaries, the deriver and the stored rows
# Data holders inside the built-in classifiers that skops does not trust by default.
_TRUSTED_TYPES = (
    "numpy.dtype",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.tree._tree.Tree",
)


def serialize_model(model: Model) -> bytes:
    """Return the content of the file of `model`."""
    records: dict[str, Any] = {"encoder": model.encoder, "decision": model.decision}
    records |= {"summaries": model.summaries} if model.summaries else {}
    records |= {"deriver": model.deriver} if model.deriver else {}
    members = []
    for member_index, member in enumerate(model.members):
        records[f"views/{member.distance}"] = member.transform
        records |= {
            f"members/{member_index}/{index}": item for index, item in enumerate(member.models)
        }
        kinds = [item.KIND for item in member.models]
        members.append({"distance": member.distance, "weight": member.weight, "parts": kinds})
    arrays = {
        f"{prefix}/{key}".rstrip("/"): array
        for prefix, record in records.items()
        for key, array in record.to_arrays().items()
    }
    arrays |= {} if model.background is None else {"reference/background": model.background}
    if rows := model.validation:
        stored = {
            "y": rows.y,
            "scores": rows.scores,
            "weights": rows.weights,
            "groups": rows.groups,
        }
        arrays |= {f"validation/{key}": array for key, array in stored.items() if array is not None}
    manifest = {"format": FORMAT, "schema": model.schema.to_json(), "members": members}
    arrays["manifest"] = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
    stream = io.BytesIO()
    np.savez(stream, allow_pickle=False, **arrays)
    return stream.getvalue()


def _load_classifier(content: bytes, trust: Sequence[str], trust_flag: str | None) -> Any:
    import skops.io

    required_types = skops.io.get_untrusted_types(data=content)
    if untrusted := sorted(set(required_types) - {*_TRUSTED_TYPES, *trust}):
        flags = " ".join(f"{trust_flag} {name}" for name in untrusted)
        raise InputError(
            "This model uses types that could run code when it is loaded. If you trust it, add "
            f"{flags if trust_flag else f'trust={untrusted}'}."
        )
    return skops.io.loads(content, trusted=required_types)


def _deserialize_model(
    manifest: Mapping[str, Any], records: Records, load_classifier: Callable[[bytes], Any]
) -> Model:
    schema = Schema.from_json(manifest["schema"])
    model_types = {
        f.model_type.KIND: f.model_type for f in (*FAMILIES.values(), *CLASSIFIERS.values())
    } | {Forest.KIND: Forest}  # in the stored models of format 1's `best`

    def load_fitted_model(kind: str, prefix: str) -> FittedModel:
        if kind == SklearnModelAdapter.KIND:  # the one kind that needs the user's `trust`
            parent, _, index = prefix.rpartition("/")
            classifier = load_classifier(records[parent][index].tobytes())
            return SklearnModelAdapter.from_stored(classifier, len(schema.classes), records[prefix])
        return model_types[kind].from_arrays(records[prefix])

    encoder, members = Encoder.from_arrays(records["encoder"]), []
    summaries = (
        ColumnSummaries.from_arrays(records["summaries"]) if "summaries" in records else None
    )
    is_valid = summaries is None or summaries.validate_shapes(len(schema.features))
    deriver = FeatureDeriver.from_arrays(records["deriver"]) if "deriver" in records else None
    is_valid &= deriver is None or deriver.validate_shapes(schema)
    raw_features = (deriver.derive_schema(schema) if deriver else schema).features
    for member_index, member in enumerate(manifest["members"]):
        distance, kinds = member["distance"], enumerate(member["parts"])
        transform = FeatureTransform.from_arrays(records[f"views/{distance}"])
        models = [
            load_fitted_model(kind, f"members/{member_index}/{index}") for index, kind in kinds
        ]
        feature_count = len(raw_features if distance == RAW else encoder.is_discrete)
        is_valid &= transform.validate_shapes(feature_count)
        is_valid &= all(model.validate_shapes(feature_count) for model in models)
        members.append(EnsembleMember(distance, transform, models, member["weight"]))
    background = records["reference"].get("background")
    is_valid &= background is None or background.shape[1:] == (len(schema.features),)
    if not is_valid:
        raise ValueError("the shapes of its arrays are inconsistent")
    rule, validation = _read_decision(records)
    return Model(schema, encoder, members, rule, summaries, deriver, validation, background)


def _read_decision(records: Records) -> tuple[DecisionRule, ScoredRows | None]:
    rows, rule = records["validation"], DecisionRule.from_arrays(records["decision"])
    if not rows:
        return rule, None
    return rule, ScoredRows(
        rows["y"], rows.get("weights"), scores=rows["scores"], groups=rows.get("groups")
    )


def load_model(run: Directory, trust: Sequence[str] = (), trust_flag: str | None = None) -> Model:
    """Return the model of `run`. `trust` names further types that a user's classifier may have.

    The error for an untrusted type names the command-line `trust_flag`, or else `trust`.
    """
    with _open_records(run) as (manifest, records):
        return _deserialize_model(
            manifest, records, lambda data: _load_classifier(data, trust, trust_flag)
        )


def load_decision(run: Directory) -> tuple[DecisionRule, ScoredRows | None]:
    """Return the decision rule and the out-of-fold scores of the model of `run`."""
    with _open_records(run) as (_, records):
        return _read_decision(records)


def _parse_records(content: bytes) -> Records:
    """Return the arrays in the `.npz` file `content`. Raises ValueError if it is damaged."""
    # `np.load` parses an entry before its CRC is verified, and may stop short of verifying it.
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            entries = {entry.filename: archive.read(entry) for entry in archive.infolist()}
    except MemoryError:
        raise
    except Exception as error:  # a damaged header can select any decompressor, with its own errors
        raise ValueError(error) from None
    # No CRC covers the archive's index, in which a wrong length hides the later entries.
    if int.from_bytes(content[-12:-10], "little") != min(len(entries), 0xFFFF):
        raise ValueError("its index is incomplete")
    records: Records = defaultdict(dict)
    for name, entry in entries.items():
        prefix, _, key = name.removesuffix(".npy").rpartition("/")
        records[prefix][key] = np.load(io.BytesIO(entry), allow_pickle=False)
    return records


def is_model_readable(content: bytes) -> bool:
    """Return whether the model file `content` passes its checksums. It needs no trusted types."""
    try:
        return bool(_parse_records(content))
    except EOFError, ValueError:
        return False


def _read_model_file(run: Directory) -> bytes:
    result = read_result_file(run)
    content = result and read_output(run, result, MODEL_FILE)
    if result and content is None and read_result_file(run) == result:  # or a writer replaced both
        raise ValueError(f"it is not the model that {RESULT_FILE} describes")
    return content or run.read(MODEL_FILE)


@contextmanager
def _open_records(run: Directory) -> Iterator[tuple[dict[str, Any], Records]]:
    if not run.exists(MODEL_FILE):
        raise InputError(
            f"{run} has no model yet: {MODEL_FILE} is missing. Finish it first: "
            f"{format_resume_command(run)}"
        )
    try:
        records = _parse_records(_read_model_file(run))
        manifest = json.loads(records[""]["manifest"].tobytes())
        if manifest["format"] > FORMAT:
            raise InputError("This model was written by a newer smoteopt. Upgrade to use it.")
        yield manifest, records
    except InputError:
        raise
    except ImportError as error:
        raise InputError(f"The model needs code that is missing ({error}). Install it.") from None
    except (EOFError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{run.get_path(MODEL_FILE)} is damaged ({error}). Rebuild it: "
            f"{format_resume_command(run)}"
        ) from None

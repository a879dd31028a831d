"""Write the training table after a sampler, in the user's columns and units."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from smoteopt_ray.data.options import get_batch_row_count
from smoteopt_ray.data.writing import create_typed_table, write_tables
from smoteopt_ray.errors import InputError
from smoteopt_ray.inference.columns import append_columns
from smoteopt_ray.inference.stored_run import StoredRun
from smoteopt_ray.models.training_set import TrainingSet
from smoteopt_ray.persistence.results import require_result
from smoteopt_ray.persistence.run_directory import SELECTED_FILE, read_run_manifest
from smoteopt_ray.persistence.schemas import RunResult
from smoteopt_ray.runs.continuation import read_format_1_data, require_same_request
from smoteopt_ray.runs.preparation import PreparedRun
from smoteopt_ray.runs.problems import parse_param
from smoteopt_ray.runs.request import Request
from smoteopt_ray.samplers.registry import SAMPLERS
from smoteopt_ray.samplers.smote import require_smote_settings
from smoteopt_ray.search.config import check_range, parse_sampler_names
from smoteopt_ray.seeds import derive_seed
from smoteopt_ray.space import Categorical
from smoteopt_ray.storage import Directory

_EXAMPLE_VALUES = {"N": 3, "k": 5}


class ResampledTable(NamedTuple):
    """What `write_resampled` wrote."""

    real_count: int
    synthetic_count: int
    sampler: str
    params: dict[str, Any]


def _choose_sampler(
    result: RunResult, requested: str | None, overrides: Sequence[str]
) -> tuple[str, dict[str, Any]]:
    """Return the sampler `requested`, or else SMOTE or the run's best, with its best parameters."""
    found = {name: item["best_params"] for name, item in result.get("samplers", {}).items()}
    found = found if "samplers" in result else {"smote": result["best_params"]}
    searched = parse_sampler_names(result["settings"].get("sampler", "smote"))
    if len(names := parse_sampler_names(requested)) > 1:
        raise InputError(f"Here --sampler takes one name, not {requested!r}.")
    ranked = [name for name in found if name in searched]
    name = (names or ["smote"] * ("smote" in searched) or ranked or searched)[0]
    limits = SAMPLERS[name].limits
    # A sampler that the run never tried takes SMOTE's N and k, or balances the classes.
    known = {"balance": 1.0} | found.get("smote", {}) | found.get(name, {})
    params = {key: known[key] for key in limits if key in known}
    for key, parameter in map(parse_param, overrides):
        if key not in limits or isinstance(parameter, Categorical) or parameter.cardinality > 1:
            expected = " or ".join(limits) or "no parameter"
            raise InputError(f"With the sampler {name}, --param takes one number for {expected}.")
        params[key] = check_range(key, parameter, limits[key]).get_value(np.array([parameter.low]))
    if missing := [key for key in limits if key not in params]:
        example = " ".join(f"--param {key}={_EXAMPLE_VALUES.get(key, 1)}" for key in missing)
        raise InputError(
            f"This run chose no {' and '.join(missing)} for {name}. Add, for example, {example}."
        )
    return name, params


def write_resampled(
    directory: Directory, sampler_name: str | None, overrides: Sequence[str], output_file: str
) -> ResampledTable:
    """Resample the training rows of the run in `directory`, and write them to `output_file`.

    `sampler_name` and `overrides` are the values of `--sampler` and `--param`.
    """
    manifest = read_run_manifest(directory)
    if manifest["identity"]["method"] != "search":
        path = directory.get_path(SELECTED_FILE)
        raise InputError(f"{directory} is a selection. Its rows are in {path}.")
    result = require_result(directory)
    run = PreparedRun.prepare(Request.from_json(manifest["request"]), manifest)
    require_same_request(run, directory, manifest)
    StoredRun(directory).require_no_overwrite(output_file)
    dataset = run.dataset if manifest["format"] > 1 else read_format_1_data(run.request, manifest)
    dataset = dataset.take(np.arange(manifest["data"]["rows"]))  # without the rows of --test
    name, params = _choose_sampler(result, sampler_name, overrides)
    if "N" in params:
        require_smote_settings(params["N"], params["k"], dataset.class_counts)
    seed = derive_seed(run.request.settings.seed, "resample")
    fold = TrainingSet.from_dataset(dataset, None, seed, missing_indicators=False).sampler_input
    plan = SAMPLERS[name].sample(fold, params, seed)
    values = plan.resample_features(dataset.values, dataset.schema.is_discrete)
    y, parents = plan.resample_column(dataset.y), plan.resample_column(dataset.row_numbers)
    real_count = len(y) - len(plan.parent_pairs)
    neighbors = np.append(parents[:real_count], dataset.row_numbers[plan.parent_pairs[:, 1]])
    is_weighted = plan.row_weights is not None or dataset.weights is not None
    weights = np.ones(len(dataset)) if dataset.weights is None else dataset.weights
    weights = plan.resample_column(
        weights if plan.row_weights is None else weights * plan.row_weights
    )

    def generate_tables() -> Iterator[pa.Table]:
        batch_size = get_batch_row_count(values.shape[1])
        for start in range(0, len(y), batch_size):
            rows = np.arange(start, min(start + batch_size, len(y)))
            is_synthetic = rows >= real_count
            origins = {
                "synthetic": is_synthetic,
                "row": pa.array(parents[rows], mask=is_synthetic),
                "parent_row": pa.array(parents[rows], mask=~is_synthetic),
                "neighbour_row": pa.array(neighbors[rows], mask=~is_synthetic),
            }
            origins |= {"weight": weights[rows]} if is_weighted else {}
            table = create_typed_table(dataset.schema, values[rows], y[rows])
            yield append_columns(table, pa.table(origins))

    write_tables(output_file, generate_tables())
    return ResampledTable(real_count, len(y) - real_count, name, params)

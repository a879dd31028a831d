"""Write a run's output files. `result.json` comes last, and marks the others as complete."""

import platform
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from typing import Any

import numpy as np
import pyarrow as pa

from smoteopt_ray import __version__
from smoteopt_ray.arrow_tables import create_arrow_table, serialize_table
from smoteopt_ray.data.dataset import Dataset
from smoteopt_ray.inference.columns import append_columns, create_prediction_columns, decode_labels
from smoteopt_ray.inference.importance import summarize_permutations
from smoteopt_ray.metrics.targets import Targets
from smoteopt_ray.models.ensemble import Predictions, pool_predictions
from smoteopt_ray.options import UNLIMITED
from smoteopt_ray.persistence import run_directory
from smoteopt_ray.persistence.results import write_output_files
from smoteopt_ray.persistence.run_directory import FINAL, HELD_OUT_FILE
from smoteopt_ray.persistence.schemas import Assessment, RunResult, Scores
from smoteopt_ray.runs.assessment import assess_predictions, format_verdict
from smoteopt_ray.runs.preparation import PreparedRun
from smoteopt_ray.runs.request import Request
from smoteopt_ray.runs.searches import SearchOutcomes
from smoteopt_ray.search.history import History, Layout
from smoteopt_ray.search.job import SearchResult
from smoteopt_ray.search.workers import Backend
from smoteopt_ray.storage import Directory

_get_version = cache(metadata.version)


def describe_environment(backend: Backend) -> dict[str, Any]:
    """Return the description of `backend`, the library versions and the host."""
    return {
        **backend.description,
        "smoteopt": __version__,
        "python": platform.python_version(),
        **{name: _get_version(name) for name in ("numpy", "numba", "scikit-learn")},
        "host": platform.node(),
        "machine": platform.machine(),
    }


def write_selected_rows(directory: Directory, request: Request, selected: Dataset) -> None:
    """Write the `selected` rows to `directory`, in the columns of the source of `request`."""
    from smoteopt_ray.data.writing import read_source_rows, write_tables

    table = read_source_rows(request.source, request.read_options, selected.row_numbers, selected)
    table = append_columns(table, pa.table({"row": selected.row_numbers}))
    write_tables(directory.get_path(run_directory.SELECTED_FILE), [table])


@dataclass(frozen=True, eq=False)
class RunOutputs:
    """All that a finished run stores. `model` is the content of its file, or the model itself."""

    result: RunResult
    model: Any
    histories: dict[str, History]
    layouts: dict[str, Layout]
    score_sign: int
    held_out: pa.Table | None


def create_outputs(
    run: PreparedRun, outcomes: SearchOutcomes, backend: Backend, start_time: float
) -> RunOutputs:
    """Assess the `outcomes` of `run` on `backend`. It started at the Unix time `start_time`."""
    results, settings = outcomes.results, run.request.settings
    history, output = results[FINAL]
    summary: Any = dict(output.summary)
    permutations = [item for result in results.values() for item in result.output.permutations]
    importances: Any = summarize_permutations(run.final_problem, permutations, run.leaks)
    notes = [*run.dataset.notes, *summary.pop("notes"), *importances.pop("notes")]
    held_out, assessment, table = _assess_run(run, results, outcomes.baselines, backend)
    is_unlimited = settings.budget == UNLIMITED and not outcomes.is_reduced
    is_finished = is_unlimited or all(search.history.finished for search in results.values())
    is_finished &= not outcomes.is_reduced and all(outcomes.baselines)
    record = run.request.to_json()
    stored_settings = record["settings"] | {"metric": str(run.metric), "method": None}
    result: RunResult = {  # type: ignore[typeddict-item]  # `summary` has the other keys
        "status": "finished" if is_finished else "cut_short",
        "method": settings.method,
        "verdict": "",
        "data": run.data_summary,
        "settings": {key: value for key, value in stored_settings.items() if value is not None},
        **summary,
        "search_score_note": "Optimistic: the search chose by this score. Quote held_out instead.",
        "evaluations": len(history),
        "generations": len(history.generations),
        "threshold": output.threshold,
        "search_threshold": output.threshold,
        "held_out": held_out,
        "assessment": assessment,
        **importances,
        "leaks": run.leaks,
        "notes": notes,
        "timing": {"search_seconds": history.seconds, "total_seconds": time.time() - start_time},
        "environment": describe_environment(backend),
    }
    result["environment"] |= {
        "trained_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "source": record["source"],
        "fingerprint": run.identity["fingerprint"],
    }
    result["verdict"] = format_verdict(result)
    remedy = "resume the run" if run.is_stored else "raise time_limit"
    if outcomes.is_reduced:
        task = (
            "read the table and fit once"
            if time.time() > outcomes.deadline
            else "finish a generation"
        )
        result["verdict"] += (
            f" The time limit is too short to {task}, so the model is of one quick candidate; "
            f"{remedy}{' with more time' * run.is_stored} for the whole search."
        )
    elif is_unlimited:
        result["verdict"] += (
            f" The time limit ended the search after generation {len(history.generations):,}."
        )
    elif not is_finished:
        generation_count = max(len(search.history.generations) for search in results.values())
        result["verdict"] += (
            f" The time limit cut the search short, after generation {generation_count}; "
            f"{remedy} to finish it."
        )
    histories = {name: search.history for name, search in results.items()}
    layouts = {name: problem.layout for name, problem in outcomes.problems.items()}
    return RunOutputs(result, output.model, histories, layouts, run.score_sign, table)


def write_outputs(directory: Directory, outputs: RunOutputs) -> RunResult:
    """Write `outputs` to `directory`, and return the result as it is stored."""
    files = {run_directory.MODEL_FILE: outputs.model}
    tables = []
    for name, history in outputs.histories.items():
        columns = history.to_columns(outputs.layouts[name])
        columns["score"] = outputs.score_sign * columns["score"]
        tables.append(create_arrow_table({"search": [name] * len(history), **columns}))
    files[run_directory.HISTORY_FILE] = serialize_table(pa.concat_tables(tables))
    if outputs.held_out is None:
        directory.delete(HELD_OUT_FILE)
    else:
        files[HELD_OUT_FILE] = serialize_table(outputs.held_out)
    result = outputs.result.copy()
    result["environment"] = result["environment"] | {"out": str(directory)}
    write_output_files(directory, files, result)
    return result


def _assess_run(
    run: PreparedRun,
    results: Mapping[str, SearchResult],
    fold_baselines: Sequence[Mapping[str, Predictions]],
    backend: Backend,
) -> tuple[Scores | None, Assessment | None, pa.Table | None]:
    """Return the result's `held_out` and `assessment`, and the table of held-out predictions."""
    tests = {name: test for name, (_, test) in run.plan.splits.items() if test is not None}
    if not tests:
        return None, None, None
    dataset, rows = run.dataset, np.concatenate(list(tests.values()))
    predictions = pool_predictions([results[name].output.predictions for name in tests])
    baselines = {
        name: pool_predictions([fold[name] for fold in fold_baselines])
        for name in fold_baselines[0]
    }
    targets, groups = Targets.from_dataset(dataset, rows), dataset.split_groups
    groups = None if groups is None else groups[rows]
    leak_free = [results[name].output.predictions for name in run.splits_without_leak]
    without_leak = pool_predictions(leak_free) if leak_free else None
    seed, labels = run.request.settings.seed, dataset.schema.classes
    arguments = (groups, predictions, baselines, run.metric, seed, without_leak, len(tests))
    # On a worker, which has already loaded the kernels.
    [(_, task)] = backend.run(
        [lambda workers: workers.map(assess_predictions, targets, [arguments])[0]]
    )
    held_out, evidence = task.value
    optional = {"weight": targets.weights, "group": groups}
    columns = {
        "row": dataset.row_numbers[rows],
        "fold": np.repeat(np.arange(1, len(tests) + 1), [len(test) for test in tests.values()]),
        "truth": decode_labels(labels, targets.y),
        **create_prediction_columns(labels, predictions),
        **{name: values for name, values in optional.items() if values is not None},
    }
    assessment = {"protocol": run.plan.protocol, "classes": list(labels)} | evidence
    return held_out, assessment, create_arrow_table(columns)

"""Gather a suite's or a reproduction's cells, finished or not, and write its report."""

import shlex
from typing import Any

import pandas as pd

from smoteopt_ray.metrics.registry import parse_metric
from smoteopt_ray.persistence.suite_schemas import SuiteManifest
from smoteopt_ray.report.reproduction import write_reproduction_report
from smoteopt_ray.report.suite import write_suite_report
from smoteopt_ray.search.config import SearchConfig
from smoteopt_ray.storage import Directory
from smoteopt_ray.suites.methods import parse_methods
from smoteopt_ray.suites.published import summarize_reproduction
from smoteopt_ray.suites.records import CellStore
from smoteopt_ray.suites.suite import collect_suite_notes, count_cells, describe_protocol


def write_results_report(
    directory: Directory, manifest: SuiteManifest, records: CellStore
) -> dict[str, Any]:
    """Write the report of `manifest` and `records` to `directory`, and return its summary."""
    results, cells = records.to_table().to_pandas(), count_cells(manifest, records)
    write = _write_suite if manifest["kind"] == "suite" else _write_reproduction
    return {
        "kind": manifest["kind"],
        "status": "cut_short" if cells["not_run"] else "finished",
        "settings": {**manifest["identity"], "seeds": manifest["seeds"]},
        **write(directory, manifest, results, cells),
        "cells": cells,
    }


def _format_commands(directory: Directory, manifest: SuiteManifest) -> str:
    return "\n".join(shlex.join([*argv, "--out", str(directory)]) for argv in manifest["commands"])


def _write_suite(
    directory: Directory, manifest: SuiteManifest, results: pd.DataFrame, cells: dict[str, int]
) -> dict[str, Any]:
    order = {method.name: index for index, method in enumerate(parse_methods(manifest["methods"]))}
    notes = collect_suite_notes(manifest)
    summary = write_suite_report(
        directory,
        results.sort_values("method", key=lambda names: names.map(order), kind="stable"),
        metric=parse_metric(manifest["identity"]["metric"]).name,
        command=_format_commands(directory, manifest),
        notes=notes,
        planned_cells=cells["planned"],
        protocol=describe_protocol(manifest, results.groupby("dataset").fold.max().tolist()),
    )
    return {**summary, "notes": [*summary["notes"], *notes]}


def _write_reproduction(
    directory: Directory, manifest: SuiteManifest, results: pd.DataFrame, cells: dict[str, int]
) -> dict[str, Any]:
    preset = SearchConfig("paper", generations=manifest["identity"]["generations"]).preset
    summary = summarize_reproduction(results, preset.generations)
    notes = []
    if cells["succeeded"] < cells["planned"]:
        notes.append(
            f"Of {cells['planned']:,} cells, {cells['not_run']:,} are not yet run and "
            f"{cells['failed']:,} failed. A table uses only the splits that all its methods have."
        )
    notes += [f"A cell failed: {error}" for error in results["error"].dropna().unique()[:3]]
    write_reproduction_report(directory, summary, _format_commands(directory, manifest), notes)
    return {**summary, "notes": notes}

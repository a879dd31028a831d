"""A finished run in use: its model, its result and its out-of-fold scores."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from smoteopt_ray.arrow_tables import read_numeric_column
from smoteopt_ray.data.dataset import Label
from smoteopt_ray.data.options import ReadOptions
from smoteopt_ray.data.readers.formats import Source, list_files
from smoteopt_ray.errors import InputError
from smoteopt_ray.inference.evidence import Evidence
from smoteopt_ray.metrics.registry import Metric, parse_metric
from smoteopt_ray.metrics.targets import ScoredRows
from smoteopt_ray.models.decision import DecisionRule
from smoteopt_ray.models.ensemble import Model
from smoteopt_ray.persistence import run_directory
from smoteopt_ray.persistence.integrity import NOT_IN_REPORT, require_intact
from smoteopt_ray.persistence.model_file import load_decision, load_model
from smoteopt_ray.persistence.results import (
    make_damage_error,
    read_output_table,
    read_saved_threshold,
    require_result,
    write_result,
    write_saved_threshold,
)
from smoteopt_ray.persistence.run_directory import HELD_OUT_FILE, THRESHOLD_FILE
from smoteopt_ray.persistence.schemas import RunManifest, RunResult
from smoteopt_ray.storage import Directory, is_same_location


def read_scored_rows(table: pa.Table, classes: Sequence[Label]) -> ScoredRows:
    """Return the rows of the held-out `table`, whose labels are `classes`."""
    truth = table["truth"].combine_chunks().dictionary_encode()
    codes = np.array([classes.index(label) for label in truth.dictionary.to_pylist()], np.int32)
    names = ["score"] if len(classes) == 2 else [f"score_{label}" for label in classes]
    weights, groups = (
        read_numeric_column(table[name]) if name in table.column_names else None
        for name in ("weight", "group")
    )
    scores = np.column_stack([read_numeric_column(table[name]) for name in names])
    return ScoredRows(
        codes[read_numeric_column(truth.indices)], weights, scores=scores, groups=groups
    )


def describe_provenance(result: RunResult) -> dict[str, Any]:
    """Return when and on what the model of `result` was trained, as far as that is recorded."""
    keys = "trained_at", "source", "fingerprint", "smoteopt"
    return {key: result["environment"].get(key) for key in keys} | {"rows": result["data"]["rows"]}


@dataclass(frozen=True)
class StoredRun:
    """The run in `directory`. `trust` and `trust_flag` are as in `load_model`."""

    directory: Directory
    trust: Sequence[str] = ()
    trust_flag: str | None = None
    manifest: RunManifest = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "manifest", run_directory.read_run_manifest(self.directory))

    @cached_property
    def metric(self) -> Metric:
        """The metric of the search; Kappa if that was a Python caller's scorer."""
        return parse_metric(self.manifest["request"]["settings"]["metric"])

    @cached_property
    def result(self) -> RunResult:
        return require_result(self.directory)

    @property
    def provenance(self) -> dict[str, Any]:
        return describe_provenance(self.result)

    @cached_property
    def model(self) -> Model:
        """The model with any saved threshold."""
        model = load_model(self.directory, self.trust, self.trust_flag)
        saved = read_saved_threshold(self.directory)
        return (
            model
            if saved is None
            else replace(model, decision=model.decision.replace_threshold(saved))
        )

    @cached_property
    def _decision(self) -> tuple[DecisionRule, ScoredRows | None]:
        return load_decision(self.directory)

    @property
    def search_threshold(self) -> float | None:
        """The threshold that the search chose. Reading it needs no trust in a classifier."""
        return self._decision[0].probability_threshold

    @property
    def threshold(self) -> float | None:
        saved = read_saved_threshold(self.directory)
        return self.search_threshold if saved is None else saved

    @cached_property
    def evidence(self) -> Evidence:
        assessment, inner_rows = self.result["assessment"], self._decision[1]
        if not assessment:
            return Evidence(inner_rows)
        table = read_output_table(self.directory, self.result, HELD_OUT_FILE)
        if table is None:
            path = self.directory.get_path(HELD_OUT_FILE)
            raise make_damage_error(self.directory, path)
        rows = read_scored_rows(table, assessment["classes"])
        assessed = {"held_out": self.result["held_out"], "intervals": assessment["intervals"]}
        return Evidence(rows, assessed, self.directory.exists(THRESHOLD_FILE), inner_rows)

    def inherit_missing(self, options: ReadOptions) -> ReadOptions:
        """Return `options` with the run's spellings of a missing cell too."""
        return replace(
            options, missing=(*self.manifest["request"]["reading"]["missing"], *options.missing)
        )

    def require_no_overwrite(self, output_file: str, data: Source | None = None) -> None:
        """Raise InputError if `output_file` is `data`, an input of the run or one of its files."""
        request = self.manifest["request"]
        inputs = [
            name
            for item in (data, request["source"], request["test"])
            if item
            for name in list_files(item)
        ]
        if any(is_same_location(output_file, name) for name in inputs):
            raise InputError(f"--out {output_file} would overwrite an input. Choose another file.")
        for name in run_directory.RUN_FILES:
            if is_same_location(output_file, self.directory.get_path(name)):
                raise InputError(
                    f"--out {output_file} is the run's own {name}. Choose another file."
                )

    def save_threshold(self, threshold: float | None) -> None:
        """Make `threshold` the model's own, or with None restore the one that the search chose."""
        # The report is rewritten next.
        require_intact(self.directory, self.manifest, (*NOT_IN_REPORT, THRESHOLD_FILE))
        with run_directory.open_run_directory(self.directory, "run", lambda manifest: None):
            result = require_result(self.directory)
            result["search_threshold"] = self.search_threshold
            write_saved_threshold(self.directory, threshold)
            write_result(self.directory, result)

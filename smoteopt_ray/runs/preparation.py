"""Read a request's data, check its settings against the data, and plan its searches."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from smoteopt_ray import storage
from smoteopt_ray.data.dataset import Dataset
from smoteopt_ray.data.folds import Split, require_learnable
from smoteopt_ray.data.grouping import NO_HONEST_SCORE, add_auto_groups, remove_groups
from smoteopt_ray.data.leaks import find_leaking_columns, find_unseen_rows
from smoteopt_ray.data.readers.formats import create_source, is_bundled, list_files
from smoteopt_ray.errors import InputError
from smoteopt_ray.metrics.registry import Metric, parse_metric
from smoteopt_ray.persistence.migration import FORMAT_1_MISSING
from smoteopt_ray.persistence.run_directory import FINAL
from smoteopt_ray.persistence.schemas import CheckpointsRecord, DataSummary, Identity, RunManifest
from smoteopt_ray.runs.plan import WITHOUT_LEAK, AssessmentPlan, SearchSplits, plan_assessment
from smoteopt_ray.runs.problems import get_method_version, get_score_sign, make_problem
from smoteopt_ray.runs.request import Request, read_data
from smoteopt_ray.search.problem import Problem
from smoteopt_ray.search.workers import LocalReference, SharedReference
from smoteopt_ray.source_code import hash_factory_sources


@dataclass(frozen=True, eq=False)
class PreparedRun:
    """A validated `request` with its `dataset`, `plan` and `identity`.

    `leaks` names the columns that may reveal the label.
    """

    request: Request
    dataset: Dataset
    plan: AssessmentPlan
    identity: Identity
    leaks: list[str]
    is_stored: ClassVar = True  # whether its outputs go straight to a directory

    @classmethod
    def prepare(cls, request: Request, stored: RunManifest | None = None) -> Self:
        """Read the data of `request` and plan its searches. `stored` is an earlier manifest."""
        settings, options = request.settings, request.read_options
        try:
            training, combined = read_data(request)
        except InputError:
            if not stored or stored["format"] > 1:
                raise
            # Format 1 read as missing some spellings that are now ambiguous.
            options = replace(options, missing=(*options.missing, *FORMAT_1_MISSING))
            training, combined = read_data(replace(request, read_options=options))
        require_learnable(training)
        if parse_metric(settings.metric).costs and len(training.schema.classes) > 2:
            raise InputError("Costs are for two classes. Choose another --metric for this table.")
        if settings.method == "select" and (options.weight_column or training.weights is not None):
            raise InputError(
                "Selection keeps or drops whole rows. Leave out --weight-column, "
                "or ignore an ARFF file's weights with --drop '{weight}'."
            )
        if request.test and settings.assess != "auto":
            raise InputError("--test is the assessment. Leave out --assess, or leave out --test.")
        grouped = add_auto_groups(training) if settings.auto_groups else training
        try:
            dataset, plan = _plan_searches(request, grouped, training, combined)
        except InputError:
            if grouped is training:
                raise
            ungrouped = remove_groups(grouped, training)
            dataset, plan = _plan_searches(request, ungrouped, training, combined)
        leaks = [] if is_bundled(request.source) else find_leaking_columns(training)
        test = request.test and _resolve_source(request.test)
        request = Request(
            create_source([*map(_resolve_source, list_files(request.source))]),
            settings,
            options,
            test,
        )
        identity = request.create_identity(dataset.compute_fingerprint())
        return cls(request, dataset, plan, identity, leaks)

    @property
    def metric(self) -> Metric:
        """The metric that the verdict is about."""
        return parse_metric(self.request.settings.metric)

    @property
    def score_sign(self) -> int:
        """The factor that converts a maximized score to the metric."""
        return get_score_sign(self.request.settings)

    def create_problem(
        self, data: SharedReference[Dataset], rows: np.ndarray | None, search_name: str
    ) -> Problem:
        """Return the search `search_name` on the `rows` of `data`."""
        return make_problem(self.request.settings, data, rows, search_name)

    @cached_property
    def final_problem(self) -> Problem:
        """The search that gives the model, on this process's data."""
        return self.create_problem(LocalReference(self.dataset), self.plan.splits[FINAL][0], FINAL)

    def describe(self, checkpoints: CheckpointsRecord) -> dict[str, Any]:
        """Return the keys of the manifest, with the location of its `checkpoints`."""
        return {
            "identity": self.identity,
            "request": self.request.to_json(),
            "name": self.dataset.name,
            "data": self.data_summary,
            "notes": self.dataset.notes,
            "searches": [*self.plan.splits, *self.splits_without_leak],
            "generations": self.final_problem.create_optimizer().generations,
            "layout": self.final_problem.layout,
            "version": get_method_version(self.request.settings),
            "code": self.code_hashes,
            "source_digest": self.source_digest,
            "checkpoints": checkpoints,
        }

    @cached_property
    def code_hashes(self) -> dict[str, str]:
        """The hashes of the modules of a user's classifier."""
        settings = self.request.settings
        return hash_factory_sources(settings.classifier) if settings.has_custom_classifier else {}

    @cached_property
    def source_digest(self) -> str:
        """A hash of what outputs copy from the source although no score depends on it."""
        digest, source = hashlib.sha256(self.dataset.row_numbers.tobytes()), self.request.source
        if self.request.settings.method == "select" and not is_bundled(source):
            for file in list_files(source):
                digest.update(storage.read_bytes(file))
        return digest.hexdigest()[:32]

    @property
    def training_rows(self) -> np.ndarray:
        """The row indices of the final search."""
        rows = self.plan.splits[FINAL][0]
        return np.arange(len(self.dataset)) if rows is None else rows

    @property
    def splits_without_leak(self) -> SearchSplits:
        """The splits of the scored searches that are repeated without the leaking columns."""
        if not 0 < len(self.leaks) < len(self.dataset.schema.features):
            return {}
        splits = self.plan.splits.items()
        return {name + WITHOUT_LEAK: split for name, split in splits if split[1] is not None}

    @property
    def data_summary(self) -> DataSummary:
        """The size and classes of the training rows."""
        classes, y = self.dataset.schema.classes, self.dataset.y[self.training_rows]
        counts = np.bincount(y, minlength=len(classes)).tolist()
        return {
            "rows": len(y),
            "features": len(self.final_problem.list_columns()),
            "class_counts": dict(zip(map(str, classes), counts, strict=True)),
            "positive": classes[1] if len(classes) == 2 else None,
            "target": self.dataset.schema.target,
        }


def _plan_searches(
    request: Request, grouped: Dataset, training: Dataset, combined: Dataset
) -> tuple[Dataset, AssessmentPlan]:
    """Return the run's rows and splits. `grouped` is `training` with its automatic groups."""
    settings, dataset, test_split = request.settings, grouped, None
    if request.test:
        dataset, test_split = _append_test(grouped, training, combined, request.test)
    assess = "none" if NO_HONEST_SCORE in dataset.notes else settings.assess
    labels = replace(dataset, values=dataset.values[:, :0])
    plan = plan_assessment(labels, assess, settings.seed, test_split)
    for name, (train, _) in plan.splits.items():
        make_problem(settings, LocalReference(dataset), train, name).create_optimizer()
    return dataset, plan


def _append_test(
    grouped: Dataset, training: Dataset, combined: Dataset, test_source: str
) -> tuple[Dataset, Split]:
    """Return `combined` with the automatic groups of `grouped`, and the split of `--test`."""
    test_count = len(combined) - len(training)

    def extend_codes(codes: np.ndarray | None) -> np.ndarray | None:
        return None if codes is None else np.append(codes, codes.max() + 1 + np.arange(test_count))

    unseen = find_unseen_rows(combined, len(training), test_source)
    notes = [*combined.notes, *grouped.notes[len(training.notes) :]]
    if NO_HONEST_SCORE in notes:  # the test table still gives a held-out score
        notes[-1] = "Too few minority groups remain to split, so the search itself ignores groups."
    if len(unseen) < test_count:
        notes.append(
            f"Test table: left out {test_count - len(unseen):,} of {test_count:,} rows from the "
            "score, because they are copies of training rows."
        )
    groups = extend_codes(grouped.groups) if combined.groups is None else combined.groups
    copies = extend_codes(grouped.copies)
    dataset = replace(combined, groups=groups, copies=copies, notes=tuple(notes))
    return dataset, (np.arange(len(training)), unseen)


def _resolve_source(source: str) -> str:
    """Return `source` in a form that does not depend on the working directory."""
    return source if is_bundled(source) else storage.normalize_location(source)

"""One suite from request to results. Each request adds cells to the directory's suite."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

from smoteopt_ray.data.grouping import add_auto_groups
from smoteopt_ray.data.options import ReadOptions, format_list
from smoteopt_ray.data.readers.formats import get_dataset_name
from smoteopt_ray.errors import InputError, make_unknown_name_error
from smoteopt_ray.metrics.registry import parse_metric
from smoteopt_ray.models.registry import load_classifier
from smoteopt_ray.options import UNLIMITED, omit_unset
from smoteopt_ray.persistence.migration import convert_to_format_1_labels, find_format_1_options
from smoteopt_ray.persistence.run_directory import (
    FORMAT,
    RESULT_FILE,
    find_manifest,
    open_run_directory,
    replace_manifest,
)
from smoteopt_ray.persistence.schemas import ReadOptionsRecord, to_record
from smoteopt_ray.persistence.suite_schemas import DatasetRecord, SuiteIdentity, SuiteManifest
from smoteopt_ray.runs.request import Settings, format_cli_arguments, inherit_read_options
from smoteopt_ray.runs.status import get_unfinished_state
from smoteopt_ray.search.checkpoints import require_same_identity
from smoteopt_ray.seeds import derive_seed
from smoteopt_ray.storage import Directory
from smoteopt_ray.suites.collection import (
    SuiteDataset,
    add_suite_groups,
    find_sources,
    load_suite_dataset,
    resolve_source,
)
from smoteopt_ray.suites.custom_methods import create_custom_method
from smoteopt_ray.suites.methods import (
    SELECTIONS,
    Method,
    parse_methods,
    require_compatible_classifier,
)
from smoteopt_ray.suites.records import CellStore
from smoteopt_ray.suites.runner import Grid, Session, run_cells
from smoteopt_ray.suites.task import CHECKPOINTS
from smoteopt_ray.suites.versions import check_versions, is_rerun_unfinished

MAX_SEEDS = 10_000
_COLUMN_TYPES_PREFIX = "Read as "  # omitted from the report, where they would outnumber the rest


def make_seed_range(first: int, count: int) -> list[int]:
    """Return `count` consecutive seeds, starting at `first`."""
    if not 1 <= count <= MAX_SEEDS:
        raise InputError(f"--seeds must be from 1 to {MAX_SEEDS:,}, not {count}.")
    if abs(first) >= 1 << 62:
        raise InputError("--seed is too large for the results table. Use at most 18 digits.")
    return list(range(first, first + count))


@dataclass(frozen=True)
class SuiteRequest:
    """Cells to add to a suite. Without sources, methods and seeds, it resumes a stored suite.

    Parameters
    ----------
    settings : common to all cells.
    sources : suite names, `keel:NAME`, archives, files and directories.
    methods : built-in names and `name=module:factory` specifications.
    seeds : each repeats every method on every fold.
    read_options : how files are parsed.
    auto_groups : whether duplicate rows are kept in one fold.
    rerun, remove : names of stored methods whose cells are scored anew, or leave the suite.
    """

    settings: Settings
    sources: Sequence[str] = ()
    methods: Sequence[str] = ()
    seeds: Sequence[int] = ()
    read_options: ReadOptions = field(default_factory=ReadOptions)
    auto_groups: bool | None = None  # None keeps a stored data set's setting, and is on otherwise
    rerun: Sequence[str] = ()
    remove: Sequence[str] = ()

    kind = "suite"

    @property
    def identity(self) -> SuiteIdentity:
        """The settings that all requests to one directory must have in common."""
        if self.settings.budget == UNLIMITED:
            raise InputError("A suite's cells need equal effort. Give --budget a number.")
        budget = None if self.settings.budget == 1 else self.settings.budget
        optional: Any = omit_unset({"budget": budget, "sampler": self.settings.sampler})
        return {
            "classifier": self.settings.classifier,
            "metric": self.settings.metric,
            "selection_metric": self.settings.selection_metric,
            "particles": self.settings.particles,
            "generations": self.settings.generations,
        } | optional

    @property
    def default_directory(self) -> Directory:
        """Depends on the identity and the first source only, so an extended request reuses it."""
        key = repr([self.identity, *map(resolve_source, self.sources[:1])])
        return Directory.from_location(f"runs/{self.kind}-{derive_seed(0, key):08x}")

    def format_command(self) -> list[str]:
        """Return the command line that repeats this request."""
        values = {"methods": ",".join(self.methods), **self._seed_options, **self.identity}
        if not values.pop("selection_metric") and values["metric"] == Settings.metric:
            del values["metric"]  # an explicit --metric would also apply to the selection methods
        values |= to_record(self.read_options, ReadOptionsRecord)
        options = format_cli_arguments({**values, "auto_groups": self.auto_groups})
        return ["smoteopt", "suite", *map(resolve_source, self.sources), *options]

    @property
    def _seed_options(self) -> dict[str, int]:
        return {"seed": self.seeds[0], "seeds": len(self.seeds)}

    def parse_methods(self, texts: Sequence[str]) -> list[Method]:
        """Return the methods that `texts` specify."""
        return parse_methods(texts)

    def load_dataset(self, source: str, read_options: ReadOptions) -> SuiteDataset:
        """Load the data set at `source` with `read_options`."""
        return load_suite_dataset(source, read_options)

    @contextmanager
    def execute(
        self, directory: Directory, session: Session
    ) -> Iterator[tuple[SuiteManifest, CellStore, dict[str, Any]]]:
        """Run the cells that `directory` lacks, on the backend of `session`.

        Yields the manifest, the cells and the environment, while holding the write lock.
        """
        requested = self.parse_methods(self.methods) if self.sources else []
        require_compatible_classifier(requested, self.settings.classifier)
        requested = [method for method in requested if method.name not in self.remove]
        if self.read_options.weight_column:
            raise InputError("A suite's methods take no row weights. Leave out --weight-column.")
        for method in requested:
            if method.is_custom:
                create_custom_method(method.spec)
        load_classifier(self.settings.classifier)
        sources, notes = find_sources(self.sources)
        previous = find_manifest(directory.location, self.kind)
        self._require_stored_methods(previous, directory)
        previous_datasets = previous["datasets"] if previous else {}
        by_source = {record["source"]: record for record in previous_datasets.values()}
        suite_datasets: dict[str, SuiteDataset] = {}
        datasets: dict[str, DatasetRecord] = {}

        def add_dataset(suite_dataset: SuiteDataset, record: DatasetRecord) -> None:
            existing = datasets.setdefault(name := suite_dataset.dataset.name, record)
            if existing["fingerprint"] != record["fingerprint"]:
                raise InputError(
                    f"{existing['source']} and {record['source']} are both called {name!r}, but "
                    "their rows or folds differ. Leave one out: if one directory holds both, give "
                    "its subdirectories or files instead. To compare on both, rename a file."
                )
            suite_datasets[name] = suite_dataset

        for source in sources:
            name = get_dataset_name(source).removesuffix("-5-fold")
            record = by_source.get(source) or previous_datasets.get(name)
            add_dataset(*self._prepare_dataset(source, record))

        def verify_manifest(stored: Mapping[str, Any]) -> None:
            identity = stored["identity"]
            # `_resolve_settings` checks the selection metric.
            expected = {**self.identity, "selection_metric": identity["selection_metric"]}
            require_same_identity(identity, expected, directory)

        with open_run_directory(directory, self.kind, verify_manifest) as opened:
            stored = cast(SuiteManifest, opened or {})
            settings = self._resolve_settings(stored, directory)
            without_options = replace(self, read_options=ReadOptions(), auto_groups=None)
            for name, record in stored.get("datasets", {}).items():
                if name not in datasets:
                    add_dataset(*without_options._prepare_dataset(record["source"], record))
                if name not in datasets or datasets[name]["fingerprint"] != record["fingerprint"]:
                    raise InputError(
                        f"The data set {name!r} has changed: its rows, folds or reading options "
                        f"are not those that {directory} read from {record['source']}. Nothing was "
                        "changed. Go back to the original, rename the new file, or choose another "
                        "directory."
                    )
            methods = self.parse_methods([*stored.get("methods", ()), *self.methods])
            methods = [method for method in methods if method.name not in self.remove]
            seeds = sorted({*stored.get("seeds", ()), *self.seeds})
            by_name = {method.name: method for method in methods}
            grid = Grid(suite_datasets, by_name, seeds, settings)
            records = CellStore(directory, parse_metric(self.settings.metric))
            requested = requested if self.sources or self.rerun or self.remove else methods
            requested = [*requested, *map(by_name.__getitem__, self.rerun)]
            names = [
                *self.remove,
                *(n for n in self.rerun if not is_rerun_unfinished(stored, grid, n, records)),
            ]
            stale_keys = [key for key in grid.list_cells() if key.method in names]
            excluded = records.exclude_methods(names)
            planned, versions = check_versions(stored, grid, requested, records, directory)
            if excluded:  # before the manifest, which then describes other code
                records.archive(excluded)
            for key in stale_keys if (directory / CHECKPOINTS).list_names() else ():
                (directory / CHECKPOINTS / key.stem).delete_all()
            commands = stored.get("commands", [])
            if self.sources and self.format_command() not in commands:
                commands = [*commands, self.format_command()]
            if self.remove:
                commands = [
                    *commands,
                    ["smoteopt", "suite", *format_cli_arguments({"remove": self.remove})],
                ]
            manifest: SuiteManifest = {
                "format": FORMAT,
                "kind": self.kind,
                "identity": replace(self, settings=settings).identity,
                "methods": list(map(str, methods)),
                "seeds": seeds,
                "cells": len(planned),
                "commands": commands,
                **versions,
                "notes": notes if self.sources else stored["notes"],
                "datasets": datasets,
                "rerun": list(self.rerun),
            }
            replace_manifest(directory, manifest, opened)
            directory.delete(RESULT_FILE)  # it may describe fewer cells
            yield manifest, records, run_cells(grid, planned, directory, records, session)

    def _require_stored_methods(self, stored: SuiteManifest | None, directory: Directory) -> None:
        """Raise InputError unless `rerun` and `remove` name methods of the `stored` suite."""
        if not stored and (self.rerun or self.remove or not self.sources):
            raise InputError(f"{directory} holds no suite. Name data sets, or a suite with --out.")
        names = [method.name for method in self.parse_methods(stored["methods"])] if stored else []
        for name in (*self.rerun, *self.remove):
            if name not in names:
                raise make_unknown_name_error(f"method of {directory}:", name, names)
        if self.remove and (set(self.remove) & set(self.rerun) or set(names) <= set(self.remove)):
            raise InputError(
                "--remove must leave a method in the suite, and any that --rerun names."
            )

    def _resolve_settings(self, stored: SuiteManifest, directory: Directory) -> Settings:
        """Return the settings, with the `stored` selection metric if a selection method used it."""
        if not (selections := _filter_selections(stored.get("methods", ()))):
            return self.settings
        metric = stored["identity"]["selection_metric"]
        if _filter_selections(self.methods) and metric != self.settings.selection_metric:
            remedy = f"Give --metric {metric}" if metric else "Leave out --metric"
            raise InputError(
                f"In {directory}, {format_list(selections)} searched for {metric or 'G-mean'}, and "
                f"this command's selections would not. Nothing was changed. {remedy}, or choose "
                "another directory."
            )
        return replace(self.settings, selection_metric=metric)

    def _prepare_dataset(
        self, source: str, stored: DatasetRecord | None
    ) -> tuple[SuiteDataset, DatasetRecord]:
        """Load and describe `source`. Its `stored` record supplies the unset options."""
        options, auto_groups = self.read_options, True
        if stored:
            options = inherit_read_options(options, source, stored)
            auto_groups = stored["auto_groups"]
        auto_groups = auto_groups if self.auto_groups is None else self.auto_groups
        if stored and stored["format"] == 1:  # new cells must be comparable with the stored ones
            format_1_options = find_format_1_options(
                lambda options: self.load_dataset(source, options).dataset, options, stored["notes"]
            )
            suite_dataset = self.load_dataset(source, format_1_options)
            dataset = convert_to_format_1_labels(suite_dataset.dataset)
            notes = tuple(dict.fromkeys([*stored["notes"], *_describe_format_1(suite_dataset)]))
            dataset = replace(dataset, missing_indicators=False, notes=notes)
            suite_dataset = replace(suite_dataset, dataset=dataset)
        else:
            suite_dataset = self.load_dataset(source, options)
            suite_dataset = add_suite_groups(suite_dataset) if auto_groups else suite_dataset
        class_count = len(suite_dataset.dataset.schema.classes)
        if parse_metric(self.settings.metric).costs and class_count > 2:
            raise InputError(f"Costs are for two classes, and {source} has more. Change --metric.")
        return suite_dataset, {
            "format": stored["format"] if stored else FORMAT,
            "source": source,
            "reading": to_record(options, ReadOptionsRecord),
            "auto_groups": auto_groups,
            "fingerprint": suite_dataset.compute_fingerprint(),
            "folds": "official" if suite_dataset.official_splits else "seeded",
            "notes": suite_dataset.dataset.notes,
            "fold_notes": suite_dataset.fold_notes,
        }


def _describe_format_1(suite_dataset: SuiteDataset) -> list[str]:
    """Return a note if a new suite would prepare `suite_dataset` differently."""
    dataset = suite_dataset.dataset
    if add_auto_groups(dataset) is dataset and not np.isnan(dataset.values).any():
        return []
    return [
        "Its rows are read and split as the stored cells need: repeated rows may be on both sides "
        "of a fold, and baselines are not told which cells are missing. A new --out has neither."
    ]


def _filter_selections(methods: Sequence[str]) -> list[str]:
    return [text.strip() for text in methods if text.rpartition("=")[2].strip() in SELECTIONS]


def collect_suite_notes(manifest: SuiteManifest) -> list[str]:
    """Return the notes of `manifest` that a report shows."""
    datasets = manifest["datasets"]
    notes = [*manifest["notes"], *manifest["code_notes"], *manifest.get("version_notes", ())]
    if seeded := [name for name, record in datasets.items() if record["folds"] == "seeded"]:
        notes.append(
            "Split by smoteopt's own seeded folds, not KEEL's official ones: "
            f"{format_list(seeded, 4)}."
        )
    selections = _filter_selections(manifest["methods"])
    if selections and not manifest["identity"]["selection_metric"]:
        notes.append(
            f"With no --metric, {format_list(selections)} searched for G-mean, while the "
            "ranking is by Kappa. See tables/g_mean.csv, or give --metric g_mean to rank by it."
        )
    return notes + [
        f"{name}: {note}"
        for kind in ("fold_notes", "notes")
        for name, record in datasets.items()
        for note in record[kind]
        if not note.startswith(_COLUMN_TYPES_PREFIX)
    ]


def describe_protocol(manifest: SuiteManifest, fold_counts: Sequence[int]) -> str:
    """Return the classifier, folds, seeds and metric of `manifest`, with its `fold_counts`."""
    identity, seeds = manifest["identity"], manifest["seeds"]
    kinds = {"official": "KEEL's official", "seeded": "stratified, drawn for each seed"}
    origins = "; or ".join(
        kinds[kind] for kind in sorted({d["folds"] for d in manifest["datasets"].values()})
    )
    counts = " or ".join(map(str, sorted(set(fold_counts)))) or "no finished"
    is_range = len(seeds) > 2 and seeds[-1] - seeds[0] == len(seeds) - 1
    seed_text = f"{seeds[0]} to {seeds[-1]}" if is_range else ", ".join(map(str, seeds))
    return (
        f"Classifier of the methods that take one: {identity['classifier']}. {counts} folds "
        f"({origins}). Seeds: {seed_text}. "
        f"Metric of the searches and tests: {identity['metric']}."
    )


def read_records(directory: Directory, manifest: Mapping[str, Any]) -> CellStore:
    """Return the cells stored in `directory`, which has this `manifest`."""
    return CellStore(directory, parse_metric(manifest["identity"]["metric"]))


def read_settings(manifest: Mapping[str, Any]) -> Settings:
    """Return the settings stored in `manifest`."""
    return Settings(**manifest["identity"])


def count_cells(manifest: SuiteManifest, records: CellStore) -> dict[str, int]:
    """Count the cells that `manifest` plans, by their state in `records`."""
    failed_count = sum(record["error"] is not None for record in records.by_key.values())
    return {
        "planned": manifest["cells"],
        "succeeded": len(records.by_key) - failed_count,
        "failed": failed_count,
        "not_run": max(0, manifest["cells"] - len(records.by_key)),
    }


def get_suite_status(directory: Directory, manifest: SuiteManifest) -> dict[str, Any]:
    """Return the progress of the suite with `manifest` in `directory`, without locking it."""
    cells = count_cells(manifest, read_records(directory, manifest))
    is_finished = not cells["not_run"] and directory.exists(RESULT_FILE)
    return {
        "kind": manifest["kind"],
        "status": "finished" if is_finished else get_unfinished_state(directory),
        "datasets": len(manifest["datasets"]),
        "methods": manifest["methods"],
        "seeds": manifest["seeds"],
        "cells": cells,
    }

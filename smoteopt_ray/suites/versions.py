"""Prevent cells from different versions of a method's code from being averaged."""

from collections.abc import Sequence

from smoteopt_ray.data.options import format_list
from smoteopt_ray.errors import InputError
from smoteopt_ray.persistence.suite_schemas import CodeVersions, SuiteManifest
from smoteopt_ray.source_code import hash_factory_sources, list_changed_modules
from smoteopt_ray.storage import Directory
from smoteopt_ray.suites.custom_methods import create_custom_method
from smoteopt_ray.suites.methods import ENSEMBLE_BASELINES, Method
from smoteopt_ray.suites.records import CellKey, CellStore
from smoteopt_ray.suites.runner import Grid

CLASSIFIER_KEY = "--classifier"  # the key of a custom classifier's hashes in the manifest


def check_versions(
    stored: SuiteManifest,
    grid: Grid,
    requested: Sequence[Method],
    records: CellStore,
    directory: Directory,
) -> tuple[list[CellKey], CodeVersions]:
    """Return the cells that may be in the results, and the manifest's record of their code.

    A method whose code differs from that of its scored cells gets no new cell.

    Parameters
    ----------
    stored : the previous manifest; empty for a new suite.
    grid : all cells of the suite.
    requested : the methods for which changed code is an error instead of a note.
    records, directory : the stored cells, and their location for messages.
    """
    cells = grid.list_cells()
    scored = {key.method for key in cells if records.has_succeeded(key)}
    pending = {key.method for key in cells if not records.has_succeeded(key)}
    requested_names = {method.name for method in requested}
    versions = {name: v for name, v in stored.get("versions", {}).items() if name in scored}
    code = {
        name: hashes
        for name, hashes in stored.get("code", {}).items()
        if name in scored or (name == CLASSIFIER_KEY and scored)
    }

    def describe_edit(name: str, spec: str) -> str:
        current = hash_factory_sources(spec)
        if changed := list_changed_modules(code.get(name, {}), current):
            return f"the module {format_list(changed)} was edited"
        code[name] = current
        return ""

    classifier = grid.settings.classifier
    classifier_edit = describe_edit(CLASSIFIER_KEY, classifier) if ":" in classifier else ""
    changes = {}
    for name, method in grid.methods.items():
        if versions.setdefault(name, method.version) != method.version:
            changes[name] = f"it was version {versions[name]} and is now version {method.version}"
        elif classifier_edit and method.spec not in ENSEMBLE_BASELINES:
            changes[name] = f"{classifier_edit}, which --classifier uses"
        elif method.is_custom and (name in requested_names or name in pending):
            create_custom_method(method.spec)
            changes[name] = describe_edit(name, method.spec)
    notes = []
    for name, change in changes.items():
        if not change:
            continue
        remedy = f"add --rerun {name}, or use --methods {name}2={grid.methods[name].spec}"
        remedy = "choose another directory" if classifier_edit else remedy
        if name in pending and name in requested_names:
            raise InputError(
                f"The code of {name!r} has changed since {directory} scored cells: {change}. "
                f"New cells would not compare with those, so nothing was changed. To score the "
                f"new code, {remedy}. To run other methods' cells, name only those in --methods."
            )
        notes.append(
            f"The cells of {name!r} are from earlier code: {change}. They were not run again, and "
            f"none were added. To score the new code, {remedy}."
        )
    allowed = [key for key in cells if not changes.get(key.method) or key in records.by_key]
    return allowed, {
        "versions": versions,
        "code": code,
        "code_notes": stored.get("code_notes", []),
        "version_notes": notes,
    }


def is_rerun_unfinished(stored: SuiteManifest, grid: Grid, name: str, records: CellStore) -> bool:
    """Return whether the last command of `stored` began to rerun `name` with today's code.

    Repeating it must then keep those of its cells in `grid` that `records` has.
    """
    method = grid.methods[name]
    hashes = hash_factory_sources(method.spec) if method.is_custom else {}
    return (
        name in stored.get("rerun", ())
        and stored["versions"].get(name) == method.version
        and not list_changed_modules(stored["code"].get(name, {}), hashes)
        and any(key.method == name and key not in records.by_key for key in grid.list_cells())
    )

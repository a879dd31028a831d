"""The commands that take the directory of a run or a suite."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from smoteopt_ray.cli import options
from smoteopt_ray.cli.option_groups import OptionGroup
from smoteopt_ray.cli.search_commands import execute_run
from smoteopt_ray.cli.suite_commands import execute_suite, format_cell_counts
from smoteopt_ray.cli.terminal import print_json, print_message, print_table
from smoteopt_ray.errors import InputError, format_resume_command
from smoteopt_ray.runs.settings import Settings

if TYPE_CHECKING:
    from smoteopt_ray.storage import Directory


def _read_manifest(directory: Directory) -> Any:
    from smoteopt_ray.persistence.run_directory import MANIFEST_TYPES, read_manifest

    manifest = read_manifest(directory)
    if manifest["kind"] not in MANIFEST_TYPES:
        raise InputError(
            f"{directory} is the checkpoint_dir of {manifest['kind']}, not a run. Repeat that "
            "Python call to continue it."
        )
    return manifest


def resume(
    run: options.RunDirectory,
    execution: options.Execution,
    settings: Annotated[dict, OptionGroup(Settings, ("budget",))],
) -> None:
    """Continue a stopped run or suite, or extend a search to a larger --budget."""
    from smoteopt_ray.persistence.run_directory import require_durable
    from smoteopt_ray.runs.request import Request
    from smoteopt_ray.storage import Directory

    require_durable(run)
    manifest = _read_manifest(Directory.from_location(run))
    if settings and manifest["identity"].get("method") != "search":
        raise InputError(f"--budget extends a search, and {run} is not one. Leave it out.")
    if manifest["kind"] == "run":
        request = Request.from_json(manifest["request"])
        execute_run(
            replace(request, settings=replace(request.settings, **settings)), run, execution
        )
        return
    from smoteopt_ray.suites.reproduction import Reproduction
    from smoteopt_ray.suites.suite import SuiteRequest, read_settings

    request_type = Reproduction if manifest["kind"] == Reproduction.kind else SuiteRequest
    execute_suite(request_type(read_settings(manifest)), run, execution)


def status(run: options.RunDirectory, json: options.Json = False) -> None:
    """Show the progress of a live or finished run or suite."""
    from smoteopt_ray.persistence.integrity import require_intact
    from smoteopt_ray.runs.status import get_run_status
    from smoteopt_ray.storage import Directory
    from smoteopt_ray.suites.suite import get_suite_status

    directory = Directory.from_location(run)
    manifest = _read_manifest(directory)
    if is_run := manifest["kind"] == "run":
        require_intact(directory, manifest)
    state = get_run_status(directory, manifest) if is_run else get_suite_status(directory, manifest)
    if json:
        print_json(state)
        return
    if is_run:
        _print_searches(state)
    else:
        print_message(f"{state['kind']}: {state['status']}\n{format_cell_counts(state['cells'])}")
    if state.get("verdict"):
        print_message(state["verdict"])
    elif state["status"] == "stopped":
        print_message(f"Continue with: {format_resume_command(directory)}")


def _print_searches(state: dict[str, Any]) -> None:
    print_message(f"{state['name']}: {state['status'].replace('_', ' ')}")
    rows = [["search", "generations", "evaluations", "best (optimistic)"]]
    for name, search in state["searches"].items():
        progress = f"{search['generations_done']}/{state['generations'] or 'unlimited'}"
        rows.append([name, progress, search["evaluations"], search["search_score"]])
    print_table(rows)


def report(run: options.RunDirectory) -> None:
    """Write report.html again. It works on an unfinished run or suite too."""
    from smoteopt_ray.persistence.integrity import NOT_IN_REPORT, require_intact
    from smoteopt_ray.report.run_directory import REPORT_FILE, write_run_report
    from smoteopt_ray.storage import Directory

    directory = Directory.from_location(run)
    manifest = _read_manifest(directory)
    if manifest["kind"] == "run":
        require_intact(directory, manifest, NOT_IN_REPORT)
        write_run_report(directory)
    else:
        from smoteopt_ray.report.suite_directory import write_results_report
        from smoteopt_ray.suites.suite import read_records

        write_results_report(directory, manifest, read_records(directory, manifest))
    print_message(directory.get_path(REPORT_FILE))

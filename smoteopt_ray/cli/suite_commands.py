"""The commands that compare methods over many data sets."""

import math
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

from smoteopt_ray.cli import options
from smoteopt_ray.cli.option_groups import OptionGroup
from smoteopt_ray.cli.signals import START_TIME, mark_resumable
from smoteopt_ray.cli.terminal import print_json, print_message, print_table, track_progress
from smoteopt_ray.errors import format_resume_command
from smoteopt_ray.runs.settings import Settings

if TYPE_CHECKING:
    from smoteopt_ray.suites.suite import SuiteRequest

_MAX_MESSAGES = 12
_DEFAULT_METHODS = "joint,smote,none"
_COMMON = ("particles", "generations", "seed")
Sources = Annotated[
    list[str] | None,
    typer.Argument(
        help="paper7, keel44, keel66, keel100, keel:NAME, archives, files, directories."
    ),
]
Methods = Annotated[
    str | None,
    typer.Option(
        metavar="A,B,C", help="{methods}, name=module:factory.", show_default=_DEFAULT_METHODS
    ),
]
Seeds = Annotated[
    int | None,
    typer.Option(help="How many seeds, counting from --seed.", show_default="1; 10 to reproduce"),
]


def suite(
    read_options: options.TableOptions,
    execution: options.Execution,
    settings: Annotated[
        dict,
        OptionGroup(
            Settings, (*_COMMON, "classifier", "metric", "auto_groups", "budget", "sampler")
        ),
    ],
    sources: Sources = None,
    methods: Methods = None,
    rerun: Annotated[
        list[str] | None, typer.Option(metavar="METHOD", help="Score it anew, with today's code.")
    ] = None,
    remove: Annotated[
        list[str] | None,
        typer.Option(metavar="METHOD", help="Take it out of the tables and tests."),
    ] = None,
    out: options.Out = None,
    seeds: Seeds = None,
) -> None:
    """Compare methods over data sets, with statistics, tables and figures."""
    from smoteopt_ray.metrics.registry import parse_metric
    from smoteopt_ray.persistence.run_directory import find_manifest
    from smoteopt_ray.suites.suite import SuiteRequest

    stored = find_manifest(out, "suite") or {}
    if "metric" in settings:
        settings["selection_metric"] = str(parse_metric(settings["metric"]))
    default_names = stored.get("methods", _DEFAULT_METHODS.split(","))
    names = default_names if methods is None else methods.split(",")
    seed_range = _choose_seeds(settings.pop("seed", None), seeds, stored, default_count=1)
    auto_groups = settings.pop("auto_groups", None)
    merged = Settings(**stored.get("identity", {}) | settings)
    request = SuiteRequest(
        merged,
        sources or (),
        names,
        seed_range,
        read_options,
        auto_groups,
        rerun or (),
        remove or (),
    )
    execute_suite(request, out, execution)


def _choose_seeds(
    first: int | None, count: int | None, stored: Mapping[str, Any], default_count: int
) -> list[int]:
    """Omitted options add no seed to a `stored` suite."""
    from smoteopt_ray.suites.suite import make_seed_range

    first = stored.get("seeds", [0])[0] if first is None else first
    return make_seed_range(first, (1 if stored else default_count) if count is None else count)


def reproduce(
    execution: options.Execution,
    settings: Annotated[dict, OptionGroup(Settings, _COMMON)],
    out: options.Out = None,
    seeds: Seeds = None,
) -> None:
    """Repeat the SA-PSO paper's Tables 3 and 4 and Figure 2, by its protocol and an honest one."""
    from smoteopt_ray.persistence.run_directory import find_manifest
    from smoteopt_ray.suites.reproduction import Reproduction

    stored = find_manifest(out, Reproduction.kind) or {}
    seed_range = _choose_seeds(settings.pop("seed", None), seeds, stored, default_count=10)
    request = Reproduction.from_seeds(seed_range, **stored.get("identity", {}) | settings)
    execute_suite(request, out, execution)


def datasets(json: options.Json = False) -> None:
    """List the bundled KEEL data sets, and the suites that hold them."""
    from smoteopt_ray.suites.collection import describe_bundled

    descriptions = describe_bundled()
    if json:
        print_json(descriptions)
        return
    rows = [
        [d["name"], d["rows"], d["features"], f"{d['imbalance_ratio']:.2f}", " ".join(d["suites"])]
        for d in descriptions
    ]
    print_table([["name", "rows", "features", "imbalance ratio", "suites"], *rows])


def execute_suite(
    request: SuiteRequest, out: str | None, execution: options.ExecutionOptions
) -> None:
    """Execute `request` in the directory `out` as `execution` says, and print its result."""
    from smoteopt_ray.persistence.run_directory import RESULT_FILE, require_durable
    from smoteopt_ray.storage import Directory
    from smoteopt_ray.suites.runner import Session

    require_durable(out)
    seconds = options.parse_duration(execution.time_limit)
    deadline = math.inf if seconds is None else START_TIME + seconds
    directory = Directory.from_location(out) if out else request.default_directory

    def open_backend() -> Any:
        mark_resumable(str(directory))  # the manifest has been written by now
        return execution.open_backend(holds_gil=True)

    with (
        track_progress() as on_progress,
        request.execute(directory, Session(open_backend, on_progress, deadline)) as outcome,
    ):
        from smoteopt_ray.report.suite_directory import write_results_report

        manifest, records, environment = outcome
        result = write_results_report(directory, manifest, records)
        result["timing"] = {"total_seconds": time.time() - START_TIME}
        result["environment"] = {**environment, "out": str(directory)}
        directory.write_json(RESULT_FILE, result)
    if execution.json:
        print_json(result)
        return
    (_print_suite if request.kind == "suite" else _print_reproduction)(result)
    _print_truncated([f"Note: {note}" for note in result["notes"]])
    print_message(f"\n{format_cell_counts(result['cells'])}")
    print_message(f"Directory: {directory}  (open report.html)\n")
    if result["status"] != "finished":
        print_message(
            f"The time limit cut it short. Continue with: {format_resume_command(directory)}"
        )
    print_message(result["verdict"])


def format_cell_counts(counts: Mapping[str, Any]) -> str:
    """Return a sentence with a suite's cell `counts`."""
    text = "{planned:,} cells: {succeeded:,} scored, {failed:,} failed, {not_run:,} not yet run."
    return text.format_map(counts)


def _print_truncated(messages: list[str]) -> None:
    for message in messages[:_MAX_MESSAGES]:
        print_message(message)
    if omitted := messages[_MAX_MESSAGES:]:
        print_message(f"The report has {len(omitted):,} more.")


def _print_suite(result: Mapping[str, Any]) -> None:
    columns = ("method", "mean", "sd", "average_rank", "cpu_seconds")
    if rows := [[row[column] for column in columns] for row in result["methods"]]:
        print_table([["method", result["metric"], "sd", "average rank", "CPU s per cell"], *rows])
        print_message()
    messages = [
        f"Failed: {', '.join(failure['methods'])} on {failure['dataset']}: {failure['message']}"
        for failure in result["failures"]
    ]
    _print_truncated(messages)


def _print_reproduction(result: Mapping[str, Any]) -> None:
    means = result["mean_kappa"]
    rows = [[name, *(row[p]["kappa"] for p in means)] for name, row in result["datasets"].items()]
    header = ["Kappa", "published", "apparent (optimistic)", "honest"]
    print_table([header, *rows, ["mean", *means.values()]])
    print_message()
    rows = [
        [name, comparison["budget"], row["search_score"], row["kappa"]]
        for comparison in result["optimizers"]
        for name, row in comparison["optimizers"].items()
    ]
    print_table([["optimizer", "budget", "search Kappa (optimistic)", "held-out Kappa"], *rows])

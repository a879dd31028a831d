"""The commands that create a run."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from smoteopt_ray.cli import options, terminal
from smoteopt_ray.cli.model_output import PRINTED_METRICS, print_importances
from smoteopt_ray.cli.option_groups import OptionGroup
from smoteopt_ray.cli.signals import START_TIME, mark_resumable
from smoteopt_ray.cli.terminal import format_value, print_message, print_notes, print_table
from smoteopt_ray.data.options import ReadOptions
from smoteopt_ray.runs.settings import Settings

if TYPE_CHECKING:
    from smoteopt_ray.persistence.schemas import DataSummary, RunResult
    from smoteopt_ray.runs.request import Request

Test = Annotated[str | None, typer.Option(metavar="FILE", help="Score on this table instead.")]
_COMMON = ("metric", "classifier", "particles", "generations", "assess", "auto_groups", "seed")
_SEARCH_OPTIONS = ("preset", "budget", "sampler", "optimizer", "param")
_METHOD_DEFAULTS = {
    "search": {"optimizer": "sapso"},
    "select": {"classifier": "1nn", "metric": "g_mean", "local_search": "hill-climbing"},
}


def search(
    data: options.DataFiles,
    read_options: options.TableOptions,
    execution: options.Execution,
    settings: Annotated[dict, OptionGroup(Settings, (*_COMMON, *_SEARCH_OPTIONS))],
    out: options.Out = None,
    test: Test = None,
) -> None:
    """Tune SMOTE and its classifier, assess on held-out rows, and save a model."""
    request = _create_request("search", data, settings, read_options, test, out)
    execute_run(request, out, execution, is_preset_omitted="preset" not in settings)


def select(
    data: options.DataFiles,
    read_options: options.TableOptions,
    execution: options.Execution,
    settings: Annotated[dict, OptionGroup(Settings, (*_COMMON, "local_search"))],
    out: options.Out = None,
    test: Test = None,
) -> None:
    """Choose which real rows to keep, assess on held-out rows, and save the rows and a model."""
    request = _create_request("select", data, settings, read_options, test, out)
    execute_run(request, out, execution)


def _create_request(
    method: str,
    files: list[str],
    settings: dict[str, Any],
    read_options: ReadOptions,
    test: str | None,
    out: str | None,
) -> Request:
    """Omitted options take the values of the run stored at `out`, or else their defaults."""
    from smoteopt_ray.data.readers.formats import create_source
    from smoteopt_ray.persistence.run_directory import find_manifest
    from smoteopt_ray.runs.problems import parse_param
    from smoteopt_ray.runs.request import Request, inherit_read_options
    from smoteopt_ray.search.config import choose_default_preset

    source = create_source(files)
    defaults: dict[str, Any] = {"method": method, **_METHOD_DEFAULTS[method]}
    if method == "search":
        names = [parse_param(text)[0] for text in settings.get("param", ())]
        defaults["preset"] = choose_default_preset(
            "classifier" in settings, names, settings.get("optimizer")
        )
    manifest = find_manifest(out, "run")
    if manifest and (stored := manifest["request"])["settings"]["method"] == method:
        defaults, test = stored["settings"], test or stored["test"]
        read_options = inherit_read_options(read_options, source, stored)
    return Request(source, Settings(**defaults | settings), read_options, test)


def execute_run(
    request: Request,
    out: str | None,
    execution: options.ExecutionOptions,
    is_preset_omitted: bool = False,
) -> None:
    """Execute `request` in the directory `out` as `execution` says, and print its result.

    If `is_preset_omitted`, a default directory of the former default preset is continued.
    """
    from smoteopt_ray.persistence.run_directory import SELECTED_FILE, find_manifest, require_durable
    from smoteopt_ray.report.run_directory import REPORT_FILE, write_run_report
    from smoteopt_ray.runs.continuation import find_default_run
    from smoteopt_ray.runs.run import Run
    from smoteopt_ray.storage import Directory

    require_durable(out)
    seconds = options.parse_duration(execution.time_limit)
    with terminal.track_progress() as on_progress:
        run = Run.prepare(request, find_manifest(out, "run"))
        run, directory = (
            (run, Directory.from_location(out)) if out else find_default_run(run, is_preset_omitted)
        )
        _print_data_summary(run.dataset.name, run.data_summary)
        print_notes(run.dataset.notes)
        mark_resumable(str(directory))
        open_backend = partial(execution.open_backend, request.settings.has_custom_classifier)
        result = run.execute(directory, open_backend, on_progress, seconds, START_TIME)
        write_run_report(directory)
    if execution.json:
        terminal.print_json(result)
        return
    print_notes([note for note in result["notes"] if note not in run.dataset.notes])
    _print_result(result)
    if "selection" in result:
        print_message(f"Kept rows: {directory.get_path(SELECTED_FILE)}")
    print_message(terminal.format_backend(result["environment"]))
    print_message(f"Run directory: {directory}  (open {REPORT_FILE})\n\n{result['verdict']}")


def _print_data_summary(name: str, data: DataSummary) -> None:
    size = f"{data['rows']:,} rows, {data['features']:,} features"
    classes = ", ".join(f"{label} {count:,}" for label, count in data["class_counts"].items())
    positive = "" if data["positive"] is None else f" The positive class is {data['positive']!r}."
    print_message(f"{name}: {size}; {classes}.{positive}")


def _print_result(result: RunResult) -> None:
    from smoteopt_ray.report.run import list_sampler_rows

    params = [f"{name}={format_value(value)}" for name, value in result["best_params"].items()]
    print_message(f"\nBest of {result['evaluations']:,} candidates: {', '.join(params)}")
    print_message(f"Search score (optimistic): {result['search_score']:.3f}\n")
    if len(rows := list_sampler_rows(result)) > 1:
        print_table([["sampler", "fixed model", "candidates", "best", "weight"], *rows])
        print_message()
    if selection := result.get("selection"):
        sizes = [
            [label, size, selection["kept"][label], f"{selection['removed_share'][label]:.1%}"]
            for label, size in result["data"]["class_counts"].items()
        ]
        print_table([["class", "rows", "kept", "removed"], *sizes])
        print_message()
    if result.get("feature_importances"):
        print_importances(result, 5)
        print_message()
    if (held_out := result["held_out"]) and (assessment := result["assessment"]):
        baselines = assessment["baselines"]
        columns = [held_out, *(baseline["held_out"] for baseline in baselines.values())]
        names = dict.fromkeys([result["settings"]["metric"].partition(":")[0], *PRINTED_METRICS])
        print_message(assessment["protocol"] or "")
        rows = [[name, *(column[name] for column in columns)] for name in names]
        print_table([["held out", "this model", *baselines], *rows])
        print_message()
    if (threshold := result.get("threshold")) is not None:
        origin = "" if threshold == result["search_threshold"] else " It was saved by `threshold`."
        label = result["data"]["positive"]
        print_message(f"Threshold: a score from {threshold:.4g} predicts {label!r}.{origin}")

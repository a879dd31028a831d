"""The commands that use the model of a finished run."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from smoteopt_ray.cli import options
from smoteopt_ray.cli.model_output import print_evaluation, print_importances, print_operating_point
from smoteopt_ray.cli.option_groups import OptionGroup
from smoteopt_ray.cli.terminal import format_value, print_json, print_message
from smoteopt_ray.data.options import ReadOptions
from smoteopt_ray.errors import InputError
from smoteopt_ray.options import ThresholdRequest

if TYPE_CHECKING:
    from smoteopt_ray.inference.predict import FilePredictor
    from smoteopt_ray.inference.stored_run import StoredRun

_FORMAT_OPTIONS = ("encoding", "decimal", "date_order", "missing", "sheet")
_ROLE_OPTIONS = ("target", "groups", "time_column", "weight_column")
_MAX_PRINTED_COLUMNS = 30
FormatOptions = Annotated[ReadOptions, OptionGroup(ReadOptions, _FORMAT_OPTIONS)]
Keep = Annotated[
    list[str] | None, typer.Option("--keep", "--id", help="Copy this column to the output.")
]
Trust = Annotated[
    list[str] | None, typer.Option(help="A type that your own classifier may consist of.")
]
AllowEmpty = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Predict even if this column is wholly empty."),
]


def _open_run(
    location: str, trust: list[str] | None, out: str | None = None, data: str | None = None
) -> StoredRun:
    from smoteopt_ray.inference.stored_run import StoredRun
    from smoteopt_ray.persistence.run_directory import require_durable
    from smoteopt_ray.storage import Directory

    run = StoredRun(Directory.from_location(location), trust or (), "--trust")
    if out:
        require_durable(out)
        run.require_no_overwrite(out, data)
    return run


def _create_predictor(
    run: StoredRun, data: str, read_options: ReadOptions, *column_lists: Any
) -> FilePredictor:
    from smoteopt_ray.inference.predict import FilePredictor

    keep, allow_empty = (names or () for names in column_lists)
    return FilePredictor(run.model, data, run.inherit_missing(read_options), keep, allow_empty)


def predict(
    run: options.RunDirectory,
    data: options.Data,
    out: options.OutFile,
    read_options: FormatOptions,
    keep: Keep = None,
    threshold: Annotated[
        str | None, typer.Option(metavar="0.5", help="Flag scores from this one upward.")
    ] = None,
    top: Annotated[
        str | None, typer.Option(metavar="5%", help="Flag this share of these rows.")
    ] = None,
    reasons: Annotated[
        int, typer.Option(min=0, metavar="N", help="Add each row's N leading columns.")
    ] = 0,
    trust: Trust = None,
    allow_empty: AllowEmpty = None,
) -> None:
    """Write a prediction and a score for each row of a table."""
    predictor = _create_predictor(
        _open_run(run, trust, out, data), data, read_options, keep, allow_empty
    )
    predictor.write_predictions(out, threshold, top, reasons)
    print_message(f"Wrote {predictor.row_count:,} predictions to {out}")


def threshold(
    run: options.RunDirectory,
    request: Annotated[ThresholdRequest, OptionGroup(ThresholdRequest)],
    save: Annotated[bool, typer.Option("--save", help="Make it the model's own.")] = False,
    reset: Annotated[bool, typer.Option("--reset", help="Restore the search's threshold.")] = False,
    json: options.Json = False,
) -> None:
    """Choose another threshold without retraining, or print the gains table."""
    stored, is_chosen = _open_run(run, None), request != ThresholdRequest()
    if reset and (save or is_chosen):
        raise InputError("--reset restores the search's threshold. Give it alone.")
    if save and not is_chosen:
        raise InputError("--save needs a choice, such as --top 5% or --min-precision 0.8.")
    current = stored.search_threshold if reset else stored.threshold
    point = stored.evidence.choose_threshold(
        current, request, lambda name: f"--{name.replace('_', '-')}"
    )
    if save or reset:
        from smoteopt_ray.report.run_directory import write_run_report

        stored.save_threshold(point["threshold"] if save else None)
        write_run_report(stored.directory)
    if json:
        print_json(point)
        return
    print_operating_point(point)
    if is_chosen:
        print_message(
            "Saved. --reset restores the search's threshold."
            if save
            else "Add --save to make it the model's own."
        )


def explain(
    run: options.RunDirectory,
    read_options: FormatOptions,
    data: Annotated[str | None, typer.Argument(help="Rows to explain one by one.")] = None,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="For their contributions.")
    ] = None,
    keep: Keep = None,
    trust: Trust = None,
    allow_empty: AllowEmpty = None,
    json: options.Json = False,
) -> None:
    """Print the importance of each column, or write each row's contributions."""
    if (data is None) != (out is None):
        raise InputError("Give DATA and --out together, or neither for the importances.")
    stored = _open_run(run, trust, out, data)
    if data and out:
        predictor = _create_predictor(stored, data, read_options, keep, allow_empty)
        predictor.write_contributions(out)
        if json:
            print_json({"rows": predictor.row_count, "out": out})
        else:
            print_message(f"Wrote the contributions of {predictor.row_count:,} rows to {out}")
        return
    result: Any = stored.result
    if "feature_importances" not in result:
        raise InputError(
            f"{run} stores no importances: it is from an earlier version, or a selection without "
            "held-out rows. Search again, or give DATA and --out for each row's contributions."
        )
    if json:
        print_json(
            {key: result[key] for key in ("feature_importances", "feature_effects", "leaks")}
        )
    else:
        print_importances(result, _MAX_PRINTED_COLUMNS)


def evaluate(
    run: options.RunDirectory,
    data: options.DataFiles,
    read_options: Annotated[
        ReadOptions, OptionGroup(ReadOptions, (*_ROLE_OPTIONS, *_FORMAT_OPTIONS))
    ],
    trust: Trust = None,
    json: options.Json = False,
) -> None:
    """Score labelled new rows, and check them for drift."""
    from smoteopt_ray.data.readers.formats import create_source
    from smoteopt_ray.inference.evaluate_file import evaluate_file

    stored = _open_run(run, trust)
    summary = evaluate_file(stored, create_source(data), stored.inherit_missing(read_options))
    if json:
        print_json(summary)
    else:
        print_evaluation(summary, stored.metric.name)


def export(
    run: options.RunDirectory,
    out: Annotated[str, typer.Option(metavar="FILE.onnx", help="The file to write.")],
    trust: Trust = None,
) -> None:
    """Write the model as one ONNX file, which onnxruntime alone can serve."""
    from smoteopt_ray.inference.export import CHECKED_ROWS, export_model

    stored = _open_run(run, trust, out)
    error = export_model(stored.model, stored.provenance, out)
    print_message(
        f"Wrote {out}. On {CHECKED_ROWS} generated rows, its probabilities are within "
        f"{error:.1e} of the model's."
    )


def resample(
    run: options.RunDirectory,
    out: options.OutFile,
    sampler: Annotated[
        str | None, typer.Option(metavar="NAME", help="{samplers}.", show_default="smote")
    ] = None,
    param: Annotated[
        list[str] | None,
        typer.Option(metavar="N=3", help="N, k or balance, instead of the best found."),
    ] = None,
) -> None:
    """Write the resampled training table. It is for training only, and is not anonymised."""
    from smoteopt_ray.persistence.run_directory import require_durable
    from smoteopt_ray.runs.resampling import write_resampled
    from smoteopt_ray.storage import Directory

    require_durable(out)
    table = write_resampled(Directory.from_location(run), sampler, param or (), out)
    settings = [f"{name}={format_value(value)}" for name, value in table.params.items()]
    settings = settings if table.sampler == "smote" else [table.sampler, *settings]
    counts = f"{table.real_count:,} real and {table.synthetic_count:,} synthetic rows"
    print_message(f"Wrote {counts} ({', '.join(settings)}) to {out}")
    if table.params.get("N") == 0:
        print_message("With N=0 no rows are added. For some, add --param N=1 or more.")

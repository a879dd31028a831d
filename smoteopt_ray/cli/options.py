"""Options that several commands share, and the config file."""

import os
import tomllib
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import typer

from smoteopt_ray.cli.option_groups import OptionGroup
from smoteopt_ray.data.options import ReadOptions
from smoteopt_ray.errors import InputError, make_unknown_name_error
from smoteopt_ray.options import Option

_ExecutionOption = partial(Option, panel="Where it runs")
_TIME_LIMIT_HELP = "Stop after 90, 20m or 2h, with the results so far."


def _load_config(context: typer.Context, location: str | None) -> None:
    """The file's values become the defaults, so the command line overrides them."""
    if location is None:
        return
    from smoteopt_ray import storage

    try:
        config = tomllib.loads(storage.read_bytes(location).decode("utf-8-sig"))
    except FileNotFoundError:
        raise InputError(f"There is no file {location}. Check the path of --config.") from None
    except ValueError as error:
        raise InputError(f"{location} is not valid TOML: {error}. Correct it.") from None
    parameters = {p.opts[0].lstrip("-").replace("_", "-"): p for p in context.command.params}
    context.default_map = {}
    for key, value in config.items():
        if (parameter := parameters.get(key.replace("_", "-"))) is None:
            raise make_unknown_name_error(f"setting in {location}:", key, parameters)
        if isinstance(value, dict):
            value = [f"{name}={item}" for name, item in value.items()]
        values = [str(item) for item in (value if isinstance(value, list) else [value])]
        is_multiple = parameter.multiple or parameter.nargs == -1
        context.default_map[str(parameter.name)] = values if is_multiple else ",".join(values)


def parse_duration(text: str | None) -> float | None:
    """Return the seconds in `text`, the value of `--time-limit`, or None if it is unset."""
    if text is None:
        return None
    unit = {"s": 1, "m": 60, "h": 3600}.get(text[-1:].lower())
    with suppress(ValueError):
        if (seconds := float(text[:-1] if unit else text) * (unit or 1)) >= 0:
            return seconds
    raise InputError(f"Cannot read --time-limit {text!r}. Write seconds, or as in 20m or 2h.")


Data = Annotated[str, typer.Argument(help="A file, a storage URI or keel:NAME.")]
DataFiles = Annotated[
    list[str], typer.Argument(help="Files or storage URIs with the same columns, or keel:NAME.")
]
RunDirectory = Annotated[str, typer.Argument(help="The directory or URI of a run or a suite.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]
Out = Annotated[
    str | None, typer.Option(metavar="DIR|URI", help="The directory to write. Default: in runs/.")
]
OutFile = Annotated[str, typer.Option(metavar="FILE", help="A .csv, .tsv, .parquet or .xlsx file.")]
Config = Annotated[
    str | None,
    typer.Option(
        metavar="FILE.toml", help="Read options from a file.", is_eager=True, callback=_load_config
    ),
]


@dataclass(frozen=True)
class ExecutionOptions:
    """How a search or suite is executed. Each field is the command-line option of the same name."""

    backend: Annotated[str, _ExecutionOption("auto (default), ray, or inline for threads.")] = (
        "auto"
    )
    address: Annotated[str | None, _ExecutionOption("A Ray head's HOST:PORT, or auto.")] = None
    workers: Annotated[int | None, _ExecutionOption("Default: all cores.")] = None
    config: Config = None
    time_limit: Annotated[str | None, Option(_TIME_LIMIT_HELP, "TIME")] = None
    json: Json = False

    def __post_init__(self) -> None:
        from smoteopt_ray.distributed.backends import validate_backend_options

        validate_backend_options(self.backend, self.address, self.workers)

    def open_backend(self, holds_gil: bool) -> AbstractContextManager[Any]:
        """Return the backend's context manager. Work that `holds_gil` needs Ray's processes."""
        from smoteopt_ray.distributed.backends import is_inside_ray_job, open_backend

        needs_ray = holds_gil or is_inside_ray_job() or os.environ.get("RAY_ADDRESS")
        name = "ray" if self.backend == "auto" and needs_ray else self.backend
        return open_backend(name, self.address, self.workers)


Execution = Annotated[ExecutionOptions, OptionGroup(ExecutionOptions)]
TableOptions = Annotated[ReadOptions, OptionGroup(ReadOptions)]

"""The list of commands."""

from typing import Annotated

import typer

from smoteopt_ray import __version__
from smoteopt_ray.cli import model_commands, run_commands, search_commands, suite_commands
from smoteopt_ray.cli.option_groups import RegistryHelpCommand, expand_option_groups

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"smoteopt {__version__}")
        raise typer.Exit


Version = Annotated[
    bool, typer.Option("--version", help="Print the version.", callback=_print_version)
]


@app.callback()
def _parse_global_options(version: Version = False) -> None:
    """Better models and honest scores for imbalanced classes.

    Try: smoteopt search keel:yeast-2_vs_4
    """


for command in (
    search_commands.search,
    search_commands.select,
    run_commands.resume,
    run_commands.status,
    run_commands.report,
    model_commands.predict,
    model_commands.threshold,
    model_commands.explain,
    model_commands.evaluate,
    model_commands.export,
    model_commands.resample,
    suite_commands.suite,
    suite_commands.reproduce,
    suite_commands.datasets,
):
    app.command(cls=RegistryHelpCommand)(expand_option_groups(command))

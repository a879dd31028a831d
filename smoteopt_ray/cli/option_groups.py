"""Derive command-line options from the fields of a dataclass that are annotated with `Option`."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterator
from dataclasses import fields
from typing import Annotated, Any, NamedTuple, get_args

import typer
from typer.core import TyperCommand

from smoteopt_ray.options import Option, omit_unset


class OptionGroup(NamedTuple):
    """`Annotated` metadata that expands a parameter to the options `names` of `record_type`.

    None stands for all its options. The command receives its annotated type, constructed from
    the options that the user specified.
    """

    record_type: Any
    names: Collection[str] | None = None


def _create_parameters(group: OptionGroup) -> Iterator[inspect.Parameter]:
    """Every default is None, so that an omitted option can take a stored value."""
    for field in fields(group.record_type):
        if group.names is not None and field.name not in group.names:
            continue
        field_type, option = get_args(annotation := field.type)
        if isinstance(option, Option):
            value_type: Any = (get_args(field_type) or [field_type])[0]
            declaration = typer.Option(
                help=option.help,
                metavar=option.metavar,
                rich_help_panel=option.panel,
                show_default=option.default or False,
            )
            annotation = Annotated[list[str] if field.default == () else value_type, declaration]
        kind = inspect.Parameter.KEYWORD_ONLY
        yield inspect.Parameter(field.name, kind, default=None, annotation=annotation)


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Return `command` with each `OptionGroup` parameter replaced by one parameter per option."""
    parameters, groups = [], {}
    for name, parameter in inspect.signature(command).parameters.items():
        value_type, metadata = get_args(parameter.annotation)
        if isinstance(metadata, OptionGroup):
            parameters += (members := list(_create_parameters(metadata)))
            groups[name] = value_type, [member.name for member in members]
        else:
            parameters.append(parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))

    @functools.wraps(command)
    def call_command(**values: Any) -> None:
        for name, (value_type, keys) in groups.items():
            values[name] = value_type(**omit_unset({key: values.pop(key) for key in keys}))
        command(**values)

    call_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call_command.__annotations__ = {p.name: p.annotation for p in parameters}
    return call_command


def _format_registry_names() -> dict[str, str]:
    from smoteopt_ray.metrics.registry import list_searchable_metrics
    from smoteopt_ray.models.registry import CLASSIFIERS
    from smoteopt_ray.optimizers.registry import OPTIMIZERS
    from smoteopt_ray.samplers.registry import SAMPLERS
    from smoteopt_ray.search.presets import list_presets
    from smoteopt_ray.selection.problem import LOCAL_SEARCHES
    from smoteopt_ray.suites.methods import BUILT_IN

    return {
        "presets": ", ".join(list_presets()),
        "metrics": ", ".join(list_searchable_metrics()),
        "classifiers": ", ".join(CLASSIFIERS),
        "optimizers": ", ".join(OPTIMIZERS),
        "local_searches": ", ".join(LOCAL_SEARCHES),
        "samplers": ", ".join(SAMPLERS),
        "methods": ", ".join(BUILT_IN),
    }


class RegistryHelpCommand(TyperCommand):
    """A command that imports the registries, which need NumPy, only to display its help."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        parameter: Any
        for parameter in self.params:
            if "{" in (parameter.help or ""):
                parameter.help = parameter.help.format_map(_format_registry_names())
        super().format_help(ctx, formatter)

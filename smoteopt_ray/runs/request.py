"""A user's request for one run, and its record in `run.json`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from smoteopt_ray import storage
from smoteopt_ray.data.dataset import Dataset
from smoteopt_ray.data.options import ReadOptions
from smoteopt_ray.data.readers.formats import Source, create_source, list_files
from smoteopt_ray.data.readers.sources import load_dataset, load_with_test
from smoteopt_ray.errors import InputError
from smoteopt_ray.options import omit_unset
from smoteopt_ray.persistence.run_directory import PYTHON_SOURCE
from smoteopt_ray.persistence.schemas import (
    Identity,
    ReadOptionsRecord,
    RequestRecord,
    SettingsRecord,
    to_record,
)
from smoteopt_ray.runs.settings import Settings

_COLUMN_ROLES = ("target", "positive", "drop", "groups", "time_column")
_FILE_OPTIONS = ("encoding", "decimal", "date_order", "sheet")


@dataclass(frozen=True)
class Request:
    """Apply `settings` to the table at `source`, read with `read_options`; score on `test`."""

    source: Source
    settings: Settings = field(default_factory=Settings)
    read_options: ReadOptions = field(default_factory=ReadOptions)
    test: str | None = None

    @classmethod
    def from_json(cls, record: RequestRecord) -> Request:
        """Return the request that `record` stores."""
        settings = Settings(**record["settings"])
        read_options = ReadOptions.from_dict(record["reading"])
        return cls(create_source(record["source"]), settings, read_options, record["test"])

    def to_json(self) -> RequestRecord:
        """Return the record that `run.json` stores."""
        settings = to_record(self.settings, SettingsRecord)
        read_options = to_record(self.read_options, ReadOptionsRecord)
        return RequestRecord(
            source=self.source if isinstance(self.source, str) else list(self.source),
            settings=settings,
            reading=read_options,
            test=self.test,
        )

    def create_identity(self, fingerprint: str) -> Identity:
        """Return what must not change on resuming: the settings and the data's `fingerprint`.

        The file's location and format and the budget may change. Default directory names hash the
        `repr`.
        """
        record: Any = self.to_json()
        roles = {key: record["reading"][key] for key in _COLUMN_ROLES}
        settings = record["settings"]
        del settings["budget"]
        if settings["sampler"] is None:
            del settings["sampler"]
        return {**settings, **roles, "test": self.test is not None, "fingerprint": fingerprint}

    def format_command(self) -> list[str]:
        """Return the command line that repeats the run, without its `--out`."""
        record = self.to_json()
        options = {**record["reading"], "test": self.test, **record["settings"], "method": None}
        return [
            "smoteopt",
            self.settings.method,
            *list_files(self.source),
            *format_cli_arguments(options),
        ]


def format_cli_arguments(options: Mapping[str, Any]) -> list[str]:
    """Return `options` as command-line arguments. `auto_groups` appears only if it is off."""
    arguments = []
    for name, value in omit_unset(options).items():
        flag = name.replace("_", "-")
        if name == "auto_groups":
            arguments += [] if value else [f"--no-{flag}"]
            continue
        for item in value if isinstance(value, tuple) else [value]:
            arguments += [f"--{flag}", str(item)]
    return arguments


def inherit_read_options(
    options: ReadOptions, source: Source, stored: Mapping[str, Any]
) -> ReadOptions:
    """Fill the unset `options` for the table at `source` from the record `stored`."""
    inherited = dict(stored["reading"])
    if not storage.is_same_location(list_files(source)[0], list_files(stored["source"])[0]):
        # Another file has its own format.
        inherited |= dict.fromkeys(_FILE_OPTIONS)
    return ReadOptions.from_dict(inherited | omit_unset(vars(options)))


def read_data(request: Request) -> tuple[Dataset, Dataset]:
    """Return the training rows, and those followed by the rows of `request.test`, if any."""
    if request.source == PYTHON_SOURCE:
        raise InputError(
            "This run was saved from Python, and does not hold its rows. Fit and save it again."
        )
    if not request.test:
        dataset = load_dataset(request.source, request.read_options)
        return dataset, dataset
    if any(storage.is_same_location(file, request.test) for file in list_files(request.source)):
        raise InputError(
            "--test is the training table, so its score would be inflated. Give other rows, "
            "or leave out --test."
        )
    return load_with_test(request.source, request.test, request.read_options)

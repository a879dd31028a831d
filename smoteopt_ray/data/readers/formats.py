"""Format detection and checks of a source file."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Literal

from smoteopt_ray import storage
from smoteopt_ray.errors import InputError

Format = Literal["keel", "arff", "parquet", "workbook", "delimited"]

BUNDLED_PREFIX = "keel:"
_COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip")
_FORMATS: dict[str, Format] = {
    ".dat": "keel",
    ".arff": "arff",
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "workbook"),
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".data", ""), "delimited"),
}
# Formats that would give a misleading error, or a wrong table, if read as delimited text.
_UNSUPPORTED_SUFFIXES = (
    *(".json", ".jsonl", ".ndjson", ".xml", ".html", ".pdf", ".docx", ".xlsb", ".tar", ".tgz"),
    *(".arrow", ".feather", ".orc", ".avro", ".h5", ".npy", ".npz", ".pkl", ".db", ".sqlite"),
    *(".mat", ".rds", ".rdata", ".dta", ".sav", ".sas7bdat"),
)


class FileList(tuple[str, ...]):
    """Several files with the same columns, which are read as one table."""

    def __str__(self) -> str:
        return " + ".join(self)


type Source = str | FileList


def create_source(files: str | Sequence[str]) -> Source:
    """Return the source of one or more `files`."""
    return files if isinstance(files, str) else files[0] if len(files) == 1 else FileList(files)


def list_files(source: str | Sequence[str]) -> list[str]:
    """Return the files of `source`."""
    return [source] if isinstance(source, str) else list(source)


def is_bundled(source: Source) -> bool:
    """Return whether `source` is `keel:NAME`."""
    return isinstance(source, str) and source.startswith(BUNDLED_PREFIX)


def detect_file_format(source: str, default: Format | None = None) -> Format:
    """Return the format of `source`, from its prefix or suffixes.

    An unknown suffix gives `default`, or raises InputError if there is none.
    """
    if source.startswith(BUNDLED_PREFIX):
        return "keel"
    path = PurePosixPath(source.lower())
    if path.name.endswith(".arff.txt"):  # as a browser saves it
        return "arff"
    is_compressed = path.suffix in _COMPRESSION_SUFFIXES
    suffix = path.with_suffix("").suffix if is_compressed else path.suffix
    file_format = None if suffix in _UNSUPPORTED_SUFFIXES else _FORMATS.get(suffix, default)
    if file_format is None or (is_compressed and file_format != "delimited"):
        require_file(source)
        raise InputError(
            f"Cannot tell how to read {source}. Use delimited text (compressed or not), "
            ".parquet, .xlsx, .xls, .ods, .arff or KEEL's .dat."
        )
    return file_format


def get_dataset_name(source: Source) -> str:
    """Return the name of `source` without directory, prefix or suffixes."""
    if isinstance(source, FileList):
        return f"{get_dataset_name(source[0])} and {len(source) - 1} more"
    if source.startswith(BUNDLED_PREFIX):
        return source.removeprefix(BUNDLED_PREFIX)
    path = PurePosixPath(source)
    return (path.with_suffix("") if path.suffix.lower() in _COMPRESSION_SUFFIXES else path).stem


def require_file(source: str) -> None:
    """Raise InputError unless `source` is an existing file."""
    file_type = storage.get_file_type(source)
    if file_type is None:
        raise InputError(f"There is no file {source}. Check the path; bundled sets are keel:NAME.")
    if file_type != "file":
        raise InputError(f"{source} is a directory. Name one data file in it.")


def require_uncompressed_size(source: str, size: int, limit: int, remedy: str) -> None:
    """Raise InputError with `remedy` if the `size` of `source` exceeds `limit`, both in bytes."""
    if size > limit:
        raise InputError(f"{source} unpacks to over the limit of {limit >> 30} GB. {remedy}")

"""Local paths and storage URIs behind one small interface, on `pyarrow.fs`."""

import errno
import json
import os
import re
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.fs as pafs

from smoteopt_ray.arrow_tables import parse_table, serialize_table
from smoteopt_ray.errors import InputError, StorageError

PARTIAL_SUFFIX = ".partial"
OUTAGE_SECONDS = 60.0
MAX_SINGLE_REQUEST_BYTES = 5 << 20  # below the size at which Arrow starts to upload parts
_TRANSIENT_ERRNOS = (errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.ENOTCONN, errno.EHOSTDOWN)
_FILE_URI_PREFIX = "file:/"
# Arrow distinguishes an object store's permanent errors from outages only by their message.
_REMEDIES = {
    r"NO_SUCH_BUCKET|Bucket '.*' not found": "Create the bucket, or correct its name",
    r"InvalidBucketName": "Correct the bucket's name",
    r"ExpiredToken|TokenRefreshRequired": "Renew the expired credentials and AWS_SESSION_TOKEN",
    r"InvalidToken": "Correct or unset AWS_SESSION_TOKEN",
    r"RequestTimeTooSkewed|REQUEST_TIME_TOO_SKEWED": "Correct this machine's clock",
    r"ACCESS_DENIED|INVALID_ACCESS_KEY_ID|SIGNATURE_DOES_NOT_MATCH|HTTP status 40[13]": (
        "Check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and what they may do in the bucket"
    ),
    r"configured region is|HTTP status 301": "Set AWS_REGION to the bucket's region",
    r"HTTP status 400": "Check the bucket's name, AWS_REGION and AWS_SESSION_TOKEN",
    r"PERMISSION_DENIED|UNAUTHENTICATED": "Check GOOGLE_APPLICATION_CREDENTIALS",
}


def is_remote(location: str) -> bool:
    """Return whether `location` is a storage URI other than `file://`."""
    return "://" in location and not location.startswith(_FILE_URI_PREFIX)


def _escape_uri_path(path: str) -> str:
    """Escape only the characters of `path` that would be misread, so that names stay legible."""
    return path.replace("%", "%25").replace("?", "%3F")


def _split_uri(uri: str) -> tuple[str, str, str]:
    """Return the scheme, the authority and the decoded path of `uri`."""
    scheme, _, remainder = uri.partition("://")
    authority, _, path = remainder.partition("/")
    return scheme, authority, unquote(path)


def _parse_file_uri(uri: str) -> str:
    from urllib.request import url2pathname  # slow to import

    try:
        return url2pathname(uri, require_scheme=True)
    except OSError, ValueError:
        raise InputError(f"{uri} names another host. Use a path, or file:///PATH.") from None


def normalize_location(location: str | os.PathLike[str]) -> str:
    """Return `location` in a form that is valid in every process and holds no credentials."""
    text = os.fspath(location)
    if not is_remote(text):
        path = _parse_file_uri(text) if text.startswith(_FILE_URI_PREFIX) else text
        return str(Path(path).expanduser().absolute())
    # A secret key may hold a slash, so the "@" need not be in the first segment. Outside S3, a
    # name without a password is no credential, as in abfs://container@account.
    if re.match(r"s3://[^/]*@|[^:]*://([^/]*:.*@|.*\?)", text):
        raise InputError(
            "A storage URI must not hold credentials or options, because it is recorded. Set "
            "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL instead."
        )
    scheme, authority, path = _split_uri(text)
    return f"{scheme}://{authority}/{_escape_uri_path(path)}".rstrip("/")


def is_same_location(first: str, second: str) -> bool:
    """Return whether `first` and `second` name the same file, after resolving symbolic links."""
    if is_remote(first) or is_remote(second):
        return normalize_location(first) == normalize_location(second)
    return Path(normalize_location(first)).resolve() == Path(normalize_location(second)).resolve()


@lru_cache(maxsize=16)
def _get_remote_filesystem(scheme: str, authority: str, multipart: bool) -> tuple[Any, str]:
    """Return the filesystem at `authority`, and the prefix of its paths."""
    if scheme == "s3":
        return _create_s3_filesystem(authority, multipart), f"{authority}/"
    # Google's client would retry for 15 minutes before `_call_with_retry` saw an error.
    query = "?retry_limit_seconds=1" if scheme in ("gs", "gcs") else ""
    try:
        # Arrow decides which part of `authority` belongs to the path; "_" stands for the rest.
        filesystem, path = pafs.FileSystem.from_uri(f"{scheme}://{authority}/_{query}")
    except (pa.ArrowException, ValueError, ImportError) as error:
        raise InputError(
            f"Cannot open {scheme}://{authority}: {error}. Use a path or an s3:// URI."
        ) from None
    return filesystem, path.removesuffix("_")


def _create_s3_filesystem(bucket: str, multipart: bool) -> Any:
    # `from_uri` reads the same endpoint, but asks AWS for the region even if one is set.
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    return pafs.S3FileSystem(
        endpoint_override=endpoint or None,
        region=region or (None if endpoint else pafs.resolve_s3_region(bucket)),
        # Closing a stream commits it, even after a failed write. In both modes a write cannot
        # fail: one request only buffers, and parts report their errors when the stream closes.
        allow_delayed_open=not multipart,
        background_writes=multipart,
        request_timeout=20,
        retry_strategy=pafs.AwsStandardS3RetryStrategy(max_attempts=1),  # see `_call_with_retry`
    )


def _resolve_location(location: str, multipart: bool) -> tuple[Any, str]:
    """Return the filesystem of `location`, and the path within it."""
    location = normalize_location(location)
    if not is_remote(location):
        return pafs.LocalFileSystem(), location
    scheme, authority, path = _split_uri(location)
    filesystem, prefix = _get_remote_filesystem(scheme, authority, multipart)
    return filesystem, (prefix + path).rstrip("/")


def _find_remedy(error: OSError) -> str | None:
    """Return the remedy for an object store's permanent `error`, or None for an outage."""
    message = re.sub(r"\b(key|bucket) '.*?'", "", str(error))  # a name may resemble an error code
    return next((text for regex, text in _REMEDIES.items() if re.search(regex, message)), None)


def _fetch_detailed_error(location: str, error: OSError) -> OSError:
    """Return `error` with its cause. S3 omits that from a HEAD response, but not from a listing."""
    if _find_remedy(error) and re.search(r"during Head(Object|Bucket)", str(error)):
        filesystem, path = _resolve_location(location, multipart=False)
        try:
            filesystem.get_file_info(pafs.FileSelector(path, allow_not_found=True))
        except OSError as listing_error:
            return listing_error if _find_remedy(listing_error) else error
    return error


def _get_retry_timeout() -> float:
    value = os.environ.get("SMOTEOPT_OUTAGE_SECONDS") or OUTAGE_SECONDS
    try:
        return float(value)
    except ValueError:
        raise InputError(f"SMOTEOPT_OUTAGE_SECONDS is {value!r}. Expected a number.") from None


def _call_with_retry[T](location: str, call: Callable[[Any, str], T], multipart: bool = False) -> T:
    """Run `call(filesystem, path)`, retrying transient errors until the timeout."""
    deadline = time.monotonic() + _get_retry_timeout()
    delay = 0.1
    while True:
        try:
            return call(*_resolve_location(location, multipart))
        except FileNotFoundError:
            raise
        except pa.ArrowInvalid as error:
            raise InputError(f"Cannot use {location}: {error}. Correct the location.") from None
        except OSError as error:
            cause, remedy = error, None
            if is_remote(location):
                remedy = _find_remedy(cause := _fetch_detailed_error(location, error))
            is_transient = not remedy if is_remote(location) else error.errno in _TRANSIENT_ERRNOS
            if not is_transient or time.monotonic() > deadline:
                remedy = remedy or "Restore access or free some space"
                raise StorageError(
                    f"Storage failed at {location}: {str(cause).rstrip('.')}. Nothing written "
                    f"earlier is lost. {remedy}, then repeat the command."
                ) from None
        time.sleep(delay)
        delay = min(2 * delay, 2.0)


def _upload(location: str, content: bytes | pa.Buffer) -> None:
    """Upload `content` atomically."""

    def send(fs: Any, path: str) -> None:
        with fs.open_output_stream(path, compression=None) as stream:
            stream.write(content)

    def send_in_thread(fs: Any, path: str) -> None:
        # Ctrl-C between opening and writing would commit an empty object. It reaches only the
        # main thread.
        executor = ThreadPoolExecutor(1, "smoteopt-upload")
        future = executor.submit(send, fs, path)
        executor.shutdown(wait=False)
        future.result()

    _call_with_retry(location, send_in_thread, multipart=len(content) > MAX_SINGLE_REQUEST_BYTES)


def get_file_type(location: str) -> str | None:
    """Return the type of `location`: "file", "directory", or None if it is absent."""
    file_type = _call_with_retry(location, lambda fs, path: fs.get_file_info(path).type)
    return {pafs.FileType.File: "file", pafs.FileType.Directory: "directory"}.get(file_type)


def read_bytes(location: str) -> bytes:
    """Return the content of `location`, without decompression. Raises FileNotFoundError."""

    def read(fs: Any, path: str) -> bytes:
        with fs.open_input_stream(path, compression=None) as stream:
            return stream.read()

    return _call_with_retry(location, read)


@contextmanager
def open_local_copy(location: str) -> Iterator[Path]:
    """Yield a local path with the content and name of `location`, for readers that need one."""
    if not is_remote(location):
        yield Path(normalize_location(location))
        return
    with tempfile.TemporaryDirectory() as directory:
        copy = Path(directory, location.rsplit("/", 1)[-1])
        _call_with_retry(location, lambda fs, path: pafs.copy_files(path, copy, fs))
        yield copy


@contextmanager
def _replace_atomically(target: Path) -> Iterator[Path]:
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(target)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


@contextmanager
def stage_file(location: str) -> Iterator[Path]:
    """Yield a local path for writing a large file, then move it to `location` atomically."""
    if is_remote(location):
        with tempfile.TemporaryDirectory() as directory:
            staged = Path(directory, "staged")
            yield staged
            with pa.memory_map(str(staged)) as mapped:
                _upload(location, mapped.read_buffer())
        return
    try:
        with _replace_atomically(Path(normalize_location(location))) as staged:
            yield staged
    except OSError as error:
        raise StorageError(f"Cannot write {location}: {error}. Choose another location.") from None


def write_bytes(location: str, content: bytes) -> None:
    """Write `content` to `location` atomically."""

    def write(fs: Any, path: str) -> None:
        with _replace_atomically(Path(path)) as partial:
            partial.write_bytes(content)

    if is_remote(location):
        _upload(location, content)
    else:
        _call_with_retry(location, write)


@dataclass(frozen=True)
class Directory:
    """The directory or object-store prefix at `location`. Picklable; it need not exist yet."""

    location: str

    @classmethod
    def from_location(cls, location: str | os.PathLike[str]) -> Directory:
        """Return the directory at `location`, which is normalized first."""
        return cls(normalize_location(location))

    def __truediv__(self, name: str) -> Directory:
        return Directory(self.get_path(name))

    def __str__(self) -> str:
        return self.location

    @property
    def is_remote(self) -> bool:
        """Whether the directory is on an object store."""
        return is_remote(self.location)

    def get_path(self, name: str) -> str:
        """Return the location of the entry `name`."""
        return f"{self.location}/{_escape_uri_path(name) if self.is_remote else name}"

    def exists(self, name: str) -> bool:
        """Return whether there is a file or directory called `name`."""
        return get_file_type(self.get_path(name)) is not None

    def list_names(self) -> list[str]:
        """Return the sorted names of the files and subdirectories."""

        def list_entries(fs: Any, path: str) -> list[str]:
            entries = fs.get_file_info(pafs.FileSelector(path, allow_not_found=True))
            names = (entry.path[len(path) :].lstrip("/") for entry in entries)
            return sorted(name for name in names if not name.endswith(PARTIAL_SUFFIX))

        return _call_with_retry(self.location, list_entries)

    def read(self, name: str) -> bytes:
        """Return the content of the file `name`."""
        return read_bytes(self.get_path(name))

    def write(self, name: str, content: bytes) -> None:
        """Write `content` to the file `name` atomically."""
        write_bytes(self.get_path(name), content)

    def read_json(self, name: str) -> Any:
        """Parse the JSON file `name`. Raises InputError if it is invalid."""
        content = self.read(name)
        try:
            return json.loads(content)
        except ValueError as error:
            message = f"{self / name} is damaged ({error}). Restore it from a copy."
            raise InputError(message) from None

    def write_json(self, name: str, content: Any) -> None:
        """Write `content` to the file `name` as JSON."""
        text = json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False)
        self.write(name, f"{text}\n".encode())

    def read_table(self, name: str) -> pa.Table:
        """Read the Parquet file `name`, and verify its checksums."""
        return parse_table(self.read(name))

    def write_table(self, name: str, table: pa.Table) -> None:
        """Write `table` to the file `name` as Parquet, with checksums."""
        self.write(name, serialize_table(table))

    def delete(self, name: str) -> None:
        """Delete the file `name`, if it exists."""
        with suppress(FileNotFoundError):
            _call_with_retry(self.get_path(name), lambda fs, path: fs.delete_file(path))

    def delete_all(self) -> None:
        """Delete the directory recursively, if it exists."""
        with suppress(FileNotFoundError):
            _call_with_retry(self.location, lambda fs, path: fs.delete_dir(path))

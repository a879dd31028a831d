"""URIs are resolved without a request: creating these filesystems opens no connection."""

import pyarrow.fs as pafs
import pytest

from smoteopt_ray import storage
from smoteopt_ray.errors import InputError


@pytest.mark.parametrize(
    "uri",
    [
        "file:///data/my%20run",
        "file:/data/100%25",
        "abfs://container@account.dfs.core.windows.net/my%20run/a%2520b",
        "abfss://account.blob.core.windows.net/container/run",
        "abfs://account@127.0.0.1:9/container/run",
        "gs://anonymous@bucket/my%20run",
    ],
)
def test_a_uri_has_the_filesystem_and_path_that_pyarrow_gives_it(uri):
    expected_filesystem, expected_path = pafs.FileSystem.from_uri(uri)
    location = storage.normalize_location(uri)
    assert storage.normalize_location(location) == location
    filesystem, path = storage._resolve_location(location, multipart=False)
    assert (filesystem.type_name, path) == (expected_filesystem.type_name, expected_path)
    assert uri.startswith("gs") or filesystem.equals(expected_filesystem)


def test_a_file_uri_may_name_localhost_but_no_other_host():
    assert storage.normalize_location("file://localhost/data/a%20b") == "/data/a b"
    assert storage.normalize_location("/data/a%20b") == "/data/a%20b"
    with pytest.raises(InputError, match="names another host"):
        storage.normalize_location("file://data/run")


def test_a_password_is_refused_outside_s3_too():
    with pytest.raises(InputError, match="must not hold credentials"):
        storage.normalize_location("abfs://account:secret@127.0.0.1:9/container")


def test_the_gcs_client_leaves_retries_to_the_outage_timeout():
    filesystem, _ = storage._resolve_location("gs://anonymous@bucket/run", multipart=False)
    [options] = filesystem.__reduce__()[1]
    assert options["retry_time_limit"].total_seconds() == 1

"""Restrict Ray to the loopback interface in every test process and its subprocesses."""

import os
import tempfile
from pathlib import Path

import pytest

from tests.support.ray_isolation import isolate_ray

_home_directory = tempfile.TemporaryDirectory(prefix="smoteopt-home-")
isolate_ray(Path(_home_directory.name))
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def shared_keel():
    """The directory of KEEL's official archives. The test is skipped if it is absent."""
    directory = Path(__file__).parents[2] / "shared" / "keel"
    if not directory.is_dir():
        pytest.skip("KEEL's official archives are not in ../shared/keel")
    return directory

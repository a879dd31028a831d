import os
import socket
import subprocess
import sys

import pytest

from smoteopt_ray.distributed.backends import open_backend
from smoteopt_ray.errors import InputError
from tests.support.local_cluster import LOW_MEMORY_ENVIRONMENT

SLEEPING_DRIVER = """
import time
from smoteopt_ray.distributed import backends, ray_backend
from smoteopt_ray.errors import RunError

ray_backend.MEMORY_RETRY_DELAY_SECONDS = 0
try:
    with backends.open_backend("ray", workers=1) as backend:
        list(backend.run([lambda workers: time.sleep(60)]))
except RunError as error:
    print(error)
"""


def get_error_message(**options):
    with pytest.raises(InputError) as error, open_backend(**options):
        pass
    return str(error.value)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"name": "threads"}, "no backend 'threads'"),
        ({"workers": 0}, "workers, not 0"),
        ({"name": "inline", "address": "auto"}, "address is for Ray"),
    ],
)
def test_invalid_option_error_names_no_flag(options, expected):
    message = get_error_message(**options)
    assert expected in message
    assert "--" not in message


def test_unreachable_address_error_names_no_flag(monkeypatch):
    monkeypatch.setattr("ray.is_initialized", lambda: False)
    with socket.socket() as reserved:  # bound but not listening, so it refuses connections
        reserved.bind(("127.0.0.1", 0))
        message = get_error_message(address=f"127.0.0.1:{reserved.getsockname()[1]}")
    assert "No Ray head answers" in message
    assert "--" not in message


def test_driver_actor_killed_for_memory_fails_after_bounded_retries():
    command, environment = (
        [sys.executable, "-c", SLEEPING_DRIVER],
        os.environ | LOW_MEMORY_ENVIRONMENT,
    )
    process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert "Out of memory: Ray killed the driver actor 4 times" in process.stdout, process.stderr
    assert "low on memory. Retrying" in process.stderr

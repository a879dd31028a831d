"""Environment variables that restrict the Ray of tests and benchmarks to this machine."""

import os
import secrets
from pathlib import Path


def isolate_ray(home_directory: Path) -> None:
    """Make the empty `home_directory` HOME and set Ray's variables. Call before importing Ray."""
    cache_directory = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    (home_directory / "ray_bootstrap_config.yaml").write_text(
        "{}"
    )  # a head then skips cloud metadata
    prefixes = ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS", "AWS_")
    for name in [name for name in os.environ if name.startswith(prefixes)]:
        del os.environ[name]
    os.environ.update(
        HOME=str(home_directory),
        XDG_CACHE_HOME=str(cache_directory),  # keeps the kernel cache
        RAY_AUTH_TOKEN=secrets.token_hex(16),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9/",
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_ENABLE_UV_RUN_RUNTIME_ENV="0",
        RAY_worker_niceness="0",  # at Ray's 15, any other busy process starves the workers
        AWS_ENDPOINT_URL="http://127.0.0.1:9",  # a test with an S3 server overrides it
        AWS_EC2_METADATA_DISABLED="true",
    )

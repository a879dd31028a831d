"""Run the `smoteopt` command, in a subprocess as a user does or in the test process."""

import json
import subprocess
import sys
import time
from contextlib import chdir
from pathlib import Path

COMMAND = [sys.executable, "-m", "smoteopt_ray"]


def run_cli(*arguments, status=0, **options):
    """Run the command with `arguments` and check its exit `status`; `options` go to `run`."""
    process = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )
    assert process.returncode == status, process.stdout + process.stderr
    assert "Traceback" not in process.stderr
    return process


def run_cli_json(*arguments, **options):
    """Return the parsed output of `run_cli` with `arguments`, `--json` and `options`."""
    return json.loads(run_cli(*arguments, "--json", **options).stdout)


def invoke_cli(*arguments, cwd):
    """Run the command with `arguments` in this process, in the directory `cwd`; return its stdout.

    This saves the interpreter's start-up. Tests of exit status, stderr or signals need `run_cli`.
    """
    from typer.testing import CliRunner

    from smoteopt_ray.cli.app import app  # imported after conftest.py has isolated Ray

    search_path = list(sys.path)
    try:
        with chdir(cwd):
            result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    finally:  # unload the user modules that the command imported from cwd
        sys.path[:] = search_path
        for path in Path(cwd).glob("*.py"):
            sys.modules.pop(path.stem, None)
    assert result.exit_code == 0, result.output
    return result.stdout


def invoke_cli_json(*arguments, cwd):
    """Return the parsed output of `invoke_cli` with `arguments` and `--json`, run in `cwd`."""
    return json.loads(invoke_cli(*arguments, "--json", cwd=cwd))


def strip_timing(result):
    """Return the keys of `result` that are reproducible."""
    return {key: value for key, value in result.items() if key not in ("timing", "environment")}


def start_cli(*arguments, **options):
    """Start the command with `arguments` and return its process; `options` go to `Popen`."""
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def wait_until(condition, process=None, timeout=120):
    """Poll until `condition()` is true. Fail if `process` exits or `timeout` seconds pass."""
    deadline = time.monotonic() + timeout
    while not condition():
        assert process is None or process.poll() is None, "the process exited too early"
        assert time.monotonic() < deadline, f"timed out after {timeout} s"
        time.sleep(0.01)

import os
import subprocess
import sys

from filelock import FileLock

from smoteopt_ray.kernels.compiler import get_cache_directory

PROGRAM = """
import numpy as np
from smoteopt_ray.metrics.registry import METRICS
print(METRICS["roc_auc"].function(np.array([[[1.0, 3.0], [3.0, 1.0]]]))[0])
"""


def test_a_damaged_cache_file_is_compiled_again(tmp_path):
    def run_program():
        environment = os.environ | {"SMOTEOPT_CACHE": str(tmp_path)}
        process = subprocess.run(
            [sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True
        )
        assert process.stdout == "0.75\n", process.stderr
        return "Compiling" in process.stderr

    assert [run_program(), run_program()] == [True, False]
    next(tmp_path.glob("*/*.nbi")).write_bytes(b"")
    assert run_program()
    content = bytearray((path := next(tmp_path.glob("*/*.nbc"))).read_bytes())
    content[200] ^= 0xFF
    path.write_bytes(content)
    assert run_program()


def test_the_precompiler_fills_the_cache_and_skips_a_locked_kernel(tmp_path):
    environment = os.environ | {"SMOTEOPT_CACHE": str(tmp_path)}
    command = sys.executable, "-m", "smoteopt_ray.kernels.precompile", "metrics"
    directory = tmp_path / get_cache_directory().name
    with (
        FileLock(directory / "fit_logistic.lock"),
        subprocess.Popen(command, env=environment, stdin=subprocess.PIPE) as process,
    ):
        assert process.wait(120) == 0
    assert not list(directory.glob("*fit_logistic*.nbc"))
    result = subprocess.run([sys.executable, "-c", PROGRAM], env=environment, capture_output=True)
    assert (result.stdout, result.stderr) == (b"0.75\n", b"")

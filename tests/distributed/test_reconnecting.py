import os
import subprocess
import sys

TWO_CLUSTERS = """
import os
from smoteopt_ray.distributed.backends import open_backend
from smoteopt_ray.distributed.cluster import connect_cluster

for value in ("first", "second"):
    with connect_cluster(None, 1):
        drivers = set()
        for _ in range(2):
            with open_backend() as backend:
                shared = backend.share(value)
                [(_, result)] = backend.run([lambda workers: (shared.get(), os.getpid())])
                print(shared.get(), result[0])
                drivers.add(result[1])
        print(len(drivers))
"""


def test_driver_is_reused_within_a_cluster_and_not_across_clusters(tmp_path):
    """Also with a long TMPDIR, an unwritable ~/.ray and, as on Windows, no `os.nice`."""
    (home_directory := tmp_path / "home").mkdir()
    (home_directory / "ray_bootstrap_config.yaml").write_text("{}")
    (home_directory / ".ray").touch()  # unlike a permission, a file stops root too
    (temp_directory := tmp_path / ("t" * 52)).mkdir()
    environment = os.environ | {"HOME": str(home_directory), "TMPDIR": str(temp_directory)}
    del environment["RAY_AUTH_TOKEN"]
    command = [sys.executable, "-c", f"import os; del os.nice{TWO_CLUSTERS}"]
    output = subprocess.check_output(command, text=True, timeout=120, env=environment)
    assert output.split() == ["first"] * 4 + ["1"] + ["second"] * 4 + ["1"]
    assert {path.name for path in home_directory.iterdir()} == {".ray", "ray_bootstrap_config.yaml"}

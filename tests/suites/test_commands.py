import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from pandas.testing import assert_frame_equal

from tests.commands import invoke_cli_json, run_cli, run_cli_json, start_cli, wait_until
from tests.suites.helpers import drop_timings, read_results, run_suite, write_table

TEST_DIRECTORY = Path(__file__).parent


def test_interrupted_suite_resumed_on_ray_equals_inline(tmp_path):
    table, output_directory = write_table(tmp_path / "one.csv"), tmp_path / "out"
    budget = {"particles": 4, "generations": 6}
    command = ["suite", table, "--methods", "joint,paper", "--seeds", 4, "--out", output_directory]
    command += [f"--{name}={count}" for name, count in budget.items()]
    expected = run_suite(tmp_path / "expected", [table], "joint,paper", seed_count=4, **budget)
    for signal_number in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL):
        existing_files = set(output_directory.glob("cells/*.json"))
        with start_cli(*command, "--backend", "inline", "--workers", 1) as process:
            wait_until(
                lambda existing_files=existing_files: (
                    set(output_directory.glob("cells/*.json")) - existing_files
                ),
                process,
            )
            process.send_signal(signal_number)
            if signal_number == signal.SIGTERM:
                assert "smoteopt resume" in process.stderr.read()
                assert process.wait() == 143
    status = invoke_cli_json("status", output_directory, cwd=tmp_path)
    assert status["status"] == "stopped"
    assert 3 <= status["cells"]["succeeded"] < status["cells"]["planned"] == 40
    assert (
        run_cli_json("resume", output_directory, "--workers", 2)["environment"]["backend"] == "ray"
    )
    assert_frame_equal(
        drop_timings(read_results(output_directory)), drop_timings(expected), check_exact=True
    )


def test_special_names_and_crashing_method_on_ray(tmp_path):
    shutil.copy(TEST_DIRECTORY / "custom_methods.py", tmp_path)
    name, label = "<script>a_b & 5%", "+1\x1b$\\input{x}"
    write_table(tmp_path / f"{name}.csv")
    methods = f"{label}=custom_methods:MajorityClassifier,custom_methods:CrashingClassifier"
    process = run_cli(
        "suite", ".", "--methods", methods, "--out", "out", "--workers", 1, cwd=tmp_path
    )
    assert "9 scored, 1 failed" in process.stdout
    assert "crashed its worker" in process.stdout
    assert "own seeded folds" in process.stdout
    assert label not in process.stdout + process.stderr
    output_directory = tmp_path / "out"
    assert set(read_results(output_directory).dataset) == {name}
    assert "<script" not in (output_directory / "report.html").read_text()
    assert r"\input" not in (output_directory / "tables/kappa.tex").read_text()
    assert (
        next(csv.reader((output_directory / "tables/kappa.csv").read_text().splitlines()))[1]
        == f"'{label}"
    )


def test_suites_documentation_examples_run(tmp_path):
    page = (TEST_DIRECTORY.parents[1] / "docs/suites.md").read_text()
    (tmp_path / "my_methods.py").write_text(re.findall(r"```python\n(.*?)```", page, re.S)[0])
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.S))
    script = script.replace("suite paper7", "suite --backend inline paper7")  # for speed
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    output = subprocess.check_output(
        ["sh", "-ec", script], cwd=tmp_path, env={**os.environ, "PATH": path}, text=True
    )
    assert r"Data set & Borderline & smote & SVM \\" in output
    assert (tmp_path / re.findall(r"\\input\{(.*?)\}", page)[0]).is_file()
    result = json.loads((tmp_path / "study/result.json").read_text())
    assert (result["cells"]["succeeded"], result["control"]) == (105, "Borderline")


def test_time_limit_leaves_reported_and_resumable_suite(tmp_path):
    result = run_cli_json("reproduce", "--time-limit", 0, "--out", tmp_path)
    assert result["status"] == "cut_short"
    assert result["settings"]["seeds"] == list(range(10))
    assert result["mean_kappa"]["honest"] is None
    assert "not yet run" in (tmp_path / "report.html").read_text()


def test_bundled_datasets_match_paper_table_1():
    datasets = run_cli_json("datasets")
    assert len(datasets) == 100
    shapes = {
        (dataset["rows"], dataset["features"])
        for dataset in datasets
        if "paper7" in dataset["suites"]
    }
    assert shapes == {(683, 9), (214, 9), (514, 8), (336, 7), (443, 7), (472, 10), (581, 8)}


def test_driver_imports_no_heavy_library():
    program = "import sys, smoteopt_ray.suites.reproduction; print(*sys.modules)"
    loaded_modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "smoteopt_ray.suites.task" in loaded_modules
    assert not {"numba", "sklearn", "pandas"} & set(loaded_modules)

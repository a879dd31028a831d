import html
import json
import os
import pty
import re
import shlex
import subprocess
import zipfile
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from tests.commands import COMMAND, invoke_cli, invoke_cli_json, run_cli, run_cli_json, strip_timing

SMALL_BUDGET = ("--backend", "inline", "--particles", 8, "--generations", 2)


@pytest.fixture
def run_directory(make_customer_table, tmp_path):
    """The directory of a small finished run, beside its `train.csv`."""
    make_customer_table().to_csv(tmp_path / "train.csv", index=False)
    invoke_cli("search", "train.csv", *SMALL_BUDGET, "--param", "N=3", "--out", "run", cwd=tmp_path)
    return tmp_path / "run"


def read_files(directory):
    """Return the content of each file under `directory`, by path."""
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_changed_data_settings_or_a_foreign_directory_are_refused_without_writes(
    run_directory, make_customer_table
):
    working_directory = run_directory.parent
    arguments = ("search", "train.csv", *SMALL_BUDGET, "--param", "N=3")
    before = read_files(run_directory)
    refused = run_cli(*arguments, "--seed", 4, "--out", "run", cwd=working_directory, status=2)
    assert "seed was 0 and is now 4" in refused.stderr
    assert (
        "holds other files"
        in run_cli(*arguments, "--out", ".", cwd=working_directory, status=2).stderr
    )
    make_customer_table(seed=9).to_csv(working_directory / "train.csv", index=False)
    assert "the data has changed" in run_cli("resume", run_directory, status=2).stderr
    assert read_files(run_directory) == before
    assert sorted(path.name for path in working_directory.iterdir()) == ["run", "train.csv"]


def test_predict_matches_columns_by_name_and_keeps_order_and_ids(
    run_directory, make_customer_table
):
    new_table = make_customer_table(500, seed=1).assign(
        id=[f"{index:05}" for index in range(500)], extra=1
    )
    new_table.loc[3, "plan"] = "never seen"
    new_table[new_table.columns[::-1]].drop(columns="churn").to_csv(
        run_directory.parent / "new.csv", sep=";", index=False
    )
    run_cli(
        "predict",
        run_directory,
        "new.csv",
        "--out",
        "p.csv",
        "--keep",
        "id",
        cwd=run_directory.parent,
    )
    predicted = pd.read_csv(run_directory.parent / "p.csv", dtype={"id": str})
    assert list(predicted) == ["id", "prediction", "score"]
    assert predicted.id.tolist() == new_table.id.tolist()
    assert (predicted.prediction == new_table.churn).mean() > 0.92
    assert predicted.score.mean() == pytest.approx((new_table.churn == "yes").mean(), abs=0.04)
    new_table.drop(columns="calls").to_csv(run_directory.parent / "less.csv", index=False)
    refused = run_cli(
        "predict", run_directory, "less.csv", "--out", "q.csv", cwd=run_directory.parent, status=2
    )
    assert "'calls'" in refused.stderr
    refused = run_cli(
        "predict", run_directory, "new.csv", "--out", "new.csv", cwd=run_directory.parent, status=2
    )
    assert "overwrite" in refused.stderr


def test_resample_writes_valid_categories_integers_and_parent_rows(
    run_directory, make_customer_table
):
    invoke_cli("resample", run_directory, "--out", "balanced.parquet", cwd=run_directory.parent)
    table, real = pd.read_parquet(run_directory.parent / "balanced.parquet"), make_customer_table()
    pd.testing.assert_frame_equal(table[~table.synthetic][list(real)], real, check_dtype=False)
    synthetic = table[table.synthetic]
    assert set(synthetic.parent_row.value_counts()) == {3}
    assert len(synthetic) == 3 * (real.churn == "yes").sum()
    assert (synthetic.calls.dtype.kind, synthetic.paper_bill.dtype.kind) == ("i", "b")
    parents, neighbors = (
        real.iloc[synthetic[name].astype(int) - 1] for name in ("parent_row", "neighbour_row")
    )
    assert (
        (synthetic.plan.to_numpy() == parents.plan)
        | (synthetic.plan.to_numpy() == neighbors.plan.to_numpy())
    ).all()
    bounds = np.sort([parents.spend, neighbors.spend], axis=0)
    assert ((bounds[0] <= synthetic.spend) & (synthetic.spend <= bounds[1])).all()


def test_the_reports_command_and_a_config_file_both_repeat_the_run(run_directory):
    expected = strip_timing(json.loads((run_directory / "result.json").read_text()))
    command = re.search(r"smoteopt (search [^<]*)", (run_directory / "report.html").read_text())[1]
    arguments = shlex.split(html.unescape(command))[:-1]
    repeated = run_cli_json(*arguments, run_directory.parent / "again", "--backend", "inline")
    assert strip_timing(repeated) == expected
    (run_directory.parent / "job.toml").write_text(
        'data = "train.csv"\nbackend = "inline"\nparticles = 8\ngenerations = 5\n[param]\nN = 3\n'
    )
    configured = invoke_cli_json(
        "search", "--config", "job.toml", "--generations", 2, cwd=run_directory.parent
    )
    assert strip_timing(configured) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("search keel:yeast-2vs4", "yeast-2_vs_4"),
        ("search absent.csv", "absent.csv"),
        ("search keel:iris0 --param n=1:3", "Unknown parameter"),
        ("search keel:iris0 --param N=3:1", "reversed"),
        ("search keel:iris0 --param k=0.5", "integers"),
        ("search keel:iris0 --preset papre", "paper"),
        ("search keel:iris0 --metric accuracy", "Choose kappa"),
        ("search keel:iris0 --time-limit soon", "--time-limit"),
        ("search keel:iris0 --workers 0", "workers"),
        ("search keel:iris0 --config absent.toml", "absent.toml"),
        ("resume nowhere", "not a run"),
    ],
)
def test_invalid_usage_prints_its_cause_exits_with_2_and_writes_nothing(
    arguments, message, tmp_path
):
    assert message in run_cli(*arguments.split(), cwd=tmp_path, status=2).stderr
    assert not list(tmp_path.iterdir())


USER_CLASSIFIER_SOURCE = """
from sklearn.linear_model import LogisticRegression

class InputMutatingClassifier(LogisticRegression):
    def fit(self, X, y):
        print("noise on standard output")
        super().fit(X, y)
        X[:] = 0
        return self
"""


def test_a_users_classifier_that_writes_to_its_input_runs_on_ray_and_needs_trust(tmp_path):
    (tmp_path / "user_module.py").write_text(USER_CLASSIFIER_SOURCE)
    arguments = (
        "search",
        "keel:glass6",
        "--classifier",
        "user_module:InputMutatingClassifier",
        "--param",
        "C=0.01:10.0",
    )
    arguments += ("--generations", 2, "--assess", "holdout")
    ray_result = run_cli_json(*arguments, "--out", "run", cwd=tmp_path)
    inline_result = run_cli_json(*arguments, "--out", "inline", "--backend", "inline", cwd=tmp_path)
    assert strip_timing(ray_result) == strip_timing(inline_result)
    assert ray_result["search_score"] > 0.7
    predict_arguments = ("predict", "run", "keel:glass6", "--out", "p.csv")
    assert (
        "--trust user_module.InputMutatingClassifier"
        in run_cli(*predict_arguments, cwd=tmp_path, status=2).stderr
    )
    run_cli(*predict_arguments, "--trust", "user_module.InputMutatingClassifier", cwd=tmp_path)
    assert len(pd.read_csv(tmp_path / "p.csv")) == 214


def test_a_model_with_inconsistent_shapes_or_object_arrays_is_refused(run_directory):
    with np.load(run_directory / "model.npz") as stored:
        arrays = dict(stored)
    predict_arguments = ("predict", run_directory, "train.csv", "--out", "p.csv")
    (run_directory / "result.json").unlink()  # or its checksum would fail first
    for centres in (arrays["members/0/0/centres"][:, :5], np.array([print], object)):
        np.savez(run_directory / "model.npz", **{**arrays, "members/0/0/centres": centres})
        assert zipfile.is_zipfile(run_directory / "model.npz")
        assert (
            "is damaged" in run_cli(*predict_arguments, cwd=run_directory.parent, status=2).stderr
        )
    (run_directory / "model.npz").unlink()
    invoke_cli("resume", run_directory, "--backend", "inline", cwd=run_directory.parent)
    invoke_cli(*predict_arguments, cwd=run_directory.parent)


def test_progress_is_a_bar_on_a_tty_and_lines_on_a_pipe_with_labels_escaped(
    make_customer_table, tmp_path
):
    label = "[red]x\x1b[2Jy"
    make_customer_table().replace({"yes": label}).to_csv(tmp_path / "t.csv", index=False)
    arguments = [
        "search",
        "t.csv",
        "--backend",
        "inline",
        "--preset",
        "joint",
        "--generations",
        "8",
    ]
    piped = run_cli(*arguments, "--out", "piped", cwd=tmp_path)
    assert "\x1b" not in piped.stdout + piped.stderr
    assert "best search score" in piped.stderr
    master_fd, slave_fd = pty.openpty()
    process = subprocess.Popen(
        [*COMMAND, *arguments],
        stdout=slave_fd,
        stderr=slave_fd,
        cwd=tmp_path,
        env={**os.environ, "TERM": "xterm"},
    )
    os.close(slave_fd)
    output = b""
    with suppress(OSError):
        while chunk := os.read(master_fd, 4096):
            output += chunk
    os.close(master_fd)
    assert process.wait() == 0
    assert b"\x1b[2K" in output
    assert b" left" in output
    assert b"[red]x" in output
    assert b"\x1b[2J" not in output

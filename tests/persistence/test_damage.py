"""Damage each file of a run and of a suite: every command is correct, or names the file.

SMOTEOPT_DAMAGE_SEEDS sets the number of seeds. Each applies one kind of damage to each file.
"""

import json
import os
import random
import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

from smoteopt_ray import InputError, load
from smoteopt_ray.arrow_tables import parse_table
from smoteopt_ray.metrics.registry import METRICS
from smoteopt_ray.storage import Directory
from smoteopt_ray.suites.records import CellStore, save_record
from tests.commands import invoke_cli, invoke_cli_json, strip_timing
from tests.suites.helpers import drop_timings, read_results, write_table

SEEDS = range(int(os.environ.get("SMOTEOPT_DAMAGE_SEEDS", "1")))
INLINE = ("--backend", "inline", "--workers", "1")
RUN = "the user's run"  # a hint must quote this


def flip_bytes(path, rng):
    content = bytearray(path.read_bytes())
    # The last bytes are the index of a Parquet or zip file, which their own checksums omit.
    start = rng.choice([0, max(0, len(content) - 1000)])
    for index in rng.sample(range(start, len(content)), rng.choice([1, 1, 3])):
        content[index] ^= 1 << rng.randrange(8)
    path.write_bytes(content)


def truncate_file(path, rng):
    content = path.read_bytes()
    path.write_bytes(content[: rng.choice([0, rng.randrange(len(content) - 1)])])


def delete_file(path, rng):
    path.unlink()


def list_keys(value):
    """Yield (dictionary, key) for each key at any depth of the JSON `value`."""
    if isinstance(value, dict):
        yield from ((value, key) for key in value)
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from list_keys(child)


def delete_key(path, rng):
    content = json.loads(path.read_text())
    parent, key = rng.choice(list(list_keys(content)))
    del parent[key]
    path.write_text(json.dumps(content))


def change_digit(path, rng):
    """Unlike most flipped bytes, this leaves JSON valid."""
    text = path.read_text()
    index = rng.choice(list(re.finditer("[1-8]", text))).start()
    path.write_text(f"{text[:index]}9{text[index + 1 :]}")


def generate_damage(directory, paths, seed):
    """Yield each of `paths` while it is the only damaged file in `directory`."""
    rng, backup = random.Random(seed), shutil.copytree(directory, f"{directory}-backup")
    try:
        for index, path in enumerate(paths, seed):
            kinds = [flip_bytes, truncate_file, delete_file]
            kinds = [delete_key, change_digit, *kinds] if path.suffix == ".json" else kinds
            (damage := kinds[index % len(kinds)])(path, rng)
            print(damage.__name__, path)
            yield path
            shutil.rmtree(directory)
            shutil.copytree(backup, directory)
    finally:
        shutil.rmtree(directory)
        Path(backup).rename(directory)


def list_files(directory):
    return sorted(path for path in directory.rglob("*.*") if path.name != ".lock")


def check_command(command, expected, path, directory):
    """Return whether `command` succeeded. If not, check that its error has `path` and a remedy."""
    try:
        actual = command()
    except InputError as error:
        message = str(error)
    else:
        assert actual == expected
        return True
    assert path.name in message
    if path.name == "run.json":
        assert re.search("[Rr]estore", message)
    else:
        hint = message[message.index("smoteopt resume") :]
        assert shlex.split(hint) == ["smoteopt", "resume", str(directory)]
    return False


@pytest.fixture(scope="module")
def working_directory(tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("damage") / "table.csv").parent


@pytest.fixture(scope="module")
def run_commands(working_directory):
    """By name, functions that return the reproducible output of a command on a finished run."""
    directory = working_directory / RUN

    def get_json(*arguments):
        return invoke_cli_json(*arguments, cwd=working_directory)

    def get_file(name, *arguments):
        invoke_cli(*arguments, cwd=working_directory)
        content = (working_directory / name).read_bytes()
        (working_directory / name).unlink()
        return content

    def predict_in_python():
        model, X = load(directory), pd.read_csv(working_directory / "table.csv")[list("abc")]
        return model.predict(X).tolist(), model.predict_proba(X).tolist()

    settings = ["--preset", "joint", "--particles", 2, "--generations", 2, "--assess", "holdout"]
    get_json("search", "table.csv", *settings, *INLINE, "--out", RUN)
    get_json("threshold", RUN, "--top", "50%", "--save")
    return {
        "status": lambda: get_json("status", RUN),
        "predict": lambda: get_file("out.csv", "predict", RUN, "table.csv", "--out", "out.csv"),
        "threshold": lambda: get_json("threshold", RUN),
        "explain": lambda: get_json("explain", RUN),
        "evaluate": lambda: get_json("evaluate", RUN, "table.csv"),
        "export": lambda: get_file("out.onnx", "export", RUN, "--out", "out.onnx"),
        "resample": lambda: get_file("out.csv", "resample", RUN, "--out", "out.csv"),
        "load": predict_in_python,
        "report": lambda: get_file(f"{RUN}/report.html", "report", RUN),
        "resume": lambda: strip_timing(get_json("resume", RUN, *INLINE)),
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_a_damaged_run_gives_correct_output_or_names_the_file(
    working_directory, run_commands, seed
):
    directory = working_directory / RUN
    expected = {name: command() for name, command in run_commands.items()}
    contents = {path: path.read_bytes() for path in list_files(directory)}
    for path in generate_damage(directory, list(contents), seed):
        # Without its result, a run is an interrupted one, and `status` and `report` say so.
        is_interrupted = not (directory / "result.json").exists()
        for name, command in run_commands.items():
            if is_interrupted and name == "status":
                assert command()["status"] == "stopped"
            elif is_interrupted and name == "report":
                assert b"no held-out score yet" in command()
            else:
                has_succeeded = check_command(command, expected[name], path, directory)
        if not has_succeeded:  # of `resume`, the last command
            assert path.name == "run.json"
            continue
        assert list_files(directory) == list(contents)
        assert run_commands["status"]() == expected["status"]
        for name in ("model.npz", "held_out.parquet", "history.parquet"):
            assert (directory / name).read_bytes() == contents[directory / name]
        threshold_file = directory / "threshold.json"  # its 17th digit may not change the float
        assert json.loads(threshold_file.read_text()) == json.loads(contents[threshold_file])
        for checkpoint in directory.glob("checkpoints/*/*"):
            parse_table(checkpoint.read_bytes())


@pytest.fixture(scope="module")
def suite_directory(working_directory):
    """A finished suite in which one cell is in a file of its own, as after a killed process."""
    arguments = ["table.csv", "--methods", "none", "--classifier", "1nn", "--out", "suite"]
    invoke_cli("suite", *arguments, *INLINE, cwd=working_directory)
    directory = Directory.from_location(working_directory / "suite")
    store = CellStore(directory, METRICS["kappa"])
    _, record = store.by_key.popitem()
    store.merge()
    save_record(directory, record)
    return working_directory / "suite"


@pytest.mark.parametrize("seed", SEEDS)
def test_a_damaged_suite_gives_correct_output_or_names_the_file(suite_directory, seed, caplog):
    def get_json(*arguments):
        return invoke_cli_json(*arguments, cwd=suite_directory.parent)

    def get_scores():
        records = CellStore(Directory.from_location(suite_directory), METRICS["kappa"])
        return drop_timings(records.to_table().to_pandas()).to_csv(index=False)

    def write_report():
        invoke_cli("report", suite_directory, cwd=suite_directory.parent)
        return (suite_directory / "report.html").read_text().rstrip().endswith("</html>")

    def complete_suite():
        command = ["suite", "table.csv", "--out"] if seed % 2 else ["resume"]
        get_json(*command, suite_directory, *INLINE)
        return drop_timings(read_results(suite_directory)).to_csv(index=False)

    expected, expected_status = get_scores(), get_json("status", suite_directory)
    paths = list_files(suite_directory)
    # No command reads a table or a figure, so one of them stands for all.
    rendered = [path for path in paths if path.suffix not in (".json", ".parquet")]
    paths = [path for path in paths if path not in rendered] + [rendered[seed % len(rendered)]]
    for path in generate_damage(suite_directory, paths, seed):
        caplog.clear()
        damaged_content = path.exists() and path.read_bytes()
        if path.name == "run.json":
            check_command(lambda: get_json("status", "suite"), expected_status, path, None)
            check_command(write_report, True, path, None)
            check_command(complete_suite, expected, path, None)
            continue
        assert set(get_scores().splitlines()) <= set(expected.splitlines())
        assert path.suffix != ".parquet" or write_report()
        cells = get_json("status", suite_directory)["cells"]
        assert cells["succeeded"] + cells["not_run"] == 5
        assert not cells["not_run"] or not damaged_content or path.name in caplog.text
        assert complete_suite() == expected
        assert get_json("status", suite_directory) == expected_status
        assert path.parent.name == "cells" or path.read_bytes() != damaged_content
        assert len(list((suite_directory / "cells").iterdir())) == 1


FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_the_model_of_another_run_is_refused_and_deleted_checkpoints_are_not(tmp_path):
    settings = ["--preset", "joint", "--particles", 2, "--generations", 1, "--assess", "none"]
    for seed in "01":
        invoke_cli("search", "keel:glass6", *settings, "--seed", seed, "--out", seed, cwd=tmp_path)
    for path in tmp_path.glob("0/checkpoints/*/*"):
        path.unlink()
    assert invoke_cli_json("status", "0", cwd=tmp_path)["status"] == "finished"
    shutil.copy(tmp_path / "1/model.npz", tmp_path / "0")
    with pytest.raises(InputError, match="not the model that"):
        load(tmp_path / "0")


def test_rebuilding_keeps_a_copy_of_an_edited_selection(tmp_path):
    settings = ["--generations", 1, "--assess", "none", *INLINE]
    invoke_cli("select", "keel:glass6", *settings, "--out", "run", cwd=tmp_path)
    (tmp_path / "run/selected.csv").write_text("my notes")
    invoke_cli("resume", "run", *INLINE, cwd=tmp_path)
    assert [path.read_text() for path in tmp_path.glob("run/edited-*")] == ["my notes"]


@pytest.mark.parametrize("command", ["status", "resume", "report"])
def test_a_checkpoint_directory_is_named_as_one(command):
    with pytest.raises(InputError, match="is the checkpoint_dir of"):
        invoke_cli(command, "format-1/checkpoint-optimize", cwd=FIXTURES)

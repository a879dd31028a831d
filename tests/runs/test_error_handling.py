"""Damaged run directories, and requests whose result would be misleading."""

import json

import pytest

from smoteopt_ray.data.options import ReadOptions
from smoteopt_ray.data.readers.sources import load_dataset
from smoteopt_ray.distributed.backends import open_backend
from smoteopt_ray.errors import InputError
from smoteopt_ray.persistence.model_file import load_model
from smoteopt_ray.persistence.run_directory import read_manifest
from smoteopt_ray.runs.request import Request
from smoteopt_ray.runs.run import Run
from smoteopt_ray.runs.status import get_run_status
from smoteopt_ray.storage import Directory
from tests.commands import run_cli, strip_timing

SMALL_BUDGET = {"particles": 2, "generations": 1}


@pytest.fixture
def finished_run(execute_search, make_customer_table, tmp_path):
    """The result and the path of a small finished run."""
    return execute_search(
        make_customer_table(120), assess="holdout", **SMALL_BUDGET
    ), tmp_path / "run-0"


def test_damaged_or_deleted_results_are_rebuilt(finished_run):
    result, path = finished_run
    directory = Directory.from_location(path)
    run = Run.prepare(Request.from_json(read_manifest(directory)["request"]))
    for name, text in [
        ("result.json", "null"),
        ("result.json", '{"status": "finished"}'),
        ("held_out.parquet", "x"),
        ("held_out.parquet", None),
        ("history.parquet", None),
    ]:
        if text is None:
            (path / name).unlink()
        else:
            (path / name).write_text(text)
            assert get_run_status(directory, read_manifest(directory))["status"] == "stopped"
        rebuilt = run.execute(directory, lambda: open_backend("inline", None, 1))
        assert strip_timing(rebuilt) == strip_timing(result)
        assert (path / name).stat().st_size > 100


def test_a_damaged_manifest_or_model_is_named(finished_run):
    path = finished_run[1]
    (path / "model.npz").write_text("x")
    (path / "result.json").unlink()  # or its checksum would fail first
    with pytest.raises(InputError, match=r"damaged \(File is not a zip"):
        load_model(Directory.from_location(path))
    for version in (1, "1"):
        manifest = {"format": version, "kind": "run", "identity": {}}
        (path / "run.json").write_text(json.dumps(manifest))
        with pytest.raises(InputError, match=r"run\.json"):
            read_manifest(Directory.from_location(path))


def test_an_output_path_cannot_overwrite_a_file_of_the_run(finished_run):
    path = finished_run[1]
    held_out_path = path / "held_out.parquet"
    before = held_out_path.read_bytes()
    for command in (("predict", path, path.with_suffix(".parquet")), ("resample", path)):
        assert "the run's own" in run_cli(*command, "--out", held_out_path, status=2).stderr
    assert held_out_path.read_bytes() == before


def test_a_single_class_test_table_is_reported_in_the_verdict(
    execute_search, make_customer_table, tmp_path
):
    test = tmp_path / "test.csv"
    make_customer_table(50, seed=1).query("churn == 'no'").to_csv(test, index=False)
    assert (
        "all of one class"
        in execute_search(make_customer_table(120), test=str(test), **SMALL_BUDGET)["verdict"]
    )


def test_the_training_table_is_refused_as_the_test_table(
    execute_search, make_customer_table, tmp_path
):
    make_customer_table(120).to_csv(tmp_path / "all.csv", index=False)
    with pytest.raises(InputError, match="--test is the training table"):
        execute_search(tmp_path / "all.csv", test=f"{tmp_path}/./all.csv")


def test_a_copy_of_training_rows_is_refused_as_a_test(
    execute_search, make_customer_table, tmp_path
):
    make_customer_table(120).sample(40, random_state=0).to_csv(tmp_path / "some.csv", index=False)
    with pytest.raises(InputError, match=r"40 of the 40 rows .* are training rows too"):
        execute_search(make_customer_table(120), test=str(tmp_path / "some.csv"))


def test_a_regressor_is_refused(execute_search, make_customer_table):
    with pytest.raises(InputError, match="expected class indices"):
        execute_search(
            make_customer_table(120),
            classifier="sklearn.linear_model:Ridge",
            assess="none",
            **SMALL_BUDGET,
        )


def test_arff_with_an_added_txt_extension_is_read(tmp_path):
    path = tmp_path / "bugs.arff.txt"
    path.write_text("@relation r\n@attribute x real\n@attribute y {a,b}\n@data\n.5,a\n.7,b\n.1,a\n")
    assert load_dataset(str(path), ReadOptions()).schema.classes == ("a", "b")

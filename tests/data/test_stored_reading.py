"""New rows are read as the training rows were."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from smoteopt_ray.data.dataset import Feature, Schema
from smoteopt_ray.data.options import ReadOptions
from smoteopt_ray.data.readers.batches import read_batches
from smoteopt_ray.data.readers.frames import create_dataset, read_feature_values
from smoteopt_ray.data.readers.sources import load_dataset
from smoteopt_ray.data.writing import write_tables
from smoteopt_ray.errors import InputError


def load_schema(path, **read_options):
    stored = json.dumps(load_dataset(path, ReadOptions(**read_options)).schema.to_json())
    return Schema.from_json(json.loads(stored))


def read_values(path, schema, **read_options):
    batches = read_batches(path, schema, ReadOptions(**read_options))
    return np.concatenate([batch.values for batch in batches]).tolist()


@pytest.mark.parametrize(
    ("content", "read_options", "expected"),
    [
        ("x\n7.502\n", {}, 7502),
        ("x\n7.502\n", {"decimal": "."}, 7.502),
        ("x\n7.502\n1.5\n", {}, 7.502),
        ("x,other\n7.502,1.5\n", {}, 7.502),
    ],
)
def test_the_decimal_mark_is_a_default(write_column, write_file, content, read_options, expected):
    schema = load_schema(write_column(["7.502", "6.855"]), decimal=",")
    assert read_values(write_file(content), schema, **read_options)[0] == [expected]


def test_the_decimal_mark_applies_to_text_only(write_column, tmp_path):
    schema = load_schema(write_column(["7.502", "6.855"]), decimal=",")
    frame = pd.DataFrame({"x": ["7.502", 1.234]})
    frame.to_excel(tmp_path / "new.xlsx", index=False)
    assert read_values(str(tmp_path / "new.xlsx"), schema) == [[7502], [1.234]]
    assert read_feature_values(frame[:1], schema).tolist() == [[7502]]
    assert read_feature_values(frame[1:].astype(float), schema).tolist() == [[1.234]]


def test_decimal_mark_is_stored_per_column(write_file):
    schema = load_schema(write_file("a;b;k\n1.5;1,5;u\n2.5;2,5;v\n"))
    assert read_values(write_file("a;b\n1.234;1.234\n"), schema) == [[1.234, 1234]]


def test_decimal_option_overrides_the_detected_mark(write_file):
    path = write_file("x,version,k\n7.502,1.5,u\n6.855,2.5,v\n")
    schema = load_schema(path, decimal=",", drop=("version",))
    assert read_values(path, schema) == [[7502], [6855]]


def test_missing_tokens_and_date_order_are_stored(write_file):
    path = write_file("n,c,day,k\n1,a,1970-01-05,u\n5,b,1970-01-06,v\n")
    schema = load_schema(path, missing=("-999", "unknown"), date_order="mdy")
    values = read_values(write_file("n,c,day\n-999,unknown,01/02/1970\n"), schema)
    np.testing.assert_array_equal(values, [[np.nan, np.nan, 86400]])


def test_a_schema_without_the_optional_keys_loads():
    feature = {"name": "x", "kind": "number", "categories": [], "written": "", "with_clock": False}
    schema = Schema.from_json({"features": [feature], "target": "k", "classes": [0, 1]})
    assert schema.to_json() == Schema((Feature("x"),), "k", (0, 1)).to_json()


@pytest.mark.parametrize(
    ("codes", "dtype"),
    [
        (["4006381333931", "250.10", "007", "0.00000050", "12345678901234567891"], "float64"),
        (["4006381333931", "007", "0", "9007199254740993", "9007199254740992"], "int64"),
        (["250.10", "007", "1.30"], "float32"),
    ],
)
def test_numeric_codes_match_across_types(write_column, write_file, codes, dtype):
    path = write_column(codes)
    frame = pd.DataFrame({"x": codes}).astype(dtype)
    from_text = load_dataset(path, ReadOptions(categorical=("x",)))
    np.testing.assert_array_equal(read_feature_values(frame, from_text.schema), from_text.values)
    parquet_path = write_file(frame.to_parquet(), "new.parquet")
    assert read_values(parquet_path, from_text.schema) == from_text.values.tolist()
    from_numbers = create_dataset(frame.astype("category"), frame.index % 2)
    assert read_values(path, from_numbers.schema) == from_numbers.values.tolist()


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
@pytest.mark.parametrize(
    ("training_names", "new_names"),
    [
        (["age", "b"], ["age", "age", "b"]),
        (["age", "b"], ["age ", "age", "b"]),
        (["age", "b"], ["AGE", "Age", "b"]),
        (["age", "age "], ["age ", "age"]),
        (["age ", "age"], ["age", "age "]),
    ],
)
def test_ambiguous_names_are_refused(write_file, tmp_path, training_names, new_names, suffix):
    schema = load_schema(write_file(",".join(training_names) + ",k\n1,2,u\n3,4,v\n"))
    table = pa.table([[1.5, 2.5]] * len(new_names), names=new_names)
    path = str(tmp_path / f"new.{suffix}")
    write_tables(path, [table])
    with pytest.raises(InputError, match="'age"):
        read_values(path, schema)


@pytest.mark.parametrize("header", ["a,a", "a,a.1", "a,a ", "a ,a"])
def test_the_training_header_is_accepted(write_file, header):
    path = write_file(f"{header},k\n1,2,u\n3,4,v\n")
    assert read_values(path, load_schema(path)) == [[1, 2], [3, 4]]


def test_dropped_duplicate_name_is_accepted(write_file):
    path = write_file("a,a.1,k\n1,2,u\n3,4,v\n")
    assert read_values(path, load_schema(path, drop=("a.1",))) == [[1], [3]]

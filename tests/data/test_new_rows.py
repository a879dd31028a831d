import json
import re
from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from smoteopt_ray.data import options
from smoteopt_ray.data.dataset import Schema
from smoteopt_ray.data.options import ReadOptions
from smoteopt_ray.data.readers.batches import read_batches
from smoteopt_ray.data.readers.frames import create_dataset, read_feature_values
from smoteopt_ray.data.readers.remedies import FILE_REMEDIES, FRAME_REMEDIES
from smoteopt_ray.data.readers.sources import load_dataset, load_with_test
from smoteopt_ray.errors import InputError


def test_new_file_columns_are_matched_by_name(frame, write_file, monkeypatch):
    monkeypatch.setattr(options, "_BATCH_CELLS", 1)
    training = load_dataset(write_file(frame.to_csv()))
    new_rows = pd.concat([frame.iloc[:, -2::-1]] * 20, ignore_index=True)
    new_rows["code"] = [f"{row:06}" for row in new_rows.index]
    new_rows.loc[0, "region"] = "west"
    path = write_file(new_rows.to_csv(sep=";", decimal=",", index=False), "later.csv")
    batches = list(read_batches(path, training.schema, keep=["code"]))
    expected = np.tile(training.values, (20, 1))
    expected[0, 3] = -1
    assert len(batches) > 1
    np.testing.assert_array_equal(np.concatenate([batch.values for batch in batches]), expected)
    codes = [code for batch in batches for code in batch.passthrough["code"].to_pylist()]
    assert codes == list(new_rows.code)
    with pytest.raises(InputError, match="needs: 'age'"):
        next(read_batches(write_file(new_rows.drop(columns="age").to_csv()), training.schema))


def test_interior_empty_row_keeps_its_index(write_file):
    schema = load_dataset(write_file("a,b,k\n1,2,x\n3,4,y\n")).schema
    (batch,) = read_batches(write_file("a,b\n1,2\n,\n\n3,4\n,\n"), schema)
    np.testing.assert_array_equal(batch.values, [[1, 2], [np.nan, np.nan], [3, 4]])


def test_ambiguous_dates_use_the_training_order(write_column, write_file, monkeypatch):
    monkeypatch.setattr(options, "_BATCH_CELLS", 1)
    stored = json.dumps(load_dataset(write_column(["01/13/1970", "01/14/1970"])).schema.to_json())
    schema = Schema.from_json(json.loads(stored))
    assert next(read_batches(write_file("x\n01/02/1970\n"), schema)).values.tolist() == [[86400]]
    with pytest.raises(InputError, match=r"row 601: '13/02/1970'.*--date-order"):
        list(read_batches(write_file("x\n" + "01/02/1970\n" * 600 + "13/02/1970\n"), schema))


def test_test_table_leaves_training_rows_unchanged(frame, write_file):
    read_options = ReadOptions(groups="customer_id")
    train = write_file(frame[:40].to_csv())
    test = frame[39:].assign(region="west", churn=["YES"] * 20 + [None])
    training, combined = load_with_test(
        train, write_file(test.to_parquet(), "t.parquet"), read_options
    )
    first, second = np.split(np.arange(len(combined)), [len(training)])
    assert (
        combined.take(first).compute_fingerprint()
        == load_dataset(train, read_options).compute_fingerprint()
    )
    assert combined.y[second].tolist() == [1] * 20
    assert set(combined.values[second, 3]) == {-1}
    assert combined.groups[39] == combined.groups[40]
    assert len(set(combined.groups)) == 59
    assert "shares 1 of its groups" in combined.notes[-1]
    with pytest.raises(InputError, match="lacks: 'maybe'"):
        load_with_test(train, write_file(test.assign(churn="maybe").to_csv(), "t.csv"))


def test_frame_and_file_infer_the_same_types(frame, write_file):
    dataset = create_dataset(frame.drop(columns="churn"), frame.churn)
    from_file = load_dataset(write_file(frame.to_csv(index=False)), ReadOptions(target="churn"))
    assert dataset.compute_fingerprint() == from_file.compute_fingerprint()
    # The remedy in parentheses differs between the interfaces.
    assert [note.split(" (")[0] for note in dataset.notes] == [
        note.split(" (")[0] for note in from_file.notes
    ]
    np.testing.assert_array_equal(
        read_feature_values(frame.iloc[:, ::-1], dataset.schema), dataset.values
    )


def test_pandas_dtypes_are_converted():
    X = pd.DataFrame(
        {
            0: pd.Categorical([10, 2, None]),
            "nullable": pd.array([1, None, 3], "Int64"),
            "flag": pd.array([True, None, False], "boolean"),
            "mixed": [1, "2.5", None],
            "wait": pd.to_timedelta([1, None, 2], "min"),
            "when": pd.to_datetime([0, 60, None], unit="s", utc=True).tz_convert("Asia/Tokyo"),
            "band": pd.cut([1, 1, 5], [0, 2, 9]),
        }
    )
    dataset = create_dataset(X, [0, 0, 1])
    expected = [
        [0, 1, 1, 1, 60, 0, 0],
        [1, None, None, 2.5, None, 60, 0],
        [None, 3, 0, None, 120, None, 1],
    ]
    np.testing.assert_array_equal(dataset.values, np.array(expected, float))
    np.testing.assert_array_equal(read_feature_values(X[2:], dataset.schema), dataset.values[2:])


def test_arrays_keep_every_column_and_the_labels_type():
    X = np.arange(80).reshape(40, 2)
    for features in (X, scipy.sparse.csr_array(X)):
        dataset = create_dataset(features, X[:, 0] < 60, groups=list("ab") * 20)
        np.testing.assert_array_equal(dataset.values, X)
        assert repr(dataset.schema.classes) == "(True, False)"
    np.testing.assert_array_equal(read_feature_values(pd.DataFrame(X), dataset.schema), X)
    with pytest.raises(InputError, match="X has 1 features"):
        read_feature_values(X[:, :1], dataset.schema)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (scipy.sparse.coo_array((10**6, 10**6)), [0], "made dense"),
        ([[1], [np.inf]], [0, 1], r"X\[1, 0\] is infinity"),
        ([["a"], ["b"]], [0, 1], "DataFrame"),
        ([[1], [2]], [0, np.nan], "missing"),
        ([[1], [2]], [0], "one value for each"),
        ([[1], [2]], ["Yes", "yes "], "several ways"),
    ],
)
def test_invalid_arrays_are_rejected(X, y, message):
    with pytest.raises(InputError, match=message):
        create_dataset(X, y)


def assert_no_flag(text):
    assert not re.search("--[a-z]", text)


def create_column_dataset(cells, name="x"):
    frame = pd.DataFrame({name: cells, "constant": 0.5})
    return create_dataset(frame, frame.index % 2)


def test_every_frame_remedy_replaces_a_flag():
    assert all("--" in remedy for remedy in astuple(FILE_REMEDIES))
    assert_no_flag(" ".join(astuple(FRAME_REMEDIES)))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("customer_id", list(range(60))),
        ("", list(range(60))),
        ("x", [f"text {index}" for index in range(60)]),
        ("x", [*map(str, range(60)), *(f"t{index}" for index in range(30))]),
    ],
)
def test_exclusion_note_for_a_frame_suggests_a_working_dtype(name, cells):
    dataset = create_column_dataset(cells, name)
    assert len(dataset.schema.features) == 1
    assert "the category dtype keeps it" in dataset.notes[-1]
    assert_no_flag(" ".join(dataset.notes))
    assert len(create_column_dataset(pd.Categorical(cells), name).schema.features) == 2


@pytest.mark.parametrize("cells", [["EU", "NA"] * 3, ["1", "2", "some"] * 9])
def test_category_note_for_a_frame_has_no_flag(cells):
    notes = " ".join(create_column_dataset(cells).notes)
    assert "with None to make it missing" in notes
    assert_no_flag(notes)


@pytest.mark.parametrize(
    ("training_cells", "new_cells", "remedy"),
    [
        (["1.5"] * 7 + ["oops"], None, "replace it with None; or convert the column"),
        (["2024-01-05"] * 7 + ["oops"], None, "replace it with None; or convert the column"),
        (["1,234", "5"], None, "numeric dtype"),
        (["01/02/1970", "03/04/1970"], None, "datetime dtype"),
        ([1.5, 2.5], ["oops"], "replace it with None"),
        ([1.5, 2.5], ["1,234"], "numeric dtype"),
        ([True, False], ["oops"], "replace it with None"),
        (["2024-01-05", "2024-01-06"], ["oops"], "datetime dtype"),
        (["2024-01-05", "2024-01-06"], ["01/02/1970"], "datetime dtype"),
    ],
)
def test_cell_error_for_a_frame_has_no_flag(training_cells, new_cells, remedy):
    if new_cells is None:
        with pytest.raises(InputError, match=remedy) as error:
            create_column_dataset(training_cells)
    else:
        schema = create_column_dataset(training_cells).schema
        with pytest.raises(InputError, match=remedy) as error:
            read_feature_values(pd.DataFrame({"x": new_cells, "constant": 0.5}), schema)
    assert_no_flag(str(error.value))


@pytest.mark.parametrize(
    ("class_count", "positive", "message"),
    [(2, 7, "positive=7 is none"), (3, 1, "positive=1 applies"), (300, None, "labels as y")],
)
def test_label_error_for_an_array_has_no_flag(class_count, positive, message):
    with pytest.raises(InputError, match=message) as error:
        create_dataset(
            np.ones((300, 1)), np.arange(300) % class_count, options=ReadOptions(positive=positive)
        )
    assert_no_flag(str(error.value))

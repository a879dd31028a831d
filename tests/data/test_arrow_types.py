from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from smoteopt_ray.data.options import ReadOptions
from smoteopt_ray.data.readers.batches import read_batches
from smoteopt_ray.data.readers.frame_kinds import take_rows
from smoteopt_ray.data.readers.frames import create_dataset, read_feature_values
from smoteopt_ray.data.readers.sources import load_dataset, load_with_test
from smoteopt_ray.data.writing import read_source_rows, write_tables

CODES = np.arange(12) % 2
UUIDS = [UUID(int=1), UUID(int=2)]
JSON_TEXTS = ['{"a": 1}', '{"a": 2}']
# Twelve cells that alternate between two values, and the text of each value.
COLUMNS = {
    "uuid": (pa.array([value.bytes for value in UUIDS] * 6, pa.uuid()), list(map(str, UUIDS))),
    "json": (pa.array(JSON_TEXTS * 6, pa.json_()), JSON_TEXTS),
    "opaque": (pa.opaque(pa.string(), "t", "v").wrap_array(pa.array(["a", "b"] * 6)), ["a", "b"]),
    "binary": (pa.array([b"\xff", b"a"] * 6), ["0xff", "a"]),
    "binary_view": (pa.array([b"\0", b"a"] * 6, pa.binary_view()), ["0x00", "a"]),
    "string_view": (pa.array(["a", "b"] * 6, pa.string_view()), ["a", "b"]),
}


def write_parquet(directory, cells):
    path = str(directory / "table.parquet")
    pq.write_table(pa.table({"c": cells, "x": np.arange(12) / 7, "y": np.arange(12) < 4}), path)
    return path


@pytest.mark.parametrize("type_name", COLUMNS)
def test_column_is_a_feature_a_group_and_a_passthrough(tmp_path, type_name):
    cells, texts = COLUMNS[type_name]
    path = write_parquet(tmp_path, cells)
    dataset = load_dataset(path)
    assert dataset.schema.features[0].categories == tuple(texts)
    [batch] = read_batches(path, dataset.schema, keep=["c"])
    np.testing.assert_array_equal(batch.values, dataset.values)
    for suffix in (".csv", ".xlsx", ".parquet"):
        write_tables(path + suffix, [batch.passthrough.append_column("x", batch.cells["x"])])
        [written] = read_batches(path + suffix, dataset.schema)
        np.testing.assert_array_equal(written.values[:, 0], CODES)
    assert batch.passthrough["c"].type == cells.type
    options = ReadOptions(groups="c")
    training, combined = load_with_test(path, path, options)
    assert combined.groups.tolist() == [*CODES, *CODES]
    selected = read_source_rows(path, options, np.array([4, 1]), training)
    assert selected["c"].to_pylist() == [cells[3].as_py(), cells[0].as_py()]


@pytest.mark.parametrize("type_name", COLUMNS)
def test_frame_column_is_a_category(type_name):
    cells, texts = COLUMNS[type_name]
    table = take_rows(pa.table({"c": cells}), np.arange(12))
    for frame in (table, table.to_pandas(types_mapper=pd.ArrowDtype)):
        schema = create_dataset(frame, CODES).schema
        assert schema.features[0].categories == tuple(texts)
        assert read_feature_values(frame, schema)[:, 0].tolist() == CODES.tolist()


def test_periods_are_dates_and_tensors_are_excluded(tmp_path):
    periods = pa.array(pd.period_range("1970-01", periods=12, freq="M").array)
    assert load_dataset(write_parquet(tmp_path, periods)).values[1, 0] == 31 * 86400
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((12, 2, 2)))
    assert (
        "Left out 'c': no readable values." in load_dataset(write_parquet(tmp_path, tensors)).notes
    )


@pytest.mark.parametrize("token", ["NA", "?", "#N/A", "<NA>", "\\N"])
def test_declared_category_is_a_value(tmp_path, token):
    frame = pd.DataFrame({"c": pd.Categorical([token, "a", None] * 4)})
    path = write_parquet(tmp_path, pa.array(frame.c))
    for dataset in (create_dataset(frame, CODES), load_dataset(path)):
        assert dataset.schema.features[0].categories == (token, "a")
        np.testing.assert_array_equal(dataset.values[:3, 0], [0, 1, np.nan])
        assert read_feature_values(frame.assign(x=1).astype(object), dataset.schema)[0, 0] == 0
    assert token in load_dataset(path, ReadOptions(target="c")).schema.classes
    assert load_dataset(path, ReadOptions(missing=(token,))).schema.features[0].categories == ("a",)

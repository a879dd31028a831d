import csv
import datetime

import numpy as np
import openpyxl
import pyarrow as pa
import pytest

from smoteopt_ray.data import writing
from smoteopt_ray.data.options import ReadOptions
from smoteopt_ray.data.readers.sources import load_dataset
from smoteopt_ray.data.writing import create_typed_table, read_source_rows, write_tables
from smoteopt_ray.errors import InputError


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet", "xlsx"])
def test_written_rows_round_trip(frame, write_file, tmp_path, suffix):
    dataset = load_dataset(write_file(frame.replace("north", "=1+1").to_csv()))
    table = create_typed_table(dataset.schema, dataset.values, dataset.y)
    output_path = str(tmp_path / f"out.{suffix}")
    write_tables(output_path, [table[:7], table[7:]])
    assert load_dataset(output_path).compute_fingerprint() == dataset.compute_fingerprint()


def test_synthetic_values_are_cast_to_the_source_types(write_file):
    dataset = load_dataset(write_file("n,flag,day,k\n1,Y,1970-01-01,+1\n5,N,1970-01-09,-1\n"))
    table = create_typed_table(dataset.schema, np.array([[2.7, 1, 86400 * 1.8]]), dataset.y[:1])
    assert table.to_pylist() == [{"n": 3, "flag": "Y", "day": datetime.date(1970, 1, 3), "k": "+1"}]
    assert table.schema.field("n").type == pa.int64()


def test_source_rows_have_every_column(write_file):
    path = write_file("code,x,k\n007,1.5,a\n008,2.5,\n009,3.5,b\n")
    options = ReadOptions(drop=("code",))
    table = read_source_rows(path, options, np.array([3, 1, 3]), load_dataset(path, options))
    assert table.to_pydict() == {
        "code": ["009", "007", "009"],
        "x": [3.5, 1.5, 3.5],
        "k": list("bab"),
    }


def test_formulas_are_escaped_in_csv_and_xlsx(tmp_path):
    cells = ["=1+1", "@SUM(A1)", "-1+2", "-1", "+1", "+"]
    for name in ("out.csv", "out.xlsx"):
        write_tables(str(tmp_path / name), [pa.table({"=name": cells})])
    rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert [row[0] for row in rows] == ["'=name", "'=1+1", "'@SUM(A1)", "'-1+2", "-1", "+1", "+"]
    column = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    assert [(c.value, c.data_type) for c in column] == [(text, "s") for text in ["=name", *cells]]


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "MAX_SHEET_ROWS", 3)
    output_path = tmp_path / "out.xlsx"
    output_path.write_text("old")
    with pytest.raises(InputError, match="at most 3 rows"):
        write_tables(str(output_path), [pa.table({"a": [1, 2]})] * 2)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]

import bz2
import gzip
import unicodedata
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from smoteopt_ray.data import options
from smoteopt_ray.data.options import ReadOptions
from smoteopt_ray.data.readers.sources import load_dataset
from smoteopt_ray.errors import InputError


def to_csv(frame, **csv_options):
    return frame.to_csv(**{"index": False, **csv_options})


SERIALIZERS = {
    "bom.csv": lambda frame: "\ufeff" + to_csv(frame, lineterminator="\r\n"),
    "semicolons.csv": lambda frame: to_csv(frame, sep=";", decimal=",", date_format="%d.%m.%Y"),
    "tabs.tsv": lambda frame: to_csv(frame, sep="\t"),
    "title.csv": lambda frame: "Customers, by region\n\n" + to_csv(frame) + "\n\n",
    "padded.txt": lambda frame: "Export,2024,,,,,,\n,,,,,,,\n" + to_csv(frame) + ",,,,,,,\n" * 3,
    "ruled.csv": lambda frame: to_csv(frame).replace(
        "\n", "\n" + ",".join(["---"] * frame.shape[1]) + "\n", 1
    ),
    "index.csv": lambda frame: to_csv(frame.set_index(frame.index[::-1] * 3), index=True),
    "mixed-endings.csv": lambda frame: to_csv(frame).replace("\n", "\r\n", 9),
    "decomposed.csv": lambda frame: unicodedata.normalize("NFD", to_csv(frame)),
    "it's [1].csv": to_csv,
    "compressed.csv.gz": lambda frame: gzip.compress(to_csv(frame).encode()),
    "compressed.csv.bz2": lambda frame: bz2.compress(to_csv(frame).encode()),
    "plain.parquet": lambda frame: frame.to_parquet(),
    "index.parquet": lambda frame: frame.set_index(frame.index.astype(str)).to_parquet(),
}


@pytest.mark.parametrize("name", [*SERIALIZERS, "row3.xlsx"])
def test_all_formats_load_identically(frame, write_file, tmp_path, name):
    expected = load_dataset(write_file(to_csv(frame)))
    if name in SERIALIZERS:
        write_file(SERIALIZERS[name](frame), name)
    else:
        frame.to_excel(tmp_path / name, startrow=2, startcol=1, index=False)
    actual = load_dataset(str(tmp_path / name))
    notes = tuple(note for note in actual.notes if "row index" not in note)
    assert len(actual.notes) - len(notes) == name.startswith("index.")
    assert (actual.compute_fingerprint(), notes) == (expected.compute_fingerprint(), expected.notes)
    assert actual.schema == expected.schema
    assert actual.row_numbers.tolist() == list(range(1, 61))


@pytest.mark.parametrize("title", ["", "Report\n", "Report, final\n\n"])
def test_semicolon_separator_is_detected_with_decimal_commas(write_file, title):
    dataset = load_dataset(write_file(title + "a;b;k\n" + "1,5;2,5;x\n3,5;4,5;y\n" * 9))
    assert dataset.values[:2].tolist() == [[1.5, 2.5], [3.5, 4.5]]


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("", ["column1", "column2"]),
        ("2019,2020,label\n", ["2019", "2020"]),
        ("a,a,k\n", ["a", "a.1"]),
    ],
)
def test_absent_numeric_and_repeated_headers(write_file, header, names):
    dataset = load_dataset(write_file(header + "1.5,2,x\n3.5,4,y\n" * 9))
    assert ([feature.name for feature in dataset.schema.features], len(dataset)) == (names, 18)


@pytest.mark.parametrize("row_count", [1, 30, 900])
@pytest.mark.parametrize("row", ["1,x", "1,2,x,9", "1,2,x,9,9,9", '1,2,"x'])
def test_ragged_row_error_names_the_row(write_file, row_count, row):
    with pytest.raises(InputError, match=rf"data row {row_count + 1} has|line {row_count + 2}:"):
        load_dataset(write_file("a,b,k\n" + "1,2,x\n" * row_count + row + "\n" + "3,4,y\n" * 9))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_non_utf8_file_requires_encoding(frame, write_file, encoding):
    path = write_file(to_csv(frame).encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        load_dataset(path)
    assert (
        "Zürich" in load_dataset(path, ReadOptions(encoding=encoding)).schema.features[3].categories
    )


@pytest.mark.parametrize(
    "name",
    ["t.csv", "t.csv.gz", "t.csv.zip", "t.parquet", "t.xlsx", "t.arff", "t.pdf", "t.xls", "t.ods"],
)
@pytest.mark.parametrize("content", ["", "a,b\n"])
def test_empty_or_corrupt_file_error_names_the_file(write_file, name, content):
    with pytest.raises(InputError, match=name):
        load_dataset(write_file(content, name))


def test_workbook_errors_name_the_cell_or_sheet(frame, tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as writer:
        for sheet in ("good", "bad"):
            frame.to_excel(writer, sheet_name=sheet, index=False)
    workbook = openpyxl.load_workbook(path)
    workbook["bad"]["B4"] = "#DIV/0!"
    workbook.save(path)
    with pytest.raises(InputError, match="--sheet"):
        load_dataset(str(path))
    with pytest.raises(InputError, match="'amount', data row 3: '#DIV/0!'"):
        load_dataset(str(path), ReadOptions(sheet="bad"))
    assert len(load_dataset(str(path), ReadOptions(sheet="good"))) == 60


def test_workbook_mixes_numeric_cells_with_decimal_commas(tmp_path):
    table = {"true": [1.234, 2], "text": ["1,5", "2,5"], "grouped": ["1.234", "2"], "k": ["a", "b"]}
    pd.DataFrame(table).to_excel(tmp_path / "t.xlsx", index=False)
    assert load_dataset(str(tmp_path / "t.xlsx")).values[0].tolist() == [1.234, 1.5, 1234]


def test_batches_of_different_types_concatenate_losslessly(write_file, monkeypatch):
    monkeypatch.setattr(options, "_BATCH_CELLS", 1)
    cells = [*np.random.default_rng(0).normal(size=600).tolist(), *[7] * 900]
    rows = "".join(f"{cell};{row % 2}\n" for row, cell in enumerate(cells)).replace(".", ",")
    assert load_dataset(write_file(f"x;k\n{rows}")).values[:, 0].tolist() == cells


def test_wide_space_separated_table_loads(write_file):
    values = np.random.default_rng(0).integers(0, 9, (3, 4500))
    text = "".join(f"{' '.join(map(str, row))} {index % 2}\n" for index, row in enumerate(values))
    np.testing.assert_array_equal(load_dataset(write_file(text, "wide.txt")).values, values)


def test_size_limits_are_enforced(frame, write_file, monkeypatch):
    with pytest.raises(InputError, match="limit is 20,000"):
        load_dataset(write_file("a," * 30_000 + "\n"))
    with pytest.raises(InputError, match="limit is 200 classes"):
        load_dataset(
            write_file("a,k\n" + "".join(f"1,c{index}\n" for index in range(300))), ReadOptions("k")
        )
    monkeypatch.setattr(options, "MAX_ROWS", 50)
    with pytest.raises(InputError, match="limit is 50"):
        load_dataset(write_file(to_csv(frame)))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.txt", '   x   y  city        k\n 1.5  10  "New  York"  a\n22.5   2  Rome        b\n'),
        ("t.csv", 'x     y   city  k\r\n1.5   10  "New  York" a  \r\n22.5  2   Rome  b\r\n'),
        ("t.data", '1.5    10\t"New  York" a\n22.5   2\tRome b\n' * 2),
        ("t.trn", ' 1.5 10 "New  York" a\n22.5  2 Rome b\n' * 2),
        ("adult.test", "|1x3 Cross validator\n" + "1.5, 10, New  York, a\n22.5, 2, Rome, b\n" * 9),
    ],
    ids=["right-aligned", "left-aligned", "tab", "equal-space-counts", "unknown-suffix"],
)
def test_aligned_columns_and_unknown_suffixes_load(write_file, name, text):
    dataset = load_dataset(write_file(text, name))
    assert dataset.values[:2].tolist() == [[1.5, 10, 0], [22.5, 2, 1]]
    assert dataset.schema.features[2].categories == ("New  York", "Rome")


def test_empty_cell_is_missing_between_single_spaces_and_an_error_if_aligned(write_file):
    dataset = load_dataset(write_file("x y k\n1.5  a\n2.5 3.5 b\n", "t.txt"))
    np.testing.assert_array_equal(dataset.values, [[1.5, np.nan], [2.5, 3.5]])
    text = "x    y    k\n" + "1.5  2.5  a\n1.25 2    b\n" * 3 + "1.5       b\n"
    with pytest.raises(InputError, match="data row 7 has 2 cells"):
        load_dataset(write_file(text, "t.txt"))


@pytest.mark.parametrize("name", ["table.xls", "table.ods"])
def test_xls_and_ods_workbooks_load(write_file, name):
    text = (
        "amount,region,joined,churn\n"
        "1.5,north,2024-03-05,no\n2,Zürich,2024-03-06,yes\n,north,2024-03-07,no\n"
    )
    actual = load_dataset(str(Path(__file__).parents[1] / "fixtures" / "workbooks" / name))
    assert actual.compute_fingerprint() == load_dataset(write_file(text)).compute_fingerprint()

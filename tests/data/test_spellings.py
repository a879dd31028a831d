"""Values that resemble missing cells, numbers or identifiers."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from smoteopt_ray.data.options import ReadOptions
from smoteopt_ray.data.readers.batches import map_labels_to_classes, read_batches
from smoteopt_ray.data.readers.cells import MISSING
from smoteopt_ray.data.readers.frames import create_dataset
from smoteopt_ray.data.readers.inference import TableColumns
from smoteopt_ray.data.readers.numbers import Notation
from smoteopt_ray.data.readers.sources import load_dataset
from smoteopt_ray.data.writing import create_typed_table, write_tables
from smoteopt_ray.errors import InputError

ROW_COUNT = 300
SHUFFLED = np.random.default_rng(0).permutation(ROW_COUNT)
SORTED = np.arange(ROW_COUNT)


def decode_categories(dataset, index=0):
    categories = dataset.schema.features[index].categories
    return [None if np.isnan(code) else categories[int(code)] for code in dataset.values[:, index]]


def make_label_table(labels):
    return "x,k\n" + "".join(f"{row}.5,{label}\n" for row, label in enumerate(labels * 4))


def make_column_table(name, cells):
    labels = np.resize(["a", "a", "b"], len(cells))
    return pd.DataFrame({name: cells, "x": 0.5, "k": labels}).to_csv(index=False)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_missing_tokens_are_categories(tmp_path, suffix):
    cells = ["EMEA", "NA", "None", "null", "?", None]
    path = str(tmp_path / f"table.{suffix}")
    write_tables(path, [pa.table({"region": cells * 2, "k": ["a", "b"] * 6})])
    dataset = load_dataset(path)
    assert decode_categories(dataset)[:6] == [*cells[:4], None, None]
    assert "In 'region', 'NA', 'null' are categories" in " ".join(dataset.notes)
    strict = load_dataset(path, ReadOptions(missing=MISSING))
    assert decode_categories(strict)[:6] == ["EMEA", None, "None", None, None, None]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [(["yes", "no"], "boolean"), (["1", "5"], "integer"), (["2024-01-05", "2024-02-05"], "date")],
)
def test_missing_tokens_stay_missing_in_other_types(write_column, cells, kind):
    dataset = load_dataset(write_column([*cells, "NA", "null"]))
    assert dataset.schema.features[0].kind == kind
    assert np.isnan(dataset.values[:, 0]).tolist() == [False, False, True, True]


def test_column_of_missing_tokens_has_no_values(write_column):
    with pytest.raises(InputError, match="'x': no readable values"):
        load_dataset(write_column(["NA", "null", ""]))


def test_a_group_may_be_spelled_na(write_file):
    options = ReadOptions(groups="g")
    dataset = load_dataset(write_file(make_column_table("g", ["EU", "NA"] * 3)), options)
    assert dataset.groups.tolist() == [0, 1] * 3
    with pytest.raises(InputError, match="empty in data row 2"):
        load_dataset(write_file(make_column_table("g", ["7", "NA"] * 3)), options)


def test_missing_token_is_a_category_only_if_seen_in_training(write_column):
    schema = load_dataset(write_column(["EU", "NA"] * 3)).schema
    (batch,) = read_batches(write_column(["NA", "null", "APAC"]), schema)
    np.testing.assert_array_equal(batch.values[:, 0], [1, np.nan, -1])


@pytest.mark.parametrize("other_values", [["EU", "SA"], ["yes", "no"], ["1.5", "2.5"]])
def test_a_declared_na_is_a_value(write_file, other_values):
    cells = [*other_values, "NA", None]
    frame = pd.DataFrame({"x": pd.Categorical(cells), "k": ["a", "b"] * 2})
    text = f"@relation r\n@attribute x {{{','.join(cells[:3])}}}\n@attribute k {{a,b}}\n@data\n"
    text += "".join(f"{cell or '?'},{k}\n" for cell, k in zip(cells, frame.k, strict=True))
    paths = [
        write_file(frame.to_parquet(), "t.parquet"),
        write_file(text, "t.arff"),
        write_file(text, "t.dat"),
    ]
    for dataset in (create_dataset(frame[["x"]], frame.k), *map(load_dataset, paths)):
        assert decode_categories(dataset) == cells


@pytest.mark.parametrize("name", ["t.arff", "t.dat"])
def test_a_quoted_question_mark_is_a_value(write_file, name):
    header = "@relation r\n@attribute x {'?',u}\n@attribute k {a,b}\n@data\n"
    path = write_file(header + "'?',a\n?,b\nu,a\n{1 b}\n", name)
    dataset = load_dataset(path)
    assert decode_categories(dataset) == ["?", None, "u", "?"]
    np.testing.assert_array_equal(next(read_batches(path, dataset.schema)).values, dataset.values)
    strict = load_dataset(path, ReadOptions(missing=MISSING))
    assert decode_categories(strict) == [None, None, "u", None]


@pytest.mark.parametrize(
    ("other_values", "read_options", "is_class"),
    [
        (["EMEA", "APAC"], {}, True),
        (["Europe"], {}, True),
        (["POS", "NEG"], {"categorical": ("k",)}, True),
        (["1"], {"positive": "NA"}, True),
        (["yes", "no"], {}, False),
        (["YES", "NO"], {}, False),
        (["good", "bad"], {}, False),
        (["0", "1"], {}, False),
    ],
)
def test_a_label_spelled_na(write_file, other_values, read_options, is_class):
    dataset = load_dataset(
        write_file(make_label_table([*other_values, "NA"])), ReadOptions(**read_options)
    )
    assert sorted(map(str, dataset.schema.classes)) == sorted(other_values + ["NA"] * is_class)
    assert f"label 'NA' as {'a class' if is_class else 'missing'}" in " ".join(dataset.notes)
    table = pa.table({"k": ["NA", other_values[0], "null"]})
    columns = TableColumns(table, np.arange(1, 4), Notation(), ReadOptions())
    codes = map_labels_to_classes(columns, dataset.schema, "test")
    labels = [str(dataset.schema.classes[code]) if code >= 0 else None for code in codes]
    assert labels == ["NA" if is_class else None, other_values[0], None]


@pytest.mark.parametrize("labels", [["POS", "NEG", "NA"], ["Asia", "Europe", "NA", "NA"]])
def test_an_ambiguous_label_names_both_options(write_file, labels):
    path = write_file(make_label_table(labels))
    with pytest.raises(InputError, match=r"--categorical 'k'.*--missing NA"):
        load_dataset(path)
    assert set(load_dataset(path, ReadOptions(missing=("NA",))).schema.classes) == {*labels[:2]}


def test_a_few_numbers_and_a_recurring_text_are_categories(write_column):
    cells = ["1", "2", "5", "1", "2", "", "some"] * 10
    frame = pd.DataFrame({"x": cells})
    for dataset in (load_dataset(write_column(cells)), create_dataset(frame, [0, 1] * 35)):
        assert decode_categories(dataset) == [cell or None for cell in cells]
        assert "In 'x', a few numbers are mixed with 'some'" in " ".join(dataset.notes)


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "2"] * 30 + ["some"],
        ["1", "2"] * 30 + ["#DIV/0!"] * 9,
        [*range(60)] + ["some"] * 9,
    ],
)
def test_text_in_numeric_column_raises_with_its_row(write_column, cells):
    with pytest.raises(InputError, match=f"data row 61: '{cells[-1]}'"):
        load_dataset(write_column(cells))


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_quotes_and_text_marks_round_trip(write_file, tmp_path, suffix):
    dataset = load_dataset(write_file(make_label_table(["'-1'", "'+1'", "=a'", "=b", "@"])))
    assert set(dataset.schema.classes) == {"'-1'", "'+1'", "=a'", "=b", "@"}
    path = str(tmp_path / f"out.{suffix}")
    write_tables(path, [create_typed_table(dataset.schema, dataset.values, dataset.y)])
    assert load_dataset(path).schema.classes == dataset.schema.classes


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("", ["A", "B"] * 150),
        ("", SHUFFLED % 3),
        ("", SHUFFLED % 60 + 18),
        ("rank", SORTED + 1),
        ("rank", SHUFFLED + 1),
        ("year", SHUFFLED + 1700),
        ("case_count", SORTED * 7),
        ("number_of_visits", SORTED * 7),
        ("dose", 5 * SORTED + 100),
        ("store_id", SHUFFLED % 20),
    ],
)
def test_measurements_are_features(write_file, name, cells):
    dataset = load_dataset(write_file(make_column_table(name, cells)))
    assert [feature.name for feature in dataset.schema.features] == [name or "Unnamed: 0", "x"]
    assert not dataset.identifiers


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("", SORTED),
        ("", SORTED % 100),
        ("", [f"row {row}" for row in SORTED]),
        ("n", SORTED + 1),
        ("record_number", SORTED * 7),
        ("customer", SHUFFLED + 1000),
    ],
)
def test_identifiers_are_excluded_with_a_note(write_file, name, cells):
    dataset = load_dataset(write_file(make_column_table(name, cells)))
    assert [feature.name for feature in dataset.schema.features] == ["x"]
    assert f"Left out {name or 'Unnamed: 0'!r}" in " ".join(dataset.notes)


@pytest.mark.parametrize("is_dropped", [False, True])
@pytest.mark.parametrize(
    ("name", "template", "period"),
    [("customer_id", "{}", 100), ("customer_id", "C{}", 100), ("email", "u{}@a.org", 200)],
)
def test_repeating_identifiers_are_recorded(write_file, name, template, period, is_dropped):
    cells = ["NA", *(template.format(row % period) for row in SORTED)]
    options = ReadOptions(drop=(name,) * is_dropped)
    codes = load_dataset(write_file(make_column_table(name, cells)), options).identifiers[name]
    assert (codes.dtype, codes[0], len(set(codes[1:]))) == (np.int64, -1, period)
    np.testing.assert_array_equal(codes[1:-period], codes[1 + period :])


@pytest.mark.parametrize(
    ("name", "cells"),
    [("customer_id", SHUFFLED), ("comment", [f"t{max(row, 50)}" for row in SORTED])],
)
def test_unique_identifiers_and_frequent_texts_are_not_recorded(write_file, name, cells):
    dataset = load_dataset(write_file(make_column_table(name, cells)))
    assert (len(dataset.schema.features), dataset.identifiers) == (1, {})

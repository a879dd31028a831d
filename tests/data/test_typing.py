import numpy as np
import pandas as pd
import pytest

from smoteopt_ray.data.options import ReadOptions
from smoteopt_ray.data.readers.sources import load_dataset
from smoteopt_ray.errors import InputError

NAN = np.nan


def to_timestamps(*texts):
    return [pd.Timestamp(text).timestamp() for text in texts]


def test_each_column_is_typed_and_named(frame, write_file):
    dataset = load_dataset(write_file(frame.to_csv(index=False)))
    kinds = [feature.kind for feature in dataset.schema.features]
    assert kinds == ["number", "number", "integer", "category", "boolean", "date"]
    np.testing.assert_array_equal(
        dataset.values[:, [0, 1, 2, 4]], frame[["amount", "ratio", "age", "member"]].astype(float)
    )
    assert all(repr(name) in " ".join(dataset.notes) for name in frame.columns[:-1])
    assert "leak" not in " ".join(dataset.notes)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.5", "", "NA", "?", " 2 ", "-", "None"], [1.5, NAN, NAN, NAN, 2, NAN, NAN]),
        (["1,234", "1,234.5", "$5", "(7)", "8-", "12%"], [1234, 1234.5, 5, -7, -8, 0.12]),
        (["1.234", "1.234,5", "\u22122,5 €", "1 000"], [1234, 1234.5, -2.5, 1000]),
        (["1.234", "2.345", "3"], [1.234, 2.345, 3]),
        (["Yes", "no", "YES", ""], [1, 0, 1, NAN]),
        (["01/02/2024", "13/02/2024"], to_timestamps("2024-02-01", "2024-02-13")),
        (["1/2/24 1:05 PM", "2/13/24 12:00 AM"], to_timestamps("2024-01-02 13:05", "2024-02-13")),
        (["5 Mar 2021", "March 6, 2021"], to_timestamps("2021-03-05", "2021-03-06")),
        (
            ["2024-02-29T10:00:01.5+02:00", "1950-01-01"],
            to_timestamps("2024-02-29 08:00:01.5", "1950"),
        ),
    ],
)
def test_cell_formats_are_parsed(write_column, cells, expected):
    np.testing.assert_array_equal(load_dataset(write_column(cells)).values[:, 0], expected)


@pytest.mark.parametrize(
    ("cells", "separator", "option", "read_options", "expected"),
    [
        (["1,234", "5"], ",", "--decimal", {"decimal": "."}, 1234),
        (["1.234", "5"], ";", "--decimal", {"decimal": ","}, 1234),
        (["01/02/1970", "03/04/1970"], ",", "--date-order", {"date_order": "mdy"}, 86400),
    ],
)
def test_ambiguity_error_names_the_cell_and_the_option(
    write_column, cells, separator, option, read_options, expected
):
    path = write_column(cells, separator)
    with pytest.raises(InputError, match=f"data row 1: '{cells[0]}'.*{option}"):
        load_dataset(path)
    assert load_dataset(path, ReadOptions(**read_options)).values[0, 0] == expected


@pytest.mark.parametrize(
    ("valid_cell", "cell"),
    [("1.5", cell) for cell in ("#DIV/0!", "approx 5", "inf", "1e999", "2,5")]
    + [("2023-01-05", "2023-02-30")],
)
def test_invalid_cell_error_names_the_cell(write_column, valid_cell, cell):
    path = write_column([valid_cell] * 7 + [cell, valid_cell])
    with pytest.raises(InputError, match=f"Column 'x', data row 8: '{cell}'"):
        load_dataset(path)
    assert np.isnan(load_dataset(path, ReadOptions(missing=(cell,))).values[7, 0])


def test_only_identifiers_and_free_text_are_excluded(write_file):
    rng = np.random.default_rng(0)
    row_count = 400
    table = {
        "n": rng.permutation(row_count) + 1,
        "case_no": np.sort(rng.choice(3 * row_count, row_count, replace=False)),
        "PatientID": rng.integers(10**6, 10**7, row_count // 4).repeat(4),
        "comment": [f"text {n}" for n in range(row_count)],
        "blank": [""] * row_count,
        "salary": np.sort(rng.choice(10**6, row_count, replace=False)),
        "paid": rng.integers(0, 3000, row_count),
        "zip": rng.choice(["01234", "99999"], row_count),
        "k": rng.random(row_count) < 0.2,
    }
    path = write_file(pd.DataFrame(table).to_csv(index=False))
    dataset = load_dataset(path)
    assert [feature.name for feature in dataset.schema.features] == ["salary", "paid", "zip"]
    assert dataset.schema.features[2].categories == ("01234", "99999")
    assert all(repr(name) in " ".join(dataset.notes) for name in list(table)[:5])
    assert load_dataset(path, ReadOptions(numeric=("n",))).schema.features[0].name == "n"


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["1", "1.0", "1", "0"], (1, 0)),
        (["-1", "-1", "+1"], ("-1", "+1")),
        (["False", "False", "True"], (False, True)),
        (["positive", "positive", "None"], ("positive", "None")),
        (["Yes", "Yes", "yes ", "YES", "no"], ("Yes", "no")),
        (["c", "b", "b", "a", "a", "a"], ("a", "b", "c")),
    ],
)
def test_labels_are_normalized_and_ordered(write_file, labels, classes):
    dataset = load_dataset(write_file("x,k\n" + "".join(f"1.5,{label}\n" for label in labels * 4)))
    assert repr(dataset.schema.classes) == repr(classes)


def test_a_last_column_of_one_class_is_named_with_its_count(write_file):
    with pytest.raises(InputError, match=r"one class: 'ok', with 8 rows.*Likely columns: 'k'"):
        load_dataset(write_file("k,state\n" + "a,ok\nb,ok\n" * 4))


def test_rows_with_no_label_are_counted_and_not_typed(write_file):
    dataset = load_dataset(write_file("x,k\n1,a\n2,\n3,b\nTotal,NA\n"))
    assert dataset.row_numbers.tolist() == [1, 3]
    assert "Left out 2 rows with no label." in dataset.notes


@pytest.mark.parametrize(
    ("read_options", "message"),
    [
        ({}, "last column, 'amount'.*Likely columns: 'churn'"),
        ({"target": "chrun"}, "nearest are 'churn'"),
        ({"target": "churn", "positive": "maybe"}, "none of the classes"),
        ({"target": "churn", "groups": "amount"}, "empty in data row 5"),
        ({"target": "churn", "drop": ("churn",)}, "cannot be the target"),
    ],
)
def test_invalid_roles_are_rejected(frame, write_file, read_options, message):
    with pytest.raises(InputError, match=message):
        load_dataset(
            write_file(frame[["churn", "age", "amount"]].to_csv()), ReadOptions(**read_options)
        )


def test_groups_and_times_are_not_features(frame, write_file):
    dataset = load_dataset(
        write_file(frame.to_csv()),
        ReadOptions(groups="region", time_column="joined", drop=("Age",)),
    )
    assert [feature.name for feature in dataset.schema.features] == ["amount", "ratio", "member"]
    assert dataset.times.tolist() == to_timestamps(*frame.joined)
    assert len(set(zip(dataset.groups, frame.region, strict=True))) == len(set(dataset.groups)) == 3


def test_leaking_columns_are_reported_and_kept(frame, write_file):
    is_churned = frame.churn == "yes"
    leaky = frame.assign(
        refund=frame.ratio.where(is_churned), reason=np.where(is_churned, frame.region, "stays")
    )
    dataset = load_dataset(write_file(leaky.to_csv()), ReadOptions(target="churn"))
    assert "from 'refund', 'reason' alone" in dataset.notes[-1]
    assert dataset.schema.features[-1].name == "reason"


@pytest.mark.parametrize("date_format", ["%b-%Y", "%B %Y", "%b%Y", "%Y-%b", "%m/%Y"])
def test_month_and_year_order_the_rows(write_file, date_format):
    months = np.array(["2018-03", "2017-12", "2018-09"], "datetime64[s]")
    rows = [f"{month.item():{date_format}},{n}.5,{n % 2}\n" for n, month in enumerate(months)]
    dataset = load_dataset(write_file("t,x,k\n" + "".join(rows)), ReadOptions(time_column="t"))
    assert dataset.times.tolist() == months.astype(int).tolist()


def test_words_that_start_like_months_are_categories(write_column):
    dataset = load_dataset(write_column(["market 2018", "novel 2019"] * 3))
    assert dataset.schema.features[0].kind == "category"


@pytest.mark.parametrize(
    ("cell", "expected"),
    [("(5%)", -0.05), ("0001-01-01", -62135596800), ("1970-01-01 24:00", 86400)],
)
def test_edge_values_are_read_exactly(write_column, cell, expected):
    assert load_dataset(write_column([cell] * 3)).values[0, 0] == expected


@pytest.mark.parametrize("time", ["24:30", "12:00:99", "12:00+99:00"])
def test_out_of_range_time_is_refused(write_column, time):
    with pytest.raises(InputError, match="not a date"):
        load_dataset(write_column(["2024-01-01", "2024-01-02", f"2024-01-03 {time}"]))


def test_overflowing_number_is_refused_without_a_warning(write_column):
    with pytest.raises(InputError, match="'1e999' is not a finite number"):
        load_dataset(write_column(["1", "2", "1e999"]))

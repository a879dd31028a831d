import numpy as np
import pytest

from smoteopt_ray.data.options import ReadOptions
from smoteopt_ray.data.readers.formats import FileList
from smoteopt_ray.data.readers.sources import load_dataset, load_with_test
from smoteopt_ray.errors import InputError

HEADER = "@attribute x real\n@attribute w real\n@attribute k {a,b} % {c}\n@data%rows\n"
WEIGHTED = HEADER + "1.5,1,a,{4}\n2.5,2,b\n{0 3.5, 1 3}, {1} % sparse\n4.5,4,b, {0}\n"


def format_dates(pattern, cell):
    return f'@attribute d date "{pattern}"\n@attribute k {{a,b}}\n@data\n"{cell}",a\n?,b\n'


@pytest.mark.parametrize("name", ["t.arff", "t.dat"])
def test_instance_weights_apply_unless_dropped_or_replaced(write_file, name):
    path = write_file(WEIGHTED, name)
    dataset = load_dataset(path)
    assert dataset.values.tolist() == [[1.5, 1], [2.5, 2], [3.5, 3]]
    assert dataset.weights.tolist() == [2, 0.5, 0.5]
    assert load_dataset(path, ReadOptions(drop=("{weight}",))).weights is None
    replaced = load_dataset(path, ReadOptions(weight_column="w"))
    assert (replaced.weights.tolist(), replaced.values.shape) == ([0.4, 0.8, 1.2, 1.6], (4, 1))


def test_a_second_file_without_weights_has_weights_of_one(write_file):
    weighted = write_file(WEIGHTED, "a.arff")
    plain = write_file(HEADER + "5.5,1,a\n6.5,1,b\n", "b.arff")
    assert load_with_test(weighted, plain)[1].weights.tolist() == [2, 0.5, 0.5, 1, 1]
    assert load_with_test(plain, weighted)[1].weights.tolist() == [1, 1, 2, 0.5, 0.5]
    weights = load_dataset(FileList([plain, weighted])).weights
    assert (weights / weights[0]).tolist() == [1, 1, 4, 1, 1]


def test_tabs_separate_cells_and_percent_starts_a_comment(write_file):
    path = write_file(HEADER + "1.5\t2\ta%x,y\n3.5,\t?\t 'b' % it's\n", "t.arff")
    np.testing.assert_array_equal(load_dataset(path).values, [[1.5, 2], [3.5, np.nan]])


def test_declared_values_may_hold_percent_and_missing_tokens(write_file):
    text = "@attribute c {5%,#N/A}\n@attribute k {a,b}\n@data\n5%,a % note\n#N/A,b\n"
    dataset = load_dataset(write_file(text, "t.arff"))
    assert dataset.schema.features[0].categories == ("#N/A", "5%")


@pytest.mark.parametrize(
    ("pattern", "cell", "expected"),
    [
        ("MM/dd/yy", "01/02/70", 86400),
        ("dd/MM/yy", "01/02/70", 31 * 86400),
        ("yyyyMMdd", "19700102", 86400),
        ("HH:mm:ss.SSS", "00:01:00.250", 60.25),
        ("yyyy-MM-dd'T'HH:mmX", "1970-01-01T02:00+01", 3600),
        ("d MMMM yyyy HH:mm z", "1 January 1970 02:00 GMT-01:00", 10800),
    ],
)
def test_declared_date_format_applies(write_file, pattern, cell, expected):
    for name in ("t.arff", "t.dat"):
        dataset = load_dataset(write_file(format_dates(pattern, cell), name))
        assert (dataset.schema.features[0].kind, dataset.values[0, 0]) == ("date", expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "1,1,a,{x}", "line 5: 'x' in '{weight}' is not a finite number"),
        (HEADER + "1,1,a,{-1}\n2,2,b", "negative in data row 1"),
        (HEADER + "{0 1", "line 5: the sparse row has no closing brace"),
        (HEADER + "{" + "9" * 5000 + " 1}", "is not the index of an attribute"),
        (format_dates("yyyy-MM-dd", "5/3/2024"), "line 4: .* not a date in the declared format"),
        (format_dates("yyyy-mm-dd", ""), "line 1: .* mm means minutes"),
        (format_dates("yyyy ww", ""), "line 1: .* w is not supported"),
        (format_dates("yyyy yyyy", ""), "line 1: .* repeats a field"),
    ],
    ids=range(8),
)
def test_error_names_the_cause(write_file, text, message):
    with pytest.raises(InputError, match=message):
        load_dataset(write_file(text, "t.arff"))

import subprocess
import sys
import zipfile

import numpy as np
import pytest

from smoteopt_ray.data.folds import require_learnable
from smoteopt_ray.data.options import ReadOptions
from smoteopt_ray.data.readers.archives import is_partitioned, load_partitioned
from smoteopt_ray.data.readers.catalog import SUITES, load_bundled
from smoteopt_ray.data.readers.sources import load_dataset
from smoteopt_ray.errors import InputError

HEADER = (
    "@attribute id integer[1,99]\n@ATTRIBUTE sex {M, F}\n@attribute Class {positive, negative}\n"
)


def test_header_variants_and_missing_cells(write_file):
    rows = "1, M, negative \n<null>,?,positive\n5.0E1,F,negative\n"
    text = f"% note\n{HEADER}@input id, sex\n@data\n{rows}"
    dataset = load_dataset(write_file(text.replace("\n", "\r\n"), "set.dat"))
    np.testing.assert_array_equal(dataset.values, [[1, 0], [np.nan, np.nan], [50, 1]])
    assert dataset.schema.classes == ("negative", "positive")
    assert [feature.kind for feature in dataset.schema.features] == ["integer", "category"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{HEADER}@data\n1,M,negative\n1,M\n", "line 6: expected 3 values, found 2"),
        (f"{HEADER}@data\nabc,M,negative\n", "line 5: 'abc' in 'id' is not a finite number"),
        (f"{HEADER}@data\n1,X,negative\n", "line 5: 'X' is not among"),
        (f"{HEADER}@outputs klass\n@data\n", "line 4: no @attribute above declares 'klass'"),
        ("@attribute a complex\n", "line 1: the type of 'a'"),
        (HEADER, "no @data"),
        (f"{HEADER}@data\n", "has no rows"),
    ],
)
def test_syntax_error_names_line_and_cause(write_file, text, message):
    with pytest.raises(InputError, match=message):
        load_dataset(write_file(text, "set.dat"))


def test_arff_quotes_dates_and_sparse_rows(write_file):
    text = (
        "@relation 'r'\n@attribute 'a b' numeric\n@attribute c {'x, y',z}\n"
        "@attribute d date 'yyyy-MM-dd'\n@attribute k {0,1}\n@data\n"
        "1.5,z,1970-01-02,0 % remark\n2,'x, y',?,0\n{2 1970-01-03, 3 1}\n"
    )
    dataset = load_dataset(write_file(text, "set.arff"))
    np.testing.assert_array_equal(dataset.values, [[1.5, 1, 86400], [2, 0, np.nan], [0, 0, 172800]])
    assert dataset.schema.classes == (0, 1)


def test_every_bundled_set_is_binary_and_learnable():
    assert [len(set(names)) for names in SUITES.values()] == [7, 44, 66, 100]
    for name in SUITES["keel100"]:
        dataset = load_bundled(name)
        require_learnable(dataset)
        negative, positive = dataset.class_counts
        assert negative > positive


def test_positive_class_defaults_to_the_minority():
    assert load_dataset("keel:ecoli-0_vs_1").schema.classes == ("positive", "negative")
    dataset = load_dataset("keel:ecoli-0_vs_1", ReadOptions(positive="positive"))
    assert dataset.class_counts.tolist() == [77, 143]


def test_unknown_name_error_suggests_close_matches():
    with pytest.raises(InputError, match="nearest are 'yeast-2_vs_4'"):
        load_dataset("keel:yeast2vs4")


def test_bundled_sets_import_no_large_library():
    code = (
        "import sys; from smoteopt_ray.data import encoding;"
        "from smoteopt_ray.data.readers import archives, frames, sources;"
        "sources.load_dataset('keel:glass6');"
        "print({'pandas', 'sklearn', 'duckdb', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def write_archive(path, folds):
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("__MACOSX/._toy-3-1tra.dat", b"\0")
        for fold, splits in enumerate(folds, 1):
            for suffix, ids in zip(("tra", "tst"), splits, strict=True):
                rows = "".join(f"{n},M,{'positive' if n % 2 else 'negative'}\n" for n in ids)
                file.writestr(f"toy-3-{fold}{suffix}.dat", f"{HEADER}@data\n{rows}")
    return str(path)


def get_test_fold_ids(loaded):
    return [loaded.dataset.values[test, 0].tolist() for _, test in loaded.splits]


def test_partition_with_duplicate_rows_loads_from_zip_or_directory(tmp_path):
    folds = [([1, 4, 5, 6], [1, 2]), ([1, 2, 5, 6], [1, 4]), ([1, 2, 1, 4], [5, 6])]
    location = write_archive(tmp_path / "toy-3-fold.zip", folds)
    with zipfile.ZipFile(location) as file:
        file.extractall(tmp_path / "unpacked")
    assert not is_partitioned(str(tmp_path))
    for loaded in map(load_partitioned, (location, str(tmp_path / "unpacked"))):
        assert (loaded.dataset.name, loaded.notes) == ("toy", ())
        assert get_test_fold_ids(loaded) == [[1, 2], [1, 4], [5, 6]]


def test_leaking_folds_are_repaired_or_refused(tmp_path):
    folds = [([1, 2, 3, 4], [1, 2]), ([1, 2, 5, 6], [3, 4]), ([1, 2, 3, 4], [3, 6])]
    loaded = load_partitioned(write_archive(tmp_path / "a.zip", folds))
    assert get_test_fold_ids(loaded) == [[1, 2], [3, 4], [5, 6]]
    assert "leak" in loaded.notes[0]
    with pytest.raises(InputError, match="not a partition"):
        load_partitioned(write_archive(tmp_path / "b.zip", [([3, 4, 5, 6], [1, 2])] * 3))
    with pytest.raises(InputError, match=r"lacks toy-3-3tra\.dat"):
        load_partitioned(write_archive(tmp_path / "c.zip", folds[:2]))


def test_published_archives(keel_directory):
    repaired = load_partitioned(str(keel_directory / "high-ir-1/abalone9-18-5-fold.zip"))
    assert repaired.notes
    assert sorted(map(tuple, repaired.dataset.values)) == sorted(
        map(tuple, load_bundled("abalone9-18").values)
    )
    for name in ("multiclass/ecoli", "low-ir/new-thyroid2", "high-ir-3/zoo-3"):
        loaded = load_partitioned(str(keel_directory / f"{name}-5-fold.zip"))
        assert loaded.dataset.name == name.split("/")[1]
        assert (len(loaded.splits), loaded.notes) == (5, ())

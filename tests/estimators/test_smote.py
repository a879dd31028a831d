import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from smoteopt_ray import SMOTE, InputError
from smoteopt_ray.samplers.neighbors import find_nearest_neighbors


def test_each_parent_gets_N_rows_towards_its_standardised_neighbors(numeric_data):
    X, y = numeric_data[0][:280] * [1, 1000, 1, 0.001], numeric_data[1][:280]
    smote = SMOTE(N=3, k=2, random_state=0)
    new_X, new_y = smote.fit_resample(X, y)
    parents, neighbors = smote.parents_.T
    assert np.bincount(parents)[270:].tolist() == [3] * 10
    assert new_y.tolist() == [*y, *[1] * 30]
    interpolated = X[parents] + smote.gaps_[:, None] * (X[neighbors] - X[parents])
    np.testing.assert_allclose(new_X, np.vstack((X, interpolated)))
    index = NearestNeighbors(n_neighbors=2).fit(StandardScaler().fit_transform(X)[270:])
    assert (index.kneighbors()[1][parents - 270] == neighbors[:, None] - 270).any(axis=1).all()


def test_every_class_is_balanced_unless_it_has_one_row():
    y = np.repeat(list("abcde"), [100, 77, 30, 3, 1])
    smote = SMOTE(k=10, random_state=0)
    _, new_y = smote.fit_resample(np.random.default_rng(0).random((len(y), 2)), y)
    assert np.unique(new_y, return_counts=True)[1].tolist() == [100, 100, 100, 100, 1]
    assert smote.k_ == {"b": 10, "c": 10, "d": 2}
    assert (y[smote.parents_[:, 0]] == y[smote.parents_[:, 1]]).all()


def test_duplicate_rows_are_neighbors_of_each_other(numeric_data):
    X, y = numeric_data
    X[y == 1] = 7.0
    smote = SMOTE(random_state=0)
    assert (smote.fit_resample(X, y)[0][300:] == 7).all()
    assert (smote.parents_[:, 0] != smote.parents_[:, 1]).all()


def test_a_frame_keeps_its_columns_and_types(mixed_data):
    X, y = mixed_data
    smote = SMOTE(random_state=0)
    new_X, new_y = smote.fit_resample(X, y)
    pd.testing.assert_frame_equal(new_X[:300], X.reset_index(drop=True))
    assert new_y.index.equals(new_X.index)
    assert new_y.value_counts().tolist() == [270, 270]
    synthetic = new_X[300:].reset_index(drop=True)
    parents, neighbors = (X.iloc[rows].reset_index(drop=True) for rows in smote.parents_.T)
    pd.testing.assert_frame_equal(synthetic[["id", "remark"]], parents[["id", "remark"]])
    for name in ("flag", "code", "<script>"):
        assert (
            synthetic[name].tolist()
            == np.where(smote.gaps_ < 0.5, parents[name], neighbors[name]).tolist()
        )
    tolerances = {"size": 1e-9, "float32": 1e-5, "with_nan": 1e-9, "count": 0.5, "nullable": 0.5}
    for name, tolerance in {
        **tolerances,
        "day": pd.Timedelta("12h"),
        "timestamp": pd.Timedelta("1s"),
    }.items():
        interpolated = parents[name] + (neighbors[name] - parents[name]) * smote.gaps_
        assert (synthetic[name] - interpolated).abs().max() <= tolerance, name
    assert (synthetic["day"] == synthetic["day"].dt.normalize()).all()


def test_a_categorical_frame_gets_only_existing_combinations(mixed_data):
    X, y = mixed_data[0][["code", "<script>"]], mixed_data[1]
    new_X, _ = SMOTE(random_state=0).fit_resample(X, y)
    assert set(new_X.itertuples(index=False)) == set(X.itertuples(index=False))


@pytest.mark.parametrize(("dtype", "offset"), [(np.uint8, 0), (np.int8, -100), (np.int64, 2**60)])
def test_integers_are_rounded_and_lose_no_digit(numeric_data, dtype, offset):
    values = np.random.default_rng(0).integers(0, 200, (300, 3))
    smote = SMOTE(random_state=0)
    new_X, _ = smote.fit_resample((values + offset).astype(dtype), numeric_data[1])
    parents, neighbors = values[smote.parents_.T]
    assert new_X.dtype == dtype
    expected = np.rint(parents + smote.gaps_[:, None] * (neighbors - parents))
    np.testing.assert_array_equal(new_X[300:].astype(np.int64) - offset, expected)


def test_a_large_offset_changes_no_neighbor(numeric_data):
    X, y = np.round(numeric_data[0] * 64) / 64, numeric_data[1]
    expected, shifted = (SMOTE(random_state=0).fit(rows, y).parents_ for rows in (X, X + 1e12))
    np.testing.assert_array_equal(expected, shifted)


def test_a_wide_sparse_matrix_stays_sparse(numeric_data):
    X = sparse.random_array((300, 2_000_000), density=1e-5, rng=0, format="csr")
    new_X, _ = SMOTE(N=1, random_state=0).fit_resample(X, numeric_data[1])
    assert new_X.shape == (330, 2_000_000)
    assert X.nnz < new_X.nnz < 2 * X.nnz


def test_none_follows_numpys_global_generator(numeric_data):
    np.random.seed(3)
    first, second = SMOTE().fit(*numeric_data).gaps_, SMOTE().fit(*numeric_data).gaps_
    np.random.seed(3)
    assert SMOTE().fit(*numeric_data).gaps_.tolist() == first.tolist() != second.tolist()


@pytest.mark.parametrize("settings", [{"N": -1}, {"N": 1.5}, {"k": 0}, {"random_state": "a"}])
def test_invalid_parameters_are_named(numeric_data, settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        SMOTE(**settings).fit(*numeric_data)


def test_tree_search_matches_brute_force():
    rows = np.random.default_rng(0).normal(size=(3000, 2)).astype(np.float32)
    rows[:20] = rows[0]
    indices, squared_distances = find_nearest_neighbors(rows, 5)
    np.testing.assert_allclose(
        squared_distances, find_nearest_neighbors(rows, 6, rows)[1][:, 1:], atol=1e-5
    )
    np.testing.assert_allclose(
        squared_distances, ((rows[indices] - rows[:, None]) ** 2).sum(axis=2), atol=1e-5
    )
    assert (indices != np.arange(3000)[:, None]).all()


@pytest.mark.parametrize(
    "dtype", ["datetime64[s]", "date32[pyarrow]", "timestamp[us][pyarrow]", "timedelta64[ns]"]
)
def test_times_of_any_dtype_may_be_missing(numeric_data, dtype):
    spans = pd.to_timedelta(pd.Series(np.arange(300) % 40).where(np.arange(300) % 7 > 0), "D")
    times = spans if dtype.startswith("timedelta") else pd.Timestamp("2020-01-01") + spans
    X = pd.DataFrame({"x": numeric_data[0][:, 0], "when": times.astype(dtype)})
    synthetic = SMOTE(random_state=0).fit_resample(X, numeric_data[1])[0]["when"]
    assert synthetic.dtype == dtype
    assert synthetic[300:].dropna().between(X["when"].min(), X["when"].max()).all()
    assert 0 < synthetic[300:].isna().mean() < 0.3

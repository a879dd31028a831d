import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression

from smoteopt_ray import SMOTE, AdaRBFNNClassifier, InputError, MemeticSelector, SMOTESearchCV
from smoteopt_ray.data.readers.frames import create_dataset, read_feature_values
from smoteopt_ray.estimators.feature_table import FeatureTable

SMALL_BUDGET = {"particles": 2, "generations": 1, "random_state": 0}
CONVERTERS = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "pyarrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
}
parametrize_library = pytest.mark.parametrize("convert", CONVERTERS.values(), ids=list(CONVERTERS))
parametrize_classifier = pytest.mark.parametrize(
    "model",
    [
        AdaRBFNNClassifier(random_state=0),
        SMOTESearchCV(**SMALL_BUDGET),
        SMOTESearchCV(LogisticRegression(), **SMALL_BUDGET),
    ],
    ids=["adarbfnn", "search", "user_estimator"],
)


@parametrize_library
def test_every_library_gives_the_same_dataset(mixed_data, convert):
    X, y = mixed_data
    X = X.assign(code=X["code"].cat.rename_categories(["NA", "null", "EU"]))
    labels = convert(pd.DataFrame({"y": y, "group": np.arange(300) // 3}))
    dataset = create_dataset(convert(X), labels["y"], groups=labels["group"])
    expected = create_dataset(X, y.to_numpy(), groups=np.arange(300) // 3)
    assert dataset.compute_fingerprint() == expected.compute_fingerprint()
    reordered = convert(X[X.columns[::-1]])
    np.testing.assert_array_equal(read_feature_values(reordered, dataset.schema), expected.values)


@pytest.mark.parametrize(
    "categories", [["NA", "EU", "null"], ["NA", "1", "2"], ["None", "nan", "N/A"]]
)
@pytest.mark.parametrize(
    "build_frame",
    [
        lambda values: pd.DataFrame({"region": pd.Categorical(values)}),
        lambda values: pl.DataFrame({"region": values}, {"region": pl.Categorical}),
        lambda values: pl.DataFrame({"region": values}, {"region": pl.Enum(values[:3])}),
        lambda values: pa.table({"region": pa.array(values).dictionary_encode()}),
    ],
)
def test_declared_categories_are_values(build_frame, categories):
    X = build_frame([*categories, None] * 10)
    dataset = create_dataset(X, [0, 1] * 20)
    assert dataset.schema.features[0].categories == tuple(sorted(categories))
    assert np.isnan(dataset.values[:4, 0]).tolist() == [False, False, False, True]
    np.testing.assert_array_equal(read_feature_values(X, dataset.schema), dataset.values)


@parametrize_classifier
@parametrize_library
def test_columns_are_matched_by_name_across_libraries(numeric_data, model, convert):
    X, y = pd.DataFrame(numeric_data[0] * [1, 9, 0.1, 3], columns=list("abcd")), numeric_data[1]
    expected = model.fit(X, y).predict_proba(X)
    model.fit(convert(X), convert(pd.DataFrame({"y": y}))["y"])
    assert model.feature_names_in_.tolist() == list("abcd")
    for convert_other in (*CONVERTERS.values(), lambda frame: frame[list("abcd")].to_numpy()):
        reordered = convert_other(X[list("dcba")].assign(extra="text"))
        np.testing.assert_allclose(model.predict_proba(reordered), expected, atol=1e-6)


@parametrize_library
def test_a_user_estimator_receives_the_fitted_frame_type(numeric_data, convert):
    input_types = set()

    class SpyClassifier(LogisticRegression):
        def fit(self, X, y):
            input_types.add(type(X))
            return super().fit(X, y)

        def predict_proba(self, X):
            input_types.add(type(X))
            return super().predict_proba(X)

    X = pd.DataFrame(numeric_data[0], columns=list("abcd"))
    search = SMOTESearchCV(SpyClassifier(), **SMALL_BUDGET).fit(convert(X), numeric_data[1])
    for convert_other in CONVERTERS.values():
        search.predict(convert_other(X))
    assert input_types == {type(convert(X))}


@pytest.mark.parametrize("sampler", [SMOTE(random_state=0), MemeticSelector(**SMALL_BUDGET)])
@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_a_sampler_returns_the_input_type_and_dtypes(mixed_data, sampler, library):
    X, y = mixed_data
    X = X.assign(
        code=X["code"].cat.rename_categories(["NA", "b", "c"]),
        date=X["day"].dt.date,
        duration=X["day"] - X["day"].min(),
    )
    convert = CONVERTERS[library]
    input_X, input_y = convert(X), convert(y.astype("category").to_frame())["state"]
    new_X, new_y = sampler.fit_resample(input_X, input_y)
    assert (type(new_X), type(new_y), new_X.schema) == (
        type(input_X),
        type(input_y),
        input_X.schema,
    )
    expected_X, expected_y = sampler.fit_resample(X.astype({"date": "date32[pyarrow]"}), y)
    assert np.asarray(new_y).tolist() == expected_y.tolist()
    assert pa.table(new_X).to_pylist() == pa.table(convert(expected_X)).to_pylist()


def test_smote_keeps_polars_dtypes_and_nan(numeric_data):
    X = pl.DataFrame(
        {
            "x": np.where(np.arange(300) % 3, numeric_data[0][:, 0], np.nan),
            "level": pl.Series(["b", "NA"] * 150, dtype=pl.Enum(["b", "unused", "NA"])),
            "price": pl.Series(np.arange(300) % 7).cast(pl.Decimal(8, 2)),
            "wide": pl.Series(np.arange(300) % 7).cast(pl.Int128),
            "tags": [[1, 2]] * 300,
            "anything": pl.Series([object()] * 300, dtype=pl.Object),
        }
    )
    new_X, _ = SMOTE(random_state=0).fit_resample(X, numeric_data[1])
    assert new_X.schema == X.schema
    assert new_X[:300].drop("anything").equals(X.drop("anything"))
    assert new_X["x"].null_count() == 0 < new_X["x"][300:].is_nan().sum()


@parametrize_library
@pytest.mark.parametrize("zone", ["Europe/Berlin", "UTC"])
def test_midnight_is_kept_across_daylight_saving_changes(numeric_data, convert, zone):
    days = pd.date_range("2023-01-01", periods=730, tz=zone).tz_convert("Europe/Berlin")
    days = days[np.random.default_rng(0).integers(0, 730, 300)]
    X = pd.DataFrame({"x": numeric_data[0][:, 0], "day": days})
    new_X, _ = SMOTE(random_state=0).fit_resample(convert(X), numeric_data[1])
    new_days = pa.table(new_X).to_pandas()["day"].dt.tz_convert(zone)
    assert (new_days == new_days.dt.normalize()).all()
    assert not new_days.isin(days).all()


@parametrize_classifier
def test_other_or_repeated_names_are_refused(numeric_data, model):
    X = pd.DataFrame(numeric_data[0][:, :2], columns=["x0", "x1"])
    model.fit(X, numeric_data[1])
    for convert in CONVERTERS.values():
        with pytest.raises(InputError, match="needs: 'x0'"):
            model.predict(convert(X.set_axis(["x1", "region"], axis=1)))
    repeated = pa.table([X["x1"], X["x0"], X["x1"]], names=["x0", "x0", "x1"])
    for frame in (repeated, X[["x1", "x0", "x1"]].set_axis(repeated.column_names, axis=1)):
        with pytest.raises(InputError, match="'x0'"):
            model.predict(frame)


@parametrize_classifier
@parametrize_library
@pytest.mark.parametrize("fitted", [["age", "age "], ["age ", "age"], ["age "], ["age"]])
def test_names_that_differ_in_whitespace_are_distinct(numeric_data, model, convert, fitted):
    X = pd.DataFrame(numeric_data[0][:, :2] * [1, -5], columns=["age", "age "])
    X = X.astype(np.float32) if len(fitted) > 1 else X  # float32 bypasses the fast path
    expected = model.fit(convert(X[fitted]), numeric_data[1]).predict_proba(convert(X[fitted]))
    for order in (["age", "age "], ["age ", "age"]):
        np.testing.assert_array_equal(model.predict_proba(convert(X[order])), expected)


def test_unreadable_frames_and_null_labels_are_refused(numeric_data):
    X, y = pl.DataFrame(numeric_data[0]), numeric_data[1]
    with pytest.raises(InputError, match="lazy frame"):
        SMOTE().fit(X.lazy(), y)
    with pytest.raises(InputError, match=r"pyarrow\.table"):
        AdaRBFNNClassifier().fit(X.to_arrow().to_batches()[0], y)
    labels = ["a", "b", None] * 100
    for nullable in (pl.Series(labels), pa.chunked_array([labels]).dictionary_encode()):
        with pytest.raises(InputError, match="y has missing"):
            AdaRBFNNClassifier().fit(X, nullable)
        with pytest.raises(InputError, match="y has missing"):
            SMOTE().fit(X, nullable)
        with pytest.raises(InputError, match="groups has missing"):
            create_dataset(X, y, groups=nullable)


@parametrize_library
@pytest.mark.parametrize("dtype", [int, float])
def test_repeating_identifiers_are_exposed(numeric_data, convert, dtype):
    codes = np.arange(300) // 3
    X = convert(pd.DataFrame({"customer_id": codes.astype(dtype), "x": numeric_data[0][:, 0]}))
    for identifiers in (
        create_dataset(X, numeric_data[1]).identifiers,
        FeatureTable.from_input(X).identifiers,
    ):
        assert list(identifiers) == ["customer_id"]
        assert pd.factorize(identifiers["customer_id"])[0].tolist() == codes.tolist()

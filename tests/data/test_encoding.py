import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler

from smoteopt_ray.data.dataset import Feature, Schema
from smoteopt_ray.data.encoding import MAX_LEVELS, Encoder

NAN = np.nan


def make_schema(*kinds):
    return Schema(
        tuple(Feature(f"f{index}", kind) for index, kind in enumerate(kinds)), "y", (0, 1)
    )


def test_numbers_match_scikit_learn_across_chunks():
    rng = np.random.default_rng(0)
    values = rng.normal(5, 3, (100_000, 3))
    values[rng.random(values.shape) < 0.1] = NAN
    encoded = Encoder.fit(make_schema("number", "integer", "date"), values).transform(values)
    expected = SimpleImputer().fit_transform(StandardScaler().fit_transform(values))
    assert encoded.dtype == np.float32
    assert encoded.flags.c_contiguous
    np.testing.assert_allclose(encoded, expected, atol=1e-5)


def test_encoding_is_invariant_to_a_large_offset():
    shifted = np.random.default_rng(0).normal(size=(200, 1)) + 1e12
    with_offset, without_offset = (
        Encoder.fit(make_schema("number"), v).transform(v) for v in (shifted, shifted - 1e12)
    )
    np.testing.assert_array_equal(with_offset, without_offset)


def test_constant_and_empty_columns_encode_to_zero_and_outliers_are_clipped():
    train = np.array([[0.1, NAN, 1e-9], [0.1, NAN, 2e-9], [0.1, NAN, 3e-9]])
    encoded = Encoder.fit(make_schema(*["number"] * 3), train).transform(np.array([[7, 7, 1e300]]))
    assert encoded.tolist() == [[0, 0, 1e6]]


def test_indicators_come_last_and_round_trip_through_arrays():
    train = np.array([[2, 1, 0], [2, 1, 2], [0, 0, NAN]])
    fitted = Encoder.fit(make_schema("category", "boolean", "number"), train)
    assert all(array.dtype.kind in "fib" for array in fitted.to_arrays().values())
    encoder = Encoder.from_arrays(fitted.to_arrays())
    encoded = encoder.transform(np.array([[NAN, NAN, NAN], [1, 0, 2], [-1, 0, 0], [0, 0, 0]]))
    assert encoder.is_discrete.tolist() == [False, True, True, True]
    expected = [[0, 2**0.5, 1, 0], [1, 0, 0, 0], [-1, 0, 0, 0], [-1, 0, 0, 1]]
    np.testing.assert_allclose(encoded, expected, rtol=1e-6)


def test_indicator_count_is_capped_for_high_cardinality():
    values = np.append(np.arange(5000.0), 4999)[:, None]
    encoded = Encoder.fit(make_schema("category"), values).transform(values)
    assert encoded.shape == (5001, MAX_LEVELS)
    assert encoded[-1, 0] == 1

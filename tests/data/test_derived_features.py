import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from smoteopt_ray.data.derived_features import FeatureDeriver
from smoteopt_ray.data.readers.frames import create_dataset


def test_a_row_statistic_does_not_reveal_its_label():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"shop": pd.Categorical(rng.integers(600, size=4_000).astype(str))})
    dataset = create_dataset(frame, rng.random(4_000) < 0.2)
    deriver, derived = FeatureDeriver.fit_transform(dataset, seed=0)
    assert abs(roc_auc_score(dataset.y, derived.values[:, 1]) - 0.5) < 0.05
    assert roc_auc_score(dataset.y, deriver.transform(dataset.values)[:, 1]) > 0.7
    np.testing.assert_array_equal(deriver.transform(np.array([[-1.0]])), [[0, 0]])  # unseen


def test_calendar_fields_match_pandas():
    dates = pd.Series(pd.date_range("1965-01-01", periods=300, freq="2111h"))
    dates[5] = pd.NaT
    dataset = create_dataset(pd.DataFrame({"day": dates}), np.arange(300) % 4 == 0)
    values = FeatureDeriver.fit_transform(dataset, seed=0)[1].values
    expected = dates.dt.day_of_week, dates.dt.day - 1, dates.dt.month - 1, dates.dt.hour
    np.testing.assert_array_equal(values[:, 1:], np.column_stack(expected))


def test_a_level_frequency_does_not_depend_on_the_row_count():
    def derive_frequencies(repeat_count):
        shops = pd.Categorical(np.tile(np.arange(400) % 37, repeat_count).astype(str))
        dataset = create_dataset(pd.DataFrame({"shop": shops}), np.arange(len(shops)) % 5 == 0)
        return FeatureDeriver.fit_transform(dataset, seed=0)[1].values[:400, 0]

    np.testing.assert_allclose(derive_frequencies(3), derive_frequencies(4), atol=1e-3)

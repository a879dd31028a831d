import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def numeric_data():
    """300 rows of 4 floats; the last 30 are the minority class."""
    rng = np.random.default_rng(0)
    y = (np.arange(300) >= 270).astype(int)
    return rng.normal(size=(300, 4)) + 1.5 * y[:, None], y


@pytest.fixture
def mixed_data(numeric_data):
    """A DataFrame with a column of each type, a shuffled index and string labels."""
    X, y = numeric_data
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "id": np.arange(1000, 1300),
            "size": X[:, 0],
            "float32": X[:, 1].astype(np.float32),
            "with_nan": np.where(rng.random(300) < 0.2, np.nan, X[:, 2]),
            "count": rng.integers(0, 50, 300).astype(np.int16),
            "nullable": pd.array(
                np.where(rng.random(300) < 0.2, None, rng.integers(0, 50, 300)), "Int64"
            ),
            "flag": rng.random(300) < 0.5,
            "code": pd.Categorical(rng.choice([10, 20, 90], 300)),
            "<script>": rng.choice(["=1+1", "a_b & 5%"], 300),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 300), "D"),
            "timestamp": pd.to_datetime(rng.integers(0, 10**9, 300), unit="s", utc=True),
            "remark": [f"remark number {n}" for n in range(300)],
        },
    ).set_axis(rng.permutation(300))
    return frame, pd.Series(np.where(y, "ill", "positive"), frame.index, name="state")

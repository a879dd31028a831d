from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    row_count = 60
    return pd.DataFrame(
        {
            "customer_id": rng.permutation(row_count) * 7 + 1000,
            "amount": np.where(
                np.arange(row_count) == 4, np.nan, rng.normal(50, 40, row_count).round(2)
            ),
            "ratio": rng.uniform(1, 9, row_count).round(3),
            "age": rng.integers(18, 80, row_count),
            "region": rng.choice(["north", "south, far", "Zürich"], row_count),
            "member": rng.random(row_count) < 0.4,
            "joined": pd.Timestamp("2023-01-01")
            + pd.to_timedelta(rng.integers(0, 500, row_count), "D"),
            "churn": np.where(np.arange(row_count) % 6 == 0, "yes", "no"),
        }
    )


@pytest.fixture
def write_file(tmp_path):
    def write_content(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    return write_content


@pytest.fixture
def write_column(write_file):
    """Return a function that writes `cells` as the column `x` of a file with a label column."""

    def write_cells(cells, separator=",", header="x"):
        rows = [f'"{cell}"{separator}{"ab"[row % 3 == 0]}' for row, cell in enumerate(cells)]
        return write_file("\n".join([f"{header}{separator}label", *rows]))

    return write_cells


@pytest.fixture
def keel_directory():
    directory = Path(__file__).parents[3] / "shared" / "keel"
    if not directory.is_dir():
        pytest.skip("KEEL's archives are not in ../shared/keel")
    return directory

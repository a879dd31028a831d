import numpy as np
import pandas as pd
import pytest

from tests.commands import invoke_cli_json


def make_messy_table(row_count, seed=0):
    """`spend`, `plan` and `region` drive the label, in that order; the other columns are noise."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "spend": rng.normal(50, 10, row_count),
            "plan": rng.choice(["basic", "plus", "pro"], row_count),
            "region": rng.integers(0, 20, row_count),
            "calls": np.where(rng.random(row_count) < 0.1, np.nan, rng.poisson(3, row_count)),
            "paper": rng.choice(["no", "yes"], row_count),
            "joined": pd.Timestamp("2019-12-25")
            + pd.to_timedelta(rng.integers(0, 40_000, row_count), "h"),
        }
    )
    logits = (table.spend - 50) / 4 + 2.5 * (table.plan == "basic") - 2.5 * (table.region % 2) - 2.5
    is_positive = rng.random(row_count) < 1 / (1 + np.exp(-logits))
    return table.assign(
        region=[f"r{code}" for code in table.region], churn=np.where(is_positive, "yes", "no")
    )


@pytest.fixture(scope="session")
def make_table():
    return make_messy_table


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory):
    """A directory with `run`, a default search of two files, and the labelled `new.csv`."""
    directory, table = tmp_path_factory.mktemp("inference"), make_messy_table(1_600)
    table[:900].to_csv(directory / "a.csv", index=False)
    table[900:].iloc[:, ::-1].rename(columns=str.upper).to_parquet(directory / "b.parquet")
    make_messy_table(600, 1).to_csv(directory / "new.csv", index=False)
    result = invoke_cli_json(
        "search", "a.csv", "b.parquet", "--assess", "holdout", "--out", "run", cwd=directory
    )
    assert result["data"]["rows"] == 1_600
    return directory

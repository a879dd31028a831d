import itertools

import numpy as np
import pandas as pd
import pytest

from smoteopt_ray.data.options import ReadOptions
from smoteopt_ray.distributed.backends import open_backend
from smoteopt_ray.runs.request import Request
from smoteopt_ray.runs.run import Run
from smoteopt_ray.runs.settings import Settings
from smoteopt_ray.storage import Directory


@pytest.fixture
def execute_search(tmp_path):
    """Return a function that runs a search in this process, each time in a new directory."""
    run_indices = itertools.count()

    def execute_run(data, reading=None, test=None, **settings):
        path = tmp_path / f"run-{next(run_indices)}"
        if isinstance(data, pd.DataFrame):
            data.to_parquet(path.with_suffix(".parquet"), index=False)
            data = path.with_suffix(".parquet")
        request = Request(str(data), Settings(**settings), ReadOptions(**reading or {}), test)
        return Run.prepare(request).execute(
            Directory.from_location(path), lambda: open_backend("inline", None, 1)
        )

    return execute_run


@pytest.fixture
def make_customer_table():
    """Return a factory of mixed-type tables; `spend` and `plan` predict about 10% `churn`."""

    def create_table(rows=400, seed=0):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(
            {
                "spend": rng.normal(50, 10, rows).round(2),
                "calls": rng.poisson(3, rows),
                "plan": rng.choice(["basic", "plus", "pro"], rows),
                "paper_bill": rng.random(rows) < 0.3,
            }
        )
        risk = (table.spend - 50) / 10 + (table.plan == "basic") + 0.4 * rng.normal(size=rows)
        return table.assign(churn=np.where(risk > 1.85, "yes", "no"))

    return create_table

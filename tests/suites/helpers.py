"""Small tables, and suites run on them in this process."""

from contextlib import nullcontext

import numpy as np
import pandas as pd

from smoteopt_ray.distributed.threads import InlineBackend
from smoteopt_ray.runs.settings import Settings
from smoteopt_ray.storage import Directory
from smoteopt_ray.suites.runner import Session
from smoteopt_ray.suites.suite import SuiteRequest, make_seed_range

INLINE = Session(lambda: nullcontext(InlineBackend(2)))


def write_table(path, seed=0):
    y = np.arange(70) < 11
    X = np.random.default_rng(seed).normal(size=(70, 3)) + 1.5 * y[:, None]
    pd.DataFrame(X, columns=list("abc")).assign(label=np.where(y, "rare", "usual")).to_csv(
        path, index=False
    )
    return path


def read_results(directory):
    return pd.read_parquet(directory / "results.parquet")


def drop_timings(results):
    return results.drop(columns="cpu_seconds").reset_index(drop=True)


def run_suite(output_directory, sources, methods, seed_count=1, session=INLINE, **settings):
    sources = list(map(str, sources))
    request = SuiteRequest(
        Settings(**settings), sources, methods.split(","), make_seed_range(0, seed_count)
    )
    with request.execute(Directory.from_location(output_directory), session):
        return read_results(output_directory)

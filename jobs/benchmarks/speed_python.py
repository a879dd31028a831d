"""The Python interface against its peers, on the same rows and cores."""

import os
import time
import warnings
from functools import partial

import imblearn.over_sampling
import pandas as pd
from sklearn.metrics import cohen_kappa_score

from jobs.benchmarks.boosting_peers import PEERS
from jobs.benchmarks.tables import generate_categorical_table, generate_table
from jobs.benchmarks.timing import Comparison, time_calls
from smoteopt_ray import SMOTE, SMOTESearchCV

CORE_COUNT = os.cpu_count()
# The number of training rows, and a function of the total number of rows.
FIT_TABLES = {
    "500 x 10": (500, lambda rows: generate_table(rows, 10, 0.1)),
    "10,000 x 30": (10_000, lambda rows: generate_table(rows, 30, 0.02)),
    "categorical": (5_000, lambda rows: generate_categorical_table(rows, 200)),
    "500 x 500": (500, lambda rows: generate_table(rows, 500, 0.1)),
    "tall": (284_807, lambda rows: generate_table(rows, 30, 0.0017)),
}


def _create_search():
    return SMOTESearchCV(n_jobs=CORE_COUNT, random_state=0)


def compare_fits(scratch_directory):
    """Yield the fit time of `SMOTESearchCV` and of the bagged boosters, with fresh-row Kappa."""
    _create_search().fit(*generate_table(100, 4, 0.2))  # loads the libraries and kernels
    for name, (count, generate) in FIT_TABLES.items():
        X, y = generate(count + max(count, 20_000))
        X = pd.DataFrame(X).rename(columns=str)

        def measure(model, X=X, y=y, count=count):
            started = time.perf_counter()
            model.fit(X[:count], y[:count])
            seconds = time.perf_counter() - started
            return seconds, cohen_kappa_score(y[count:], model.predict(X[count:]))

        seconds, kappa = measure(_create_search())
        for peer in ("CatBoost", "LightGBM"):
            peer_seconds, peer_kappa = measure(PEERS[peer.lower()](0, CORE_COUNT))
            remark = f"Kappa {kappa:.3f} and {peer_kappa:.3f}"
            yield Comparison(name, seconds, f"bagged {peer}", peer_seconds, remark)


def compare_smote(scratch_directory):
    """Yield the time of `SMOTE` and of imbalanced-learn's, to balance 5% positives."""
    for shape in ((1_000, 20), (30_000, 20), (1_000_000, 4), (500, 2_000)):
        X, y = generate_table(*shape, 0.05)
        seconds, peer_seconds = (
            time_calls(lambda s=sampler, X=X, y=y: len(s.fit_resample(X, y)[1]))[0]
            for sampler in (SMOTE(random_state=0), imblearn.over_sampling.SMOTE(random_state=0))
        )
        yield Comparison("{:,} x {:,}".format(*shape), seconds, "imbalanced-learn", peer_seconds)


def compare_predictions(scratch_directory):
    """Yield the prediction times of the default model and of bagged LightGBM."""
    X, y = generate_table(1_010_000, 30, 0.05)
    warnings.filterwarnings("ignore", "X does not have valid feature names")
    models = (
        _create_search().fit(X[:10_000], y[:10_000]),
        PEERS["lightgbm"](0, CORE_COUNT).fit(pd.DataFrame(X[:10_000]), y[:10_000]),
    )
    for task, rows in (("a million rows", X[10_000:]), ("one row", X[-1:])):
        seconds, peer_seconds = (time_calls(partial(m.predict, rows), 0.5)[0] for m in models)
        yield Comparison(task, seconds, "bagged LightGBM", peer_seconds)

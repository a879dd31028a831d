"""Whether `threshold --min-precision 0.8` holds on fresh rows, and its intervals cover.

python -m jobs.benchmarks.operating_points [RUNS]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from jobs.benchmarks.tables import generate_table
from jobs.benchmarks.timing import print_table
from smoteopt_ray import InputError, SMOTESearchCV

BOUND, FRESH_ROWS = 0.8, 100_000
SHAPES = ((600, 0.1), (1_400, 0.08), (3_000, 0.05))  # rows and prevalence


def check_point(row_count, prevalence, seed):
    """Return the fresh precision and the coverage for `row_count`, `prevalence` and `seed`."""
    warnings.simplefilter("ignore")
    X, y = generate_table(row_count + FRESH_ROWS, 9, prevalence, seed)
    search = SMOTESearchCV(assess="auto", random_state=seed).fit(X[:row_count], y[:row_count])
    try:
        point = search.choose_threshold(min_precision=BOUND, apply=True)
    except InputError:
        return {"rows": row_count, "refused": 1}
    flagged, y_true = search.predict(X[row_count:]) == 1, y[row_count:]
    hits = y_true[flagged].sum()
    truth = {
        "precision": hits / max(flagged.sum(), 1),
        "recall": hits / y_true.sum(),
        "flagged_fraction": flagged.mean(),
    }
    covered = {
        f"{name} covered": float(low <= truth[name] <= high)
        for name, (low, high) in point["intervals"].items()
    }
    return {"rows": row_count, "refused": 0, "fresh precision": truth["precision"], **covered}


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 20)
    calls = (
        delayed(check_point)(*shape, 100 * index + seed)
        for index, shape in enumerate(SHAPES)
        for seed in seeds
    )
    results = pd.DataFrame(Parallel(-1)(calls)).set_index("rows")
    means = pd.concat([results.groupby("rows").mean(), results.mean().to_frame("all").T])
    print_table(["rows", *means], means.map(lambda value: np.round(value, 3)).itertuples())

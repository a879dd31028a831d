"""How often does the verdict's 95% interval hold the saved model's true Kappa?

python -m jobs.benchmarks.verdicts [RUNS]

Each run is a default search of a new generated table. True Kappa is measured on 200,000 new rows.
"""

import sys
import tempfile

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.metrics import cohen_kappa_score

from jobs.benchmarks.timing import print_table
from smoteopt_ray.distributed.backends import open_backend
from smoteopt_ray.persistence.model_file import load_model
from smoteopt_ray.runs.request import Request, Settings
from smoteopt_ray.runs.run import Run
from smoteopt_ray.storage import Directory

FIRST_SEED = 1_000  # the intervals' width was chosen on lower seeds
CASES = ((10, 200), (50, 500), (500, 2_000))  # minority rows, all rows


def generate_table(minority_count, row_count, separation, rng):
    """Return `row_count` rows drawn by `rng`, with `minority_count` shifted by `separation`."""
    y = (np.arange(row_count) < minority_count).astype(int)
    X = rng.normal(size=(row_count, 5))
    X[:minority_count, :2] += separation / 2**0.5
    return X, y


def check_coverage(minority_count, row_count, seed):
    """Search a table of `row_count` rows, `minority_count` of them positive, drawn with `seed`.

    Returns whether the interval contains the true Kappa, whether that is above it, and its width.
    """
    rng = np.random.default_rng([minority_count, seed])
    separation = rng.uniform(1, 4)  # from hard to easy
    X, y = generate_table(minority_count, row_count, separation, rng)
    with tempfile.TemporaryDirectory() as directory:
        pd.DataFrame(X).add_prefix("x").assign(label=y).to_parquet(f"{directory}/table.parquet")
        run, output_directory = (
            Run.prepare(Request(f"{directory}/table.parquet", Settings())),
            Directory(f"{directory}/r"),
        )
        result = run.execute(output_directory, lambda: open_backend("inline", workers=1))
        X, y = generate_table(200_000 * minority_count // row_count, 200_000, separation, rng)
        true_kappa = cohen_kappa_score(y, load_model(output_directory).predict(X)[0])
    low, high = result["assessment"]["intervals"]["kappa"]
    return low <= true_kappa <= high, true_kappa > high, high - low


if __name__ == "__main__":
    run_count, table = int(sys.argv[1]) if sys.argv[1:] else 100, []
    for case in CASES:
        results = Parallel(-1)(
            delayed(check_coverage)(*case, FIRST_SEED + seed) for seed in range(run_count)
        )
        coverage, fraction_above, width = np.mean(results, axis=0)
        table.append([*case, f"{coverage:.0%}", f"{fraction_above:.0%}", f"{width:.2f}"])
    print_table(
        ("minority", "rows", f"covered, of {run_count}", "truth above", "mean width"), table
    )

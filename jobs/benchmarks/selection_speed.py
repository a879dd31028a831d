"""What a flip costs beside refitting scikit-learn's 1-NN, and what one large `select` costs.

Run: python -m jobs.benchmarks.selection_speed [--rows 100000] [--columns 20] [--only flips|select]

Flips and refits run on one core, with the same kept rows and validation points. Each flip is
applied, not only scored. `select` is the whole command with its defaults, on Ray; its memory is
the summed proportional set size of all its processes, which needs Linux.
"""

import argparse
import json
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

from jobs.benchmarks.timing import run_process
from smoteopt_ray.data.dataset import Dataset
from smoteopt_ray.data.readers.catalog import load_bundled
from smoteopt_ray.distributed.threads import InlineBackend
from smoteopt_ray.metrics.registry import METRICS
from smoteopt_ray.search.loop import run_search
from smoteopt_ray.search.workers import LocalReference
from smoteopt_ray.seeds import create_rng
from smoteopt_ray.selection.problem import InstanceSelectionProblem
from tests.commands import COMMAND
from tests.support.ray_isolation import isolate_ray

FLIP_COUNT, REPEAT_COUNT = 5000, 9
ALGORITHMS = ("auto", "brute")  # scikit-learn's default, and its fastest with few rows
MIN_AGREEMENT = 0.995  # equally distant rows may be tie-broken differently


def compare_flips(dataset: Dataset) -> None:
    """Print the time of a flip and of a 1-NN refit on `dataset`."""
    selection = InstanceSelectionProblem(LocalReference(dataset), None, 0, METRICS["g_mean"])
    optimizer = selection.create_optimizer()
    [(_, history)] = InlineBackend(1).run(
        [lambda workers: run_search(optimizer, selection, workers, 0)]
    )
    rng = create_rng(0, "flips")
    masks = {
        "selected": np.isin(np.arange(len(dataset)), selection.get_selected_rows(history)),
        "half": rng.random(len(dataset)) < 0.5,
    }
    for label, mask in masks.items():
        rows = rng.integers(len(dataset), size=FLIP_COUNT // 2).repeat(2)  # each flip is undone
        flip, refits = _time_flip_and_refits(selection, mask, rows)
        print(f"{dataset.name}, {label} ({mask.sum()} rows kept): flip {flip * 1e6:.2f} us")
        for algorithm, refit in refits.items():
            print(f"  refit and predict, {algorithm}: {refit * 1e3:.1f} ms, {refit / flip:,.0f}x")


def _measure_cpu_seconds(function: Callable[[], object]) -> float:
    return min(timeit.repeat(function, timer=time.process_time, number=1, repeat=REPEAT_COUNT))


def _time_flip_and_refits(
    selection: InstanceSelectionProblem, mask: np.ndarray, rows: np.ndarray
) -> tuple[float, dict[str, float]]:
    fitness, problem = selection.fitness, selection.fitness.problem
    state, _ = fitness.create_state(mask)

    def refit(algorithm: str) -> np.ndarray:
        model = KNeighborsClassifier(1, algorithm=algorithm)
        return model.fit(problem.X[state.mask], problem.y[state.mask]).predict(problem.points)

    flip = _measure_cpu_seconds(lambda: fitness.flip_rows(state, rows))
    # Only the package excludes a point's source row, so compare where that row is not selected.
    is_comparable = ~state.mask[problem.point_groups]
    agreement = np.mean((refit("auto") == problem.y[state.nearest])[is_comparable])
    if agreement < MIN_AGREEMENT:
        sys.exit(f"The two sides agree on only {agreement:.1%} of the validation points.")
    return flip / len(rows), {
        name: _measure_cpu_seconds(partial(refit, name)) for name in ALGORITHMS
    }


def measure_select(row_count: int, column_count: int, scratch_directory: Path) -> None:
    """Time `select` on `row_count` x `column_count` generated values in `scratch_directory`."""
    X, y = make_classification(
        row_count,
        column_count,
        n_informative=max(2, column_count // 2),
        weights=[0.95],
        random_state=0,
    )
    pd.DataFrame(X).add_prefix("x").assign(label=y).to_csv(
        scratch_directory / "table.csv", index=False
    )
    command = [
        *COMMAND,
        "select",
        scratch_directory / "table.csv",
        "--out",
        scratch_directory / "run",
    ]
    seconds, peak_bytes, *_ = run_process(command, measure_memory=True)
    result = json.loads((scratch_directory / "run" / "result.json").read_text())
    print(
        f"select, {row_count:,} x {column_count}, {result['environment']['workers']} workers: "
        f"{seconds:.0f} s, peak memory {peak_bytes / 1e6:,.0f} MB, "
        f"kept {result['selection']['kept']}\n{result['verdict']}"
    )


def main() -> None:
    """Run the measurements named on the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--columns", type=int, default=20)
    parser.add_argument("--only", choices=("flips", "select"))
    options = parser.parse_args()
    if options.only != "select":
        with threadpool_limits(1):
            for name in ("glass2", "yeast4", "page-blocks0"):
                compare_flips(load_bundled(name))
    if options.only != "flips":
        with tempfile.TemporaryDirectory() as scratch_directory:
            isolate_ray(Path(scratch_directory))
            measure_select(options.rows, options.columns, Path(scratch_directory))


if __name__ == "__main__":
    main()

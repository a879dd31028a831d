"""Held-out quality and CPU time beside the peers', on KEEL's 100 official partitions.

python -m jobs.benchmarks.quality OUT DIRECTORY... [--presets auto] [--seeds 3] [--peer-seeds 1]

The directories hold the -5-fold.zip archives of KEEL's 100 two-class sets, and no others. It needs
the `peers` extra. Each study is a suite under OUT, so repeating the command resumes it.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from jobs.benchmarks.timing import print_table, reset_blas_environment
from smoteopt_ray.data.readers.catalog import SUITES
from smoteopt_ray.suites.comparison import summarise
from tests.commands import COMMAND
from tests.support.ray_isolation import isolate_ray

DEFAULT_PEERS = "smote-forest,optuna-svc,smote-lightgbm"
FACTORY_PEERS = ("optuna-svc", "smote-lightgbm", "optuna-lightgbm", "tuned-lightgbm")
COLUMNS = {"kappa": "Kappa", "g_mean": "G-mean", "roc_auc": "ROC AUC", "cpu_seconds": "CPU s"}


def _format_method(name):
    factory = f"jobs.benchmarks.peers:create_{name.replace('-', '_')}"
    return f"{name}={factory}" if name in FACTORY_PEERS else name


def run_suite(output_directory, sources, methods, seed_count, *options):
    """Run `methods` on `sources` into `output_directory`, and return the results."""
    names = ",".join(map(_format_method, methods.split(",")))
    options = "--methods", names, "--seeds", str(seed_count), "--out", output_directory, *options
    subprocess.run([*COMMAND, "suite", *sources, *options], check=True, stdout=sys.stderr)
    results = pd.read_parquet(output_directory / "results.parquet")
    if failure_count := results.error.notna().sum():
        sys.exit(f"{failure_count} cells failed in {output_directory}.")
    return results


def print_means(results):
    """Print the means of `results` over all data sets, and Kappa's on `keel44` and the others."""
    dataset_means = results.groupby(["method", "dataset"])[list(COLUMNS)].mean()
    means = dataset_means.groupby("method").mean().rename(columns=COLUMNS)
    kappas = dataset_means.kappa.unstack("method")
    is_keel44 = kappas.index.isin(SUITES["keel44"])
    means.insert(1, "keel44", kappas[is_keel44].mean())
    means.insert(2, "other 56", kappas[~is_keel44].mean())
    means = means.sort_values("Kappa", ascending=False)
    print_table(["method", *means], means.map("{:.4f}".format).itertuples())


def print_pairs(results):
    """Print the paired comparisons of Kappa in `results`, on the seeds that every method has."""
    shared = results[results.seed <= results.groupby("method").seed.max().min()]
    pairs = summarise(shared, "kappa")["pairs"]
    cells = [[f"{v:.2g}" if isinstance(v, float) else v for v in pair.values()] for pair in pairs]
    print_table(pairs[0], cells)


def main(arguments):
    """Run the studies that the command-line `arguments` describe."""
    output_directory, sources = arguments.out.absolute(), arguments.directories
    archives = [path for directory in sources for path in directory.glob("*-5-fold.zip")]
    if {path.name.removesuffix("-5-fold.zip") for path in archives} != set(SUITES["keel100"]):
        sys.exit(f"The directories hold {len(archives)} archives, not the 100 of keel100.")
    presets = run_suite(output_directory / "presets", sources, arguments.presets, arguments.seeds)
    peers = run_suite(output_directory / "peers", sources, arguments.peers, arguments.peer_seeds)
    options = "auto", arguments.seeds, "--metric", "g_mean"
    g_mean = run_suite(output_directory / "g_mean", sources, *options)
    results = pd.concat([presets, peers], ignore_index=True)
    results.to_parquet(output_directory / "results.parquet")
    print_means(pd.concat([results, g_mean.assign(method="auto, --metric g_mean")]))
    print_pairs(results)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("directories", type=Path, nargs="+")
    parser.add_argument("--presets", default="auto")
    parser.add_argument("--peers", default=DEFAULT_PEERS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--peer-seeds", type=int, default=1)
    reset_blas_environment()
    with tempfile.TemporaryDirectory() as home_directory:
        isolate_ray(Path(home_directory))
        main(parser.parse_args())

"""Held-out quality and CPU time beside boosted trees, on any directory of two-class tables.

python -m jobs.benchmarks.real_tables OUT DIRECTORY [--methods auto,catboost,lightgbm] [--seeds 3]

Each .parquet or .csv table has a column `target`, which is 1 for the rarer class. Every method gets
the same three stratified folds for each seed, and one core. A method is a peer, a preset, or
PRESET@BUDGET. It needs the `peers` extra. Finished cells are kept under OUT, so repeating the
command resumes it.

The peer `autogluon` needs pandas 2. First run the command with that method alone, in an environment
that has `autogluon.tabular[lightgbm,catboost,xgboost]`, and then with all methods in this one.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed
from sklearn import metrics
from sklearn.model_selection import StratifiedKFold

from jobs.benchmarks.boosting_peers import PEERS, convert_for_peers
from jobs.benchmarks.timing import print_table, reset_blas_environment

COLUMNS = ["kappa", "pr_auc", "roc_auc", "log_loss", "cpu_seconds"]
_loaded_methods = set()


def _create_model(method, seed):
    if method in PEERS:
        return PEERS[method](seed)
    from smoteopt_ray import DriftWarning, SMOTESearchCV
    from smoteopt_ray.distributed.warm import list_kernels

    warnings.simplefilter("ignore", DriftWarning)
    for kernel in list_kernels() if method not in _loaded_methods else ():
        kernel.load()
    preset, _, budget = method.partition("@")
    options = {"budget": budget or 1, "random_state": seed, "backend": "inline", "n_jobs": 1}
    return SMOTESearchCV(preset=preset, **options)


def score_method(path, method, seed, output_file):
    """Write the mean scores of `method` on the table at `path`, for `seed`, to `output_file`."""
    X = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
    y = X.pop("target").to_numpy()
    X, rows = convert_for_peers(X) if method in PEERS else X, []
    if method not in _loaded_methods:  # imports and kernel loading are timed for no method
        sample = pd.Series(y).groupby(y).head(40).index
        _create_model(method, seed).fit(X.iloc[sample], y[sample])
        _loaded_methods.add(method)
    for train, test in StratifiedKFold(3, shuffle=True, random_state=seed).split(X, y):
        X_train, X_test, start = X.iloc[train], X.iloc[test], time.process_time()
        model = _create_model(method, seed).fit(X_train, y[train])
        seconds, probabilities = time.process_time() - start, model.predict_proba(X_test)[:, 1]
        functions = metrics.average_precision_score, metrics.roc_auc_score, metrics.log_loss
        kappa = metrics.cohen_kappa_score(y[test], model.predict(X_test))
        rows.append([kappa, *(function(y[test], probabilities) for function in functions), seconds])
    means = pd.DataFrame(rows, columns=COLUMNS).mean().to_dict()
    output_file.write_text(json.dumps({"table": path.stem, "method": method, **means}))


def main(output_directory, directory, methods, seed_count):
    """Score `methods` with `seed_count` seeds on the tables of `directory`, and print the means."""
    output_directory.mkdir(parents=True, exist_ok=True)
    paths = [path for path in directory.iterdir() if path.suffix in (".parquet", ".csv")]
    paths = [
        path
        for path in paths
        if path.suffix == ".parquet" or "target" in pd.read_csv(path, nrows=0)
    ]
    cells = [
        (path, method, seed, output_directory / f"{path.stem}.{method}.{seed}.json")
        for seed in range(seed_count)
        for path in sorted(paths, key=lambda path: -path.stat().st_size)
        for method in methods
    ]
    Parallel(-1, batch_size=1)(
        delayed(score_method)(*cell) for cell in cells if not cell[-1].exists()
    )
    results = pd.DataFrame([json.loads(cell[-1].read_text()) for cell in cells])
    table_means = results.groupby(["table", "method"])[COLUMNS].mean()
    means = table_means.groupby("method").mean().loc[methods]
    print_table(["method", *COLUMNS], means.map("{:.4f}".format).itertuples())
    pr_auc = table_means.pr_auc.unstack()[methods]
    print_table(["PR AUC", *methods], pr_auc.map("{:.3f}".format).itertuples())
    if len(methods) > 1:
        _print_tests(table_means, methods)


def _print_tests(table_means, methods):
    """Print Wilcoxon-Holm tests over all pairs of `methods`, for each metric in `table_means`."""
    from smoteopt_ray.suites.statistics import compare_pairs

    keys = "first", "second", "wins", "losses", "p_holm", "ahead"
    for metric, sign in (("kappa", 1), ("pr_auc", 1), ("log_loss", -1)):
        pairs = compare_pairs(sign * table_means[metric].unstack()[methods])
        print_table([metric, *keys[1:]], ([pair[key] for key in keys] for pair in pairs))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--methods", default="auto,catboost,lightgbm")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    reset_blas_environment()
    main(arguments.out, arguments.directory, arguments.methods.split(","), arguments.seeds)

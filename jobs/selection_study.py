"""The memetic paper's three comparisons, each by G-mean and AUC with rank tests.

Run: python -m jobs.selection_study --out DIR|URI [SOURCE...] [options of `smoteopt suite`]

The settings are in selection.toml. Repeating the command continues it. Each comparison's report is
DIR/COMPARISON/METRIC/report.html, and its first method is the control of Holm's test.
"""

import argparse
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd

from smoteopt_ray.persistence.run_directory import read_manifest
from smoteopt_ray.report.suite import write_suite_report
from smoteopt_ray.selection.problem import LOCAL_SEARCHES
from smoteopt_ray.storage import Directory
from smoteopt_ray.suites.records import RESULTS_FILE
from smoteopt_ray.suites.suite import collect_suite_notes

CONFIG_PATH = Path(__file__).with_name("selection.toml")
BASELINES = ("rus", "ncl", "oss", "ros", "smote", "smote-tl", "smote-enn", "smote-pso")
CLASSIFIERS = ("1nn", "tree", "svm", "mlp")
METRICS = ("g_mean", "roc_auc", "balanced_accuracy")  # the last is often called AUC too


def run_suite(directory: Directory, arguments: list[str]) -> pd.DataFrame:
    """Run `smoteopt suite` with `arguments` into `directory`, and return its results."""
    command = [sys.executable, "-m", "smoteopt_ray", "suite", "--config", str(CONFIG_PATH)]
    if status := subprocess.call([*command, *arguments, "--out", str(directory)]):
        sys.exit(status)
    if not directory.exists(RESULTS_FILE):
        sys.exit(f"No cell of {directory} has finished. Repeat the command.")
    return directory.read_table(RESULTS_FILE).to_pandas()


def main() -> None:
    """Run one suite per classifier, and write each comparison's reports."""
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--out", required=True)
    options, suite_arguments = parser.parse_known_args()
    output_directory, results = Directory.from_location(options.out), {}
    for name in CLASSIFIERS:
        methods = [] if name == "1nn" else ["--methods", ",".join(["memetic", *BASELINES])]
        results[name] = run_suite(
            output_directory / "suites" / name, [*suite_arguments, "--classifier", name, *methods]
        )

    def get_results(method: str, classifier: str = "1nn") -> pd.DataFrame:
        return results[classifier][results[classifier].method == method]

    # `memetic` is the default local search: choosing this run's winner would bias its score.
    comparisons = {
        "local-searches": [get_results(name) for name in LOCAL_SEARCHES if name != "none"],
        "baselines": [get_results(name) for name in ("memetic", *BASELINES)],
        "classifiers": [get_results("memetic", name).assign(method=name) for name in CLASSIFIERS],
    }
    manifest = read_manifest(output_directory / "suites" / "1nn")
    for name, method_results in comparisons.items():
        for metric in METRICS:
            summary = write_suite_report(
                output_directory / name / metric,
                pd.concat(method_results, ignore_index=True),
                metric=metric,
                command=shlex.join(["python", "-m", "jobs.selection_study", *sys.argv[1:]]),
                notes=collect_suite_notes(manifest),
                planned_cells=len(method_results) * manifest["cells"] // len(manifest["methods"]),
            )
            (output_directory / name / metric).write_json("result.json", summary)
            print(f"{name}: {summary['verdict']}")


if __name__ == "__main__":
    main()

"""Every speed figure beside its peer's. It needs the `peers` extra and an idle Linux machine.

python -m jobs.benchmarks.speed [SECTION...]
"""

import sys
import tempfile
from pathlib import Path

from jobs.benchmarks import (
    evaluation,
    speed_commands,
    speed_explanations,
    speed_growth,
    speed_overhead,
    speed_own_estimator,
    speed_python,
)
from jobs.benchmarks.timing import reset_blas_environment, run_process
from tests.support.ray_isolation import isolate_ray

# Each function takes a scratch directory, and yields `Comparison` rows.
SECTIONS = {
    "search": ("Searching from the command line", speed_commands.compare_searches),
    "limits": ("Time limits", speed_commands.measure_time_limits),
    "fit": ("Fitting in Python", speed_python.compare_fits),
    "estimator": ("Tuning your own estimator", speed_own_estimator.compare_searches),
    "overhead": ("Overhead for each evaluation", speed_overhead.compare_overhead),
    "smote": ("SMOTE", speed_python.compare_smote),
    "predict": ("Predicting", speed_python.compare_predictions),
    "explain": ("Explaining", speed_explanations.compare_explanations),
    "importances": ("Importances", speed_explanations.measure_importance_cost),
    "growth": ("Large inputs", speed_growth.measure_growth),
    "long": ("Long runs", speed_growth.measure_long_runs),
    "compilation": ("The first run on a machine", speed_commands.measure_compilation),
    "evaluation": ("One `paper` evaluation", evaluation.compare_evaluators),
}

if __name__ == "__main__":
    reset_blas_environment()
    if unknown := set(sys.argv[1:]) - set(SECTIONS):
        sys.exit(f"No section {unknown.pop()}. Choose from: {', '.join(SECTIONS)}.")
    with tempfile.TemporaryDirectory() as scratch_directory:
        isolate_ray(Path(scratch_directory))
        run_process([sys.executable, "-m", "smoteopt_ray.distributed.warm"])
        print("| task | our time | peer | ratio | notes |\n|" + " --- |" * 5)
        for heading, measure in map(SECTIONS.get, sys.argv[1:] or SECTIONS):
            print(f"| **{heading}** | | | | |", flush=True)
            for row in measure(Path(scratch_directory)):
                print(f"| {' | '.join(row.format_cells())} |", flush=True)

"""BQIGSA against random masks and binary PSO on Max-ones, Royal Road and knapsack.

python -m jobs.benchmarks.binary_optimizers [--seeds 10]

All three use the package's search loop with the same particles and generations. Scores are
fractions of the known optimum.
"""

import argparse
import math

from tests.support.binary_problems import PROBLEMS, compare_optimizers


def main() -> None:
    """Print the mean and standard error of each optimizer on each problem."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--particles", type=int, default=20)
    parser.add_argument("--generations", type=int, default=200)
    options = parser.parse_args()
    print(f"{'problem':12}{'optimizer':20}mean    standard error")
    for name in PROBLEMS:
        results = compare_optimizers(name, options.particles, options.generations, options.seeds)
        for label, scores in results.items():
            error = scores.std(ddof=1) / math.sqrt(len(scores))
            print(f"{name:12}{label:20}{scores.mean():.4f}  {error:.4f}")


if __name__ == "__main__":
    main()

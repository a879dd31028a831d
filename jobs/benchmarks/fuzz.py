"""Do the parsers read well-formed input correctly, and raise only InputError on any other?

python -m jobs.benchmarks.fuzz [--seconds 600] [--seed 1] [TARGET ...]

Each target runs in its own process until the time is over or an example fails.
"""

import argparse
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from jobs.benchmarks.timing import print_table
from tests.support.parser_properties import PROPERTIES, run_property

EXAMPLES_PER_SEED = 500


def fuzz_target(target: str, seconds: float, seed: int) -> tuple[str, int, int, str]:
    """Fuzz `target` for at least `seconds`, with seeds from `seed`; return its row of results."""
    start, example_count, status = time.monotonic(), 0, "passed"
    while status == "passed" and time.monotonic() - start < seconds:
        try:
            example_count += run_property(target, EXAMPLES_PER_SEED, seed)
        except Exception:
            traceback.print_exc()
            status = f"failed with --seed {seed}"
        seed += 1
    return target, example_count, round(time.monotonic() - start), status


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", choices=PROPERTIES)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    targets = arguments.targets or list(PROPERTIES)
    run_target = partial(fuzz_target, seconds=arguments.seconds, seed=arguments.seed)
    with ProcessPoolExecutor(len(targets)) as pool:
        rows = list(pool.map(run_target, targets))
    print_table(("target", "examples", "seconds", "result"), rows)
    sys.exit(any(row[-1] != "passed" for row in rows))


if __name__ == "__main__":
    main()

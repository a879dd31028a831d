"""Each optimizer's median minimum over 20 seeds on standard functions, whose optimum is 0.

python -m jobs.benchmarks.standard_functions
"""

import numpy as np

from jobs.benchmarks.timing import print_table
from tests.support.standard_functions import FUNCTIONS, find_minimum

if __name__ == "__main__":
    optimizers = ("sapso", "pso", "random", "grid")
    rows = []
    for name in FUNCTIONS:
        minima = [
            [find_minimum(name, optimizer, seed) for seed in range(20)] for optimizer in optimizers
        ]
        rows.append([name, *(f"{median:.2g}" for median in np.median(minima, axis=1))])
    print_table(("function", *optimizers), rows)

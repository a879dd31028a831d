"""The tables that speed is measured on. None was used to tune a kernel."""

import numpy as np
import pandas as pd

from smoteopt_ray.data.readers.catalog import load_bundled
from smoteopt_ray.data.readers.frames import create_dataset


def generate_table(row_count, feature_count, prevalence, seed=0):
    """Return X and y with `row_count` rows and `feature_count` columns, drawn with `seed`.

    A fraction `prevalence` of the rows is positive. These form three overlapping clusters, which
    differ in at most a third of the columns.
    """
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, feature_count))
    y = (rng.permutation(row_count) < round(row_count * prevalence)).astype(int)
    informative_count = min(10, max(2, feature_count // 3))
    cluster_centers = rng.normal(size=(3, informative_count))
    cluster_centers *= (4.5 if prevalence < 0.01 else 3) / np.linalg.norm(
        cluster_centers, axis=1, keepdims=True
    )
    X[y == 1, :informative_count] += cluster_centers[rng.integers(3, size=y.sum())]
    X[:, ::4] = np.sinh(X[:, ::4])  # some heavy tails
    return X, y


def generate_categorical_table(row_count, level_count, seed=0):
    """Return a DataFrame of `row_count` rows and y. Three columns have `level_count` categories."""
    rng = np.random.default_rng(seed)
    numbers, codes = rng.normal(size=(row_count, 5)), rng.integers(level_count, size=(row_count, 3))
    logits = numbers[:, 0] - numbers[:, 1] ** 2 + 2 * rng.normal(size=level_count)[codes[:, 0]]
    columns = {f"c{i}": pd.Categorical(np.char.add("v", codes[:, i].astype(str))) for i in range(3)}
    y = (logits + rng.logistic(size=row_count) > 3).astype(int)
    return pd.DataFrame(numbers).add_prefix("x").assign(**columns), y


TABLES = {
    "small": lambda: load_bundled("ecoli-0-1-4-7_vs_5-6"),
    "medium": lambda: load_bundled("abalone-17_vs_7-8-9-10"),
    "categorical": lambda: create_dataset(*generate_categorical_table(5_000, 200)),
    "wide": lambda: create_dataset(*generate_table(500, 2_000, 0.1)),
    "tall": lambda: create_dataset(*generate_table(284_807, 30, 0.0017)),
}

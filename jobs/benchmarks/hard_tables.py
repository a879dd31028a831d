"""Where RBF networks usually lose to trees: irrelevant columns, label noise and tall tables.

python -m jobs.benchmarks.hard_tables

Held-out Kappa on generated tables, as the mean of 3 seeds. Noise flips training labels only.
"""

import numpy as np
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from joblib import Parallel, delayed
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import cohen_kappa_score

from jobs.benchmarks.timing import print_table
from smoteopt_ray import SMOTESearchCV

TEST_ROWS = 10_000


def generate_clusters(row_count, irrelevant_count, seed, prevalence=0.1):
    """Return `row_count` rows of Gaussian clusters, drawn with `seed`.

    The table has `irrelevant_count` noise columns, and a positive fraction of `prevalence`.
    """
    settings = {"n_informative": 6, "n_redundant": 0, "flip_y": 0, "weights": [1 - prevalence]}
    return make_classification(row_count, 6 + irrelevant_count, random_state=seed, **settings)


def generate_rules(row_count, irrelevant_count, seed):
    """Return `row_count` rows, drawn with `seed`, whose positives lie in axis-aligned boxes.

    The table has `irrelevant_count` noise columns.
    """
    X = np.random.default_rng(seed).normal(size=(row_count, 4 + irrelevant_count))
    is_positive = ((X[:, 0] > 1) & (X[:, 1] > 0)) | ((X[:, 2] < -1.5) & (abs(X[:, 3]) < 0.7))
    return X, is_positive.astype(int)


CASES = {  # name: training rows, fraction of flipped labels, table generator
    "clusters, 50 irrelevant columns": (
        1_000,
        0,
        lambda rows, seed: generate_clusters(rows, 50, seed),
    ),
    "clusters, 500 irrelevant columns": (
        1_000,
        0,
        lambda rows, seed: generate_clusters(rows, 500, seed),
    ),
    "rules, 50 irrelevant columns": (1_000, 0, lambda rows, seed: generate_rules(rows, 50, seed)),
    "clusters, 10% of labels flipped": (
        1_000,
        0.1,
        lambda rows, seed: generate_clusters(rows, 4, seed),
    ),
    "rules, 10% of labels flipped": (1_000, 0.1, lambda rows, seed: generate_rules(rows, 6, seed)),
    "clusters, 30,000 rows": (30_000, 0, lambda rows, seed: generate_clusters(rows, 4, seed, 0.02)),
    "rules, 30,000 rows": (30_000, 0, lambda rows, seed: generate_rules(rows, 6, seed)),
}


def compute_kappas(name, seed):
    """Return the held-out Kappa of each model for the case `name` and `seed`."""
    row_count, flip_fraction, generate = CASES[name]
    X, y = generate(row_count + TEST_ROWS, seed)
    labels = y[:row_count] ^ (np.random.default_rng([seed, 1]).random(row_count) < flip_fraction)
    forest = make_pipeline(SMOTE(random_state=seed), RandomForestClassifier(random_state=seed))
    return [
        cohen_kappa_score(y[row_count:], model.fit(X[:row_count], labels).predict(X[row_count:]))
        for model in (SMOTESearchCV(random_state=seed), forest)
    ]


if __name__ == "__main__":
    kappas = Parallel(-1)(
        delayed(compute_kappas)(name, seed) for name in CASES for seed in (10, 11, 12)
    )
    means = np.reshape(kappas, (len(CASES), 3, -1)).mean(axis=1)
    rows = [[name, *map("{:.3f}".format, row)] for name, row in zip(CASES, means, strict=True)]
    print_table(("table", "auto", "SMOTE + forest"), rows)

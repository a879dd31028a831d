"""The peer of `smoteopt search` as a whole program: a search per outer fold, and a final one.

python -m jobs.benchmarks.peer_search TABLE.csv HELD_OUT.parquet svc|lightgbm

The folds are those of our run. It prints the pooled held-out Kappa.
"""

import sys

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.metrics import cohen_kappa_score

from jobs.benchmarks.peers import OptunaSmote


def search_and_predict(X, y, test, family):
    """Tune `family` on the rows of `X` and `y` outside `test`, and predict the rows `test`."""
    train = np.setdiff1d(np.arange(len(y)), test)
    model = OptunaSmote(family, 1, random_state=0).fit(X[train], y[train])
    return model.predict(X[test]) if len(test) else test


def main(table_path, held_out_path, family):
    """Print the Kappa of `family` on `table_path`, with the folds in `held_out_path`."""
    frame, folds = pd.read_csv(table_path), pd.read_parquet(held_out_path)
    X = pd.get_dummies(frame.iloc[:, :-1]).to_numpy(float)
    y = np.unique(frame.iloc[:, -1], return_inverse=True)[1]
    test_sets = [np.array([], int), *(fold.row.to_numpy() - 1 for _, fold in folds.groupby("fold"))]
    predictions = Parallel(-1)(
        delayed(search_and_predict)(X, y, test, family) for test in test_sets
    )
    print(cohen_kappa_score(y[np.concatenate(test_sets)], np.concatenate(predictions)))


if __name__ == "__main__":
    main(*sys.argv[1:])

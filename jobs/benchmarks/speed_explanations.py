"""Per-row explanations against SHAP's permutation explainer, and the cost of importances."""

import time
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import shap

from jobs.benchmarks.tables import generate_table
from jobs.benchmarks.timing import Comparison
from smoteopt_ray import SMOTESearchCV
from smoteopt_ray.inference.shapley import Explainer
from smoteopt_ray.runs import finalize

ROW_COUNT, REFERENCE_ORDERS = 16, 30


def compare_explanations(scratch_directory):
    """Yield our time and SHAP's at no larger error, on one model, background and core."""
    for row_count, column_count in ((2_000, 10), (5_000, 30)):
        X, y = generate_table(row_count + ROW_COUNT, column_count, 0.1, seed=7)
        model = SMOTESearchCV(random_state=0).fit(X[ROW_COUNT:], y[ROW_COUNT:])._model
        explainer, rows, classes = (
            Explainer.from_model(model, model.background),
            X[:ROW_COUNT],
            y[:ROW_COUNT],
        )
        truth = replace(explainer, order_count=REFERENCE_ORDERS).explain(rows, classes)[:, :-1]
        started = time.perf_counter()
        values = explainer.explain(rows, classes)[:, :-1]
        seconds, error = time.perf_counter() - started, np.std(values - truth)
        peer = shap.PermutationExplainer(
            lambda x, f=explainer.predict: f(x)[:, 0], model.background, seed=0
        )
        peer(rows[:1], silent=True)  # it compiles on first use
        for permutation_count in (1, 2, 4, 6, 8, 12, 16, 24, 32, 48, 64):
            started = time.perf_counter()
            values = peer(
                rows, max_evals=permutation_count * (2 * column_count + 1), silent=True
            ).values
            peer_seconds = time.perf_counter() - started
            if np.std(values - truth) <= error:
                break
        remark = f"error {error:.4f} and {np.std(values - truth):.4f}"
        yield Comparison(
            f"`explain`, {ROW_COUNT} rows x {column_count}", seconds, "SHAP", peer_seconds, remark
        )


def measure_importance_cost(scratch_directory):
    """Yield the CPU time of default searches, with the part that importances take."""
    for shape in ((400, 8), (5_000, 30), (500, 1_000)):
        durations, measure = [], finalize.measure_permutations

        def measure_timed(*arguments, durations=durations, measure=measure):
            started = time.thread_time()
            result = measure(*arguments)
            durations.append(time.thread_time() - started)
            return result

        with patch.object(finalize, "measure_permutations", measure_timed):
            started = time.process_time()
            SMOTESearchCV(assess="auto", random_state=0).fit(*generate_table(*shape, 0.1))
        seconds = time.process_time() - started
        remark = f"importances add {sum(durations) / (seconds - sum(durations)):.0%}"
        yield Comparison("nested search, {:,} x {:,}, CPU".format(*shape), seconds, remark=remark)

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from smoteopt_ray.errors import InputError
from smoteopt_ray.suites import statistics
from smoteopt_ray.suites.comparison import summarise

# Demšar (2006), Table 6, in thousandths. Its ranks break the printed tie of 975 on "voting".
DEMSAR = (
    pd.DataFrame(
        {
            "C4.5": [763, 599, 954, 628, 882, 936, 661, 583, 775, 1000, 940, 619, 972, 957],
            "+m": [768, 591, 971, 661, 888, 931, 668, 583, 838, 1000, 962, 666, 981, 978],
            "+cf": [771, 590, 968, 654, 886, 916, 609, 563, 866, 1000, 965, 614, 975.1, 946],
            "+m+cf": [798, 569, 967, 657, 898, 931, 685, 625, 875, 1000, 962, 669, 975, 970],
        }
    )
    / 1000
)


def make_results(scores, fold_count=1):
    return pd.DataFrame(
        {
            "dataset": f"d{dataset}",
            "method": method,
            "fold": fold,
            "seed": 0,
            "kappa": float(value),
            "cpu_seconds": 1.0,
            "error": None,
            "note": None,
        }
        for dataset, row in pd.DataFrame(scores).iterrows()
        for method, value in row.items()
        for fold in range(fold_count)
    )


def get_by_method(summary, key):
    return {row["method"]: row[key] for row in summary["methods"]}


@pytest.mark.parametrize("fold_count", [1, 5])
def test_demsar_example_is_independent_of_fold_count(fold_count):
    summary = summarise(make_results(DEMSAR, fold_count), "kappa")
    published = {"C4.5": 3.143, "+m": 2.000, "+cf": 2.893, "+m+cf": 1.964}
    assert get_by_method(summary, "average_rank") == pytest.approx(published, abs=5e-4)
    assert summary["friedman"]["chi_square"] == pytest.approx(9.28, abs=0.005)
    assert summary["friedman"]["iman_davenport"] == pytest.approx(3.69, abs=0.005)
    assert summary["friedman"]["significant"]
    assert summary["critical_difference"] == pytest.approx(1.25, abs=0.005)
    assert summary["control"] == "C4.5"
    comparisons = pd.DataFrame(summary["against_control"])
    assert comparisons["method"].tolist() == ["+m+cf", "+m", "+cf"]
    assert comparisons["z"].tolist() == pytest.approx([-2.416, -2.342, -0.512], abs=0.002)
    assert comparisons["p"].tolist() == pytest.approx([0.016, 0.019, 0.607], abs=0.002)
    assert comparisons["significant"].tolist() == [True, True, False]
    pair = next(p for p in summary["pairs"] if (p["first"], p["second"]) == ("+m", "C4.5"))
    assert (pair["wins"], pair["ties"], pair["losses"], pair["statistic"]) == (10, 2, 2, 12)
    assert summary["notes"] == []


def test_demsar_groups_at_alpha_ten_percent():
    ranks = statistics.rank_scores(DEMSAR)
    difference = statistics.compute_critical_difference(ranks, alpha=0.1)
    assert difference == pytest.approx(1.12, abs=0.005)
    groups = statistics.find_close_groups(ranks.mean(), difference)
    assert groups == [["+m+cf", "+m", "+cf"], ["+cf", "C4.5"]]


@pytest.mark.parametrize(
    "differences", [[1, 2, -3, 4, 5, 6, 7, 8], [0, 0, 1, -1, 2, 2, 3], [0] * 6]
)
def test_enumerated_wilcoxon_matches_scipy(differences):
    expected = stats.wilcoxon(differences, zero_method="zsplit")
    assert statistics.run_wilcoxon_test(np.array(differences)) == pytest.approx(tuple(expected))


def test_holm_adjustment_is_monotonic():
    assert statistics.adjust_holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_failed_fold_is_excluded_for_every_method():
    results = make_results({"a": [0.5, 0.7], "b": [0.6, 0.8]}, fold_count=2)
    is_failed_fold = (results["dataset"] == "d0") & (results["fold"] == 1)
    results.loc[is_failed_fold, "kappa"] = 0.0
    results.loc[is_failed_fold & (results["method"] == "a"), ["kappa", "error"]] = [
        np.nan,
        "failure",
    ]
    summary = summarise(results, "kappa", planned_cells=10)
    assert get_by_method(summary, "mean") == pytest.approx({"a": 0.6, "b": 0.7})
    assert summary["cells"] == {"planned": 10, "succeeded": 7, "failed": 1, "not_run": 2}
    assert summary["failures"] == [
        {"dataset": "d0", "message": "failure", "methods": ["a"], "cells": 1}
    ]
    assert any("1 cell of d0" in note for note in summary["notes"])


def test_missing_datasets_and_methods_are_named():
    results = make_results({"a": [0.1, 0.7], "b": [0.6, 0.8], "broken": [np.nan] * 2}).drop(index=1)
    results.loc[results["method"] == "broken", "error"] = "failure"
    summary = summarise(results, "kappa")
    assert get_by_method(summary, "mean") == {"a": 0.7, "b": 0.8}
    assert summary["cells"]["not_run"] == 1
    assert "no score in any cell: broken" in " ".join(summary["notes"])
    assert "1 data set (d0)" in " ".join(summary["notes"])


@pytest.mark.parametrize(
    ("scores", "verdict", "note"),
    [
        ({}, "nothing to compare", ""),
        ({"a": [np.nan]}, "nothing to compare", "undefined in 5 cells"),
        ({"a": [0.5, np.nan], "b": [np.nan, 0.5]}, "nothing to compare", "2 data sets"),
        ({"a": [0.5]}, "a has a mean kappa of 0.500", "only one method"),
        ({"a": [0.1] * 5, "b": [0.2] * 5}, "too few data sets", "Too few data sets"),
        ({"a": [0.1] * 6, "b": [0.2] * 6}, "ahead of every other method", "Wilcoxon's test alone"),
        ({"a": [0.1] * 6, "b": [0.2] * 6, "c": [0.3] * 6}, "no other method", "even 6 wins"),
        ({name: [1] * 20 for name in "abc"}, "shares first place with b, c", ""),
    ],
)
def test_degenerate_results_have_verdict_and_serialize_to_json(scores, verdict, note):
    summary = summarise(make_results(scores, fold_count=5), "kappa")
    assert verdict in summary["verdict"]
    assert note in " ".join(summary["notes"])
    assert json.loads(json.dumps(summary, allow_nan=False)) == summary


def test_lower_cost_ranks_first():
    results = make_results({"expensive": [3] * 6, "cheap": [1] * 6}).rename(
        columns={"kappa": "cost"}
    )
    summary = summarise(results, "cost")
    assert get_by_method(summary, "average_rank") == {"cheap": 1, "expensive": 2}
    assert summary["pairs"][0]["ahead"] == "cheap"


def test_unknown_metric_suggests_closest_match():
    with pytest.raises(InputError, match="Did you mean kappa"):
        summarise(make_results(DEMSAR), "kapa")


# AODE's accuracy less naive Bayes's on 54 data sets, in percent and ascending, from the tutorial
# code of Benavoli, Corani, Demšar and Zaffalon (2017). It gives 0.877, 0.123 and 0.000.
BENAVOLI = """
    -4.362 -2.000 -1.333 -0.583 -0.500 -0.467 -0.267 -0.143 0.000 0.000 0.069 0.151 0.202
    0.212 0.261 0.338 0.343 0.367 0.400 0.443 0.464 0.614 0.625 0.674 0.682 0.688 0.699
    0.719 0.790 0.833 1.014 1.112 1.683 1.684 1.762 1.809 1.863 1.939 2.434 2.600 2.776
    3.242 3.284 3.548 3.922 3.996 4.190 4.747 5.040 5.600 7.269 10.002 10.043 16.909
"""


def test_bayesian_signed_rank_test_matches_the_published_example():
    scores = pd.DataFrame({"aode": np.array(BENAVOLI.split(), float) / 100, "nbc": 0.0})
    [pair] = statistics.compare_pairs_bayesian(scores)
    probabilities = [pair[key] for key in ("p_first", "p_equivalent", "p_second")]
    np.testing.assert_allclose(probabilities, [0.877, 0.123, 0], atol=0.01)

import json

import pandas as pd
import pytest

from smoteopt_ray.data.folds import make_holdout_split
from smoteopt_ray.data.readers.catalog import load_bundled
from smoteopt_ray.runs.settings import Settings
from smoteopt_ray.search.workers import LocalReference
from smoteopt_ray.suites.methods import SELECTIONS, parse_methods
from smoteopt_ray.suites.suite import SuiteRequest
from tests.commands import run_cli_json


def test_every_selection_method_scores_with_the_classifier(tmp_path):
    methods = ",".join([*SELECTIONS, "none"])
    options = ("--classifier", "1nn", "--generations", 2, "--backend", "inline", "--out", tmp_path)
    result = run_cli_json("suite", "keel:yeast-1-4-5-8_vs_7", "--methods", methods, *options)
    cells = pd.read_parquet(tmp_path / "results.parquet")
    assert cells.error.isna().all()
    means = cells.groupby("method").g_mean.mean()
    assert len(means) == 10
    assert means["memetic"] > means["none"] + 0.1
    search = json.loads(cells[cells.method == "smote-pso"].search.iloc[0])
    assert set(search["best_params"]) == {"N", "k"}
    assert any("searched for G-mean" in note for note in result["notes"])


@pytest.mark.parametrize(("metric", "expected"), [(None, "g_mean"), ("kappa", "kappa")])
def test_selections_optimize_g_mean_unless_metric_is_explicit(metric, expected):
    dataset, settings = load_bundled("glass2"), Settings(selection_metric=metric)
    for method in parse_methods(SELECTIONS):
        problem = method.create_problem(
            LocalReference(dataset), make_holdout_split(dataset, 0.2, 0), settings, 0
        )
        assert problem.metric.name == expected
    command = SuiteRequest(settings, ["keel:glass2"], ["memetic"], [0]).format_command()
    assert ("--metric" in command) == bool(metric)

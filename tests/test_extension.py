"""A family, a sampler and a metric are each added through their interface alone."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from smoteopt_ray import InputError, SMOTESearchCV, load
from smoteopt_ray.cli.app import app
from smoteopt_ray.metrics.registry import METRICS
from smoteopt_ray.models.registry import FAMILIES
from smoteopt_ray.samplers.registry import SAMPLERS
from smoteopt_ray.search.presets import PRESETS, Preset


@pytest.fixture
def table(monkeypatch, tmp_path):
    """Register the examples of the development guide, and return a table that they can learn."""
    names, page = {}, Path(__file__).parents[1] / "docs" / "development.md"
    for block in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        exec(block, names)
    monkeypatch.setitem(FAMILIES, "stump", names["STUMP_FAMILY"])
    monkeypatch.setitem(SAMPLERS, "thinning", names["UNDERSAMPLER"])
    monkeypatch.setitem(METRICS, "jaccard", names["JACCARD"])
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"size": rng.normal(1000, 50, 400), "noise": rng.normal(size=400)})
    return table.assign(label=np.where(table["size"] + rng.normal(0, 10, 400) > 1060, "yes", "no"))


def test_new_parts_are_searched_saved_loaded_and_predicted_with(table, monkeypatch):
    monkeypatch.setitem(PRESETS, ("toy", 1), Preset(["stump"], 8, 3, 3, ["thinning"]))
    table.to_csv("t.csv", index=False)
    for command in (
        "search t.csv --preset toy --metric jaccard --backend inline --out run",
        "predict run t.csv --out scores.csv",
    ):
        app(command.split(), standalone_mode=False)
    result = json.loads(Path("run/result.json").read_text())
    assert result["best_params"].keys() == {"sampler", "kept_fraction", "quantile"}
    held_out = pd.read_parquet("run/held_out.parquet")
    is_true, is_predicted = held_out.truth == "yes", held_out.prediction == "yes"
    jaccard = (is_true & is_predicted).sum() / (is_true | is_predicted).sum()
    assert result["held_out"]["jaccard"] == pytest.approx(jaccard)
    assert jaccard > 0.6
    assert result["verdict"].startswith("Held-out Jaccard index")
    assert "Jaccard index" in Path("run/report.html").read_text()
    assert load("run").predict(table).tolist() == pd.read_csv("scores.csv").prediction.tolist()


def test_new_parts_are_searched_beside_the_built_in_ones(table, monkeypatch):
    preset = Preset(["adarbfnn", "stump"], 12, 1, 3, ["smote", "thinning"], max_members=4)
    monkeypatch.setitem(PRESETS, ("mixed", 1), preset)
    search = SMOTESearchCV(preset="mixed", random_state=0).fit(table, table.pop("label"))
    results = pd.DataFrame(search.cv_results_)
    assert len(results.groupby(["param_family", "param_sampler"])) == 4
    assert results.query("param_sampler == 'thinning'").param_N.eq(0).all()
    assert search.best_score_ > 0.7


def test_an_unknown_family_is_refused(table, monkeypatch):
    monkeypatch.setitem(PRESETS, ("misspelled", 1), Preset(["stumpp"], 2, 1, 3))
    with pytest.raises(InputError, match=r"Unknown model family 'stumpp'\. Did you mean stump"):
        SMOTESearchCV(preset="misspelled").fit(table, table.pop("label"))

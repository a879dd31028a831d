"""A time limit that the first generation does not fit in."""

import shutil

from sklearn.datasets import make_classification

from smoteopt_ray import SMOTESearchCV
from smoteopt_ray.search import loop
from tests.commands import invoke_cli_json

SETTINGS = {"assess": "holdout", "random_state": 0}


def test_a_short_limit_gives_a_scored_model_of_one_candidate_and_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "MIN_GRACE_SECONDS", 0.0)
    X, y = make_classification(300, 6, weights=[0.8], random_state=0)
    search = SMOTESearchCV(time_limit=1e-6, checkpoint_dir=tmp_path, particles=5, **SETTINGS).fit(
        X, y
    )
    assert (len(search.cv_results_["params"]), search.finished_) == (1, False)
    assert "too short to read the table and fit once" in search.verdict_
    assert search.held_out_["roc_auc"] > 0.8
    expected = SMOTESearchCV(particles=5, **SETTINGS).fit(X, y)
    assert search.set_params(time_limit=600).fit(X, y).verdict_ == expected.verdict_


def test_a_short_limit_never_replaces_the_model_of_a_longer_search(tmp_path, monkeypatch):
    options = "--particles", 4, "--assess", "none", "--out", "run"
    expected = invoke_cli_json("search", "keel:glass6", *options, cwd=tmp_path)
    content = (tmp_path / "run/model.npz").read_bytes()
    shutil.rmtree(tmp_path / "run/checkpoints")
    monkeypatch.setattr(loop, "MIN_GRACE_SECONDS", 0.0)
    result = invoke_cli_json("resume", "run", "--budget", 2, "--time-limit", 0.001, cwd=tmp_path)
    assert result["evaluations"] == expected["evaluations"]
    assert (tmp_path / "run/model.npz").read_bytes() == content

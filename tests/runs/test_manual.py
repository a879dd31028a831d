import re
import shlex
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.commands import invoke_cli

ROOT = Path(__file__).parents[2]


def read_code_blocks(page, language):
    """Return the fenced code blocks in `language` of the Markdown file `page`."""
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize(
    ("page", "output_name"), [("README.md", "scores.csv"), ("docs/searching.md", "balanced.csv")]
)
def test_documented_commands_run(page, output_name, make_customer_table, tmp_path):
    table = make_customer_table().rename(columns={"churn": "churned"})
    table.insert(0, "customer_id", [f"C{number:04}" for number in range(len(table))])
    table.to_csv(tmp_path / "customers.csv", index=False)
    table.drop(columns="churned").to_csv(tmp_path / "next_month.csv", index=False)
    for line in "".join(read_code_blocks(page, "sh")).replace("keel44", "keel:iris0").splitlines():
        program, command, *arguments = shlex.split(line, comments=True)
        if program == "smoteopt":  # on threads, and one data set, for speed
            inline = ["--backend", "inline"] * (command in ("search", "select", "suite"))
            invoke_cli(command, *arguments, *inline, cwd=tmp_path)
    assert len(pd.read_csv(tmp_path / output_name)) >= 400


def test_the_deployment_page_runs_as_written(make_customer_table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("customers.csv", "next_month.csv")):
        table = make_customer_table(seed=seed).rename(columns={"churn": "churned"})
        table.assign(customer_id=[f"C{seed}{n:04}" for n in range(400)]).to_csv(name, index=False)
    namespace, outputs = {}, []
    for language, block in re.findall(
        r"```(\w+)\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.S
    ):
        if language == "python":
            exec(block, namespace)
        else:
            outputs += [
                invoke_cli(*shlex.split(line)[1:], cwd=tmp_path) for line in block.splitlines()
            ]
    scores = pd.read_csv("scores.csv")
    assert namespace["prediction"].tolist() == scores.prediction.tolist()
    assert namespace["probabilities"][:, 1] == pytest.approx(scores.score, abs=1e-4)
    assert "no evidence that the model has got worse" in outputs[-2]


def test_the_notebook_page_runs_in_a_kernel_and_matches_the_command_line(tmp_path):
    cells = ["from smoteopt_ray.estimators import notebook; notebook.DELAY_SECONDS = 0"]
    cells += read_code_blocks("docs/notebook.md", "python")
    cells += [
        "scores = [model.predict_proba(frame)[:, 1] for model in boosted]",
        "np.save('python.npy', [*scores, search.predict_proba(X)[:, 1], y])",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    client = nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}})
    outputs = client.execute().cells[2].outputs
    assert "display_data" in [output.output_type for output in outputs]  # the progress bar
    assert all(
        text in outputs[-1].data["text/html"] for text in ("Held-out Score is", "Calibration")
    )
    invoke_cli(*shlex.split(read_code_blocks("docs/notebook.md", "sh")[0])[1:], cwd=tmp_path)
    *boosted, expected, y = np.load(tmp_path / "python.npy")
    np.testing.assert_array_equal(pd.read_parquet(tmp_path / "scores.parquet").score, expected)
    assert min(roc_auc_score(y, scores) for scores in boosted) > 0.9
    assert "training rows precede" in (tmp_path / "runs/fraud/report.html").read_text()


def test_readme_python_example_runs(make_customer_table):
    X = make_customer_table()
    namespace = {"y_train": X.pop("churn"), "X_train": X, "X_test": X[:5]}
    exec(read_code_blocks("README.md", "python")[0], namespace)
    assert namespace["model"].predict_proba(X).shape == (400, 2)


def test_every_relative_link_has_a_target():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)

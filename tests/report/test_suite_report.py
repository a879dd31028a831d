import shutil
import subprocess
from xml.etree import ElementTree

import pandas as pd
import pytest

from smoteopt_ray.report.suite import write_suite_report
from smoteopt_ray.storage import Directory
from tests.report.samples import SPECIAL_NAMES, make_suite_results


def write_report(path, results):
    write_suite_report(
        Directory.from_location(path),
        results,
        metric="kappa",
        command="smoteopt",
        notes=[],
        planned_cells=60,
    )
    return (path / "report.html").read_text(encoding="utf-8")


def test_tables_contain_means_and_mark_the_best(tmp_path):
    results = make_suite_results(["a", "b", "c"], ["x", "y"])
    page = write_report(tmp_path, results)
    expected = results.pivot_table("kappa", "dataset", "method")
    actual = pd.read_csv(tmp_path / "tables/kappa.csv", index_col=0)
    assert actual.loc[["x", "y"], ["a", "b", "c"]].to_numpy() == pytest.approx(expected.to_numpy())
    assert actual.loc["x", "a SD"] == pytest.approx(results["kappa"][:2].std())
    latex = (tmp_path / "tables/kappa.tex").read_text(encoding="utf-8")
    assert latex.count(r"\textbf") == 3
    for best in expected.max(axis=1):
        assert rf"\textbf{{{best:.3f}}}" in latex
        assert f"<b>{best:.3f}</b>" in page
    assert "Too few data sets" in page
    assert "48 of 60 cells not yet run" in page
    assert "48 of 60 cells not yet run" in latex


def test_names_remain_text_in_csv_and_figures(special_names_suite):
    table = pd.read_csv(special_names_suite / "tables/kappa.csv")
    assert "'=1+1" in table.columns
    assert table["Data set"][:4].tolist() == [*SPECIAL_NAMES[:2], "'=1+1", "a_b & 5%"]
    for name in ("critical_difference", "cost_quality"):
        svg_text = "".join(
            ElementTree.parse(special_names_suite / f"figures/{name}.svg").getroot().itertext()
        )
        assert all(method in svg_text for method in SPECIAL_NAMES[:5])
        assert (special_names_suite / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")


def test_names_are_escaped_for_latex(special_names_suite):
    latex = (special_names_suite / "tables/kappa.tex").read_text(encoding="utf-8")
    assert "\n" + r"a\_b \& 5\% & " in latex
    assert r"\$\textbackslash{}notmath\{\$ \textasciitilde{}\textasciicircum{}\#" in latex
    assert "\n" + r"{[}x{]} \_hidden  -{}-w" in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_every_latex_table_compiles(special_names_suite, tmp_path):
    tables = [path.read_text(encoding="utf-8") for path in special_names_suite.glob("tables/*.tex")]
    assert len(tables) == 8
    preamble = r"\documentclass{article}\usepackage{booktabs,longtable}\begin{document}"
    document = "\n\n".join([preamble, *tables, r"\end{document}"])
    (tmp_path / "paper.tex").write_text(document, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert process.returncode == 0, process.stdout


@pytest.mark.parametrize("state", ["no columns", "no rows", "all failed"])
def test_results_without_scores_write_page_and_delete_stale_files(
    special_names_suite, tmp_path, state
):
    shutil.copytree(special_names_suite, tmp_path, dirs_exist_ok=True)
    failed = make_suite_results(["a", "b"], ["x"]).assign(kappa=None, g_mean=None, error="failure")
    results = {"no columns": pd.DataFrame(), "no rows": failed[:0], "all failed": failed}[state]
    page = write_report(tmp_path, results)
    assert "nothing to compare" in page
    assert ("failure" in page) == (state == "all failed")
    assert not list(tmp_path.glob("figures/*"))
    assert not (tmp_path / "tables/ranking.tex").exists()

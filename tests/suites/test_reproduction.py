import json

import numpy as np
import pytest

from smoteopt_ray.report.suite_directory import write_results_report
from smoteopt_ray.storage import Directory
from smoteopt_ray.suites.reproduction import APPARENT, HONEST, Reproduction
from tests.report.test_browser import browser, open_page  # noqa: F401
from tests.suites.helpers import INLINE, read_results


@pytest.fixture(scope="module")
def reproduction(tmp_path_factory):
    path = tmp_path_factory.mktemp("reproduction")
    request = Reproduction.from_seeds([0], particles=5, generations=4)
    directory = Directory.from_location(path)
    with request.execute(directory, INLINE) as (manifest, records, _):
        return path, write_results_report(directory, manifest, records)


def test_only_apparent_protocol_maximizes_test_score(reproduction):
    path, result = reproduction
    cells = read_results(path).set_index("method")
    assert cells.error.isna().all()
    for method, protocol, uses_test_rows in (
        (APPARENT, "apparent", True),
        (HONEST, "honest", False),
    ):
        search_scores = [json.loads(search)["search_score"] for search in cells.search[method]]
        assert np.allclose(search_scores, cells.kappa[method]) == uses_test_rows
        assert result["mean_kappa"][protocol] == pytest.approx(cells.kappa[method].mean())
        final_scores = [
            result["datasets"][name][protocol]["convergence"][-1] for name in cells.dataset[method]
        ]
        assert final_scores == search_scores
    assert round(result["mean_kappa"]["published"], 3) == 0.805


def test_optimizers_stay_within_equal_budgets(reproduction):
    for comparison in reproduction[1]["optimizers"]:
        assert list(comparison["optimizers"]) == ["sapso", "pso", "grid", "random"]
        assert (
            max(row["evaluations"] for row in comparison["optimizers"].values())
            <= comparison["budget"]
        )


def test_page_shows_tables_and_figure(open_page, reproduction):  # noqa: F811
    path, result = reproduction
    page = open_page(path / "report.html")
    means = [f"{mean:.3f}" for mean in result["mean_kappa"].values()]
    assert page.locator("#table3_kappa tbody tr").last.locator("td").all_inner_texts() == means
    assert "optimistic" in page.inner_text("#table3_kappa thead").lower()
    assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True]
    assert (path / "figures/figure2.pdf").read_bytes().startswith(b"%PDF")
    assert "RUSBoost" in (path / "tables/table4_g_mean.tex").read_text()

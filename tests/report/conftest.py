import numpy as np
import pytest

from smoteopt_ray.report.suite import write_suite_report
from smoteopt_ray.storage import Directory
from tests.report.samples import SPECIAL_NAMES, make_suite_results


@pytest.fixture(scope="session")
def special_names_suite(tmp_path_factory):
    """The report directory of an unfinished suite with one failure and names to escape."""
    results = make_suite_results(
        SPECIAL_NAMES, [*SPECIAL_NAMES, *(f"set{index}" for index in range(40))]
    )
    results.loc[0, ["kappa", "g_mean", "error"]] = [np.nan, np.nan, SPECIAL_NAMES[0]]
    results.loc[results["dataset"] == "set0", "note"] = "The folds were repaired."
    path = tmp_path_factory.mktemp("suite")
    write_suite_report(
        Directory.from_location(path),
        results,
        metric="kappa",
        command=SPECIAL_NAMES[0],
        notes=SPECIAL_NAMES[:2],
        planned_cells=len(results) + 3,
    )
    return path

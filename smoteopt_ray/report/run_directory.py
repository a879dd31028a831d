"""Read a run's files, finished or not, and write its `report.html`."""

import shlex
from contextlib import suppress
from typing import Any

import numpy as np

from smoteopt_ray.errors import InputError
from smoteopt_ray.inference.evidence import Evidence
from smoteopt_ray.inference.stored_run import StoredRun
from smoteopt_ray.persistence import run_directory
from smoteopt_ray.persistence.run_directory import FINAL
from smoteopt_ray.persistence.schemas import RunManifest
from smoteopt_ray.report.run import render_run_report
from smoteopt_ray.runs.problems import get_score_sign
from smoteopt_ray.runs.request import Request
from smoteopt_ray.search.history import History
from smoteopt_ray.storage import Directory

REPORT_FILE = "report.html"


def write_run_report(directory: Directory) -> None:
    """Write the report of the run in `directory`."""
    run = StoredRun(directory)
    manifest, result = run.manifest, None
    with suppress(InputError):  # read once, because a second writer may be replacing it
        result = run.result
    generations, _ = run_directory.open_checkpoints(
        directory, manifest["checkpoints"], FINAL
    ).load()
    history = History(generations[: result["generations"]] if result else generations, False)
    arguments = [*Request.from_json(manifest["request"]).format_command(), "--out", str(directory)]
    page = render_run_report(
        result or _create_partial_result(manifest, history),
        manifest["name"],
        history,
        manifest["layout"],
        run.evidence if result else Evidence(None),
        manifest.get("command") or shlex.join(arguments),
    )
    directory.write(REPORT_FILE, page.encode())


def _create_partial_result(manifest: RunManifest, history: History) -> dict[str, Any]:
    settings = dict(manifest["request"]["settings"])
    progress = f"{len(history.generations)} of {manifest['generations']} generations are done"
    result = {
        "status": "unfinished",
        "method": settings.pop("method"),
        "verdict": f"There is no held-out score yet: {progress}.",
        "notes": manifest["notes"],
        "data": manifest["data"],
        "settings": settings,
    }
    if history.generations and np.isfinite(history.scores).any():
        best, columns = history.rank_evaluations()[0], history.to_columns(manifest["layout"])
        result["best_params"] = {
            name: np.asarray(columns[name])[best].item() for name in manifest["layout"]
        }
        sign = get_score_sign(Request.from_json(manifest["request"]).settings)
        result["search_score"] = sign * history.scores[best].item()
    return result

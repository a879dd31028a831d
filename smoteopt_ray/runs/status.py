"""The state of a run, read from its directory alone. Safe while another process writes there."""

from typing import Any

from smoteopt_ray.options import UNLIMITED
from smoteopt_ray.persistence import run_directory
from smoteopt_ray.persistence.results import is_extending, read_result
from smoteopt_ray.persistence.write_lock import is_locked
from smoteopt_ray.runs.problems import get_score_sign
from smoteopt_ray.runs.settings import Settings
from smoteopt_ray.search.checkpoints import read_latest_summary
from smoteopt_ray.storage import Directory


def get_unfinished_state(directory: Directory) -> str:
    """Return the status of unfinished work in `directory`, judged by its write lock."""
    return {True: "running", False: "stopped", None: "unfinished"}[is_locked(directory)]


def get_run_status(directory: Directory, manifest: dict[str, Any]) -> dict[str, Any]:
    """Return the output of `status --json` for the run with `manifest` in `directory`."""
    sign = get_score_sign(Settings(**manifest["request"]["settings"]))
    searches, subdirectory = {}, manifest["checkpoints"]["directory"]
    for name in manifest["searches"]:
        checkpoints = run_directory.get_checkpoint_directory(directory, name, subdirectory)
        latest = read_latest_summary(checkpoints) or {"generation": -1, "best": None}
        searches[name] = {
            "generations_done": latest["generation"] + 1,
            "evaluations": latest.get("evaluations", 0),
            "search_score": None if latest["best"] is None else sign * latest["best"],
        }
    result, state = read_result(directory), get_unfinished_state(directory)
    budget = manifest["request"]["settings"].get("budget")
    if result and (is_extending(result, budget) or (budget == UNLIMITED and state == "running")):
        result = None
    if result and (result["status"] == "finished" or state != "running"):
        state = result["status"]
    return {
        "kind": "run",
        "status": state,
        "name": manifest["name"],
        "generations": None if budget == UNLIMITED else manifest["generations"],
        **searches[run_directory.FINAL],
        "searches": searches,
        "verdict": result["verdict"] if result and state != "running" else None,
    }

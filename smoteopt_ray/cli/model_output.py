"""Operating points, importances and evaluations as terminal text."""

from collections.abc import Mapping, Sequence
from typing import Any

from smoteopt_ray.cli.terminal import print_message, print_notes, print_table

PRINTED_METRICS = ("kappa", "g_mean", "f_measure", "recall", "precision", "roc_auc", "pr_auc")


def _format_interval(bounds: Sequence[float] | None, spec: str = ".3f") -> str:
    return " to ".join(format(bound, spec) for bound in bounds or ()) or "-"


def print_operating_point(point: Mapping[str, Any]) -> None:
    """Print the threshold of `point`, what to expect of it, and any gains."""
    if gains := point.get("gains"):
        formats = {
            "flagged_fraction": ".1%",
            "threshold": ".4g",
            "precision": ".1%",
            "recall": ".1%",
            "lift": ".1f",
        }
        rows = [[format(row[key], spec) for key, spec in formats.items()] for row in gains]
        print_table([["flagged", "score from", "precision", "recall", "lift"], *rows])
        print_message()
    print_message(f"Threshold: {point['threshold']:.6g}")
    rows = [
        [name.replace("_", " "), format(point[name], ".1%"), _format_interval(bounds, ".1%")]
        for name, bounds in point["intervals"].items()
        if point[name] is not None
    ]
    print_table([["on new rows", "expected", "95% interval"], *rows])
    print_notes(point["notes"])


def print_importances(result: Mapping[str, Any], max_count: int) -> None:
    """Print up to `max_count` leading columns of `result`."""
    from smoteopt_ray.inference.importance import list_importance_rows

    rows = [
        [name, f"{value:.4f}", f"{share:.0%}", remark]
        for name, value, share, remark in list_importance_rows(result, max_count)
    ]
    print_table([["column", "importance", "share", "effect"], *rows], text_columns=(0, 3))


def print_evaluation(summary: Mapping[str, Any], metric: str) -> None:
    """Print the `summary` of `evaluate`, with `metric` first."""
    model, training = summary["model"], summary["training"] or {"held_out": {}, "intervals": {}}
    date = f" on {model['trained_at'][:10]}" if model["trained_at"] else ""
    print_message(
        f"{summary['rows']:,} labelled rows. The model was trained{date} on {model['rows']:,}.\n"
    )
    names = list(dict.fromkeys([metric, *PRINTED_METRICS]))
    rows = [
        [
            name,
            *(
                cell
                for s in (summary, training)
                for cell in (s["held_out"].get(name), _format_interval(s["intervals"].get(name)))
            ),
        ]
        for name in names
    ]
    print_table([["", "new rows", "95% interval", "at training", "95% interval"], *rows])
    if periods := summary.get("periods"):
        names = list(dict.fromkeys([metric, "precision", "recall", "roc_auc"]))
        rows = [
            [p["period"], f"{p['rows']:,}", *map(p["held_out"].get, names), ", ".join(p["drift"])]
            for p in periods
        ]
        print_message()
        print_table([["period", "rows", *names, "drift"], *rows], text_columns=(0, len(names) + 2))
    print_message()
    print_notes([*summary["drift"].values(), *summary["notes"]])
    print_message(summary["verdict"])

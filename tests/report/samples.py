"""Generated inputs for the report pages."""

import numpy as np
import pandas as pd

from smoteopt_ray.inference.evidence import Evidence
from smoteopt_ray.metrics.targets import ScoredRows
from smoteopt_ray.search.history import Generation, History

SPECIAL_NAMES = [
    "<script>document.title='hacked'</script>",
    '"><img src=x onerror=alert(1)>',
    "=1+1",
    "a_b & 5%",
    r"$\notmath{$ ~^#",
    "[x] _hidden\n\x1b--" + "w" * 90,
]


def make_run_inputs(labels=("negative", "positive"), name="generated", row_count=500):
    rng = np.random.default_rng(0)
    y_true = (np.arange(row_count) < row_count // 10).astype(int)
    score = 1 / (1 + np.exp(2 - 3 * y_true - rng.normal(size=row_count)))
    confusion = np.bincount(2 * y_true + (score > 0.5)).reshape(2, 2)

    def make_scores(kappa):
        held_out = {"g_mean": kappa + 0.1, "kappa": kappa, "roc_auc": None, "cost": 1 - kappa}
        return {"held_out": held_out, "intervals": {"kappa": [kappa - 0.08, kappa + 0.07]}}

    result = {
        "status": "finished",
        "method": "search",
        "verdict": f"Tuning helped on {name}.",
        "notes": [f"k was bounded by the size of {labels[1]}."],
        "data": {
            "name": name,
            "rows": row_count,
            "features": 8,
            "class_counts": dict(zip(labels, np.bincount(y_true).tolist(), strict=True)),
            "positive": labels[1],
        },
        "settings": {
            "metric": "kappa",
            "classifier": "adarbfnn",
            "seed": 0,
            "drop": [name],
            "out": None,
        },
        "best_params": {"N": 4, "k": 5, "gamma": 0.123456},
        "search_score": 0.81,
        "evaluations": 120,
        "threshold": 0.5,
        "search_threshold": 0.5,
        "members": [{"family": "forest", "weight": 1.0}],
        "feature_importances": {name: 0.3, "noise": -0.001},
        "feature_effects": {name: {"direction": labels[0], "levels": labels, "log_odds": [1, -2]}},
        "held_out": make_scores(0.75)["held_out"],
        "assessment": {
            "protocol": "Nested 5-fold cross-validation.",
            "classes": list(labels),
            "confusion": confusion.tolist(),
            "intervals": make_scores(0.75)["intervals"],
            "baselines": {"no resampling": make_scores(0.6), "default SMOTE": make_scores(0.65)},
        },
        "timing": {"search_seconds": 0.2, "total_seconds": 1.3},
    }
    generations = [
        {
            "generation": generation,
            "best": 0.81 - 0.1 * 0.7**generation,
            "mean": 0.76 - 0.2 * 0.8**generation,
            "evaluations": 10,
            "temperature": 0.05 * 0.7**generation,
            "acceptance": 0.8**generation if generation else None,
        }
        for generation in range(12)
    ]
    N, k = rng.integers(0, 13, 120), rng.integers(1, 11, 120)
    search_scores = np.append(np.nan, (0.81 - 0.003 * (N - 4) ** 2 - 0.002 * (k - 5) ** 2)[1:])
    batches = zip(
        np.split(np.column_stack((N, k)), 12), np.split(search_scores, 12), generations, strict=True
    )
    history = History(
        [Generation(rows, None, scores, {}, summary, 1, 1) for rows, scores, summary in batches],
        True,
    )
    return {
        "result": result,
        "name": name,
        "history": history,
        "layout": {"N": "Integer", "k": "Integer"},
        "evidence": Evidence(ScoredRows(y_true, scores=score[:, None]), make_scores(0.75)),
        "command": f"smoteopt search {name}",
    }


def make_suite_results(methods, datasets):
    """Each method is a little worse and cheaper than the one before it."""
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product(
        [datasets, methods, range(2), [0]], names=["dataset", "method", "fold", "seed"]
    )
    method_index = index.get_level_values("method").map(list(methods).index).to_numpy()
    kappa = 0.8 - 0.03 * method_index + rng.normal(0, 0.03, len(index))
    columns = {"kappa": kappa, "g_mean": kappa + 0.1, "cpu_seconds": 0.4**method_index}
    return pd.DataFrame({**columns, "error": None, "note": None}, index).reset_index()

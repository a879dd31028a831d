"""The README's picture: quality against CPU time on both kinds of table.

python -m jobs.benchmarks.quality_figure REAL_TABLES_OUT QUALITY_OUT docs/quality.png
"""

import json
import sys
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from smoteopt_ray.report.charts import COLORS
from smoteopt_ray.search.presets import list_presets


def plot_methods(axes, results, table_column, metric, label):
    """Plot on `axes` each method's mean `metric` in `results`, over `table_column`."""
    table_means = results.groupby(["method", table_column])[[metric, "cpu_seconds"]].mean()
    for method, row in table_means.groupby("method").mean().iterrows():
        is_ours = method in list_presets()
        axes.scatter(row.cpu_seconds, row[metric], s=64, color=COLORS[0 if is_ours else 1])
        position = row.cpu_seconds, row[metric]
        axes.annotate(method, position, (0, 8), textcoords="offset points", ha="center")
    axes.set(xscale="log", xlabel="CPU seconds per fit (log scale)", ylabel=label, axisbelow=True)
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.margins(0.25, 0.18)
    axes.grid(color="#e3e8ee")
    axes.spines[["top", "right"]].set_visible(False)


if __name__ == "__main__":
    tables_directory, keel_directory, output_file = map(Path, sys.argv[1:])
    tables = pd.DataFrame(json.loads(path.read_text()) for path in tables_directory.glob("*.json"))
    keel = pd.read_parquet(keel_directory / "results.parquet")
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2)
    plot_methods(left, tables[~tables.method.str.contains("@")], "table", "pr_auc", "Mean PR AUC")
    plot_methods(right, keel, "dataset", "kappa", "Mean Kappa")
    left.set_title(f"{tables.table.nunique()} real tables")
    right.set_title(f"KEEL's {keel.dataset.nunique()} official partitions")
    figure.savefig(output_file, dpi=110)

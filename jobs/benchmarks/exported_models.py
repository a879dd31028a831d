"""Export the default model of each table, and serve it in an environment without this package.

python -m jobs.benchmarks.exported_models PYTHON TABLE...

PYTHON has only onnxruntime. Each .parquet table has a column `target`.
"""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
import pandas as pd

from jobs.benchmarks.timing import print_table
from smoteopt_ray import SMOTESearchCV

SERVE = """
import importlib.util, numpy, onnxruntime
assert not importlib.util.find_spec("smoteopt_ray")
session, stored = onnxruntime.InferenceSession("model.onnx"), numpy.load("inputs.npz")
inputs = {item.name: stored[f"arr_{index}"] for index, item in enumerate(session.get_inputs())}
numpy.save("served.npy", session.run(["probabilities"], inputs)[0])
"""


def compare_table(python, path, directory):
    """Return the largest error when `python` serves the model of `path`, working in `directory`."""
    rng, table = np.random.default_rng(0), pd.read_parquet(path).sample(frac=1, random_state=0)
    y, count = table.pop("target"), min(len(table) // 3, 5_000)
    model = SMOTESearchCV(n_jobs=-1, random_state=0).fit(table[count:], y[count:])
    model.export(directory / "model.onnx")
    rows, arrays = table[:count].copy(), []
    for item in onnx.load(directory / "model.onnx").graph.input:
        is_text, column = (
            item.type.tensor_type.elem_type == onnx.TensorProto.STRING,
            rows[item.name],
        )
        column = column.astype("str" if is_text else float)
        if is_text and column.nunique() > 2:
            column = column.mask(rng.random(count) < 0.03, "never seen")
        rows[item.name] = column = column.mask(rng.random(count) < 0.03)
        arrays.append((column.fillna("").to_numpy(str) if is_text else column.to_numpy())[:, None])
    np.savez(directory / "inputs.npz", *arrays)
    subprocess.run([python, "-I", "-c", SERVE], cwd=directory, check=True)
    return np.abs(np.load(directory / "served.npy") - model.predict_proba(rows)).max()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as name:
        errors = {
            Path(path).stem: compare_table(sys.argv[1], path, Path(name)) for path in sys.argv[2:]
        }
    print_table(
        ["table", "largest error"], ((key, f"{value:.1e}") for key, value in errors.items())
    )
    sys.exit(int(max(errors.values()) > 1e-4))

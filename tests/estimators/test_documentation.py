import ast
import inspect
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import smoteopt_ray
from smoteopt_ray import InputError, load

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", smoteopt_ray.__all__)
def test_public_docstring_names_each_parameter(name):
    value = getattr(smoteopt_ray, name)
    # From the source, because a dataclass generates a `__doc__` that lists its fields.
    docstring = ast.get_docstring(ast.parse(inspect.getsource(value)).body[0])
    assert docstring
    is_exception = inspect.isclass(value) and issubclass(value, Exception)
    parameters = [] if is_exception else inspect.signature(value).parameters
    # A parameter is named in backticks, or before the colon of a Parameters entry.
    entries = re.findall(r"^([\w, ]+) :", docstring, re.MULTILINE)
    documented = {*re.findall(r"`(\w+)`", docstring), *", ".join(entries).split(", ")}
    assert set(parameters) - documented == set()


def test_unknown_public_name_raises():
    assert not hasattr(smoteopt_ray, "Smote")


def test_documented_examples_run_and_match_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S):
        exec(block, namespace)
    loaded, X = namespace["model"], namespace["X_test"]
    np.testing.assert_array_equal(loaded.predict_proba(X), namespace["search"].predict_proba(X))
    assert loaded.classes_.tolist() == ["fine", "fraud"]
    with pytest.raises(InputError, match="already fitted"):
        loaded.fit(X, namespace["y_test"])
    with pytest.raises(InputError, match="not a run"):
        load(tmp_path)


@pytest.mark.parametrize("example", ["svm", "bp_network"])
def test_example_script_reaches_a_high_kappa(example):
    main = runpy.run_path(str(ROOT / "jobs" / "examples" / f"{example}.py"))["main"]
    assert main()["held_out_kappa"] > 0.8

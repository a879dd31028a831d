"""A checkpoint directory continues the same search, and refuses any other."""

import itertools
import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

from smoteopt_ray import InputError, Real, optimize
from smoteopt_ray.estimators.identity import (
    compute_fingerprint,
    describe_value,
    is_same_in_format_1,
)

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"
PREAMBLE = """
import dataclasses, enum, functools, itertools, threading, types, typing
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import make_scorer
from sklearn.pipeline import make_pipeline
"""
# Each source defines `target`. VALUE is replaced by 1 or 2.
VARIANTS = {
    "closure": "def make(n):\n return lambda p: p * n\ntarget = make(VALUE)",
    "list closure": "def make(n):\n return lambda p: p * n[0]\ntarget = make([VALUE])",
    "default": "N = VALUE\ndef target(p, n=N): return n",
    "keyword default": "N = VALUE\ndef target(p, *, n=N): return n",
    "partial": "def f(n, p): return n\ntarget = functools.partial(f, VALUE)",
    "lambdas on one line": "target = [0, lambda p: p + 1, lambda p: p - 1][VALUE]",
    "nested lambda": "target = (lambda n: lambda p: p * n)(VALUE)",
    "global": "N = {'n': VALUE}\ndef target(p): return [N[k] for k in p]",
    "array": "X = np.full(5000, 1); X[2500] = VALUE\ndef target(p): return np.append(X, p)",
    "copied argument": (
        "def f(a, p):\n a = a.copy(); a[p] = 0\ntarget = functools.partial(f, [VALUE])"
    ),
    "recursion": "def f(p): return target(p) + VALUE\ndef target(p): return f(p)",
    "cached helper": "@functools.cache\ndef f(): return VALUE\ndef target(p): return f()",
    "scorer": "def f(y, z): return VALUE\ntarget = make_scorer(f)",
    "method": "class A:\n def f(self, p): return self.n\na = A(); a.n = VALUE; target = a.f",
    "setter": (
        "class A:\n def set(self, n): self.n = n\n def __call__(self, p): return self.n\n"
        "target = A(); target.set(VALUE)"
    ),
    "slots": "class A:\n __slots__ = ['n']\ntarget = A(); target.n = VALUE",
    "estimator": (
        "class A(BaseEstimator):\n def fit(self, X, y): self.n_ = VALUE\n"
        "class B(A): pass\ntarget = make_pipeline(B())"
    ),
    "class constant": "class A:\n N = VALUE\ntarget = A",
    "enum": "class A(enum.Enum):\n N = VALUE\ndef target(p): return A.N.value",
    "named tuple": "class A(typing.NamedTuple):\n n: int\na = A(VALUE)\ndef target(p): return a.n",
    "no source": "exec('def target(p): return p + VALUE')",
}
STATEFUL_VARIANTS = {
    "list": "calls = []\ndef target(p): calls.append(p); return VALUE",
    "key": "S = {'n': VALUE, 'calls': 0}\ndef target(p): S['calls'] += 1; return S['n']",
    "cache": "def target(p, cache={}): cache[p] = VALUE",
    "global": "n = 0\ndef count():\n global n; n += 1\ndef target(p): count(); return n + VALUE",
    "nonlocal": (
        "def make(k):\n n = 0\n def f(p):\n  nonlocal n; n += k\n return f\ntarget = make(VALUE)"
    ),
    "argument": "L = []\ndef log(to): to.append(VALUE)\ndef target(p): log(L)",
    "partial": "def f(log, p): log.append(VALUE)\ntarget = functools.partial(f, [])",
    "iterator": "C = itertools.count(); L = threading.Lock()\ndef target(p): next(C), L, VALUE",
    "namespace": "S = types.SimpleNamespace(n=VALUE, calls=0)\ndef target(p): S.calls += S.n",
    "attribute": (
        "@dataclasses.dataclass\nclass A:\n n: int\n calls: int = 0\n"
        " def count(self): self.calls += 1\n def __call__(self, p): self.count()\ntarget = A(VALUE)"
    ),
    "no source": "calls = []\nexec('def target(p): calls.append(VALUE)')",
}


@pytest.fixture
def load_target(tmp_path, monkeypatch):
    """Import `source` from a new file, always under the same module name."""
    indices = itertools.count()

    def import_source(source, value=1):
        path = tmp_path / f"source_{next(indices)}.py"
        path.write_text(PREAMBLE + source.replace("VALUE", str(value)) + "\n")
        module = type(sys)("user_module")
        module.__file__ = str(path)
        monkeypatch.setitem(sys.modules, module.__name__, module)
        exec(compile(path.read_text(), path, "exec"), vars(module))
        return module.target

    return import_source


@pytest.mark.parametrize("source", VARIANTS.values(), ids=VARIANTS)
def test_a_description_changes_only_with_the_code_and_its_inputs(source, load_target):
    expected = describe_value(load_target(source))
    assert describe_value(load_target(f"# comment\n\n{source}  # comment")) == expected
    assert describe_value(load_target(source, 2)) != expected


@pytest.mark.parametrize("source", STATEFUL_VARIANTS.values(), ids=STATEFUL_VARIANTS)
def test_state_that_a_function_updates_is_ignored(source, load_target):
    target = load_target(source)
    expected = describe_value(target)
    target(0)
    assert describe_value(target) == expected
    assert describe_value(load_target(source, 2)) != expected


def test_a_checkpoint_directory_refuses_another_closure(tmp_path):
    def run_search(scale, **options):
        space = {"x": Real(0, 1)}
        options |= {"particles": 3, "generations": 2, "checkpoint_dir": tmp_path}
        return optimize(lambda params: scale * params["x"], space, backend="inline", **options)

    assert not run_search(1, time_limit=0).finished
    with pytest.raises(InputError, match="function was"):
        run_search(2)
    assert run_search(1).finished


@pytest.mark.parametrize(
    "body", ["import helper\ndef f(p): return helper.g(p)", "def f(p):\n import helper"]
)
def test_a_new_process_detects_an_edited_helper_module(body, tmp_path):
    def describe_in_subprocess(value):
        (tmp_path / "helper.py").write_text(f"def g(p): return p in {{'a', 'b', {value}}}")
        code = f"from smoteopt_ray.estimators.identity import describe_value\n{body}\n"
        code += "print(describe_value(f))"
        return subprocess.check_output([sys.executable, "-B", "-c", code], cwd=tmp_path)

    assert describe_in_subprocess(1) == describe_in_subprocess(1) != describe_in_subprocess(2)


def test_source_edited_after_import_is_not_hashed_as_the_running_code(load_target):
    stale = load_target("def target(p): return VALUE")
    Path(stale.__code__.co_filename).write_text(f"{PREAMBLE}def target(p): return 2\n")
    assert describe_value(stale) != describe_value(load_target("def target(p): return VALUE", 2))


def test_a_hash_is_the_same_under_every_python_version(load_target):
    source = "N = VALUE\ndef target(p, k=2):\n import math\n return [f'{x!r:>3}' * N for x in p]"
    assert describe_value(load_target(source)) == "target (hash 83c8070d1e339a11)"


@pytest.mark.parametrize("make_frame", [pl.DataFrame, pa.table])
def test_frames_are_hashed_by_names_and_values(make_frame):
    columns = {"a": [2**60, None], "b": [0.5, 1.5], "c": ["x", None]}
    changes = [{}, {"a": [2**60 + 1, None]}, {"b": [0.5, 2.5]}, {"c": ["x", "None"]}]
    variants = [columns | change for change in changes]
    variants.append(dict(zip("abd", columns.values(), strict=True)))
    assert len({compute_fingerprint(make_frame(variant)) for variant in variants}) == len(variants)
    frame = make_frame(columns)
    concatenate = pl.concat if isinstance(frame, pl.DataFrame) else pa.concat_tables
    assert compute_fingerprint(concatenate([frame[:1], frame[1:]])) == compute_fingerprint(frame)


def test_descriptions_without_user_code_are_those_of_format_1():
    stored = json.loads((FORMAT_1 / "checkpoint-sapso/run.json").read_text())["identity"]
    space = {"C": stats.loguniform(0.001, 10), "class_weight": [None, "balanced"]}
    table = pd.read_csv(FORMAT_1 / "missing.csv")
    X, y = table[["size", "count"]].fillna(0), table["label"]
    assert describe_value(space) == stored["space"]
    assert describe_value(compute_fingerprint(X, y, {})) == stored["fingerprint"]
    assert describe_value(LogisticRegression()).startswith(
        "LogisticRegression(C=1.0, class_weight=None"
    )


def test_format_1_descriptions_match_by_name_and_settings(load_target):
    stored = json.loads((FORMAT_1 / "checkpoint-optimize/run.json").read_text())["identity"]
    calls = runpy.run_path(str(FORMAT_1 / "checkpoint_calls.py"))
    assert is_same_in_format_1(stored["function"], describe_value(calls["compute_loss"]))
    assert not is_same_in_format_1(stored["function"], describe_value(calls["read_table"]))
    current = describe_value(load_target(VARIANTS["partial"]))
    assert is_same_in_format_1("[f (code 0123456789abcdef), [1], ]", current)
    assert not is_same_in_format_1("[f (code 0123456789abcdef), [2], ]", current)
    current = describe_value(load_target(STATEFUL_VARIANTS["partial"]))
    assert is_same_in_format_1("[f (code 0123456789abcdef), [[]], ]", current)


def test_a_discrete_distribution_is_described_by_its_values():
    integers, others, fractions = (
        describe_value(stats.rv_discrete(values=(values, [0.5, 0.5])))
        for values in ([1, 2], [1, 3], [0.5, 2])
    )
    stored = "<scipy.stats._distn_infrastructure.rv_sample object>"
    assert integers != others
    assert is_same_in_format_1(stored, integers)
    assert not is_same_in_format_1(stored, fractions)  # format 1 scored 0 instead of 0.5


@pytest.mark.parametrize(
    ("distribution", "expected"),
    [
        (stats.rv_discrete(values=([0.25, 0.5, 1.5], [0.3, 0.3, 0.4])), [0.25, 0.5, 1.5]),
        (stats.rv_discrete(values=([1, 2, 2.5], [0.3, 0.4, 0.3])), [1.0, 2.0, 2.5]),
        (stats.rv_discrete(values=([0.5, 2.5], [0.5, 0.5]))(loc=0.5), [1, 3]),
        (stats.randint(0, 3, loc=0.5), [0.5, 1.5, 2.5]),
        (stats.bernoulli(0.5, loc=-0.25), [-0.25, 0.75]),
        (stats.bernoulli(0.5, loc=2), [2, 3]),
    ],
)
def test_a_discrete_distribution_is_searched_at_its_values(distribution, expected):
    result = optimize(lambda p: p["x"], {"x": distribution}, generations=2, random_state=0)
    actual = sorted(evaluation["params"]["x"] for evaluation in result.history)
    np.testing.assert_array_equal(actual, expected, strict=True)

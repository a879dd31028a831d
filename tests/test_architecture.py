"""Rules on imports and documentation, checked on the source."""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = "smoteopt_ray"
# Top to bottom. The modules at the package's root lie below all of them.
LAYERS = [
    *("cli", "estimators", "report", "suites", "runs", "inference", "persistence", "distributed"),
    *("selection", "search", "optimizers", "models", "samplers", "metrics", "kernels", "data"),
]
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text()
    )
    for path in (ROOT / PACKAGE).rglob("*.py")
}
ENTRY_POINTS = {PACKAGE, f"{PACKAGE}.__main__"}


def list_imports(tree):
    """Return every dotted name that `tree` imports, inside functions too."""
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "relative imports would escape these checks"
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return names


def list_internal_imports(module):
    """A name that the package root exports counts as the module that defines it."""
    exported = {name.rpartition(".")[2]: name for name in list_imports(TREES[PACKAGE])}
    modules = set()
    for name in list_imports(TREES[module]):
        parent, _, attribute = name.rpartition(".")
        if parent == PACKAGE and name not in TREES:
            parent = exported.get(attribute, "").rpartition(".")[0]
        modules.add(name if name in TREES else parent)
    return (modules & TREES.keys()) - {PACKAGE}


def get_depth(module):
    name = module.split(".")[1]
    return LAYERS.index(name) if (ROOT / PACKAGE / name).is_dir() else len(LAYERS)


def test_a_module_imports_only_from_its_layer_or_below():
    violations = [
        (module, imported)
        for module in TREES.keys() - ENTRY_POINTS
        for imported in list_internal_imports(module)
        if get_depth(imported) < get_depth(module)
    ]
    assert not violations


def test_there_is_no_import_cycle():
    graph = {module: list_internal_imports(module) for module in TREES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(TREES)


@pytest.mark.parametrize(
    ("pattern", "allowed"),
    [
        (r"ray\b", r"distributed\..*"),
        (r"numba\b", r"kernels\..*"),
        (r"ray\b.*\._", r"distributed\.ray_private"),
        (r"numba\.core|numba\b.*\._", r"kernels\.compiler"),
        (r"sklearn\b.*\._", r"estimators\.sklearn_private"),
        (r"unittest", "no module"),
    ],
)
def test_a_restricted_import_stays_in_its_module(pattern, allowed):
    importers = {
        module.removeprefix(f"{PACKAGE}.")
        for module, tree in TREES.items()
        if any(re.match(pattern, name) for name in list_imports(tree))
    }
    assert not {module for module in importers if not re.fullmatch(allowed, module)}


def test_tests_import_nothing_from_the_benchmarks():
    for path in (ROOT / "tests").rglob("*.py"):
        imports = list_imports(ast.parse(path.read_text()))
        assert not [name for name in imports if name.startswith("jobs.benchmarks")], path


def test_every_public_function_documents_its_parameters():
    undocumented = [
        f"{module}.{node.name}({argument.arg})"
        for module, tree in TREES.items()
        for node in tree.body
        if isinstance(node, ast.FunctionDef) and node.name[0] != "_" and ".cli" not in module
        for argument in ast.walk(node.args)
        if isinstance(argument, ast.arg)
        and not re.search(rf"\b{argument.arg}\b", ast.get_docstring(node) or "")
    ]
    assert not undocumented


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("smoteopt_ray", "ray matplotlib numba sklearn"),
        ("smoteopt_ray.cli.app", "ray matplotlib numpy"),
        ("smoteopt_ray.runs.run", "ray matplotlib numba sklearn pandas"),
        ("smoteopt_ray.search.config", "ray numba sklearn pandas pyarrow"),
    ],
)
def test_a_module_loads_no_heavy_library(module, absent):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not set(absent.split()) & set(loaded)

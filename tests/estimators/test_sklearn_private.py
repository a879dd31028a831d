import ast
import tomllib
from pathlib import Path

import sklearn
from packaging.requirements import Requirement

from smoteopt_ray.estimators import sklearn_private

PYPROJECT = Path(__file__).parents[2] / "pyproject.toml"


def test_installed_version_is_within_the_declared_bounds():
    requirements = map(Requirement, tomllib.loads(PYPROJECT.read_text())["project"]["dependencies"])
    [bounds] = [item.specifier for item in requirements if item.name == "scikit-learn"]
    assert {bound.operator for bound in bounds} == {">=", "<"}
    assert sklearn.__version__ in bounds


def test_no_other_module_uses_private_members_of_base_search_cv():
    # Any underscored name that is not a dunder; tests/test_architecture.py checks the imports.
    private_names = {
        name for name in dir(sklearn_private.BaseSearchCV) if name[0] == "_" and name[-1] != "_"
    }
    modules = {
        path.name
        for path in Path(sklearn_private.__file__).parent.glob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and node.attr in private_names
    }
    assert modules == {"sklearn_private.py"}

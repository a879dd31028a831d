"""Resumable, exactly repeatable search for imbalanced classification."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from smoteopt_ray.errors import InputError
    from smoteopt_ray.estimators.adarbfnn import AdaRBFNNClassifier
    from smoteopt_ray.estimators.classifier import DriftWarning
    from smoteopt_ray.estimators.load import load
    from smoteopt_ray.estimators.optimize import optimize
    from smoteopt_ray.estimators.sapso_search import SAPSOSearchCV
    from smoteopt_ray.estimators.selector import MemeticSelector
    from smoteopt_ray.estimators.smote import SMOTE
    from smoteopt_ray.estimators.smote_search import SMOTESearchCV
    from smoteopt_ray.space import Categorical, Integer, Real, Vector

__version__ = "0.1.0"
__all__ = [
    "SMOTE",
    "AdaRBFNNClassifier",
    "Categorical",
    "DriftWarning",
    "InputError",
    "Integer",
    "MemeticSelector",
    "Real",
    "SAPSOSearchCV",
    "SMOTESearchCV",
    "Vector",
    "load",
    "optimize",
]

# Each name is imported on first use, so that importing the package is fast.
_MODULE_BY_NAME = {
    "AdaRBFNNClassifier": "estimators.adarbfnn",
    "DriftWarning": "estimators.classifier",
    "InputError": "errors",
    "MemeticSelector": "estimators.selector",
    "SAPSOSearchCV": "estimators.sapso_search",
    "SMOTE": "estimators.smote",
    "SMOTESearchCV": "estimators.smote_search",
    "load": "estimators.load",
    "optimize": "estimators.optimize",
    **dict.fromkeys(("Categorical", "Integer", "Real", "Vector"), "space"),
}

if not TYPE_CHECKING:  # a type checker would otherwise accept any misspelt name

    def __getattr__(name: str) -> Any:
        if name not in _MODULE_BY_NAME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

"""scikit-learn classifiers by name, and user-defined ones as `module:factory`."""

import difflib
import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from smoteopt_ray.errors import InputError

# Library defaults, except for enough iterations to converge on standardised features.
SKLEARN_CLASSIFIERS: dict[str, tuple[str, dict[str, Any]]] = {
    "1nn": ("sklearn.neighbors:KNeighborsClassifier", {"n_neighbors": 1}),
    "tree": ("sklearn.tree:DecisionTreeClassifier", {}),
    "svm": ("sklearn.svm:SVC", {}),
    "mlp": ("sklearn.neural_network:MLPClassifier", {"max_iter": 500}),
    "logistic": ("sklearn.linear_model:LogisticRegression", {"max_iter": 1000}),
    "forest": ("sklearn.ensemble:RandomForestClassifier", {}),
}
_BOOSTERS = ("lightgbm", "xgboost")


def import_factory(spec: str) -> Callable[..., Any]:
    """Import `spec`, of the form `module:factory`. The module may be in the current directory."""
    module_name, _, attribute = spec.partition(":")
    if not all(component.isidentifier() for component in [*module_name.split("."), attribute]):
        raise InputError(
            f"{spec!r} is not of the form module:factory. For the function make in my_model.py, "
            "write my_model:make."
        )
    if module_name not in sys.modules:
        # Appended, so that no local file shadows a library. Never removed, because the module's
        # classes are imported again when a model is unpickled.
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        importlib.invalidate_caches()
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        raise InputError(
            f"Cannot import {module_name!r} for {spec!r} ({type(error).__name__}: {error}). The "
            "module must be importable: installed, or in the current directory."
        ) from None
    factory = getattr(module, attribute, None)
    if not callable(factory):
        callables = [name for name, value in vars(module).items() if callable(value)]
        matches = difflib.get_close_matches(attribute, callables)
        remedy = f"Did you mean {' or '.join(matches)}?" if matches else "Define it there."
        raise InputError(f"{module!r} has no function or class {attribute!r}. {remedy}")
    return factory


def needs_typed_frame(name: str) -> bool:
    """Return whether `name` is a `module:factory` whose attribute `typed_frame` is true."""
    return ":" in name and bool(getattr(import_factory(name), "typed_frame", False))


def make_classifier(name: str, seed: int) -> Any:
    """Return an unfitted classifier with its unset random states set to `seed`.

    `name` is a key of `SKLEARN_CLASSIFIERS`, which are all single-threaded, or `module:factory`.
    """
    if name in SKLEARN_CLASSIFIERS:
        spec, params = SKLEARN_CLASSIFIERS[name]
        return set_random_states(import_factory(spec)(**params), seed)
    from sklearn.base import clone

    remedy = "It must take no arguments and return a classifier with fit(X, y) and predict(X)."
    # A factory may return one shared object, and folds must not share fitted state.
    classifier = clone(call_factory(name, remedy, ("fit", "predict")), safe=False)
    return set_random_states(classifier, seed)


def call_factory(spec: str, remedy: str, *interfaces: tuple[str, ...]) -> Any:
    """Call a factory without arguments, and validate the object that it returns.

    Parameters
    ----------
    spec : the factory, as `module:factory`.
    remedy : the sentence that ends the error messages.
    interfaces : tuples of method names; the object must have all the methods of one tuple.
    """
    factory = import_factory(spec)
    try:
        instance = factory()
    except Exception as error:
        raise InputError(f"{spec!r} raised {type(error).__name__}: {error}. {remedy}") from None
    is_valid = any(all(hasattr(instance, name) for name in names) for names in interfaces)
    if isinstance(instance, type) or not is_valid:
        raise InputError(f"{spec!r} returned a {type(instance).__name__}. {remedy}")
    return instance


def set_random_states(classifier: Any, seed: int) -> Any:
    """Set every unset `random_state` of `classifier` to `seed`, including nested ones.

    An unset thread count of LightGBM or XGBoost, which would mean all cores, becomes 1.
    """
    params = classifier.get_params() if hasattr(classifier, "get_params") else {}
    names = [name for name in params if name.rpartition("__")[2] == "random_state"]
    unset = {name: seed for name in names if params[name] is None}
    for name, value in params.items():
        owner, _, key = name.rpartition("__")
        library = type(params[owner] if owner in params else classifier).__module__.partition(".")[
            0
        ]
        unset |= (
            {name: 1} if (key, value is None) == ("n_jobs", True) and library in _BOOSTERS else {}
        )
    if unset:
        classifier.set_params(**unset)
    return classifier

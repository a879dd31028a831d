"""A user's `module:factory` method: a classifier or a sampler."""

import inspect
from typing import Any

from smoteopt_ray.models.classifiers import call_factory, set_random_states

_REMEDY = (
    "It must take no arguments and return a classifier with fit(X, y) and predict(X), or a "
    "sampler with fit_resample(X, y)."
)


def create_custom_method(spec: str) -> Any:
    """Return a new classifier or sampler from `spec`, a `module:factory` string."""
    return call_factory(spec, _REMEDY, ("fit", "predict"), ("fit_resample",))


def create_seeded_method(spec: str, seed: int) -> Any:
    """Return a copy of the method `spec`, with `seed` for its unset random states."""
    from sklearn.base import BaseEstimator, clone

    method = create_custom_method(spec)
    if (
        isinstance(method, BaseEstimator)
        or not hasattr(method, "fit_resample")
        or not hasattr(method, "get_params")
    ):
        return set_random_states(clone(method, safe=False), seed)
    # A sampler of smote-variants is seeded by its constructor, and lists more than that takes.
    names, params = inspect.signature(type(method)).parameters, method.get_params()
    params["random_state"] = seed if params.get("random_state") is None else params["random_state"]
    return type(method)(**{name: value for name, value in params.items() if name in names})

"""numba kernels: arrays in, arrays out.

A submodule is imported on first attribute access, as in `kernels.network`, so that a process that
only declares or schedules work never imports numba.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from smoteopt_ray.kernels.load_timer import measure_load_time

if TYPE_CHECKING:
    from smoteopt_ray.kernels import (
        boosted_trees,
        compiler,
        forest,
        metrics,
        neighbors,
        network,
        perceptron,
        smote,
        tree_shapley,
    )
else:

    def __getattr__(name: str) -> ModuleType:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        with measure_load_time():
            return import_module(f"{__name__}.{name}")


__all__ = [
    "boosted_trees",
    "compiler",
    "forest",
    "metrics",
    "neighbors",
    "network",
    "perceptron",
    "smote",
    "tree_shapley",
]

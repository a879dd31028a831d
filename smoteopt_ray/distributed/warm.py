"""`python -m smoteopt_ray.distributed.warm` compiles every kernel, as when building an image."""

import gc
import importlib
import pkgutil

from smoteopt_ray import kernels
from smoteopt_ray.kernels.compiler import Kernel, get_cache_directory


def list_kernels() -> list[Kernel]:
    """Import every kernel module, and return all kernels."""
    for module in pkgutil.iter_modules(kernels.__path__, f"{kernels.__name__}."):
        importlib.import_module(module.name)
    return [item for item in gc.get_objects() if type(item) is Kernel]


if __name__ == "__main__":
    loaded = [kernel.load() for kernel in list_kernels()]
    print(f"{len(loaded)} kernels are ready in {get_cache_directory()}")

"""The private APIs that `distributed/ray_private.py` and `kernels/compiler.py` depend on."""

import inspect
import tomllib
from importlib.metadata import version
from pathlib import Path

import numba
import pytest
import ray
from numba.core import caching, cgutils, codegen, config
from numba.core.cpu import CPUTargetOptions
from packaging.requirements import Requirement
from ray._private import ray_constants
from ray._private.node import Node

from smoteopt_ray.distributed import ray_private

PRIVATE_ATTRIBUTES = [
    *((ray_constants, name) for name in ray_private.DISABLED_CONSTANTS),
    *((Node, name) for name in ray_private.SKIPPED_NODE_METHODS),
    (ray._private.worker.global_worker, "mode"),
    (caching.UserWideCacheLocator, "get_cache_path"),
    (caching.UserWideCacheLocator, "get_source_stamp"),
    (caching.CompileResultCacheImpl, "_locator_classes"),
    (caching.FunctionCache, "_impl_class"),
    (caching.FunctionCache, "load_overload"),
    (caching.FunctionCache, "_load_overload"),
    (caching.FunctionCache, "_guard_against_spurious_io_errors"),
    (numba.njit(lambda: None), "_cache"),
    (CPUTargetOptions, "_nrt"),
    (cgutils, "get_or_insert_function"),
    (codegen, "get_host_cpu_features"),
    (config, "CPU_FEATURES"),
]


@pytest.mark.parametrize("package", ["ray", "numba"])
def test_installed_version_is_within_bounds_that_have_an_upper_limit(package):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    requirements = map(Requirement, project["dependencies"])
    [bounds] = [item.specifier for item in requirements if item.name == package]
    assert version(package) in bounds
    assert "<" in {bound.operator for bound in bounds}


@pytest.mark.parametrize(
    ("owner", "name"), PRIVATE_ATTRIBUTES, ids=[name for _, name in PRIVATE_ATTRIBUTES]
)
def test_private_attribute_exists(owner, name):
    assert hasattr(owner, name)


def test_ray_accepts_the_private_arguments():
    parameters = list(inspect.signature(Node.kill_all_processes).parameters)
    assert parameters[:3] == ["self", "check_alive", "allow_graceful"]
    assert "self.worker = " in inspect.getsource(ray.runtime_context.RuntimeContext)
    for name in ray_private.EMBEDDED_INIT_OPTIONS:  # `ray.init` takes these from **kwargs
        assert f'"{name}"' in inspect.getsource(ray.init)


def test_patches_are_reverted_after_an_exception():
    def get_values():
        return [getattr(owner, name) for owner, name in PRIVATE_ATTRIBUTES]

    def fail_while_patched():
        with ray_private.restrict_to_loopback():
            assert get_values() != original
            raise KeyError

    original = get_values()
    with pytest.raises(KeyError):
        fail_while_patched()
    assert get_values() == original

"""Python objects as text that is the same in every process, to identify a checkpointed search.

Checkpoint directories store this text, so a change to it makes them impossible to continue.
"""

import hashlib
import inspect
import re
import types
from argparse import Namespace
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from enum import Enum
from functools import cached_property, partial
from typing import Any

import numpy as np

from smoteopt_ray.estimators import code_analysis
from smoteopt_ray.estimators.code_analysis import MutableState, is_user_class, is_user_function
from smoteopt_ray.estimators.spaces import has_integer_support
from smoteopt_ray.source_code import find_imports, hash_user_modules

_MUTABLE = "<mutable>"
# Format 1 wrote `code`, a bytecode hash. `hash` covers what format 1 did not record.
_HASH_SUFFIX = re.compile(r" \((?:code|hash) [0-9a-f]{16}\)")
# Instances from these packages are handles, whose repr depends on the process.
_HANDLE_PACKAGE = re.compile(
    "_thread|concurrent|logging|multiprocessing|os|queue|ray|socket|threading|tqdm|unittest"
)
# Class members that Python or scikit-learn generate, and that differ between their versions.
_GENERATED_ATTRIBUTE = re.compile(r"_.*_|_abc_impl|_is_protocol|_sklearn_.*|set_\w+_request")
_GENERATED_FUNCTION = re.compile("^namedtuple_|__create_fn__|__annotate__")


def compute_fingerprint(*values: Any) -> str:
    """Return a digest of the description of `values`."""
    return _compute_digest(describe_value(values).encode())


def describe_value(value: Any) -> str:
    """Describe `value`: settings by name, data by a digest, and user code by name and a hash.

    The hash covers the source, and the values and user code that the source refers to.
    """
    return _Describer().describe(value)


def is_same_in_format_1(stored: str, current: str) -> bool:
    """Whether the format-1 description `stored` can be of the object that `current` describes."""
    pattern = re.escape(_HASH_SUFFIX.sub("", current)).replace(_MUTABLE, ".*")
    return re.fullmatch(pattern, _HASH_SUFFIX.sub("", stored), re.DOTALL) is not None


@dataclass(frozen=True)
class _Describer:
    """One level of a recursive description. Its copies share `state` and `code_hashes`."""

    state: MutableState = field(default_factory=MutableState)
    code_hashes: dict[Any, str] = field(default_factory=dict)
    ancestor_ids: tuple[int, ...] = ()
    is_hashing: bool = False  # the text is the input of a hash, and is not stored itself

    def describe(self, value: Any) -> str:
        """Return the description of `value`."""
        if value is None or isinstance(value, str | int | float | np.generic):
            return repr(value.item() if isinstance(value, np.generic) else value)
        if id(value) in self.state.container_ids:
            return _MUTABLE
        if id(value) in self.ancestor_ids:
            return "<cycle>"
        if self.is_hashing and _is_handle(value):
            return type(value).__name__
        try:
            self.state.scan_call(value)
            return replace(self, ancestor_ids=(*self.ancestor_ids, id(value)))._describe(value)
        except Exception:
            if not self.is_hashing:
                raise
            return _format_repr(value)  # a function may refer to objects of any type

    def _describe(self, value: Any) -> str:
        match value:
            case type() if not is_user_class(value):
                return value.__qualname__
            case type() | types.FunctionType():
                if value not in self.code_hashes:
                    self.code_hashes[value] = self._hash(self._list_code_inputs(value))
                return value.__qualname__ + self.code_hashes[value]
            case types.MethodType(__func__=function, __self__=instance):
                return getattr(value, "__qualname__", "") + self._hash([function, instance])
            case types.ModuleType():
                return value.__name__
            case types.CodeType():
                return compute_fingerprint(value.co_code.hex(), value.co_consts, value.co_names)
            case partial():
                return self.describe([value.func, value.args, value.keywords])
        text = self._describe_instance(value)
        is_mutable = not self.is_hashing and id(value) in self.state.updated_keys
        return (_MUTABLE if is_mutable else text) + self._hash_instance(value)

    def _describe_instance(self, value: Any) -> str:
        if isinstance(value, Mapping):
            items = self.state.omit_updated(value, value).items()
            return ", ".join(f"{key}={self.describe(item)}" for key, item in items)
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(self.describe, value))}]"
        if isinstance(value, set | frozenset):
            return describe_value(sorted(map(self.describe, value)))
        if hasattr(value, "__code__"):  # a compiled function, such as numba's
            return value.__qualname__
        if isinstance(content := _get_content(value), dict):
            content = self.state.omit_updated(value, content)
        if content is not None:
            return f"{type(value).__name__}({self.describe(content)})"
        if self.is_hashing and isinstance(value, types.SimpleNamespace | Namespace):
            return self.describe(self.state.omit_updated(value, vars(value)))
        # A custom repr may show state that the function updates.
        return "" if self.is_hashing and _is_user_instance(value) else _format_repr(value)

    def _hash(self, inputs: Any, label: str = "hash") -> str:
        text = replace(self, is_hashing=True).describe(inputs)
        return f" ({label} {_compute_digest(text.encode(errors='replace'))})"

    def _hash_instance(self, value: Any) -> str:
        """Hash what the repr or the parameters of `value` omit; empty if they omit nothing."""
        distribution: Any = getattr(value, "dist", value) if hasattr(value, "ppf") else None
        if hasattr(distribution, "xk"):
            # Format 1 truncated non-integer values, so `is_same_in_format_1` must reject them.
            label = "hash" if has_integer_support(value) else "values"
            return self._hash([distribution.xk, distribution.pk], label)
        if hasattr(distribution, "_histogram"):
            return self._hash(distribution._histogram)
        if _is_user_instance(value):
            attributes = {} if hasattr(value, "get_params") else _get_attributes(value)
            return self._hash([type(value), self.state.omit_updated(value, attributes)])
        if _is_user_instance(distribution):
            return self._hash(type(distribution))
        # A library's callable, such as a scorer or a cache, may wrap the user's.
        attributes = _get_attributes(value) if callable(value) else {}
        wrapped = list(filter(_is_user_callable, attributes.values()))
        return self._hash(wrapped) if wrapped else ""

    def _list_code_inputs(self, value: Any) -> list[Any]:
        """Return all that decides the behaviour of the class or function `value`."""
        if isinstance(value, type):
            members = dict(_iterate_written_members(value))
            for member in members.values():
                self.state.scan_call(member)
            return [value.__bases__, self.state.omit_updated(value, members)]
        code, variables = value.__code__, code_analysis.get_variables(value).items()
        if not is_user_function(value):  # its source may change with the Python version
            wrapped = getattr(value, "__wrapped__", None)
            is_closure = "<locals>" in value.__qualname__ and not wrapped
            bound = {key: item for key, (owner, item) in variables if not isinstance(owner, dict)}
            return [_get_package(value), wrapped, bound if is_closure else None]
        definition, is_current = code_analysis.find_definition(code)
        imports = code_analysis.list_operands(code, "IMPORT_NAME")
        if definition:
            imports = list(find_imports(definition, value.__globals__.get("__package__")))
        names = {name for block in code_analysis.list_code_objects(code) for name in block.co_names}
        inputs = {
            name: self._select_attributes(item, names)
            for name, (owner, item) in variables
            if name not in self.state.updated_keys.get(id(owner), ())
        }
        attributes = {name: item for name, item in vars(value).items() if name in names}
        body = code_analysis.serialize_tree(definition) if is_current else code
        return [
            body,
            hash_user_modules(imports),
            inputs,
            self.state.omit_updated(value, attributes),
        ]

    def _select_attributes(self, value: Any, names: set[str]) -> Any:
        """Replace a user's module by those of its attributes that are in `names`."""
        if not code_analysis.is_user_module(value):
            return value
        namespace = self.state.omit_updated(vars(value), vars(value))
        keys = sorted(name for name in names if name in namespace and not name.startswith("__"))
        return {key: self._select_attributes(namespace[key], names - {key}) for key in keys}


def _compute_digest(content: Any) -> str:
    return hashlib.blake2b(content, digest_size=8).hexdigest()


def _get_package(value: Any) -> str:
    return str(value.__module__).partition(".")[0]


def _format_repr(value: Any) -> str:
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def _is_handle(value: Any) -> bool:
    return isinstance(value, Iterator) or bool(_HANDLE_PACKAGE.fullmatch(_get_package(type(value))))


def _is_user_instance(value: Any) -> bool:
    return is_user_class(type(value)) and not isinstance(value, Enum)


def _is_user_callable(value: Any) -> bool:
    if isinstance(value, partial | types.MethodType):
        return _is_user_callable(value.func if isinstance(value, partial) else value.__func__)
    return callable(value) and (is_user_function(inspect.unwrap(value)) or _is_user_instance(value))


def _iterate_written_members(cls: type) -> Iterator[tuple[str, Any]]:
    """Yield the members of `cls` that no dataclass, named tuple, metaclass or compiler made."""
    for name, member in sorted(vars(cls).items()):
        match member:
            case staticmethod() | classmethod():
                member = member.__func__
            case property(fget=getter) | cached_property(func=getter):
                member = getter
        if not _GENERATED_ATTRIBUTE.fullmatch(name) or _is_written_method(member):
            yield name, member


def _is_written_method(member: Any) -> bool:
    if not (inspect.isfunction(member) and is_user_function(function := inspect.unwrap(member))):
        return False
    return not _GENERATED_FUNCTION.search(f"{function.__module__}.{function.__code__.co_qualname}")


def _get_attributes(value: Any) -> dict[str, Any]:
    """Return the dictionary and slots of `value`, without the values of cached properties."""
    attributes = dict(getattr(value, "__dict__", {}))
    for name, member in inspect.getmembers_static(type(value)):
        if isinstance(member, cached_property):
            attributes.pop(name, None)
        elif isinstance(member, types.MemberDescriptorType) and not name.startswith("__"):
            attributes.setdefault(name, getattr(value, name, None))
    return dict(sorted(attributes.items()))


def _get_arrow_content(value: Any) -> Any:
    """Return the names and values in `value`, independent of chunking and dictionary encoding."""
    import pyarrow as pa

    column = pa.chunked_array(value)
    if pa.types.is_struct(column.type):
        children = zip(column.type, column.flatten(), strict=True)
        return [[child_type.name, _get_arrow_content(child)] for child_type, child in children]
    if pa.types.is_primitive(column.type) and not column.null_count:
        return column.to_numpy()
    return _compute_digest(repr(column.to_pylist()).encode())


def _get_content(value: Any) -> Any:
    """Return the data or the parameters of `value`; None if its type is unknown."""
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            return [value.shape, compute_fingerprint(value.tolist())]
        digest = _compute_digest(np.ascontiguousarray(value).view(np.uint8))
        return [value.shape, value.dtype.str, digest]
    if hasattr(value, "iloc"):
        from pandas.util import hash_pandas_object

        row_hashes = hash_pandas_object(value, index=False).to_numpy()
        return [list(getattr(value, "columns", ())), row_hashes]
    if hasattr(value, "tocsr"):
        matrix = value.tocsr()
        return [matrix.shape, matrix.data, matrix.indices, matrix.indptr]
    if hasattr(value, "__array__"):
        is_arrow = hasattr(value, "__arrow_c_stream__")
        return _get_arrow_content(value) if is_arrow else np.asarray(value)
    if hasattr(value, "get_params"):  # n_jobs and verbose have no effect on results
        params = value.get_params(deep=False)
        return {name: params[name] for name in params if name not in ("n_jobs", "verbose")}
    if hasattr(value, "dist") and hasattr(value, "kwds"):  # a frozen SciPy distribution
        return [value.dist.name, value.args, value.kwds]
    if is_dataclass(value):
        return {item.name: getattr(value, item.name) for item in fields(value)}
    return None

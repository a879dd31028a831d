"""Static analysis of a user's function: its syntax tree, its inputs and the state it updates."""

import ast
import dis
import inspect
import re
import warnings
from collections.abc import Mapping, MutableMapping, MutableSequence, MutableSet
from contextlib import suppress
from functools import lru_cache, partial
from types import CodeType, FunctionType, MemberDescriptorType, MethodType
from typing import Any

import numpy as np

from smoteopt_ray.source_code import is_user_file

_CONTAINERS = (MutableMapping, MutableSequence, MutableSet, np.ndarray)
# `update` is absent: it usually merges a candidate into settings, which must stay in the hash.
_MUTATOR = re.compile(
    "add|append|appendleft|clear|discard|extend|insert|pop|popitem|popleft|remove|setdefault"
)
_UNRESOLVED = object()


def is_user_function(value: Any) -> bool:
    """Whether `value` is a function that the user wrote."""
    return isinstance(value, FunctionType) and is_user_file(value.__code__.co_filename)


def is_user_module(value: Any) -> bool:
    """Whether `value` is a user's module, or a namespace package in a user's directory."""
    namespace = vars(value) if inspect.ismodule(value) else {}
    paths = [namespace.get("__file__"), *namespace.get("__path__", ())]
    return any(is_user_file(path) for path in paths if path)


def is_user_class(cls: type) -> bool:
    """Whether the user wrote `cls`."""
    if filename := getattr(inspect.getmodule(cls), "__file__", None):
        return is_user_file(filename)
    return cls.__module__ == "__main__" or any(map(is_user_function, vars(cls).values()))


def list_code_objects(code: CodeType) -> list[CodeType]:
    """Return `code` and every code object nested in it."""
    children = filter(inspect.iscode, code.co_consts)
    return [code, *(nested for child in children for nested in list_code_objects(child))]


def list_operands(code: CodeType, *opnames: str) -> list[Any]:
    """Return the operands of the instructions `opnames` in `code` and the code nested in it."""
    blocks = map(dis.get_instructions, list_code_objects(code))
    return [op.argval for block in blocks for op in block if op.opname in opnames]


@lru_cache(maxsize=32)
def _compile_source(source: str) -> tuple[ast.Module, list[CodeType]]:
    with warnings.catch_warnings(action="ignore"):
        module = compile(source, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        return ast.parse(source), list_code_objects(module)


def _is_definition(node: ast.AST, code: CodeType) -> bool:
    if isinstance(node, ast.Lambda) and code.co_name == "<lambda>":
        body = node.body  # columns distinguish lambdas that share a line
        span = body.lineno, body.end_lineno, body.col_offset, body.end_col_offset
        return span in code.co_positions()
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == code.co_name:
        return [*node.decorator_list, node][0].lineno == code.co_firstlineno
    return False


def find_definition(code: CodeType) -> tuple[ast.AST | None, bool]:
    """Return the syntax tree of `code`, if it has source, and whether that compiles to `code`.

    It does not if the file was edited after its import, or if an import hook rewrote it.
    """
    with suppress(OSError, SyntaxError):
        tree, code_objects = _compile_source("".join(inspect.findsource(code)[0]))
        for node in ast.walk(tree):
            if _is_definition(node, code):
                return node, code in code_objects
    return None, False


def serialize_tree(node: Any) -> Any:
    """Convert the syntax tree `node` to lists, without the empty fields that new Pythons add."""
    if isinstance(node, ast.Constant):
        return [node.value]
    if isinstance(node, ast.AST):
        children = {name: serialize_tree(child) for name, child in ast.iter_fields(node) if child}
        return [type(node).__name__, sorted(children.items())]
    return list(map(serialize_tree, node)) if isinstance(node, list) else node


def get_variables(function: FunctionType) -> dict[str, tuple[Any, Any]]:
    """Map each global, closure variable and default that `function` reads to (owner, value)."""
    code, namespace = function.__code__, function.__globals__
    names = namespace.keys() & list_operands(code, "LOAD_GLOBAL", "LOAD_NAME")
    variables: dict[str, tuple[Any, Any]]
    variables = {name: (namespace, namespace[name]) for name in names if name[:2] != "__"}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # an empty cell
            variables[name] = cell, cell.cell_contents
    positional = reversed(code.co_varnames[: code.co_argcount])
    defaults = dict(zip(positional, reversed(function.__defaults__ or ()), strict=False))
    for name, value in (defaults | (function.__kwdefaults__ or {})).items():
        variables[name] = function, value
    return dict(sorted(variables.items()))


class MutableState:
    """The containers, variables, attributes and keys that scanned functions update.

    Attributes
    ----------
    container_ids : the ids of containers that are updated at unknown keys.
    updated_keys : by the id of an object or namespace, the attributes or keys that are updated.
    """

    def __init__(self) -> None:
        self.container_ids: set[int] = set()
        self.updated_keys: dict[int, set[Any]] = {}
        self._scanned_calls: dict[tuple[Any, ...], Any] = {}

    def omit_updated(self, owner: Any, items: Mapping[Any, Any]) -> dict[Any, Any]:
        """Return `items`, the attributes or entries of `owner`, without the updated ones."""
        updated_keys = self.updated_keys.get(id(owner), ())
        return {key: value for key, value in items.items() if key not in updated_keys}

    def scan_call(self, callee: Any, /, *args: Any, **kwargs: Any) -> None:
        """Record what `callee` updates, also indirectly, when called with `args` and `kwargs`."""
        if isinstance(callee, partial):
            self.scan_call(callee.func, *callee.args, *args, **(callee.keywords | kwargs))
        elif isinstance(callee, MethodType):
            self.scan_call(callee.__func__, callee.__self__, *args, **kwargs)
        elif is_user_function(callee):
            arguments = dict(zip(callee.__code__.co_varnames, args, strict=False)) | kwargs
            key = (callee, *((name, id(value)) for name, value in arguments.items()))
            if key not in self._scanned_calls:
                self._scanned_calls[key] = arguments  # keeps the ids in `key` from being reused
                self._scan_function(callee, arguments)
        elif callable(callee) and is_user_function(method := type(callee).__call__):
            self.scan_call(method, callee, *args, **kwargs)

    def _scan_function(self, function: FunctionType, arguments: dict[str, Any]) -> None:
        code, variables = function.__code__, get_variables(function)
        for name in list_operands(code, "STORE_GLOBAL"):
            self._mark_key(function.__globals__, name)
        for name in variables.keys() & code.co_freevars & {*list_operands(code, "STORE_DEREF")}:
            self._mark_key(variables[name][0], name)
        scope = {name: value for name, (_, value) in variables.items()} | arguments
        if definition := find_definition(code)[0]:
            self._scan_nodes(list(ast.walk(definition)), scope)
        elif any(map(_MUTATOR.fullmatch, code.co_names)) or list_operands(code, "STORE_SUBSCR"):
            # Without source, the update may apply to any container in scope except an array.
            for value in scope.values():
                if isinstance(value, _CONTAINERS) and not isinstance(value, np.ndarray):
                    self.container_ids.add(id(value))

    def _scan_nodes(self, nodes: list[ast.AST], scope: dict[str, Any]) -> None:
        for node in nodes:
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                scope.pop(node.id, None)  # as after `X = X.copy()`, it names another object
        resolve = partial(_resolve_expression, scope)
        for node in nodes:
            match node:
                case ast.Attribute(value=owner, attr=name, ctx=ast.Store() | ast.Del()):
                    self._mark_key(resolve(owner), name)
                case ast.Subscript(value=owner, slice=index, ctx=ast.Store() | ast.Del()):
                    if isinstance(resolve(owner), dict) and isinstance(index, ast.Constant):
                        self._mark_key(resolve(owner), index.value)
                    else:
                        self._mark_container(owner, scope)
                case ast.Call(func=callee, args=args, keywords=keywords):
                    if isinstance(callee, ast.Attribute) and _MUTATOR.fullmatch(callee.attr):
                        self._mark_container(callee.value, scope)
                    kwargs = {item.arg: resolve(item.value) for item in keywords if item.arg}
                    self.scan_call(resolve(callee), *map(resolve, args), **kwargs)

    def _mark_container(self, node: ast.expr, scope: dict[str, Any]) -> None:
        """Mark the value of `node`; in `table[key].append(x)` with an unknown key, `table`."""
        if isinstance(container := _resolve_expression(scope, node), _CONTAINERS):
            self.container_ids.add(id(container))
        elif container is _UNRESOLVED and isinstance(node, ast.Subscript):
            self._mark_container(node.value, scope)

    def _mark_key(self, owner: Any, key: Any) -> None:
        namespace = vars(owner) if inspect.ismodule(owner) else owner
        self.updated_keys.setdefault(id(namespace), set()).add(key)


def _resolve_expression(scope: dict[str, Any], node: ast.expr) -> Any:
    """Look up names, attributes and constant keys without running any of the user's code."""
    match node:
        case ast.Name(id=name):
            return scope.get(name, _UNRESOLVED)
        case ast.Subscript(value=base, slice=ast.Constant(value=key)):
            if type(owner := _resolve_expression(scope, base)) is dict:
                return owner.get(key, _UNRESOLVED)
        case ast.Attribute(value=base, attr=name):
            owner = _resolve_expression(scope, base)
            value = inspect.getattr_static(owner, name, _UNRESOLVED)
            # These descriptors only read a slot or bind a method.
            is_descriptor = isinstance(value, MemberDescriptorType | FunctionType)
            return getattr(owner, name, _UNRESOLVED) if is_descriptor else value
    return _UNRESOLVED

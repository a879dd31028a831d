"""Hashes of a user's source files, which detect edits between two commands."""

import ast
import hashlib
import sys
import sysconfig
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from zipimport import zipimporter

from smoteopt_ray.errors import InputError

_INSTALL_DIRECTORIES = {"site-packages", "dist-packages"}
_LIBRARY_ROOTS = (Path(__file__).parent.resolve(), Path(sysconfig.get_path("stdlib")).resolve())


def is_user_file(filename: str) -> bool:
    """Whether `filename` is outside the standard library, smoteopt_ray and installed packages."""
    if filename.startswith("<"):
        return not filename.startswith("<frozen ")
    is_library = any(map(Path(filename).resolve().is_relative_to, _LIBRARY_ROOTS))
    return not is_library and _INSTALL_DIRECTORIES.isdisjoint(Path(filename).parts)


def hash_factory_sources(spec: str) -> dict[str, str]:
    """Map the module of `spec` ("module:factory"), and each user module it imports, to its hash.

    Imports are read from the source, and none is executed. For a factory in an installed package,
    the single key `package.*` covers all of that package's Python files.
    """
    name = spec.partition(":")[0]
    filename = getattr(sys.modules.get(name), "__file__", None) or _find_module_file(name)
    hashes = hash_user_modules([name])
    hashes[name] = _hash_bytes(_read_file(filename) if filename else b"")
    if filename and _INSTALL_DIRECTORIES.intersection(Path(filename).parts):
        package = name.partition(".")[0]
        file_hashes = [
            f"{path.relative_to(root).as_posix()} {_hash_bytes(_read_file(path))}"
            for root in _list_package_directories(package)
            for path in sorted(Path(root).rglob("*.py"))
        ]
        if file_hashes:
            hashes[f"{package}.*"] = _hash_bytes("\n".join(file_hashes).encode())
    return dict(sorted(hashes.items()))


def list_changed_modules(stored: Mapping[str, str], current: Mapping[str, str]) -> list[str]:
    """Return the modules in `stored` whose hash differs in `current` or is absent from it."""
    return sorted(name for name, digest in stored.items() if current.get(name) != digest)


def hash_user_modules(names: Iterable[str]) -> dict[str, str]:
    """Hash the user modules among `names`, their parent packages and their transitive imports."""
    hashes, pending, visited = {}, set(names), {""}
    while pending := pending - visited:
        visited.add(name := pending.pop())
        pending.add(parent := name.rpartition(".")[0])
        if (filename := _find_module_file(name)) and is_user_file(filename):
            hashes[name] = _hash_bytes(content := _read_file(filename))
            package = name if Path(filename).stem == "__init__" else parent
            # An extension module, or a file with a syntax error, has no imports to follow.
            with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
                pending.update(find_imports(ast.parse(content), package))
    return dict(sorted(hashes.items()))


def find_imports(tree: ast.AST, package: str | None) -> Iterator[str]:
    """Yield each absolute name that `tree`, which is code in `package`, may import as a module."""
    for node in ast.walk(tree):
        with suppress(ImportError):  # a relative import outside a package
            match node:
                case ast.Import(names=aliases):
                    yield from (alias.name for alias in aliases)
                case ast.ImportFrom(module=module, names=aliases, level=level):
                    base = resolve_name("." * level + (module or ""), package)
                    yield from (f"{base}.{alias.name}" for alias in aliases)
                case ast.Call(func=callee, args=[ast.Constant(value=str(name)), *_]):
                    if ast.unparse(callee).rpartition(".")[2] in ("import_module", "__import__"):
                        yield resolve_name(name, package)


def _find_module_spec(name: str) -> ModuleSpec | None:
    """Unlike `importlib.util.find_spec`, this does not import the parent packages."""
    parent, _, child = name.rpartition(".")
    if parent:
        return PathFinder.find_spec(child, _list_package_directories(parent))
    with suppress(ImportError, ValueError):
        return find_spec(name)
    return None


def _list_package_directories(name: str) -> list[str]:
    return list(getattr(_find_module_spec(name), "submodule_search_locations", None) or ())


def _find_module_file(name: str) -> str | None:
    return spec.origin if (spec := _find_module_spec(name)) and spec.has_location else None


def _read_file(path: str | Path) -> bytes:
    try:
        return Path(path).read_bytes()
    except NotADirectoryError:  # a module in a zip archive on sys.path
        return zipimporter(str(Path(path).parent)).get_data(str(path))
    except OSError as error:
        raise InputError(f"Cannot read the source file {path}: {error.strerror}.") from None


def _hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]

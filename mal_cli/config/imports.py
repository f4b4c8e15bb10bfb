"""Static discovery of the user modules that a Python file imports, so that a trace can store them.

No code is executed. A module that is not discovered is still imported normally, but is not stored.
"""

import ast
import os
import pkgutil
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import resolve_name
from pathlib import Path

from .source import Source, read_text

# A placeholder package for the directory of the user's file, to resolve relative imports.
_ROOT_PACKAGE = "root"


def is_library_path(path: str) -> bool:
    """Return whether `path` is in the standard library or in an installed package."""
    absolute_path = Path(os.path.abspath(path))
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(absolute_path.parts)
    return is_installed or absolute_path.is_relative_to(sysconfig.get_path("stdlib"))


@cache
def _list_installed_packages() -> frozenset[str]:
    from importlib.metadata import packages_distributions

    return frozenset(packages_distributions())


def _find_top_level_module(name: str, directory: str) -> ModuleSpec | None:
    """Return the spec of module `name` in `directory` or on `sys.path`; None for a library."""
    if name in sys.stdlib_module_names or name in ("mal_cli", "mal_kernels", "__main__"):
        return None
    if (spec := PathFinder.find_spec(name, [directory, *sys.path])) is None:
        return None
    path = next(iter(spec.submodule_search_locations or [str(spec.origin)]))
    if spec.origin and os.path.dirname(path) == directory:
        return spec
    return None if is_library_path(path) or name in _list_installed_packages() else spec


def _list_imports(source_code: str, package: str) -> Iterator[str]:
    """Yield every absolute dotted name that `source_code`, a module of `package`, may import.

    This includes imports inside functions, and dynamic imports of a string literal.
    """
    try:
        tree = ast.parse(source_code)
    except (SyntaxError, ValueError):
        return  # the error is reported, with its line number, when the module is executed
    for node in ast.walk(tree):
        names = []
        match node:
            case ast.Import():
                names = [alias.name for alias in node.names]
            case ast.ImportFrom():
                prefix = "." * node.level + (f"{node.module}." if node.module else "")
                names = [prefix + alias.name for alias in node.names]
            case ast.Call(function, [ast.Constant(str(name)), *_]):
                if ast.unparse(function).endswith(("import_module", "__import__")):
                    names = [name]
        for name in names:
            if not name.startswith("."):
                yield name
                continue
            with suppress(ImportError):
                absolute_name = resolve_name(name, f"{_ROOT_PACKAGE}.{package}".rstrip("."))
                yield absolute_name.removeprefix(f"{_ROOT_PACKAGE}.")


def find_user_modules(file: Source) -> tuple[tuple[str, Source], ...]:
    """Return the user modules that the Python `file` imports, directly or transitively.

    Each is a pair of a relative path, such as `pkg/__init__.py` or `pkg/part.py`, and a `Source`.
    The pairs are sorted. A namespace package has its directory as `path`, and an empty `text`.
    """
    PathFinder.invalidate_caches()
    directory = os.path.dirname(os.path.realpath(file.path))
    modules: dict[str, Source] = {}
    search_paths: dict[str, list[str]] = {}  # by visited name; empty unless it is a user package

    def visit_module(name: str) -> None:
        parent, _, child = name.rpartition(".")
        if parent:
            visit_module(parent)
        if child == "*":
            for submodule in pkgutil.iter_modules(search_paths.get(parent, [])):
                visit_module(f"{parent}.{submodule.name}")
        if name in search_paths:
            return
        if parent:
            spec = PathFinder.find_spec(child, search_paths[parent])
        else:
            spec = _find_top_level_module(name, directory)
        search_paths[name] = list(spec.submodule_search_locations or []) if spec else []
        if spec is None or (spec.origin and not spec.origin.endswith(".py")):
            return
        is_package = bool(search_paths[name])
        relative_path = name.replace(".", "/") + ("/__init__.py" if is_package else ".py")
        source_code = read_text(spec.origin) if spec.origin else ""
        modules[relative_path] = Source(spec.origin or search_paths[name][0], source_code)
        for imported_name in _list_imports(source_code, name if is_package else parent):
            visit_module(imported_name)

    for name in _list_imports(file.text, ""):
        visit_module(name)
    return tuple((relative_path, modules[relative_path]) for relative_path in sorted(modules))

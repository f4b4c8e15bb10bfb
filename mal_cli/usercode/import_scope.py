"""Importing a user's file in isolation, with private entries in `sys.path` and `sys.modules`."""

import os
import re
import shutil
import sys
import tempfile
import threading
import uuid
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import invalidate_caches
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType

import numba

from ..config.source import Source, read_text
from ..errors import InputError

_DEFERRED_IMPORT = re.compile(r"[ \t:;]import\s|import_module|__import__")
_TOP_LEVEL_IMPORT = re.compile(r"^from \S+ import", re.MULTILINE)

# All user code shares one lock: a reward may call the objective, so two locks could deadlock.
import_lock = threading.RLock()


def _is_unchanged(file: Source) -> bool:
    """Return whether `file` on disk equals its stored text, or is a namespace package."""
    with suppress(InputError):
        return os.path.isdir(file.path) or read_text(file.path) == file.text
    return False


def _pop_modules(prefixes: tuple[str, ...]) -> dict[str, ModuleType]:
    """Remove and return the `sys.modules` entries of the packages `prefixes`, such as "pkg."."""
    package_names = tuple(prefix[:-1] for prefix in prefixes)
    names = [name for name in list(sys.modules) if name.startswith(package_names)]
    return {name: sys.modules.pop(name) for name in names if f"{name}.".startswith(prefixes)}


def _release_scope(package_name: str, temp_directory: Path) -> None:
    _pop_modules((f"{package_name}.",))
    shutil.rmtree(temp_directory, ignore_errors=True)


class ImportScope:
    """Imports the file `source`, with new instances of its stored user modules.

    The files on disk are used if they equal the stored texts, so that adjacent data files can be
    opened. Otherwise, as on a cluster without a shared filesystem, the texts are extracted to a
    temporary directory.

    Attributes:
        display_paths: Maps each path in a traceback to the path that an error message shows.
        has_deferred_imports: Whether a call may import a user module, and so must run inside
            `install_modules`. Other calls don't take the lock, so they can run in parallel.
    """

    def __init__(self, source: Source) -> None:
        self._source = source
        self._package_name = f"mal_user_{uuid.uuid4().hex}"
        self._temp_directory = Path(tempfile.gettempdir(), self._package_name)
        weakref.finalize(self, _release_scope, self._package_name, self._temp_directory)
        modules = dict(source.modules)
        self._module_prefixes = tuple({re.split("[/.]", name)[0] + "." for name in modules})
        self._modules: dict[str, ModuleType] = {}
        if all(map(_is_unchanged, source.files)):
            self._path = os.path.realpath(source.path)
            self.display_paths = {file.path: file.path for file in modules.values()}
            self._search_paths = [os.path.dirname(self._path)]
            self._search_paths += {
                module.path[: -len(relative_path) - 1]
                for relative_path, module in source.modules
                if module.path.endswith(relative_path)
            }
        else:
            file_name = f"{self._package_name}.py"
            self._path = str(self._temp_directory / file_name)
            self.display_paths = self._extract_files(modules | {file_name: source})
            self._search_paths = [str(self._temp_directory)]
        self.display_paths[self._path] = source.path
        texts = (_TOP_LEVEL_IMPORT.sub("", file.text) for file in source.files)
        self.has_deferred_imports = bool(modules) and any(map(_DEFERRED_IMPORT.search, texts))

    def _extract_files(self, files: dict[str, Source]) -> dict[str, str]:
        """Write `files`, by relative path, to the temporary directory. Return `display_paths`."""
        self._temp_directory.mkdir(mode=0o700)
        display_paths = {}
        for name, file in files.items():
            path = (self._temp_directory / name).resolve()
            if not path.is_relative_to(self._temp_directory.resolve()):
                raise InputError(f"{self._source} has a module with the invalid name {name!r}")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(file.text, encoding="utf-8")
            display_paths[str(self._temp_directory / name)] = file.path
        return display_paths

    @contextmanager
    def install_modules(self) -> Iterator[None]:
        """Put this scope's modules in `sys.modules`, and restore the displaced entries on exit."""
        with import_lock:
            displaced_modules = _pop_modules(self._module_prefixes)
            sys.modules.update(self._modules)
            sys.path[:0] = self._search_paths
            # Numba's `cache=True` would miss a change in a global that comes from another file,
            # and cached bytecode would miss an edit of the same size within one second.
            previous_config = numba.config.CACHE_DIR, sys.dont_write_bytecode
            numba.config.CACHE_DIR = str(self._temp_directory)
            sys.dont_write_bytecode = True
            try:
                yield
            finally:
                numba.config.CACHE_DIR, sys.dont_write_bytecode = previous_config
                for search_path in self._search_paths:
                    with suppress(ValueError):
                        sys.path.remove(search_path)
                self._modules = _pop_modules(self._module_prefixes)
                sys.modules.update(displaced_modules)

    def import_file(self) -> ModuleType:
        """Execute the file as a package, so that relative imports resolve in its directory."""
        spec = ModuleSpec(self._package_name, None)
        spec.submodule_search_locations = self._search_paths[:1]
        module = sys.modules[self._package_name] = module_from_spec(spec)
        module.__file__ = os.path.abspath(self._source.path)
        invalidate_caches()
        with self.install_modules():
            exec(compile(self._source.text, self._path, "exec", dont_inherit=True), vars(module))
        # As for a script, the directory stays on `sys.path`, for example for `pickle.load`.
        if self._search_paths[0] not in sys.path:
            sys.path.append(self._search_paths[0])
        return module

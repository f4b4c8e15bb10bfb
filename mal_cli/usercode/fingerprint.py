"""Converting a Python callable to a `Source`, identified by a hash of its code and references."""

import functools
import hashlib
import inspect
import logging
import tokenize
import uuid
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ..config.imports import is_library_path
from ..config.source import Source
from .pickling import ByValuePickler, is_user_module, pickle_function, register_local_function

_ATOMIC_TYPES = (type(None), bool, int, float, complex, str, type(...), type(NotImplemented))
_HASHED_CODE_ATTRIBUTES = (
    "code consts names varnames freevars cellvars argcount posonlyargcount kwonlyargcount "
    "flags exceptiontable"
).split()
# The values of these dict keys depend on the process or on the code's location, so are not hashed.
_EXCLUDED_KEYS = {
    "__file__",
    "__path__",
    "__package__",
    "__firstlineno__",
    "__slotnames__",
    "_cloudpickle_submodules",
}


class _Fingerprint:
    """A hash of the object graph that a pickle would contain.

    The pickle's bytes can't be hashed directly, since they differ between processes.
    """

    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self.code_objects: list[CodeType] = []
        self.unhashable_reason = ""  # why the hash could miss a change; "" if it can't
        self._pickler = ByValuePickler()
        # {id: (visit order, object)}. The reference prevents the id from being reused.
        self._visited: dict[int, tuple[int, Any]] = {}

    def _update_hash(self, *items: Any) -> None:
        self.hash.update(ascii(items).encode())

    def add_value(self, value: Any) -> None:
        """Add `value` and, recursively, every object that it references to the hash."""
        value_type = type(value)
        if value_type in _ATOMIC_TYPES:
            self._update_hash(value)
        elif value_type in (bytes, bytearray):
            self._update_hash(value_type, hashlib.sha256(value).digest())
        elif value_type is tuple:
            self._update_hash(value_type, len(value))
            for item in value:
                self.add_value(item)
        elif value_type in (set, frozenset):
            self.add_value((str(value_type), *sorted(value, key=repr)))
        elif value_type is CodeType:
            self._add_code(value)
        elif id(value) in self._visited:
            self._update_hash("again", self._visited[id(value)][0])
        else:
            self._visited[id(value)] = len(self._visited), value
            self.add_value(self._reduce_value(value))

    def _add_code(self, code: CodeType) -> None:
        self.code_objects.append(code)
        self.add_value(tuple(getattr(code, f"co_{name}") for name in _HASHED_CODE_ATTRIBUTES))

    def _reduce_value(self, value: Any) -> tuple[Any, ...]:
        """Return a tag followed by the components that the pickler would store for `value`."""
        value_type = type(value)
        if value_type is list:
            return "list", *value
        if value_type is dict:
            return "dict", *(item for item in value.items() if item[0] not in _EXCLUDED_KEYS)
        reduction = self._pickler.reducer_override(value)
        if reduction is NotImplemented:
            if isinstance(value, ModuleType):
                return "module", value.__name__
            if isinstance(value, (type, FunctionType)):
                return "library", value.__module__, value.__qualname__
            reducer = self._pickler.dispatch_table.get(value_type)
            reduction = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(reduction, str):  # pickled by reference, as the name of a global
            module_name = getattr(value, "__module__", None) or value_type.__module__
            if is_user_module(module_name):
                self.unhashable_reason = f"uses {reduction}, whose code can't be read"
            return "library", module_name, reduction
        components = (tuple(item) if isinstance(item, Iterator) else item for item in reduction)
        return "object", *components


def _get_function_name(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


def _make_listing(code: CodeType) -> Source:
    """Return the source text of `code`, if available, padded to preserve its line numbers."""
    try:
        source_code = inspect.getsource(code)
    except (OSError, SyntaxError, tokenize.TokenError):
        source_code = ""
    return Source(code.co_filename, "\n" * (code.co_firstlineno - 1) + source_code)


def make_function_source(function: Callable[..., Any]) -> Source:
    """Return a snapshot of `function` and of the objects that it references.

    If the hash could miss a change to `function`, log a warning and use a random identity
    instead, so that the result equals no other `Source`.
    """
    name = _get_function_name(function)
    fingerprint = _Fingerprint()
    random_id = uuid.uuid4().hex
    try:
        fingerprint.add_value(function)
        pickled = pickle_function(function)
    except Exception as error:  # a user-defined `__reduce__` may raise any exception
        fingerprint.unhashable_reason = f"can't be pickled ({error})"
        pickled = register_local_function(function, random_id)
    if fingerprint.unhashable_reason:
        logging.getLogger("mal").warning(
            f"{name} {fingerprint.unhashable_reason}, so its runs are never reused or resumed."
        )
    identity = random_id if fingerprint.unhashable_reason else fingerprint.hash.hexdigest()
    user_code = [code for code in fingerprint.code_objects if not is_library_path(code.co_filename)]
    listings = tuple(map(_make_listing, dict.fromkeys(user_code or fingerprint.code_objects)))
    source = Source(name, identity, name, pickled=pickled, listings=listings)
    return source.with_hash_suffix() if name == "lambda" else source

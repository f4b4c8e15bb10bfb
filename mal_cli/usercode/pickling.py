"""Pickling a Python callable by value, together with all the user code that it references.

An unpickled copy shares no state with the original or with other copies.
"""

import base64
import functools
import io
import marshal
import pickle
import sys
import zlib
from collections.abc import Callable
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numba
from numba.core.registry import CPUDispatcher

from ..config.imports import is_library_path

_PYTHON_VERSION = "{}.{}".format(*sys.version_info)
_LRU_CACHE_TYPE = type(functools.cache(len))
_CLASS_CONSTRUCTOR_NAMES = ("_make_skeleton_class", "_make_skeleton_enum")  # in cloudpickle
_LOCAL_TAG = "held"  # replaces the Python version in the encoding of an unpicklable function

_local_functions: dict[str, Callable[..., Any]] = {}


def is_user_module(module_name: str | None) -> bool:
    """Return whether `module_name` is user code, which may be edited, rather than a library."""
    top_level_name = (module_name or "__main__").split(".")[0]
    if top_level_name == "__main__":
        return True
    if top_level_name in sys.stdlib_module_names or top_level_name in ("mal_cli", "mal_kernels"):
        return False
    module = sys.modules.get(top_level_name)
    paths = [getattr(module, "__file__", None), *getattr(module, "__path__", ())]
    return not any(is_library_path(path) for path in paths if path)


# Stored pickles and identity hashes contain the qualified names of `_jit` and `_cached`.
# Renaming or moving either function, or this module, would invalidate existing traces.


def _jit(function: Any, signatures: Any, local_types: Any, options: dict[str, Any]) -> Any:
    """Rebuild a Numba dispatcher for `function` during unpickling."""
    return numba.jit(signatures, locals=local_types, **options)(function)


def _cached(function: Any, options: dict[str, Any]) -> Any:
    """Rebuild an empty `lru_cache` wrapper for `function` during unpickling."""
    return functools.lru_cache(**options)(function)


class ByValuePickler(cloudpickle.Pickler):
    """Pickles user code by value and libraries by reference, into `buffer`."""

    def __init__(self) -> None:
        self.buffer = io.BytesIO()
        super().__init__(self.buffer, protocol=4)

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, CodeType):  # marshal keeps the file name, which error messages need
            return marshal.loads, (marshal.dumps(obj),)
        if isinstance(obj, CPUDispatcher):
            # Numba's reducer would return the original dispatcher, compiled with stale globals.
            signatures = None if obj._can_compile else obj.nopython_signatures
            return _jit, (obj.py_func, signatures, obj.locals, obj.targetoptions)
        if isinstance(obj, _LRU_CACHE_TYPE) and is_user_module(obj.__module__):
            return _cached, (obj.__wrapped__, obj.cache_parameters())
        if isinstance(obj, ModuleType) and is_user_module(obj.__name__):
            attributes = {name: value for name, value in vars(obj).items() if name[:2] != "__"}
            return ModuleType, (obj.__name__,), attributes
        if not isinstance(obj, (type, FunctionType)):
            return NotImplemented
        module = sys.modules.get(obj.__module__) if is_user_module(obj.__module__) else None
        if module and module.__name__ not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            try:
                return self.reducer_override(obj)
            finally:
                cloudpickle.unregister_pickle_by_value(module)
        reduction = super().reducer_override(obj)
        if reduction is not NotImplemented and reduction[0].__name__ in _CLASS_CONSTRUCTOR_NAMES:
            # Clear the penultimate argument, cloudpickle's class tracking id. With that id,
            # unpickling would modify and return the original class.
            constructor, arguments, *state = reduction
            return constructor, (*arguments[:-2], None, arguments[-1]), *state
        return reduction


def pickle_function(function: Callable[..., Any]) -> str:
    """Return the Python version, a space, and the compressed pickle of `function` in base64."""
    pickler = ByValuePickler()
    pickler.dump(function)
    payload = base64.b64encode(zlib.compress(pickler.buffer.getvalue(), 1)).decode()
    return f"{_PYTHON_VERSION} {payload}"


def register_local_function(function: Callable[..., Any], key: str) -> str:
    """Store an unpicklable `function` under a unique `key`, and return an encoded reference to it.

    `unpickle_function` accepts the reference, but only in this process.
    """
    _local_functions[key] = function
    return f"{_LOCAL_TAG} {key}"


def unpickle_function(encoded: str) -> Callable[..., Any]:
    """Return a copy of the function in `encoded`, or the original of a registered local function.

    Unpickling executes the code in the pickle.
    """
    tag, payload = encoded.split()
    if tag == _LOCAL_TAG:
        if payload not in _local_functions:
            raise pickle.UnpicklingError(
                "the function can't be pickled, so only the process that defined it can run it"
            )
        return _local_functions[payload]
    if tag != _PYTHON_VERSION:
        raise pickle.UnpicklingError(
            f"it was stored by Python {tag}, and this is {_PYTHON_VERSION}"
        )
    return pickle.loads(zlib.decompress(base64.b64decode(payload)))

"""The on-disk cache of compiled kernels.

Numba's cache misses edits to a callee in another file, can be corrupted by concurrent
compilations, and raises if it is corrupt or has no writable directory. This cache names its
directory by a hash of every input that affects the machine code, and stores each kernel in one
checksummed file that is written atomically. A kernel whose file is invalid is recompiled.
"""

import hashlib
import logging
import os
import pickle
import sys
import uuid
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import nrt

from .compile_time import record_compilation

_CHECKSUM_BYTES = 32
_LOCK_TIMEOUT_SECONDS = 120  # After this, the process that holds the lock is assumed to be hung.


def _compute_digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:20]


@cache
def get_cache_directory() -> Path:
    """Return the cache directory for the kernel sources, library versions, CPU and Numba flags."""
    cache_home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    root_directory = (
        os.environ.get("MAL_CACHE_DIR")
        or os.environ.get("NUMBA_CACHE_DIR")
        or Path(cache_home, "mal")
    )
    sources = [path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))]
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    numba_flags = sorted(
        (name, value)
        for name, value in os.environ.items()
        if name.startswith("NUMBA_") and not name.endswith(("CACHE_DIR", "NUM_THREADS"))
    )
    cpu = cpu_target.target_context.codegen().magic_tuple()
    return Path(root_directory, _compute_digest(sources, versions, cpu, numba_flags))


def _load_overload(dispatcher: Any, path: Path) -> bool:
    """Add the overload at `path` to `dispatcher`. Return False if it is unreadable or corrupt."""
    try:
        contents = path.read_bytes()
    except OSError:
        return False
    checksum, payload = contents[:_CHECKSUM_BYTES], contents[_CHECKSUM_BYTES:]
    if hashlib.sha256(payload).digest() != checksum:
        return False
    context = dispatcher.targetctx
    nrt.rtsys.initialize(context)
    overload = CompileResult._rebuild(context, *pickle.loads(payload))
    context.insert_user_function(overload.entry_point, overload.fndesc, [overload.library])
    dispatcher.add_overload(overload)
    return True


def _save_overload(overload: Any, path: Path) -> None:
    """Write `overload` to `path` atomically, ignoring I/O errors."""
    payload = serialize.dumps(overload._reduce())
    temporary_path = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
    with suppress(OSError):
        try:
            temporary_path.write_bytes(hashlib.sha256(payload).digest() + payload)
            temporary_path.replace(path)
        finally:
            for stale_path in path.parent.glob(f"{path.stem}.*.tmp"):
                stale_path.unlink(missing_ok=True)


@cache
def _get_compile_lock() -> Any:
    """Return the inter-process lock. It avoids duplicate work; correctness does not need it."""
    from filelock import FileLock

    logging.getLogger("mal").info("Compiling kernels. Later runs will reuse them.")
    return FileLock(get_cache_directory() / "compiling.lock", timeout=_LOCK_TIMEOUT_SECONDS)


def enable_disk_cache(dispatcher: Any) -> Any:
    """Patch the Numba `dispatcher` to check the cache before it compiles, and return it."""
    compile_uncached = dispatcher.compile

    def load_or_compile(signature: tuple[Any, ...]) -> Any:
        function = dispatcher.py_func
        source = Path(getattr(function, "source_path", function.__code__.co_filename)).read_bytes()
        path = (
            get_cache_directory()
            / f"{dispatcher.__name__}-{_compute_digest(signature, source)}.bin"
        )
        with global_compiler_lock, record_compilation(), ExitStack() as exit_stack:
            if signature not in dispatcher.overloads and not _load_overload(dispatcher, path):
                with suppress(OSError, NotImplementedError):
                    exit_stack.enter_context(_get_compile_lock())
                # Another process may have compiled the kernel while this one waited for the lock.
                if not _load_overload(dispatcher, path):
                    compile_uncached(signature)
                    _save_overload(dispatcher.overloads[signature], path)
        return dispatcher.overloads[signature].entry_point

    dispatcher.compile = load_or_compile
    return dispatcher

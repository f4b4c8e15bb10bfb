"""The JIT decorators, which define all compile options.

`fastmath` is disabled: evolution amplifies a single rounding difference, so results are
identical across CPUs only if every operation is rounded as written. Kernels never allocate,
so reference counting is disabled too.
"""

from typing import Any, Callable, TypeVar

from numba import config, njit

from .cache import enable_disk_cache
from .unroll_pass import NoRuntimeUnrollCompiler

if config.DISABLE_JIT:
    # The SIMD vector type has no pure-Python implementation.
    raise ImportError("mal's kernels must be compiled: unset NUMBA_DISABLE_JIT", name="mal_kernels")

F = TypeVar("F", bound=Callable[..., Any])

_JIT_OPTIONS = dict(
    error_model="numpy",
    no_cfunc_wrapper=True,
    no_rewrites=True,
    _nrt=False,
    pipeline_class=NoRuntimeUnrollCompiler,
)


def kernel(function: F) -> F:
    """Compile `function` for calls from Python. It is cached on disk and releases the GIL."""
    return enable_disk_cache(njit(nogil=True, **_JIT_OPTIONS)(function))


def device_function(function: F) -> F:
    """Compile `function` for calls from compiled code only."""
    return njit(no_cpython_wrapper=True, **_JIT_OPTIONS)(function)


def inline(function: F) -> F:
    """Compile `function` for inlining into compiled callers, so that vectors stay in registers."""
    return njit(no_cpython_wrapper=True, forceinline=True, **_JIT_OPTIONS)(function)

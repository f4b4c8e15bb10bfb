"""Composition of separately compiled kernels at run time.

A stage is a kernel whose first two parameters are integer counters: (iteration, entry) in the
training loop, where `entry` indexes the log, and (block, step) inside an episode. Calling the
decorated function from Python with the remaining arguments binds them and returns a `Stage`, which
kernels can call by its address. Each reward, policy and optimiser is therefore compiled separately
and only if it is used, and a loop of stages still runs without the interpreter.

A stage's address points to its closure: a function pointer followed by the bound arguments.
"""

from collections.abc import Callable
from functools import cache, cached_property, wraps
from itertools import groupby
from typing import Any, Concatenate, ParamSpec, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .compiler import inline, kernel
from .lanes import Array

P = ParamSpec("P")
Step: TypeAlias = Callable[[int, int], None]  # A Stage, or a Python function of the two counters.

_WORD_BYTES = 8
_CLOSURE_WORDS = 512
_COUNTER_TYPES = types.intp, types.intp


def _get_entry_point_type(context: Any) -> Any:
    """Return the LLVM function type of all stages: (counter, counter, closure address) -> None."""
    return context.call_conv.get_function_type(types.none, (*_COUNTER_TYPES, types.intp))


def _emit_arguments_pointer(
    context: Any, builder: Any, closure_address: Any, arguments_type: Any
) -> Any:
    address = builder.add(closure_address, closure_address.type(_WORD_BYTES))
    return builder.inttoptr(address, context.get_value_type(arguments_type).as_pointer())


def _create_binder(function: Callable[..., None]) -> Any:
    """Return a kernel `(closure, arguments)` that writes a closure of `function` to `closure`."""
    body: Any = inline(function)

    @intrinsic
    def write_closure(typing_context: Any, address_type: Any, arguments_type: Any) -> Any:
        body_signature = typing_context.resolve_function_type(
            types.Dispatcher(body), (*_COUNTER_TYPES, *arguments_type), {}
        )

        def emit_entry_point(context: Any, module: Any, name: str) -> Any:
            """Define a function that loads the arguments from a closure and calls `body`."""
            entry_point = ir.Function(module, _get_entry_point_type(context), name)
            entry_point.linkage = "internal"
            builder = ir.IRBuilder(entry_point.append_basic_block())
            *counters, address = context.call_conv.get_arguments(entry_point)
            pointer = _emit_arguments_pointer(context, builder, address, arguments_type)
            arguments = cgutils.unpack_tuple(builder, builder.load(pointer), len(arguments_type))
            call_body = context.get_function(types.Dispatcher(body), body_signature)
            call_body(builder, [*counters, *arguments])
            context.call_conv.return_native_none(builder)
            return entry_point

        def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            address, arguments = args
            byte_count = context.get_abi_sizeof(context.get_value_type(arguments_type))
            assert byte_count < _WORD_BYTES * _CLOSURE_WORDS
            entry_point = emit_entry_point(context, builder.module, f"{builder.function.name}.1")
            builder.store(entry_point, builder.inttoptr(address, entry_point.type.as_pointer()))
            pointer = _emit_arguments_pointer(context, builder, address, arguments_type)
            builder.store(arguments, pointer)
            return context.get_dummy_value()

        return types.none(address_type, arguments_type), codegen

    def bind_arguments(closure: Array, arguments: Any) -> None:
        write_closure(np.intp(closure.ctypes.data), arguments)

    # The disk cache identifies a kernel by its name and source file, so use those of `function`.
    qualified_name = f"{function.__module__}.{function.__name__}"
    bind_arguments.__name__ = bind_arguments.__qualname__ = qualified_name
    bind_arguments.source_path = function.__code__.co_filename  # type: ignore[attr-defined]
    bind_arguments.body = body  # type: ignore[attr-defined]
    return kernel(bind_arguments)


@intrinsic
def call_stage(_: Any, stage_address: Any, first_counter: Any, second_counter: Any) -> Any:
    """Call the stage at `stage_address` with `first_counter` and `second_counter`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, *counters = args
        pointer_type = _get_entry_point_type(context).as_pointer().as_pointer()
        entry_point = builder.load(builder.inttoptr(address, pointer_type))
        status, _ = context.call_conv.call_function(
            builder, entry_point, types.none, signature.args, [*counters, address]
        )
        with cgutils.if_unlikely(builder, status.is_error):  # Propagate NUMBA_BOUNDSCHECK errors.
            context.call_conv.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.none(types.intp, *_COUNTER_TYPES), codegen


@kernel
def _run_stages(stage_addresses: Array, first_iteration: int, start: int, stop: int) -> None:
    for entry in range(start, stop):
        for stage_index in range(len(stage_addresses)):
            call_stage(stage_addresses[stage_index], first_iteration + entry, entry)


def _resolve_addresses(argument: Any) -> Any:
    """Replace each `Stage` in `argument` by its address, recursing into unnamed tuples."""
    if type(argument) is tuple:
        return tuple(map(_resolve_addresses, argument))
    return argument.address if isinstance(argument, Stage) else argument


class Stage:
    """A kernel with bound arguments, which is compiled on first use.

    The closure holds raw pointers, so this object retains references to the arguments.
    """

    def __init__(self, binder: Any, arguments: tuple[Any, ...]) -> None:
        self.binder = binder
        self.arguments = arguments

    @cached_property
    def address(self) -> int:
        """The address of the closure, for `call_stage`."""
        self._closure = np.empty(_CLOSURE_WORDS, np.intp)
        self.binder(self._closure, _resolve_addresses(self.arguments))
        return int(self._closure.__array_interface__["data"][0])

    @cached_property
    def _address_array(self) -> Array:
        return np.array([self.address])

    def __call__(self, first_counter: int = 0, second_counter: int = 0) -> None:
        """Run the kernel once with `first_counter` and `second_counter`."""
        offset = first_counter - second_counter
        _run_stages(self._address_array, offset, second_counter, second_counter + 1)


def stage(function: Callable[Concatenate[int, int, P], None]) -> Callable[P, Stage]:
    """Decorate `function` so that calling it without its two counters returns a `Stage`.

    An argument may be another `Stage`. `function` receives its address, for `call_stage`.
    """
    binder = _create_binder(function)

    @wraps(function)
    def create_stage(*arguments: Any) -> Stage:
        return Stage(binder, arguments)

    return create_stage  # type: ignore[return-value]


class Loop:
    """A sequence of steps that is run repeatedly. Consecutive stages run in one native call."""

    def __init__(self, *steps: "Step | Loop") -> None:
        """Concatenate `steps`, replacing each nested `Loop` by its steps."""
        self._steps: list[Step] = []
        for step in steps:
            self._steps += step._steps if isinstance(step, Loop) else [step]
        self.is_compiled = all(isinstance(step, Stage) for step in self._steps)

    @cached_property
    def _segments(self) -> list[Any]:
        """The steps, with each group of consecutive stages replaced by an array of addresses."""
        segments: list[Any] = []
        for is_stage, group in groupby(self._steps, lambda step: isinstance(step, Stage)):
            steps: list[Any] = list(group)
            if is_stage:
                segments.append(np.array([step.address for step in steps]))
            else:
                segments.extend(steps)
        return segments

    def run(self, first_iteration: int = 0, start: int = 0, stop: int = 1) -> None:
        """Call the steps with (`first_iteration + entry`, `entry`) for `start <= entry < stop`."""
        if self.is_compiled:
            _run_stages(self._segments[0], first_iteration, start, stop)
            return
        for entry in range(start, stop):
            for segment in self._segments:
                if callable(segment):
                    segment(first_iteration + entry, entry)
                else:
                    _run_stages(segment, first_iteration, entry, entry + 1)


@cache
def _create_fused_binder(first_binder: Any, second_binder: Any) -> Any:
    """Return a binder for a loop over the functions of `first_binder` and `second_binder`."""
    first_body, second_body = first_binder.py_func.body, second_binder.py_func.body

    def run_fused(
        first_iteration: int, iteration_count: int, first_arguments: Any, second_arguments: Any
    ) -> None:
        for entry in range(iteration_count):
            first_body(first_iteration + entry, entry, *first_arguments)
            second_body(first_iteration + entry, entry, *second_arguments)

    run_fused.__name__ = f"{first_binder.__name__}+{second_binder.__name__}"
    return _create_binder(run_fused)


def fuse_stages(first_stage: Stage, second_stage: Stage) -> Stage:
    """Compile `first_stage` and `second_stage` into one loop, to avoid per-iteration overhead.

    Both must be defined in this package, since the cache key omits other source files. Calling the
    result with (`first_iteration`, `iteration_count`) is equivalent to
    `Loop(first_stage, second_stage).run(first_iteration, 0, iteration_count)`.
    """
    binder = _create_fused_binder(first_stage.binder, second_stage.binder)
    return Stage(binder, (first_stage.arguments, second_stage.arguments))

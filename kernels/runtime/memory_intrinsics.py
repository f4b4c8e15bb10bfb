"""Intrinsics for prefetching and memory layout. They affect speed but never results."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .cpu import HAS_AVX2, HAS_AVX512
from .vector import VECTOR_BYTES

PREFETCH_DISTANCE = 16  # Loop iterations between a prefetch and the use of its data.

_MAX_STACK_ELEMENTS = 32


def _emit_prefetch(builder: Any, pointer: Any) -> None:
    function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
    read_access, max_locality, data_cache = map(cgutils.int32_t, (0, 3, 1))
    address = builder.bitcast(pointer, cgutils.voidptr_t)
    builder.call(function, [address, read_access, max_locality, data_cache])


@intrinsic
def prefetch_element(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Prefetch `array[row, column]` into the CPU cache."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        struct = context.make_array(array)(context, builder, args[0])
        indices = [context.cast(builder, args[i], signature.args[i], types.intp) for i in (1, 2)]
        _emit_prefetch(builder, cgutils.get_item_pointer(context, builder, array, struct, indices))
        return context.get_dummy_value()

    return types.none(array, row, column), codegen


@intrinsic
def prefetch_vector(_: Any, view: Any, offset: Any) -> Any:
    """Prefetch the vector at `offset` vectors from the start of `view`. It may be out of bounds."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element_offset = builder.mul(args[1], args[1].type(view.vector_type.lane_count))
        _emit_prefetch(builder, builder.gep(builder.extract_value(args[0], 0), [element_offset]))
        return context.get_dummy_value()

    return types.none(view, types.intp), codegen


@intrinsic
def assume_column_count(_: Any, array: Any, column_count: Any) -> Any:
    """Return the C-contiguous `array` with `shape[1]` replaced by `column_count`.

    The two must be equal. A constant `column_count` makes indexing faster.
    """

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        struct = context.make_array(array)(context, builder, args[0])
        struct.shape = builder.insert_value(struct.shape, args[1], 1)
        return struct._getvalue()

    return array(array, types.intp), codegen


@intrinsic
def align_stack(_: Any) -> Any:
    """Align the caller's stack frame under AVX2, at the cost of one integer register.

    Use it in kernels that spill vector registers: an unaligned vector on the stack may cross a
    page boundary, which can double the kernel's run time.
    """

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if HAS_AVX2 and not HAS_AVX512:
            stack_slot = cgutils.alloca_once(builder, cgutils.int32_t)
            stack_slot.align = VECTOR_BYTES
            # Empty inline assembly with side effects stops LLVM from eliminating the slot.
            asm_type = ir.FunctionType(ir.VoidType(), [stack_slot.type])
            builder.asm(asm_type, "", "r", [stack_slot], side_effect=True)
        return context.get_dummy_value()

    return types.none(), codegen


def _emit_memcpy(builder: Any, array_type: Any, source: Any, destination: Any, count: Any) -> None:
    cgutils.raw_memcpy(builder, destination, source, count, array_type.dtype.bitwidth // 8)


@intrinsic
def copy_to_stack(_: Any, array: Any, size: Any) -> Any:
    """Return a stack copy of `array`, which LLVM can hold in registers.

    The copy is valid until the calling function returns. `size` is `array.size` as a constant of
    at most 32, or 0 to return `array` without copying it.
    """

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        struct = context.make_array(array)(context, builder, args[0])
        stack_buffer = cgutils.alloca_once(builder, struct.data.type.pointee, _MAX_STACK_ELEMENTS)
        _emit_memcpy(builder, array, struct.data, stack_buffer, args[1])
        struct.data = builder.select(cgutils.is_null(builder, args[1]), struct.data, stack_buffer)
        return struct._getvalue()

    return array(array, types.intp), codegen


@intrinsic
def write_back(_: Any, stack_copy: Any, array: Any, size: Any) -> Any:
    """Write `stack_copy`, the result of `copy_to_stack(array, size)`, back to `array`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source = context.make_array(array)(context, builder, args[0])
        destination = context.make_array(array)(context, builder, args[1])
        _emit_memcpy(builder, array, source.data, destination.data, args[2])
        return context.get_dummy_value()

    return types.none(stack_copy, array, types.intp), codegen

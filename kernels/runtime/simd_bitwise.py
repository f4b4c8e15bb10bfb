"""Integer and bitwise operations on float64 vectors, with each lane reinterpreted as a uint64.

An operand may be a vector or an integer, which is broadcast to every lane.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .vector import VectorType, emit_broadcast

_FLOAT64_VECTOR = VectorType(types.float64)
_LLVM_INT64_VECTOR = ir.VectorType(ir.IntType(64), _FLOAT64_VECTOR.lane_count)
_PERMUTE_INTRINSIC = "llvm.x86.avx512.permvar.df.512"

FLOAT64_LANES = _FLOAT64_VECTOR.lane_count  # The same on every CPU.


def _define_integer_intrinsic(emit: Any) -> Any:
    """Return a binary intrinsic that applies the IRBuilder method `emit` to the lanes' bits."""

    def typer(_: Any, left: Any, right: Any) -> Any:
        def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            operands = []
            for value, value_type in zip(args, signature.args, strict=True):
                if value_type != _FLOAT64_VECTOR:
                    integer = context.cast(builder, value, value_type, types.uint64)
                    scalar = builder.bitcast(integer, ir.DoubleType())
                    value = emit_broadcast(context, builder, scalar, types.float64, _FLOAT64_VECTOR)
                operands.append(builder.bitcast(value, _LLVM_INT64_VECTOR))
            return builder.bitcast(emit(builder, *operands), _FLOAT64_VECTOR.llvm_type)

        return _FLOAT64_VECTOR(left, right), codegen

    return intrinsic(typer)


add_uint64 = _define_integer_intrinsic(ir.IRBuilder.add)
subtract_uint64 = _define_integer_intrinsic(ir.IRBuilder.sub)
bitwise_and = _define_integer_intrinsic(ir.IRBuilder.and_)
bitwise_or = _define_integer_intrinsic(ir.IRBuilder.or_)
bitwise_xor = _define_integer_intrinsic(ir.IRBuilder.xor)
shift_left = _define_integer_intrinsic(ir.IRBuilder.shl)
shift_right = _define_integer_intrinsic(ir.IRBuilder.lshr)


@intrinsic
def splat_float64(_: Any, scalar: Any) -> Any:
    """Return a float64 vector with `scalar` in every lane."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit_broadcast(context, builder, args[0], scalar, _FLOAT64_VECTOR)

    return _FLOAT64_VECTOR(scalar), codegen


@intrinsic
def gather_from_table(_: Any, table: Any, size: Any, indices: Any) -> Any:
    """Return the vector whose lane i is `table[indices[i]]`. Requires AVX-512.

    `size` is the length of `table`, as a constant of at most `FLOAT64_LANES`. An out-of-range index
    gives an unspecified value.
    """

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        table_value, size_value, float_indices = args
        data = context.make_array(table)(context, builder, table_value).data
        llvm_type = _FLOAT64_VECTOR.llvm_type
        table_vector = ir.Constant(llvm_type, None)
        for lane in range(FLOAT64_LANES):
            index = size_value.type(lane)
            is_in_bounds = builder.icmp_signed("<", index, size_value)
            index = builder.select(is_in_bounds, index, index.type(0))
            element = builder.load(builder.gep(data, [index]))
            table_vector = builder.insert_element(table_vector, element, cgutils.int32_t(lane))
        function_type = ir.FunctionType(llvm_type, [llvm_type, _LLVM_INT64_VECTOR])
        function = cgutils.get_or_insert_function(builder.module, function_type, _PERMUTE_INTRINSIC)
        integer_indices = builder.fptosi(float_indices, _LLVM_INT64_VECTOR)
        return builder.call(function, [table_vector, integer_indices])

    return _FLOAT64_VECTOR(table, types.intp, indices), codegen

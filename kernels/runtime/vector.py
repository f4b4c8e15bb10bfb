"""A Numba type for SIMD vectors of floats, with its arithmetic.

Kernels use it like a scalar, and LLVM lowers it for the target CPU. A scalar operand is broadcast
to every lane. A comparison returns a mask, for use with `where`.
"""

import operator
from typing import Any, Callable, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .cpu import HAS_AVX2, HAS_AVX512

Vector: TypeAlias = Any  # The annotation for a value of VectorType.

VECTOR_BYTES = 64  # The size of a float64 vector, and the alignment of all vector arrays.
# The lane count of a float32 vector. The rover kernels use one lane per team. Results do not
# depend on this value.
LANES = 16 if HAS_AVX512 else 8

_INT32 = ir.IntType(32)


class VectorType(types.Type):
    """The Numba type of a SIMD vector of `dtype`, which is float32 or float64."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lane_count = LANES if dtype.bitwidth == 32 else VECTOR_BYTES // 8
        element_type = ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType()
        self.llvm_type = ir.VectorType(element_type, self.lane_count)
        super().__init__(f"vector({dtype})")


class MaskType(types.Type):
    """The Numba type of a vector of `lane_count` booleans."""

    def __init__(self, lane_count: int) -> None:
        self.lane_count = lane_count
        self.llvm_type = ir.VectorType(ir.IntType(1), lane_count)
        super().__init__(f"mask({lane_count})")


@register_model(VectorType)
@register_model(MaskType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, numba_type.llvm_type)


def _infer_vector_type(operand_types: Any) -> Any:
    """Return the first vector type in `operand_types`, or the float32 one if there is none."""
    vector_types = (operand for operand in operand_types if isinstance(operand, VectorType))
    return next(vector_types, VectorType(types.float32))


def emit_broadcast(
    context: Any, builder: Any, value: Any, value_type: Any, vector_type: Any
) -> Any:
    """Broadcast the LLVM `value` to `vector_type`, unless `value_type` is a vector or a mask."""
    if isinstance(value_type, (VectorType, MaskType)):
        return value
    scalar = context.cast(builder, value, value_type, vector_type.dtype)
    undefined = ir.Constant(vector_type.llvm_type, ir.Undefined)
    vector = builder.insert_element(undefined, scalar, _INT32(0))
    zero_indices = ir.Constant(ir.VectorType(_INT32, vector_type.lane_count), None)
    return builder.shuffle_vector(vector, undefined, zero_indices)


def _make_codegen(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Return a code generator that broadcasts its operands and calls `emit(builder, *operands)`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector_type = _infer_vector_type(signature.args)
        operands = [
            emit_broadcast(context, builder, value, value_type, vector_type)
            for value, value_type in zip(args, signature.args, strict=True)
        ]
        return emit(builder, *operands)

    return codegen


def _register_operator(
    binary_operator: Any, emit: Callable[..., Any], is_comparison: bool = False
) -> None:
    def typer(left: Any, right: Any) -> Any:
        if not isinstance(left, VectorType) and not isinstance(right, VectorType):
            return None
        vector_type = _infer_vector_type((left, right))
        return MaskType(vector_type.lane_count) if is_comparison else vector_type

    type_callable(binary_operator)(lambda context: typer)
    lower_builtin(binary_operator, VectorType, VectorType)(_make_codegen(emit))
    lower_builtin(binary_operator, VectorType, types.Number)(_make_codegen(emit))
    lower_builtin(binary_operator, types.Number, VectorType)(_make_codegen(emit))


def _make_comparison_emitter(predicate: str) -> Callable[..., Any]:
    return lambda builder, left, right: builder.fcmp_ordered(predicate, left, right)


for _name, _instruction in dict(add="fadd", sub="fsub", mul="fmul", truediv="fdiv").items():
    _register_operator(getattr(operator, _name), getattr(ir.IRBuilder, _instruction))
    _register_operator(getattr(operator, f"i{_name}"), getattr(ir.IRBuilder, _instruction))
for _name, _predicate in dict(lt="<", le="<=", gt=">", ge=">=", eq="==").items():
    _register_operator(
        getattr(operator, _name), _make_comparison_emitter(_predicate), is_comparison=True
    )


def _define_vector_intrinsic(emit: Callable[..., Any], *operand_types: Any) -> tuple[Any, Any]:
    """Return the signature and code generator of an intrinsic that returns a vector."""
    return _infer_vector_type(operand_types)(*operand_types), _make_codegen(emit)


def _make_llvm_call_emitter(intrinsic_name: str) -> Callable[..., Any]:
    def emit_call(builder: Any, *operands: Any) -> Any:
        llvm_type = operands[0].type
        function_type = ir.FunctionType(llvm_type, [llvm_type] * len(operands))
        name = f"llvm.{intrinsic_name}.v{llvm_type.count}{llvm_type.element.intrinsic_name}"
        function = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(function, operands)

    return emit_call


def _emit_minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _emit_maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@intrinsic
def splat(_: Any, scalar: Any) -> Any:
    """Return a float32 vector with `scalar` in every lane."""
    return _define_vector_intrinsic(lambda builder, vector: vector, scalar)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return `a * b + c` with a single rounding."""
    return _define_vector_intrinsic(_make_llvm_call_emitter("fma"), a, b, c)


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    """Return the lane-wise square root of `x`."""
    return _define_vector_intrinsic(_make_llvm_call_emitter("sqrt"), x)


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    """Return the lane-wise minimum of `a` and `b`, or `b` where either is NaN."""
    return _define_vector_intrinsic(_emit_minimum, a, b)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """Return the lane-wise maximum of `a` and `b`, or `b` where either is NaN."""
    return _define_vector_intrinsic(_emit_maximum, a, b)


@intrinsic
def clip(_: Any, x: Any, low: Any, high: Any) -> Any:
    """Clamp `x` to [`low`, `high`]. NaN becomes `low`."""

    def emit_clip(builder: Any, value: Any, lower_bound: Any, upper_bound: Any) -> Any:
        return _emit_minimum(builder, _emit_maximum(builder, value, lower_bound), upper_bound)

    return _define_vector_intrinsic(emit_clip, x, low, high)


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    """Return `a` in the lanes where `mask` is true, and `b` in the others."""

    def emit_select(builder: Any, *operands: Any) -> Any:
        result = builder.select(*operands)
        if HAS_AVX2 and not HAS_AVX512 and result.type.element == ir.DoubleType():
            # The fence stops LLVM from using AVX2's masked store, which is very slow on AMD CPUs.
            return _make_llvm_call_emitter("arithmetic.fence")(builder, result)
        return result

    return _define_vector_intrinsic(emit_select, mask, a, b)


def _define_reduction(emit_combine: Callable[..., Any], vector_type: Any) -> tuple[Any, Any]:
    """Return the signature and code generator of a tree reduction with `emit_combine`."""

    def emit_reduction(builder: Any, vector: Any) -> Any:
        while (half_count := vector.type.count // 2) > 0:
            index_type = ir.VectorType(_INT32, half_count)
            low_indices = ir.Constant(index_type, list(range(half_count)))
            high_indices = ir.Constant(index_type, list(range(half_count, 2 * half_count)))
            low_half = builder.shuffle_vector(vector, vector, low_indices)
            high_half = builder.shuffle_vector(vector, vector, high_indices)
            vector = emit_combine(builder, low_half, high_half)
        return builder.extract_element(vector, _INT32(0))

    return vector_type.dtype(vector_type), _make_codegen(emit_reduction)


@intrinsic
def reduce_sum(_: Any, vector: Any) -> Any:
    """Return the sum of the lanes of `vector`, by repeatedly adding its upper and lower halves."""
    return _define_reduction(ir.IRBuilder.fadd, vector)


@intrinsic
def reduce_min(_: Any, vector: Any) -> Any:
    """Return the minimum of the lanes of `vector`."""
    return _define_reduction(_emit_minimum, vector)


@intrinsic
def reduce_max(_: Any, vector: Any) -> Any:
    """Return the maximum of the lanes of `vector`."""
    return _define_reduction(_emit_maximum, vector)


@intrinsic
def permute_lanes(_: Any, vector: Any, lane_indices: Any) -> Any:
    """Return the vector whose lane i is `vector[lane_indices[i]]`. Both operands are float32."""

    def emit_permute(builder: Any, source: Any, float_indices: Any) -> Any:
        indices = builder.fptosi(float_indices, ir.VectorType(_INT32, vector.lane_count))
        if HAS_AVX2:  # LLVM does not always reduce the loop below to this single instruction.
            name = "llvm.x86." + ("avx512.permvar.sf.512" if HAS_AVX512 else "avx2.permps")
            function_type = ir.FunctionType(source.type, [source.type, indices.type])
            function = cgutils.get_or_insert_function(builder.module, function_type, name)
            return builder.call(function, [source, indices])
        result = source
        for lane in map(_INT32, range(vector.lane_count)):
            value = builder.extract_element(source, builder.extract_element(indices, lane))
            result = builder.insert_element(result, value, lane)
        return result

    return _define_vector_intrinsic(emit_permute, vector, lane_indices)


@intrinsic
def get_lane_indices(_: Any) -> Any:
    """Return the float32 vector (0, 1, ..., `LANES` - 1)."""
    vector_type = VectorType(types.float32)

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return ir.Constant(vector_type.llvm_type, [float(lane) for lane in range(LANES)])

    return vector_type(), codegen


@intrinsic
def to_bitmask(_: Any, mask: Any) -> Any:
    """Return `mask` as an integer whose bit i is set if lane i is true."""

    def emit_bitmask(builder: Any, value: Any) -> Any:
        return builder.zext(builder.bitcast(value, ir.IntType(mask.lane_count)), ir.IntType(64))

    return types.int64(mask), _make_codegen(emit_bitmask)


@intrinsic
def find_highest_bit(_: Any, integer: Any) -> Any:
    """Return the index of the highest set bit of `integer`, or -1 if it is 0."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sub(args[0].type(63), builder.ctlz(args[0], cgutils.false_bit))

    return types.int64(types.int64), codegen


@intrinsic
def find_lowest_bit(_: Any, integer: Any) -> Any:
    """Return the index of the lowest set bit of `integer`, or 64 if it is 0."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return types.int64(types.int64), codegen


@intrinsic
def count_bits(_: Any, integer: Any) -> Any:
    """Return the number of set bits in `integer`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.int64), codegen

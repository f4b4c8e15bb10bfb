"""Views of NumPy arrays as arrays of SIMD vectors.

`lanes(array)` views a C-contiguous array whose last axis is one vector. Indexing some of the
view's axes gives a view of the remaining axes, indexing all of them gives a vector, and one more
index gives a single lane. A view is a pointer and a shape, so creating or passing one has no
overhead. Negative indices do not wrap. `NUMBA_BOUNDSCHECK=1` enables bounds checks.

In per-team arrays, a lane holds one team and a block is a group of `LANES` teams.
"""

import math
import operator
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from .compiler import inline
from .vector import (
    LANES,
    VECTOR_BYTES,
    VectorType,
    emit_broadcast,
    get_lane_indices,
    reduce_sum,
    splat,
    where,
)

Array: TypeAlias = NDArray[Any]
View: TypeAlias = Any  # The annotation for a value of ViewType.


def allocate_vectors(*shape: int, dtype: Any = np.float32) -> Array:
    """Return a zeroed, cache-line-aligned array of `dtype` with shape [*`shape`, lane]."""
    itemsize = np.dtype(dtype).itemsize
    lane_count = LANES if itemsize == 4 else VECTOR_BYTES // itemsize
    byte_count = math.prod(shape) * lane_count * itemsize
    buffer = np.zeros(byte_count + VECTOR_BYTES, np.uint8)
    offset = -buffer.ctypes.data % VECTOR_BYTES
    return buffer[offset : offset + byte_count].view(dtype).reshape(*shape, lane_count)


def count_blocks(team_count: int) -> int:
    """Return the number of blocks for `team_count` teams: ceil(`team_count` / `LANES`)."""
    return -(-team_count // LANES)


@inline
def split_team_index(team_index: int) -> tuple[int, int]:
    """Return the (block, lane) indices of `team_index`."""
    return team_index // LANES, team_index % LANES


@inline
def sum_over_teams(values: View, team_count: int) -> float:
    """Return the sum of the first `team_count` lanes of `values`, a view with shape [block].

    The summation order is the same for 8 and 16 lanes, so the result does not depend on the CPU.
    """
    even_sum = odd_sum = splat(0)
    for block in range(len(values)):
        masked_values = where(get_lane_indices() < team_count - block * LANES, values[block], 0)
        if LANES == 8 and block & 1:
            odd_sum += masked_values
        else:
            even_sum += masked_values
    return reduce_sum(even_sum + odd_sum)


def to_lanes(team_values: Array) -> Array:
    """Copy `team_values`, [team, ...], to a float32 array [block, ..., lane], padded with zeros."""
    packed = allocate_vectors(count_blocks(len(team_values)), *team_values.shape[1:])
    for block, packed_block in enumerate(packed):
        rows = team_values[block * LANES : (block + 1) * LANES]
        packed_block[..., : len(rows)] = rows.transpose(*range(1, rows.ndim), 0)
    return packed


def from_lanes(packed: Array, team_count: int) -> Array:
    """Copy the first `team_count` teams of `packed`, [block, ..., lane], to [team, ...]."""
    lane_axis = packed.ndim - 1
    lane_count = packed.shape[-1]  # Differs from LANES in a checkpoint from another CPU.
    block_count = -(-team_count // lane_count)
    transposed = packed[:block_count].transpose(0, lane_axis, *range(1, lane_axis)).copy()
    return transposed.reshape(len(transposed) * lane_count, *packed.shape[1:-1])[:team_count]


class ViewType(types.Type):
    """The Numba type of an `ndim`-dimensional array whose elements have `vector_type`."""

    def __init__(self, vector_type: VectorType, ndim: int) -> None:
        self.vector_type = vector_type
        self.ndim = ndim
        super().__init__(f"view({vector_type}, {ndim})")


@register_model(ViewType)
class _ViewModel(models.StructModel):
    def __init__(self, manager: Any, view_type: ViewType) -> None:
        data_member = "data", types.CPointer(view_type.vector_type.dtype)
        shape_members = [(f"axis{axis}", types.intp) for axis in range(view_type.ndim)]
        super().__init__(manager, view_type, [data_member, *shape_members])


def _emit_view_struct(context: Any, builder: Any, view_type: ViewType, *members: Any) -> Any:
    return cgutils.make_anonymous_struct(builder, members, context.get_value_type(view_type))


def _emit_item_pointer(
    context: Any, builder: Any, view_type: Any, view: Any, index_type: Any, index: Any
) -> Any:
    """Return the pointer to `view[index]` and the lengths of the axes that are not indexed."""
    pointer, *shape = cgutils.unpack_tuple(builder, view, view_type.ndim + 1)
    shape.append(cgutils.intp_t(view_type.vector_type.lane_count))
    is_tuple = isinstance(index_type, types.BaseTuple)
    indices = cgutils.unpack_tuple(builder, index) if is_tuple else [index]
    for axis, axis_index in enumerate(indices):
        axis_index_type = index_type[axis] if is_tuple else index_type
        offset = context.cast(builder, axis_index, axis_index_type, types.intp)
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, offset, shape[axis], axis)
        stride = shape[-1] if axis < view_type.ndim else cgutils.intp_t(1)
        for length in shape[axis + 1 : -1]:
            stride = builder.mul(stride, length)
        pointer = builder.gep(pointer, [builder.mul(offset, stride)], inbounds=True)
    return pointer, shape[len(indices) : -1]


def _infer_item_type(view_type: Any, index_type: Any) -> Any:
    """Return the type of `view[index]`: a view, a vector or a scalar. None if not a view."""
    if not isinstance(view_type, ViewType):
        return None
    index_count = len(index_type) if isinstance(index_type, types.BaseTuple) else 1
    remaining_ndim = view_type.ndim - index_count
    if remaining_ndim > 0:
        return ViewType(view_type.vector_type, remaining_ndim)
    return {0: view_type.vector_type, -1: view_type.vector_type.dtype}[remaining_ndim]


def _infer_setitem_type(view_type: Any, index_type: Any, value_type: Any) -> Any:
    return types.none if isinstance(view_type, ViewType) else None


def _infer_len_type(view_type: Any) -> Any:
    return types.intp if isinstance(view_type, ViewType) else None


type_callable(operator.getitem)(lambda context: _infer_item_type)
type_callable(operator.setitem)(lambda context: _infer_setitem_type)
type_callable(len)(lambda context: _infer_len_type)


@lower_builtin(operator.getitem, ViewType, types.Any)
def _lower_getitem(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    view_type, index_type = signature.args
    view, index = args
    item_type = signature.return_type
    pointer, shape = _emit_item_pointer(context, builder, view_type, view, index_type, index)
    if isinstance(item_type, ViewType):
        return _emit_view_struct(context, builder, item_type, pointer, *shape)
    pointer_type = context.get_value_type(item_type).as_pointer()
    return builder.load(builder.bitcast(pointer, pointer_type), align=4)


@lower_builtin(operator.setitem, ViewType, types.Any, types.Any)
def _lower_setitem(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    view_type, index_type, value_type = signature.args
    view, index, value = args
    pointer, _ = _emit_item_pointer(context, builder, view_type, view, index_type, index)
    item_type = _infer_item_type(view_type, index_type)
    if item_type == view_type.vector_type:
        value = emit_broadcast(context, builder, value, value_type, item_type)
    else:
        value = context.cast(builder, value, value_type, item_type)
    builder.store(value, builder.bitcast(pointer, ir.PointerType(value.type)), align=4)
    return context.get_dummy_value()


@lower_builtin(len, ViewType)
def _lower_len(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.extract_value(args[0], 1)


def _define_view_intrinsic(array_type: Any, split_last_axis: bool) -> Any:
    """Return the signature and code generator that view an array of `array_type`.

    The array's last axis is several vectors if `split_last_axis`, and otherwise exactly one.
    """
    if not isinstance(array_type, types.Array) or array_type.layout != "C":
        return None
    vector_type = VectorType(array_type.dtype)
    view_type = ViewType(vector_type, array_type.ndim if split_last_axis else array_type.ndim - 1)

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(array_type)(context, builder, args[0])
        *shape, last_length = cgutils.unpack_tuple(builder, array.shape)
        if split_last_axis:
            shape.append(builder.udiv(last_length, last_length.type(vector_type.lane_count)))
        return _emit_view_struct(context, builder, view_type, array.data, *shape)

    return view_type(array_type), codegen


@intrinsic
def lanes(_: Any, array: Any) -> Any:
    """View `array`, [..., lane], as vectors with shape [...]."""
    return _define_view_intrinsic(array, split_last_axis=False)


@intrinsic
def view_as_vectors(_: Any, array: Any) -> Any:
    """View `array`, [..., n], as vectors with shape [..., n // lane count]."""
    return _define_view_intrinsic(array, split_last_axis=True)


@intrinsic
def slice_view(_: Any, view: Any, start: Any, count: Any) -> Any:
    """Return `view[start : start + count]`."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, shape = _emit_item_pointer(context, builder, view, args[0], types.intp, args[1])
        return _emit_view_struct(context, builder, view, pointer, args[2], *shape)

    return view(view, types.intp, types.intp), codegen


@intrinsic
def flatten_view(_: Any, view: Any) -> Any:
    """Return the two-dimensional `view` as a one-dimensional view."""
    flat_type = ViewType(view.vector_type, 1)

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, row_count, column_count = cgutils.unpack_tuple(builder, args[0], 3)
        length = builder.mul(row_count, column_count)
        return _emit_view_struct(context, builder, flat_type, pointer, length)

    return flat_type(view), codegen

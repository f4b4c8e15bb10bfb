"""Specialisation of kernels on the integer and boolean fields of a named tuple.

`specialise_record(record)` has the attributes of `record`, but its int and bool fields are
compile-time constants: branches on them are eliminated, and loops over them are unrolled. Each
combination of values is compiled on first use.
"""

import operator
from collections import namedtuple
from functools import cache
from typing import Any, ClassVar, TypeVar, cast

from numba import typeof, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

RecordT = TypeVar("RecordT", bound=tuple[Any, ...])


class _SpecialisedRecord:
    """The base of named tuples whose constant fields are class attributes."""

    constants: ClassVar[dict[str, int]]


@cache
def _create_specialised_class(
    record_class: Any, constant_items: tuple[tuple[str, int], ...]
) -> Any:
    """Return a variant of `record_class` with the (name, value) `constant_items` fixed."""
    constants = dict(constant_items)
    # Numba's dispatcher distinguishes named tuples by class name, so it must encode the constants.
    suffixes = [f"{name}{int(value)}" for name, value in constant_items]
    class_name = "_".join([record_class.__name__, *suffixes])
    field_names = [name for name in record_class._fields if name not in constants]
    tuple_class = namedtuple(class_name, field_names)  # type: ignore[misc]
    return type(class_name, (_SpecialisedRecord, tuple_class), dict(constants, constants=constants))


def specialise_record(record: RecordT) -> RecordT:
    """Return a copy of the named tuple `record` whose ints and bools are compile-time constants."""
    values = record._asdict()  # type: ignore[attr-defined]
    constant_items = tuple(item for item in values.items() if isinstance(item[1], int))
    runtime_values = (value for value in values.values() if not isinstance(value, int))
    return cast(RecordT, _create_specialised_class(type(record), constant_items)(*runtime_values))


def get_static_size(size: int, *static_sizes: int) -> int:
    """Return `size` if it is in `static_sizes`, else 0, which makes kernels use the array shape."""
    return size if size in static_sizes else 0


class _SpecialisedRecordType(types.Type):
    def __init__(self, name: str, constants: dict[str, int], field_types: dict[str, Any]) -> None:
        self.constants = constants
        self.field_types = field_types
        super().__init__(f"{name}({', '.join(map(str, field_types.values()))})")


@typeof_impl.register(_SpecialisedRecord)
def _infer_record_type(record: Any, _: Any) -> _SpecialisedRecordType:
    field_types = {name: typeof(value) for name, value in record._asdict().items()}
    return _SpecialisedRecordType(type(record).__name__, record.constants, field_types)


@register_model(_SpecialisedRecordType)
class _SpecialisedRecordModel(models.StructModel):
    def __init__(self, manager: Any, record_type: _SpecialisedRecordType) -> None:
        super().__init__(manager, record_type, list(record_type.field_types.items()))


@unbox(_SpecialisedRecordType)
def _unbox_record(record_type: _SpecialisedRecordType, record: Any, unboxer: Any) -> Any:
    fields = [
        unboxer.unbox(field_type, unboxer.pyapi.tuple_getitem(record, index)).value
        for index, field_type in enumerate(record_type.field_types.values())
    ]
    struct_type = unboxer.context.get_value_type(record_type)
    return NativeValue(
        cgutils.make_anonymous_struct(unboxer.builder, fields, struct_type),
        is_error=unboxer.pyapi.c_api_error(),
    )


@infer_getattr
class _SpecialisedRecordAttributes(AttributeTemplate):
    key = _SpecialisedRecordType

    def generic_resolve(self, record_type: _SpecialisedRecordType, name: str) -> Any:
        if name in record_type.constants:
            return typeof(record_type.constants[name])
        return record_type.field_types[name]


@lower_getattr_generic(_SpecialisedRecordType)
def _lower_getattr(
    context: Any, builder: Any, record_type: _SpecialisedRecordType, record: Any, name: str
) -> Any:
    if name in record_type.constants:
        constant = record_type.constants[name]
        return context.get_constant(typeof(constant), constant)
    return builder.extract_value(record, operator.indexOf(record_type.field_types, name))

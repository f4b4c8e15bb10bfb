"""Conversion between option values and the integer enums that kernels branch on."""

from enum import IntEnum


def list_option_values(enum_class: type[IntEnum]) -> tuple[str, ...]:
    """Return the member names of `enum_class` as option values: `A_B` becomes "a-b"."""
    return tuple(member.name.lower().replace("_", "-") for member in enum_class)


def get_enum_value(enum_class: type[IntEnum], option_value: str) -> int:
    """Return the integer value of the member of `enum_class` that `option_value` names."""
    return enum_class[option_value.upper().replace("-", "_")].value

"""What the learning methods share in declaring their options."""

from enum import IntEnum

from mal_kernels.runtime.enums import list_option_values

from ..config.setting_field import parameter
from ..config.validators import Choice

# The sections of `--help`.
REWARD, RULES, POLICY, EVOLUTION = "Reward", "Rules", "Policy", "Evolution"


def declare_enum_parameter(enum: type[IntEnum], section: str, help: str) -> str:
    """Declare a method's field whose values are the members of `enum`.

    The first member is the default. `help` describes the option in `section` of `--help`.
    """
    return parameter(list_option_values(enum)[0], Choice(*list_option_values(enum)), section, help)

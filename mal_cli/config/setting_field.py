"""The declaration of one setting as a dataclass field, and the formatting of its name and value."""

import dataclasses
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from .params import PARAM_FIELD, PARAM_PREFIX, is_param
from .source import Source
from .validators import CURRENT_DIRECTORY, Validator

T = TypeVar("T")

_METADATA_KEY = "setting"


class SettingCategory(Enum):
    """What a setting affects. Comparison, grouping and tuning all depend on the category."""

    TASK = "task"  # the problem, and how a result is measured
    BUDGET = "budget"  # the amount of training experience
    METHOD = "method"  # the learning algorithm and its hyperparameters
    SAMPLING = "sampling"  # which runs are executed or stored, but not the definition of a run


class Setting(NamedTuple):
    """The declaration of one setting. `setting` documents the fields."""

    name: str
    default: Any
    validator: Validator
    help: str
    section: str
    depends_on: tuple[str, ...]
    category: SettingCategory
    search_range: str = ""

    @classmethod
    def from_field(cls, field: "dataclasses.Field[Any]") -> "Setting":
        """Return the declaration of a dataclass `field` that `setting` or `parameter` created."""
        return field.metadata[_METADATA_KEY]._replace(name=field.name)

    def parse_value(
        self, raw: Any, base_directory: Path = CURRENT_DIRECTORY, origin: str = ""
    ) -> Any:
        """Return the validated value of `raw`. "none" clears a setting whose default is None.

        Args:
            raw: A command-line string, a TOML value or a Python object.
            base_directory: The directory that relative paths are resolved against.
            origin: The file or option that supplied `raw`, for error messages; "" for the
                setting's command-line option.
        """
        is_optional = self.default is None and not is_param(self.name)
        if is_optional and (raw is None or str(raw).lower() == "none"):
            return None
        error_prefix = (
            f"{origin}: {format_setting_key(self.name)}"
            if origin
            else format_option_name(self.name)
        )
        return self.validator.parse_named_value(raw, error_prefix, base_directory)


def setting(
    default: T,
    validator: Validator,
    section: str,
    help: str,
    depends_on: tuple[str, ...] = (),
    category: SettingCategory = SettingCategory.TASK,
    search_range: str = "",
) -> T:
    """Declare a field of a `Settings` class, as `dataclasses.field` does.

    Args:
        default: The value if neither the user nor the preset specifies one.
        validator: Parses and checks the value.
        section: The heading that `--help` and the docs list the option under.
        help: The option's description, without a final full stop.
        depends_on: The names of the settings that its value may be derived from.
        category: What the setting affects.
        search_range: The range that `mal tune` searches by default, in the syntax of `--search`,
            such as "log:0.01:1"; "" if it is not tuned by default.
    """
    declaration = Setting("", default, validator, help, section, depends_on, category, search_range)
    return dataclasses.field(default=default, metadata={_METADATA_KEY: declaration})


def parameter(
    default: T,
    validator: Validator,
    section: str,
    help: str,
    depends_on: tuple[str, ...] = (),
    search_range: str = "",
) -> T:
    """Declare a field of a `Method`: a `setting`, with the same arguments, of category METHOD."""
    return setting(
        default, validator, section, help, depends_on, SettingCategory.METHOD, search_range
    )


def declare_retired_settings(**declarations: tuple[Any, Validator]) -> dict[str, Setting]:
    """Return a schema's `retired_settings`, from the (default, validator) of each, by name."""
    return {
        name: Setting(name, default, validator, "", "", (), SettingCategory.METHOD)
        for name, (default, validator) in declarations.items()
    }


def format_setting_key(name: str) -> str:
    """Return the field `name` as users write it, with hyphens. `param.NAME` is unchanged."""
    if name == "from_trace":  # `from` is a Python keyword, so it can't be the field's name
        return "from"
    return name if is_param(name) else name.replace("_", "-")


def format_option_name(name: str) -> str:
    """Return the command-line option of the setting `name`, such as `--burn-in` or `--param w`."""
    return (
        f"--{PARAM_FIELD} {name.removeprefix(PARAM_PREFIX)}"
        if is_param(name)
        else "--" + format_setting_key(name)
    )


def to_json_value(value: Any) -> Any:
    """Return a setting's `value` for JSON: a tuple becomes a list, and a `Source` its label."""
    if isinstance(value, tuple):
        return [to_json_value(item) for item in value]
    return str(value) if isinstance(value, Source) else value


def format_setting_value(value: Any) -> str:
    """Return a setting's `value` in the syntax of `--vary`, with `/` between a list's items."""
    if isinstance(value, (tuple, list)):
        return "/".join(map(format_setting_value, value))
    if isinstance(value, float):
        return f"{value:.12g}"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)

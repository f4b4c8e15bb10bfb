"""Selection of runs by NAME=VALUE conditions, and unambiguous labels for setting values."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..config.params import is_param
from ..config.setting_field import format_setting_key, format_setting_value
from ..config.settings import Settings
from ..config.source import Source
from ..errors import InputError, make_unknown_name_error
from .ranges import unwrap_repeated

AllowedValues = dict[str, set[Any]]  # by setting name
# By setting name, a map from resolved values to the explicit forms that users may write instead.
ValueAliases = dict[str, dict[Any, Any]]

MAX_LISTED_VALUES = 12  # in an error message


def format_distinct_value(value: Any, other_values: Iterable[Any]) -> str:
    """Format `value` with enough detail to distinguish it from `other_values`."""
    collisions = [
        other
        for other in other_values
        if other != value and format_setting_value(other) == format_setting_value(value)
    ]
    if not collisions:
        return format_setting_value(value)
    if isinstance(value, tuple):
        return "/".join(
            format_distinct_value(item, (other[index] for other in collisions))
            for index, item in enumerate(value)
        )
    return f"{value}@{value.digest[:6]}" if isinstance(value, Source) else repr(value)


def _matches_source(value_text: str, source: Source) -> bool:
    """Return whether `value_text` is the function name, PATH@DIGEST or path of `source`."""
    if value_text in (source.function, f"{source}@{source.digest[:6]}"):
        return True
    return os.path.abspath(value_text) == os.path.abspath(str(source))


def match_values(
    schema: type[Settings],
    name: str,
    value_text: str,
    values: Sequence[Any],
    aliases: Mapping[Any, Any],
) -> set[Any]:
    """Return the `values` that `value_text` refers to.

    Files compare equal by content, so one path also matches a file that was used under another.

    Args:
        schema: The settings class.
        name: The name of a setting, or the domain's name for a replicate.
        value_text: The value as the user wrote it.
        values: The values of the setting that occur in the runs.
        aliases: The explicit form of each of `values` that has a different one.
    """
    if name == schema.replicate_name:
        return {value for value in values if value_text == str(value)}
    sources = [value for value in values if isinstance(value, Source)]
    if source_matches := {source for source in sources if _matches_source(value_text, source)}:
        return source_matches
    setting = schema.find_setting(name)
    parsed_value = unwrap_repeated(setting, setting.parse_value(value_text))
    if isinstance(parsed_value, Source):
        return {parsed_value} & set(sources)
    if exact_matches := {value for value in values if value == parsed_value}:
        return exact_matches
    return {
        value
        for value in values
        if format_setting_value(parsed_value)
        in (format_setting_value(value), format_setting_value(aliases.get(value, value)))
    }


def parse_conditions(
    schema: type[Settings],
    condition_specs: Iterable[str],
    option_name: str,
    available_values: Mapping[str, Sequence[Any]],
    aliases: ValueAliases | None = None,
) -> AllowedValues:
    """Return the values that the conditions allow for each setting.

    Args:
        schema: The settings class.
        condition_specs: NAME=VALUE or NAME=V1,V2 strings.
        option_name: The command-line option, for error messages.
        available_values: The values that occur in the runs, by name. Any other is rejected.
        aliases: The explicit forms of resolved values, by name, which also match.
    """
    allowed: AllowedValues = {}
    for spec in condition_specs:
        name, separator, value_list = (part.strip() for part in spec.partition("="))
        if not separator:
            raise InputError(f"{option_name} takes NAME=VALUE, not {spec!r}")
        if name != schema.replicate_name:
            name = schema.find_setting(name, option_name).name
        if is_param(name) and name not in available_values:
            if param_names := list(filter(is_param, available_values)):
                raise InputError(
                    f"{option_name}: {make_unknown_name_error('parameter', name, param_names)}"
                )
            raise InputError(f"{option_name}: no run was given {name}")
        if name not in available_values:
            raise InputError(
                f"{option_name}: runs that differ only in {format_setting_key(name)} "
                "are pooled, not compared"
            )
        values = available_values[name]
        value_aliases = (aliases or {}).get(name, {})
        for value_text in map(str.strip, value_list.split(",")):
            try:
                matches = match_values(schema, name, value_text, values, value_aliases)
            except InputError:
                matches = set()
            if not matches:
                raise InputError(
                    f"{option_name}: no run has {format_setting_key(name)}={value_text}; "
                    f"there are {_format_value_list(values)}"
                )
            allowed.setdefault(name, set()).update(matches)
    return allowed


def _format_value_list(values: Iterable[Any]) -> str:
    value_texts = list(dict.fromkeys(map(format_setting_value, values)))
    if len(value_texts) > MAX_LISTED_VALUES:
        value_texts[MAX_LISTED_VALUES:] = ["..."]
    return ", ".join(value_texts) or "none"


def satisfies_conditions(allowed: AllowedValues, values: Mapping[str, Any]) -> bool:
    """Return whether `values` are `allowed`. A setting that the run does not use always passes."""
    return all(values[name] in allowed[name] for name in allowed if name in values)

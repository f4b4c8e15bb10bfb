"""Serialisation of tuned settings as a TOML file for `--config`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..config.setting_field import SettingCategory, format_setting_key
from ..config.settings import Settings
from ..config.source import Source
from ..config.toml import REQUIRES_KEY, format_toml_line
from ..csv_input.array_encoding import ENCODED_ARRAY_PREFIX


def _to_config_value(value: Any, config_directory: Path) -> Any:
    """Return `value` for a config in `config_directory`; None if it has a source with no file."""
    if isinstance(value, tuple):
        items = [_to_config_value(item, config_directory) for item in value]
        return None if None in items else items
    if isinstance(value, Source):
        if (
            value.pickled
            or value.text.startswith(ENCODED_ARRAY_PREFIX)
            or not os.path.isfile(value.path)
        ):
            return None
        source_path = Path(value.path)
        relative_path = os.path.relpath(
            source_path.parent.resolve() / source_path.name, config_directory.resolve()
        )
        return f"{relative_path}:{value.function}" if value.function else relative_path
    return "none" if value is None else value


def format_config(schema: type[Settings], values: Mapping[str, Any], config_directory: Path) -> str:
    """Return the TOML text of `values`, without the sampling settings, such as the seed.

    Functions and arrays that were passed from Python are listed under `requires` instead.

    Args:
        schema: The settings class.
        values: Parsed values by setting name.
        config_directory: The directory that file paths are made relative to.
    """
    config_lines, required_names = [], []
    for name, value in values.items():
        if name != "preset" and schema.find_setting(name).category is SettingCategory.SAMPLING:
            continue
        config_value = _to_config_value(value, config_directory)
        if config_value is None:
            required_names.append(format_setting_key(name))
        else:
            config_lines.append(format_toml_line(name, config_value))
    if required_names:
        config_lines.insert(0, format_toml_line(REQUIRES_KEY, required_names))
    return "".join(config_lines)

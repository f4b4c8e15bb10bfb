"""Reading and writing the TOML files of `--config`."""

import json
import os
import tomllib
from typing import Any

from ..errors import InputError
from .params import PARAM_PREFIX, is_param
from .setting_field import format_setting_key
from .source import read_text

# The key that lists the settings that must be passed from Python together with the file.
REQUIRES_KEY = "requires"


def read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the top-level table of the TOML file at `path`. Raise InputError on any failure."""
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def format_toml_line(name: str, value: Any) -> str:
    """Return the TOML line, with its newline, that assigns `value` to the setting `name`."""
    return f"{_format_key(name)} = {_format_value(value)}\n"


def _format_key(name: str) -> str:
    """Return the TOML key of the setting `name`. A user parameter's name is quoted verbatim."""
    return (
        f'{PARAM_PREFIX}"{name.removeprefix(PARAM_PREFIX)}"'
        if is_param(name)
        else format_setting_key(name)
    )


def _format_value(value: Any) -> str:
    if isinstance(value, dict):
        items = (f"{_format_value(key)} = {_format_value(item)}" for key, item in value.items())
        return "{" + ", ".join(items) + "}"
    if isinstance(value, (tuple, list)):
        return f"[{', '.join(map(_format_value, value))}]"
    # JSON's numbers, booleans and strings are valid TOML, but TOML has no null.
    return json.dumps("none" if value is None else value, ensure_ascii=False)

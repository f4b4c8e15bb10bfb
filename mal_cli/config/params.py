"""User parameters, specified with `--param NAME=VALUE` and read by user-defined functions.

They have two representations. Nested, they are the (name, value) pairs of the settings field
`param`. Flattened, each is a separate setting named `param.NAME`.
"""

import math
import numbers
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import InputError
from .validators import CURRENT_DIRECTORY, Validator

PARAM_FIELD = "param"
PARAM_PREFIX = f"{PARAM_FIELD}."

Scalar = bool | int | float | str
ParamPairs = tuple[tuple[str, Scalar], ...]  # sorted by name


def is_param(setting_name: str) -> bool:
    """Return whether `setting_name` has the form `param.NAME`."""
    return setting_name.startswith(PARAM_PREFIX)


def flatten_params(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Return the values of the (NAME, value) `pairs`, keyed by `param.NAME`."""
    return {PARAM_PREFIX + name: value for name, value in pairs}


def nest_params(values: Mapping[str, Any], base_pairs: ParamPairs = ()) -> dict[str, Any]:
    """Return `values` with every `param.NAME` item merged into the single item `param`.

    The items override the pairs in `values["param"]` or, if that is absent, in `base_pairs`.
    """
    params = {
        name.removeprefix(PARAM_PREFIX): value for name, value in values.items() if is_param(name)
    }
    field_values = {name: value for name, value in values.items() if not is_param(name)}
    if params:
        merged_params = dict(field_values.get(PARAM_FIELD, base_pairs)) | params
        field_values[PARAM_FIELD] = tuple(sorted(merged_params.items()))
    return field_values


def parse_param_name(name: Any) -> str:
    """Return `name` without surrounding whitespace. Raise InputError if it is not a valid name."""
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w-]*", name.strip())):
        raise InputError(f"a parameter name must consist of letters, digits, _ and -, not {name!r}")
    return name.strip()


def _validate_scalar(value: Any) -> Scalar:
    if getattr(value, "shape", None) == ():  # a NumPy scalar
        value = value.item()
    if isinstance(value, (bool, int)) or (isinstance(value, str) and value):
        return value
    if not isinstance(value, numbers.Real):
        raise InputError(f"must be a number, true, false or a non-empty string, not {value!r}")
    if not math.isfinite(value):
        raise InputError(f"must be finite, not {value}")
    return float(value) + 0.0  # normalises -0.0 to 0.0


class _TypedParamValue(Validator):
    """A parameter value from TOML or Python, which keeps its type: "2" remains a string."""

    def parse_value(self, raw: Any, base_directory: Path = CURRENT_DIRECTORY) -> Scalar:
        return _validate_scalar(raw)


class ParamValue(Validator):
    """A parameter value of inferred type: "2" is an int, "2.0" a float and "true" a bool.

    Any other string remains a string.
    """

    def parse_value(self, raw: Any, base_directory: Path = CURRENT_DIRECTORY) -> Scalar:
        if isinstance(raw, str):
            raw = {"true": True, "false": False}.get(raw.strip().lower(), raw.strip())
        for number_type in int, float:
            if isinstance(raw, str) and "_" not in raw:
                with suppress(ValueError):
                    raw = number_type(raw)
        return _validate_scalar(raw)


class ParamAssignments(Validator):
    """All user parameters: NAME=VALUE strings, a mapping, or (name, value) pairs.

    Types are inferred only for the values in NAME=VALUE strings.
    """

    metavar = "NAME=VALUE"

    def parse_value(self, raw: Any, base_directory: Path = CURRENT_DIRECTORY) -> ParamPairs:
        items = raw.items() if isinstance(raw, Mapping) else raw
        if isinstance(items, str) or not isinstance(items, Iterable):
            items = [items]
        params: dict[str, Scalar] = {}
        for item in items:
            match item:
                case str() if "=" in item:
                    name, value = item.split("=", 1)
                    validator: Validator = ParamValue()
                case (name, value):
                    validator = _TypedParamValue()
                case _:
                    raise InputError(f"takes NAME=VALUE, not {item!r}")
            name = parse_param_name(name)
            if name in params:
                raise InputError(f"{name} is specified twice")
            params[name] = validator.parse_named_value(value, name)
        return tuple(sorted(params.items()))

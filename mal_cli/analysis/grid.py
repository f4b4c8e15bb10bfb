"""Planning a sweep: parsing its axes, and building a point for each combination of values."""

import itertools
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ..config.params import PARAM_FIELD, ParamValue, flatten_params, is_param
from ..config.setting_field import (
    Setting,
    format_option_name,
    format_setting_key,
    format_setting_value,
)
from ..config.settings import Settings
from ..config.toml import REQUIRES_KEY, read_toml
from ..config.validators import FloatRange, IntRange
from ..errors import InputError
from ..traces import store
from .sweep import SweepPoint

_MAX_POINT_COUNT = 100_000

GridAxes = dict[str, list[Any]]  # the parsed values of each varied setting, by name


def split_assignments(
    assignments: Iterable[str] | Mapping[str, Any], usage: str
) -> list[tuple[str, Any]]:
    """Return the (name, value) pairs of `assignments`: NAME=VALUE strings or a mapping.

    `usage` begins the error message for a string without "=".
    """
    if isinstance(assignments, Mapping):
        return list(assignments.items())
    pairs = []
    for assignment in [assignments] if isinstance(assignments, str) else assignments:
        if "=" not in assignment:
            raise InputError(f"{usage}, not {assignment!r}")
        name, _, value = assignment.partition("=")
        pairs.append((name, value))
    return pairs


def _expand_range(setting: Setting, spec: str) -> list[Any]:
    """Return the values of `spec`, `lin:A:B:N` or `log:A:B:N`, rounded if `setting` is integer."""
    error_prefix = f"--vary {format_setting_key(setting.name)}={spec}"
    scale, *fields = spec.split(":")
    if len(fields) != 3:
        raise InputError(f"{error_prefix}: a range is {scale}:A:B:N")
    *endpoint_texts, count_text = fields
    endpoint_validator = FloatRange(1e-300 if scale == "log" else -1e300, 1e300)
    first, last = (
        endpoint_validator.parse_named_value(endpoint, error_prefix) for endpoint in endpoint_texts
    )
    value_count = IntRange(1, _MAX_POINT_COUNT).parse_named_value(count_text, f"{error_prefix}: N")
    fractions = [index / max(value_count - 1, 1) for index in range(value_count)]
    if scale == "log":
        values = [first ** (1 - fraction) * last**fraction for fraction in fractions]
    else:
        values = [first + (last - first) * fraction for fraction in fractions]
    # Without round-off noise.
    displayed_values = [float(format_setting_value(value)) for value in values]
    if is_param(setting.name):
        # Use integers if both endpoints are written as integers and no value needs rounding.
        is_integer = all(
            isinstance(ParamValue().parse_named_value(endpoint, error_prefix), int)
            for endpoint in endpoint_texts
        ) and all(map(float.is_integer, displayed_values))
    else:
        is_integer = isinstance(setting.validator, IntRange)
    return [round(value) for value in values] if is_integer else displayed_values


def _parse_axis(setting: Setting, spec: Any, config_path: str) -> list[Any]:
    """Return the distinct values of `setting` in `spec`: comma-separated, a list or a scalar."""
    if isinstance(spec, str):
        items = spec.split(",")
    else:
        items = list(spec) if isinstance(spec, Iterable) else [spec]
    raw_values: list[Any] = []
    for item in items:
        if isinstance(item, str):
            item = item.strip()
        is_range = str(item).startswith(("lin:", "log:"))
        raw_values += _expand_range(setting, item) if is_range else [item]
    if not raw_values:
        raise InputError(f"{config_path}: {format_setting_key(setting.name)} has no values to vary")
    base_directory = Path(config_path).parent
    values = (
        setting.parse_value(raw_value, base_directory, config_path) for raw_value in raw_values
    )
    return list(dict.fromkeys(values))


def _parse_axes(
    schema: type[Settings], axis_specs: Iterable[tuple[str, Any]], config_path: str = ""
) -> GridAxes:
    axes = {}
    for key, spec in axis_specs:
        if key == "preset":
            name = key
            preset_names = spec.split(",") if isinstance(spec, str) else spec
            values = [schema.parse_values({key: preset_name})[key] for preset_name in preset_names]
        else:
            setting = schema.find_setting(key, config_path or "--vary")
            name = setting.name
            schema.check_not_retired(name, config_path or "--vary")
            values = _parse_axis(setting, spec, config_path)
        if name in axes:
            raise InputError(f"{format_setting_key(name)} is varied twice")
        axes[name] = values
    return axes


def _flatten_vary_table(vary_table: Any, config_path: str) -> dict[str, Any]:
    """Return a config's `vary_table` with its `param` subtable as `param.NAME` keys."""
    if not isinstance(vary_table, dict):
        raise InputError(f"{config_path}: vary must be a table, [vary]")
    if not isinstance(vary_table.get(PARAM_FIELD), dict):
        return vary_table
    param_specs = flatten_params(vary_table.pop(PARAM_FIELD).items())
    if duplicate_names := param_specs.keys() & vary_table.keys():
        raise InputError(f"{min(duplicate_names)} is varied twice")
    return vary_table | param_specs


def _build_points(
    schema: type[Settings], fixed_values: dict[str, Any], axes: GridAxes, output_directory: Path
) -> list[SweepPoint]:
    """Return the distinct points of the Cartesian product of `axes`.

    A point omits the settings that it does not use. A setting that no point uses is rejected.
    """
    points: dict[Path, SweepPoint] = {}
    unused_reasons: dict[str, str] = {}  # for each setting that at least one point ignores
    used_names: set[str] = set()
    for combination in itertools.product(*axes.values()):
        varied_values = dict(zip(axes, combination, strict=True))
        label = " ".join(
            f"{format_setting_key(name)}={format_setting_value(value)}"
            for name, value in varied_values.items()
        )
        values = fixed_values | varied_values
        try:
            full_settings = schema.from_values_unchecked(values).validate_and_derive(set(values))
            ignored_reasons = full_settings.find_ignored_values(values)
            settings = schema.from_values(
                {name: values[name] for name in values.keys() - ignored_reasons}
            )
        except InputError as error:
            raise InputError(f"{label}: {error}") from None
        unused_reasons |= ignored_reasons
        for method in full_settings.methods:
            used_names |= values.keys() - full_settings.find_unused_settings(method)
        path = store.make_trace_path(output_directory, settings)
        points.setdefault(path, SweepPoint(label, settings, path))
    if never_used_names := unused_reasons.keys() - used_names:
        name = min(never_used_names)
        raise InputError(
            f"{format_option_name(name)} has no effect at any point: {unused_reasons[name]}"
        )
    return list(points.values())


def plan_grid(
    schema: type[Settings],
    vary_specs: Iterable[str] | Mapping[str, Any],
    config_path: str | None,
    options: Mapping[str, Any],
    output_directory: str | os.PathLike[str],
) -> list[SweepPoint]:
    """Return every point of the grid, with validated settings.

    Args:
        schema: The domain's settings class.
        vary_specs: The axes, as NAME=V1,V2 strings or a mapping. They override the axes of the
            same names in the config's `[vary]` table.
        config_path: A TOML file of settings, or None.
        options: Unparsed values of fixed settings, which override the config's.
        output_directory: The directory for the traces.
    """
    axis_specs = split_assignments(vary_specs, "--vary takes NAME=V1,V2,...")
    config_path = config_path or ""
    config_values = read_toml(config_path) if config_path else {}
    vary_table = _flatten_vary_table(config_values.pop("vary", {}), config_path)
    required_names = config_values.pop(REQUIRES_KEY, [])
    fixed_values = schema.parse_values(config_values, config_path) | schema.parse_values(options)
    axes = _parse_axes(schema, vary_table.items(), config_path) | _parse_axes(schema, axis_specs)
    # Unlike in a single experiment, an axis also satisfies the config's `requires`.
    schema.check_required(required_names, [*fixed_values, *axes], config_path)
    if not axes:
        raise InputError("nothing is varied: give --vary NAME=V1,V2 or a [vary] table in --config")
    if conflicting_names := axes.keys() & fixed_values.keys():
        raise InputError(f"{format_setting_key(min(conflicting_names))} is both varied and given")
    point_count = math.prod(map(len, axes.values()))
    if point_count > _MAX_POINT_COUNT:
        raise InputError(f"the grid has {point_count:,} points; the limit is {_MAX_POINT_COUNT:,}")
    if store.is_trace_file_path(output_directory):
        raise InputError(
            f"--out {output_directory} must be a directory: a sweep writes a trace for each point"
        )
    return _build_points(schema, fixed_values, axes, Path(output_directory))

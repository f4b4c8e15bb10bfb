"""Validation of a stored trace against its settings. Every check raises `ValueError`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..config.setting_field import Setting
from ..layout import Layout
from ..results.trace import Trace

_DTYPE_KINDS = {str: "O", int: "i", float: "f"}  # of a stored coordinate, by its labels' type


class ArrayType(NamedTuple):
    """The metadata of a stored array, which is available without loading the array."""

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def check_setting_values(declarations: Mapping[str, Setting], values: Mapping[str, Any]) -> None:
    """Check each of `values` with the validator of the same name in `declarations`."""
    for name, value in values.items():
        setting = declarations[name]
        if value is None and setting.default is None:
            continue
        if not setting.validator.is_valid(value):
            raise ValueError(f"the setting {name} is invalid")


def check_array_types(layout: Layout, array_types: Mapping[str, ArrayType]) -> None:
    """Check the dimensions, shapes and dtypes in `array_types` against `layout`.

    A missing array raises `KeyError`.
    """
    for name, labels in layout.coordinates.items():
        dims, shape, dtype = array_types[name]
        if (dims, shape, dtype.kind) != ((name,), (len(labels),), _DTYPE_KINDS[type(labels[0])]):
            raise ValueError(f"the labels of {name} do not match the settings")
    for name, variable in layout.variables.items():
        expected_shape = tuple(len(layout.coordinates[dim]) for dim in variable.dims)
        if array_types[name] != (variable.dims, expected_shape, np.dtype(variable.dtype)):
            raise ValueError(f"the array {name} does not match the settings")


def check_values(layout: Layout, trace: Trace) -> None:
    """Check the loaded values of `trace` that are indices, versions or labels of `layout`."""
    for name, labels in layout.coordinates.items():
        if isinstance(labels, range) and name in trace.arrays:
            if not np.array_equal(trace[name], np.arange(labels.start, labels.stop, labels.step)):
                raise ValueError(f"the labels of {name} do not match the settings")
    done, iteration_count = trace["done"], trace.settings.iteration_count
    if done.min() < 0 or done.max() > iteration_count:
        raise ValueError(f"the array done has values outside 0 to {iteration_count}")
    if not all(min(key) >= 0 and 0 < done[key] < iteration_count for key in trace.checkpoints):
        raise ValueError("a checkpoint does not belong to an unfinished run")
    if not all(type(version) is int for version in trace.method_versions.values()):
        raise ValueError("a results version is not an integer")

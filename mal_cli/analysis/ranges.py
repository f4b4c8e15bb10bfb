"""The search range of one setting, and its mapping to and from the unit interval."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ..config.setting_field import Setting, format_setting_key, format_setting_value
from ..config.validators import IntRange, RepeatedOption
from ..errors import InputError

_EDGE_FRACTION = 0.1  # the fraction of a range, at each end, that counts as its edge
_MAX_OVERSHOOT = 0.25  # how far outside [0, 1] the coordinate of an out-of-range value may be
_ONE_HOT_SCALE = 0.5**0.5  # puts two categories at distance 1, like the ends of a numeric range


def unwrap_repeated(setting: Setting, value: Any) -> Any:
    """Return the first item of `value` if `setting` is repeatable, and otherwise `value`."""
    return value[0] if isinstance(setting.validator, RepeatedOption) else value


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float)) and not isinstance(value, bool)


def is_at_search_edge(value: float, tried_values: Sequence[float], setting: Setting) -> bool:
    """Return whether `setting` allows values on a side of `value` that has no `tried_values`."""
    validator = getattr(setting.validator, "item", setting.validator)
    is_at_lower_edge = getattr(validator, "low", -math.inf) < value <= min(tried_values)
    return is_at_lower_edge or max(tried_values) <= value < getattr(validator, "high", math.inf)


class SearchRange(NamedTuple):
    """A linear, logarithmic or categorical range. A unit coordinate in [0, 1] selects a value."""

    setting: Setting
    scale: str  # "lin", "log", or "" if the range is categorical
    values: tuple[Any, ...]  # the lower and upper bounds, or the categories

    @classmethod
    def from_spec(cls, setting: Setting, spec: Any) -> "SearchRange":
        """Parse the range of `setting` from `spec`: `lin:A:B`, `log:A:B`, `V1,V2` or a list."""

        def parse_value(raw_value: Any) -> Any:
            return unwrap_repeated(setting, setting.parse_value(raw_value, origin="--search"))

        error_prefix = f"--search {format_setting_key(setting.name)}"
        scale, *bounds = str(spec).strip().split(":")
        if scale not in ("lin", "log"):
            is_list = isinstance(spec, Iterable) and not isinstance(spec, str)
            values = list(map(parse_value, spec if is_list else str(spec).split(",")))
            if len(set(values)) < 2:
                raise InputError(f"{error_prefix}: give log:A:B, lin:A:B, or at least two values")
            return cls(setting, "", tuple(dict.fromkeys(values)))
        if len(bounds) != 2:
            raise InputError(f"{error_prefix}: a range is {scale}:A:B")
        low, high = map(parse_value, bounds)
        if not (_is_number(low) and _is_number(high) and low < high):
            raise InputError(f"{error_prefix}: {scale}:A:B takes two numbers, the lower first")
        if scale == "log" and low <= 0:
            raise InputError(f"{error_prefix}: a log range must start above 0")
        return cls(setting, scale, (float(low), float(high)))

    def __str__(self) -> str:
        values = map(format_setting_value, self.values)
        return ":".join([self.scale, *values]) if self.scale else ",".join(values)

    def _interpolate_bounds(self, unit_coordinate: float) -> float:
        low, high = self.values
        if self.scale == "log":
            return float(low ** (1 - unit_coordinate) * high**unit_coordinate)
        return float(low + (high - low) * unit_coordinate)

    def _get_category_index(self, unit_coordinate: float) -> int:
        return min(int(unit_coordinate * len(self.values)), len(self.values) - 1)

    def denormalise_value(self, unit_coordinate: float) -> Any:
        """Return the parsed value of the setting at `unit_coordinate`, from 0 to 1."""
        if not self.scale:
            return self.setting.parse_value(self.values[self._get_category_index(unit_coordinate)])
        value = self._interpolate_bounds(unit_coordinate)
        if isinstance(self.setting.validator, IntRange):
            return round(value)
        # Round to the fewest decimal places that resolve about 1% of the range.
        resolution = self._interpolate_bounds(unit_coordinate + 0.01) - value
        decimal_places = -math.floor(math.log10(resolution or 1))
        low, high = self.values
        return self.setting.parse_value(min(max(round(value, decimal_places), low), high))

    def normalise_value(self, value: Any) -> float:
        """Return the unit coordinate of `value`, which is outside [0, 1] if it is out of range."""
        value = unwrap_repeated(self.setting, value)
        if not self.scale:
            index = self.values.index(value) if value in self.values else -1
            return (index + 0.5) / len(self.values)
        if not _is_number(value) or (self.scale == "log" and value <= 0):
            return -_MAX_OVERSHOOT
        low, high, value = map(math.log if self.scale == "log" else float, (*self.values, value))
        return float(min(max((value - low) / (high - low), -_MAX_OVERSHOOT), 1 + _MAX_OVERSHOOT))

    def encode_coordinate(self, unit_coordinate: float) -> list[float]:
        """Return the model features of `unit_coordinate`: itself, or one-hot if categorical."""
        if self.scale:
            return [unit_coordinate]
        category_index = self._get_category_index(unit_coordinate) if unit_coordinate >= 0 else None
        return [_ONE_HOT_SCALE * (index == category_index) for index in range(len(self.values))]

    def is_near_boundary(self, value: Any) -> bool:
        """Return whether `value` is near or past an end of the range that could be extended."""
        value = unwrap_repeated(self.setting, value)
        if not all(map(_is_number, (value, *self.values))):
            return False
        if not self.scale:
            return is_at_search_edge(value, self.values, self.setting)
        interior_low = self._interpolate_bounds(_EDGE_FRACTION)
        interior_high = self._interpolate_bounds(1 - _EDGE_FRACTION)
        if interior_low < value < interior_high:
            return False
        low, high = self.values
        endpoint = min(value, low) if value < self._interpolate_bounds(0.5) else max(value, high)
        return is_at_search_edge(endpoint, self.values, self.setting)

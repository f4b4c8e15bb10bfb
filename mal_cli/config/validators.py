"""Validators, which parse and check setting values from the command line, TOML or Python."""

import math
import numbers
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..errors import InputError, make_unknown_name_error
from .imports import find_user_modules
from .source import Source, read_text

CURRENT_DIRECTORY = Path()

_FUNCTION_REFERENCE = re.compile(r".:[^\W\d]\w*$|\.py")  # ends in `:identifier`, or contains `.py`


class Validator:
    """The type and the allowed range of a setting's value."""

    metavar = "TEXT"  # the value's placeholder in `--help`
    limits = ""  # the allowed values, as `--help` and the docs show them

    def parse_value(self, raw: Any, base_directory: Path = CURRENT_DIRECTORY) -> Any:
        """Return `raw` converted to the setting's type. Raise InputError if it is invalid.

        Args:
            raw: A command-line string, a TOML value or a Python object.
            base_directory: The directory that relative paths are resolved against.
        """
        raise NotImplementedError

    def parse_named_value(
        self, raw: Any, name: str, base_directory: Path = CURRENT_DIRECTORY
    ) -> Any:
        """Return `parse_value(raw, base_directory)`, prefixing any error message with `name`."""
        try:
            return self.parse_value(raw, base_directory)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None

    def is_valid(self, stored: Any) -> bool:
        """Return whether `stored`, from a trace, is a possible parsed value. No file is opened."""
        try:
            return bool(self.parse_value(stored) == stored)
        except InputError:
            return False


class FloatRange(Validator):
    """A float from `low` to `high`, inclusive."""

    metavar = "X"

    def __init__(self, low: float, high: float) -> None:
        self.low, self.high = low, high
        self.limits = f"{low:g} to {high:g}"

    def parse_value(self, raw: Any, base_directory: Path = CURRENT_DIRECTORY) -> Any:
        try:
            value = math.nan if isinstance(raw, bool) else float(raw)
        except (TypeError, ValueError, OverflowError):
            value = math.nan
        if not self.low <= value <= self.high:
            raise InputError(f"must be a number from {self.limits}, not {str(raw)!r}")
        return value + 0.0  # normalises -0.0 to 0.0

    def is_valid(self, stored: Any) -> bool:
        """Accept any finite `stored` number, since a derived default may be out of range."""
        return type(stored) in (int, float) and math.isfinite(stored)


class IntRange(Validator):
    """An integer from `low` to `high`, inclusive. Integral floats such as 1e3 are converted."""

    metavar = "N"

    def __init__(self, low: int, high: int) -> None:
        self.low, self.high = low, high
        self.limits = f"{low:,} to {high:,}"

    def parse_value(self, raw: Any, base_directory: Path = CURRENT_DIRECTORY) -> int:
        try:
            is_integer = isinstance(raw, numbers.Integral) or str(raw).strip().isdigit()
            value = int(raw) if is_integer else float(raw)
        except (TypeError, ValueError):
            value = math.nan
        if isinstance(raw, bool) or not self.low <= value <= self.high or value % 1:
            raise InputError(f"must be an integer from {self.limits}, not {str(raw)!r}")
        return int(value)

    def is_valid(self, stored: Any) -> bool:
        return not isinstance(stored, float) and super().is_valid(stored)


class Choice(Validator):
    """One of `names`. Matching ignores case and treats `_` as `-`."""

    metavar = "NAME"

    def __init__(self, *names: str) -> None:
        self.names = names
        self.limits = ", ".join(names)

    def parse_value(self, raw: Any, base_directory: Path = CURRENT_DIRECTORY) -> Any:
        name = str(raw).strip().lower().replace("_", "-")
        if name not in self.names:
            raise make_unknown_name_error("value", raw, self.names)
        return name


class Flag(Validator):
    """A boolean, or the string "true" or "false"."""

    def parse_value(self, raw: Any, base_directory: Path = CURRENT_DIRECTORY) -> bool:
        return bool(Choice("false", "true").parse_value(str(raw).lower()) == "true")


class FileValidator(Validator):
    """The path of a text file or, from Python, an array, a dict of columns or a DataFrame."""

    metavar = "FILE"

    def parse_value(self, raw: Any, base_directory: Path = CURRENT_DIRECTORY) -> Source:
        if isinstance(raw, Source):
            return raw
        if isinstance(raw, Iterable) and not isinstance(raw, (str, bytes, os.PathLike)):
            # Deferred, so that `--help` does not import NumPy.
            from ..csv_input.array_encoding import make_array_source

            return make_array_source(raw)
        path = base_directory / os.path.expanduser(str(raw))
        return Source(str(path), read_text(path))

    def is_valid(self, stored: Any) -> bool:
        return isinstance(stored, Source)


class FunctionValidator(Validator):
    """A reference of the form `path/to/file.py:function` or, from Python, any callable."""

    metavar = "FILE.py:FUNCTION"

    def parse_value(self, raw: Any, base_directory: Path = CURRENT_DIRECTORY) -> Source:
        if isinstance(raw, Source):
            return raw
        if callable(raw):
            # Deferred, so that `--help` does not import Numba.
            from ..usercode.fingerprint import make_function_source

            return make_function_source(raw)
        path, _, function_name = str(raw).rpartition(":")
        if path and function_name.isidentifier():
            file = FileValidator().parse_value(path, base_directory)
            return Source(file.path, file.text, function_name, find_user_modules(file))
        if ".py" in str(raw):
            raise InputError(f"must name a function too, as in {path or raw}:function")
        raise InputError(f"must be FILE.py:FUNCTION, not {str(raw)!r}")

    def is_valid(self, stored: Any) -> bool:
        return isinstance(stored, Source) and bool(stored.function)


class ChoiceOrFunction(Choice):
    """One of the built-in `names`, or a user-defined function as `FunctionValidator` accepts."""

    def parse_value(self, raw: Any, base_directory: Path = CURRENT_DIRECTORY) -> str | Source:
        if isinstance(raw, Source) or callable(raw) or _FUNCTION_REFERENCE.search(str(raw)):
            source = FunctionValidator().parse_value(raw, base_directory)
            has_built_in_name = source.pickled and source.path in self.names
            return source.with_hash_suffix() if has_built_in_name else source
        return str(super().parse_value(raw))

    def is_valid(self, stored: Any) -> bool:
        return stored in self.names or FunctionValidator().is_valid(stored)


class ListOf(Validator):
    """A tuple of 1 to `max_length` values, each parsed by the validator `item`.

    On the command line it is one option, with commas or slashes between the values.
    """

    def __init__(self, item: Validator, max_length: int) -> None:
        self.item = item
        self.max_length = max_length
        self.metavar = f"{item.metavar},..."
        self.limits = item.limits

    def split_items(self, raw: Any) -> list[Any]:
        """Return the unparsed items of `raw`: a delimited string, an iterable or a single value."""
        if isinstance(raw, str):
            return re.split("[,/]", raw)
        return list(raw) if isinstance(raw, Iterable) and not callable(raw) else [raw]

    def parse_value(self, raw: Any, base_directory: Path = CURRENT_DIRECTORY) -> tuple[Any, ...]:
        raw_items = self.split_items(raw)
        if not 1 <= len(raw_items) <= self.max_length:
            raise InputError(f"takes 1 to {self.max_length:,} values, not {len(raw_items):,}")
        return tuple(self.item.parse_value(raw_item, base_directory) for raw_item in raw_items)

    def is_valid(self, stored: Any) -> bool:
        has_valid_length = isinstance(stored, tuple) and 1 <= len(stored) <= self.max_length
        return has_valid_length and all(map(self.item.is_valid, stored))


class RepeatedOption(ListOf):
    """A tuple of distinct values, specified by repeating the option. Duplicates are dropped."""

    def __init__(self, item: Validator, max_length: int) -> None:
        super().__init__(item, max_length)
        self.metavar = item.metavar

    def split_items(self, raw: Any) -> list[Any]:
        may_contain_path = isinstance(raw, str) and (":" in raw or ".py" in raw)
        return [raw] if may_contain_path else super().split_items(raw)

    def parse_value(self, raw: Any, base_directory: Path = CURRENT_DIRECTORY) -> tuple[Any, ...]:
        values = list(dict.fromkeys(super().parse_value(raw, base_directory)))
        labels = list(map(str, values))
        for index, value in enumerate(values):
            if isinstance(value, Source) and value.pickled and labels.count(labels[index]) > 1:
                values[index] = value.with_hash_suffix()
        return tuple(values)

"""The result of reading a CSV file or an array: named columns of numbers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..config.validators import FloatRange, IntRange
from ..errors import InputError
from .units import LENGTH_UNITS

_MAX_LISTED_ITEMS = 10


class InputTable(NamedTuple):
    """An input table. An extra column is one that its `ColumnSpec` does not require to be numeric.

    Attributes:
        source_name: The name of the file or array in messages.
        row_numbers: [row] The number of each data row: from 1 in a file, from 0 in an array.
        columns: The numeric columns, as float64 [row]. An empty cell of an extra column is NaN.
        units: The unit of each column that specifies one.
        extra_names: The names of the extra columns, numeric or not.
        extra_cells: The unparsed cells of the extra columns. For a CSV file, this is empty unless
            the `ColumnSpec` has `text_names`.
        notes: Messages that tell the user how the file was interpreted.
    """

    source_name: str
    row_numbers: NDArray[Any]
    columns: dict[str, NDArray[Any]]
    units: dict[str, str]
    extra_names: tuple[str, ...]
    extra_cells: dict[str, list[str]]
    notes: tuple[str, ...] = ()

    def format_location(self, row_index: Any) -> str:
        """Return the location of the data row at `row_index`, such as "pois.csv, row 3"."""
        return f"{self.source_name}, row {self.row_numbers[row_index]}"

    def check_range(self, name: str, validator: FloatRange | IntRange) -> None:
        """Raise InputError for the first value in column `name` that `validator` rejects."""
        values = self.columns[name]
        is_valid = (values >= validator.low) & (values <= validator.high)
        if isinstance(validator, IntRange):
            is_valid &= values == np.floor(values)
        if not is_valid.all():
            row_index = is_valid.argmin()
            validator.parse_named_value(
                float(values[row_index]), f"{self.format_location(row_index)}: {name}"
            )

    def get_length_unit(self, names: Sequence[str]) -> str:
        """Return the length unit of the columns `names`, or "" if none specifies one.

        Raise InputError if they specify different units.
        """
        symbols = sorted({self.units.get(name, "") for name in names} & set(LENGTH_UNITS))
        if len(symbols) > 1:
            raise InputError(
                f"{self.source_name} mixes {' and '.join(symbols)}; use one unit of length"
            )
        return symbols[0] if symbols else ""


def format_truncated_list(items: Sequence[object]) -> str:
    """Return the first ten `items`, separated by commas, followed by a count of any others."""
    omitted_count = len(items) - _MAX_LISTED_ITEMS
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return ", ".join(map(str, items[:_MAX_LISTED_ITEMS])) + suffix

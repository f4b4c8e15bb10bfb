"""Encoding an array, a dict of columns or a DataFrame as text, to store and hash it like a file."""

import json
import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..config.source import Source
from ..errors import InputError

# The start of an encoded array. JSON follows: [the column titles or null, the cells by column].
ENCODED_ARRAY_PREFIX = "mal table\n"

Cell = float | str | None  # None is a missing value


def _encode_cell(value: Any) -> Cell:
    if isinstance(value, (bool, np.bool_, numbers.Real)):
        return None if math.isnan(value) else float(value)
    if value is None or type(value).__name__ in ("NAType", "NaTType"):  # pandas' missing values
        return None
    return value.decode() if isinstance(value, bytes) else str(value)


def make_array_source(data: Any) -> Source:
    """Return a snapshot of `data`, at full float64 precision.

    `data` is a [row, column] array, a structured array, a mapping of columns or a DataFrame.
    """
    titles = getattr(getattr(data, "dtype", None), "names", None)
    if isinstance(data, Mapping) or hasattr(data, "columns"):
        titles = list(getattr(data, "columns", data))
    if titles:
        if len(set(titles)) < len(titles):
            raise InputError("two columns have the same name")
        columns = [np.asarray(data[title], object) for title in titles]
        if any(column.ndim != 1 or column.shape != columns[0].shape for column in columns):
            raise InputError("the columns must be lists of the same length")
    else:
        rows = np.asarray(data, object)
        if rows.ndim != 2:
            raise InputError(f"must be a file or a table [row, column], not of shape {rows.shape}")
        columns = list(rows.T)
    # The default column labels of a DataFrame, 0 to n - 1, are not a header.
    encoded_titles = None
    if titles and list(titles) != list(range(len(titles))):
        encoded_titles = list(map(str, titles))
    encoded_columns = [list(map(_encode_cell, column)) for column in columns]
    return Source("table", ENCODED_ARRAY_PREFIX + json.dumps([encoded_titles, encoded_columns]))


def decode_array_source(source: Source) -> tuple[list[str] | None, list[list[Cell]]]:
    """Return the column titles (None without a header) and the cells by column of `source`."""
    titles, columns = json.loads(source.text.removeprefix(ENCODED_ARRAY_PREFIX))
    return titles, columns

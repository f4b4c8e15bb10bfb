"""Reading an encoded array, dict of columns or DataFrame as an `InputTable`."""

import numpy as np

from ..config.source import Source
from ..errors import InputError
from .array_encoding import decode_array_source
from .header import ColumnSpec, Header, parse_header
from .table import InputTable


def _build_header(
    source: Source, titles: list[str] | None, column_count: int, spec: ColumnSpec
) -> Header:
    """Return the header for `titles` or, if that is None, for the first names of `spec`."""
    required_names = ", ".join(spec.required_names)
    if titles is None:
        if not spec.required_count <= column_count <= len(spec.names):
            raise InputError(
                f"{source} has {column_count} columns; unnamed columns are read as "
                f"{', '.join(spec.names)}, of which {required_names} are required"
            )
        titles = list(spec.names[:column_count])
    header = parse_header(str(source), titles, spec)
    if not header.used_names:
        raise InputError(f"{source} needs the columns {required_names}")
    return header


def read_array(source: Source, spec: ColumnSpec) -> InputTable:
    """Return the table that `make_array_source` encoded as `source`, checked against `spec`.

    Every row is data, and row numbers start at 0.
    """
    titles, columns = decode_array_source(source)
    header = _build_header(source, titles, len(columns), spec)
    row_count = len(columns[0])
    if not row_count:
        raise InputError(f"{source} has no rows")
    numeric_columns = {}
    extra_cells = {}
    for name, cells in zip(header.names, columns, strict=True):
        may_be_empty = name not in (*spec.required_names, "value")
        if may_be_empty and all(cell is None for cell in cells):
            continue
        non_numeric_rows = [row for row, cell in enumerate(cells) if not isinstance(cell, float)]
        if name not in header.used_names:
            extra_cells[name] = ["" if cell is None else str(cell) for cell in cells]
        elif non_numeric_rows:
            cell = cells[non_numeric_rows[0]]
            problem = "is missing" if cell is None else f"is {cell!r}, not a number"
            raise InputError(f"{source}, row {non_numeric_rows[0]}: {name} {problem}")
        if all(cells[row] is None for row in non_numeric_rows):
            numeric_columns[name] = np.array(cells, float)
    return InputTable(
        source_name=str(source),
        row_numbers=np.arange(row_count),
        columns=numeric_columns,
        units=header.units,
        extra_names=tuple(extra_cells),
        extra_cells=extra_cells,
    )

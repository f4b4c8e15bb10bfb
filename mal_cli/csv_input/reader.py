"""The CSV reader. It infers the separator, header and decimal mark, and skips non-data rows."""

import csv
import math
import re
from array import array
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest

import numpy as np
from numpy.typing import NDArray

from ..config.source import Source
from ..errors import InputError
from .array_encoding import ENCODED_ARRAY_PREFIX
from .arrays import read_array
from .header import ColumnSpec, Header, read_header
from .rows import NUMBER, Row, detect_separator, is_comment, strip_comment_marker
from .summary_rows import STATISTIC_LABEL, TOTAL_LABEL, find_summary_rows
from .table import InputTable, format_truncated_list

_THOUSANDS_GROUPING = re.compile(r"\s*[+-]?[1-9]\d{0,2},\d{3}\s*")
_DELETE_NUMERIC_CHARACTERS = str.maketrans("", "", "0123456789+-., \t")
_CHUNK_CELL_COUNT = 2_000  # converted at a time, so that a large file is never held as cell strings
_SAMPLE_ROW_COUNT = 1_000  # inspected to infer the columns of a file without a header


def _parse_numbers(cells: Sequence[str]) -> list[float]:
    """Return the value of each of `cells`, or NaN for a cell that is not a number."""
    # The fast path is guarded, since `float` also accepts nan, inf and 1_000.
    if not "".join(cells).translate(_DELETE_NUMERIC_CHARACTERS).strip("eE"):
        try:
            return list(map(float, cells))
        except ValueError:
            pass
    values_by_cell = {
        cell: float(cell.replace(",", ".")) if NUMBER.fullmatch(cell.strip()) else math.nan
        for cell in set(cells)
    }
    return [values_by_cell[cell] for cell in cells]


def _infer_header(rows: list[Row], spec: ColumnSpec) -> Header:
    """Assign the names of `spec` by position, from the first non-empty column of `rows`."""
    filled_indices = [
        column_index
        for _, cells in rows
        if not (is_comment(cells) or STATISTIC_LABEL.search(" ".join(cells)))
        for column_index, cell in enumerate(cells)
        if cell.strip()
    ]
    first_index = min(filled_indices, default=0)
    column_count = max(filled_indices, default=0) + 1 - first_index
    used_names = list(spec.names[: max(column_count, spec.required_count)])
    return Header([""] * first_index + used_names, {}, used_names, is_explicit=False)


class _CsvReader:
    """Reads the rows of `file` into columns on construction. `build_table` returns the result.

    If `skip_commented_data` is false, a commented row with two or more numbers is read as data.
    """

    def __init__(self, file: Source, spec: ColumnSpec, skip_commented_data: bool) -> None:
        self._file = file
        self._spec = spec
        self._skip_commented_data = skip_commented_data
        separator = detect_separator(file.text)
        header, rows = read_header(file, separator, spec)
        if header is None:
            sample_rows = list(islice(rows, _SAMPLE_ROW_COUNT))
            header = _infer_header(sample_rows, spec)
            rows = chain(sample_rows, rows)
        self.header = header
        self._column_indices = {name: index for index, name in enumerate(header.names) if name}
        # An optional column may be entirely empty, unless the separator is a space: there an empty
        # column means that a title contains a space.
        optional_names = set(spec.names[spec.required_count :]) - {"value"}
        self._required_names = [
            name for name in header.used_names if name not in optional_names or separator == " "
        ]

        self.row_numbers = array("i")  # of the data rows
        self._numeric_columns = {name: array("d") for name in self._column_indices}
        self._text_columns: dict[str, list[str]] = {name: [] for name in self._column_indices}
        self._commented_data_rows: list[Row] = []
        self._summary_row_numbers: list[int] = []
        self._labelled_row_numbers: list[int] = []  # of data rows that contain a STATISTIC_LABEL

        self._first_comma_cell: tuple[int, str] | None = None  # its row number and its text
        self._has_decimal_point = False
        self._may_have_thousands_commas = separator != ";"

        # A row's signature is its non-numeric characters. These signatures belong to data rows, so
        # a chunk that has no others needs no classification row by row.
        self._data_signatures = {""}
        self._read_rows(rows)

    def _read_rows(self, rows: Iterator[Row]) -> None:
        chunk_row_count = 20 + _CHUNK_CELL_COUNT // len(self.header.names)
        while chunk := list(islice(rows, chunk_row_count)):
            row_texts = ["".join(cells).strip() for _, cells in chunk]
            signatures = "\n".join(row_texts).translate(_DELETE_NUMERIC_CHARACTERS).split("\n")
            if not (all(row_texts) and self._data_signatures.issuperset(signatures)):
                chunk = [row for row in chunk if self._classify_row(*row)]
            if chunk:
                self._add_chunk(chunk)

    def _classify_row(self, row_number: int, cells: list[str]) -> bool:
        """Return whether the row is data, and record it if it is a summary or commented data."""
        cells = [cell.strip() for cell in cells]
        if is_comment(cells):
            if sum(bool(NUMBER.fullmatch(strip_comment_marker(cell))) for cell in cells) <= 1:
                return False
            if self._skip_commented_data:
                self._commented_data_rows.append((row_number, cells))
                return False
        signature = "".join(cells).translate(_DELETE_NUMERIC_CHARACTERS)
        if labels := list(filter(STATISTIC_LABEL.search, cells)):
            if self._is_summary(cells, labels):
                self._summary_row_numbers.append(row_number)
                return False
            self._labelled_row_numbers.append(row_number)
        elif set(signature).isdisjoint("#/%"):
            self._data_signatures.add(signature)
        return any(cells)

    def _is_summary(self, cells: list[str], labels: list[str]) -> bool:
        """Return whether the row `cells` is a total, or is incomplete and starts with a label."""
        cells_by_name = dict(zip(self.header.names, cells, strict=False))
        is_complete = all(
            NUMBER.fullmatch(cells_by_name.get(name, "")) for name in self._required_names
        )
        starts_with_label = next(filter(None, cells)) in labels
        return any(map(TOTAL_LABEL.fullmatch, labels)) or (starts_with_label and not is_complete)

    def _add_chunk(self, chunk: list[Row]) -> None:
        column_count = len(self.header.names)
        row_numbers, cells_by_row = zip(*chunk, strict=True)
        if max(map(len, cells_by_row)) > column_count:
            self._check_excess_cells(chunk)
        # The dummy first row pads the transpose to at least `column_count` columns.
        padded_columns = zip_longest([""] * column_count, *cells_by_row, fillvalue="")
        cells_by_column = [column[1:] for column in padded_columns]
        self.row_numbers.extend(row_numbers)
        for name, column_index in self._column_indices.items():
            cells = cells_by_column[column_index]
            if self._spec.text_names:
                self._text_columns[name] += map(str.strip, cells)
            if name in self.header.used_names or name in self._spec.text_names:
                self._record_decimal_marks(row_numbers, cells)
            if name in self._numeric_columns:
                self._add_values(name, row_numbers, cells)

    def _check_excess_cells(self, chunk: list[Row]) -> None:
        """Raise InputError if a row of `chunk` has a non-empty cell beyond the last column."""
        for row_number, cells in chunk:
            if "".join(cells[len(self.header.names) :]).strip():
                if self.header.is_explicit:
                    problem = "more cells than the header has"
                else:
                    problem = f"more columns than {', '.join(self.header.used_names)}"
                raise InputError(f"{self._file}, row {row_number}: {problem}")

    def _add_values(self, name: str, row_numbers: Sequence[int], cells: Sequence[str]) -> None:
        """Append `cells` to the numeric column `name`. Drop an extra column that contains text."""
        values = _parse_numbers(cells)
        self._numeric_columns[name].fromlist(values)
        if not math.isnan(sum(values)):
            return
        for index in np.flatnonzero(np.isnan(values)).tolist():
            cell = cells[index].strip()
            if name in self._required_names or (cell and name in self.header.used_names):
                problem = f"is {cell!r}, not a number" if cell else "is missing"
                raise InputError(f"{self._file}, row {row_numbers[index]}: {name} {problem}")
            if cell:
                del self._numeric_columns[name]
                return

    def _record_decimal_marks(self, row_numbers: Sequence[int], cells: Sequence[str]) -> None:
        column_text = "".join(cells)
        self._has_decimal_point |= "." in column_text
        if "," in column_text:
            comma_cells = [
                (row_number, cell)
                for row_number, cell in zip(row_numbers, cells, strict=True)
                if "," in cell
            ]
            self._first_comma_cell = self._first_comma_cell or comma_cells[0]
            self._may_have_thousands_commas &= all(
                _THOUSANDS_GROUPING.fullmatch(cell) for _, cell in comma_cells
            )

    def _check_ambiguity(self) -> None:
        """Raise InputError if a comma in a number, or a leading `#`, has two possible meanings."""
        if self._first_comma_cell and (self._has_decimal_point or self._may_have_thousands_commas):
            row_number, cell = self._first_comma_cell
            raise InputError(
                f"{self._file}, row {row_number}: the comma in {cell!r} may mark decimals or "
                "thousands; use decimal points throughout and no thousands separators"
            )
        if self.header.names[0] not in ("", *self.header.used_names):
            for row_number, cells in self._commented_data_rows:
                if re.fullmatch(r"#\d+", cells[0]):
                    raise InputError(
                        f"{self._file}, row {row_number}: {cells[0]!r} may be a name or start a "
                        "comment; delete the row or the #"
                    )

    def _find_summary_indices(
        self, row_numbers: NDArray[np.intc], columns: dict[str, NDArray[np.float64]]
    ) -> list[int]:
        """Return the indices of the labelled rows whose coordinates are statistics of others."""
        if not self._labelled_row_numbers or "step" in self.header.used_names:
            return []
        coordinates = [
            columns[name]
            for name in self.header.used_names
            if name in ("x", "y") or name not in self._spec.names
        ]
        labelled_indices = np.searchsorted(row_numbers, self._labelled_row_numbers).tolist()
        return find_summary_rows(np.column_stack(coordinates), labelled_indices)

    def _list_notes(
        self, summary_row_numbers: list[int], row_count: int, empty_names: set[str]
    ) -> tuple[str, ...]:
        notes = []
        if summary_row_numbers:
            notes.append(f"skipped as a summary: row {format_truncated_list(summary_row_numbers)}")
        if comment_row_numbers := [row_number for row_number, _ in self._commented_data_rows]:
            notes.append(f"skipped as a comment: row {format_truncated_list(comment_row_numbers)}")
        if not self.header.is_explicit:
            names = ", ".join(name for name in self.header.used_names if name not in empty_names)
            noun = "rows" if row_count > 1 else "row"
            notes.append(f"no header, so it is read as {row_count:,} {noun} of {names}")
        return tuple(notes)

    def build_table(self) -> InputTable:
        """Return the data rows. Raise InputError if a value is ambiguous or missing."""
        self._check_ambiguity()
        used_names = self.header.used_names
        row_numbers = np.frombuffer(self.row_numbers, np.intc)
        columns = {name: np.frombuffer(values) for name, values in self._numeric_columns.items()}
        empty_names = {name for name, values in columns.items() if np.isnan(values).all()}
        extra_names = tuple(
            name for name in self._column_indices if name not in {*empty_names, *used_names}
        )
        summary_indices = self._find_summary_indices(row_numbers, columns)
        summary_numbers = sorted(self._summary_row_numbers + row_numbers[summary_indices].tolist())
        data_rows: slice | NDArray[np.intp] = slice(None)  # a slice avoids copying the columns
        if summary_indices:
            data_rows = np.delete(np.arange(len(row_numbers)), summary_indices)
        table = InputTable(
            source_name=str(self._file),
            row_numbers=row_numbers[data_rows],
            columns={name: columns[name][data_rows] for name in columns if name not in empty_names},
            units=self.header.units,
            extra_names=extra_names,
            extra_cells={
                name: np.array(self._text_columns[name], object)[data_rows].tolist()
                for name in extra_names
                if self._spec.text_names
            },
            notes=self._list_notes(summary_numbers, len(row_numbers[data_rows]), empty_names),
        )
        for name in used_names:
            if name in table.columns and (is_missing := np.isnan(table.columns[name])).any():
                raise InputError(f"{table.format_location(is_missing.argmax())}: {name} is missing")
        return table


def read_table(file: Source, spec: ColumnSpec) -> InputTable:
    """Return the table in `file`, a CSV file or an encoded array, checked against `spec`.

    A CSV file's comments, row of units and labelled summary rows are excluded.
    """
    if file.text.startswith(ENCODED_ARRAY_PREFIX):
        return read_array(file, spec)
    try:
        reader = _CsvReader(file, spec, skip_commented_data=True)
        if not reader.row_numbers and reader.header.names[0] not in reader.header.used_names:
            # Every row starts with a comment marker, so the first column holds names such as #1.
            reader = _CsvReader(file, spec, skip_commented_data=False)
    except csv.Error as error:
        raise InputError(f"{file} is not a CSV file: {error}") from None
    if not reader.row_numbers:
        raise InputError(f"{file} has no rows of {', '.join(spec.required_names)}")
    return reader.build_table()

"""Finding and parsing the header of a CSV file, and the optional row of units below it."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, dropwhile
from typing import NamedTuple

from ..config.source import Source
from ..errors import InputError
from .rows import MISSING_VALUE, Row, count_numbers, is_comment, split_rows, strip_comment_marker
from .units import UNIT_PATTERN, normalise_unit, split_title

_UNIT_CELL = re.compile(rf"[(\[].*[)\]]|{UNIT_PATTERN}", re.I)


class ColumnSpec(NamedTuple):
    """The expected columns of one kind of input file.

    Attributes:
        names: The numeric columns, in the order that a file without a header must have.
        required_count: The number of leading `names` that must be present.
        wide_pattern: Matches the names of wide-format columns, such as `x0`. Two or more
            of these can replace the required columns.
        text_names: Columns that only a header can name, whose cells may be empty or non-numeric.
    """

    names: tuple[str, ...]
    required_count: int
    wide_pattern: re.Pattern[str] | None = None
    text_names: tuple[str, ...] = ()

    @property
    def required_names(self) -> tuple[str, ...]:
        return self.names[: self.required_count]


class Header(NamedTuple):
    """The column names of one file.

    Attributes:
        names: The name of each column, by position; "" for an unnamed column.
        units: The unit of each column that specifies one.
        used_names: The columns that must be numeric, as the `ColumnSpec` defines them.
        is_explicit: Whether the file contains the names. If not, they are inferred by position.
    """

    names: list[str]
    units: dict[str, str]
    used_names: list[str]
    is_explicit: bool


def _extract_titles(cells: list[str], separator: str) -> list[str]:
    """Return the column titles in the row `cells`, without the `#` that `numpy.savetxt` writes.

    If `separator` is a space, a unit that was split from its name is joined to it again.
    """
    cells = [strip_comment_marker(cells[0]), *cells[1:]]
    if separator != " ":
        return cells
    titles: list[str] = []
    for cell in filter(None, cells):
        is_unit = cell[0] in "([/" or cell == "in" or _UNIT_CELL.fullmatch(cell)
        # A title is incomplete if it has an unclosed bracket or ends in " in".
        if titles and (is_unit or re.search(r"[(\[][^)\]]*$| in$", titles[-1])):
            titles[-1] += f" {cell}"
        else:
            titles.append(cell)
    return titles


def _select_used_names(names: list[str], spec: ColumnSpec) -> list[str]:
    """Return the `names` that `spec` defines as numeric; [] if they are not a header for `spec`."""
    spec_names = [name for name in spec.names if name in names]
    if set(spec.required_names) <= set(names):
        return spec_names
    wide_names = [name for name in names if spec.wide_pattern and spec.wide_pattern.fullmatch(name)]
    return spec_names + wide_names if len(wide_names) > 1 else []


def parse_header(location: str, titles: list[str], spec: ColumnSpec) -> Header:
    """Return the header with the column `titles`, interpreted according to `spec`.

    Raise InputError, prefixed with `location`, if a column of `spec` occurs twice.
    """
    names_and_units = [split_title(title) for title in titles]
    base_names = [name for name, _ in names_and_units]
    name_counts = Counter(base_names)
    used_names = _select_used_names(base_names, spec)
    recognised_names = {*used_names, *spec.text_names}
    names = []
    for name, title in zip(base_names, titles, strict=True):
        if name_counts[name] > 1:
            if name in recognised_names:
                raise InputError(f"{location}: two columns are called {name}")
            names.append(title)  # extra columns may differ only in their bracketed suffixes
        elif name in recognised_names or re.search(r"[(\[]", title):
            names.append(name)
        else:
            names.append(title.strip().lower())  # `max_turn` is a name, not `max` with unit `turn`
    units = {name: unit for name, unit in names_and_units if unit}
    return Header(names, units, used_names, is_explicit=True)


def _parse_unit_row(location: str, header: Header, row: Row, separator: str) -> Header | None:
    """Return `header` with the units in `row` added, or None if `row` is not a row of units."""
    _, raw_cells = row
    cells = [strip_comment_marker(raw_cells[0]), *raw_cells[1:]]
    if separator == " ":
        cells = list(filter(None, cells))
    if is_comment(raw_cells) and (
        len(raw_cells) < len(header.used_names) or not any(map(_UNIT_CELL.fullmatch, cells[:2]))
    ):
        return None
    cells_by_name = {name: cell for name, cell in zip(header.names, cells, strict=False) if cell}
    used_cells = [cells_by_name[name] for name in header.used_names if name in cells_by_name]
    has_only_words = len(used_cells) > 1 and not any(
        re.search(r"\d", cell) or MISSING_VALUE.fullmatch(cell) for cell in used_cells
    )
    has_units = count_numbers(used_cells) <= 1 and any(map(_UNIT_CELL.fullmatch, used_cells))
    if not (has_only_words or has_units):
        return None
    units = {
        name: normalise_unit(cell) for name, cell in cells_by_name.items() if cell.strip("-–()[]")
    }
    for name, unit in header.units.items():
        if units.setdefault(name, unit) != unit and name in header.used_names:
            raise InputError(f"{location}: {name} is in {units[name]}, but its header says {unit}")
    return header._replace(units=units)


def _read_preamble(rows: Iterator[Row]) -> tuple[list[Row], list[Row]]:
    """Consume `rows` up to the first data row: one with two or more numbers that is not a comment.

    Return the non-empty rows before it, and a list of that row alone ([] if there is none).
    """
    preamble: list[Row] = []
    for row_number, raw_cells in rows:
        cells = [cell.strip() for cell in raw_cells]
        if count_numbers(cells) > 1 and not is_comment(cells):
            return preamble, [(row_number, cells)]
        if any(cells):
            preamble.append((row_number, cells))
    return preamble, []


def _count_filled_cells(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _is_caption(row: Row) -> bool:
    """Return whether `row` has a single filled cell, which is not a number."""
    _, cells = row
    return _count_filled_cells(cells) == 1 and not count_numbers(cells)


def read_header(
    file: Source, separator: str, spec: ColumnSpec
) -> tuple[Header | None, Iterator[Row]]:
    """Return the header of `file` (None if it has none), and an iterator over the remaining rows.

    Args:
        file: The CSV file.
        separator: The character between its cells.
        spec: The expected columns. Raise InputError if the header lacks a required one.
    """
    rows = split_rows(file.text, separator)
    preamble, first_data_rows = _read_preamble(rows)
    data_width = _count_filled_cells(first_data_rows[0][1]) if first_data_rows else 0
    # A caption or a comment may also mention the columns, so prefer later rows and non-comments.
    candidate_indices = sorted(
        reversed(range(len(preamble))), key=lambda index: is_comment(preamble[index][1])
    )
    for index in candidate_indices:
        row_number, cells = preamble[index]
        titles = _extract_titles(cells, separator)
        if not _select_used_names([split_title(title)[0] for title in titles], spec):
            continue
        if is_comment(cells) and separator == " " and data_width and len(titles) != data_width:
            continue  # a sentence that mentions the column names
        header = parse_header(f"{file}, row {row_number}", titles, spec)
        following_rows = preamble[index + 1 :]
        if following_rows:
            location = f"{file}, row {following_rows[0][0]}"
            if header_with_units := _parse_unit_row(location, header, following_rows[0], separator):
                header = header_with_units
                del following_rows[0]
        return header, chain(following_rows, first_data_rows, rows)

    # Without a header, only leading captions are skipped. Other text is an incomplete header.
    preamble = list(dropwhile(_is_caption, preamble))
    for row_number, cells in preamble:
        if not count_numbers(cells) and not is_comment(cells):
            names = [split_title(title)[0] for title in _extract_titles(cells, separator)]
            missing_name = next(name for name in spec.names if name not in names)
            raise InputError(
                f"{file}, row {row_number}: no column {missing_name}; "
                f"a header needs {', '.join(spec.required_names)}"
            )
    return None, chain(preamble, first_data_rows, rows)

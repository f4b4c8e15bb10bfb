"""Console output: results on stdout, and log messages and progress on stderr."""

import json
import logging
from functools import cache
from typing import Any

import rich.box
import rich.table
from rich.console import Console, Group, RenderableType
from rich.text import Text

from .tables import Table, format_cell

_NON_TERMINAL_WIDTH = 10_000  # characters, so that output to a file or pipe is not wrapped


@cache
def get_console(stderr: bool = False) -> Console:
    """Return the shared console for stdout, or for standard error if `stderr` is true."""
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _NON_TERMINAL_WIDTH
    return console


def is_interactive() -> bool:
    """Return whether stderr is a notebook or a terminal on which progress can be redrawn."""
    console = get_console(stderr=True)
    return console.is_jupyter or (console.is_terminal and not console.is_dumb_terminal)


class ConsoleLogHandler(logging.Handler):
    """Prints log messages to stderr, above any live progress table."""

    def emit(self, record: logging.LogRecord) -> None:
        get_console(stderr=True).print(format_cell(record.getMessage()), soft_wrap=True)


def _build_rich_table(table: Table, column_indices: list[int]) -> rich.table.Table:
    rich_table = rich.table.Table(
        box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
    )
    for index in column_indices:
        rich_table.add_column(
            Text(format_cell(table.columns[index])),
            justify="left" if table.is_text_column(index) else "right",
            overflow="fold",
        )
    for row in table.rows:
        rich_table.add_row(*(Text(format_cell(row[index])) for index in column_indices))
    return rich_table


def _split_columns(table: Table, max_width: int) -> list[list[int]]:
    """Return the column indices of sub-tables that fit `max_width`, all starting with column 0."""
    widths = [
        2 + max(map(len, [*heading.split(), *(format_cell(row[index]) for row in table.rows), ""]))
        for index, heading in enumerate(table.columns)
    ]
    subtables = [[0]]
    used_width = 0
    for index in range(1, len(widths)):
        is_too_wide = widths[0] + used_width + widths[index] > max_width + 1
        if is_too_wide and len(subtables[-1]) > 1 and not table.is_text_column(index):
            subtables.append([0])
            used_width = 0
        subtables[-1].append(index)
        used_width += widths[index]
    return subtables


def render_table(table: Table, max_width: int) -> RenderableType:
    """Return `table` as a Rich renderable.

    Columns beyond `max_width` characters continue below, with the first column repeated.
    """
    title = [Text(format_cell(table.title), "bold")] if table.title else []
    subtables = [_build_rich_table(table, indices) for indices in _split_columns(table, max_width)]
    return Group(*title, *subtables, *(Text(format_cell(note)) for note in table.notes))


def print_tables(*tables: Table) -> None:
    """Print `tables` to stdout, separated by blank lines."""
    console = get_console()
    for index, table in enumerate(tables):
        if index > 0:
            console.print()
        console.print(render_table(table._replace(notes=()), console.width))
        for note in table.notes:
            # A path gets no line breaks, so that it can be copied.
            console.print(format_cell(note), soft_wrap=note.startswith("Trace: "))


def print_json(report: Any) -> None:
    """Print `report` to stdout as one line of JSON."""
    print(json.dumps(report, allow_nan=False))

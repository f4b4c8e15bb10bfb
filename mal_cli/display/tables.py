"""The table type and its Markdown, LaTeX and CSV formats, all of which escape user text."""

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..analysis.display_options import MATH_DELIMITER
from .latex import escape_latex

NO_INTERVAL = "n/a"


class Interval(NamedTuple):
    """A cell with a confidence interval. The limits are None if it can't be estimated."""

    low: float | None
    high: float | None


class MeanWithInterval(NamedTuple):
    """A cell with a mean and its confidence interval."""

    mean: float | None
    low: float | None
    high: float | None
    is_bold: bool = False


class ExactNumber(NamedTuple):
    """A cell with a number that is printed to 12 significant digits, such as a setting's value."""

    value: float


class Table(NamedTuple):
    """A format-independent table. `columns` are the headings, and `notes` follow the rows."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    notes: Sequence[str] = ()

    def is_text_column(self, column_index: int) -> bool:
        """Return whether the column at `column_index` has a string, and so is left-aligned."""
        return any(isinstance(row[column_index], str) for row in self.rows)


def format_rounded(value: float) -> str:
    """Format `value` with up to 3 decimals, or in scientific notation if very large or small."""
    magnitude = abs(value)
    if magnitude >= 1e7 or 0 < magnitude < 1e-3:
        return f"{value:.2e}"
    decimal_count = sum(magnitude < limit for limit in (10, 100, 1000))
    return f"{value:.{decimal_count}f}"


def format_cell(value: Any) -> str:
    """Return the cell `value` as unescaped text on one line, with formulas between dollar signs."""
    return _format_delimited_cell(value).replace(MATH_DELIMITER, "$")


def _format_delimited_cell(value: Any) -> str:
    """Return the cell `value` as text that retains the internal formula delimiters."""
    if isinstance(value, MeanWithInterval):
        interval = (
            NO_INTERVAL
            if value.low is None
            else f"{format_cell(value.low)}, {format_cell(value.high)}"
        )
        return (
            format_cell(None) if value.mean is None else f"{format_cell(value.mean)} [{interval}]"
        )
    if isinstance(value, Interval):
        return (
            NO_INTERVAL
            if value.low is None
            else f"{format_cell(value.low)} to {format_cell(value.high)}"
        )
    if isinstance(value, ExactNumber):
        return f"{value.value:.12g}"
    if isinstance(value, float):
        return "-" if math.isnan(value) else format_rounded(value)
    return "-" if value is None else re.sub(r"[\x00-\x1f\x7f]", " ", str(value))


def make_estimate_cells(estimate: Mapping[str, Any]) -> list[Any]:
    """Return a mean cell and an interval cell from the "mean", "low" and "high" of `estimate`."""
    return [estimate["mean"], Interval(estimate["low"], estimate["high"])]


def escape_markdown(text: str) -> str:
    """Return `text` with Markdown syntax escaped and its formulas between dollar signs."""
    segments = text.split(MATH_DELIMITER)
    segments[::2] = [re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", prose) for prose in segments[::2]]
    segments[1::2] = [formula.replace("|", r"\vert ") for formula in segments[1::2]]
    return "$".join(segments)


def format_markdown(table: Table) -> str:
    """Return `table` as Markdown, with its title and notes as paragraphs."""

    def escape_cell(value: Any) -> str:
        if isinstance(value, MeanWithInterval):
            return f"**{format_cell(value)}**" if value.is_bold else format_cell(value)
        return escape_markdown(_format_delimited_cell(value))

    def format_row(cells: Iterable[Any]) -> str:
        return "| " + " | ".join(map(escape_cell, cells)) + " |"

    delimiter_row = "|" + "".join(
        "---|" if table.is_text_column(index) else "--:|" for index in range(len(table.columns))
    )
    body = "\n".join([format_row(table.columns), delimiter_row, *map(format_row, table.rows)])
    paragraphs = [escape_cell(table.title), body, escape_cell(" ".join(table.notes))]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def format_latex(table: Table) -> str:
    """Return `table` as a LaTeX tabular, with its notes below it at the same width.

    A table with notes is set in a smaller font if it exceeds the line width.
    """

    def escape_cell(value: Any) -> str:
        source = escape_latex(_format_delimited_cell(value))
        if not isinstance(value, str):
            source = r"\textendash{}" if source == "-" else re.sub(r"(?<!e)-(?=\d)", "$-$", source)
        is_bold = isinstance(value, MeanWithInterval) and value.is_bold
        return rf"\textbf{{{source}}}" if is_bold else source

    def format_row(cells: Iterable[Any]) -> str:
        return " & ".join(map(escape_cell, cells)) + r" \\"

    alignment = "".join(
        "l" if table.is_text_column(index) else "r" for index in range(len(table.columns))
    )
    body = [
        r"\hline",
        format_row(table.columns),
        r"\hline",
        *map(format_row, table.rows),
        r"\hline",
    ]
    lines = [rf"\begin{{tabular}}{{{alignment}}}", *body, r"\end{tabular}"]
    if table.notes:
        lines = [
            r"{\def\maltable{%",
            *lines[:-1],
            lines[-1] + r"}\sbox0{\maltable}%",
            r"\ifdim\wd0>\linewidth\sbox0{\footnotesize\tabcolsep=2.5pt\maltable}\fi",
            r"\noindent\parbox{\wd0}{\usebox0\par\smallskip\footnotesize\raggedright",
            *map(escape_cell, table.notes),
            r"\par}}",
        ]
    return "\n".join([f"% {format_cell(table.title)}", *lines, ""])


def _escape_csv_cell(value: Any) -> Any:
    if isinstance(value, str):
        value = value.replace(MATH_DELIMITER, "$")
        # A spreadsheet would evaluate text with one of these prefixes as a formula.
        return "'" + value if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
    is_nan = value != value
    return None if is_nan else value


def write_csv(rows: Iterable[Iterable[Any]], stream: Any) -> None:
    """Write `rows` to the text `stream` as CSV, at full precision, with None and NaN empty."""
    csv.writer(stream, lineterminator="\n").writerows(map(_escape_csv_cell, row) for row in rows)


def format_csv(rows: Iterable[Iterable[Any]]) -> str:
    """Return the text that `write_csv` writes for `rows`."""
    stream = io.StringIO()
    write_csv(rows, stream)
    return stream.getvalue()

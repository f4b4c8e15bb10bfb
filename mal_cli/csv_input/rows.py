"""Splitting CSV text into rows, detecting its separator, and classifying its cells."""

import csv
import re
from collections.abc import Iterator
from itertools import chain

NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
# What spreadsheets and pandas write for a missing or invalid number, such as #DIV/0! or nan.
MISSING_VALUE = re.compile(r"#[\w/]+[!?]|#{3,}|#?n/?[av]|nan|-?inf", re.I)

_COMMENT_MARKERS = ("#", "//", "%")
_SAMPLE_LENGTH = 20_000  # characters from each end of the text that determine the separator
_CHUNK_LENGTH = 100_000  # characters that are split into lines at a time

Row = tuple[int, list[str]]  # the row number, from 1 as in a spreadsheet, and the cells


def _iterate_line_chunks(csv_text: str) -> Iterator[list[str]]:
    """Yield the lines of `csv_text` in chunks, since a list of all takes several times its size."""
    start = 0
    while start < len(csv_text):
        end = csv_text.find("\n", start + _CHUNK_LENGTH) + 1 or len(csv_text)
        yield re.findall(r".*\n|.+", csv_text[start:end])
        start = end


def split_rows(csv_text: str, separator: str) -> Iterator[Row]:
    """Return an iterator over the rows of `csv_text`, whose cells `separator` delimits."""
    lines = chain.from_iterable(_iterate_line_chunks(csv_text))
    return enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=True), 1)


def count_numbers(cells: list[str]) -> int:
    """Return how many of `cells` are numbers, with either a decimal point or a decimal comma."""
    return sum(bool(NUMBER.fullmatch(cell.strip())) for cell in cells)


def is_comment(cells: list[str]) -> bool:
    """Return whether the row `cells` starts with a comment marker, and not with #N/A or similar."""
    first_cell = cells[0].strip() if cells else ""
    return first_cell.startswith(_COMMENT_MARKERS) and not MISSING_VALUE.fullmatch(first_cell)


def strip_comment_marker(cell: str) -> str:
    """Return `cell` without leading comment markers and spaces."""
    return cell.lstrip("#/% ")


def detect_separator(csv_text: str) -> str:
    """Return the separator that splits a sample of `csv_text` into the most numeric cells.

    Ties favour tabs and semicolons, which allow decimal commas. A semicolon is always chosen if it
    gives more than one number per line.
    """
    sample = csv_text[:_SAMPLE_LENGTH]
    if len(csv_text) > _SAMPLE_LENGTH:  # the header of a wide file can fill the first sample
        sample += "\n" + csv_text[-_SAMPLE_LENGTH:].replace('"', "")
    # Comments are excluded, since spaces separate their words whatever separates the data.
    sample = re.sub(r"(?m)^(#|//|%) .*\n", "", sample)

    def count_numeric_cells(separator: str) -> int:
        return sum(count_numbers(cells) for _, cells in split_rows(sample, separator))

    if count_numeric_cells(";") > sample.count("\n"):
        return ";"
    return max("\t;, ", key=count_numeric_cells)

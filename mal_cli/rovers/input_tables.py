"""The coordinate range and the log messages shared by the readers of world and paths files."""

import logging
from collections.abc import Sequence
from functools import lru_cache

from ..config.source import Source
from ..config.validators import FloatRange
from ..csv_input.table import InputTable, format_truncated_list

COORDINATE_RANGE = FloatRange(-1e12, 1e12)


def collect_table_notes(
    table: InputTable, unused_columns: Sequence[str], label: str = "unused columns"
) -> list[str]:
    """Return the notes of `table`, plus one that lists any `unused_columns` after `label`."""
    notes = list(table.notes)
    if unused_columns:
        notes.append(f"{label}: {format_truncated_list(unused_columns)}")
    return notes


@lru_cache(maxsize=1024)
def log_note_once(message: str, load_id: str) -> None:
    """Log `message` once per `load_id`, which identifies one read of a file from disk."""
    logging.getLogger("mal").warning(message)


def log_table_notes(file: Source, notes: Sequence[str]) -> None:
    """Log the `notes` on how `file` was interpreted, once per read of the file."""
    for message in notes:
        log_note_once(f"{file}: {message}.", file.load_id)

"""Reader of paths files: the rovers' positions in one episode, in long or wide format.

Columns are removed from the table as they are consumed, to limit peak memory.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..config.source import Source
from ..config.validators import IntRange
from ..csv_input.header import ColumnSpec
from ..csv_input.reader import read_table
from ..csv_input.table import InputTable
from ..errors import InputError
from .input_tables import COORDINATE_RANGE, collect_table_notes

ACTION_COLUMNS = "action_x", "action_y"  # the move that is commanded at a row's step
_LONG_FORMAT_COLUMNS = "step", "rover", "x", "y"
_INDEX_RANGE = IntRange(0, 10**9)
_ROVER_PREFIX = r"(?:(?:rover|agent|robot|r)[ _.]?)?"
# Matches, for example, rover0_x (groups 1 and 2) and x_0 (groups 3 and 4).
_WIDE_COLUMN_PATTERN = re.compile(
    rf"{_ROVER_PREFIX}(\d{{1,9}})[ _.]?([xy])|([xy])[ _.]?{_ROVER_PREFIX}(\d{{1,9}})", re.ASCII
)


class Paths(NamedTuple):
    """The contents of a paths file."""

    rover_ids: list[int]  # the rovers' IDs in the file, in ascending order
    positions: NDArray[Any]  # [step + 1, rover, (x, y)]
    unit: str  # the unit of length, or "" if the file specifies none
    actions: NDArray[Any] | None = None  # [step, rover, (x, y)], if the file has ACTION_COLUMNS
    notes: Sequence[str] = ()  # how the file was interpreted


def _compute_flat_indices(
    table: InputTable, rover_column: NDArray[Any] | None
) -> tuple[list[int], NDArray[Any]]:
    """Return the sorted rover IDs, and every row's flat index into a [step, rover] array.

    `rover_column` has the rover ID of every row, or is None if a row holds all rovers. Raises
    InputError unless every (step, rover) pair occurs exactly once.
    """
    table.check_range("step", _INDEX_RANGE)
    flat_indices = table.columns.pop("step").astype(np.int64)
    last_step = int(flat_indices.max())
    rover_ids = [0] if rover_column is None else np.unique(rover_column).tolist()
    flat_indices *= len(rover_ids)
    if rover_column is not None:
        flat_indices += np.searchsorted(np.array(rover_ids, rover_column.dtype), rover_column)
    expected_row_count = (last_step + 1) * len(rover_ids)
    if expected_row_count == len(flat_indices):
        is_present = np.zeros(expected_row_count, bool)
        is_present[flat_indices] = True
        if is_present.all():
            return rover_ids, flat_indices

    def describe_index(flat_index: Any) -> tuple[str, int]:
        step, rover_index = divmod(int(flat_index), len(rover_ids))
        return "the table" if rover_column is None else f"rover {rover_ids[rover_index]}", step

    sorted_indices = np.sort(flat_indices)
    is_duplicate = sorted_indices[1:] == sorted_indices[:-1]
    if is_duplicate.any():
        duplicate_index = sorted_indices[is_duplicate.argmax()]
        second_row_index = np.flatnonzero(flat_indices == duplicate_index)[1]
        subject, step = describe_index(duplicate_index)
        raise InputError(
            f"{table.format_location(second_row_index)}: {subject} has step {step} twice; "
            "the file must hold one episode (replay it with --reward and --world)"
        )
    first_missing_index = np.count_nonzero(sorted_indices == np.arange(len(sorted_indices)))
    subject, step = describe_index(first_missing_index)
    raise InputError(
        f"{table.source_name}: {subject} has no step {step}; steps run from 0 to {last_step}, "
        f"which is in row {table.row_numbers[flat_indices.argmax()]}"
    )


def _read_actions(table: InputTable, flat_indices: NDArray[Any], rover_count: int) -> NDArray[Any]:
    """Return [step, rover, (x, y)]. The last step has no action, so its cells are ignored."""
    actions = np.empty((len(flat_indices), 2))
    has_action = flat_indices < len(flat_indices) - rover_count
    for axis, name in enumerate(ACTION_COLUMNS):
        if name not in table.columns:
            raise InputError(f"{table.source_name}: actions need a column {name} of numbers")
        table.columns[name] = np.where(has_action, table.columns[name], 0)
        table.check_range(name, COORDINATE_RANGE)
        actions[flat_indices, axis] = table.columns.pop(name)
    return actions.reshape(-1, rover_count, 2)[:-1]


def _read_long_format(table: InputTable, with_actions: bool) -> Paths:
    """Read a `table` that has one row per step and rover."""
    table.check_range("rover", _INDEX_RANGE)
    rover_ids, flat_indices = _compute_flat_indices(
        table, table.columns.pop("rover").astype(np.int32)
    )
    coordinates = np.empty((2, len(flat_indices)))
    for axis, name in enumerate("xy"):
        table.check_range(name, COORDINATE_RANGE)
        coordinates[axis, flat_indices] = table.columns.pop(name)
    positions = np.moveaxis(coordinates.reshape(2, -1, len(rover_ids)), 0, -1)
    has_actions = with_actions and any(name in table.extra_names for name in ACTION_COLUMNS)
    actions = _read_actions(table, flat_indices, len(rover_ids)) if has_actions else None
    return Paths(rover_ids, positions, table.get_length_unit(("x", "y")), actions)


def _read_wide_format(table: InputTable) -> Paths:
    """Read a `table` that has one row per step, and an x and a y column per rover."""
    column_names: dict[tuple[int, str], str] = {}  # by (rover ID, axis name)
    for match in filter(None, map(_WIDE_COLUMN_PATTERN.fullmatch, table.columns)):
        key = int(match[1] or match[4]), match[2] or match[3]
        if column_names.setdefault(key, match[0]) != match[0]:
            raise InputError(
                f"{table.source_name}: {column_names[key]} and {match[0]} name the same column"
            )
    for name in {"episode", "trial", "run", "world"} & set(table.columns):
        if np.ptp(table.columns[name]):
            raise InputError(f"{table.source_name}: {name} varies; the file must hold one episode")
    rover_ids = sorted({rover_id for rover_id, _ in column_names})
    if "step" in table.columns:
        _, step_indices = _compute_flat_indices(table, None)
    else:
        step_indices = np.arange(len(table.row_numbers))
    coordinates = np.empty((len(rover_ids), 2, len(step_indices)))
    for rover_index, rover_id in enumerate(rover_ids):
        for axis, axis_name in enumerate("xy"):
            if (rover_id, axis_name) not in column_names:
                raise InputError(f"{table.source_name}: rover {rover_id} has no column {axis_name}")
            name = column_names[rover_id, axis_name]
            table.check_range(name, COORDINATE_RANGE)
            coordinates[rover_index, axis, step_indices] = table.columns.pop(name)
    positions = np.moveaxis(coordinates, -1, 0)
    return Paths(rover_ids, positions, table.get_length_unit(list(column_names.values())))


def read_paths(file: Source, with_actions: bool = False) -> Paths:
    """Read and validate the episode in `file`; if `with_actions`, also any ACTION_COLUMNS."""
    table = read_table(file, ColumnSpec(_LONG_FORMAT_COLUMNS, 4, _WIDE_COLUMN_PATTERN))
    is_long_format = set(_LONG_FORMAT_COLUMNS) <= set(table.columns)
    paths = _read_long_format(table, with_actions) if is_long_format else _read_wide_format(table)
    if len(paths.positions) == 1:
        raise InputError(f"{table.source_name} has only step 0, the start, which is not scored")
    action_columns = () if paths.actions is None else ACTION_COLUMNS
    unused_columns = [name for name in table.extra_names if name not in action_columns]
    return paths._replace(notes=collect_table_notes(table, unused_columns))

"""Readers of world files: the user's tables of POIs and of rover start states."""

import math
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..config.source import Source
from ..config.validators import FloatRange, IntRange
from ..csv_input.header import ColumnSpec
from ..csv_input.reader import read_table
from ..csv_input.table import InputTable
from ..errors import InputError
from .input_tables import COORDINATE_RANGE, collect_table_notes, log_note_once, log_table_notes
from .limits import MAX_POINT_COUNT, MAX_WORLD_SIZE

_ColumnRanges = dict[str, FloatRange | IntRange]  # for columns in which every cell is a number
_CellParsers = dict[str, Callable[[str], Any]]  # for columns whose cells may be blank or words

_POSITION_RANGES: _ColumnRanges = dict(x=COORDINATE_RANGE, y=COORDINATE_RANGE)
_POI_RANGES = _POSITION_RANGES | dict(
    value=FloatRange(0, 1e9), coupling=IntRange(1, MAX_POINT_COUNT), hazard=COORDINATE_RANGE
)
_ROVER_RANGES = _POSITION_RANGES | dict(heading=FloatRange(-1e6, 1e6))
_DISTANCE_RANGE = FloatRange(1e-4, 1e6)
_TRUE_WORDS = ("true", "yes", "1")
_FALSE_WORDS = ("false", "no", "0", "")
_INFINITY_WORDS = ("inf", "infinity", "∞", "none", "unlimited")
_DEGREES_PER_UNIT = {
    "deg": 1,
    "rad": 180 / math.pi,
    "mrad": 0.18 / math.pi,
    "gon": 0.9,
    "turn": 360,
}


class Poi(NamedTuple):
    """One row of a POI file. The fields after `row` are named as the file's columns."""

    row: int  # the row number in the file
    x: float
    y: float
    value: float = 1.0
    coupling: int | None = None  # None: use --coupling
    hazard: float = 0.0
    radius: float | None = None  # None: use --radius
    hidden: bool = False


class RoverStart(NamedTuple):
    """One row of a rover file. The fields after `row` are named as the file's columns."""

    row: int  # the row number in the file
    x: float
    y: float
    heading: float = 0.0  # degrees
    speed: float | None = None  # None: use --max-move
    range: float | None = None  # None: use --sensor-range
    scout: bool = False


def _parse_boolean(cell_text: str) -> bool:
    word = re.sub(r"[.,]0+$", "", cell_text.lower())  # spreadsheets may write 1 as 1.0 or 1,0
    if word not in _TRUE_WORDS + _FALSE_WORDS:
        raise InputError(f"must be true or false, not {cell_text!r}")
    return word in _TRUE_WORDS


def _parse_distance(cell_text: str) -> float | None:
    if cell_text.lower() in _INFINITY_WORDS:
        return math.inf
    return _DISTANCE_RANGE.parse_value(cell_text.replace(",", ".")) if cell_text else None


def _parse_speed(cell_text: str) -> float | None:
    """Return None for a blank cell. A speed must be 0 or at least the minimum distance."""
    if not cell_text:
        return None
    speed = FloatRange(0, MAX_WORLD_SIZE).parse_value(cell_text.replace(",", "."))
    return (
        speed if speed == 0 else FloatRange(_DISTANCE_RANGE.low, MAX_WORLD_SIZE).parse_value(speed)
    )


_POI_PARSERS: _CellParsers = dict(radius=_parse_distance, hidden=_parse_boolean)
_ROVER_PARSERS: _CellParsers = dict(speed=_parse_speed, range=_parse_distance, scout=_parse_boolean)


def _parse_text_column(table: InputTable, name: str, parse_cell: Callable[[str], Any]) -> list[Any]:
    values = []
    for row_index, cell_text in enumerate(table.extra_cells[name]):
        try:
            values.append(parse_cell(cell_text))
        except InputError as error:
            raise InputError(f"{table.format_location(row_index)}: {name}: {error}") from None
    return values


def _parse_rows(
    table: InputTable, ranges: _ColumnRanges, parsers: _CellParsers
) -> list[dict[str, Any]]:
    """Validate `table`, and return one dict per row with its number and its known columns."""
    if len(table.row_numbers) > MAX_POINT_COUNT:
        raise InputError(
            f"{table.source_name} has {len(table.row_numbers):,} rows; "
            f"the limit is {MAX_POINT_COUNT:,}"
        )
    table.get_length_unit(("x", "y", *parsers.keys() & {"radius", "range"}))  # rejects mixed units
    text_columns = {
        name: _parse_text_column(table, name, parse_cell)
        for name, parse_cell in parsers.items()
        if name in table.extra_cells
    }
    numeric_names = [name for name in ranges if name in table.columns]
    for name in numeric_names:
        table.check_range(name, ranges[name])
    return [
        {name: ranges[name].parse_value(table.columns[name][row_index]) for name in numeric_names}
        | {name: values[row_index] for name, values in text_columns.items()}
        | {"row": row_number}
        for row_index, row_number in enumerate(table.row_numbers.tolist())
    ]


@lru_cache(maxsize=32)
def read_poi_table(file: Source) -> InputTable:
    """Read the POI file `file` as a table, without validating its values."""
    return read_table(file, ColumnSpec(tuple(_POI_RANGES), 2, text_names=tuple(_POI_PARSERS)))


@lru_cache(maxsize=32)
def read_rover_table(file: Source) -> InputTable:
    """Read the rover file `file` as a table, without validating its values."""
    return read_table(file, ColumnSpec(tuple(_ROVER_RANGES), 2, text_names=tuple(_ROVER_PARSERS)))


@lru_cache(maxsize=32)
def read_pois(file: Source) -> tuple[Poi, ...]:
    """Read and validate the POIs in `file`."""
    rows = _parse_rows(read_poi_table(file), _POI_RANGES, _POI_PARSERS)
    return tuple(Poi(**values) for values in rows)


@lru_cache(maxsize=32)
def read_couplings(file: Source, default_coupling: int) -> tuple[int, ...]:
    """Return the coupling of every POI in `file`, or `default_coupling` where it has none."""
    return tuple(poi.coupling or default_coupling for poi in read_pois(file))


@lru_cache(maxsize=32)
def read_rovers(file: Source) -> tuple[RoverStart, ...]:
    """Read and validate the rovers in `file`, and convert their headings to degrees."""
    table = read_rover_table(file)
    rovers = [RoverStart(**values) for values in _parse_rows(table, _ROVER_RANGES, _ROVER_PARSERS)]
    unit = table.units.get("heading", "deg") if "heading" in table.columns else "deg"
    # A header such as "heading (0-360)" or "heading (optional)" implies degrees.
    if unit not in _DEGREES_PER_UNIT and not re.search(r"360|180|optional", unit):
        raise InputError(f"{table.source_name}: heading is in {unit!r}; write (deg) or (rad)")
    degrees_per_unit = _DEGREES_PER_UNIT.get(unit, 1)
    return tuple(rover._replace(heading=rover.heading * degrees_per_unit) for rover in rovers)


def _normalise_column_name(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.lower())


def _build_column_arrays(
    table: InputTable, records: tuple[Poi, ...] | tuple[RoverStart, ...]
) -> dict[str, NDArray[Any]]:
    """Return the columns of `table` except x and y. Known columns come from its `records`."""
    arrays: dict[str, NDArray[Any]] = {}
    for name in dict.fromkeys([*table.columns, *table.extra_names]):
        if name in records[0]._fields[1:]:
            values = [getattr(record, name) for record in records]
            column = np.array(values, bool if isinstance(values[0], bool) else np.float32)
        elif name in table.columns:
            column = table.columns[name].astype(np.float32)
        else:
            column = np.array(table.extra_cells[name], str)
        column.flags.writeable = False  # all runs share the array
        # A name whose normalised form collides with an earlier column's keeps its spelling.
        normalised_name = _normalise_column_name(name)
        arrays[name if normalised_name in arrays else normalised_name] = column
    return {name: column for name, column in arrays.items() if name not in _POSITION_RANGES}


@lru_cache(maxsize=32)
def read_poi_columns(file: Source) -> dict[str, NDArray[Any]]:
    """Return all columns of `file` except x and y, as [poi]. A blank number is NaN."""
    return _build_column_arrays(read_poi_table(file), read_pois(file))


@lru_cache(maxsize=32)
def read_rover_columns(file: Source) -> dict[str, NDArray[Any]]:
    """Return all columns of `file` except x and y, as [rover].

    Headings are in degrees, and a blank number is NaN.
    """
    return _build_column_arrays(read_rover_table(file), read_rovers(file))


def log_world_notes(
    file: Source, file_type: Literal["poi", "rover"], has_user_functions: bool
) -> None:
    """Log how a world file was interpreted.

    Args:
        file: The world file.
        file_type: Whether it lists POIs or rovers.
        has_user_functions: Whether a user-defined function can read the columns that mal ignores.
    """
    is_poi_file = file_type == "poi"
    table = read_poi_table(file) if is_poi_file else read_rover_table(file)
    parsers = _POI_PARSERS if is_poi_file else _ROVER_PARSERS
    unused_columns = [name for name in table.extra_names if name not in parsers]
    if is_poi_file and np.any(table.columns.get("hazard", 0)):
        unused_columns.append("hazard")
    if is_poi_file and "value" not in table.columns:
        log_note_once(f"{file} has no column value, so each POI is worth 1.", file.load_id)
    label = (
        "columns that only your own functions can read" if has_user_functions else "unused columns"
    )
    log_table_notes(file, collect_table_notes(table, unused_columns, label))

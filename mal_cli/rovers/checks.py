"""Validation of the rover settings against each other and against the world files."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from ..config.setting_field import format_option_name
from ..config.source import Source
from ..errors import InputError
from .input_tables import log_note_once
from .task import RoverTask
from .world_files import log_world_notes, read_pois, read_rovers

T = TypeVar("T", bound=RoverTask)

# As a fraction of the world's size: about 100 times the float32 spacing at the largest coordinate.
_MIN_RELATIVE_LENGTH = 1e-5
# The column of a world file that overrides each setting.
_COLUMN_BY_SETTING = dict(
    coupling="coupling", radius="radius", max_move="speed", sensor_range="range"
)
_NUMERIC_ATTRIBUTES = "radius", "speed", "range"
_BOOLEAN_ATTRIBUTES = "hidden", "scout"


class _WorldFile(NamedTuple):
    count_setting: str  # the setting that holds its number of points
    source: Source
    points: Sequence[Any]  # `Poi` or `RoverStart` records


def _read_world_files(settings: RoverTask) -> list[_WorldFile]:
    files = []
    if settings.poi_file:
        files.append(_WorldFile("pois", settings.poi_file, read_pois(settings.poi_file)))
    if settings.rover_file:
        files.append(_WorldFile("rovers", settings.rover_file, read_rovers(settings.rover_file)))
    return files


def find_overridden_settings(settings: RoverTask) -> dict[str, tuple[Source, set[Any]]]:
    """Return {name: (file, values)} for the `settings` that a file overrides for every point."""
    overrides = {}
    for file in _read_world_files(settings):
        for name, column in _COLUMN_BY_SETTING.items():
            column_values = {getattr(point, column, None) for point in file.points}
            if None not in column_values:
                overrides[name] = file.source, column_values
    return overrides


def has_attribute_columns(settings: RoverTask) -> bool:
    """Return whether a file of `settings` sets a radius, speed, range, hidden POI or scout."""
    return any(
        any(getattr(point, name, None) is not None for name in _NUMERIC_ATTRIBUTES)
        or any(getattr(point, name, False) for name in _BOOLEAN_ATTRIBUTES)
        for file in _read_world_files(settings)
        for point in file.points
    )


def check_overridden(settings: RoverTask, specified_names: set[str]) -> None:
    """Raise InputError if a file of `settings` replaces the value of one of `specified_names`."""
    for name, (file, column_values) in find_overridden_settings(settings).items():
        value = getattr(settings, name)
        if name in specified_names and value is not None and column_values != {value}:
            point_type = "POI" if file is settings.poi_file else "rover"
            raise InputError(
                f"{format_option_name(name)} {value:g} has no effect here: "
                f"{file} gives each {point_type} its own {_COLUMN_BY_SETTING[name]}"
            )


def check_hazards(settings: RoverTask) -> None:
    """Raise InputError if `settings` have a POI hazard but no user-defined function to read it."""
    if settings.poi_file and not settings.list_functions():
        for poi in read_pois(settings.poi_file):
            if poi.hazard:
                raise InputError(
                    f"{settings.poi_file}, row {poi.row}: nothing reads the hazard; "
                    "give an --objective that does, or set it to 0"
                )


def log_notes(settings: RoverTask) -> None:
    """Log how the world files of `settings` were parsed, and the options an objective may skip."""
    has_functions = bool(settings.list_functions())
    if settings.poi_file:
        log_world_notes(settings.poi_file, "poi", has_functions)
    if settings.rover_file:
        log_world_notes(settings.rover_file, "rover", has_functions)
    if not settings.objective:
        return
    rule_names = ["poi_score", "over_time"]
    if not settings.harvest:  # harvesting uses these with any objective
        rule_names += ["coupling", "radius"]
    for name in rule_names:
        if getattr(settings, name) != settings.get_declarations()[name].default:
            note = (
                f"{format_option_name(name)} is a rule of eq. 4, "
                "so it counts only if your objective reads it."
            )
            log_note_once(note, settings.objective.load_id)


def validate_task(settings: T, specified_names: set[str]) -> T:
    """Return `settings` with the counts of their world files, or raise InputError on a conflict.

    `specified_names` are the settings that the user set. A height equal to the size becomes None.
    """
    point_counts: dict[str, Any] = {}
    for count_setting, source, points in _read_world_files(settings):
        point_counts[count_setting] = len(points)
        specified_count = getattr(settings, count_setting)
        if count_setting in specified_names and specified_count != len(points):
            raise InputError(
                f"{format_option_name(count_setting)} is {specified_count}, "
                f"but {source} has {len(points)}"
            )
        _check_points_in_bounds(source, points, settings)
    if len(settings.poi_values) != 2 or settings.poi_values[0] > settings.poi_values[1]:
        raise InputError("--poi-values takes LOW,HIGH")
    height = None if settings.height == settings.size else settings.height
    settings = settings.replace_values(**point_counts, height=height)
    check_overridden(settings, specified_names)
    check_hazards(settings)
    _check_length_precision(settings)
    _check_learnable(settings)
    if getattr(settings.build_policy(), "mirrors", False) and settings.sectors % 2:
        raise InputError("--mirrors needs an even number of --sectors")
    return settings


def check_rules(settings: RoverTask) -> None:
    """Raise InputError if the scoring rules of `settings` are inconsistent."""
    if settings.harvest and math.inf in settings.radii:
        raise InputError(
            "--harvest needs --radius: without one every POI is harvested in the first step"
        )


def _check_length_precision(settings: RoverTask) -> None:
    min_length = _MIN_RELATIVE_LENGTH * max(settings.extent)
    for option, lengths in ("--max-move", settings.max_moves), ("--radius", settings.radii):
        if any(0 < length < min_length for length in lengths):
            raise InputError(
                f"{option} is too small for float32 positions in a world of size "
                f"{max(settings.extent):g}; it must be at least {min_length:g}"
            )


def _check_learnable(settings: RoverTask) -> None:
    """Raise InputError if `settings` make a reward constant, or leave nothing to resample."""
    check_rules(settings)
    if settings.resample_worlds and settings.poi_file and settings.rover_file:
        raise InputError("--resample-worlds has nothing to redraw: the two files fix the world")
    if settings.objective:
        return
    couplings = settings.couplings
    scoring_rover_count = settings.rovers - sum(settings.list_rover_values("scout", False))
    if max(couplings) > scoring_rover_count:
        qualifier = " that aren't scouts" if scoring_rover_count < settings.rovers else ""
        raise InputError(
            f"coupling {max(couplings)} can never be met by {scoring_rover_count} rovers{qualifier}"
        )
    if settings.poi_score == "binary" and min(settings.radii) == math.inf:
        raise InputError("--poi-score binary needs --radius: without one all teams score alike")
    if "local" in settings.methods and min(couplings) > 1:
        raise InputError("--reward local is always 0 here: every POI needs two or more rovers")


def _check_points_in_bounds(file: Source, points: Sequence[Any], settings: RoverTask) -> None:
    width, height = settings.extent
    required_width = math.ceil(max(point.x for point in points))
    required_height = math.ceil(max(point.y for point in points))
    if settings.height:
        required_options = f"--size {required_width} --height {required_height}"
    else:
        required_options = f"--size {max(required_width, required_height)}"
    for point in points:
        prefix = f"{file}, row {point.row}: ({point.x:g}, {point.y:g}) is outside the world"
        if min(point.x, point.y) < 0:
            raise InputError(f"{prefix}, whose coordinates start at 0")
        if point.x > width or point.y > height:
            raise InputError(
                f"{prefix} of {width:g} by {height:g}; the file needs {required_options}"
            )

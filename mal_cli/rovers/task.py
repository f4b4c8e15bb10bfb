"""The settings that the rover simulation reads. `settings.RoverSettings` adds the methods."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

from mal_kernels.rovers.enums import OverTime, PoiScore, Sensor
from mal_kernels.runtime.enums import list_option_values

from ..config.setting_field import SettingCategory, setting
from ..config.source import Source
from ..config.validators import (
    Choice,
    FileValidator,
    Flag,
    FloatRange,
    FunctionValidator,
    IntRange,
    ListOf,
)
from ..learning.options import RULES
from ..learning.settings import LearningSettings
from ..learning.spec import Continuous, EnvironmentSpec, Symmetry
from .limits import MAX_POINT_COUNT, MAX_WORLD_SIZE

WORLD, SENSORS, BODY = "World", "Sensors", "Rovers"  # sections of `--help`

# Features that have a results version, as a method has. The names are part of traces' hashes.
FILE_COLUMNS = "columns of world files"  # version 1 ignored columns such as `radius` and `scout`
HELD_OUT = "held-out worlds with --from"  # version 1 included the champions' training world

_LENGTH = FloatRange(1e-4, 1e6)
_SIGNAL_SCALES = 0.3, 3.0, 3.0  # of the POIs', the rovers' and the scouts' sensors


def _declare_enum_setting(enum: type[IntEnum], help: str, section: str = RULES) -> str:
    return setting(list_option_values(enum)[0], Choice(*list_option_values(enum)), section, help)


class SensorShape(NamedTuple):
    """A rover's sensors are [kind, sector]. The kinds are POIs, other rovers, and any scouts."""

    kind_count: int
    sector_count: int

    @property
    def size(self) -> int:
        return self.kind_count * self.sector_count


@lru_cache(maxsize=32)
def _list_symmetries(shape: SensorShape) -> tuple[Symmetry, ...]:
    """Return the identity and the reflections of x, y and both; none for an odd sector count."""
    kind_count, sector_count = shape
    if sector_count % 2:
        return ()
    symmetries = []
    for x_sign, y_sign in (1, 1), (-1, 1), (1, -1), (-1, -1):
        sectors = list(range(sector_count))
        if x_sign < 0:
            sectors = [(sector_count // 2 - 1 - sector) % sector_count for sector in sectors]
        indices = tuple(
            kind * sector_count + sector
            for kind in range(kind_count)
            for sector in sectors[::y_sign]
        )
        symmetries.append(Symmetry(indices, (1,) * shape.size, (x_sign, y_sign)))
    return tuple(symmetries)


@dataclass(frozen=True)
class RoverTask(LearningSettings):
    """The worlds, rules, sensors and motion of an experiment."""

    domain: ClassVar[str] = "rovers"
    replicate_name: ClassVar[str] = "world"

    worlds: int = setting(
        10,
        IntRange(1, 10**6),
        WORLD,
        "Runs per reward, each on its own world",
        category=SettingCategory.SAMPLING,
    )
    first_world: int = setting(
        0,
        IntRange(0, 10**9),
        WORLD,
        "Number of the first world, so that jobs can split them",
        category=SettingCategory.SAMPLING,
    )
    seed: int = setting(
        0,
        IntRange(0, 2**63 - 1),
        WORLD,
        "Decides the worlds and every random draw",
        category=SettingCategory.SAMPLING,
    )
    size: float = setting(15.0, FloatRange(0.01, MAX_WORLD_SIZE), WORLD, "Side of the world")
    height: float | None = setting(
        None, FloatRange(0.01, MAX_WORLD_SIZE), WORLD, "Its side along y, if it is not square"
    )
    rovers: int = setting(
        3, IntRange(1, MAX_POINT_COUNT), WORLD, "Rovers in a team", depends_on=("rover_file",)
    )
    pois: int = setting(
        3, IntRange(1, MAX_POINT_COUNT), WORLD, "Points of interest", depends_on=("poi_file",)
    )
    poi_values: tuple[float, ...] = setting(
        (1.0, 10.0),
        ListOf(FloatRange(0, 1e9), 2),
        WORLD,
        "LOW,HIGH of their values, which are integers if both bounds are",
    )
    layout: str = setting(
        "random", Choice("random", "ring", "corners", "two-sides"), WORLD, "Where POIs are placed"
    )
    start: str = setting("random", Choice("random", "centre"), WORLD, "Where rovers start")
    poi_file: Source | None = setting(
        None, FileValidator(), WORLD, "CSV of x, y, and any of value, coupling, radius, hidden"
    )
    rover_file: Source | None = setting(
        None, FileValidator(), WORLD, "CSV of x, y, and any of heading, speed, range, scout"
    )
    resample_worlds: bool = setting(
        False, Flag(), WORLD, "Train on a new world each generation; score on held-out ones"
    )
    test_worlds: int = setting(
        16, IntRange(1, 10**4), WORLD, "Held-out worlds, with --resample-worlds"
    )
    steps: int = setting(25, IntRange(1, 10**5), WORLD, "Steps in an episode")

    objective: Source | None = setting(
        None, FunctionValidator(), RULES, "A user-defined G that replaces eq. 4"
    )
    min_distance: float = setting(
        math.sqrt(0.1),
        FloatRange(1e-4, MAX_WORLD_SIZE),
        RULES,
        "Lower bound on the distances of eq. 3",
    )
    coupling: int = setting(
        1, IntRange(1, MAX_POINT_COUNT), RULES, "Rovers that are needed to score a POI"
    )
    radius: float | None = setting(
        None, _LENGTH, RULES, "Rovers score only strictly within this distance"
    )
    poi_score: str = _declare_enum_setting(PoiScore, "How a POI's score falls with distance")
    over_time: str = _declare_enum_setting(
        OverTime, "How a POI's scores are combined over the steps"
    )
    harvest: bool = setting(
        False, Flag(), RULES, "A POI pays once, when it is first observed, and leaves the sensors"
    )

    max_move: float = setting(
        1.0, FloatRange(1e-4, MAX_WORLD_SIZE), BODY, "Largest move per axis and step"
    )
    sectors: int = setting(4, IntRange(2, 360), SENSORS, "Sensor sectors")
    sensor: str = _declare_enum_setting(
        Sensor, "How a sector combines its points' signals", SENSORS
    )
    empty_sector: float = setting(
        0.0, FloatRange(-1e6, 1e6), SENSORS, "The reading of an empty sector"
    )
    sensor_range: float | None = setting(
        None, _LENGTH, SENSORS, "Points farther than this are not sensed"
    )
    sensor_noise: float = setting(
        0.0, FloatRange(0, 1e3), SENSORS, "S: each reading is multiplied by 1 + S·N(0, 1)"
    )
    frame: str = setting(
        "world", Choice("world", "heading"), BODY, "Whether sensors and moves turn with the rover"
    )

    @property
    def spec(self) -> EnvironmentSpec:
        shape = self.sensor_shape
        is_summed = self.over_time == "sum" or self.objective or self.harvest
        return EnvironmentSpec(
            agent_count=self.rovers,
            step_count=self.steps,
            observation_size=shape.size,
            actions=Continuous(2),
            action_bounds=tuple(self.max_moves),
            step_weight=1.0 if is_summed else 1 / self.steps,
            signal_scales=_SIGNAL_SCALES[: shape.kind_count],
            symmetries=_list_symmetries(shape),
        )

    @property
    def sensor_shape(self) -> SensorShape:
        return SensorShape(2 + self.has_scouts, self.sectors)

    @property
    def has_scouts(self) -> bool:
        return bool(self.rover_file) and any(self.list_rover_values("scout", False))

    @property
    def extent(self) -> tuple[float, float]:
        """The world's width and height."""
        return self.size, self.height or self.size

    @property
    def couplings(self) -> tuple[int, ...]:
        """Each POI's coupling. A POI file's values take precedence over `coupling`."""
        if self.poi_file is None:
            return (self.coupling,) * self.pois
        from .world_files import read_couplings

        return read_couplings(self.poi_file, self.coupling)

    @property
    def radii(self) -> list[float]:
        """Each POI's scoring radius, which is infinite if it has none."""
        return self.list_poi_values("radius", self.radius or math.inf)

    @property
    def max_moves(self) -> list[float]:
        """Each rover's largest move along one axis."""
        return self.list_rover_values("speed", self.max_move)

    @property
    def replicates(self) -> range:
        return range(self.first_world, self.first_world + self.worlds)

    @property
    def test_world_count(self) -> int:
        """The number of worlds that a champion is scored on."""
        return self.test_worlds if self.resample_worlds else 1

    @property
    def first_test_world(self) -> int:
        """1 if a run's initial policies were trained on its test world 0, and otherwise 0."""
        return int(self.resample_worlds and self.seed in self.list_trained_seeds())

    def list_poi_values(self, column: str, default: Any) -> list[Any]:
        """Return each POI's value in `column` of the POI file, or `default` if it has none."""
        if not self.poi_file:
            return [default] * self.pois
        from .world_files import read_pois  # it imports NumPy, which `--help` must not

        return _list_column(read_pois(self.poi_file), column, default)

    def list_rover_values(self, column: str, default: Any) -> list[Any]:
        """Return each rover's value in `column` of the rover file, or `default` if it has none."""
        if not self.rover_file:
            return [default] * self.rovers
        from .world_files import read_rovers

        return _list_column(read_rovers(self.rover_file), column, default)


def _list_column(rows: Sequence[Any], column: str, default: Any) -> list[Any]:
    return [default if (value := getattr(row, column)) is None else value for row in rows]

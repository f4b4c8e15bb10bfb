"""The arrays that the rover kernels share."""

from typing import NamedTuple

from ..runtime.lanes import Array
from .spatial_index import SpatialIndex

X, Y, VALUE = 0, 1, 2  # the columns of a POI; a position has the first two
FACING = 2  # the column of a start at which the unit vector of its heading begins
POIS, ROVERS, SCOUTS = 0, 1, 2  # the kinds of sensor


class World(NamedTuple):
    """One world. Several worlds are stacked on a new first axis of `pois` and `starts`."""

    pois: Array  # [poi, (x, y, value)]
    coupling: Array  # [poi]: the number of rovers that are needed to score it
    starts: Array  # [rover, (x, y, facing x, facing y)]


class WorldLanes(NamedTuple):
    """Each team's world, with the columns of `World`."""

    pois: Array  # [block, poi, column, lane]
    coupling: Array  # [poi]
    starts: Array  # [block, rover, column, lane]


class EntityAttributes(NamedTuple):
    """The attributes of each POI and rover. An unlimited distance is infinite."""

    radius_squared: Array  # [poi]: the squared distance within which it can be scored
    is_hidden: Array  # [poi]: whether only scouts sense it
    max_move: Array  # [rover]: its largest move along one axis
    range_squared: Array  # [rover]: the squared range of its sensors
    # [rover]: whether it is a scout, which can't score and has its own kind of sensor.
    is_scout: Array


class RoverEpisodes(NamedTuple):
    """One episode for each team. `sensors` and `actions` share their memory with `Trajectories`."""

    path: Array  # [block, step + 1, rover, (x, y), lane]
    sensors: Array  # [block, step + 1, rover, kind, sector, lane]
    actions: Array  # [block, step + 1, rover, (x, y), lane]: the moves as commanded
    facing: Array  # [block, rover, (x, y), lane]: the current heading, a unit vector


class ScoringRules(NamedTuple):
    """The definition of G. The ints and bools are compile-time constants."""

    min_distance_squared: float
    radius_squared: Array  # [poi]
    is_scout: Array  # [rover]
    rover_index: SpatialIndex  # empty unless `is_sparse`
    is_sparse: bool  # whether distant rovers are skipped through `rover_index`
    has_scouts: bool
    is_harvest: bool  # whether a POI pays only once
    poi_score: int  # a member of `PoiScore`
    over_time: int  # a member of `OverTime`
    static_coupling: int  # 0 if each POI's coupling is read from the world at run time


class ScoreArrays(NamedTuple):
    """G of each episode, and the terms from which its counterfactuals are computed."""

    nearest: Array  # [block, poi, step, coupling + 1, lane]: the smallest squared distances, sorted
    poi_step_scores: Array  # [block, poi, step, lane]
    poi_scores: Array  # [block, poi, lane]: each POI's score for the episode
    step_scores: Array  # [block, step, lane]: G after each step
    scores: Array  # [block, lane]: the episode's score

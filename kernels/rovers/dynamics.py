"""The rovers' dynamics: assigning worlds to teams, resetting an episode, and moving."""

from typing import NamedTuple

from ..learning.trajectories import get_recorded_step
from ..runtime.compiler import inline
from ..runtime.lanes import Array, View, lanes, split_team_index
from ..runtime.stages import stage
from ..runtime.vector import LANES, Vector, clip, fma, sqrt, where
from .arrays import FACING, RoverEpisodes, World, WorldLanes, X, Y

_MIN_MOVE_SQUARED = 1e-30  # float32 can't give the direction of a shorter move


class MotionRules(NamedTuple):
    width: float
    height: float
    uses_heading_frame: bool  # whether moves are relative to the rover's heading


@inline
def _copy_to_lanes(rows: Array, first_world: int, teams_per_world: int, target: View) -> None:
    """Copy `rows`, [world, point, column], to `target`, [block, point, column]."""
    for block in range(len(target)):
        for point in range(rows.shape[1]):
            for column in range(rows.shape[2]):
                target[block, point, column] = rows[first_world, point, column]
    for team in range(teams_per_world, len(target) * LANES):
        block, lane = split_team_index(team)
        world = min(first_world + team // teams_per_world, len(rows) - 1)
        for point in range(rows.shape[1]):
            for column in range(rows.shape[2]):
                target[block, point, column, lane] = rows[world, point, column]


@stage
def assign_worlds(
    _: int, entry: int, worlds: World, world_count: int, teams_per_world: int, target: WorldLanes
) -> None:
    """Copy `world_count` consecutive `worlds` to `target`, each to `teams_per_world` lanes.

    The first has the index `entry * world_count`, modulo the number of `worlds`.
    """
    first_world = entry * world_count % len(worlds.pois)
    _copy_to_lanes(worlds.pois, first_world, teams_per_world, lanes(target.pois))
    _copy_to_lanes(worlds.starts, first_world, teams_per_world, lanes(target.starts))


@stage
def reset_rovers(block: int, _: int, world: WorldLanes, episodes: RoverEpisodes) -> None:
    """Set the rovers of `block` in `episodes` to the start positions and headings of `world`."""
    starts = lanes(world.starts)[block]
    for rover in range(len(starts)):
        for axis in range(2):
            lanes(episodes.path)[block, 0, rover, axis] = starts[rover, axis]
            lanes(episodes.facing)[block, rover, axis] = starts[rover, FACING + axis]


@inline
def rotate_move(
    dx: Vector, dy: Vector, cos: Vector, sin: Vector
) -> tuple[Vector, Vector, Vector, Vector]:
    """Rotate the move (`dx`, `dy`) from the frame of the heading (`cos`, `sin`) to the world's.

    Return the rotated move, and the cosine and sine of the heading after it.
    """
    dx, dy = dx * cos - dy * sin, fma(dx, sin, dy * cos)
    length_squared = fma(dx, dx, dy * dy)
    has_moved, length = length_squared > _MIN_MOVE_SQUARED, sqrt(length_squared)
    return dx, dy, where(has_moved, dx / length, cos), where(has_moved, dy / length, sin)


@stage
def move_rovers(block: int, step: int, rules: MotionRules, episodes: RoverEpisodes) -> None:
    """Apply the actions of `episodes` at `block` and `step`, within the bounds of `rules`."""
    actions, facing = (
        get_recorded_step(episodes.actions, block, step),
        lanes(episodes.facing)[block],
    )
    before, after = lanes(episodes.path)[block, step], lanes(episodes.path)[block, step + 1]
    for rover in range(len(actions)):
        dx, dy = actions[rover, X], actions[rover, Y]
        if rules.uses_heading_frame:
            dx, dy, facing[rover, X], facing[rover, Y] = rotate_move(
                dx, dy, facing[rover, X], facing[rover, Y]
            )
        after[rover, X] = clip(before[rover, X] + dx, 0, rules.width)
        after[rover, Y] = clip(before[rover, Y] + dy, 0, rules.height)

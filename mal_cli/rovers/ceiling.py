"""A world's ceiling: an upper bound on the score of any team."""

import math

import numpy as np

from mal_kernels.rovers.arrays import World
from mal_kernels.runtime.lanes import Array, to_lanes

from .entity_attributes import build_attributes
from .scoring import RoverScorer
from .task import RoverTask

_POI_BATCH_SIZE = 16
_DISTANCE_SAFETY_FACTOR = 1.001  # prevents rounding from excluding a rover that can score


def _compute_nearest_reachable_points(
    settings: RoverTask, start_positions: Array, poi_positions: Array, rover_indices: Array
) -> Array:
    """Return the point nearest to each POI that each rover can have reached at each step.

    Args:
        settings: The rules of motion.
        start_positions: [rover, (x, y)], of all rovers.
        poi_positions: [poi, (x, y)].
        rover_indices: The rovers to include in the result.

    Returns:
        [poi, included rover, step + 1, (x, y)].
    """
    max_moves = np.array(settings.max_moves)[rover_indices, None, None]
    starts, targets = start_positions[rover_indices], poi_positions[:, None, None]
    if settings.frame == "world":
        # A cumulative sum in float32 has the same rounding errors as the simulated moves.
        increments = np.empty((len(starts), settings.steps + 1, 2), np.float32)
        increments[:, 1:] = max_moves
        increments[:, 0] = -starts
        lower_bounds = -increments.cumsum(1)
        increments[:, 0] = starts
        upper_bounds = increments.cumsum(1)
        return np.asarray(np.clip(targets, lower_bounds, upper_bounds))
    # Rounding can lengthen a move that is rotated from the heading frame.
    rounding_margin = 2 * np.spacing(np.float32(max(settings.extent)))
    step_lengths = (math.sqrt(2) * max_moves * (1 + 1e-6)).astype(np.float32) + rounding_margin
    offsets = (starts[:, None] - targets).astype(float)
    distances = np.maximum(np.hypot(offsets[..., :1], offsets[..., 1:]), 1e-30)
    travelled_distances = step_lengths * np.arange(settings.steps + 1)[:, None]
    remaining_distances = np.maximum(distances - travelled_distances, 0)
    return np.asarray(targets + offsets * remaining_distances / distances)


def _compute_max_displacements(settings: RoverTask) -> Array:
    """Return [rover]: an upper bound on the displacement along one axis during an episode."""
    displacements = _DISTANCE_SAFETY_FACTOR * settings.steps * build_attributes(settings).max_move
    rotation_factor = 1 if settings.frame == "world" else math.sqrt(2)
    rounding_margin = settings.steps * np.spacing(np.float32(2 * max(settings.extent)))
    return np.asarray(displacements * rotation_factor + 2 * rounding_margin)


def _compute_poi_ceilings(
    settings: RoverTask, world: World, poi_indices: Array, max_displacements: Array
) -> Array:
    """Return the maximum score of each of `poi_indices`, which share a coupling and a radius.

    `max_displacements`, [rover], excludes the rovers that can reach none of these POIs.
    """
    pois, start_positions = world.pois[poi_indices], world.starts[:, :2]
    coupling = world.coupling[poi_indices[:1]]
    radius_squared = build_attributes(settings).radius_squared[poi_indices[:1]]
    radius = _DISTANCE_SAFETY_FACTOR * math.sqrt(radius_squared.item())
    axis_distances = abs(start_positions[:, None] - pois[:, :2]).max(2)  # [rover, poi]
    is_reachable = axis_distances <= max_displacements[:, None] + radius
    rover_indices = np.flatnonzero(is_reachable.any(1))

    # Each POI is scored as a separate world, in which all rovers move towards it.
    paths = _compute_nearest_reachable_points(settings, start_positions, pois[:, :2], rover_indices)
    scorer = RoverScorer(
        settings, coupling, radius_squared, len(pois), rover_indices, settings.steps
    )
    scorer.paths[:] = to_lanes(paths.swapaxes(1, 2))
    scorer.world.pois[:] = to_lanes(pois[:, None])
    return scorer.compute_scores()


def compute_ceiling(settings: RoverTask, world: World) -> np.float32:
    """Return the score in `world` if every rover were as near as possible to each POI at each step.

    With `settings.harvest`, a POI's score is bounded by that of its best step. A user-defined
    objective has no known bound, so the result is NaN.
    """
    if settings.objective:
        return np.float32(np.nan)
    if settings.harvest:
        settings = settings.replace_values(harvest=False, over_time="best")
    radii_squared = build_attributes(settings).radius_squared
    max_displacements = _compute_max_displacements(settings)
    poi_ceilings = np.empty(len(world.pois), np.float32)
    poi_types = set(zip(world.coupling.tolist(), radii_squared.tolist(), strict=True))
    for coupling, radius_squared in poi_types:
        indices = np.flatnonzero((world.coupling == coupling) & (radii_squared == radius_squared))
        # Sorting by x makes each batch compact, so that few rovers can reach it.
        indices = indices[world.pois[indices, 0].argsort()]
        for start in range(0, len(indices), _POI_BATCH_SIZE):
            batch_indices = indices[start : start + _POI_BATCH_SIZE]
            poi_ceilings[batch_indices] = _compute_poi_ceilings(
                settings, world, batch_indices, max_displacements
            )
    return np.float32(poi_ceilings.cumsum()[-1])  # a sequential sum, as in the kernels

"""The Gymnasium spaces of a rover task. Their bounds are finite and are never exceeded."""

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import ArrayLike

from mal_kernels.rovers.arrays import VALUE

from .entity_attributes import build_attributes
from .task import RoverTask
from .world_files import read_pois

_MAX_NORMAL_SAMPLE = 13  # the ziggurat sampler's tail, drawn from 53 bits, ends at 12.3
_ROUNDING_MARGIN = 1.001  # allows for the rounding error of a float32 sum


def _create_box(low: ArrayLike, high: ArrayLike) -> Box:
    return Box(np.array(low, np.float32), np.array(high, np.float32))


def _compute_poi_bounds(settings: RoverTask) -> tuple[list[float], list[float]]:
    """Return the lower and the upper bounds of a POI's (x, y, value)."""
    extremes = [(0.0, 0.0, 0.0), (*settings.extent, 1.0)]
    if settings.poi_file:
        extremes += [(poi.x, poi.y, poi.value) for poi in read_pois(settings.poi_file)]
    else:
        extremes.append((0.0, 0.0, max(settings.poi_values)))
    return np.min(extremes, 0).tolist(), np.max(extremes, 0).tolist()


def create_observation_space(settings: RoverTask) -> Box:
    """Return the space of one rover's readings under `settings`, [kind × sector].

    A reading is maximal when all POIs or rovers are in its sector, at `min_distance`.
    """
    poi_count, rover_count = (
        (settings.pois, settings.rovers) if settings.sensor == "sum" else (1, 1)
    )
    _, poi_high = _compute_poi_bounds(settings)
    total_values = np.array([poi_count * poi_high[VALUE], rover_count, rover_count])
    kind_count = settings.sensor_shape.kind_count
    max_readings = _ROUNDING_MARGIN * total_values[:kind_count] / settings.min_distance**2
    extremes = np.stack(np.broadcast_arrays(0, settings.empty_sector, max_readings))
    max_noise = _MAX_NORMAL_SAMPLE * settings.sensor_noise  # relative to the reading
    noisy_extremes = np.concatenate([extremes * (1 - max_noise), extremes * (1 + max_noise)])
    noisy_extremes = noisy_extremes.repeat(settings.sectors, 1)
    return _create_box(noisy_extremes.min(0), noisy_extremes.max(0))


def create_action_space(settings: RoverTask) -> Box:
    """Return the space of a team's moves under `settings`, [rover, (x, y)]."""
    max_moves = build_attributes(settings).max_move[:, None].repeat(2, 1)
    return _create_box(-max_moves, max_moves)


def create_state_space(settings: RoverTask) -> Box:
    """Return the space of `RoverEnvironment.state()` under `settings`."""
    rover_low, rover_high = [0.0, 0.0, -1.0, -1.0], [*settings.extent, 1.0, 1.0]
    poi_low, poi_high = _compute_poi_bounds(settings)
    return _create_box(
        rover_low * settings.rovers + poi_low * settings.pois + [0.0],
        rover_high * settings.rovers + poi_high * settings.pois + [1.0],
    )

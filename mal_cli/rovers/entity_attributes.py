"""The attributes of each POI and rover, which are the same in every world of an experiment."""

import math
from functools import lru_cache

import numpy as np

from mal_kernels.rovers.arrays import EntityAttributes

from .task import RoverTask


@lru_cache(maxsize=32)
def build_attributes(settings: RoverTask) -> EntityAttributes:
    """Return the attributes under `settings` as arrays, which callers must not modify."""
    ranges = settings.list_rover_values("range", settings.sensor_range or math.inf)
    return EntityAttributes(
        radius_squared=np.square(settings.radii, dtype=float).astype(np.float32),
        is_hidden=np.array(settings.list_poi_values("hidden", False)),
        max_move=np.array(settings.max_moves, np.float32),
        range_squared=np.square(ranges, dtype=float).astype(np.float32),
        is_scout=np.array(settings.list_rover_values("scout", False)),
    )

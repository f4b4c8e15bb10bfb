"""The variables and dimensions of a rover trace."""

import numpy as np

from ..layout import Layout, Variable
from .task import RoverTask

_RUN_DIMS = "reward", "world"
_CURVE_DIMS = *_RUN_DIMS, "generation"
_TEST_WORLD_DIMS = "world", "test_world"
_VARIABLES = {
    "score": Variable(_CURVE_DIMS, np.float32),
    "last_g": Variable(_CURVE_DIMS, np.float32),
    "loss": Variable(_CURVE_DIMS, np.float32),
    "nonfinite": Variable(_RUN_DIMS, np.int64),
    "champion": Variable((*_RUN_DIMS, "rover", "weight"), np.float32),
    "best_champion": Variable((*_RUN_DIMS, "rover", "weight"), np.float32),
    "path": Variable((*_RUN_DIMS, "test_world", "rover", "step", "axis"), np.float32),
    "best_path": Variable((*_RUN_DIMS, "test_world", "rover", "step", "axis"), np.float32),
    "ceiling": Variable(("world",), np.float32),
    "poi_position": Variable((*_TEST_WORLD_DIMS, "poi", "axis"), np.float32),
    "poi_value": Variable((*_TEST_WORLD_DIMS, "poi"), np.float32),
    "poi_coupling": Variable(("world", "poi"), np.int64),
    "start_position": Variable((*_TEST_WORLD_DIMS, "rover", "axis"), np.float32),
    "start_facing": Variable((*_TEST_WORLD_DIMS, "rover", "axis"), np.float32),
}


def get_layout(settings: RoverTask) -> Layout:
    """Return the coordinates and variables of a trace with `settings`."""
    return Layout(
        {
            "generation": range(1, settings.generations + 1),
            "test_world": range(settings.test_world_count),
            "rover": range(settings.rovers),
            "poi": range(settings.pois),
            "step": range(settings.steps + 1),
            "weight": range(settings.weight_count),
            "axis": ["x", "y"],
        },
        _VARIABLES,
    )

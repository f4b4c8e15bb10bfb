"""The variables and dimensions of a population game trace."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..layout import Layout, Variable
from .settings import GameSettings

# The kernels index these by position.
RESULT_NAMES = ("greedy_error", "played_error", "exploration_error", "mean_reward", "efficiency")
COUNT_EXTREMA_NAMES = (
    "least_greedy_count",
    "most_greedy_count",
    "least_played_count",
    "most_played_count",
)


def get_layout(settings: GameSettings) -> Layout:
    """Return the coordinates and variables of a trace with `settings`."""
    run_dims = settings.method_dimension, "run"
    curve_dims = *run_dims, "step"
    count_dims = *curve_dims, "choice"
    coordinates: dict[str, Sequence[Any]] = {
        "step": range(0, settings.steps, settings.record_every),
        "choice": range(settings.choice_count),
    }
    variables = {
        "greedy_count": Variable(count_dims, np.int32),
        "played_count": Variable(count_dims, np.int32),
        "reward": Variable(curve_dims, np.float64),
        "capacity": Variable(("run", "step", "choice"), np.float64),
        "equilibrium": Variable(("run", "step", "choice"), np.float64),
    }
    for name in RESULT_NAMES:
        variables[name] = Variable(run_dims, np.float64)
    for name in RESULT_NAMES:
        variables[f"interval_{name}"] = Variable(curve_dims, np.float64)
    for name in COUNT_EXTREMA_NAMES:
        variables[name] = Variable(count_dims, np.int32)
    if settings.groups:
        coordinates["group"] = range(len(settings.group_sizes))
        variables["group_payoff"] = Variable((*run_dims, "group"), np.float64)
        variables["interval_group_payoff"] = Variable((*curve_dims, "group"), np.float64)
    return Layout(coordinates, variables)

"""The metrics of a population game run."""

import math
from typing import Any

from ..analysis.statistics import UNBOUNDED
from ..results.trace import Metric
from .settings import GameSettings


def _create_stored_metric(name: str, label: str, direction: int, **fields: Any) -> Metric:
    """Return the metric that the variables `name` and `interval_NAME` store.

    `label`, `direction` and `fields` are fields of `Metric`.
    """
    curve_name = f"interval_{name}"
    return Metric(
        name,
        label,
        direction,
        required_variables=(name, curve_name),
        compute_curves=lambda trace: trace[curve_name],
        compute_final_values=lambda trace: trace[name],
        **fields,
    )


def _create_per_agent_metric(metric: Metric) -> Metric:
    return metric._replace(
        name=f"{metric.name}_per_agent",
        label=f"{metric.label} per agent",
        compute_curves=lambda trace: metric.compute_curves(trace)
        / trace.settings.get_values()["agents"],
        compute_final_values=lambda trace: metric.compute_final_values(trace)
        / trace.settings.get_values()["agents"],
    )


_GREEDY_ERROR = _create_stored_metric("greedy_error", "greedy error", -1)
_PLAYED_ERROR = _create_stored_metric("played_error", "played error", -1)
_EXPLORATION_ERROR = _create_stored_metric("exploration_error", "exploration error", -1)
_MEAN_REWARD = _create_stored_metric("mean_reward", "mean reward", 1, bounds=UNBOUNDED)
_EFFICIENCY = _create_stored_metric(
    "efficiency",
    "G over the best G",
    1,
    bounds=(-math.inf, 1),
    missing_reason="the best G is not positive, or the trace doesn't hold it",
)


def format_group_metric_name(group_index: int) -> str:
    """Return the name of the mean payoff metric of group `group_index`."""
    return f"group_{group_index}_payoff"


def _create_group_payoff_metric(group_index: int) -> Metric:
    return Metric(
        format_group_metric_name(group_index),
        f"mean payoff in group {group_index}",
        1,
        ("group_payoff", "interval_group_payoff"),
        lambda trace: trace["interval_group_payoff"][..., group_index],
        lambda trace: trace["group_payoff"][..., group_index],
        UNBOUNDED,
    )


def list_game_metrics(settings: GameSettings) -> list[Metric]:
    """Return the metrics of runs with `settings`. The first is the default."""
    metrics = [_GREEDY_ERROR, _PLAYED_ERROR, _EXPLORATION_ERROR, _MEAN_REWARD]
    if settings.payoff == "bar":  # the objective of the bar problem is G
        metrics.insert(0, _EFFICIENCY)
    else:
        metrics.append(_EFFICIENCY)
    metrics += map(_create_per_agent_metric, (_GREEDY_ERROR, _PLAYED_ERROR))
    if settings.groups:
        metrics += map(_create_group_payoff_metric, range(len(settings.group_sizes)))
    return metrics

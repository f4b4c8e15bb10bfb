"""The performance metrics of a rover training run."""

import math
from typing import Any

import numpy as np

from ..analysis.statistics import UNBOUNDED
from ..results.trace import Array, Metric, Trace

ZERO_CEILING_REASON = "no POI can be scored in the world, so its ceiling is 0"
_MISSING_LOSS_REASON = "the reward has no estimator, or it diverged"


def _get_latest_values(trace: Trace, curves: Array) -> Array:
    """Return [reward, run]: `curves`, [reward, run, generation], at the last completed one."""
    return np.take_along_axis(curves, trace["done"][..., None] - 1, -1)[..., 0].astype(float)


def _create_metric(
    name: str,
    label: str,
    variable: str,
    is_running_maximum: bool = False,
    is_fraction: bool = False,
    direction: int = 1,
) -> Metric:
    """Return a metric that is computed from one variable of a trace.

    Args:
        name: The value of `--metric` that selects it.
        label: The text for axes and table titles.
        variable: The name of the trace's array, [reward, run, generation].
        is_running_maximum: Whether to take the cumulative maximum over the generations.
        is_fraction: Whether to divide by the run's ceiling. A ceiling of 0 gives NaN.
        direction: 1 if higher is better, −1 if lower is better.
    """

    def compute_raw_curves(trace: Trace) -> Array:
        curves = trace[variable]
        return np.maximum.accumulate(curves, -1) if is_running_maximum else curves

    def normalise_values(trace: Trace, values: Array) -> Array:
        if not is_fraction:
            return values
        ceilings = np.where(trace["ceiling"] > 0, trace["ceiling"], np.nan)
        # Transposition aligns the run axis for both [reward, run] and [reward, run, generation].
        return np.asarray((values.T / ceilings[:, None]).T)

    def compute_curves(trace: Trace) -> Array:
        return normalise_values(trace, compute_raw_curves(trace))

    def compute_final_values(trace: Trace) -> Array:
        return normalise_values(trace, _get_latest_values(trace, compute_raw_curves(trace)))

    return Metric(
        name=name,
        label=label,
        direction=direction,
        required_variables=(variable, "ceiling"),
        compute_curves=compute_curves,
        compute_final_values=compute_final_values,
        bounds=(0, 1 if is_fraction else math.inf),
        missing_reason=ZERO_CEILING_REASON if is_fraction else _MISSING_LOSS_REASON,
    )


METRICS = {
    metric.name: metric
    for metric in (
        _create_metric("fraction", "fraction of the ceiling", "score", is_fraction=True),
        _create_metric("score", "champion's score", "score"),
        _create_metric("last_g", "champion's G at the last step", "last_g"),
        _create_metric(
            "best_fraction",
            "best champion's fraction",
            "score",
            is_running_maximum=True,
            is_fraction=True,
        ),
        _create_metric("best_score", "best champion's score", "score", is_running_maximum=True),
        _create_metric("loss", "estimator loss", "loss", direction=-1)._replace(
            unit_settings=("reward",)
        ),
    )
}

# A user-defined objective has no ceiling, and may be negative.
_USER_OBJECTIVE_METRICS = {
    name: metric if name == "loss" else metric._replace(bounds=UNBOUNDED)
    for name, metric in METRICS.items()
    if "fraction" not in name
}


def get_metrics(settings: Any) -> dict[str, Metric]:
    """Return the metrics that are defined for an experiment with `settings`, by name."""
    metrics = _USER_OBJECTIVE_METRICS if settings.objective else METRICS
    if not settings.resample_worlds:
        return metrics
    # The best champion is selected on the test worlds, so its score on them is biased upwards.
    return metrics | {
        name: metric._replace(label=f"{metric.label}, on the worlds that chose it")
        for name, metric in metrics.items()
        if name.startswith("best_")
    }

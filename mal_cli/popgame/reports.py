"""The population game's summary table and progress display."""

import itertools
from typing import Any

import numpy as np

from ..config.setting_field import format_setting_value
from ..display.progress import compute_finite_mean
from ..display.tables import ExactNumber, Table, make_estimate_cells
from ..results.summary import Summary
from ..results.trace import Trace
from .metrics import format_group_metric_name

_ERROR_METRICS = ["greedy_error", "played_error"]
_MAX_DISPLAYED_CHOICES = 4


class GameSummary(Summary):
    best_epsilon: float | None  # of the best method among those that use ε


def _find_best_row(summary: Summary, rows: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the row with the lowest greedy error, or the highest efficiency in the bar problem.

    The result is empty if no row has a value.
    """
    is_bar = summary["settings"]["payoff"] == "bar"
    metric_name, sign = ("efficiency", -1) if is_bar else ("greedy_error", 1)
    measured_rows = [row for row in rows if row["runs"] and row[metric_name]["mean"] is not None]
    return min(measured_rows, key=lambda row: sign * row[metric_name]["mean"], default={})


def add_best_epsilon(summary: Summary) -> GameSummary:
    """Return `summary` with the key `best_epsilon`."""
    rows = [row for row in summary["summary"] if row["epsilon"] is not None]
    return {**summary, "best_epsilon": _find_best_row(summary, rows).get("epsilon")}


def _format_group_notes(group_values: list[Any], group_count: int) -> list[str]:
    """Describe `group_count` groups, of which the last are the `--groups` in `group_values`."""
    descriptions = [
        ":".join(map(format_setting_value, value)) if isinstance(value, list) else value
        for value in group_values
    ]
    if group_count > len(descriptions):
        descriptions.insert(0, "the other agents")
    return [f"Group {index}: {description}." for index, description in enumerate(descriptions)]


def build_summary_table(summary: GameSummary) -> Table:
    """Return a table of the main metrics in `summary`, with one row per method."""
    settings, rows = summary["settings"], summary["summary"]
    candidate_names = map(format_group_metric_name, itertools.count())
    group_metrics = list(itertools.takewhile(lambda name: name in rows[0], candidate_names))
    metric_names = ["efficiency"] if settings["payoff"] == "bar" else _ERROR_METRICS
    if group_metrics:
        metric_names = metric_names[-1:] + group_metrics
    best_row = _find_best_row(summary, rows) if len(rows) > 1 and not group_metrics else None
    learner_columns = ["learner"] if "learner" in rows[0] else []
    cells = [
        [
            *(row[column] for column in learner_columns),
            None if row["epsilon"] is None else ExactNumber(row["epsilon"]),
            row["runs"],
            *(value for name in metric_names for value in make_estimate_cells(row[name])),
            "best" if row is best_row else "",
        ]
        for row in rows
    ]
    metric_columns = [
        heading for name in metric_names for heading in (name.replace("_", " "), "95% interval")
    ]
    subject = "Mean errors" if metric_names == _ERROR_METRICS else "Means"
    return Table(
        f"{subject} over steps {settings['burn_in']:,} to {settings['steps']:,}",
        [*learner_columns, "epsilon", "runs", *metric_columns, ""],
        cells,
        _format_group_notes(settings["groups"] or [], len(group_metrics)),
    )


def build_progress_cells(trace: Trace, method_index: int) -> dict[str, Any]:
    """Return the progress table's cells, by column, for method `method_index` of `trace`.

    The counts are the most recent ones of the last run that has started.
    """
    completed_steps = trace["done"][method_index]
    run_index = int(np.flatnonzero(completed_steps).max(initial=0))
    row_index = int(np.searchsorted(trace["step"], completed_steps[run_index])) - 1

    def format_counts(counts: Any) -> str:
        if row_index < 0:
            return "-"
        formatted = " ".join(f"{count:.0f}" for count in counts[:_MAX_DISPLAYED_CHOICES])
        return f"{formatted} …" if len(counts) > _MAX_DISPLAYED_CHOICES else formatted

    return {
        "greedy counts": format_counts(trace["greedy_count"][method_index, run_index, row_index]),
        "equilibrium": format_counts(trace["equilibrium"][run_index, row_index]),
        "greedy error": compute_finite_mean(trace["greedy_error"][method_index]),
        "played error": compute_finite_mean(trace["played_error"][method_index]),
    }

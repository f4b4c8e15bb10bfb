"""The result types and tables of `mal rovers train`, `replay` and `score`."""

from collections.abc import Mapping
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from ..display.progress import compute_finite_mean, format_sparkline
from ..display.tables import Table, make_estimate_cells
from ..results.summary import Summary
from ..results.trace import Trace
from .metrics import ZERO_CEILING_REASON

_SPARKLINE_WIDTH = 10  # characters

# The result of scoring one episode: G, and each rover's ID, D and D++. The functional syntax is
# required because `global` is a keyword.
ScoreReport = TypedDict(
    "ScoreReport",
    {"global": float, "rovers": list[Any], "difference": list[float], "dpp": list[float]},
)


class ReplayReport(TypedDict):
    """The result of replaying a trace's champions."""

    runs: list[dict[str, Any]]  # one row for each reward and world
    summary: list[dict[str, Any]]  # one row for each reward
    scores: NDArray[Any]  # [run, test world]
    paths: NDArray[Any]  # [run, test world, rover, step + 1, (x, y)]
    actions: NDArray[Any]  # [run, test world, rover, step, (x, y)]


def _build_reward_table(title: str, report: Mapping[str, Any], notes: list[str]) -> Table:
    """Return a table of each reward's mean score and, if it is defined, fraction of the ceiling.

    If some runs of `report` have no fraction, a second column "runs" counts those that have one.
    """
    reward_summaries = report["summary"]
    columns = ["reward", "runs", "score", "95% interval"]
    rows = [
        [entry["reward"], entry["runs"], *make_estimate_cells(entry["score"])]
        for entry in reward_summaries
    ]
    if "fraction" not in reward_summaries[0]:
        return Table(title, columns, rows, notes)

    missing_count = max(entry["runs"] - entry["fraction"]["runs"] for entry in reward_summaries)
    if missing_count:
        columns.append("runs")
        notes = [f"{missing_count} runs have no fraction: {ZERO_CEILING_REASON}.", *notes]
    columns += ["fraction", "95% interval"]
    for row, entry in zip(rows, reward_summaries, strict=True):
        if missing_count:
            row.append(entry["fraction"]["runs"])
        row.extend(make_estimate_cells(entry["fraction"]))
    return Table(title, columns, rows, notes)


def build_summary_table(report: Summary) -> Table:
    """Return the table of the last champions' results, from the `report` of a training."""
    settings = report["settings"]
    title = f"Last champions after {settings['generations']:,} generations"
    if settings["resample_worlds"]:
        title += ", on held-out worlds"
    return _build_reward_table(title, report, [])


def build_replay_table(
    report: Mapping[str, Any], description: str, uses_best_champions: bool
) -> Table:
    """Return the table of a replay's results.

    Args:
        report: The replay's `summary`, with the trace's `complete` and `progress`.
        description: What was replayed. It is the end of the title.
        uses_best_champions: Whether each run's best champion was replayed instead of its last.
    """
    if report["complete"]:
        title = f"{'Best' if uses_best_champions else 'Last'} {description}"
        return _build_reward_table(title, report, [])
    title = f"Unfinished: the {'best' if uses_best_champions else 'latest'} {description}"
    note = f"Unfinished: {report['progress']:.0%} of the training is done, and unevenly."
    return _build_reward_table(title, report, [note])


def build_score_table(report: ScoreReport) -> Table:
    """Return the table of each rover's D and D++ in `report`, with G as its title."""
    rows = list(zip(report["rovers"], report["difference"], report["dpp"], strict=True))
    return Table(f"G = {report['global']:.6g}", ["rover", "D", "D++"], rows)


def build_progress_cells(trace: Trace, reward_index: int) -> dict[str, Any]:
    """Return the progress display's cells, by column, for the reward `reward_index` of `trace`.

    The values are means over the runs that have completed at least one generation.
    """
    completed_counts = trace["done"][reward_index]
    started_runs = np.flatnonzero(completed_counts)
    latest_index = reward_index, started_runs, completed_counts[started_runs] - 1
    latest_scores, ceilings = trace["score"][latest_index], trace["ceiling"][started_runs]
    generations = np.linspace(0, trace.settings.iteration_count - 1, _SPARKLINE_WIDTH).astype(int)
    mean_curve = [
        compute_finite_mean(trace["score"][reward_index, started_runs, generation])
        for generation in generations
    ]
    return {
        "score": compute_finite_mean(latest_scores),
        "fraction": compute_finite_mean(latest_scores / np.where(ceilings > 0, ceilings, np.nan)),
        "curve": format_sparkline(mean_curve),
        "loss": compute_finite_mean(trace["loss"][latest_index]),
    }

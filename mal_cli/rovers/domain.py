"""The rovers' implementation of the `Domain` interface."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..domain import Domain, Paper, PlotKind
from .colours import get_reward_colour
from .settings import PAPER_REWARDS, RoverSettings

if TYPE_CHECKING:
    from click import Command

    from ..analysis.claims import Claim
    from ..display.tables import Table
    from ..engine import Engine
    from ..layout import Layout
    from ..results.stored_trace import StoredTrace
    from ..results.summary import Summary
    from ..results.trace import Array, Metric, Trace


def _reproduce_paper(trace: Trace, output_directory: Path) -> list[Claim]:
    from .reproduction import reproduce_paper

    return reproduce_paper(trace, output_directory)


class RoverDomain(Domain):
    schema = RoverSettings
    metric_names = "fraction", "score", "last_g", "best_fraction", "best_score", "loss"
    plot_kinds_help = "curves (default), paths, loss"
    summary_metrics = "score", "fraction", "last_g"
    anomaly_counters = {"nonfinite": "fitnesses were not finite and ranked last"}
    pairing_variables = "poi_position", "poi_value", "start_position", "start_facing"
    legend_prefixes = {"reward": ""}
    paper = Paper(
        "Nakajima and Matsui's figures 1, 4 and 5 and Table 1.",
        PAPER_REWARDS,
        "the paper's five",
        {"worlds": 100},
        _reproduce_paper,
    )

    def create_engine(self, settings: Any) -> Engine:
        from .engine import RoverEngine

        return RoverEngine(settings)

    def get_layout(self, settings: Any) -> Layout:
        from .layout import get_layout

        return get_layout(settings)

    def migrate_trace(self, trace: Trace, stored: StoredTrace) -> Layout:
        from .migration import migrate_trace

        return migrate_trace(trace, stored)

    def list_metrics(self, settings: Any) -> Sequence[Metric]:
        from .metrics import get_metrics

        return list(get_metrics(settings).values())

    def get_extra_columns(self, trace: Trace) -> dict[str, Array]:
        reward_count = len(trace["done"])
        return {"ceiling": trace["ceiling"][None].repeat(reward_count, 0)}

    def get_method_colour(self, method: Any) -> str:
        return get_reward_colour(method)

    def make_summary_table(self, summary: Summary) -> Table:
        from . import reports

        return reports.build_summary_table(summary)

    def get_progress_cells(self, trace: Trace, method_index: int) -> dict[str, Any]:
        from .reports import build_progress_cells

        return build_progress_cells(trace, method_index)

    def get_plot_kinds(self) -> dict[str, PlotKind]:
        from ..display.plots import plot_curves
        from .plots import plot_paths

        return {"loss": PlotKind(plot_curves, metric="loss"), "paths": PlotKind(plot_paths)}

    def describe_seed_independent_inputs(self, settings: Any) -> str:
        files = {"POIs": settings.poi_file, "starts": settings.rover_file}
        return " and ".join(f"the {contents} of {file}" for contents, file in files.items() if file)

    def get_command(self) -> Command:
        from .commands import rovers_group

        return rovers_group


DOMAIN = RoverDomain()

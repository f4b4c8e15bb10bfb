"""The population game's implementation of the `Domain` interface."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..domain import Domain, Paper, PlotKind
from .settings import GameSettings

if TYPE_CHECKING:
    from click import Command
    from matplotlib.figure import Figure

    from ..analysis.claims import Claim
    from ..analysis.study import Study
    from ..display.tables import Table
    from ..engine import Engine
    from ..layout import Layout
    from ..results.stored_trace import StoredTrace
    from ..results.summary import Summary
    from ..results.trace import Metric, Trace


def _reproduce_paper(trace: Trace, output_directory: Path) -> list[Claim]:
    from .reproduction import reproduce_paper

    return reproduce_paper(trace, output_directory)


class PopulationGame(Domain):
    schema = GameSettings
    tuned_setting = "learner"
    metric_names = (
        "greedy_error",
        "played_error",
        "exploration_error",
        "mean_reward",
        "efficiency",
        "greedy_error_per_agent",
        "played_error_per_agent",
    )
    plot_kinds_help = "counts (default for one ε), error (for several), curves"
    legend_prefixes = {"learner": "", "epsilon": "ε = ", "alpha": "α = "}
    axis_labels = {"epsilon": "exploration rate ε", "alpha": "step size α"}
    paper = Paper(
        "Noda's figures 2, 3 and 4.",
        (0.0, 0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3),
        "0 to 0.3",
        {"runs": 256},
        _reproduce_paper,
        GameSettings.check_theory_applies,
    )

    def create_engine(self, settings: Any) -> Engine:
        from .engine import GameEngine

        return GameEngine(settings)

    def get_layout(self, settings: Any) -> Layout:
        from .layout import get_layout

        return get_layout(settings)

    def migrate_trace(self, trace: Trace, stored: StoredTrace) -> Layout:
        from .migration import migrate_trace

        return migrate_trace(trace, stored)

    def list_metrics(self, settings: Any) -> Sequence[Metric]:
        from .metrics import list_game_metrics

        return list_game_metrics(settings)

    def get_pairing_key(self, trace: Trace, index: int) -> Hashable:
        return tuple(
            getattr(trace.settings, name) for name in ("capacities", "drift", "min_capacity")
        )

    def get_recorded_iterations(self, settings: Any) -> range:
        return range(0, settings.iteration_count, settings.record_every)

    def extend_summary(self, summary: Summary) -> Summary:
        from .reports import add_best_epsilon

        return add_best_epsilon(summary)

    def make_summary_table(self, summary: Summary) -> Table:
        from .reports import add_best_epsilon, build_summary_table

        return build_summary_table(add_best_epsilon(summary))

    def get_progress_cells(self, trace: Trace, method_index: int) -> dict[str, Any]:
        from .reports import build_progress_cells

        return build_progress_cells(trace, method_index)

    def get_plot_kinds(self) -> dict[str, PlotKind]:
        from .plots import plot_counts, plot_error

        return {
            "counts": PlotKind(plot_counts),
            "error": PlotKind(plot_error, shows_final_results=True),
        }

    def choose_default_plot_kind(
        self, study: Study, has_metric: bool, has_finished_runs: bool
    ) -> str:
        epsilons = {group.settings.get("epsilon") for group in study.groups} - {None}
        if len(epsilons) > 1 and has_finished_runs:
            return "error"
        return "curves" if has_metric else "counts"

    def plot_against(self, study: Study, x: str) -> Figure | None:
        from .plots import plot_error

        return plot_error(study) if x == "epsilon" else None

    def describe_seed_independent_inputs(self, settings: Any) -> str:
        return "" if any(settings.drift) else "the capacities"

    def get_command(self) -> Command:
        from .commands import run_popgame

        return run_popgame


DOMAIN = PopulationGame()

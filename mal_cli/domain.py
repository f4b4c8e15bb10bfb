"""The interface through which generic code uses a domain."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from .domain_metadata import DomainMetadata

if TYPE_CHECKING:
    from click import Command
    from matplotlib.figure import Figure

    from .analysis.claims import Claim
    from .analysis.study import Study
    from .display.tables import Table
    from .engine import Engine
    from .layout import Layout
    from .results.stored_trace import StoredTrace
    from .results.summary import Summary
    from .results.trace import Array, Metric, Trace


class PlotKind(NamedTuple):
    """A value of `mal plot --kind`."""

    draw: Callable[[Study], Figure]
    metric: str | None = None  # overrides `--metric`
    shows_final_results: bool = False  # if true, unfinished traces are excluded


class Paper(NamedTuple):
    """The experiment that `mal reproduce DOMAIN` runs, and its report."""

    help: str  # the command's help text
    methods: tuple[Any, ...]  # always run, in addition to those that the user specifies
    methods_help: str  # describes `methods` in `--help`
    default_overrides: dict[str, int]  # replace the defaults of these settings
    # Writes the figures and report.md to a directory.
    write_report: Callable[[Trace, Path], list[Claim]]
    # Rejects settings that the claims don't apply to.
    check_settings: Callable[[Any], None] | None = None


class Domain(DomainMetadata):
    """A problem that mal can run, analyse and plot.

    A subclass must define `schema`, `metric_names`, `create_engine`, `get_layout` and
    `list_metrics`. Every `settings` parameter is an instance of `schema`.

    `mal --help` imports every domain, so a subclass imports NumPy and other slow modules inside
    its methods.
    """

    pairing_variables: ClassVar[tuple[str, ...]] = ()  # the variables that `get_pairing_key` reads
    paper: ClassVar[Paper | None] = None

    def create_engine(self, settings: Any) -> Engine:
        """Return a new engine for the runs of `settings`."""
        raise NotImplementedError

    def get_layout(self, settings: Any) -> Layout:
        """Return the coordinates and variables of a trace of `settings`.

        Every load of a trace calls this, so it must not import Numba.
        """
        raise NotImplementedError

    def migrate_trace(self, trace: Trace, stored: StoredTrace) -> Layout:
        """Convert a trace that is being read, which any release may have written, to current form.

        Every load of a trace calls this, so it must be fast for a current trace.

        Args:
            trace: The trace, whose arrays are not loaded yet. Its `settings`, `checkpoints`,
                `substitutes` and `obsolete_reason` are updated in place.
            stored: The contents of the trace's file.

        Returns:
            The layout that the stored arrays must have.
        """
        return self.get_layout(trace.settings)

    def list_metrics(self, settings: Any) -> Sequence[Metric]:
        """Return the metrics of runs with `settings`. The first is the default."""
        raise NotImplementedError

    def get_extra_columns(self, trace: Trace) -> dict[str, Array]:
        """Return the values that are listed with the metrics of `trace` but are never compared.

        Returns:
            An array [method, replicate] for each column name.
        """
        return {}

    def get_pairing_key(self, trace: Trace, replicate_index: int) -> Hashable:
        """Return a key that identifies the problem instance of one replicate.

        A paired test matches two runs only if their seeds, replicates and keys are equal.

        Args:
            trace: A trace with at least the `pairing_variables` loaded.
            replicate_index: The index along the trace's replicate dimension.
        """
        return b"".join(trace[name][replicate_index].tobytes() for name in self.pairing_variables)

    def get_recorded_iterations(self, settings: Any) -> range:
        """Return the iteration of each point of a metric's curve, for runs with `settings`."""
        return range(1, settings.iteration_count + 1)

    def extend_summary(self, summary: Summary) -> Summary:
        """Return the generic `summary` with any domain-specific keys added."""
        return summary

    def make_summary_table(self, summary: Summary) -> Table | None:
        """Return the table that displays `summary`, or None for the generic table of means."""
        return None

    def get_progress_cells(self, trace: Trace, method_index: int) -> dict[str, Any]:
        """Return the domain's cells of one row of the live progress table, by column heading.

        Args:
            trace: The trace that is being computed.
            method_index: The index of the row's method along the trace's first dimension.
        """
        return {}

    def get_plot_kinds(self) -> dict[str, PlotKind]:
        """Return the values of `mal plot --kind` other than `curves`, by name."""
        return {}

    def choose_default_plot_kind(
        self, study: Study, has_explicit_metric: bool, has_finished_trace: bool
    ) -> str:
        """Return the name of the plot kind to use if `--kind` is not specified.

        Args:
            study: The runs to plot, including unfinished ones.
            has_explicit_metric: Whether the user specified `--metric`.
            has_finished_trace: Whether any of the traces is complete.
        """
        return "curves"

    def plot_against(self, study: Study, x_setting: str) -> Figure | None:
        """Return the figure of `mal plot --x`, or None for the generic figure.

        Args:
            study: The finished runs to plot.
            x_setting: The value of `--x`: the name of the setting on the horizontal axis.
        """
        return None

    def describe_seed_independent_inputs(self, settings: Any) -> str:
        """Describe the parts of the problem in `settings` that are equal for all seeds.

        Returns:
            A noun phrase for what `mal tune` therefore can't hold out, or "" if there is nothing.
        """
        return ""

    def get_command(self) -> Command | None:
        """Return the Click command `mal DOMAIN`, or None for one that only runs an experiment."""
        return None

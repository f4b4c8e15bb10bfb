"""Validation of the plot options, and selection of the kind of figure for a set of traces."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..analysis.display_options import DisplayOptions, mark_formulas
from ..analysis.groups import TraceSources, build_study, load_comparable_traces
from ..analysis.labels import apply_labels
from ..analysis.study import Study
from ..config.validators import FloatRange, IntRange
from ..domain import PlotKind
from ..domains import get_domain
from ..errors import InputError, make_unknown_name_error
from ..traces.inputs import OptionalPath, check_outputs
from . import plots
from .figure_layout import save_figure

_LOG_CHOICES = ("x", "y", "xy", "none")


def _parse_size(size: str | Sequence[float]) -> tuple[float, float]:
    """Return the width and height in inches from `size`: "WIDTHxHEIGHT" or a pair."""
    lengths = size.lower().split("x") if isinstance(size, str) else np.ravel(size).tolist()
    if len(lengths) != 2:
        raise InputError(f"--size takes WIDTHxHEIGHT in inches, such as 5.5x2.5, not {size!r}")
    width, height = (FloatRange(0.5, 50).parse_named_value(length, "--size") for length in lengths)
    return width, height


def plot_traces(
    traces: TraceSources,
    kind: str | None = None,
    metric: str | None = None,
    where: Iterable[str] = (),
    x: str | None = None,
    y: str | None = None,
    *,
    label: Iterable[str] = (),
    order: Iterable[str] = (),
    math: bool = False,
    size: str | Sequence[float] | None = None,
    panels: str | None = None,
    log: str | None = None,
    title: str | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    smooth: int | str | None = None,
    ax: Any = None,
    out: OptionalPath = None,
) -> Figure:
    """Plot `traces` and return the figure. `mal_cli.plot` documents the parameters.

    Figures of final results exclude unfinished traces; other figures include their partial data.
    """
    if y and not x:
        raise InputError("--y needs --x")
    if x and kind:
        raise InputError("--x determines the kind of figure, so it can't be used with --kind")
    if log not in (None, *_LOG_CHOICES):
        raise make_unknown_name_error("--log", log, _LOG_CHOICES)
    if size is not None and ax is not None:
        raise InputError("size can't be used with ax, whose figure already has a size")
    options = DisplayOptions(
        figure_size=None if size is None else _parse_size(size),
        panel_setting=panels,
        log_axes=log,
        smoothing_window=(
            None if smooth is None else IntRange(1, 10**12).parse_named_value(smooth, "--smooth")
        ),
        title=title and mark_formulas(title, math),
        xlabel=xlabel and mark_formulas(xlabel, math),
        ylabel=ylabel and mark_formulas(ylabel, math),
        axes=() if ax is None else np.ravel(ax).tolist(),
    )
    study, plot_function = _select_plot_function(traces, kind, metric, where, x, y)
    if options.smoothing_window and plot_function is not plots.plot_curves:
        raise InputError("--smooth has no effect here: it applies only to --kind curves or loss")
    check_outputs([out], study.traces)
    figure = plot_function(
        apply_labels(study._replace(display_options=options), label, order, math)
    )
    if out is not None:
        save_figure(figure, out)
    return figure


def _select_plot_function(
    traces: TraceSources,
    kind: str | None,
    metric: str | None,
    where: Iterable[str],
    x: str | None,
    y: str | None,
) -> tuple[Study, Callable[[Study], Figure]]:
    """Return the study of `traces`, and the function that plots it."""

    def plot_final_results(study: Study) -> Figure:
        assert x
        if y:
            return plots.plot_heatmap(study, x, y)
        return get_domain(study.traces[0].settings).plot_against(
            study, x
        ) or plots.plot_against_setting(study, x)

    if x:
        return build_study(traces, metric, where), plot_final_results
    loaded_traces = load_comparable_traces(traces, None)
    domain = get_domain(loaded_traces[0].settings)
    plot_kinds = {"curves": PlotKind(plots.plot_curves)} | domain.get_plot_kinds()
    if kind is None:
        study = build_study(loaded_traces, metric, where, include_unfinished=True)
        has_complete_trace = any(trace.complete for trace in loaded_traces)
        kind = domain.choose_default_plot_kind(study, bool(metric), has_complete_trace)
    if kind not in plot_kinds:
        raise make_unknown_name_error(f"--kind for {domain.name}", kind, plot_kinds)
    plot_kind = plot_kinds[kind]
    study = build_study(
        loaded_traces,
        plot_kind.metric or metric,
        where,
        include_unfinished=not plot_kind.shows_final_results,
    )
    return study, plot_kind.draw

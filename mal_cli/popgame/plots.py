"""Plots of the game's counts, its error against ε, and the paper's bounds."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from ..analysis.display_options import DisplayOptions
from ..analysis.study import Study
from ..display.figure_layout import FigureLayout, scale_line_width, select_axis_scale
from ..display.fonts import escape_figure_text
from ..display.palette import PALETTE, make_distinct_colours, make_sequential_colours
from ..display.plots import draw_final_results, reject_plot_options
from ..display.series import list_setting_values
from .bounds import Theory
from .settings import GameSettings

_MAX_LEGEND_CHOICES = 12


def plot_counts(study: Study) -> Figure:
    """Plot the greedy counts and the equilibrium of the first run of each group in `study`.

    A band spans each interval's minimum and maximum played count, so that brief spikes show.
    """
    reject_plot_options(study, "counts, which have a panel for each group", "panels")
    layout = FigureLayout(study.display_options, len(study.groups), sharey=True)
    for axes, group in zip(layout.axes, study.groups, strict=True):
        run = group.runs[0]
        arrays = run.trace.get_run_arrays(run.key)
        is_recorded = run.trace["step"] < arrays["done"]
        steps = run.trace["step"][is_recorded]
        minima = run.trace["least_played_count"][run.key][is_recorded]
        maxima = run.trace["most_played_count"][run.key][is_recorded]
        for choice, colour in enumerate(make_distinct_colours(len(run.trace["choice"]))):
            axes.plot(
                steps,
                arrays["greedy_count"][is_recorded, choice],
                color=colour,
                linewidth=scale_line_width(0.7),
                label=f"choice {choice}" if choice < _MAX_LEGEND_CHOICES else None,
            )
            axes.fill_between(
                np.append(steps, arrays["done"]),
                np.append(minima[:, choice], minima[-1, choice]),
                np.append(maxima[:, choice], maxima[-1, choice]),
                step="post",
                color=colour,
                alpha=0.25,
                linewidth=scale_line_width(0.5),
            )
        if not np.isnan(minima).all():  # otherwise no band is visible
            axes.fill_between([], [], color="grey", alpha=0.25, label="played, least to most")
        equilibrium = arrays["equilibrium"][is_recorded]
        lines = axes.plot(steps, equilibrium, "--", color="black", linewidth=scale_line_width(0.5))
        lines[0].set_label("equilibrium")
        title = f"{study.format_group_title(group)}, run {run.replicate}"
        layout.set_panel_title(axes, title if run.is_finished else f"{title}, unfinished")
        axes.margins(x=0)
    layout.set_axis_labels(
        study.display_options.titles.get("step", "step"), "agents greedy on the choice"
    )
    if "y" not in (study.display_options.log_axes or ""):
        layout.axes[0].set_ylim(bottom=0)
    return layout.finalise_figure()


def plot_error(study: Study, equation: int = 13, theory: Theory | None = None) -> Figure:
    """Plot the metric of `study` against ε, with the bound `equation` where it applies.

    By default, `theory` is derived from the settings of each series.
    """
    layout, panels = draw_final_results(study, "epsilon")
    epsilons, has_numeric_axis = list_setting_values(study, "epsilon")
    positive_epsilons = [epsilon for epsilon in epsilons if epsilon]
    has_bound = positive_epsilons and has_numeric_axis and study.metric.name.endswith("_error")
    for axes, panel in zip(layout.axes, panels, strict=True):
        _, first_style = panel[0]
        if not first_style["label"]:
            axes.containers[-len(panel)].set_label("simulated")
        if not has_bound:
            continue
        for groups, style in panel:
            run = groups[0].runs[0]
            settings = run.trace.settings
            assert isinstance(settings, GameSettings)
            method = settings.methods[run.key[0]]
            if settings.find_nonstandard_option(method):
                continue
            series_theory = theory or Theory.from_settings(settings.select_methods([method]))
            grid = np.geomspace(min(positive_epsilons), max(positive_epsilons), 200)
            axes.plot(
                grid,
                series_theory.compute_bound(equation, grid),
                "--",
                color=style["color"],
                linewidth=scale_line_width(0.7),
                label=f"the paper's bound, eq. {equation}",
            )
    return layout.finalise_figure()


def plot_bounds(curves: Mapping[str, tuple[Theory, int]], show_terms: bool = False) -> Figure:
    """Plot bounds against ε, each with a marker at its minimum.

    Args:
        curves: A theory and an equation number for each legend label.
        show_terms: Also plot each non-zero term of the equations.
    """
    layout = FigureLayout(DisplayOptions())
    (axes,) = layout.axes
    minima = {
        label: theory.minimise_bound(equation) for label, (theory, equation) in curves.items()
    }
    min_epsilon = min([1e-4, *((best_epsilon or 1) / 5 for best_epsilon, _ in minima.values())])
    grid = np.geomspace(min_epsilon, 1, 400)
    finite_values: list[float] = []
    for label, colour in zip(curves, make_sequential_colours(len(curves)), strict=True):
        theory, equation = curves[label]
        values = theory.compute_bound(equation, grid)
        axes.plot(grid, values, color=colour, label=escape_figure_text(label), zorder=3)
        best_epsilon, min_bound = minima[label]
        if best_epsilon:
            axes.plot(best_epsilon, min_bound, "o", color=colour, zorder=4)
        finite_values += values[np.isfinite(values)].tolist()
        terms = theory.compute_terms(equation, grid) if show_terms else {}
        for (name, term), term_colour in zip(terms.items(), PALETTE, strict=False):
            if term.any():
                axes.plot(
                    grid,
                    term,
                    "--",
                    color=term_colour,
                    linewidth=scale_line_width(0.7),
                    label=f"{name} term",
                )
    select_axis_scale(axes, "y", finite_values)
    axes.set_xscale("log")
    layout.set_axis_labels("exploration rate ε", "the paper's bound on the squared error")
    if finite_values:
        axes.set_ylim(min(finite_values) / 5, max(finite_values) * 2)
    return layout.finalise_figure()

"""Domain-independent figures of a study's results."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation

from ..analysis.statistics import compute_mean_curve
from ..analysis.study import RunGroup, Study
from ..config.setting_field import format_setting_key
from ..errors import InputError
from .figure_layout import FigureLayout, scale_line_width, scale_marker_size, select_axis_scale
from .fonts import escape_figure_text
from .palette import MARKERS
from .series import (
    Series,
    assign_method_colours,
    build_panels,
    list_setting_values,
    resolve_setting_name,
    split_into_series,
)
from .tables import format_rounded

_MAX_CURVE_POINTS = 300  # longer curves are averaged in bins
_MAX_LABELLED_CELLS = 12  # per side of a heat map
_POINTS_PER_INCH = 72


def _average_bins(values: Any, bin_width: int) -> Any:
    """Return the means of consecutive bins of `bin_width` points on the last axis of `values`."""
    starts = np.arange(0, values.shape[-1], bin_width)
    return np.add.reduceat(values, starts, -1, float) / np.diff([*starts, values.shape[-1]])


def _smooth_curves(iterations: Any, values: Any, window: int) -> Any:
    """Return the trailing means of `values`, [run, point], over `window` iterations.

    Non-finite points are excluded from the means and are NaN in the result.
    """
    is_finite = np.isfinite(values)
    sums, counts = (
        np.pad(np.cumsum(terms, -1, float), ((0, 0), (1, 0)))
        for terms in (np.where(is_finite, values, 0), is_finite)
    )
    starts = np.searchsorted(iterations, iterations - window, "right")
    means = (sums[:, 1:] - sums[:, starts]) / np.maximum(counts[:, 1:] - counts[:, starts], 1)
    return np.where(is_finite, means, np.nan)


def _compute_curve(study: Study, group: RunGroup) -> tuple[Any, Any, Any]:
    """Return the iterations, the mean over `group`'s runs, and the half-width of its 95% band."""
    iterations, values = group.stack_curves()
    if study.display_options.smoothing_window:
        values = _smooth_curves(iterations, values, study.display_options.smoothing_window)
    bin_width = math.ceil(len(iterations) / _MAX_CURVE_POINTS)
    return _average_bins(iterations, bin_width), *compute_mean_curve(
        _average_bins(values, bin_width)
    )


def _compute_band(mean: Any, half_width: Any, is_log_scale: bool) -> Any:
    """Return the lower and upper limits of the confidence band around `mean`."""
    if not is_log_scale:
        return [mean - half_width, mean + half_width]
    # A symmetric band can reach 0, which a log axis can't show. By the delta method, the
    # half-width for the logarithm of the mean is half_width / mean.
    return mean * np.exp([-half_width / mean, half_width / mean])


def plot_curves(study: Study) -> Figure:
    """Plot the mean curve of every group in `study`, with a 95% confidence band."""
    layout, panels = build_panels(study)
    curves_by_group = {id(group): _compute_curve(study, group) for group in study.groups}
    means = np.concatenate([mean[np.isfinite(mean)] for _, mean, _ in curves_by_group.values()])
    if not len(means):
        raise InputError(f"these runs have no {study.metric.label} to plot")
    if means.min() <= 0:
        is_log_scale = False
    elif study.display_options.log_axes:
        is_log_scale = "y" in study.display_options.log_axes
    else:
        is_log_scale = study.metric.direction < 0 and 25 * means.min() <= means.max()
    for axes, panel in zip(layout.axes, panels, strict=True):
        if is_log_scale:
            axes.set_yscale("log")
        for (group,), style in panel:
            iterations, mean, half_width = curves_by_group[id(group)]
            if not np.isfinite(mean).any():
                continue
            marker_style = dict(marker="o") if len(iterations) == 1 else {}
            axes.plot(iterations, mean, **(marker_style | style))
            band = np.clip(_compute_band(mean, half_width, is_log_scale), *study.metric.bounds)
            opacity = min(0.14, 0.7 / len(panel))  # overlapping bands must not hide the lines
            axes.fill_between(iterations, *band, color=style["color"], alpha=opacity, linewidth=0)
        axes.margins(x=0)
        if not all(run.is_finished for (group,), _ in panel for run in group.runs):
            axes.set_title("unfinished", loc="right", fontsize="small")
    layout.set_axis_labels(_get_axis_label(study, study.schema.iteration_name), study.metric_label)
    return layout.finalise_figure()


def _get_axis_label(study: Study, name: str) -> str:
    return study.display_options.titles.get(name) or study.domain.axis_labels.get(
        name, format_setting_key(name)
    )


def _draw_error_bars(study: Study, axes: Any, x_setting: str, panel: list[Series]) -> list[float]:
    """Draw the final results of `panel` against `x_setting`, and return the finite means.

    The series are offset horizontally so that their error bars do not overlap.
    """
    x_values, is_numeric = list_setting_values(study, x_setting)
    series_count = len(panel)
    width_inches = axes.get_window_extent().width / axes.figure.dpi
    spacing_inches = min(
        scale_marker_size(1) / _POINTS_PER_INCH, 0.6 * width_inches / len(x_values) / series_count
    )
    finite_means = []
    for series_index, (groups, style) in enumerate(panel):
        if x_setting not in groups[0].settings:  # unused by these runs, so the result is constant
            groups = [replace(groups[0], settings={x_setting: value}) for value in x_values]
        groups = sorted(groups, key=lambda group: x_values.index(group.settings[x_setting]))
        series_values = [group.settings[x_setting] for group in groups]
        positions = series_values if is_numeric else list(map(x_values.index, series_values))
        mean, low, high = np.array(
            [study.estimate_group_mean(group)[:3] for group in groups], float
        ).T
        marker = MARKERS[series_index % len(MARKERS)]
        style = dict(marker=marker, markersize=scale_marker_size(0.7)) | style
        if not is_numeric:
            style["linestyle"] = "none"
        error_bars = axes.errorbar(
            positions, mean, [mean - low, high - mean], capsize=scale_marker_size(0.33), **style
        )
        offset_inches = (series_index - (series_count - 1) / 2) * spacing_inches
        offset = ScaledTranslation(offset_inches, 0, axes.figure.dpi_scale_trans)
        for artist in error_bars.get_children():
            artist.set_transform(axes.transData + offset)
        has_one_bar_per_method = x_setting == study.method_setting and series_count == 1
        if has_one_bar_per_method and (colours := assign_method_colours(study, x_values)):
            for index, method in enumerate(series_values):
                overlay = dict(color=colours[method], zorder=3)
                limits = [low[index], high[index]]
                axes.plot(
                    [positions[index]] * 2, limits, "_-", linewidth=scale_line_width(1.3), **overlay
                )
                axes.plot(positions[index], mean[index], "o", **overlay)
        finite_means += mean[np.isfinite(mean)].tolist()
    if is_numeric:
        axes.margins(x=0.05 + spacing_inches * series_count / 2 / width_inches)
        if study.display_options.log_axes is None:
            select_axis_scale(axes, "x", x_values, 10)
        if axes.get_xscale() == "linear" and all(type(value) is int for value in x_values):
            axes.locator_params("x", integer=True)
    else:
        labels = [
            escape_figure_text(study.format_setting_value(x_setting, value)) for value in x_values
        ]
        can_overlap = len("".join(labels)) > 9 * width_inches
        label_style = dict(rotation=20, ha="right") if can_overlap else {}
        axes.set_xticks(range(len(x_values)), labels, **label_style)
        axes.set_xlim(-0.5, len(x_values) - 0.5)
    return finite_means


def draw_final_results(study: Study, x_setting: str) -> tuple[FigureLayout, list[list[Series]]]:
    """Draw the final results of `study` against `x_setting`, with 95% confidence intervals.

    Returns:
        The layout, not yet finalised so that a domain can add to it, and every panel's series.
    """
    x_setting = resolve_setting_name(study, x_setting, "--x")
    _, is_numeric = list_setting_values(study, x_setting)
    if "x" in (study.display_options.log_axes or "") and not is_numeric:
        raise InputError(
            f"--log x: the values of {format_setting_key(x_setting)} are plotted as categories"
        )
    layout, panels = build_panels(study, x_setting)
    means: list[float] = []
    for axes, panel in zip(layout.axes, panels, strict=True):
        means += _draw_error_bars(study, axes, x_setting, panel)
    if study.metric.direction < 0 and study.display_options.log_axes is None:
        for axes in layout.axes:
            select_axis_scale(axes, "y", means)
    layout.set_axis_labels(_get_axis_label(study, x_setting), study.metric_label)
    return layout, panels


def plot_against_setting(study: Study, x_setting: str) -> Figure:
    """Plot the final results of `study` against `x_setting`, with 95% confidence intervals."""
    layout, _ = draw_final_results(study, x_setting)
    return layout.finalise_figure()


def reject_plot_options(study: Study, figure_description: str, *option_names: str) -> None:
    """Raise `InputError` if `study` sets any of the plot options `option_names`.

    The message says that the option has no effect on `figure_description`.
    """
    options = study.display_options
    values = {"log": options.log_axes, "panels": options.panel_setting}
    for name in option_names:
        if values[name]:
            raise InputError(f"--{name} has no effect on {figure_description}")


def _outline_best_cells(axes: Any, grid: Any, sense: float) -> None:
    """Outline the cell that maximises `sense * grid` in every row of `grid`, [y, x]."""
    for row in np.flatnonzero(np.isfinite(grid).any(1)):
        best_column = np.nanargmax(sense * grid[row])
        axes.plot(
            best_column + np.array([-1, 1, 1, -1, -1]) * 0.46,
            row + np.array([-1, -1, 1, 1, -1]) * 0.45,
            color="#E69F00",
            linewidth=scale_line_width(1.3),
        )


def _annotate_cells(axes: Any, grid: Any, norm: Normalize) -> None:
    for row, column in np.argwhere(np.isfinite(grid)):
        value = grid[row, column]
        colour = "white" if norm(value) < 0.6 else "black"
        axes.text(
            column,
            row,
            format_rounded(value),
            ha="center",
            va="center",
            fontsize="small",
            color=colour,
        )


def _set_heatmap_ticks(study: Study, axis: Any, setting_name: str, values: list[Any]) -> None:
    labels = []
    for value in values:
        if isinstance(value, float) and (setting_name, value) not in study.display_options.labels:
            labels.append(f"{value:.3g}")
        else:
            labels.append(escape_figure_text(study.format_setting_value(setting_name, value)))
    stride = math.ceil(len(values) / _MAX_LABELLED_CELLS)
    axis.set_ticks(range(0, len(values), stride), labels[::stride])


def plot_heatmap(study: Study, x_setting: str, y_setting: str) -> Figure:
    """Plot the final results of `study` against `x_setting` and `y_setting`.

    The best cell of every row is outlined, unless `x_setting` changes the metric's unit.
    """
    reject_plot_options(
        study, "a heat map, whose axes are categorical and panels automatic", "log", "panels"
    )
    x_setting = resolve_setting_name(study, x_setting, "--x")
    y_setting = resolve_setting_name(study, y_setting, "--y")
    if x_setting == y_setting:
        raise InputError("--x and --y must be different settings")
    series = split_into_series(study, [x_setting, y_setting])
    x_values, _ = list_setting_values(study, x_setting)
    y_values, _ = list_setting_values(study, y_setting)
    titles = [study.format_group_title(groups[0], [x_setting, y_setting]) for groups in series]
    grids = np.full((len(series), len(y_values), len(x_values)), np.nan)
    for grid, groups in zip(grids, series, strict=True):
        for group in groups:
            # A group that does not use a setting fills all cells along that setting's axis.
            cell_index = tuple(
                values.index(group.settings[name]) if name in group.settings else slice(None)
                for name, values in ((y_setting, y_values), (x_setting, x_values))
            )
            grid[cell_index] = study.estimate_group_mean(group).mean
    if not np.isfinite(grids).any():
        raise InputError(f"these runs have no {study.metric.label} to plot")
    low, high = np.nanmin(grids), np.nanmax(grids)
    norm = LogNorm(low, high) if 0 < 25 * low <= high else Normalize(low, high)
    panel_width = max(5.0, min(0.62 * len(x_values) + 2, 9))
    layout = FigureLayout(
        study.display_options, len(series), 2, (panel_width, 3.8), max_panel_count=24
    )
    for axes, grid, title in zip(layout.axes, grids, titles, strict=True):
        image = axes.imshow(grid, origin="lower", aspect="auto", norm=norm, cmap="viridis")
        if x_setting not in study.metric.unit_settings:
            _outline_best_cells(axes, grid, study.metric.direction)
            title += "\noutlined: the best in each row"
        if max(grid.shape) <= _MAX_LABELLED_CELLS:
            _annotate_cells(axes, grid, norm)
        _set_heatmap_ticks(study, axes.xaxis, x_setting, x_values)
        _set_heatmap_ticks(study, axes.yaxis, y_setting, y_values)
        layout.set_panel_title(axes, title.strip())
    layout.set_axis_labels(_get_axis_label(study, x_setting), _get_axis_label(study, y_setting))
    layout.figure.colorbar(image, ax=layout.axes, label=escape_figure_text(study.metric_label))
    return layout.finalise_figure()

"""Figure layout and output: panels, size, axis scales, legend and file encoding."""

import base64
import io
import math
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text

from ..analysis.display_options import DisplayOptions
from ..atomic_io import check_output_format, write_atomically
from ..errors import InputError
from .fonts import add_fallback_fonts, escape_figure_text
from .window import get_notebook_shell, open_window

_SAVE_RC_PARAMS: Any = {
    "pdf.fonttype": 42,  # TrueType, because journals reject Type 3 fonts
    "svg.hashsalt": "mal",  # deterministic element IDs
    "savefig.bbox": "standard",  # "tight" would change the requested size
}
_MAX_LAYOUT_PASSES = 8
_MAX_LEGEND_COLUMNS = 4
_METADATA_WITHOUT_DATE = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


def _get_rc_override(key: Any) -> Any:
    """Return `rcParams[key]`, or None if it equals Matplotlib's default."""
    value = matplotlib.rcParams[key]
    return None if value == matplotlib.rcParamsDefault[key] else value


def scale_line_width(factor: float) -> float:
    """Return `factor` times the configured line width, in points."""
    return factor * matplotlib.rcParams["lines.linewidth"]


def scale_marker_size(factor: float) -> float:
    """Return `factor` times the configured marker size, in points."""
    return factor * matplotlib.rcParams["lines.markersize"]


def _encode_figure(figure: Figure, file_format: str, dpi: float) -> bytes:
    buffer = io.BytesIO()
    metadata = _METADATA_WITHOUT_DATE.get(file_format)
    with matplotlib.rc_context(_SAVE_RC_PARAMS):
        figure.savefig(buffer, format=file_format, dpi=dpi, metadata=metadata)
    return buffer.getvalue()


def save_figure(figure: Figure, output_path: str | os.PathLike[str]) -> None:
    """Write `figure` atomically to `output_path`, whose suffix selects the format."""
    dpi = _get_rc_override("savefig.dpi") or _get_rc_override("figure.dpi") or 200
    write_atomically(
        Path(output_path), _encode_figure(figure, check_output_format(output_path), dpi)
    )


class NotebookFigure(Figure):
    """A figure that a notebook displays as an image, whether or not pyplot is imported."""

    _is_shown = False

    def _repr_png_(self) -> bytes:
        return _encode_figure(self, "png", self.dpi)

    def _ipython_display_(self) -> None:
        from IPython.display import display

        self._is_shown = True
        image = base64.b64encode(self._repr_png_()).decode()
        display({"image/png": image, "text/plain": repr(self)}, raw=True)

    def show(self, warn: bool = True) -> None:
        """Display the figure in the notebook, or else in a pyplot window. `warn` is ignored."""
        if get_notebook_shell():
            self._ipython_display_()
        else:
            open_window(self)

    def show_after_cell(self) -> None:
        """In a notebook, display the figure when the current cell ends, unless already shown."""

        def show_once() -> None:
            shell.events.unregister("post_execute", show_once)
            if not self._is_shown:
                self.show()

        if shell := get_notebook_shell():
            shell.events.register("post_execute", show_once)


def _wrap_text(artist: Text, text: str, separator: str, max_length_pixels: float) -> None:
    """Set `artist` to `text`, broken at `separator` into lines of at most `max_length_pixels`.

    Lines are never broken inside a formula.
    """
    first_segment, *segments = text.split(separator)
    lines = [first_segment]
    artist.set_text(first_segment)
    add_fallback_fonts([artist])
    for segment in segments:
        extended_line = f"{lines[-1]}{separator}{segment}"
        artist.set_text(extended_line)
        add_fallback_fonts([artist])
        extent = artist.get_window_extent()
        length_pixels = extent.height if artist.get_rotation() else extent.width
        is_in_formula = lines[-1].replace(r"\$", "").count("$") % 2 == 1
        if length_pixels > max_length_pixels and not is_in_formula:
            lines[-1] += separator.strip()
            lines.append(segment)
        else:
            lines[-1] = extended_line
    artist.set_text("\n".join(lines))


class FigureLayout:
    """A grid of panels, either in a new figure or on axes that the user supplied.

    Args:
        view: The user's plot options. If `view.axes` is not empty, those axes are the panels.
        panel_count: The number of panels.
        max_column_count: The maximum number of panels in a row.
        panel_size: The default width and height of one panel, in inches.
        max_panel_count: The largest `panel_count` that is accepted.
        **subplot_options: Passed to `Figure.subplots`, such as `sharey`.

    Attributes:
        figure: The Matplotlib figure.
        axes: The axes of the panels, in row-major order.
    """

    def __init__(
        self,
        view: DisplayOptions,
        panel_count: int = 1,
        max_column_count: int = 3,
        panel_size: tuple[float, float] | None = None,
        max_panel_count: int = 12,
        **subplot_options: Any,
    ) -> None:
        if panel_count > max_panel_count:
            raise InputError(
                f"{panel_count} panels are too many for one figure; select fewer with --where"
            )
        self.view = view
        self.axes = list(view.axes)
        if panel_count == 4 and not view.figure_size:
            self._column_count = 2
        else:
            self._column_count = min(panel_count, max_column_count)
        if view.axes:
            if len(view.axes) != panel_count:
                raise InputError(f"ax: this figure needs {panel_count} axes, not {len(view.axes)}")
            self.figure: Figure = view.axes[0].figure
            return
        panel_width, panel_height = panel_size or ((6.0, 3.8) if panel_count == 1 else (3.6, 3.2))
        row_count = math.ceil(panel_count / self._column_count)
        default_size = (panel_width * self._column_count, panel_height * row_count)
        self._requested_size = view.figure_size or _get_rc_override("figure.figsize")
        self.figure = NotebookFigure(
            figsize=self._requested_size or default_size, layout="compressed"
        )
        FigureCanvasAgg(self.figure)
        grid = self.figure.subplots(row_count, self._column_count, squeeze=False, **subplot_options)
        for unused_axes in grid.flat[panel_count:]:
            unused_axes.remove()
        self.axes = list(grid.flat[:panel_count])
        for axes in self.axes:
            axes.spines[["top", "right"]].set_visible(False)

    def set_axis_labels(self, x_label: str, y_label: str) -> None:
        """Label the axes with `x_label` and `y_label`, unless the user specified other labels."""
        if self.view.xlabel is not None:
            x_label = self.view.xlabel
        if self.view.ylabel is not None:
            y_label = self.view.ylabel
        for panel_index, axes in enumerate(self.axes):
            axes.set_xlabel(escape_figure_text(x_label))
            if panel_index % self._column_count == 0 or self.view.axes:
                axes.set_ylabel(escape_figure_text(y_label))

    def set_panel_title(self, axes: Any, title: str, **title_options: Any) -> None:
        """Set the `title` of `axes`, wrapped at commas to fit the panel's width.

        `title_options` are passed to `Axes.set_title`.
        """
        font_size = _get_rc_override("axes.titlesize") or "medium"
        artist = axes.set_title("", fontsize=font_size, **title_options)
        _wrap_text(
            artist,
            escape_figure_text(title),
            ", ",
            0.8 * self.figure.bbox.width / self._column_count,
        )

    def _add_legend(self) -> None:
        """Add a legend below the axes, where it covers no data, in as many columns as fit."""
        handles_by_label: dict[str, Any] = {}
        for axes in self.axes:
            for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
                handles_by_label.setdefault(label, handle)
        if not handles_by_label:
            return
        handles, labels = list(handles_by_label.values()), list(handles_by_label)
        if self.view.axes:
            self.axes[0].legend(handles, labels)
            return
        for column_count in range(min(_MAX_LEGEND_COLUMNS, len(labels)), 0, -1):
            legend = self.figure.legend(
                handles, labels, loc="outside lower center", ncols=column_count, frameon=False
            )
            add_fallback_fonts(legend.get_texts())
            extent = legend.get_window_extent()
            width, height = extent.width / self.figure.dpi, extent.height / self.figure.dpi
            if width <= self.figure.get_figwidth() or column_count == 1:
                break
            legend.remove()
        if not self._requested_size:
            self.figure.set_size_inches(
                max(self.figure.get_figwidth(), width + 0.2), self.figure.get_figheight() + height
            )
        elif width > self.figure.get_figwidth():
            raise InputError(f"the legend is {width:.1f} inches wide; change --size or --label")

    def finalise_figure(self) -> Figure:
        """Apply `--log` and `--title`, add the legend, and return the figure."""
        view = self.view
        for axes in self.axes:
            for axis_name in (view.log_axes or "").replace("none", ""):
                _apply_log_option(axes, axis_name)
        if view.title and view.axes and len(self.axes) == 1:
            self.axes[0].set_title(escape_figure_text(view.title))
        elif view.title:
            add_fallback_fonts([self.figure.suptitle(escape_figure_text(view.title), wrap=True)])
        self._add_legend()
        for artist in self.axes if view.axes else [self.figure]:
            add_fallback_fonts(artist.findobj(Text))
        if not view.axes:
            self._fit_axis_labels()
        return self.figure

    def _fit_axis_labels(self) -> None:
        """Wrap or move the axis labels that the figure's edge would clip."""
        labels = [axis.label for axes in self.figure.axes for axis in (axes.xaxis, axes.yaxis)]
        unwrapped_texts = [label.get_text() for label in labels]
        for _ in range(_MAX_LAYOUT_PASSES):
            with warnings.catch_warnings():
                action: Any = "error" if self.view.figure_size else "ignore"
                warnings.filterwarnings(action, "constrained_layout not applied")
                try:
                    self.figure.draw_without_rendering()
                except UserWarning:
                    raise InputError("--size is too small for the axes and legend") from None
            # A list, so that `all` does not short-circuit before every label is adjusted.
            if all(list(map(self._fit_label, labels, unwrapped_texts))):
                return
        if self.view.figure_size:
            raise InputError("an axis label is too long for --size; specify --xlabel or --ylabel")

    def _fit_label(self, label: Text, unwrapped_text: str) -> bool:
        """Return whether `label` is inside the figure. If not, wrap it, or failing that move it."""
        dimension = int(label.get_rotation() != 0)
        previous_text = label.get_text()
        start, end = label.get_window_extent().get_points()[:, dimension]
        overflow = max(-start, end - self.figure.bbox.size[dimension])
        if not unwrapped_text or overflow <= 0:
            return True
        _wrap_text(label, unwrapped_text, " ", end - start - 2 * overflow)
        if label.get_text() == previous_text:
            position = label.get_transform().transform(label.get_position())
            position[dimension] += (overflow + 1) * (1 if start < 0 else -1)
            label.set_position(tuple(label.get_transform().inverted().transform(position)))
        return False


def _set_log_scale(axes: Any, axis_name: str, values: Sequence[float]) -> None:
    """Use a log scale if all `values` are positive, and otherwise a symmetric log scale."""
    set_scale = getattr(axes, f"set_{axis_name}scale")
    if min(values) > 0:
        set_scale("log")
    else:
        set_scale("symlog", linthresh=min(abs(value) for value in values if value), linscale=0.5)


def _apply_log_option(axes: Any, axis_name: str) -> None:
    """Make the axis `axis_name` ("x" or "y") logarithmic, as `--log` requests."""
    values = [
        value
        for line in axes.lines
        for value in getattr(line, f"get_{axis_name}data")(orig=False)
        if not math.isnan(value)
    ]
    if not any(value > 0 for value in values):
        raise InputError(f"--log {axis_name}: there are no positive values to plot")
    if getattr(axes, f"get_{axis_name}scale")() == "linear":
        _set_log_scale(axes, axis_name, values)


def select_axis_scale(
    axes: Any, axis_name: str, values: Sequence[float], min_ratio: float = 25
) -> None:
    """Make an axis logarithmic if its values are non-negative and span a wide range.

    Args:
        axes: The Matplotlib axes.
        axis_name: "x" or "y".
        values: The plotted values. If they include 0, the scale is linear near 0.
        min_ratio: The ratio of the largest to the smallest positive value that counts as wide.
    """
    positives = [value for value in values if value > 0]
    if positives and min(values) >= 0 and max(positives) >= min_ratio * min(positives):
        _set_log_scale(axes, axis_name, values)

"""Display of figures and animation frames in a window or in a notebook."""

import io
import sys
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image


def get_notebook_shell() -> Any:
    """Return the IPython shell of a running notebook kernel, or None."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell if hasattr(shell, "kernel") else None


def render_pixels(figure: Figure) -> NDArray[np.uint8]:
    """Rasterise `figure` at 100 dpi, and return the pixels as [row, column, (red, green, blue)]."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100)
    return np.array(Image.open(buffer).convert("RGB"))


def open_window(figure: Figure) -> None:
    """Register `figure` with pyplot and call `pyplot.show`."""
    from matplotlib import pyplot

    figure_factory: Any = lambda **options: figure
    pyplot.figure(FigureClass=figure_factory)
    pyplot.show()


class FrameWindow:
    """A pyplot window for a sequence of frames. A non-interactive backend displays nothing."""

    def __init__(self) -> None:
        from matplotlib import pyplot

        self._figure = pyplot.figure()
        self._axes = self._figure.add_axes((0, 0, 1, 1))

    def show_frame(self, pixels: Any, duration_seconds: float) -> None:
        """Display `pixels`, [row, column, channel], for `duration_seconds`."""
        self._axes.clear()
        self._axes.set_axis_off()
        self._axes.imshow(pixels)
        if self._figure.canvas.required_interactive_framework:
            self._figure.show()
            self._figure.canvas.draw_idle()
            self._figure.canvas.start_event_loop(duration_seconds)

    def close(self) -> None:
        from matplotlib import pyplot

        pyplot.close(self._figure)

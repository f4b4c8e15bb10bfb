"""Perceptually distinct colours, and the line styles and markers that accompany them."""

from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.colors import to_hex, to_rgba_array

# Okabe and Ito's palette, which colour-blind readers can distinguish.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#000000")
LINE_STYLES = ("-", "--", ":", "-.")
MARKERS = "os^Dv<>P"
_MIN_LAB_DISTANCE = 20  # the just-noticeable difference in CIELAB is about 2
_RGB_TO_XYZ = np.array(
    [[0.4339, 0.3762, 0.1899], [0.2126, 0.7152, 0.0722], [0.0178, 0.1095, 0.8727]]
)


def _convert_to_lab(colours: Any) -> Any:
    """Return `colours` in CIELAB, [colour, 3], where distance approximates perceived difference."""
    rgb = to_rgba_array(colours)[:, :3]
    xyz = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92) @ _RGB_TO_XYZ.T
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116).T
    return np.column_stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def _extend_palette(initial_colours: Sequence[Any], colour_count: int) -> list[Any]:
    """Truncate or extend `initial_colours` to `colour_count` colours.

    A new colour maximises the minimum distance to the preceding ones (Glasbey et al., 2007).
    """
    colours = list(initial_colours[:colour_count])
    candidate_rgb = np.indices((12, 12, 12)).reshape(3, -1).T / 11
    candidate_lab = _convert_to_lab(candidate_rgb)
    is_legible_on_white = (candidate_lab[:, 0] > 25) & (candidate_lab[:, 0] < 78)
    candidate_rgb = candidate_rgb[is_legible_on_white]
    candidate_lab = candidate_lab[is_legible_on_white]
    used_lab = _convert_to_lab(["white", *colours])
    min_distances = np.linalg.norm(candidate_lab[:, None] - used_lab, axis=2).min(1)
    while len(colours) < colour_count:
        index = min_distances.argmax() if min_distances.any() else len(colours) % len(candidate_rgb)
        colours.append(to_hex(candidate_rgb[index]))
        distances = np.linalg.norm(candidate_lab - candidate_lab[index], axis=1)
        min_distances = np.minimum(min_distances, distances)
    return colours


def get_user_style_cycle() -> list[dict[str, Any]]:
    """Return the styles in `axes.prop_cycle`, or an empty list if it is Matplotlib's default."""
    cycle = matplotlib.rcParams["axes.prop_cycle"]
    return [] if cycle == matplotlib.rcParamsDefault["axes.prop_cycle"] else list(cycle)


def make_distinct_colours(colour_count: int) -> list[Any]:
    """Return `colour_count` distinct colours, starting with the user's cycle or else `PALETTE`."""
    user_colours = [style["color"] for style in get_user_style_cycle() if "color" in style]
    return _extend_palette(user_colours or PALETTE, colour_count)


def replace_similar_colours(colours: Sequence[Any]) -> list[Any]:
    """Return `colours`, replacing any that is within `_MIN_LAB_DISTANCE` of an earlier one."""
    lab = _convert_to_lab(colours)
    distances = np.linalg.norm(lab[:, None] - lab, axis=2)
    is_similar = np.tril(distances < _MIN_LAB_DISTANCE, -1).any(1)
    retained = [colour for index, colour in enumerate(colours) if not is_similar[index]]
    replacements = iter(_extend_palette(retained, len(colours))[len(retained) :])
    return [
        next(replacements) if is_similar[index] else colour for index, colour in enumerate(colours)
    ]


def make_sequential_colours(colour_count: int) -> list[Any]:
    """Return `colour_count` colours for a setting's values, from dark to light.

    More than five such colours are hard to distinguish, so a qualitative palette is used instead.
    A user's colour cycle also takes precedence.
    """
    if colour_count > 5 or get_user_style_cycle():
        return make_distinct_colours(colour_count)
    colour_map = matplotlib.colormaps["viridis"]
    return [colour_map(0.85 * index / max(colour_count - 1, 1)) for index in range(colour_count)]

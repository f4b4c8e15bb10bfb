"""User options for the display of results in figures and tables."""

import re
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from ..errors import InputError

# Replaces the $ at each end of a formula, so that any other $ is literal. U+FDD0 is a Unicode
# noncharacter, reserved for internal use.
MATH_DELIMITER = "\ufdd0"
_EMPTY_MAPPING: Mapping[Any, Any] = MappingProxyType({})


class DisplayOptions(NamedTuple):
    """Display options. In every string, formulas are enclosed in `MATH_DELIMITER`."""

    titles: Mapping[str, str] = _EMPTY_MAPPING  # by setting or metric name
    labels: Mapping[tuple[str, Any], str] = _EMPTY_MAPPING  # by (setting name, value)
    order: Mapping[str, Sequence[Any]] = _EMPTY_MAPPING  # the leading values, by setting name
    figure_size: tuple[float, float] | None = None  # the figure's width and height in inches
    panel_setting: str | None = None  # the setting with one panel for each of its values
    # The axes with a logarithmic scale; None selects them from the data.
    log_axes: str | None = None
    smoothing_window: int | None = None  # the window of a curve's moving average, in iterations
    title: str | None = None
    xlabel: str | None = None
    ylabel: str | None = None
    axes: Sequence[Any] = ()  # user-supplied Matplotlib axes to draw on


def mark_formulas(label_text: str, is_math_enabled: bool) -> str:
    r"""Return `label_text` with each $...$ formula enclosed in `MATH_DELIMITER`, and \$ as $.

    The text is unchanged unless `is_math_enabled`.
    """
    if not is_math_enabled:
        return label_text
    parts = re.split(r"(?<!\\)\$", label_text)
    formulas = parts[1::2]
    unescaped_formulas = [re.sub(r"\\.", "", formula) for formula in formulas]
    has_unmatched_brace = any(
        formula.count("{") != formula.count("}") for formula in unescaped_formulas
    )
    if len(parts) % 2 == 0 or "" in formulas or has_unmatched_brace:
        raise InputError(f"--math: {label_text} has an unmatched $ or brace; a dollar sign is \\$")
    parts[::2] = [part.replace(r"\$", "$") for part in parts[::2]]
    return MATH_DELIMITER.join(parts)

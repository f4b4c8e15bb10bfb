"""User-supplied text in figures: escaping, and fallback fonts for missing glyphs."""

import logging
import re
from collections.abc import Iterable
from functools import cache

import matplotlib
from matplotlib import font_manager
from matplotlib.mathtext import MathTextParser
from matplotlib.text import Text

from ..analysis.display_options import MATH_DELIMITER
from ..errors import InputError
from .latex import escape_latex

log = logging.getLogger("mal")


def escape_figure_text(text: str) -> str:
    """Escape `text` so that Matplotlib parses only its delimited formulas as mathtext."""
    if matplotlib.rcParams["text.usetex"]:
        return escape_latex(text)
    for formula in text.split(MATH_DELIMITER)[1::2]:
        try:
            MathTextParser("path").parse(f"${formula}$")
        except ValueError:
            raise InputError(f"--math: Matplotlib can't parse ${formula}$") from None
    # A legend omits labels that start with an underscore.
    prefix = " " if text.startswith("_") else ""
    return prefix + text.replace("$", r"\$").replace(MATH_DELIMITER, "$")


@cache
def _find_font_family(characters: frozenset[str]) -> str | None:
    """Return the alphabetically first font family that has glyphs for all `characters`."""
    for entry in sorted(font_manager.fontManager.ttflist, key=lambda entry: entry.name):
        font = font_manager.get_font(entry.fname)
        # Matplotlib's Last Resort font has a placeholder glyph for every character.
        if "Last Resort" in entry.name:
            continue
        if all(font.get_char_index(ord(char)) for char in characters):
            return entry.name
    log.warning("No font in Matplotlib's list has all of %s.", "".join(sorted(characters)))
    return None


def _find_missing_characters(artist: Text) -> set[str]:
    """Return the non-ASCII characters of `artist` that none of its fonts has a glyph for."""
    characters = {char for char in artist.get_text() if not char.isascii()}
    if not characters:
        return characters
    for family in artist.get_fontfamily():
        font_path = font_manager.findfont(font_manager.FontProperties(family=[family]))
        font = font_manager.get_font(font_path)
        characters = {char for char in characters if not font.get_char_index(ord(char))}
    return characters


def add_fallback_fonts(artists: Iterable[Text]) -> None:
    """Add an installed font family to those `artists` whose fonts lack a required glyph."""
    for artist in artists:
        if artist.get_usetex():
            continue
        missing_characters = _find_missing_characters(artist)
        if missing_characters and (fallback := _find_font_family(frozenset(missing_characters))):
            families = artist.get_fontfamily()
            # Text that contains a formula is rendered with the first family only.
            has_formula = re.search(r"(?<!\\)\$", artist.get_text())
            artist.set_fontfamily([fallback, *families] if has_formula else [*families, fallback])

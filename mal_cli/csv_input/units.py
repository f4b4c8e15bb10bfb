"""Recognising units of length and angle in column titles."""

import re

# Each dict maps a unit's symbol to a regular expression for its spellings.
LENGTH_UNITS = {
    "m": "m|met(?:er|re)s?",
    "km": "km|kilomet(?:er|re)s?",
    "cm": "cm|centimet(?:er|re)s?",
    "mm": "mm|millimet(?:er|re)s?",
    "ft": "ft|feet|foot",
    "px": "px|pixels?",
}
_ANGLE_UNITS = {
    "deg": "degs?|degrees?|°|º",
    "rad": "rads?|radians?",
    "mrad": "mrad|milliradians?",
    "gon": "gons?|gradians?",
    "turn": "turns?|revs?|revolutions?",
}
_UNITS = LENGTH_UNITS | _ANGLE_UNITS
UNIT_PATTERN = "|".join(_UNITS.values())

_TITLE_WITH_BRACKETS = re.compile(r"(.*?)\s*([(\[].*)", re.DOTALL)
_TITLE_WITH_UNIT_SUFFIX = re.compile(rf"(.+?)(?:[ _]in[ _]|[ _/.,-]+|(?<=heading))({UNIT_PATTERN})")


def normalise_unit(unit_text: str) -> str:
    """Return the symbol of the unit in `unit_text`, such as "rad" for "[Radians]".

    Unless it names exactly one unit, return `unit_text` in lower case without its brackets.
    """
    unit_text = unit_text.strip("()[] .").lower()
    words = re.findall(r"[a-z]+|[°º]", unit_text)
    symbols = [
        symbol
        for symbol, pattern in _UNITS.items()
        for word in words
        if re.fullmatch(pattern, word)
    ]
    return symbols[0] if len(symbols) == 1 else unit_text


def split_title(title: str) -> tuple[str, str]:
    """Return the lower-case name and the unit ("" if absent) in a column's `title`.

    "X (m)", "x_m", "x/m" and "x in metres" all give ("x", "m").
    """
    title = title.strip().lower()
    match = _TITLE_WITH_BRACKETS.fullmatch(title) or _TITLE_WITH_UNIT_SUFFIX.fullmatch(title)
    return (match[1], normalise_unit(match[2])) if match else (title, "")

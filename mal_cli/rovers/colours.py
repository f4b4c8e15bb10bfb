"""The colour of each reward in figures."""

import zlib

# Mostly from Okabe and Ito's colour-blind-safe palette, supplemented from Tol's.
_REWARD_COLOURS = {
    "global": "#000000",
    "difference": "#0072B2",
    "dpp": "#882255",
    "local": "#999999",
    "approx": "#E69F00",
    "approx-std": "#009E73",
    "approx-std-minibatch": "#CC79A7",
    "critic": "#D55E00",
    "uncrowded": "#999933",
}
_FALLBACK_COLOURS = ("#332288", "#56B4E9", "#663300", "#AA44CC", "#117733", "#EE3377")


def get_reward_colour(reward: object) -> str:
    """Return the hex colour of `reward`, a name or a user-defined function's `Source`.

    A reward without an assigned colour is hashed by name, so its colour is the same in all figures.
    """
    if isinstance(reward, str) and reward in _REWARD_COLOURS:
        return _REWARD_COLOURS[reward]
    name = getattr(reward, "function", str(reward))
    return _FALLBACK_COLOURS[zlib.crc32(name.encode()) % len(_FALLBACK_COLOURS)]

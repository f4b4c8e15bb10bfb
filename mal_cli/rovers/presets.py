"""Named sets of rover settings for `--preset`. docs/rewards.md describes their uses."""

from typing import Any

_TUNED_SETTINGS = dict(
    selection="truncation",
    epsilon=0,
    mutation="gaussian",
    mutation_scale=0.3,
    mutation_decay=0.95,
    first_weights=0.1,
)

PRESETS: dict[str, dict[str, Any]] = {
    "paper": {},
    "tuned": _TUNED_SETTINGS,
    "large": dict(_TUNED_SETTINGS, rovers=30, pois=30, size=50, generations=600),
    "general": dict(
        reward="difference",
        resample_worlds=True,
        shared_policy=True,
        hidden=16,
        activation="relu",
        inputs="scaled",
        memory=True,
        mirrors=True,
        optimiser="es",
        population=24,
        first_weights=0.135,
    ),
    "coupled": dict(
        _TUNED_SETTINGS,
        rovers=6,
        pois=2,
        size=30,
        generations=1000,
        coupling=3,
        radius=0.5,
        over_time="best",
    ),
}

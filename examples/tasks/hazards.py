# mal rovers train --preset tuned --generations 300 --poi-file examples/tasks/hazards.csv \
#   --objective examples/tasks/hazards.py:hazards --reward difference
"""Eq. 4, minus `--param penalty=X` per rover and step within a hazardous POI's radius."""

import numpy as np


def hazards(episodes):
    """Return G [team, step] of `episodes`."""
    offsets = episodes.paths[:, :, 1:, None] - episodes.pois[:, :2]
    squared_distances = (offsets**2).sum(-1)  # [team, rover, step, poi]
    nearest = squared_distances.min(axis=1, initial=np.inf)  # [team, step, poi]
    poi_scores = episodes.pois[:, 2] / np.maximum(nearest, episodes.settings.min_distance**2)
    is_exposed = (squared_distances < episodes.radius**2) & (episodes.hazard > 0)
    return poi_scores.sum(-1) - episodes.params.get("penalty", 10) * is_exposed.sum((1, 3))

# mal rovers train --preset tuned --generations 300 \
#   --objective examples/tasks/collisions.py:collisions --reward difference
"""Eq. 4, minus `--param penalty=X` per pair of rovers closer than `--param clearance=X`."""

import numpy as np


def collisions(episodes):
    """Return G [team, step] of `episodes`."""
    positions = episodes.paths[:, :, 1:]  # [team, rover, step, (x, y)]
    squared_distances = ((positions[..., None, :] - episodes.pois[:, :2]) ** 2).sum(-1)
    nearest = squared_distances.min(axis=1, initial=np.inf)  # [team, step, poi]
    poi_scores = episodes.pois[:, 2] / np.maximum(nearest, episodes.settings.min_distance**2)

    first_rovers, second_rovers = np.triu_indices(positions.shape[1], 1)
    pair_offsets = positions[:, first_rovers] - positions[:, second_rovers]
    pair_distances = np.linalg.norm(pair_offsets, axis=-1)  # [team, pair, step]
    collision_counts = (pair_distances < episodes.params.get("clearance", 1)).sum(axis=1)
    return poi_scores.sum(-1) - episodes.params.get("penalty", 10) * collision_counts

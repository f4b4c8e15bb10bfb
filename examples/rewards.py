"""Rewards written in NumPy: mal rovers train --reward examples/rewards.py:difference

A reward takes one generation's `episodes` and returns the fitness as [team, rover].
"""

import numpy as np


def difference(episodes):
    """Return D: the team's score minus its score without the rover."""
    paths = episodes.paths  # [team, rover, step + 1, (x, y)]
    counterfactual_scores = [
        episodes.score(np.delete(paths, rover, axis=1)) for rover in range(paths.shape[1])
    ]
    return episodes.scores[:, None] - np.stack(counterfactual_scores, axis=1)


def thrifty(episodes):
    """Return D minus a penalty on the total length of the rover's commanded moves."""
    return difference(episodes) - 2 * np.linalg.norm(episodes.actions, axis=-1).sum(axis=-1)


def uncrowded(episodes):
    """Return a baseline that is independent of G: Σ POI sensors / (1 + Σ rover sensors)²."""
    poi_sensors, rover_sensors = np.split(episodes.sensors, 2, axis=-1)
    return (poi_sensors.sum(-1) / (1 + rover_sensors.sum(-1)) ** 2).sum(-1)

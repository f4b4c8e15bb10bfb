"""A dense reward for POIs that require several rovers, where G is 0 until they meet by chance."""

import numpy as np


def softened(episodes):
    """Return the difference reward [team, rover] of a smooth G that has no observation radius.

    At every step a POI costs its value times the log of the summed distances of its `coupling`
    nearest rovers. If one of them is removed, the next nearest replaces it. Later steps have
    larger weights.
    """
    settings, pois = episodes.settings, episodes.pois
    # The offsets and distances are [team, rover, poi, step].
    dx, dy = (episodes.paths[:, :, None, 1:, axis] - pois[:, axis, None] for axis in range(2))
    distances = np.maximum(np.sqrt(dx * dx + dy * dy), settings.min_distance)
    sorted_distances = np.sort(distances, axis=1)
    nearest_sum = sorted_distances[:, : settings.coupling].sum(axis=1, keepdims=True)
    replacement_distance = sorted_distances[:, settings.coupling, None]
    gains = np.log1p(np.maximum(replacement_distance - distances, 0) / nearest_sum)
    step_weights = np.linspace(0, 1, settings.steps + 1)[1:] ** 3
    return gains @ step_weights @ pois[:, 2]

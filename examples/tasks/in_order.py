# mal rovers train --preset tuned --generations 300 \
#   --objective examples/tasks/in_order.py:in_order --reward difference
"""An objective for visiting the POIs in order. `--param reach=X` sets the radius of a visit."""

import numpy as np


def compute_squared_distances(episodes):
    """Return squared distances [team, step, poi] to the nearest rover; inf if there is none."""
    x, y = np.moveaxis(episodes.paths[:, :, 1:, None], -1, 0)
    squared_distances = (x - episodes.pois[:, 0]) ** 2 + (y - episodes.pois[:, 1]) ** 2
    return squared_distances.min(axis=1, initial=np.inf)


def in_order(episodes):
    """Return G [team, step]. A POI scores once, at its first visit after the previous POI's."""
    is_in_reach = compute_squared_distances(episodes) < episodes.params.get("reach", 1.5) ** 2
    g = np.zeros(is_in_reach.shape[:2])
    is_enabled = np.ones(g.shape, bool)  # [team, step]: all previous POIs have scored
    for poi, value in enumerate(episodes.pois[:, 2]):
        visits = is_in_reach[:, :, poi] & is_enabled
        has_earlier_visit = visits.cumsum(axis=1) > visits
        g += value * (visits & ~has_earlier_visit)
        is_enabled = has_earlier_visit
    return g


def eq4(episodes):
    """Return a reward [team, rover] that ignores the order: D under the paper's G."""
    x, y = np.moveaxis(episodes.paths[:, :, 1:, None], -1, 0)
    squared_distances = (x - episodes.pois[:, 0]) ** 2 + (y - episodes.pois[:, 1]) ** 2
    scores = episodes.pois[:, 2] / np.maximum(squared_distances, 0.1)  # [team, rover, step, poi]
    counterfactual_scores = [
        np.delete(scores, rover, 1).max(1, initial=0) for rover in range(scores.shape[1])
    ]
    return (scores.max(1, keepdims=True) - np.stack(counterfactual_scores, 1)).sum((2, 3))

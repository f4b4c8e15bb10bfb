# mal rovers train --config examples/tasks/scout.toml \
#   --reward examples/tasks/indirect.py:indirect
"""The indirect difference reward, based on github.com/AADILab/influence-shaping.

A scout cannot score, so its D is 0. This reward removes a scout together with its followers
instead. A rover follows the scout that was within `--param influence=X` of it for the most steps.
"""

import numpy as np


def indirect(episodes):
    """Return the fitness [team, rover] of `episodes`."""
    paths, is_scout = episodes.paths, episodes.scout
    rover_indices = np.arange(len(is_scout))
    distances = np.linalg.norm(paths[:, :, None, 1:] - paths[:, None, :, 1:], axis=-1)
    # The number of steps within range, [team, follower, scout].
    step_counts = (distances <= episodes.params.get("influence", 5)).sum(-1)
    step_counts *= ~is_scout[:, None] & is_scout
    leaders = np.where(step_counts.any(-1), step_counts.argmax(-1), -1)  # [team, rover]

    fitness = np.empty(paths.shape[:2])
    for rover in rover_indices:
        is_remaining = (rover_indices != rover) & (leaders != rover)  # [team, rover]
        for rover_mask in np.unique(is_remaining, axis=0):
            team_mask = (is_remaining == rover_mask).all(axis=1)
            counterfactual = episodes.score(paths[:, rover_mask], rovers=rover_indices[rover_mask])
            fitness[team_mask, rover] = (episodes.scores - counterfactual)[team_mask]
    return fitness

"""Objectives and rewards as users write them."""

import numpy as np


def eq_4(episodes):
    settings, (team_count, rover_count, position_count, _) = episodes.settings, episodes.paths.shape
    power = {"inverse-square": 2, "inverse": 1, "binary": 0}[settings.poi_score]
    scores = np.zeros((len(episodes.pois), team_count, position_count - 1))
    for poi, (x, y, value, coupling) in enumerate(episodes.pois):
        if rover_count >= coupling:
            distances = np.linalg.norm(episodes.paths[:, :, 1:] - (x, y), axis=-1)
            nearest = np.sort(distances, 1)[:, : int(coupling)]
            step_scores = value / (np.maximum(nearest, settings.min_distance) ** power).mean(1)
            scores[poi] = step_scores * (nearest[:, -1] < (settings.radius or np.inf))
    if settings.over_time == "sum":
        return scores.sum(0)
    return (scores.max(2) if settings.over_time == "best" else scores[..., -1]).sum(0)


def own_fuel(episodes):
    return -episodes.cost * (episodes.actions.astype(float) ** 2).sum((2, 3))


def fuel(episodes):
    return own_fuel(episodes).sum(1)


def by_score(episodes):
    baselines = [episodes.score(np.delete(episodes.paths, rover, 1)) for rover in range(3)]
    return episodes.scores[:, None] - np.stack(baselines, 1)


def novelty(episodes):
    """Distance from a noisy running mean of the earlier end points."""
    ends, state = episodes.paths[:, :, -1], episodes.state
    assert state.get("z/calls", 0) == episodes.generation
    assert list(state) in ([], ["z/calls", "mean"])
    state["z/calls"] = episodes.generation + 1
    state.setdefault("mean", episodes.rng.random((2, ends.shape[1])).T)
    state["mean"] += 0.3 * (ends.mean(0) - state["mean"])
    return np.linalg.norm(ends - state["mean"], axis=-1)

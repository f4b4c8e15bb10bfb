"""Two baseline controllers that do not learn: python baselines.py

A baseline takes an environment that was just reset, and returns a policy from sensors
[rover, sensor] to actions [rover, (x, y)]. Requires the extra `pettingzoo`.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

from mal_cli.envs import RoverEnvironment

QUADRANT_DIRECTIONS = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)])


def by_hand(env):
    """Return a sensor-only policy that prefers quadrants with many POIs and few rovers."""

    def choose_actions(sensors):
        preferences = sensors[:, :4] - 9 * sensors[:, 4:]
        speeds = np.minimum(1, 1.5 / np.sqrt(np.maximum(preferences.max(1), 1e-9)))
        return QUADRANT_DIRECTIONS[preferences.argmax(1)] * speeds[:, None]

    return choose_actions


def planner(env):
    """Return a policy that reads `env`'s full state and sends rovers directly to assigned POIs."""
    settings, pois, starts = env.settings, env.world.pois, env.path[:, 0]
    max_travel = settings.max_move * np.arange(1, settings.steps + 1)[:, None]
    # The offset that remains on a direct route, [rover, poi, step, (x, y)].
    offsets = np.maximum(abs(starts[:, None] - pois[:, :2])[:, :, None] - max_travel, 0)
    squared_distances = np.maximum((offsets**2).sum(-1), settings.min_distance**2)
    assignment_scores = pois[:, 2] * (1 / squared_distances).sum(-1)  # [rover, poi]
    rover_indices, poi_indices = linear_sum_assignment(assignment_scores, maximize=True)
    targets = starts.copy()
    targets[rover_indices] = pois[poi_indices, :2]
    return lambda sensors: targets - env.path[:, -1]


def scores(baseline, world_count, seed=0, **settings):
    """Return `baseline`'s score on the first `world_count` training worlds of `seed`."""
    env = RoverEnvironment(**settings)
    totals = np.zeros(world_count)
    for world in range(world_count):
        observations, _ = env.reset(seed=seed, options={"world": world})
        policy = baseline(env)
        while env.agents:
            actions = policy(np.array(list(observations.values())))
            observations, rewards, *_ = env.step(dict(zip(env.agents, actions, strict=True)))
            totals[world] += rewards["rover_0"]
    return totals


if __name__ == "__main__":
    for baseline in by_hand, planner:
        print(baseline.__name__, scores(baseline, 20).mean().round())

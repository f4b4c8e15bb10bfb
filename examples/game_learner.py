"""A user-defined learner for the population game: best response with inertia.

mal popgame --learner examples/game_learner.py:regret --learner epsilon-greedy --runs 4
"""

import numpy as np


def regret(agents):
    """Return the next choice [agent] of all `agents`.

    With probability `--param shift=X`, an agent switches to the choice with the highest moving
    average of the reward that it would have received.
    """
    if agents.step == 0:
        return agents.rng.integers(agents.choices, size=agents.count)
    rewards = agents.joining  # [agent, choice]
    rewards[np.arange(agents.count), agents.choice] = agents.reward
    values = agents.state.get("values", rewards)
    agents.state["values"] = values = values + 0.5 * (rewards - values)
    is_switching = agents.rng.random(agents.count) < agents.params.get("shift", 0.02)
    return np.where(is_switching, values.argmax(1), agents.choice)

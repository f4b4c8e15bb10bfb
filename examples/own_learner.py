"""A user-defined learner through PettingZoo: agents below the median reward sometimes switch."""

import numpy as np

from mal_cli.envs import GameEnvironment

rng = np.random.default_rng(0)
env = GameEnvironment(reward="local", steps=300)
env.reset(seed=0)
choices = {agent: int(rng.integers(3)) for agent in env.agents}
while env.agents:
    _, rewards, *_ = env.step(choices)
    median_reward = np.median(list(rewards.values()))
    for agent, reward in rewards.items():
        if reward < median_reward and rng.random() < 0.05:
            choices[agent] = int(rng.integers(3))
print("agents on each choice:", np.bincount(list(choices.values())))

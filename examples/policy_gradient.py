"""REINFORCE on a vector environment, under G and under D: python policy_gradient.py

All rovers share one linear Gaussian policy. Requires the extra `pettingzoo`.
"""

import numpy as np

from mal_cli.envs import RoverVectorEnvironment


def compute_features(observations):
    """Normalise `observations` [env, rover, sensor]: POI and rover sensors sum to 1 separately."""
    sensors = observations.reshape(*observations.shape[:2], 2, -1)  # [env, rover, type, sector]
    return (sensors / (sensors.sum(-1, keepdims=True) + 1e-9)).reshape(observations.shape)


def train(reward, updates=60, num_envs=256, action_std=0.3, learning_rate=0.2, seed=0):
    """Train the policy on new worlds in every update, and return the mean G [update].

    Args:
        reward: The name of the reward to learn from.
        updates: The number of gradient steps.
        num_envs: The number of episodes per gradient step.
        action_std: The standard deviation of the exploration noise.
        learning_rate: The length of a step along the normalised gradient.
        seed: The seed of the worlds and of the noise.
    """
    task = dict(num_envs=num_envs, resample_worlds=True, autoreset_mode="SameStep", seed=seed)
    envs = RoverVectorEnvironment(reward=reward, **task)
    evaluation_envs = RoverVectorEnvironment(reward="global", **task)  # the same worlds, for G
    observations, _ = envs.reset()
    evaluation_envs.reset()
    rng = np.random.default_rng(seed)
    weights = np.zeros((8, 2))
    learning_curve = []
    for _ in range(updates):
        transitions, score = [], 0
        for _ in range(envs.settings.steps):
            features = compute_features(observations)
            noise = rng.normal(size=envs.action_space.shape)
            actions = features @ weights + action_std * noise
            observations, rewards, *_ = envs.step(actions)
            score += evaluation_envs.step(actions)[1].mean()
            transitions.append((features, noise, rewards))
        # These arrays are [step, env, rover, ...].
        features, noise, rewards = map(np.array, zip(*transitions, strict=True))
        returns = rewards[::-1].cumsum(0)[::-1]
        advantages = returns - returns.mean((1, 2), keepdims=True)
        gradient = np.tensordot(features, advantages[..., None] * noise, [(0, 1, 2)] * 2)
        weights += learning_rate * gradient / np.linalg.norm(gradient)
        learning_curve.append(score)
    return np.array(learning_curve)


if __name__ == "__main__":
    for reward in "global", "difference":
        curve = train(reward)
        print(f"{reward}: G rises from {curve[0]:.0f} to {curve[-5:].mean():.0f}")

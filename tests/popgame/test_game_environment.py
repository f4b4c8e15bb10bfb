"""The population game's PettingZoo environment."""

import numpy as np
import pytest

import mal_cli
from mal_cli.envs import GameEnvironment


@pytest.mark.parametrize(
    "reward, expected_rewards",
    [("local", [9.5, 9.5, 9]), ("global", [28] * 3), ("difference", [9.25, 9.25, 9])],
)
def test_rewards_match_a_worked_example(reward, expected_rewards):
    env = GameEnvironment(reward, agents=3, capacities=[4, 1, 2], drift=0)
    env.reset()
    observations, rewards, *_ = env.step(dict(zip(env.agents, [0, 0, 1], strict=True)))
    assert list(rewards.values()) == expected_rewards
    assert observations["agent_2"].tolist() == [0, 1, 0]
    with pytest.raises(ValueError, match="from 0 to 2"):
        env.step(dict.fromkeys(env.agents, 3))


def test_capacities_match_the_trace_with_the_same_seed():
    trace = mal_cli.play(steps=20, seed=7, runs=2)
    env = GameEnvironment(steps=20)
    env.reset(seed=7)
    env.reset()
    for expected_capacities in trace["capacity"][1]:
        np.testing.assert_array_equal(env.capacities, expected_capacities)
        env.step(dict.fromkeys(env.agents, 0))
    assert not env.agents


def test_state_contains_capacities_player_counts_and_time():
    env = GameEnvironment(preset="bar", agents=3, capacities=[4, 1], steps=2)
    env.reset()
    env.step(dict.fromkeys(env.agents, 1))
    assert env.state().tolist() == [4, 1, 0, 3, 0.5]
    assert env.state() in env.state_space

"""Behaviour that all environments in `mal_cli.envs` share."""

import copy

import numpy as np
import pytest
import supersuit
from helpers import DATA_DIRECTORY
from pettingzoo.test import parallel_api_test, parallel_seed_test, render_test
from pettingzoo.utils import parallel_to_aec

from mal_cli.envs import GameEnvironment, RoverEnvironment, RoverVectorEnvironment

ENV_CLASSES = [RoverEnvironment, RoverVectorEnvironment, GameEnvironment]


@pytest.mark.parametrize(
    "create_env",
    [
        RoverEnvironment,
        lambda: RoverEnvironment("dpp", preset="coupled", frame="heading", resample_worlds=True),
        lambda: GameEnvironment(agents=9, steps=30, noise=0.1),
    ],
)
def test_pettingzoo_api_and_seed_tests_pass(create_env):
    parallel_api_test(create_env(), num_cycles=50)
    parallel_seed_test(create_env)


@pytest.mark.parametrize("env_class", ENV_CLASSES)
def test_seed_determines_the_episode_and_unseeded_copies_differ(env_class):
    def sample_state(env, **reset_arguments):
        env.reset(**reset_arguments)
        if env_class is GameEnvironment:
            env.step(dict.fromkeys(env.agents, 0))
            return env.capacities.tolist()
        return env.state().tolist()

    used_env, new_env = env_class(), env_class()
    assert sample_state(copy.deepcopy(new_env)) != sample_state(copy.deepcopy(new_env))
    sample_state(used_env, options={"world": 3, "run": 3})
    seeded_state = sample_state(used_env, seed=7)
    assert seeded_state == sample_state(new_env, seed=7)
    assert seeded_state != sample_state(env_class(), seed=8)
    assert sample_state(used_env) == sample_state(new_env)
    assert sample_state(env_class(seed=7)) == sample_state(env_class(seed=7))


@pytest.mark.parametrize(
    "env_class, setting_name",
    [
        *((RoverEnvironment, name) for name in ("generations", "hidden", "worlds")),
        (RoverVectorEnvironment, "population"),
        *((GameEnvironment, name) for name in ("epsilon", "alpha", "runs", "burn_in")),
    ],
)
def test_unused_setting_is_rejected(env_class, setting_name):
    with pytest.raises(ValueError, match=f"{setting_name} has no effect here"):
        env_class(**{setting_name: 1})


@pytest.mark.parametrize("env_class, action", [(RoverEnvironment, (1, 1)), (GameEnvironment, 1)])
@pytest.mark.parametrize("render_mode", ["rgb_array", "ansi"])
def test_rendered_frame_changes_after_a_step(env_class, action, render_mode):
    env = env_class(render_mode=render_mode)
    env.reset(seed=0)
    first_frame = env.render()
    env.step(dict.fromkeys(env.agents, action))
    second_frame = env.render()
    assert np.shape(first_frame) == np.shape(second_frame)
    assert not np.array_equal(first_frame, second_frame)
    if render_mode == "ansi":
        assert "step 1" in second_frame
    else:
        assert second_frame.shape[2] == 3


@pytest.mark.parametrize("env_class", ENV_CLASSES)
def test_reward_keyword_overrides_the_reward_of_the_config(env_class):
    def compute_first_rewards(**options):
        env = env_class(**options)
        env.reset(seed=0)
        if env_class is RoverVectorEnvironment:
            return env.step(np.ones((1, 3, 2)))[1].tolist()
        action = 1 if env_class is GameEnvironment else (1, 1)
        return env.step(dict.fromkeys(env.agents, action))[1]

    config = DATA_DIRECTORY / "faults/difference.toml"
    config_rewards = compute_first_rewards(config=config)
    assert config_rewards == compute_first_rewards(reward="difference")
    assert config_rewards != compute_first_rewards()
    overridden_rewards = compute_first_rewards(config=config, reward="global")
    assert overridden_rewards == compute_first_rewards(reward="global")
    if env_class is not GameEnvironment:
        assert env_class(preset="general").reward == "difference"


@pytest.mark.slow
@pytest.mark.parametrize(
    "env_class, team_size", [(RoverEnvironment, {"rovers": 2}), (GameEnvironment, {"agents": 2})]
)
def test_pettingzoo_render_test_and_supersuit_frame_skip_work(env_class, team_size):
    render_test(lambda **options: parallel_to_aec(env_class(steps=4, **team_size, **options)))
    for frame_skip in 2, (1, 3):
        env = supersuit.frame_skip_v0(env_class(steps=4, **team_size), frame_skip)
        env.reset(seed=0)
        initial_step_count = env.unwrapped.steps_done
        env.step({agent: env.action_space(agent).sample() for agent in env.agents})
        step_count = env.unwrapped.steps_done - initial_step_count
        assert np.min(frame_skip) <= step_count <= np.max(frame_skip)

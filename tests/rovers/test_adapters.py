"""The rovers' PettingZoo environment and Gymnasium vector environment."""

import copy
import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
import reference
from helpers import ROOT_DIRECTORY

import mal_cli
from mal_cli.envs import RoverEnvironment, RoverVectorEnvironment

HARVEST_RULES = dict(harvest=True, radius=4)


def apply_moves(env, moves):
    """Step `env` with `moves`, [step, rover, (x, y)]. Return observations and rewards by step."""
    observations, rewards = [], []
    for step_moves in moves:
        actions = dict(zip(env.agents, step_moves, strict=True))
        step_observations, step_rewards, *_ = env.step(actions)
        observations.append(list(step_observations.values()))
        rewards.append(list(step_rewards.values()))
    return np.array(observations), np.array(rewards)


@pytest.mark.parametrize("reward", reference.EXACT_REWARDS)
@pytest.mark.parametrize(
    "variant", [{}, dict(frame="heading", sectors=6, over_time="best", counterfactual="stay")]
)
def test_champion_reproduces_its_stored_path_and_rewards_sum_to_its_fitness(reward, variant):
    options = dict(seed=4, steps=6, size=8, **variant)
    trace = mal_cli.train(reward="difference", generations=30, worlds=2, **options)
    if reward in ("global", "local"):
        options.pop("counterfactual", None)
    env = RoverEnvironment(reward, **options)
    observations, _ = env.reset(options={"world": 1})
    returns = np.zeros(3)
    while env.agents:
        actions = {
            agent: np.tanh(reference.evaluate_network(weights, observations[agent], 10))
            for agent, weights in zip(env.agents, trace["champion"][0, 1], strict=True)
        }
        observations, rewards, *_ = env.step(actions)
        returns += list(rewards.values())
    np.testing.assert_allclose(env.path, trace["path"][0, 1, 0], atol=1e-3)
    pois = np.c_[env.world.pois.astype(float), env.world.coupling]
    expected_returns = [
        reference.EXACT_REWARDS[reward](trace.settings, pois, env.path.astype(float), rover)
        for rover in range(3)
    ]
    np.testing.assert_allclose(returns, expected_returns, rtol=1e-4, atol=1e-3)
    if reward == "global":
        assert returns[0] == pytest.approx(trace["score"][0, 1, -1], rel=1e-3)


@pytest.mark.parametrize(
    "reward, rules",
    [
        *((reward, {}) for reward in reference.EXACT_REWARDS),
        ("difference", dict(frame="heading", sectors=6, counterfactual="stay")),
        ("global", dict(over_time="best")),
        ("difference", HARVEST_RULES),
        ("difference", dict(rover_file=dict(x=[1, 5, 9], y=[2, 2, 2], scout=[0, 1, 0]))),
        (
            "difference",
            dict(objective=lambda episodes: episodes.pois[0, 0] * episodes.actions[..., 0].sum(1)),
        ),
    ],
)
def test_each_sub_environment_matches_a_single_environment_in_the_same_world(reward, rules):
    vector_env = RoverVectorEnvironment(19, reward, steps=4, **rules)
    single_env = RoverEnvironment(reward, steps=4, **rules)
    moves = np.random.default_rng(0).normal(size=(4, 19, 3, 2))
    initial_observations, _ = vector_env.reset(seed=3, options={"world": 2})
    transitions = [vector_env.step(step_moves) for step_moves in moves]
    observations = np.array([transition[0] for transition in transitions])
    rewards = np.array([transition[1] for transition in transitions])
    assert rewards.any()
    assert vector_env.state() in vector_env.state_space
    assert all(batch in vector_env.observation_space for batch in observations)
    for env_index in 0, 7, 8, 16, 18:
        expected_initial, _ = single_env.reset(seed=3, options={"world": 2 + env_index})
        np.testing.assert_array_equal(
            initial_observations[env_index], list(expected_initial.values())
        )
        expected_observations, expected_rewards = apply_moves(single_env, moves[:, env_index])
        np.testing.assert_array_equal(observations[:, env_index], expected_observations)
        np.testing.assert_array_equal(rewards[:, env_index], expected_rewards)
        np.testing.assert_array_equal(vector_env.path[env_index], single_env.path)
        np.testing.assert_array_equal(vector_env.state()[env_index], single_env.state())


def test_harvest_is_rewarded_at_its_step_and_zeroes_the_poi_value_in_the_state():
    task = dict(poi_file=[[7, 1, 5]], rover_file=[[1, 1]], steps=7, poi_score="binary")
    env = RoverEnvironment(**task, **HARVEST_RULES)
    for _ in range(2):
        env.reset()
        assert env.state().tolist() == [1, 1, 1, 0, 7, 1, 5, 0]
        _, rewards = apply_moves(env, [[(1, 0)]] * 7)
        assert rewards.ravel().tolist() == [0, 0, 5, 0, 0, 0, 0]
        assert env.state().tolist() == [8, 1, 1, 0, 7, 1, 0, 1]


def test_sensor_noise_differs_between_envs_and_episodes_and_stays_in_bounds():
    task = dict(poi_file=[[1, 1, 5]], rover_file=[[1, 1]], sensor_noise=0.5)
    vector_env, single_env = RoverVectorEnvironment(2000, **task), RoverEnvironment(**task)
    first_observations, _ = vector_env.reset(seed=1)
    second_observations, _ = vector_env.reset()
    np.testing.assert_array_equal(first_observations[0, 0], single_env.reset(seed=1)[0]["rover_0"])
    assert (vector_env.reset(seed=2)[0] != first_observations).any()
    assert first_observations in vector_env.observation_space
    assert vector_env.observation_space.is_bounded()
    differences = (first_observations - second_observations)[:, 0, 0]
    assert differences.std() == pytest.approx(50 * 0.5 * 2**0.5, rel=0.1)


def test_autoreset_modes_produce_the_same_episodes():
    next_step_env, same_step_env, disabled_env = (
        RoverVectorEnvironment(5, steps=2, resample_worlds=True, seed=1, autoreset_mode=mode)
        for mode in ("NextStep", "SameStep", "Disabled")
    )
    moves = np.ones((5, 3, 2))

    def run_episode(env):
        """Return the first episode's POIs, and its last step's observations and infos."""
        env.reset()
        pois = env.world.pois
        _, _, _, truncated, _ = env.step(moves)
        assert not truncated.any()
        observations, _, terminated, truncated, infos = env.step(moves)
        assert truncated.all() and not terminated.any()
        return pois, observations, infos

    _, final_observations, _ = run_episode(next_step_env)
    _, reset_observations, same_step_infos = run_episode(same_step_env)
    first_pois, _, _ = run_episode(disabled_env)
    np.testing.assert_array_equal(same_step_infos["final_obs"], final_observations)

    observations, rewards, _, truncated, _ = next_step_env.step(moves)
    np.testing.assert_array_equal(observations, reset_observations)
    assert not rewards.any() and not truncated.any()
    assert len(np.unique([first_pois[:, 0, 0], next_step_env.world.pois[:, 0, 0]])) == 10
    with pytest.raises(RuntimeError, match="reset"):
        disabled_env.step(moves)
    for invalid_moves in moves[0], moves * np.nan:
        with pytest.raises(ValueError, match="action"):
            next_step_env.step(invalid_moves)


def test_unpickled_environment_continues_independently_and_path_is_a_copy():
    env = RoverEnvironment("difference", **HARVEST_RULES)
    moves = np.ones((3, 3, 2))
    env.reset(seed=0)
    apply_moves(env, moves)
    unpickled_env = pickle.loads(pickle.dumps(env))
    env.path[:] = 0
    np.testing.assert_equal(apply_moves(unpickled_env, -moves), apply_moves(env, -moves))
    assert env.path.any()


@pytest.mark.parametrize("reward", ["global", "difference"])
def test_policy_gradient_example_improves_the_score(reward):
    example = runpy.run_path(str(ROOT_DIRECTORY / "examples/policy_gradient.py"))
    learning_curve = example["train"](reward, updates=25)
    assert learning_curve[-5:].mean() > 3 * learning_curve[0]


@pytest.mark.parametrize("reward_toml", ['"critic"', '["global", "difference"]'])
def test_unsupported_reward_in_a_config_is_rejected_unless_overridden(reward_toml):
    Path("c.toml").write_text(f"reward = {reward_toml}\n")
    with pytest.raises(ValueError, match="c.toml names the reward"):
        RoverEnvironment(config="c.toml")
    assert RoverEnvironment("local", config="c.toml").reward == "local"


@pytest.mark.parametrize(
    "options, has_terminal_reward",
    [
        ({}, False),
        (dict(harvest=True, radius=2), False),
        (dict(over_time="final"), True),
        (dict(over_time="best"), True),
        (dict(reward="dpp"), True),
        (dict(objective=lambda episodes: episodes.paths[:, 0, -1, 0]), True),
    ],
)
def test_last_step_is_terminal_only_if_it_returns_the_total_reward(options, has_terminal_reward):
    single_env = RoverEnvironment(steps=2, **options)
    vector_env = RoverVectorEnvironment(2, steps=2, **options)
    for env in single_env, vector_env:
        assert env.has_terminal_reward is has_terminal_reward
        env.reset()
    for is_last_step in False, True:
        is_terminal = is_last_step and has_terminal_reward
        _, _, terminated, truncated, _ = single_env.step(dict.fromkeys(single_env.agents, (1, 0)))
        assert set(terminated.values()) == {is_terminal}
        assert set(truncated.values()) == {is_last_step}
        _, _, terminated, truncated, _ = vector_env.step(np.ones((2, 3, 2)))
        assert set(terminated) == {is_terminal}
        assert set(truncated) == {is_last_step}


@pytest.mark.parametrize("resample_worlds", [False, True])
def test_seed_list_matches_single_environments_with_those_seeds(resample_worlds):
    vector_env = RoverVectorEnvironment(2, resample_worlds=resample_worlds)
    first_observations, _ = vector_env.reset(seed=[1, 7])
    second_observations, _ = vector_env.reset()
    np.testing.assert_array_equal(copy.deepcopy(vector_env).state(), vector_env.state())
    for env_index, seed in enumerate([1, 7]):
        single_env = RoverEnvironment(resample_worlds=resample_worlds)
        first_expected, _ = single_env.reset(seed)
        second_expected, _ = single_env.reset()
        np.testing.assert_array_equal(first_observations[env_index], [*first_expected.values()])
        np.testing.assert_array_equal(second_observations[env_index], [*second_expected.values()])
    new_env = RoverVectorEnvironment(2, resample_worlds=resample_worlds)
    np.testing.assert_array_equal(vector_env.reset(seed=1)[0], new_env.reset(seed=1)[0])
    with pytest.raises(ValueError, match="3 entries"):
        vector_env.reset(seed=[1, 2, 3])


def test_human_render_mode_draws_every_step_in_one_window():
    from matplotlib import pyplot

    env = RoverEnvironment(render_mode="human")
    initial_figure_numbers = pyplot.get_fignums()
    env.reset(seed=0)
    first_frame = pyplot.gca().images[0].get_array().copy()
    env.step(dict.fromkeys(env.agents, (1, 1)))
    assert (pyplot.gca().images[0].get_array() != first_frame).any()
    assert env.render() is None
    assert len(pyplot.get_fignums()) == len(initial_figure_numbers) + 1
    env.close()
    assert pyplot.get_fignums() == initial_figure_numbers

"""User-defined rewards: their inputs, state, stored source and errors."""

from pathlib import Path

import numpy as np
import pytest
import reference
from helpers import DATA_DIRECTORY, ROOT_DIRECTORY, assert_same_numbers

import mal_cli
from mal_cli.engine import Deadline
from mal_cli.learning.allocation import DEFAULT_ALLOCATOR
from mal_cli.learning.rewards.exact import Difference
from mal_cli.rovers import user_episodes
from mal_cli.rovers.engine import RoverEngine
from mal_cli.rovers.scoring import RoverScorer
from mal_cli.rovers.settings import RoverSettings
from mal_cli.traces import hdf5
from mal_cli.traces.allocation import allocate_trace
from mal_kernels.runtime.lanes import count_blocks, from_lanes
from mal_kernels.runtime.stages import Loop

EXAMPLE_REWARDS_FILE = ROOT_DIRECTORY / "examples/rewards.py"
STATEFUL_REWARD = f"{DATA_DIRECTORY}/tasks.py:novelty"
SHORT_RUN_OPTIONS = "--generations 20 --worlds 2"


def compute_built_in_differences(settings, world, paths):
    """Return the kernels' D, [team, rover], for `paths`, [team, rover, step + 1, (x, y)]."""
    team_count, rover_count = paths.shape[:2]
    scorer = RoverScorer.from_paths(settings, world, paths)
    fitness = DEFAULT_ALLOCATOR.allocate_lanes(count_blocks(team_count), rover_count)
    credit_steps = Difference.from_settings(settings).bind_fitness(scorer, fitness)
    Loop(scorer.bind_score(), *credit_steps).run()
    return from_lanes(fitness, team_count)


def assert_last_team_matches_reference(episodes):
    """Check G, the sensors and the actions of the last team of `episodes` against its paths."""
    settings = episodes.settings
    paths, pois = episodes.paths[-1].astype(float), episodes.pois.astype(float)
    expected_g = reference.compute_poi_scores(settings, pois, paths).sum(0)
    np.testing.assert_allclose(episodes.g[-1], expected_g, rtol=1e-5)
    expected_sensors = reference.compute_sensors(RoverSettings(), pois[:, :3], paths[:, 3], 0, 1)
    np.testing.assert_allclose(episodes.sensors[-1, 0, 3], expected_sensors, rtol=1e-5)
    next_positions = np.clip(paths[:, :-1] + episodes.actions[-1], 0, settings.size)
    np.testing.assert_allclose(next_positions, paths[:, 1:], atol=1e-5)


@pytest.mark.parametrize(
    "options", [{}, dict(rovers=1), dict(preset="coupled", size=5, resample_worlds=True)]
)
def test_example_difference_reward_matches_the_built_in_fitness(
    options, monkeypatch, unspecialised
):
    original_call_reward = user_episodes.call_reward
    checked_generations = set()  # the probe and the determinism check repeat some generations

    def call_and_check_reward(scored_generation, function):
        outputs = original_call_reward(scored_generation, function)
        (fitness,) = outputs
        episodes = user_episodes.RewardEpisodes(scored_generation)
        world = scored_generation.batch.world
        expected = compute_built_in_differences(episodes.settings, world, episodes.paths)
        np.testing.assert_allclose(fitness, expected, atol=1e-5 * episodes.scores.max())
        assert_last_team_matches_reference(episodes)
        checked_generations.add(episodes.generation)
        return outputs

    monkeypatch.setattr(user_episodes, "call_reward", call_and_check_reward)
    mal_cli.train(reward=f"{EXAMPLE_REWARDS_FILE}:difference", generations=20, worlds=1, **options)
    assert checked_generations == set(range(20))


def test_user_defined_global_reward_trains_identically_to_the_built_in_reward(mal):
    Path("my").mkdir()
    Path("my/team.py").write_text(
        "def g(episodes):\n    return episodes.scores[:, None].repeat(3, 1)\n"
    )
    mal(f"sweep rovers --vary reward=global,my/team.py:g {SHORT_RUN_OPTIONS} --resample-worlds")
    _, user_group = mal("compare runs --baseline global --json").json["groups"]
    assert user_group["settings"] == {"reward": "my/team.py:g"}
    assert user_group["difference"]["mean"] == 0
    assert user_group["pairs"] == 2
    first_trace, second_trace = map(mal_cli.load, Path("runs").iterdir())
    np.testing.assert_array_equal(first_trace["score"], second_trace["score"])


def test_run_with_a_stochastic_reward_resumes_exactly():
    Path("noisy.py").write_text("def f(episodes):\n    return episodes.rng.random((50, 3))\n")
    settings = RoverSettings.from_options(reward="noisy.py:f", generations=20)
    engine = RoverEngine(settings)
    (reward,) = settings.reward
    uninterrupted_state, resumed_state = engine.start_run(reward, 0), engine.start_run(reward, 0)
    engine.advance_run(reward, 0, uninterrupted_state, Deadline())
    for _ in range(20):
        engine.advance_run(reward, 0, resumed_state, Deadline(-1))
    for name in engine.variables:
        np.testing.assert_array_equal(uninterrupted_state[name], resumed_state[name])


def test_reward_state_is_separate_for_each_run_and_restored_from_checkpoints():
    options = dict(reward=STATEFUL_REWARD, generations=12, worlds=3)
    expected_trace = mal_cli.train(jobs=1, **options)
    assert_same_numbers(expected_trace, mal_cli.train(jobs=3, **options))

    engine = RoverEngine(expected_trace.settings)
    (reward,) = expected_trace.settings.reward
    trace, state = allocate_trace(engine), engine.start_run(reward, 1)
    while state["done"] < 12:
        engine.advance_run(reward, 1, state, Deadline(-1))
        trace.merge_run_state((0, 1), state)
        Path("a.h5").write_bytes(hdf5.encode_trace(trace))
        state = hdf5.read_trace("a.h5", load_checkpoints=True).get_run_state((0, 1)) or state
    np.testing.assert_array_equal(state["score"], expected_trace["score"][0, 1])


def test_non_array_state_is_rejected(mal):
    Path("r.py").write_text(
        "def f(e):\n    e.state['visits'] = [1]\n    return e.paths[:, :, 0, 0]\n"
    )
    result = mal(f"rovers train --reward r.py:f {SHORT_RUN_OPTIONS}")
    result.assert_refused("r.py, line 1", "state['visits']")


def test_source_is_stored_and_hashed_but_not_executed_when_a_trace_is_read(mal):
    source = (
        "open('executed', 'w').close()\n"
        "def f(episodes):\n    return episodes.paths[:, :, -1, 0]\n"
    )
    reward_file, marker_file = Path("east.py"), Path("executed")
    train_command = f"rovers train --reward east.py:f {SHORT_RUN_OPTIONS} --json"
    reward_file.write_text(source)
    trace_path = mal(train_command).json["trace"]
    reward_file.write_text(source.replace("0]", "1]"))
    assert mal(train_command).json["trace"] != trace_path

    reward_file.unlink()
    marker_file.unlink()
    assert mal_cli.load(trace_path).settings.reward[0].text == source
    for command in "show", "compare", "export", "rovers replay", "plot --out a.png":
        assert mal(command, trace_path).exit_code == 0
    assert not marker_file.exists()
    labels = [group["settings"]["reward"] for group in mal("compare runs --json").json["groups"]]
    assert len(set(labels)) == 2


@pytest.mark.parametrize(
    "source, expected_message",
    [
        ("def f(episodes):\n    x = 1\n    return 1 / 0\n", "bad.py, line 3: ZeroDivisionError"),
        (
            "\ndef f(episodes):\n    return episodes.g\n",
            "bad.py, line 2: f must return numbers of shape",
        ),
        ("def f(episodes):\n    pass\n", "not NoneType"),
        ("def f(episodes):\n    return episodes.score([1])\n", "bad.py, line 2: ValueError"),
        ("\n\ndef f():\n    pass\n", "bad.py, line 3: TypeError"),
        ("x = 1\ndef f(:\n", "bad.py, line 2: SyntaxError"),
        ("import absent_module\n", "bad.py, line 1: ModuleNotFoundError"),
        ("def g(episodes):\n    pass\n", "no function f"),
    ],
)
def test_error_in_a_reward_reports_the_file_and_line(source, expected_message, mal):
    Path("bad.py").write_text(source)
    result = mal(f"rovers train --reward bad.py:f {SHORT_RUN_OPTIONS} --out run.h5")
    result.assert_refused(expected_message)
    assert not Path("run.h5").exists()

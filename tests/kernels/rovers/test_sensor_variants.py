"""Sensor modes, sensor noise, harvesting, and per-POI and per-rover attributes."""

from pathlib import Path

import numpy as np
import pytest
import reference
from helpers import assert_same_numbers
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from rover_episodes import compute_exact_reward, draw_test_world, get_sensors, play_random_policies
from scipy import stats

import mal_cli
from mal_cli.envs import RoverEnvironment
from mal_cli.learning.seeds import Purpose
from mal_cli.rovers.ceiling import compute_ceiling
from mal_cli.rovers.settings import RoverSettings
from mal_cli.rovers.simulator import RoverBatch

POI_CSV = """\
x,y,value,coupling,radius,hidden
1,2,3,1,1.5,no
4,4,0,1,2,no
3,1,5,2,2.5,yes
2,3,2,1,1,no
"""
ROVER_CSV = """\
x,y,speed,range,scout
1,1,0.5,2,no
2,2,2,inf,yes
4,1,1,3,no
3,3.5,0.7,1.5,no
"""
# The same files, with the fields of `reference.VariantPoi` and `reference.VariantRover`.
POI_ROWS = [(1, 2, 3, 1, 1.5, 0), (4, 4, 0, 1, 2, 0), (3, 1, 5, 2, 2.5, 1), (2, 3, 2, 1, 1, 0)]
ROVER_ROWS = [(0.5, 2, 0), (2, np.inf, 1), (1, 3, 0), (0.7, 1.5, 0)]

FILE_WORLD_OPTIONS = dict(poi_file="pois.csv", rover_file="rovers.csv", size=5)
GENERATED_WORLD_OPTIONS = dict(size=6, height=3, rovers=4, radius=1.3, sensor_range=2.5)
TEAM_COUNT = 19

OPTIONS_STRATEGY = st.fixed_dictionaries(
    dict(
        seed=st.integers(0, 999),
        sensor=st.sampled_from(["sum", "mean", "closest"]),
        empty_sector=st.sampled_from([0, -1]),
        sectors=st.sampled_from([4, 3, 6]),
        frame=st.sampled_from(["world", "heading"]),
        harvest=st.booleans(),
        counterfactual=st.sampled_from(["remove", "stay"]),
    )
)


@pytest.fixture(autouse=True)
def world_files(working_directory, unspecialised):
    Path("pois.csv").write_text(POI_CSV)
    Path("rovers.csv").write_text(ROVER_CSV)


def build_task(options, uses_files):
    """Return the settings for `options`, their world, and the reference's POI and rover rows."""
    world_options = FILE_WORLD_OPTIONS if uses_files else GENERATED_WORLD_OPTIONS
    settings = RoverSettings.from_options(reward="dpp", steps=5, **options, **world_options)
    world = draw_test_world(settings)
    if uses_files:
        return settings, world, POI_ROWS, ROVER_ROWS
    pois = [(*poi, 1, settings.radius, 0) for poi in world.pois.tolist()]
    return settings, world, pois, [(1, settings.sensor_range, 0)] * settings.rovers


@given(OPTIONS_STRATEGY, st.booleans())
@hypothesis_settings(max_examples=60)
def test_sensors_actions_and_positions_match_the_reference(options, uses_files):
    settings, world, pois, rovers = build_task(options, uses_files)
    batch, weights = play_random_policies(settings, world, TEAM_COUNT)
    sensors = get_sensors(batch)[-1]
    actions = batch.get_actions()[-1].astype(float)
    paths = batch.get_paths()[-1].astype(float)
    for rover, (speed, *_) in enumerate(rovers):
        heading = 1
        for step in range(settings.steps):
            expected_sensors = reference.compute_variant_sensors(
                settings, pois, rovers, paths[:, : step + 1], rover, heading
            )
            np.testing.assert_allclose(sensors[rover, step], expected_sensors, rtol=1e-5)
            outputs = reference.evaluate_network(
                weights[-1, rover], expected_sensors.ravel(), settings.hidden
            )
            np.testing.assert_allclose(actions[rover, step], speed * np.tanh(outputs), atol=1e-3)
            expected_position, heading = reference.apply_action(
                settings, paths[rover, step], heading, actions[rover, step]
            )
            np.testing.assert_allclose(paths[rover, step + 1], expected_position, atol=1e-5)


@given(OPTIONS_STRATEGY, st.booleans())
@hypothesis_settings(max_examples=40)
def test_g_exact_rewards_and_ceiling_match_the_reference(options, uses_files):
    settings, world, pois, rovers = build_task(options, uses_files)
    batch, _ = play_random_policies(settings, world, TEAM_COUNT)
    ceiling = compute_ceiling(settings, world)
    assert batch.scorer.compute_scores().max() <= ceiling
    expected_ceiling = reference.compute_variant_ceiling(
        settings, pois, rovers, world.starts[:, :2].astype(float)
    )
    assert ceiling == pytest.approx(expected_ceiling, rel=1e-3)
    for team in 0, TEAM_COUNT - 1:
        paths = batch.get_paths()[team].astype(float)
        expected_g = reference.compute_variant_g(settings, pois, rovers, paths)
        np.testing.assert_allclose(batch.scorer.get_step_scores()[team], expected_g, rtol=1e-5)
        expected_rewards = reference.compute_variant_rewards(settings, pois, rovers, paths)
        for reward_name, expected in expected_rewards.items():
            rewards = compute_exact_reward(batch.scorer, reward_name)[team]
            np.testing.assert_allclose(rewards, expected, atol=1e-5 * expected_g.sum() + 1e-5)


@pytest.mark.parametrize("harvest", [False, True])
def test_environment_and_score_function_apply_the_file_attributes(harvest):
    env = RoverEnvironment("difference", steps=5, harvest=harvest, **FILE_WORLD_OPTIONS)
    observations, _ = env.reset()
    assert observations["rover_0"].shape == (12,)
    assert env.action_space("rover_1").high[0] == 2
    rng = np.random.default_rng(3)
    episode_returns = np.zeros(4)
    while env.agents:
        _, rewards, *_ = env.step(dict(zip(env.agents, rng.normal(size=(4, 2)), strict=True)))
        episode_returns += list(rewards.values())
    paths = env.path.astype(float)
    assert abs(np.diff(paths[0], axis=0)).max() == pytest.approx(0.5)

    expected = reference.compute_variant_rewards(env.settings, POI_ROWS, ROVER_ROWS, paths)
    result = mal_cli.score("pois.csv", paths, rover_file="rovers.csv", harvest=harvest)
    assert expected["difference"].any()
    np.testing.assert_allclose(episode_returns, expected["difference"], atol=1e-4)
    np.testing.assert_allclose(result["difference"], expected["difference"], atol=1e-4)
    np.testing.assert_allclose(result["dpp"], expected["dpp"], atol=1e-4)


def read_initial_sensors(sensor_noise, seed):
    """Return the readings, [team, reading], of 200 teams before their first step."""
    settings = RoverSettings.from_options(
        rovers=30, pois=30, steps=1, sensor_noise=sensor_noise, seed=seed
    )
    batch, _ = play_random_policies(settings, draw_test_world(settings), 200)
    return get_sensors(batch)[:, :, 0].reshape(200, -1)


def recover_noise_samples(seed):
    """Return z, [team, non-zero reading], from noisy = noiseless × (1 + 0.2 z)."""
    noiseless = read_initial_sensors(0, seed)
    noisy = read_initial_sensors(0.2, seed)
    is_nonzero = noiseless[0] > 0
    return (noisy[:, is_nonzero] / noiseless[:, is_nonzero] - 1) / 0.2


def test_noise_multiplies_every_reading_by_a_separate_normal_factor():
    samples_by_seed = [recover_noise_samples(seed) for seed in range(20)]
    first_team_samples = np.concatenate([samples[0] for samples in samples_by_seed])
    first_reading_samples = np.concatenate([samples[:, 0] for samples in samples_by_seed])
    assert stats.kstest(first_team_samples, "norm").pvalue > 0.01
    assert stats.kstest(first_reading_samples, "norm").pvalue > 0.01
    np.testing.assert_array_equal(samples_by_seed[0], recover_noise_samples(0))


def test_noisy_run_is_reproducible_and_resamples_its_noise_every_generation(mal, monkeypatch):
    options = dict(
        reward="global", sensor_noise=0.5, generations=40, worlds=2, resample_worlds=True
    )
    trace = mal_cli.train(out="a.h5", **options)
    monkeypatch.setattr("mal_cli.learning.training.MAX_LOG_LENGTH", 7)
    assert_same_numbers(trace, mal_cli.train(**options))
    replayed_scores = [run["score"] for run in mal("rovers replay a.h5 --json").json["runs"]]
    assert replayed_scores == trace["score"][0, :, -1].tolist()

    batch = RoverBatch(trace.settings, 1)
    (sample_noise,) = batch.bind_noise(0, Purpose.TRAINING)
    first_factors = set()
    for generation in range(50):
        sample_noise(generation)
        first_factors.add(float(batch._noise[0]))
    assert len(first_factors) == 50


def test_path_plot_shows_the_world_height_radii_scouts_and_hidden_pois():
    trace = mal_cli.train(reward="global", generations=2, worlds=1, height=4, **FILE_WORLD_OPTIONS)
    axes = mal_cli.plot(trace, kind="paths").axes[0]
    assert axes.get_ylim() == (0, 4)
    assert [circle.radius for circle in axes.patches] == [1.5, 2, 2.5, 1]
    assert "scout" in axes.get_legend_handles_labels()[1]
    assert [text.get_text() for text in axes.texts if "hidden" in text.get_text()] == ["5 (hidden)"]


@pytest.mark.parametrize(
    "options, expected_fragment",
    [
        ("--harvest", "--radius"),
        ("--harvest --radius 1 --over-time best", "pays once"),
        ("--poi-values 5,1", "LOW,HIGH"),
        ("--poi-file pois.csv --poi-values 1,2", "places the POIs"),
        ("--poi-file pois.csv --radius 3", "its own radius"),
        ("--rover-file rovers.csv --max-move 3", "its own speed"),
        ("--rover-file rovers.csv --coupling 4", "3 rovers that aren't scouts"),
        ("--poi-file pois.csv --height 3", "--height 4"),
    ],
)
def test_conflicting_options_are_rejected(options, expected_fragment, mal):
    mal(f"rovers train {options}").assert_refused(expected_fragment)

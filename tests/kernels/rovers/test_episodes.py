"""The kernels for sensors, policies, motion, G and the exact rewards, against the reference."""

import json

import numpy as np
import pytest
import reference
from helpers import DATA_DIRECTORY
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from rover_episodes import (
    SETTINGS_STRATEGY,
    build_reference_pois,
    compute_exact_reward,
    draw_randomised_world,
    get_sensors,
    play_random_policies,
)

from mal_cli.rovers.ceiling import compute_ceiling
from mal_cli.rovers.scoring import RoverScorer
from mal_cli.rovers.settings import RoverSettings
from mal_kernels.rovers.arrays import World

pytestmark = pytest.mark.usefixtures("unspecialised")

CREDIT_CASES = json.loads((DATA_DIRECTORY / "credit.json").read_text())


def generate_paths(settings, world, team_count):
    """Return the paths, [team, rover, step + 1, (x, y)], of `team_count` random teams."""
    batch, _ = play_random_policies(settings, world, team_count)
    return batch.get_paths()


def score_paths(settings, world, paths):
    """Return a scorer that has scored `paths`, [team, rover, step + 1, (x, y)], in `world`."""
    scorer = RoverScorer.from_paths(settings, world, paths)
    scorer.compute_scores()
    return scorer


@pytest.mark.slow
@given(SETTINGS_STRATEGY, st.sampled_from([1, 19]))
@hypothesis_settings(max_examples=80)
def test_sensors_actions_and_positions_match_the_reference_at_every_step(settings, team_count):
    world = draw_randomised_world(settings)
    batch, team_weights = play_random_policies(settings, world, team_count)
    weights = team_weights[-1].astype(float)
    paths = batch.get_paths()[-1].astype(float)
    actions = batch.get_actions()[-1].astype(float)
    sensors = get_sensors(batch)[-1]
    np.testing.assert_array_equal(paths[:, 0], world.starts[:, :2])
    for rover in range(settings.rovers):
        heading = complex(*world.starts[rover, 2:])
        for step in range(settings.steps + 1):
            observation = sensors[rover, step].ravel()
            expected_observation = reference.compute_sensors(
                settings, world.pois.astype(float), paths[:, step], rover, heading
            )
            np.testing.assert_allclose(observation, expected_observation, rtol=1e-5)
            if step < settings.steps:
                action = actions[rover, step]
                outputs = reference.evaluate_network(weights[rover], observation, settings.hidden)
                np.testing.assert_allclose(action, settings.max_move * np.tanh(outputs), atol=1e-4)
                expected_position, heading = reference.apply_action(
                    settings, paths[rover, step], heading, action
                )
                np.testing.assert_allclose(paths[rover, step + 1], expected_position, atol=1e-5)


@pytest.mark.parametrize("frame", ["world", "heading"])
@pytest.mark.parametrize(
    "sector_count, expected_sectors",
    [(4, [0, 0, 0, 0, 1, 1, 2, 3, 3]), (2, [0] * 6 + [1] * 3), (8, [0, 0, 0, 1, 2, 3, 5, 6, 7])],
)
def test_point_on_a_sector_boundary_is_assigned_to_the_sector_nearer_positive_x(
    frame, sector_count, expected_sectors
):
    offsets = [(0, 0), (1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1)]
    settings = RoverSettings(rovers=2, pois=1, sectors=sector_count, frame=frame, steps=1)
    for (dx, dy), sector in zip(offsets, expected_sectors, strict=True):
        starts = np.array([(5, 5, 1, 0), (5 + dx, 5 + dy, 1, 0)], np.float32)
        world = World(np.array([(5 + dx, 5 + dy, 3)], np.float32), np.array([1]), starts)
        batch, _ = play_random_policies(settings, world, 1)
        initial_sensors = get_sensors(batch)[0, 0, 0]
        assert np.flatnonzero(initial_sensors).tolist() == [sector, sector_count + sector]


@pytest.mark.slow
@given(SETTINGS_STRATEGY, st.booleans())
@hypothesis_settings(max_examples=120)
def test_g_and_exact_rewards_match_the_reference(settings, has_duplicate_path):
    team_count = 18
    world = draw_randomised_world(settings)
    pois = build_reference_pois(world)
    team_paths = generate_paths(settings, world, team_count)
    if has_duplicate_path:
        team_paths[:, -1] = team_paths[:, 0]
    scorer = score_paths(settings, world, team_paths)
    for team in 0, team_count - 1:
        paths = team_paths[team].astype(float)
        expected_g = reference.compute_poi_scores(settings, pois, paths).sum(0)
        np.testing.assert_allclose(scorer.get_step_scores()[team], expected_g, rtol=1e-5)
        tolerance = 1e-5 * reference.compute_score(settings, pois, paths) + 1e-9
        for reward_name, compute_reward in reference.EXACT_REWARDS.items():
            for rover, reward in enumerate(compute_exact_reward(scorer, reward_name)[team]):
                arguments = settings, pois, paths, rover
                if reward_name == "dpp":  # Rounding may break a tie of a gain with D either way.
                    candidates = [compute_reward(*arguments, sign * tolerance) for sign in (-1, 1)]
                else:
                    candidates = [compute_reward(*arguments)]
                assert any(
                    reward == pytest.approx(expected, rel=1e-4, abs=tolerance)
                    for expected in candidates
                )


@given(SETTINGS_STRATEGY)
@hypothesis_settings(max_examples=150)
def test_ceiling_bounds_every_score_and_d_under_removal_is_non_negative(settings):
    world = draw_randomised_world(settings)
    scorer = score_paths(settings, world, generate_paths(settings, world, 40))
    ceiling = compute_ceiling(settings, world)
    assert scorer.get_scores().max() <= ceiling
    expected_ceiling = reference.compute_ceiling(
        settings, build_reference_pois(world), world.starts[:, :2].astype(float)
    )
    assert ceiling == pytest.approx(expected_ceiling, rel=1e-3)
    if settings.counterfactual == "remove":
        assert compute_exact_reward(scorer, "difference").min() >= 0


@given(SETTINGS_STRATEGY)
def test_permuting_the_rovers_permutes_their_rewards(settings):
    world = draw_randomised_world(settings)
    paths = generate_paths(settings, world, 5)
    permutation = np.random.default_rng(settings.seed).permutation(settings.rovers)
    scorer = score_paths(settings, world, paths)
    permuted_scorer = score_paths(settings, world, paths[:, permutation])
    for reward_name in reference.EXACT_REWARDS:
        np.testing.assert_array_equal(
            compute_exact_reward(scorer, reward_name)[:, permutation],
            compute_exact_reward(permuted_scorer, reward_name),
        )


def test_rover_exactly_at_the_radius_does_not_score():
    world = World(np.array([(0, 0, 5)], np.float32), np.array([1]), np.zeros((1, 4), np.float32))
    paths = np.array([[[(0, 0), (2, 0), (1.5, 0)]]])
    settings = RoverSettings(radius=2.0, poi_score="binary")
    assert score_paths(settings, world, paths).get_step_scores().tolist() == [[0, 5]]


@pytest.mark.parametrize("case", CREDIT_CASES)
def test_kernels_and_score_command_reproduce_the_stored_credit_cases(case, mal):
    rules = {name: value for name, value in case["rules"].items() if name != "steps"}
    pois = np.array(case["pois"])
    paths = np.array(case["paths"])
    expected_rewards = case["expected"]

    world = World(
        pois=pois[:, :3].astype(np.float32),
        coupling=pois[:, 3].astype(int),
        starts=np.zeros((len(paths), 4), np.float32),
    )
    settings = RoverSettings.from_values_unchecked(RoverSettings.parse_values(rules))
    scorer = score_paths(settings, world, paths[None])
    kernel_rewards = {
        "global": scorer.get_scores()[0],
        "difference": compute_exact_reward(scorer, "difference")[0],
        "dpp": compute_exact_reward(scorer, "dpp")[0],
    }

    np.savetxt("pois.csv", pois, delimiter=",")
    rows = [(step, rover, *paths[rover, step]) for rover, step in np.ndindex(paths.shape[:2])]
    np.savetxt("paths.csv", np.random.default_rng(0).permutation(rows), delimiter=",")
    options = [f"--{name.replace('_', '-')}={value}" for name, value in rules.items()]
    result = mal("rovers score --poi-file pois.csv --paths paths.csv --json", *options)

    for rewards in kernel_rewards, result.json:
        for reward_name, expected in expected_rewards.items():
            np.testing.assert_allclose(
                rewards[reward_name], expected, rtol=1e-6, atol=1e-4 * expected_rewards["global"]
            )

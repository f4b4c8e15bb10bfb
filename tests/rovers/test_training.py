"""Complete generations against the reference, the determinism of runs, and learning outcomes."""

import numpy as np
import pytest
import reference
from helpers import ROOT_DIRECTORY, assert_same_numbers
from rover_episodes import build_reference_pois, draw_test_world, get_sensors, start_training

import mal_cli
from mal_cli.engine import Deadline
from mal_cli.learning.seeds import Purpose
from mal_cli.rovers import worlds
from mal_cli.rovers.engine import RoverEngine
from mal_cli.rovers.settings import REWARDS, RoverSettings
from mal_cli.rovers.simulator import play_policies
from mal_kernels.runtime.lanes import from_lanes
from mal_kernels.runtime.vector import LANES

TASK_VARIANTS = {
    "paper": dict(),
    "one rover": dict(rovers=1, pois=2, default_input="start", estimator_hidden=5, population=2),
    "extended": dict(
        rovers=4,
        size=5.0,
        radius=3.0,
        over_time="best",
        sectors=3,
        frame="heading",
        default_input="idle",
        counterfactual="stay",
        population=13,
    ),
}


def build_settings(reward, population=9, **options):
    return RoverSettings(reward=(reward,), population=population, steps=6, **options)


def unpack_teams(settings, array):
    """Return a float64 copy of `array`, [block, ..., lane], as [team, ...]."""
    return from_lanes(array, settings.team_count).astype(float)


def compute_reference_credit(settings, pois, iteration, generation):
    """Return what `iteration.learn` should compute from the episodes that were just played.

    Returns:
        The fitness, [team, rover]; the updated estimators, [team, rover, value]; and their mean
        loss, which is NaN for a reward without estimators.
    """
    (reward,) = settings.reward
    batch = iteration.environment
    paths = batch.get_paths().astype(float)
    estimators = unpack_teams(settings, iteration.credit.inherited)
    fitness = np.zeros((settings.team_count, settings.rovers))
    if reward in reference.EXACT_REWARDS:
        for team, rover in np.ndindex(fitness.shape):
            compute_reward = reference.EXACT_REWARDS[reward]
            fitness[team, rover] = compute_reward(settings, pois, paths[team], rover)
        return fitness, estimators, np.nan

    sensors = get_sensors(batch)[:, :, :-1]
    if reward == "uncrowded":
        poi_signals, rover_signals = np.moveaxis(sensors.sum(-1), -1, 0)
        return (poi_signals / (1 + rover_signals) ** 2).sum(-1), estimators, np.nan

    inputs = np.concatenate([sensors.reshape(*sensors.shape[:3], -1), batch.get_actions()], -1)
    g = batch.scorer.get_step_scores().astype(float)
    step_weight = 1 if settings.over_time == "sum" else 1 / settings.steps
    losses = np.zeros_like(fitness)
    for team in range(settings.team_count):
        score = reference.compute_score(settings, pois, paths[team])
        for rover in range(settings.rovers):
            baseline, losses[team, rover], estimators[team, rover] = reference.train_estimator(
                settings, reward, estimators[team, rover], inputs[team, rover], g[team], generation
            )
            fitness[team, rover] = score - step_weight * baseline
    return fitness, estimators, losses.mean()


@pytest.mark.slow
@pytest.mark.parametrize(
    "reward, options",
    [
        pytest.param(reward, options, id=f"{reward}, {variant_name}")
        for reward in REWARDS
        if reward != "critic"  # covered by test_critic.py
        for variant_name, options in TASK_VARIANTS.items()
    ],
)
def test_g_fitness_estimators_and_champions_match_the_reference(reward, options, unspecialised):
    settings = build_settings(reward, **options)
    training = start_training(settings)
    iteration, log = training.iteration, training.log
    batch = iteration.environment
    pois = build_reference_pois(draw_test_world(settings))
    test_worlds = worlds.get_stored_worlds(training.run.checkpoint)

    for generation in range(4):
        iteration.play.run(generation)
        expected_g = [
            reference.compute_poi_scores(settings, pois, paths).sum(0)
            for paths in batch.get_paths().astype(float)
        ]
        np.testing.assert_allclose(batch.scorer.get_step_scores(), expected_g, rtol=1e-5)

        expected_fitness, expected_estimators, expected_loss = compute_reference_credit(
            settings, pois, iteration, generation
        )
        iteration.learn.run(generation)
        estimators = unpack_teams(settings, iteration.credit.inherited)
        np.testing.assert_allclose(estimators, expected_estimators, rtol=2e-3, atol=2e-3)
        fitness = unpack_teams(settings, iteration.credit.fitness)
        np.testing.assert_allclose(
            fitness, expected_fitness, rtol=1e-3, atol=1e-4 * abs(expected_fitness).max()
        )
        assert log.losses[0] == pytest.approx(expected_loss, rel=1e-3, nan_ok=True)

        weights = unpack_teams(settings, iteration.weights)
        for rover, champion in enumerate(log.champions[0]):
            fittest_weights = weights[fitness[:, rover] == fitness[:, rover].max(), rover]
            assert (fittest_weights == champion).all(1).any()

        training._test_loop.run()
        (champion_batch,) = play_policies(settings, test_worlds, log.champions[:1], 0, Purpose.TEST)
        champion_paths = champion_batch.get_paths()[0].astype(float)
        expected_score = reference.compute_score(settings, pois, champion_paths)
        assert log.score_sums[0, 0] == pytest.approx(expected_score, rel=1e-5)


def train_with_padding(settings, padding_value):
    """Return the state after five generations, with any `padding_value` in the unused lanes."""
    training = start_training(settings)
    iteration, log = training.iteration, training.log
    batch, credit = iteration.environment, iteration.credit
    for generation in range(5):
        iteration.play.run(generation)
        if padding_value is not None:
            for array in (
                *batch.scorer._arrays,
                *batch.episodes,
                iteration.weights,
                credit.inherited,
            ):
                array[-1, ..., settings.team_count % LANES :] = padding_value
        iteration.learn.run(generation)
        training._test_loop.run()
    return {
        "weights": unpack_teams(settings, iteration.weights),
        "fitness": unpack_teams(settings, credit.fitness),
        "inherited": unpack_teams(settings, credit.inherited),
        "losses": log.losses,
        "nonfinite_counts": log.nonfinite_counts,
        "champion_score": log.score_sums[0, 0],
        "critic_values": training.run.checkpoint.get("critic_values"),
    }


@pytest.mark.parametrize("reward", REWARDS)
def test_padding_lanes_do_not_affect_results(reward):
    settings = build_settings(reward, population=13)
    expected_state = train_with_padding(settings, None)
    for padding_value in np.nan, 1e30:
        state = train_with_padding(settings, padding_value)
        for name, expected in expected_state.items():
            np.testing.assert_array_equal(state[name], expected, err_msg=name)


def test_diverged_estimators_are_reported_and_scores_remain_valid(mal):
    command_line = "rovers train --reward approx --learning-rate 1000 --generations 20 --worlds 2"
    report = mal(command_line + " --json").json
    assert report["summary"][0]["nonfinite"] == sum(run["nonfinite"] for run in report["runs"]) > 0
    assert all(0 < run["fraction"] <= 1 for run in report["runs"])
    assert "were not finite" in mal(command_line).stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        dict(size=2, steps=3),
        dict(size=4, frame="heading", max_move=0.1, mutation="cauchy", mutation_scale=1000),
        dict(preset="coupled", size=8, resample_worlds=True, test_worlds=3, selection="tournament"),
    ],
)
def test_champion_scores_lie_between_zero_and_the_ceiling(options, unspecialised):
    rewards = list(REWARDS)
    if options.get("preset") == "coupled":
        rewards.remove("local")  # A single rover can't score a coupled POI.
    trace = mal_cli.train(reward=rewards, generations=60, worlds=4, **options)
    assert (trace["score"] >= 0).all()
    assert (trace["score"] <= trace["ceiling"][:, None]).all()


@pytest.mark.slow
def test_run_depends_on_its_seed_but_not_on_the_thread_count_or_other_runs():
    options = dict(generations=40, seed=3)
    combined_trace = mal_cli.train(reward=REWARDS, worlds=3, jobs=1, **options)
    assert_same_numbers(combined_trace, mal_cli.train(reward=REWARDS, worlds=3, jobs=5, **options))
    for reward_index, reward in enumerate(REWARDS):
        single_run_trace = mal_cli.train(reward=reward, first_world=2, worlds=1, **options)
        expected_arrays = combined_trace.get_run_arrays((reward_index, 2))
        for name, array in single_run_trace.get_run_arrays((0, 0)).items():
            np.testing.assert_array_equal(array, expected_arrays[name])
    default_seed_trace = mal_cli.train(reward=REWARDS, worlds=3, generations=40)
    assert not np.array_equal(combined_trace["score"], default_seed_trace["score"])


@pytest.mark.parametrize("reward", ["difference", "approx-std", "critic"])
def test_time_slicing_does_not_change_results(reward, monkeypatch):
    settings = RoverSettings.from_options(
        reward=reward, generations=45, resample_worlds=True, test_worlds=2, mutation_decay=0.5
    )
    engine = RoverEngine(settings)
    expected_state = engine.start_run(reward, 1)
    engine.advance_run(reward, 1, expected_state, Deadline())

    # With an expired deadline, a time slice ends when the log is full.
    monkeypatch.setattr("mal_cli.learning.training.MAX_LOG_LENGTH", 7)
    sliced_engine = RoverEngine(settings)
    sliced_state = sliced_engine.start_run(reward, 1)
    for slice_index in range(7):
        assert sliced_state["done"] == 7 * slice_index
        sliced_engine.advance_run(reward, 1, sliced_state, Deadline(-1))
    for name in [*engine.variables, "done"]:
        np.testing.assert_array_equal(sliced_state[name], expected_state[name])


@pytest.mark.slow
def test_scores_improve_and_d_and_the_critic_outperform_g_with_ten_rovers():
    trace = mal_cli.train(
        reward=["global", "difference", "critic"],
        preset="tuned",
        rovers=10,
        pois=10,
        size=25,
        generations=300,
        worlds=8,
    )
    assert (trace["score"][..., -1].mean(1) > 2 * trace["score"][..., 0].mean(1)).all()
    groups = mal_cli.compare(trace, baseline="global")["groups"]
    assert [group["verdict"] for group in groups] == ["baseline", "better", "better"]


def test_example_with_a_shaped_reward_learns_the_coupled_task(unspecialised):
    config_path = ROOT_DIRECTORY / "examples/coupled_tuned.toml"
    trace = mal_cli.train(config=config_path, generations=300, worlds=3)
    assert trace["fraction"][0, :, -1].mean() > 0.3


def test_fraction_is_null_when_the_ceiling_is_zero(mal):
    report = mal("rovers train --size 5000 --radius 0.5 --generations 2 --worlds 2 --json").json
    assert [(run["ceiling"], run["fraction"]) for run in report["runs"]] == [(0, None)] * 2
    assert mal("compare runs --json").json["groups"][0]["mean"] is None


def test_kernel_specialisation_does_not_change_results(request):
    options = dict(reward=["dpp", "approx-std-minibatch"], generations=30, worlds=1)
    specialised_trace = mal_cli.train(**options)
    request.getfixturevalue("unspecialised")
    assert_same_numbers(specialised_trace, mal_cli.train(**options))

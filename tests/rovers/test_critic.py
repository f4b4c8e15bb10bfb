"""The critic reward: agreement with the reference, the inputs that it reads, and learning."""

import numpy as np
import pytest
import reference
from rover_episodes import get_sensors, start_training

import mal_cli
from mal_cli.rovers.settings import RoverSettings
from mal_kernels.runtime.lanes import from_lanes

pytestmark = pytest.mark.usefixtures("unspecialised")


def build_settings(**options):
    return RoverSettings.from_options(reward="critic", population=9, steps=6, **options)


@pytest.mark.parametrize(
    "options",
    [
        dict(rovers=5),
        dict(critic_shares="model", over_time="best", max_move=0.5, critic_curiosity=3),
        dict(critic_shares="nothing", frame="heading", sectors=3, empty_sector=-1),
    ],
)
def test_critic_fitness_matches_the_reference(options):
    settings = build_settings(generations=20, preset="tuned", first_weights=0.5, **options)
    iteration = start_training(settings).iteration
    batch = iteration.environment
    reference_critic = reference.Critic(settings)
    for generation in range(6):
        iteration.play.run(generation)
        g = batch.scorer.get_step_scores().astype(float)
        if settings.over_time != "sum":  # The episode's score is paid at the last step.
            g[:, :-1] = 0
            g[:, -1] = batch.scorer.get_scores()
        next_sensors = get_sensors(batch)[:, :, 1:]
        expected = reference_critic(generation, next_sensors, batch.get_actions().astype(float), g)
        iteration.learn.run(generation)
        fitness = from_lanes(iteration.credit.fitness, settings.team_count)
        np.testing.assert_allclose(fitness, expected, atol=2e-3 * abs(expected).max())


def overwrite_privileged_state(batch):
    """Overwrite every array of `batch` that the critic of rover 0 must not read."""
    score_arrays = batch.scorer._arrays
    for array in (
        batch.episodes.path,
        batch.world.pois,
        batch.world.starts,
        score_arrays.nearest,
        score_arrays.poi_step_scores,
        score_arrays.poi_scores,
    ):
        array[:] = np.nan
    if batch.settings.critic_shares == "nothing":
        batch.episodes.sensors[:, :, 1:] = 0.5
        batch.episodes.actions[:, :, 1:] = 0.5


@pytest.mark.parametrize("critic_shares", ["predictions", "nothing"])
def test_critic_reads_only_sensors_actions_and_g(critic_shares):
    settings = build_settings(critic_shares=critic_shares)

    def compute_first_rover_fitness(overwrites_state):
        iteration = start_training(settings).iteration
        update_critic = iteration.learn._steps[0]  # Skip selection, so the runs keep equal weights.
        for generation in range(3):
            iteration.play.run(generation)
            if overwrites_state:
                overwrite_privileged_state(iteration.environment)
            update_critic(generation, 0)
        return from_lanes(iteration.credit.fitness, settings.team_count)[:, 0]

    np.testing.assert_array_equal(
        compute_first_rover_fitness(overwrites_state=False),
        compute_first_rover_fitness(overwrites_state=True),
    )


@pytest.mark.slow
def test_critic_outperforms_g_on_an_objective_that_the_sensors_do_not_measure():
    def score_eastward_displacement(episodes):
        return -abs(episodes.paths[:, :, 1:, 0] - episodes.paths[:, :, :1, 0] - 3).sum(1)

    trace = mal_cli.train(
        objective=score_eastward_displacement,
        reward=["global", "critic", "uncrowded"],
        preset="tuned",
        rovers=30,
        size=40,
        generations=100,
        worlds=4,
        critic_curiosity=0,  # Any improvement is then due to credit assignment, not exploration.
    )
    groups = mal_cli.compare(trace, baseline="global")["groups"]
    assert [group["verdict"] for group in groups] == ["baseline", "better", "worse"]

"""The evolution strategy's perturbations and updates, against their equations."""

import numpy as np
import pytest
from rover_episodes import start_training

from mal_cli.rovers.settings import RoverSettings
from mal_kernels.runtime.lanes import from_lanes, to_lanes

pytestmark = pytest.mark.usefixtures("unspecialised")

PAIR_COUNT = 9
TEAM_COUNT = 2 * PAIR_COUNT
NOISE_SCALE, LEARNING_RATE, DECAY = 0.15, 0.015, 0.8  # the defaults of the --es-* options
BETA1, BETA2 = 0.9, 0.99


@pytest.mark.parametrize("is_policy_shared", [False, True])
def test_mean_follows_adam_ascent_on_the_antithetic_gradient_estimate(is_policy_shared):
    settings = RoverSettings.from_options(
        reward="global",
        optimiser="es",
        shared_policy=is_policy_shared,
        population=PAIR_COUNT,
        steps=6,
        generations=10,
    )
    training = start_training(settings)
    iteration = training.iteration
    _, *update_steps = iteration.learn._steps  # The first would overwrite the test's fitness.
    expected_mean = training.run.checkpoint["mean"].copy()
    first_moment = second_moment = 0
    rng = np.random.default_rng(0)
    for generation in range(4):
        iteration.play.run(generation)
        decay_factor = 1 - DECAY * generation / settings.generations
        perturbations = from_lanes(iteration.weights, TEAM_COUNT) - expected_mean
        signs = perturbations / (NOISE_SCALE * decay_factor)
        np.testing.assert_allclose(abs(signs), 1, atol=1e-5)
        np.testing.assert_allclose(signs[:PAIR_COUNT], -signs[PAIR_COUNT:], atol=1e-5)
        assert abs(signs[:PAIR_COUNT].mean()) < 0.1
        assert len(np.unique(signs[:, 0].round(), axis=0)) == TEAM_COUNT

        fitness = rng.normal(size=(TEAM_COUNT, settings.rovers)).astype(np.float32)
        iteration.credit.fitness[:] = to_lanes(fitness)
        for step in update_steps:
            step(generation, 0)

        policy_fitness = fitness.sum(1, keepdims=True) if is_policy_shared else fitness
        gradient = (policy_fitness[..., None] * signs.round()).sum(0)
        first_moment = BETA1 * first_moment + (1 - BETA1) * gradient
        second_moment = BETA2 * second_moment + (1 - BETA2) * gradient**2
        corrected_first_moment = first_moment / (1 - BETA1 ** (generation + 1))
        corrected_second_moment = second_moment / (1 - BETA2 ** (generation + 1))
        direction = corrected_first_moment / np.sqrt(corrected_second_moment)
        expected_mean += LEARNING_RATE * decay_factor * direction
        np.testing.assert_allclose(training.log.champions[0], expected_mean, atol=1e-5)

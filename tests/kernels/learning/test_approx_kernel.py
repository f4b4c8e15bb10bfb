"""The approximations of D against a reference, with any actions and with early termination."""

import numpy as np
import pytest
from toy_environments import ToyBatch, ToyTask, make_run

from mal_cli.learning.rewards.approx import Approx, ApproxMinibatch, ApproxStd
from mal_cli.learning.rewards.base import Credit
from mal_cli.learning.spec import Continuous, Discrete, EnvironmentSpec
from mal_kernels.learning.trajectories import Trajectories
from mal_kernels.runtime.lanes import from_lanes, to_lanes
from mal_kernels.runtime.stages import Loop

TEAM_COUNT, AGENT_COUNT, STEP_COUNT, EPISODE_COUNT, HIDDEN_COUNT = 18, 2, 5, 4, 3
SPECS = {
    "two choices": EnvironmentSpec(AGENT_COUNT, STEP_COUNT, 1, Discrete(2)),
    "five choices, terminating": EnvironmentSpec(
        AGENT_COUNT, STEP_COUNT, 7, Discrete(5), can_terminate=True
    ),
    "one component, weighted": EnvironmentSpec(
        AGENT_COUNT, STEP_COUNT, 1, Continuous(1), step_weight=0.2
    ),
    "three components, terminating": EnvironmentSpec(
        AGENT_COUNT, STEP_COUNT, 2, Continuous(3), can_terminate=True
    ),
}
with_every_reward = pytest.mark.parametrize("reward_class", [Approx, ApproxStd, ApproxMinibatch])
with_every_default_input = pytest.mark.parametrize("default_input", ["zero", "start", "idle"])


class ReferenceEstimator:
    """One agent's estimator in float64. It is given only the steps before the episode's end."""

    def __init__(self, reward, weights, input_count):
        self.reward, self.episode_means = reward, []
        hidden_weights, output_weights = np.split(weights, [HIDDEN_COUNT * (input_count + 1)])
        self.hidden_weights = hidden_weights.reshape(HIDDEN_COUNT, -1).astype(float)
        self.output_weights = output_weights.astype(float)

    def compute_hidden(self, inputs):
        return np.tanh(self.hidden_weights @ [1, *inputs])

    def estimate_g(self, inputs):
        return self.output_weights @ [1, *self.compute_hidden(inputs)]

    def descend_gradient(self, samples, learning_rate):
        """Take one step on the mean loss of `samples`, and return their losses before it."""
        hidden_change, output_change, losses = 0, 0, []
        for *inputs, g in samples:
            hidden, error = self.compute_hidden(inputs), g - self.estimate_g(inputs)
            deltas = error * self.output_weights[1:] * (1 - hidden**2)
            hidden_change += np.outer(deltas, [1, *inputs])
            output_change += error * np.array([1, *hidden])
            losses.append(error**2 / 2)
        self.hidden_weights += learning_rate * hidden_change / len(samples)
        self.output_weights += learning_rate * output_change / len(samples)
        return losses

    def learn_episode(self, observations, encoded_actions, g):
        """Return Σ Ĝ(c) and the mean loss. The arguments' first axis is the step."""
        reward, samples = self.reward, np.column_stack([observations, encoded_actions, g])
        default_observations = {
            "zero": np.zeros_like(observations),
            "start": observations[[0] * len(g)],
            "idle": observations,
        }[reward.default_input]
        default_inputs = np.hstack([default_observations, np.zeros_like(encoded_actions)])
        baseline, losses = 0, []
        if reward.name == "approx":
            for sample, default_input in zip(samples, default_inputs):
                losses += self.descend_gradient([sample], reward.learning_rate)
                baseline += self.estimate_g(default_input)
            return baseline, np.mean(losses)

        history = self.episode_means or [np.zeros(samples.shape[1])]
        mean, deviation = np.mean(history, 0), np.std(history, 0)
        deviation[deviation < 1e-3] = 1
        for inputs in (default_inputs - mean[:-1]) / deviation[:-1]:
            baseline += self.estimate_g(inputs) * deviation[-1] + mean[-1]
        self.episode_means.append(samples.mean(0))
        divisors = np.where(samples.std(0) < 1e-4, np.inf, samples.std(0))
        samples = (samples - samples.mean(0)) / divisors
        if reward.name == "approx-std-minibatch":
            return baseline, np.mean(self.descend_gradient(samples, reward.minibatch_learning_rate))
        for sample in samples:
            losses += self.descend_gradient([sample], reward.learning_rate)
        return baseline, np.mean(losses)


def draw_episodes(spec, value_after_end):
    """Return `Trajectories` for each iteration, whose arrays are [team, ...] instead of lanes."""
    rng, episodes = np.random.default_rng(1), []
    shape = TEAM_COUNT, STEP_COUNT + 1, AGENT_COUNT
    for _ in range(EPISODE_COUNT):
        observations = rng.normal(0.3, 1, (*shape, spec.observation_size))
        if isinstance(spec.actions, Discrete):
            actions = rng.integers(spec.actions.count, size=(*shape, 1)).astype(float)
        else:
            actions = rng.uniform(-1, 1, (*shape, spec.actions.size))
        g, lengths = rng.normal(1, 1, (TEAM_COUNT, STEP_COUNT)), np.full(TEAM_COUNT, STEP_COUNT)
        if spec.can_terminate:
            lengths = rng.permutation(TEAM_COUNT) % STEP_COUNT + 1
        for team, length in enumerate(lengths):
            observations[team, length:] = actions[team, length:] = value_after_end
            g[team, length:] = 0
        arrays = observations, actions, g, spec.step_weight * g.sum(1), lengths
        episodes.append(Trajectories(*(np.float32(array).astype(float) for array in arrays)))
    return episodes


def run_kernel(reward, spec, episodes):
    """Return the initial estimators, and the fitness and losses [iteration, team, agent]."""
    batch = ToyBatch(ToyTask(spec), TEAM_COUNT)
    credit = Credit.allocate_for(batch)
    loop = Loop(*reward.bind_credit(make_run(TEAM_COUNT // 2), batch, credit))
    initial_estimators, fitness, losses = from_lanes(credit.inherited, TEAM_COUNT), [], []
    for iteration, episode in enumerate(episodes):
        for array, values in zip(batch.trajectories, episode):
            array[:] = to_lanes(values)
        loop.run(iteration)
        fitness.append(from_lanes(credit.fitness, TEAM_COUNT))
        losses.append(from_lanes(credit.losses, TEAM_COUNT))
    return initial_estimators, np.array(fitness), np.array(losses)


def assert_matches_reference(reward, spec):
    episodes = draw_episodes(spec, np.nan)
    initial_estimators, fitness, losses = run_kernel(reward, spec, episodes)
    expected_fitness, expected_losses = np.zeros((2, *fitness.shape))
    input_count = spec.observation_size + spec.actions.encoded_size
    for team, agent in np.ndindex(TEAM_COUNT, AGENT_COUNT):
        weights = initial_estimators[team, agent, : HIDDEN_COUNT * (input_count + 2) + 1]
        estimator = ReferenceEstimator(reward, weights, input_count)
        for iteration, episode in enumerate(episodes):
            steps = slice(int(episode.lengths[team]))
            actions = episode.actions[team, steps, agent]
            if isinstance(spec.actions, Discrete):
                actions = np.eye(spec.actions.count)[actions[:, 0].astype(int)]
            baseline, loss = estimator.learn_episode(
                episode.observations[team, steps, agent], actions, episode.step_scores[team, steps]
            )
            index = iteration, team, agent
            expected_fitness[index] = episode.scores[team] - spec.step_weight * baseline
            expected_losses[index] = loss
    assert np.isfinite(expected_fitness).all()
    np.testing.assert_allclose(fitness, expected_fitness, atol=5e-4)
    np.testing.assert_allclose(losses, expected_losses, atol=5e-5)


@with_every_reward
@with_every_default_input
@pytest.mark.parametrize("case", SPECS)
def test_fitness_and_loss_match_reference(unspecialised, reward_class, default_input, case):
    assert_matches_reference(reward_class(HIDDEN_COUNT, default_input), SPECS[case])


def test_specialised_discrete_terminating_kernel_matches_reference():
    reward = ApproxMinibatch(HIDDEN_COUNT, "idle")
    assert_matches_reference(reward, SPECS["five choices, terminating"])


@with_every_reward
@with_every_default_input
@pytest.mark.parametrize("case", [name for name in SPECS if SPECS[name].can_terminate])
def test_values_after_termination_have_no_effect(unspecialised, reward_class, default_input, case):
    reward, spec = reward_class(HIDDEN_COUNT, default_input), SPECS[case]
    _, *expected = run_kernel(reward, spec, draw_episodes(spec, 0))
    assert np.isfinite(expected).all()
    for value_after_end in np.nan, np.inf, 1:
        _, *actual = run_kernel(reward, spec, draw_episodes(spec, value_after_end))
        np.testing.assert_array_equal(actual, expected)

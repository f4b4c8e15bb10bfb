"""G, D, D++ and the local reward through `Counterfactuals`, and their payment at each step."""

import numpy as np
import pytest
from toy_environments import IDLE_CONTRIBUTION, ToyBatch, ToyTask, make_run

from mal_cli.learning.rewards.base import Credit
from mal_cli.learning.rewards.exact import Difference, Dpp, Global, Local
from mal_cli.learning.spec import Discrete, EnvironmentSpec
from mal_kernels.runtime.lanes import allocate_vectors, from_lanes, to_lanes
from mal_kernels.runtime.stages import Loop

TEAM_COUNT, STEP_COUNT = 22, 3
LENGTHS = np.arange(TEAM_COUNT) % STEP_COUNT + 1


def make_scored_batch(agent_count, step_weight=1.0):
    """Return a batch of episodes of `LENGTHS`, and their contributions, [team, step, agent]."""
    spec = EnvironmentSpec(
        agent_count, STEP_COUNT, 1, Discrete(2), can_terminate=True, step_weight=step_weight
    )
    contributions = np.random.default_rng(2).random((TEAM_COUNT, STEP_COUNT, agent_count))
    contributions[np.arange(STEP_COUNT) >= LENGTHS[:, None]] = 0
    # G is convex below the mean sum of the contributions, and concave above it.
    coefficients = 0.1, 1.0, -2 / (3 * agent_count)
    batch = ToyBatch(ToyTask(spec, coefficients), TEAM_COUNT)
    batch.contributions[:] = to_lanes(contributions)
    batch.trajectories.lengths[:] = to_lanes(LENGTHS)
    batch.scorer.compute_scores()
    return batch, contributions


def compute_reference_fitness(reward, task, contributions):
    """Return [team, agent], from the definition of `reward`."""
    agent_count = task.spec.agent_count

    def compute_score(contribution_sums):
        return task.spec.step_weight * task.compute_g(contribution_sums).sum()

    def compute_reward(agent_values, team_sums):
        score = compute_score(team_sums)
        if reward.name == "global":
            return score
        if reward.name == "local":
            return compute_score(agent_values)
        replacement = IDLE_CONTRIBUTION if reward.counterfactual == "stay" else 0
        difference = score - compute_score(team_sums - agent_values + replacement)
        gains = [
            (compute_score(team_sums + count * agent_values) - score) / count
            for count in range(1, agent_count)
        ]
        if reward.name == "dpp" and gains and gains[-1] > difference:
            return next(gain for gain in gains if gain > difference)
        return difference

    episodes = [episode[:length] for episode, length in zip(contributions, LENGTHS)]
    return np.array(
        [[compute_reward(values, episode.sum(1)) for values in episode.T] for episode in episodes]
    )


@pytest.mark.parametrize("agent_count", [1, 2, 5])
@pytest.mark.parametrize(
    "reward", [Global(), Local(), Difference(), Difference("stay"), Dpp(), Dpp("stay")], ids=repr
)
def test_fitness_matches_definition(reward, agent_count):
    batch, contributions = make_scored_batch(agent_count)
    credit = Credit.allocate_for(batch)
    Loop(*reward.bind_credit(make_run(), batch, credit)).run()
    expected = compute_reference_fitness(reward, batch.task, contributions)
    np.testing.assert_allclose(from_lanes(credit.fitness, TEAM_COUNT), expected, atol=1e-5)
    assert np.isnan(credit.losses).all()


@pytest.mark.parametrize("agent_count", [2, 5])
def test_episodes_cover_both_outcomes_of_the_dpp_search(agent_count):
    batch, contributions = make_scored_batch(agent_count)
    dpp = compute_reference_fitness(Dpp(), batch.task, contributions)
    differences = compute_reference_fitness(Difference(), batch.task, contributions)
    assert (dpp > differences + 0.01).any() and (dpp == differences).any()


def compute_step_credit(reward, batch, contributions):
    """Return the step credit, [team, step, agent], after checking that the fitness is filled."""
    credit = Credit.allocate_for(batch)
    step_credit = allocate_vectors(batch.block_count, STEP_COUNT, batch.spec.agent_count)
    step_credit[:] = np.nan
    Loop(*reward.bind_step_credit(make_run(), batch, credit, step_credit)).run()
    expected_fitness = compute_reference_fitness(reward, batch.task, contributions)
    np.testing.assert_allclose(from_lanes(credit.fitness, TEAM_COUNT), expected_fitness, atol=1e-5)
    return from_lanes(step_credit, TEAM_COUNT)


def test_global_reward_pays_g_at_each_step_if_the_score_is_its_sum():
    batch, contributions = make_scored_batch(5)
    expected = batch.task.compute_g(contributions.sum(2, keepdims=True)).repeat(5, 2)
    step_credit = compute_step_credit(Global(), batch, contributions)
    np.testing.assert_allclose(step_credit, expected, atol=1e-5)


@pytest.mark.parametrize("reward, step_weight", [(Global(), 0.25), (Dpp(), 1.0)], ids=repr)
def test_other_credit_is_paid_at_the_last_step_of_each_episode(reward, step_weight):
    batch, contributions = make_scored_batch(5, step_weight)
    expected = np.zeros_like(contributions)
    fitness = compute_reference_fitness(reward, batch.task, contributions)
    expected[np.arange(TEAM_COUNT), LENGTHS - 1] = fitness
    step_credit = compute_step_credit(reward, batch, contributions)
    np.testing.assert_allclose(step_credit, expected, atol=1e-5)

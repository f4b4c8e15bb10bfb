"""Episodes and complete runs of the learning core, on a toy environment."""

import numpy as np
import pytest
from toy_environments import (
    ToyBatch,
    ToyFactory,
    ToyTask,
    compile_numpy_policy,
    make_blank_checkpoint,
    make_run,
    train,
    train_slice,
)

from mal_cli.engine import Deadline
from mal_cli.learning.allocation import CountingAllocator
from mal_cli.learning.optimisers.coevolution import Coevolution
from mal_cli.learning.optimisers.evolution_strategy import EvolutionStrategy
from mal_cli.learning.policies.network import NetworkPolicy
from mal_cli.learning.problem import LearningProblem
from mal_cli.learning.rewards.approx import ApproxStd
from mal_cli.learning.rewards.exact import Difference, Global
from mal_cli.learning.seeds import Purpose
from mal_cli.learning.spec import Continuous, Discrete, EnvironmentSpec
from mal_cli.learning.training import Training
from mal_kernels.runtime.lanes import from_lanes, to_lanes

pytestmark = pytest.mark.usefixtures("unspecialised")

DISCRETE = ToyTask(EnvironmentSpec(3, 9, 1, Discrete(2)))
CONTINUOUS = ToyTask(EnvironmentSpec(3, 9, 1, Continuous(3)))
TERMINATING = ToyTask(EnvironmentSpec(3, 5, 7, Continuous(1), can_terminate=True))
TERMINATING_DISCRETE = ToyTask(EnvironmentSpec(3, 5, 7, Discrete(2), can_terminate=True))
POLICY = NetworkPolicy(hidden=3, memory=True)
# With smaller perturbations, a discrete policy can remain on the plateau of a constant action.
COEVOLUTION = Coevolution(
    first_weights=0.3,
    selection="truncation",
    mutation="gaussian",
    mutation_rate=0.2,
    mutation_scale=0.3,
    mutation_decay=0.8,
)
STRATEGY = EvolutionStrategy(first_weights=0.3, es_noise=0.5, es_rate=0.03)

with_both_trainers = pytest.mark.parametrize(
    "trainer", [COEVOLUTION, STRATEGY], ids=lambda trainer: trainer.name
)
with_shared_and_separate_policies = pytest.mark.parametrize(
    "is_shared", [False, True], ids=["separate", "shared"]
)
with_three_reward_types = pytest.mark.parametrize(
    "reward", [Global(), Difference(), ApproxStd(3)], ids=lambda reward: reward.name
)


def make_problem(task, reward, is_shared=False, **factory_options):
    return LearningProblem(ToyFactory(task, **factory_options), POLICY, reward, is_shared)


def play_reference_episode(task, team_weights, episode):
    """Return G at each step until the end of `episode`, for `team_weights`, [agent, weight]."""
    spec, compute_action = task.spec, compile_numpy_policy(POLICY, task.spec)
    previous_actions, g = np.zeros((spec.agent_count, spec.actions.encoded_size)), []
    for _, cues, targets in zip(range(spec.step_count), *episode):
        actions = np.array(list(map(compute_action, team_weights, cues, previous_actions)))
        if task.is_discrete:
            previous_actions, contributions = np.eye(2)[actions], actions == targets[:, 0]
        else:
            previous_actions = actions
            contributions = (1 - ((actions - targets) ** 2).mean(1)).clip(0)
        g.append(task.compute_g(contributions.sum()))
        if spec.can_terminate and contributions[0] < 0.5:
            break
    return g


def play_test_episodes(task, team_weights):
    episodes = [task.draw_episode(Purpose.TEST, index) for index in range(ToyFactory.test_count)]
    return [play_reference_episode(task, team_weights, episode) for episode in episodes]


def train_in_slices(problem, trainer, iteration_count):
    """Return the checkpoint after each slice of a run whose deadline has always expired."""
    checkpoint, checkpoints = make_blank_checkpoint(problem, iteration_count), []
    while checkpoint["done"] < iteration_count:
        checkpoint = train_slice(problem, trainer, checkpoint, Deadline(-1))
        checkpoints.append(checkpoint)
    return checkpoints


def assert_same_checkpoints(actual, expected):
    assert actual.keys() == expected.keys()
    for name in expected:
        np.testing.assert_array_equal(actual[name], expected[name], err_msg=name)


@pytest.mark.parametrize("records_history", [False, True])
@pytest.mark.parametrize("task", [TERMINATING, TERMINATING_DISCRETE])
def test_rollout_matches_reference(task, records_history):
    team_count, episode = 19, task.draw_episode(Purpose.TRAINING, 0)
    batch = ToyBatch(task, team_count, records_history=records_history)
    batch.table.cues[0], batch.table.targets[0] = episode
    shape = team_count, task.spec.agent_count, POLICY.count_weights(task.spec)
    weights = np.random.default_rng(4).normal(0, 0.5, shape)
    batch.bind_rollout(POLICY.bind_act(batch, to_lanes(weights)))()
    batch.scorer.compute_scores()
    lengths = from_lanes(batch.trajectories.lengths, team_count)
    assert len(set(lengths)) > 2
    for team, g in enumerate(batch.scorer.get_step_scores()):
        expected = play_reference_episode(task, weights[team], episode)
        assert lengths[team] == len(expected)
        np.testing.assert_allclose(g, np.pad(expected, (0, len(g) - len(expected))), atol=1e-4)


@pytest.mark.parametrize("observes_last_state", [False, True])
def test_last_state_is_observed_only_on_request(observes_last_state):
    batch = ToyBatch(DISCRETE, 19)
    batch.table.cues[:] = 1
    weights = to_lanes(np.zeros((19, 1, POLICY.count_weights(DISCRETE.spec))))
    batch.bind_rollout(POLICY.bind_act(batch, weights), observes_last_state)()
    assert (batch.trajectories.observations[:, -1] == observes_last_state).all()


@with_both_trainers
@with_shared_and_separate_policies
@pytest.mark.parametrize("task", [DISCRETE, CONTINUOUS], ids=["discrete", "continuous"])
def test_trainer_learns_the_target_actions(task, trainer, is_shared):
    results = train(make_problem(task, Global(), is_shared), trainer, 300)
    max_score = task.spec.agent_count * task.spec.step_count
    assert results["score"][0] < 0.87 * max_score
    assert results["score"][-20:].mean() > 0.95 * max_score
    assert (results["champion"] == results["champion"][0]).all() == is_shared
    assert results["nonfinite"] == 0 and np.isnan(results["loss"]).all()


@with_both_trainers
@with_shared_and_separate_policies
def test_logged_score_and_last_g_match_replays_of_terminating_episodes(trainer, is_shared):
    problem = make_problem(TERMINATING, Difference(), is_shared)
    results, lengths = train(problem, trainer, 19), set()
    for iteration, checkpoint in enumerate(train_in_slices(problem, trainer, 19)):
        episodes = play_test_episodes(TERMINATING, checkpoint["champion"])
        lengths.update(map(len, episodes))
        expected = np.mean([(sum(g), g[-1]) for g in episodes], 0)
        actual = results["score"][iteration], results["last_g"][iteration]
        np.testing.assert_allclose(actual, expected, atol=1e-4)
    assert min(lengths) < TERMINATING.spec.step_count == max(lengths)
    best_episodes = play_test_episodes(TERMINATING, results["best_champion"])
    assert results["best_score"] == results["score"].max()
    assert results["best_score"] == pytest.approx(np.mean(list(map(sum, best_episodes))), abs=1e-4)


def test_nan_test_score_does_not_hide_the_best_champion(monkeypatch):
    problem = make_problem(CONTINUOUS, Global())
    expected = train(problem, STRATEGY, 19)
    store_results = Training._store_results

    def store_with_nan_first_score(training, first, count):
        training.log.score_sums[0, 0] = np.nan
        store_results(training, first, count)

    monkeypatch.setattr(Training, "_store_results", store_with_nan_first_score)
    results = train(problem, STRATEGY, 19)
    assert np.isnan(results["score"][0]) and results["best_score"] == expected["best_score"]
    np.testing.assert_array_equal(results["best_champion"], expected["best_champion"])


@with_both_trainers
@with_shared_and_separate_policies
@with_three_reward_types
def test_run_in_slices_equals_uninterrupted_run(trainer, is_shared, reward):
    expected = train(make_problem(TERMINATING_DISCRETE, reward, is_shared), trainer, 19)
    assert expected["nonfinite"] == 0
    assert np.isfinite(expected["loss"]).all() == isinstance(reward, ApproxStd)
    # With this estimate, a compiled loop checks the deadline every few iterations.
    problem = make_problem(TERMINATING_DISCRETE, reward, is_shared, step_nanoseconds=7e4)
    checkpoints = train_in_slices(problem, trainer, 19)
    assert len(checkpoints) > 3
    assert_same_checkpoints(checkpoints[-1], expected)


@with_three_reward_types
def test_threads_do_not_change_results(reward, monkeypatch):
    problem, selections = make_problem(TERMINATING, reward, step_nanoseconds=1e4), []
    select_blocks = ToyBatch.select_blocks

    def record_selection(batch, blocks):
        selections.append(blocks)
        return select_blocks(batch, blocks)

    monkeypatch.setattr(ToyBatch, "select_blocks", record_selection)
    expected = train(problem, COEVOLUTION, 9, population_size=19)
    actual = train(problem, COEVOLUTION, 9, population_size=19, thread_count=2)
    assert len(selections) == 2
    assert_same_checkpoints(actual, expected)


@with_both_trainers
@with_shared_and_separate_policies
def test_counting_allocator_builds_a_checkpoint_of_the_actual_shapes(trainer, is_shared):
    problem = make_problem(TERMINATING_DISCRETE, ApproxStd(3), is_shared)
    run = make_run(checkpoint=make_blank_checkpoint(problem, 1), allocator=CountingAllocator())
    Training(run, problem, trainer).close()
    expected_shapes = {name: array.shape for name, array in train(problem, trainer, 1).items()}
    assert {name: array.shape for name, array in run.checkpoint.items()} == expected_shapes

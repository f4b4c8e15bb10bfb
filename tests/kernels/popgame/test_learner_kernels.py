"""The SIMD learners, compared with scalar references, the benchmarks and the documented results."""

from contextlib import ExitStack

import numpy as np
import pytest
from helpers import ROOT_DIRECTORY
from reference_learners import REFERENCE_LEARNERS

import mal_cli
from mal_cli.engine import Deadline
from mal_cli.popgame.engine import GameEngine
from mal_cli.popgame.learners import LEARNERS
from mal_cli.popgame.learners.learner import AgentGroup
from mal_cli.popgame.settings import GameSettings
from mal_kernels.popgame.game import ChoiceCounts, Feedback
from mal_kernels.runtime.sampling import create_streams
from mal_kernels.runtime.stages import Loop

VALUE_PARAMETERS = dict(initial_value=0.5, alpha=0.3, alpha_decay=0.995)
PARAMETERS = {
    "boltzmann": dict(VALUE_PARAMETERS, temperature=0.1),
    "vdbe": dict(VALUE_PARAMETERS, vdbe_sigma=0.03),
    "clean": dict(VALUE_PARAMETERS, private_epsilon=0.7, switch_chance=0.05),
    "trial": dict(trial_evidence=5.0, trial_floor=0.002),
}


def assert_counts_match_reference(learner_name, agent_count, choice_count, noise_std, parameters):
    """Give a learner's stage and its reference the same rewards, and compare all their counts."""
    learner = LEARNERS.get_method_class(learner_name)(**parameters)
    (rng,) = create_streams(np.random.SeedSequence(1))
    reference = REFERENCE_LEARNERS[learner_name](
        rng.copy(), agent_count, choice_count, noise_std, **parameters
    )
    rewards, joining_rewards = np.zeros((2, choice_count))
    feedback = Feedback(rewards, joining_rewards, noise_std)
    played_counts, greedy_counts = np.zeros((2, choice_count), np.int64)
    counts = ChoiceCounts(played_counts, greedy_counts)
    state = learner.create_state(agent_count, choice_count)
    group = AgentGroup(
        None,
        learner_name,
        agent_count,
        choice_count,
        0,
        state,
        rng,
        feedback,
        counts,
        None,
        ExitStack(),
    )
    loop, reward_rng = Loop(learner.bind_stage(group)), np.random.default_rng(2)
    loop.run(-1)
    for step in range(1500 if learner_name == "trial" and agent_count < 100 else 300):
        assert [played_counts.tolist(), greedy_counts.tolist()] == reference.count_choices(), step
        mean_rewards = 0.3 * np.sin(step / 60 + 2 * np.arange(choice_count))
        rewards[:] = mean_rewards + 0.03 * reward_rng.standard_t(3, choice_count)
        joining_rewards[:] = mean_rewards + 0.1 * reward_rng.normal(size=choice_count)
        loop.run(step)
        reference.step(step, rewards, joining_rewards)
    if learner_name == "trial":  # both outcomes of a trial must be covered
        assert min(reference.success_count, reference.failure_count) > 50


@pytest.mark.parametrize(
    "learner_name, agent_count, choice_count, noise_std",
    [
        *((name, *game) for name in REFERENCE_LEARNERS for game in [(21, 3, 0.0), (19, 5, 0.02)]),
        ("trial", 563, 3, 0.0),  # two chunks of blocks
        ("trial", 19, 5, 0.0),  # batched trials without a static choice count
    ],
)
def test_counts_match_the_reference_in_every_step(
    learner_name, agent_count, choice_count, noise_std
):
    parameters = PARAMETERS[learner_name]
    assert_counts_match_reference(learner_name, agent_count, choice_count, noise_std, parameters)


def test_a_tie_below_the_maximum_value_consumes_no_random_numbers():
    parameters = PARAMETERS["vdbe"] | dict(initial_value=-5.0, vdbe_sigma=30.0)
    assert_counts_match_reference("vdbe", 21, 3, 0.0, parameters)


@pytest.mark.slow
@pytest.mark.parametrize("learner_name", REFERENCE_LEARNERS)
def test_mean_errors_match_the_benchmark_implementations(learner_name, monkeypatch):
    monkeypatch.syspath_prepend(ROOT_DIRECTORY / "benchmarks")
    import game_learners
    import game_trial

    if learner_name == "trial":
        update_rule, parameters = game_trial.step_trial, game_trial.TRIAL_CONSTANTS
    else:
        update_rule, parameters = game_learners.LEARNERS[learner_name]
    agent_count, noise_std = 30, 0.01
    trace = mal_cli.play(
        learner=learner_name,
        agents=agent_count,
        steps=1500,
        runs=150,
        noise=noise_std,
        record_every=1,
    )
    expected_errors = []
    for seed, capacities in enumerate(trace["capacity"]):
        counts = game_learners.simulate_game(
            update_rule, parameters, capacities, agent_count, noise_std, seed, 10.0
        )
        expected_errors.append(game_learners.compute_errors(counts, capacities, agent_count))
    differences = np.array([trace["played_error"][0], trace["greedy_error"][0]]).T - expected_errors
    assert np.all(abs(differences.mean(0)) < 4 * differences.std(0) / len(differences) ** 0.5)


class StepLimitDeadline(Deadline):
    """A deadline that expires after 37 steps."""

    def split_iterations(self, state, total, per_call):
        yield int(state["done"]), min(int(state["done"]) + 37, total)


def copy_unaligned(array):
    """Return a copy of `array` that is not aligned for SIMD, like an array from a checkpoint."""
    copy = np.zeros(array.nbytes + 8, np.uint8)[8:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@pytest.mark.parametrize(
    "learner_name, noise_std", [*((name, 0.01) for name in REFERENCE_LEARNERS), ("trial", 0)]
)
def test_resuming_from_unaligned_state_matches_an_uninterrupted_run(learner_name, noise_std):
    options = {} if learner_name == "trial" else dict(alpha_decay=0.99)
    settings = GameSettings.from_options(
        learner=learner_name, steps=300, noise=noise_std, **options
    )
    engine, (method,) = GameEngine(settings), settings.methods
    expected_state, resumed_state = engine.start_run(method, 0), engine.start_run(method, 0)
    engine.advance_run(method, 0, expected_state, Deadline())
    while resumed_state["done"] < 300:
        resumed_state = {key: copy_unaligned(array) for key, array in resumed_state.items()}
        engine.advance_run(method, 0, resumed_state, StepLimitDeadline())
    np.testing.assert_equal(resumed_state, expected_state)


@pytest.mark.parametrize("learner_name", REFERENCE_LEARNERS)
@pytest.mark.parametrize("agent_count", [1, 8])
def test_a_single_block_conserves_the_agent_count(learner_name, agent_count):
    trace = mal_cli.play(learner=learner_name, agents=agent_count, steps=500, runs=2)
    for counts in trace["played_count"], trace["greedy_count"]:
        assert counts.min() >= 0
        assert np.all(counts.sum(-1) == agent_count)


def test_trial_has_under_a_third_of_the_error_of_tuned_epsilon_greedy():
    options = dict(agents=1000, runs=8)
    baseline_error = mal_cli.play(epsilon=0.001, alpha=0.007, **options)["played_error"].mean()
    assert mal_cli.play(learner="trial", **options)["played_error"].mean() < baseline_error / 3


def test_trial_is_invariant_to_the_payoff_offset():
    expected = mal_cli.play(learner="trial", offset=10, runs=4)["played_error"]
    actual = mal_cli.play(learner="trial", offset=-1000, runs=4)["played_error"]
    assert actual == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("learner_name, reward", [("trial", "global"), ("clean", "difference")])
def test_efficiency_in_the_bar_problem_exceeds_99_percent(learner_name, reward):
    trace = mal_cli.play(preset="bar", learner=learner_name, reward=reward, runs=16)
    assert trace["efficiency"].mean() > 0.99

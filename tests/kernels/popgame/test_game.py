"""The ε-greedy game kernel, compared with NumPy reference implementations."""

import numpy as np
import pytest
import reference_popgame
from helpers import assert_same_numbers
from reference_learners import make_bit_generator

import mal_cli
from mal_cli.engine import Deadline
from mal_cli.popgame.engine import GameEngine
from mal_cli.popgame.settings import GameSettings
from mal_kernels.popgame.learners import greedy_buckets as bucket_kernels

VARIANTS = [
    dict(),
    dict(noise=0.05),
    dict(capacities=[30, 5, 20, 1.2, 10], drift=[0, 0.2, 0, 0.3, 0]),
    dict(payoff="share"),
    dict(payoff="sqrt-share", noise=0.02, alpha=1),
]


class SingleStepDeadline(Deadline):
    """An expired deadline that allows one step, and snapshots the kernel's state before it."""

    def __init__(self, engine: GameEngine):
        super().__init__(-1)
        self.engine = engine

    def split_iterations(self, state, total, per_call):
        bucket_agents = self.engine._workspace.learner_workspace.buckets.agent_indices
        self.agent_order = np.concatenate(
            [agents[:size] for agents, size in zip(bucket_agents, state["count"], strict=True)]
        )
        self.gaps = state["waiting"].copy()
        self.rng = np.random.Generator(make_bit_generator(state["rng"]))
        return super().split_iterations(state, total, 1)


def replay_exploration(rng, greedy_choices, choice_count, epsilon, gaps):
    """Return each agent's played choice, drawing from `rng` in the same order as the kernel.

    `gaps` are the two gaps that the kernel carried over from the previous step, or None in step 0.
    """

    def sample_gap():
        return int(rng.standard_exponential() / -np.log1p(-epsilon * (1 - 1 / choice_count)))

    played_choices = greedy_choices.copy()
    agent, next_gap = (sample_gap(), sample_gap()) if gaps is None else gaps
    while agent < len(greedy_choices):
        other_choices = np.delete(np.arange(choice_count), greedy_choices[agent])
        played_choices[agent] = other_choices[int(rng.random() * (choice_count - 1))]
        agent, next_gap = agent + 1 + next_gap, sample_gap()
    return played_choices


@pytest.mark.parametrize("agent_count", [37, 500])
@pytest.mark.parametrize("variant", VARIANTS)
def test_every_step_matches_numpy_given_the_same_random_stream(variant, agent_count):
    step_count, epsilon = 300, 0.1
    settings = GameSettings.from_options(
        agents=agent_count, steps=step_count, burn_in=0, epsilon=epsilon, **variant
    )
    engine = GameEngine(settings)
    state = engine.start_run(epsilon, 0)
    # Distinct initial values avoid ties, which would consume random numbers.
    state["values"] += np.random.default_rng(0).uniform(-1, 0, state["values"].shape)
    values, choice_count = state["values"].copy(), settings.choice_count
    agents, expected_metrics = np.arange(agent_count), []

    for step in range(step_count):
        capacities, snapshot = state["capacity_now"].copy(), SingleStepDeadline(engine)
        engine.advance_run(epsilon, 0, state, snapshot)

        greedy_choices, gaps = values.argmax(1), snapshot.gaps if step else None
        played_choices = replay_exploration(
            snapshot.rng, greedy_choices, choice_count, epsilon, gaps
        )
        noise = np.zeros(agent_count)
        if settings.noise:
            is_exploring = played_choices != greedy_choices
            noise[snapshot.agent_order] = snapshot.rng.standard_normal(agent_count)
            noise[is_exploring] = snapshot.rng.standard_normal(is_exploring.sum())

        greedy_counts = np.bincount(greedy_choices, minlength=choice_count)
        played_counts = np.bincount(played_choices, minlength=choice_count)
        agent_payoffs = reference_popgame.compute_payoff(
            settings, played_counts[played_choices], capacities[played_choices]
        )
        rewards = agent_payoffs + settings.noise * noise
        prediction_errors = rewards - values[agents, played_choices]
        values[agents, played_choices] += settings.alpha * prediction_errors
        equilibrium = agent_count * capacities / capacities.sum()

        np.testing.assert_array_equal(state["values"], values)
        np.testing.assert_array_equal(state["greedy_count"][step], greedy_counts)
        np.testing.assert_array_equal(state["played_count"][step], played_counts)
        np.testing.assert_allclose(state["equilibrium"][step], equilibrium)
        deviations = [
            greedy_counts - equilibrium,
            played_counts - equilibrium,
            played_counts - greedy_counts,
        ]
        expected_metrics.append([*np.square(deviations).sum(1), agent_payoffs.mean()])

    metric_names = "greedy_error", "played_error", "exploration_error", "mean_reward"
    np.testing.assert_allclose([state[name] for name in metric_names], np.mean(expected_metrics, 0))


@pytest.mark.slow
@pytest.mark.parametrize("epsilon", [0.003, 0.3])
@pytest.mark.parametrize("variant", VARIANTS)
def test_error_distribution_matches_the_reference_with_tied_initial_values(variant, epsilon):
    trace = mal_cli.play(
        agents=30, steps=200, epsilon=epsilon, runs=1000, record_every=200, **variant
    )
    rng = np.random.default_rng(1)
    reference_errors = reference_popgame.simulate_errors(trace.settings, epsilon, 500, rng)
    errors = np.stack(
        [trace[f"{name}_error"][0] for name in ("greedy", "played", "exploration")], 1
    )
    for power in 1, 2:  # the first two moments of log(1 + error)
        actual, expected = np.log1p(errors) ** power, np.log1p(reference_errors) ** power
        standard_error = np.sqrt(actual.var(0) / len(actual) + expected.var(0) / len(expected))
        assert (abs(actual.mean(0) - expected.mean(0)) < 4 * standard_error).all()


@pytest.mark.slow
def test_greedy_errors_match_the_recorded_results_of_512_reference_runs():
    expected_by_epsilon = {  # (mean, standard error)
        0: (353, 14),
        0.001: (26.1, 1),
        0.003: (3.62, 0.09),
        0.01: (2.88, 0.03),
        0.03: (10.64, 0.03),
        0.1: (62.98, 0.04),
        0.3: (433.5, 0.6),
    }
    trace = mal_cli.play(epsilon=list(expected_by_epsilon), runs=512, record_every=10_000)
    for errors, expected in zip(trace["greedy_error"], expected_by_epsilon.values(), strict=True):
        mean, standard_error = expected
        assert abs(errors.mean() - mean) < 4 * np.hypot(standard_error, errors.std() / 512**0.5)


def test_pessimistic_initial_values_give_a_large_greedy_error():
    trace = mal_cli.play(initial_value=0, runs=64)
    assert trace["greedy_error"].mean() == pytest.approx(254, rel=0.25)


def test_capacities_depend_only_on_the_seed_the_run_and_the_capacity_settings():
    options = dict(steps=2000, record_every=1, runs=3, capacities=[50, 2], drift=[0, 0.5])
    trace = mal_cli.play(**options)
    other_trace = mal_cli.play(epsilon=0.5, alpha=1, agents=7, noise=1, **options)
    np.testing.assert_array_equal(trace["capacity"], other_trace["capacity"])
    constant_capacity, drifting_capacity = trace["capacity"].T
    increments = np.diff(drifting_capacity, axis=0)
    assert (constant_capacity == 50).all()
    assert 1 < drifting_capacity.min() < 1.1
    assert 0.49 < abs(increments).max() <= 0.5
    assert increments.var() == pytest.approx(0.25 / 3, rel=0.1)


def test_results_are_independent_of_record_interval_job_count_and_other_epsilons():
    options = dict(steps=1000, runs=4, noise=0.1)
    serial = mal_cli.play(epsilon=[0.3, 0.01], record_every=1, jobs=1, **options)
    parallel = mal_cli.play(epsilon=[0.3, 0.01], record_every=1, jobs=3, **options)
    assert_same_numbers(serial, parallel)
    subsampled = mal_cli.play(epsilon=0.01, record_every=7, **options)
    np.testing.assert_array_equal(subsampled["greedy_error"], serial["greedy_error"][1:])
    np.testing.assert_array_equal(subsampled["played_count"], serial["played_count"][1:, :, ::7])


@pytest.mark.parametrize(
    "options",
    [
        "--steps 200 --epsilon 0",
        "--steps 200 --epsilon 1",
        "--steps 200 --alpha 1",
        "--steps 200 --alpha 0",
        "--steps 200 --agents 1",
        "--steps 1",
        "--steps 200 --agents 2 --payoff share --capacities 9,0.001,3",
    ],
)
def test_edge_cases_conserve_the_agent_count_and_give_non_negative_errors(options, mal):
    report = mal(f"popgame --runs 2 --json {options}").json
    trace = mal_cli.load(report["trace"])
    assert all(run["greedy_error"] >= 0 and run["played_error"] >= 0 for run in report["runs"])
    for name in "greedy_count", "played_count":
        assert (trace[name].sum(-1) == trace.settings.agents).all()
        assert trace[name].min() >= 0


def test_trace_size_does_not_grow_with_the_step_count():
    assert mal_cli.play(steps=10**6, runs=1)["greedy_count"].shape == (1, 1, 500, 3)


@pytest.mark.parametrize("variant", [{}, dict(epsilon_decay=0.99, noise=0.05)])
def test_prefetching_does_not_change_the_results(variant, monkeypatch):
    options = dict(agents=700, steps=200, runs=2, epsilon=[0.002, 0.3], jobs=1, **variant)
    expected = mal_cli.play(**options)
    monkeypatch.setattr(bucket_kernels, "PREFETCH_MIN_AGENT_COUNT", options["agents"])
    assert_same_numbers(mal_cli.play(**options), expected)

"""Extensions of the paper's game: rewards, the bar problem, groups, decay and user learners."""

import itertools

import numpy as np
import pytest
from helpers import DATA_DIRECTORY, ROOT_DIRECTORY

import mal_cli
from mal_cli.engine import Deadline
from mal_cli.errors import InputError
from mal_cli.popgame.engine import GameEngine
from mal_cli.popgame.kernel_inputs import evaluate_payoffs
from mal_cli.popgame.layout import COUNT_EXTREMA_NAMES, RESULT_NAMES
from mal_cli.popgame.settings import GameSettings

EXAMPLE_LEARNER = f"{ROOT_DIRECTORY}/examples/game_learner.py:regret"
LEGACY_TRACE_PATH = DATA_DIRECTORY / "format-1/popgame.h5"
# A choice's contribution to G, for d players and capacity c.
UTILITY_FUNCTIONS = {
    "linear": lambda d, c: d * (10 - d / c),
    "share": lambda d, c: c * (d > 0),
    "sqrt-share": lambda d, c: np.sqrt(c * d),
    "bar": lambda d, c: d * np.exp(-d / c),
}


def test_bar_payoff_matches_its_formula():
    player_counts = np.geomspace(1, 3000, 200)
    actual = evaluate_payoffs(GameSettings.from_options(payoff="bar"), player_counts, 6)
    np.testing.assert_allclose(actual, player_counts * np.exp(-player_counts / 6), 1e-11)


@pytest.mark.parametrize(
    "payoff_name, agent_count",
    [*((name, 30) for name in UTILITY_FUNCTIONS), ("bar", 7), ("bar", 14)],
)
def test_efficiency_is_g_divided_by_the_brute_force_maximum(payoff_name, agent_count):
    options = dict(capacities=[6, 2, 3.5], drift=[0.3, 0.2, 0.05], steps=300, runs=1, epsilon=0.3)
    trace = mal_cli.play(**options, agents=agent_count, payoff=payoff_name)
    pairs = itertools.product(range(agent_count + 1), repeat=2)
    allocations = np.array([(a, b, agent_count - a - b) for a, b in pairs if a + b <= agent_count])
    capacities = trace["capacity"][0]
    utility_function = UTILITY_FUNCTIONS[payoff_name]
    max_g = utility_function(allocations[:, None], capacities).sum(-1).max(0)
    expected = utility_function(trace["played_count"][0, 0], capacities).sum(-1) / max_g
    np.testing.assert_allclose(trace["interval_efficiency"][0, 0], expected, 1e-10)
    assert trace["efficiency"][0, 0] == pytest.approx(expected[150:].mean(), 1e-10)


def test_downsampled_trace_stores_interval_means_and_extrema():
    full = mal_cli.play(steps=400, runs=1, record_every=1)
    downsampled = mal_cli.play(steps=400, runs=1, record_every=37)
    interval_starts = np.arange(0, 400, 37)
    errors = ((full["played_count"] - full["equilibrium"]) ** 2).sum(-1)
    expected_means = np.add.reduceat(errors, interval_starts, 2) / np.diff([*interval_starts, 400])
    np.testing.assert_allclose(downsampled["interval_played_error"], expected_means)
    for name in COUNT_EXTREMA_NAMES:
        prefix, counts_name = name.split("_", 1)
        ufunc = np.minimum if prefix == "least" else np.maximum
        expected = ufunc.reduceat(full[counts_name], interval_starts, 2)
        assert np.array_equal(downsampled[name], expected)


def test_single_group_of_all_agents_matches_the_paper_kernel():
    options = dict(steps=300, runs=2, noise=0.02)
    ungrouped = mal_cli.play(**options, epsilon=0.1)
    grouped = mal_cli.play(**options, groups="100:0.1")
    for name in "greedy_count", "played_count", *RESULT_NAMES:
        assert np.array_equal(ungrouped[name], grouped[name])
    np.testing.assert_allclose(grouped["group_payoff"][..., 0], ungrouped["mean_reward"])


def test_groups_have_separate_learners_and_payoffs():
    trace = mal_cli.play(steps=60, runs=2, groups=[(10, lambda agents: np.full(agents.count, 2))])
    group_payoffs = trace["group_payoff"]
    np.testing.assert_allclose(group_payoffs @ [0.9, 0.1], trace["mean_reward"])
    np.testing.assert_allclose(trace["interval_group_payoff"][:, :, 30:].mean(2), group_payoffs)
    last_choice_payoffs = 10 - trace["played_count"][..., 2] / trace["capacity"][..., 2]
    np.testing.assert_allclose(trace["interval_group_payoff"][..., 1], last_choice_payoffs)


def test_epsilon_decays_geometrically():
    options = dict(agents=3000, capacities=[1, 1], drift=0, steps=20, runs=40, alpha=0)
    trace = mal_cli.play(**options, epsilon=0.4, epsilon_decay=0.8, initial_value=0)
    # Without learning, the net flow of explorers between the two choices has variance Nε/2.
    measured_variances = trace["interval_exploration_error"][0].mean(0) / 2
    expected_variances = 3000 * 0.2 * 0.8 ** np.arange(20)
    assert (measured_variances / expected_variances).mean() == pytest.approx(1, abs=0.25)


def test_alpha_decays_geometrically():
    options = dict(agents=1, capacities=[1, 1], drift=0, steps=5, epsilon=0, initial_value=0)
    engine = GameEngine(GameSettings.from_options(**options, alpha=0.5, alpha_decay=0.5))
    state = engine.start_run(0.0, 0)
    engine.advance_run(0.0, 0, state, Deadline())
    assert state["group0.values"].max() == pytest.approx(9 - 9 * np.prod(1 - 0.5 ** np.r_[1:6]))


@pytest.mark.parametrize("reward", ["local", "global", "difference"])
def test_user_learner_receives_the_actual_and_joining_rewards(reward):
    def check_rewards(agents):
        def compute_rewards(counts):
            utilities = counts * np.exp(-counts / 6)
            if reward == "local":
                return utilities
            if reward == "difference":
                return utilities - (counts - 1) * np.exp(-(counts - 1) / 6)
            return np.full(6, utilities.sum())

        if agents.step:
            counts = np.bincount(agents.choice, minlength=6)
            expected_joining = [compute_rewards(counts + (np.arange(6) == k))[k] for k in range(6)]
            assert np.allclose(agents.reward, compute_rewards(counts)[agents.choice])
            assert np.allclose(agents.joining, expected_joining)
        return agents.rng.integers(5, size=agents.count)

    options = dict(preset="bar", steps=6, burn_in=0, runs=1, agents=20)
    assert mal_cli.play(**options, learner=check_rewards, reward=reward).complete


def test_resumed_run_matches_an_uninterrupted_run():
    options = dict(steps=1100, noise=0.01, drift=0.3, record_every=7, epsilon_decay=0.999)
    settings = GameSettings.from_options(**options, groups=[(30, EXAMPLE_LEARNER), (20, 0.3)])
    engine = GameEngine(settings)
    uninterrupted, resumed = engine.start_run(0.01, 0), engine.start_run(0.01, 0)
    engine.advance_run(0.01, 0, uninterrupted, Deadline())
    while resumed["done"] < 1100:
        resumed = {name: array.copy() for name, array in resumed.items()}
        GameEngine(settings).advance_run(0.01, 0, resumed, Deadline(0))
    for name in engine.variables:
        assert np.array_equal(uninterrupted[name], resumed[name]), name


def test_user_learner_with_hidden_state_is_rejected():
    calls = []

    def choose_by_call_count(agents):
        calls.append(0)
        return np.arange(agents.count) // len(calls) % 3

    with pytest.raises(InputError, match="two results"):
        mal_cli.play(learner=choose_by_call_count, steps=20, runs=1)


def test_trace_with_several_learners_pools_with_a_single_learner_trace(mal):
    command = "popgame --steps 60 --runs 2 --epsilon 0.01 --epsilon 0.1 --json"
    learner_options = f"--learner epsilon-greedy --learner {EXAMPLE_LEARNER} --param shift=0.1"
    combined = mal(f"{command} {learner_options}").json
    single = mal(command).json
    assert [row["epsilon"] for row in combined["summary"]] == [0.01, 0.1, 0.01, 0.1]
    expected_efficiencies = [run["efficiency"] for run in single["runs"]]
    assert [run["efficiency"] for run in combined["runs"][:4]] == expected_efficiencies
    comparison = mal(f"compare {combined['trace']} {single['trace']} --baseline regret --json").json
    assert len(comparison["groups"]) == 4
    assert mal(f"rerun {combined['trace']} --run-stored-code --json").json["matches"]


def test_legacy_trace_without_intervals_pools_with_a_current_trace():
    current_trace = mal_cli.play(**mal_cli.load(LEGACY_TRACE_PATH).settings.to_record())
    for metric in "greedy_error", "efficiency":
        pooled = mal_cli.compare(LEGACY_TRACE_PATH, current_trace, metric=metric)
        expected = mal_cli.compare(current_trace, metric=metric)
        assert pooled["groups"] == expected["groups"]


@pytest.mark.parametrize(
    "command, expected_message",
    [
        ("popgame --learner trial --epsilon 0.2", "--epsilon has no effect"),
        ("popgame --learner trial --alpha 0.2", "--alpha has no effect"),
        ("popgame --param shift=1", "--param shift has no effect"),
        ("popgame --groups 100:0.1 --epsilon 0.2", "--epsilon has no effect"),
        ("popgame --groups 60:0.1,60:0.2", "120 agents"),
        ("popgame --groups 60", "N:EPSILON"),
        ("popgame bound --payoff bar", "doesn't cover --payoff bar"),
        (f"popgame bound --learner {EXAMPLE_LEARNER}", "doesn't cover --learner"),
        ("popgame advantage --reward global", "doesn't cover --reward global"),
        ("reproduce popgame --out paper --groups 5:0.1", "doesn't cover --groups"),
    ],
)
def test_invalid_option_combinations_are_rejected(mal, command, expected_message):
    mal(command).assert_refused(expected_message)

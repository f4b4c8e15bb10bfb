"""The game's theory, against values that were computed independently of mal."""

import numpy as np
import pytest
import reference_popgame
from scipy import stats

import mal_cli
from mal_cli.popgame.advantage import compute_fisher_information, compute_probabilities
from mal_cli.popgame.advantage_reports import analyse_counts
from mal_cli.popgame.bounds import (
    Theory,
    compute_equilibrium,
    compute_exploration_error,
    compute_played_moments,
)
from mal_cli.popgame.settings import GameSettings


def test_ideal_probabilities_match_reference_values(mal):
    (case,) = mal("popgame advantage --counts 76,15,8 --noise 0.05 --json").json["cases"]
    assert case["ideal"] == pytest.approx([0.6571, 0.3307, 0.0121], abs=1e-4)
    assert case["best"]["ideal"] == 0
    expected_distance = abs(np.subtract(case["ideal"], case["practical"])).sum() / 2
    assert case["distances"]["ideal_practical"] == pytest.approx(expected_distance)


def test_two_choice_probability_matches_the_normal_cdf():
    expected = stats.norm.cdf(0.3 / 0.5 / 2**0.5)
    assert compute_probabilities([1.0, 0.7], 0.5)[0] == pytest.approx(expected)


def test_tied_maxima_have_equal_probability_without_noise():
    assert compute_probabilities([2, 1, 2], 0).tolist() == [0.5, 0, 0.5]


def test_practical_probability_is_the_expectation_over_other_agents_exploration():
    settings = GameSettings.from_options(capacities=[10, 5], epsilon=0.4, noise=0.1)
    (case,) = analyse_counts(settings, [6, 3])["cases"]
    # The distribution of the number of other agents that play choice 0.
    counts = np.arange(10)
    pmf = np.convolve(stats.binom.pmf(range(7), 6, 0.8), stats.binom.pmf(range(4), 3, 0.2))
    payoff_margins = (9 - counts + 1) / 5 - (counts + 1) / 10
    expected = pmf @ stats.norm.cdf(payoff_margins / 0.1 / 2**0.5)
    assert case["practical"][0] == pytest.approx(expected, abs=0.003)


def test_learned_probabilities_use_the_final_state_of_the_traced_run(mal):
    longer_trace = mal_cli.play(steps=601, record_every=1, runs=3)
    expected_counts = longer_trace["greedy_count"][0, 2, 600].tolist()
    mal("popgame --steps 600 --runs 3 --out game.h5")
    report = mal("popgame advantage game.h5 --run 2 --json").json
    assert [case["agents"] for case in report["cases"]] == expected_counts
    for case in report["cases"]:
        assert case["best"]["learned"] == case["greedy_on"]
        assert sum(case["others"]) == 99
        assert sum(case["learned"]) == pytest.approx(1)
        assert len(case["distances"]) == 3
    assert "s = 0.01" in mal("popgame advantage game.h5").stdout


def test_eq_7_overestimates_and_the_exact_form_matches_simulation():
    greedy_counts = np.array([77, 15, 8])
    assert compute_exploration_error(greedy_counts, 0.01) == pytest.approx(2.275, abs=2e-3)
    assert compute_exploration_error(greedy_counts, 0.01, "exact") == pytest.approx(1.615, abs=2e-3)
    moments = compute_played_moments(greedy_counts, 0.01)
    expected_excess = 2 * greedy_counts * 0.01 * 0.99 / 3
    np.testing.assert_allclose(moments["paper"] - moments["exact"], expected_excess)
    rng = np.random.default_rng(0)
    played_counts = sum(
        rng.multinomial(count, 0.01 / 3 + 0.99 * one_hot, 400_000)
        for count, one_hot in zip(greedy_counts, np.eye(3), strict=True)
    )
    assert ((played_counts - greedy_counts) ** 2).sum(1).mean() == pytest.approx(1.615, rel=0.02)
    np.testing.assert_allclose(played_counts.mean(0), moments["mean"], atol=0.005)


def test_eq_13_matches_reference_values_for_the_default_game(mal):
    report = mal("popgame bound --epsilon 0.001 --epsilon 0.01 --epsilon 0.1 --json").json
    bounds = [row["bound"] for row in report["bounds"]]
    assert bounds == pytest.approx([0.753, 2.330, 47.47], rel=1e-3)
    assert report["best_epsilon"] == pytest.approx(0.0016, abs=5e-5)
    assert report["walk_variance"] == pytest.approx(2.894e-5, rel=1e-3)
    for row, exploration in zip(report["bounds"], report["exploration"], strict=True):
        terms = row["terms"]
        assert terms["bias"] + terms["variance"] == pytest.approx(exploration["paper"])
    noisy_report = mal("popgame bound --epsilon 0.01 --noise 0.01 --json").json
    assert noisy_report["bounds"][0]["bound"] == pytest.approx(2.793, rel=1e-3)
    expected_fisher = 0.3581 / (0.01 * np.array([100, 20, 10])) ** 2
    assert noisy_report["fisher"] == pytest.approx(expected_fisher, rel=1e-3)


@pytest.mark.parametrize(
    "window, expected_epsilon", [(1e2, 0.017), (1e3, 0.0061), (1e4, 0.0020), (1e5, 0.00066)]
)
def test_best_epsilon_of_eq_9_decreases_with_the_window(window, expected_epsilon, mal):
    report = mal(f"popgame bound --equation 9 --noise 0.01 --window {window} --json").json
    assert float(f"{report['best_epsilon']:.2g}") == expected_epsilon


def test_eq_13_equals_eq_12_at_the_equivalent_window():
    theory = Theory.from_settings(
        GameSettings.from_options(noise=0.02), window=(2 / 0.1 - 1) / 0.05
    )
    eq_9, eq_12, eq_13 = (theory.compute_bound(equation, 0.05) for equation in (9, 12, 13))
    assert eq_12 == pytest.approx(eq_13)
    assert eq_12 - eq_9 == pytest.approx(380 * theory.walk_variance)


@pytest.mark.parametrize("payoff_name", ["linear", "share", "sqrt-share"])
def test_fisher_information_matches_finite_differences(payoff_name):
    settings = GameSettings.from_options(
        capacities=[40, 7, 20, 3, 11], noise=0.03, payoff=payoff_name
    )
    equilibrium = compute_equilibrium(settings)

    def compute_rho(player_counts):
        means = reference_popgame.compute_payoff(
            settings, player_counts, np.array(settings.capacities)
        )
        return compute_probabilities(means, 0.03)

    expected = []
    for perturbation in 1e-4 * np.eye(5):
        difference = compute_rho(equilibrium + perturbation) - compute_rho(
            equilibrium - perturbation
        )
        expected.append(((difference / 2e-4) ** 2 / compute_rho(equilibrium)).sum())
    actual = compute_fisher_information(settings, equilibrium)
    np.testing.assert_allclose(actual, expected, rtol=1e-4)


def test_infinite_bound_is_null_in_json(mal):
    assert mal("popgame bound --epsilon 0 --json").json["bounds"][0]["bound"] is None
    assert mal("popgame bound --alpha 0 --json").json["best_epsilon"] is None


def test_fisher_and_walk_variance_options_override_the_computed_values(mal):
    report = mal("popgame bound --epsilon 0.1 --fisher 2 --walk-variance 0.5 --json").json
    terms = report["bounds"][0]["terms"]
    assert (terms["drift"], terms["estimation"]) == pytest.approx((19 * 0.5 / 0.1, 3 * 3 / 2 / 19))


def test_simulated_error_under_drift_is_below_the_papers_lower_bound(mal):
    command = "popgame bound --drift 0.1 --epsilon 0.001 --epsilon 0.01 --steps 200000 --runs 8"
    row = mal(command + " --simulate --json").json["simulation"]["errors"][0]
    assert row["bound"] == pytest.approx(55, abs=0.5)
    assert row["greedy_error"]["high"] < 20


def test_simulation_recommends_an_epsilon_and_lists_indistinguishable_ones(mal):
    command = "popgame bound --simulate --epsilon 0.001 --epsilon 0.01 --epsilon 0.1"
    simulation = mal(command + " --json").json["simulation"]
    assert simulation["epsilon"] == 0.01
    assert simulation["indistinguishable"] == []
    assert simulation["at_edge"] is False
    assert "Use ε = 0.01" in mal(command).stdout

    command = "popgame bound --simulate --epsilon 0.01 --epsilon 0.01001 --runs 8 --json"
    simulation = mal(command).json["simulation"]
    assert len(simulation["indistinguishable"]) == 1
    assert simulation["at_edge"]

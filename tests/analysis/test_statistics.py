"""Confidence intervals and tests, on synthetic data with known parameters."""

import numpy as np
import pytest
from scipy import stats

from mal_cli.analysis import statistics

TRIAL_COUNT = 600
DISTRIBUTIONS = {"normal": stats.norm(3, 2), "beta": stats.beta(2, 3), "gamma": stats.gamma(2)}


@pytest.mark.slow
@pytest.mark.parametrize(
    "distribution_name, run_count",
    [("normal", 3), ("normal", 10), ("beta", 10), ("gamma", 32), ("beta", 100)],
)
def test_interval_coverage_is_about_95_percent(distribution_name, run_count):
    distribution = DISTRIBUTIONS[distribution_name]
    samples = distribution.rvs((TRIAL_COUNT, run_count), random_state=0)
    true_mean = distribution.mean()
    is_covered = [
        result.low <= true_mean <= result.high for result in map(statistics.estimate_mean, samples)
    ]
    assert 0.92 <= np.mean(is_covered) <= 0.975


@pytest.mark.slow
@pytest.mark.parametrize("distribution_name", DISTRIBUTIONS)
def test_type_i_error_rate_does_not_exceed_the_nominal_rate(distribution_name):
    samples = DISTRIBUTIONS[distribution_name].rvs((2, TRIAL_COUNT, 10), random_state=1)
    paired_count = unpaired_count = 0
    for treatment, baseline in zip(*samples, strict=True):
        paired_count += statistics.estimate_mean(treatment - baseline).sign != 0
        unpaired_count += statistics.estimate_unpaired_difference(treatment, baseline[:6]).sign != 0
    for false_positive_count in paired_count, unpaired_count:
        assert false_positive_count > 0
        assert stats.binomtest(false_positive_count, TRIAL_COUNT, 0.05, "greater").pvalue > 0.01


def test_degenerate_samples_have_no_interval():
    assert statistics.estimate_mean([np.nan]) == (None, None, None, 0)
    assert statistics.estimate_mean([2, np.nan]) == (2, None, None, 1)
    assert statistics.estimate_mean([2, 2]) == (2, None, None, 2)


def test_interquartile_mean_trims_a_quarter_from_each_end():
    assert statistics.compute_interquartile_mean([100, 1, 2, 3, 4, 5, 6, -100]) == 3.5
    assert statistics.compute_interquartile_mean([1, 2, 3, 10, 50]) == pytest.approx(
        (0.75 * 2 + 3 + 0.75 * 10) / 2.5
    )


def test_curve_band_is_the_t_interval_of_the_finite_values():
    mean, half_width = statistics.compute_mean_curve(
        [[1, 1, 5], [2, 4, np.nan], [6, np.nan, np.nan]]
    )
    assert mean.tolist() == [3, 2.5, 5] and np.isnan(half_width[2])
    expected_high = stats.ttest_1samp([1, 2, 6], 0).confidence_interval().high
    assert 3 + half_width[0] == pytest.approx(expected_high)


def test_interval_is_wider_on_the_side_of_the_long_tail():
    values = stats.lognorm(1).ppf(np.linspace(0.02, 0.98, 25))
    t_half_width = stats.sem(values) * stats.t(24).ppf(0.975)
    right_skewed = statistics.estimate_mean(values)
    assert right_skewed.high - right_skewed.mean > 1.3 * t_half_width
    assert right_skewed.mean - right_skewed.low == pytest.approx(t_half_width)
    left_skewed = statistics.estimate_mean(-values)
    assert left_skewed.mean - left_skewed.low > 1.3 * t_half_width


@pytest.mark.parametrize(
    "nonzero_probability, run_count", [(0.03, 10), (0.1, 10), (0.1, 30), (0.4, 10), (0.2, 60)]
)
def test_intervals_cover_the_mean_of_zero_inflated_samples(nonzero_probability, run_count):
    rng = np.random.default_rng(2)
    shape = 300, run_count
    samples = rng.beta(1, 3, shape) * (rng.random(shape) < nonzero_probability)
    true_mean = nonzero_probability / 4
    results = [statistics.estimate_mean(sample, (0, 1)) for sample in samples]
    assert np.mean([0 <= result.low <= true_mean <= result.high <= 1 for result in results]) >= 0.93


def test_constant_samples_get_the_clopper_pearson_interval():
    # Ten zeros have probability 2.5% if 30.85% of runs give 1.
    assert statistics.estimate_mean([0] * 10, (0, 1)) == pytest.approx((0, 0, 0.3085, 10), abs=1e-4)
    difference = statistics.estimate_unpaired_difference([1] * 10, [0] * 10, (0, 1))
    assert difference == pytest.approx((1, 1 - 2 * 0.3085, 1, 10), abs=1e-3)


def test_sign_test_requires_enough_differences_of_one_sign():
    assert [statistics.run_sign_test([-2] * pair_count) for pair_count in (5, 6)] == [0, -1]
    assert statistics.run_sign_test([2] * 6, family_size=2) == 0
    assert statistics.run_sign_test([2] * 9 + [0]) == 0

"""The search of D++ against its definition."""

import numpy as np
import pytest

from mal_kernels.learning.rewards.dpp import make_dpp_search


def compute_reference_dpp(difference, gains):
    """Return D++ of one team, in which n copies of the agent gain `gains[n - 1]`."""
    gains_per_copy = [gain / count for count, gain in enumerate(gains, 1)]
    if gains_per_copy[-1] <= difference:
        return difference
    return next(gain for gain in gains_per_copy if gain > difference)


def run_search(differences, gains, max_copy_count):
    """Return D++, [team], and the copy counts that were evaluated. `gains` is [team, count − 1]."""
    copy_counts = []

    def compute_gain(context, copy_count):
        copy_counts.append(copy_count)
        return context[:, copy_count - 1]

    search_dpp = make_dpp_search(compute_gain, np.where, np.any)
    return search_dpp(gains, differences, gains.shape[1], max_copy_count), copy_counts


@pytest.mark.parametrize(
    "teammate_count, max_copy_count, min_gain",
    [(1, 1, -6), (2, 2, -6), (5, 5, -6), (5, 3, 0), (5, 1, 0)],
)
def test_search_matches_definition(teammate_count, max_copy_count, min_gain):
    rng = np.random.default_rng(teammate_count)
    differences = rng.integers(-2, 4, 500).astype(float)  # integers, so that ties are common
    gains = rng.integers(min_gain, 13, (500, teammate_count)).astype(float)
    gains[:, max_copy_count:] = gains[:, max_copy_count - 1, None]
    rewards, _ = run_search(differences, gains, max_copy_count)
    np.testing.assert_array_equal(rewards, list(map(compute_reference_dpp, differences, gains)))


@pytest.mark.parametrize(
    "gains, expected_copy_counts",
    [([9, 9, 9, 4], [4]), ([0, 3, 9, 9], [4, 1, 2]), ([0, 0, 0, 9], [4, 1, 2, 3])],
)
def test_search_evaluates_only_the_necessary_copy_counts(gains, expected_copy_counts):
    _, copy_counts = run_search(np.ones(1), np.array([gains], float), 4)
    assert copy_counts == expected_copy_counts

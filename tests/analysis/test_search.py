"""Search ranges, the surrogate model and Bayesian optimisation, on synthetic objectives."""

from itertools import islice

import numpy as np
import pytest

from mal_cli.analysis.candidates import build_search_spaces
from mal_cli.analysis.ranges import SearchRange
from mal_cli.analysis.search import Search, estimate_importance, plan_rounds
from mal_cli.analysis.surrogate import Observation, Surrogate
from mal_cli.domains import DOMAINS
from mal_cli.popgame.settings import GameSettings

OPTIMUM = 0.3, 0.8  # in unit coordinates


def simulate_search(compute_scores, seed=0, trial_count=40, is_error_metric=False):
    """Search the game's ε and α, with `compute_scores` in place of runs."""
    (space,) = build_search_spaces(DOMAINS["popgame"], {"seed": seed}, (), 1)
    search = Search(space, seed, is_error_metric)
    for round_index, round_plan in enumerate(plan_rounds(trial_count)):
        replicate_count = round_plan.replicate_count
        block_results = [
            {
                index: compute_scores(
                    search.candidates[index].unit_point, replicate_count, round_index
                )
                for index in block
            }
            for block in search.ask(round_index, round_plan)
        ]
        search.tell(block_results, replicate_count)
    return search


def get_best_point(search):
    return search.candidates[search.rank_candidates()[0]].unit_point


@pytest.mark.parametrize(
    "spec, value, expected",
    [
        ("log:0.001:0.1", 0.09, True),
        ("log:0.001:0.1", 0.005, False),
        ("log:0.001:0.1", 0.0011, True),
        ("log:0.001:0.1", 0.5, True),
        ("lin:0:1", 0.99, False),  # α can't exceed 1
        ("0.1,0.2,0.3", 0.3, True),
        ("0.1,0.2,0.3", 0.2, False),
    ],
)
def test_value_is_near_the_boundary_only_if_the_range_can_be_extended(spec, value, expected):
    search_range = SearchRange.from_spec(GameSettings.find_setting("alpha"), spec)
    assert search_range.is_near_boundary(value) is expected


def test_importance_is_the_fraction_of_variance_that_a_setting_explains():
    a, b, c = np.random.default_rng(0).random((3, 2000, 1))
    importance = estimate_importance(dict(a=a, b=b, c=c), (2 * a + b)[:, 0])
    assert importance == pytest.approx(dict(a=0.8, b=0.2, c=0), abs=0.04)


@pytest.mark.slow
@pytest.mark.parametrize("is_error_metric", [False, True])
def test_search_finds_the_optimum_despite_noise_and_block_effects(is_error_metric):
    def measure_distance(seed):
        rng = np.random.default_rng(seed)
        round_offsets = rng.normal(0, 0.05, 8)

        def compute_scores(unit_point, replicate_count, round_index):
            mean_score = -np.square(unit_point - OPTIMUM).sum() + round_offsets[round_index]
            scores = mean_score + rng.normal(0, 0.03, replicate_count)
            return -np.exp(-20 * scores) if is_error_metric else scores

        search = simulate_search(compute_scores, seed, is_error_metric=is_error_metric)
        assert (len(search.candidates), search.run_count) == (40, 672)
        return np.linalg.norm(get_best_point(search) - OPTIMUM)

    # Even without noise, the best of 40 uniform points is at a mean distance of 0.08.
    assert np.mean(list(map(measure_distance, range(5)))) < 0.06


def test_proposals_maximise_the_upper_confidence_bound_and_are_diverse():
    coordinates = np.linspace(0, 0.5, 11)  # the optimum is 0.25; (0.5, 1] is unobserved
    noise = np.random.default_rng(0).normal(0, 0.02, (11, 8))
    observations = [
        Observation(np.array([x]), 0, replicate_noise - (4 * x - 1) ** 2)
        for x, replicate_noise in zip(coordinates, noise, strict=True)
    ]
    model = Surrogate(observations, is_error_metric=False)
    grid = np.linspace(0, 1, 101)[:, None]
    no_penalties = np.zeros(101)
    assert grid[next(model.rank_proposals(grid, 0, no_penalties))] == pytest.approx(0.25, abs=0.02)
    assert next(model.rank_proposals(grid, 0, 100 * grid[:, 0])) == 0
    first, second = grid[list(islice(model.rank_proposals(grid, 100, no_penalties), 2)), 0]
    assert first == 1 and 0.5 < second < 0.9


def test_late_candidates_concentrate_near_the_optimum():
    def compute_scores(unit_point, replicate_count, round_index):
        return np.full(replicate_count, -np.square(unit_point - OPTIMUM).sum())

    late_candidates = simulate_search(compute_scores).candidates[25:]
    unit_points = np.array([candidate.unit_point for candidate in late_candidates])
    assert np.median(np.linalg.norm(unit_points - OPTIMUM, axis=1)) < 0.2  # 0.5 if uniform


@pytest.mark.slow
def test_penalty_reduces_the_drift_of_an_irrelevant_setting(monkeypatch):
    def measure_drift(seed):
        rng = np.random.default_rng(seed)

        def compute_scores(unit_point, replicate_count, round_index):
            return -np.square(unit_point[0] - 0.2) + rng.normal(0, 0.1, replicate_count)

        search = simulate_search(compute_scores, seed)
        best_point = get_best_point(search)
        assert abs(best_point[0] - 0.2) < 0.15
        return abs(best_point[1] - search.space.start.unit_point[1])

    penalised_drift = np.mean(list(map(measure_drift, range(6))))
    monkeypatch.setattr("mal_cli.analysis.search._PENALTY_WEIGHTS", (0, 0))
    assert penalised_drift < np.mean(list(map(measure_drift, range(6))))


def test_candidate_with_a_missing_score_is_ranked_last():
    def compute_scores(unit_point, replicate_count, round_index):
        scores = np.full(replicate_count, unit_point[0])
        scores[0] = np.nan  # no candidate has a score on this replicate
        if unit_point[0] > 0.7:
            scores[1] = np.nan
        return scores

    search = simulate_search(compute_scores, trial_count=16)
    has_missing_score = [
        search.candidates[index].unit_point[0] > 0.7 for index in search.rank_candidates()
    ]
    assert has_missing_score == sorted(has_missing_score) and 0 < sum(has_missing_score) < 16

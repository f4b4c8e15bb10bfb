"""The statistics behind the recommended ε."""

import numpy as np

import mal_cli
from mal_cli.popgame.bounds import Theory
from mal_cli.popgame.epsilon_selection import recommend_epsilon


def test_epsilon_with_the_lowest_error_has_all_the_probability_of_being_best():
    trace = mal_cli.play(epsilon=[0.3, 0.01, 0.1], runs=8)
    recommendation = recommend_epsilon(trace, Theory.from_settings(trace.settings), 13)
    assert [row["chance_best"] for row in recommendation["errors"]] == [0, 1, 0]


def test_marginal_difference_is_not_significant_after_bonferroni_correction():
    trace = mal_cli.play(epsilon=np.linspace(0.1, 0.9, 9).tolist(), steps=1, runs=40)
    trace["greedy_error"][:] = 5.35 + np.tile([-1, 1], 20)
    trace["greedy_error"][0] = 5
    for condition, expected_verdict in ("epsilon=0.1,0.9", "worse"), ((), "can't tell"):
        groups = mal_cli.compare(trace, baseline="0.1", where=condition)["groups"]
        assert groups[-1]["verdict"] == expected_verdict
    assert (
        len(recommend_epsilon(trace, Theory.from_settings(trace.settings), 13)["indistinguishable"])
        == 8
    )

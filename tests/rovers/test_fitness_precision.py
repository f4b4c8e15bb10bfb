"""Conversion of a user-defined reward's float64 fitness to float32."""

from pathlib import Path

import numpy as np
import pytest
from helpers import DATA_DIRECTORY

import mal_cli

AFFINE_REWARD_SOURCE = """
def f(episodes):
    scores = episodes.scores[:, None].repeat(3, 1).astype(float)
    return scores * episodes.params.get("scale", 1) + episodes.params.get("offset", 0)
"""
SHORT_RUN_OPTIONS = dict(preset="tuned", generations=30, worlds=2)


@pytest.mark.parametrize("shared_policy", [False, True])
@pytest.mark.parametrize("param", [{"offset": 1e9}, {"scale": 2.0**-200}, {"scale": 2.0**200}])
def test_fitness_not_representable_in_float32_keeps_its_ranking(param, shared_policy):
    Path("r.py").write_text(AFFINE_REWARD_SOURCE)
    options = SHORT_RUN_OPTIONS | dict(reward="r.py:f", shared_policy=shared_policy)
    expected = mal_cli.train(**options)["score"]
    actual = mal_cli.train(param=param, **options)["score"]
    np.testing.assert_array_equal(actual, expected)


def test_offset_of_1e12_does_not_change_the_ranking():
    functions_file = DATA_DIRECTORY / "faults/functions.py"
    rewards = [f"{functions_file}:broadcast_score", f"{functions_file}:add_offset"]
    baseline_scores, offset_scores = mal_cli.train(reward=rewards, **SHORT_RUN_OPTIONS)["score"]
    np.testing.assert_array_equal(offset_scores, baseline_scores)


@pytest.mark.parametrize("param", [{"offset": 1e12}, {"scale": 2.0**-200}, {"scale": 2.0**200}])
def test_first_evolution_strategy_update_is_invariant_to_offset_and_scale(param):
    Path("r.py").write_text(AFFINE_REWARD_SOURCE)
    options = dict(reward="r.py:f", optimiser="es", first_weights=0.1, generations=1, worlds=1)
    expected = mal_cli.train(**options)["champion"]
    actual = mal_cli.train(param=param, **options)["champion"]
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_well_scaled_float64_fitness_is_rounded_even_in_a_converged_population():
    Path("r.py").write_text(
        "def exact(e):\n    return e.paths[..., 0].astype(float).mean(2) / 3\n"
        "def rounded(e):\n    return exact(e).astype('f4')\n"
    )
    trace = mal_cli.train(reward=["r.py:exact", "r.py:rounded"], generations=400, worlds=1)
    exact_champions, rounded_champions = trace["champion"]
    np.testing.assert_array_equal(exact_champions, rounded_champions)

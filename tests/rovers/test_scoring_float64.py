"""The accuracy of the float64 scoring behind `mal rovers score`."""

from pathlib import Path

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from rover_episodes import (
    SETTINGS_STRATEGY,
    build_reference_pois,
    draw_randomised_world,
    play_random_policies,
)

import mal_cli
from mal_cli.errors import InputError
from mal_cli.rovers import scoring_float64
from mal_cli.rovers.world_files import Poi

pytestmark = pytest.mark.usefixtures("unspecialised")


def test_score_is_invariant_under_a_large_translation():
    for offset in 0, -5e6:
        np.savetxt("pois.csv", [(offset + 1.25, 2, 4)], delimiter=",")
        np.savetxt("paths.csv", [(0, 0, offset, 2), (1, 0, offset + 0.55, 2)], delimiter=",")
        assert mal_cli.score("pois.csv", "paths.csv")["global"] == pytest.approx(4 / 0.49, rel=1e-5)


@pytest.mark.slow
@given(SETTINGS_STRATEGY, st.booleans(), st.sampled_from([1, 1000]))
@hypothesis_settings(max_examples=200)
def test_g_d_and_dpp_match_the_reference(monkeypatch, settings, has_duplicate_path, chunk_size):
    monkeypatch.setattr(scoring_float64, "_CHUNK_SIZE", chunk_size)
    world = draw_randomised_world(settings)
    pois = build_reference_pois(world)
    batch, _ = play_random_policies(settings, world, 1)
    paths = batch.get_paths()[0].astype(float)
    if has_duplicate_path:
        paths[-1] = paths[0]

    score, differences, dpp_rewards = scoring_float64.score_in_float64(
        settings, [Poi(0, *poi[:3]) for poi in pois], world.coupling.tolist(), paths.swapaxes(0, 1)
    )

    assert score == pytest.approx(reference.compute_score(settings, pois, paths), rel=1e-6)
    tolerance = 1e-6 * max(score, *abs(differences), *abs(dpp_rewards)) + 1e-12
    for rover in range(settings.rovers):
        expected_difference = reference.compute_difference(settings, pois, paths, rover)
        assert differences[rover] == pytest.approx(expected_difference, abs=tolerance)
        # Rounding may break a tie of a gain with D either way.
        candidates = [
            reference.compute_dpp(settings, pois, paths, rover, sign * tolerance)
            for sign in (-1, 0, 1)
        ]
        assert any(
            dpp_rewards[rover] == pytest.approx(expected, abs=tolerance) for expected in candidates
        )


@pytest.mark.parametrize(
    "coordinate, distance, step_count, options",
    [
        (999.3, 0.34, 1, {}),
        (9998.3, 0.34, 1, {}),
        (5.3, 0.34, 100_000, {}),
        (9000, 0.0004, 1, {"min_distance": 0.0001}),
        (9000, 3.9999999, 1, {"radius": 4}),
    ],
)
def test_large_worlds_and_long_episodes_score_within_the_documented_precision(
    coordinate, distance, step_count, options
):
    Path("pois.csv").write_text(f"0,0,0\n{coordinate},{coordinate},7\n")
    rows = [f"{step},0,{coordinate + distance},{coordinate}\n" for step in range(step_count + 1)]
    Path("paths.csv").write_text("".join(rows))
    result = mal_cli.score("pois.csv", "paths.csv", **options)
    expected = step_count * 7 / distance**2
    rewards = [result["global"], *result["difference"], *result["dpp"]]
    assert rewards == pytest.approx([expected] * 3, rel=1e-6)


def test_coordinates_too_large_to_resolve_their_distances_are_rejected():
    Path("pois.csv").write_text("900000000000.1,0,7\n")
    Path("paths.csv").write_text("0,0,900000000000.6,0\n1,0,900000000000.7,0\n")
    with pytest.raises(InputError, match="too far from the origin"):
        mal_cli.score("pois.csv", "paths.csv")

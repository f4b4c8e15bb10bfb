"""The worlds that training uses: their generation, separation from test worlds, and world files."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import mal_cli
from mal_cli.learning.seeds import Purpose
from mal_cli.learning.training import Training
from mal_cli.rovers import worlds
from mal_cli.rovers.settings import RoverSettings
from mal_cli.traces import hdf5


def draw_test_worlds(world_count, **options):
    return worlds.generate_worlds(
        RoverSettings.from_options(**options), 0, Purpose.TEST, world_count
    )


@pytest.mark.slow
def test_world_depends_only_on_the_seed_its_number_and_the_world_settings():
    default_trace = mal_cli.train(generations=1, worlds=200)
    modified_trace = mal_cli.train(
        generations=1, worlds=200, reward="global", population=4, hidden=3, steps=2
    )
    for name in "poi_position", "poi_value", "start_position":
        np.testing.assert_array_equal(default_trace[name], modified_trace[name])
    assert set(default_trace["poi_value"].ravel()) == set(range(1, 11))
    assert default_trace["poi_position"].mean() == pytest.approx(7.5, abs=0.5)


def test_layouts_and_starts_have_the_documented_positions():
    def draw_poi_positions(layout):
        return draw_test_worlds(20, size=50, pois=8, layout=layout).pois[..., :2]

    np.testing.assert_allclose(np.hypot(*(draw_poi_positions("ring") - 25).T), 20, rtol=1e-6)
    assert (abs(draw_poi_positions("corners") - 25) >= 15).all()
    poi_x = draw_poi_positions("two-sides")[..., 0]
    assert (poi_x[:, ::2] <= 5).all()
    assert (poi_x[:, 1::2] >= 45).all()
    start_positions = draw_test_worlds(20, size=50, pois=8, start="centre").starts[..., :2]
    assert 1.4 < abs(start_positions - 25).max() <= 1.5


def test_rectangular_worlds_cover_their_extent_and_their_range_of_poi_values():
    def draw_rectangular_worlds(**options):
        return draw_test_worlds(300, size=40, height=8, **options)

    integer_worlds = draw_rectangular_worlds(poi_values="3,5")
    for points in integer_worlds.pois, integer_worlds.starts:
        np.testing.assert_allclose(points[..., :2].max((0, 1)), (40, 8), rtol=0.01)
    assert set(integer_worlds.pois[..., 2].flat) == {3, 4, 5}
    continuous_values = draw_rectangular_worlds(poi_values=[0.5, 2]).pois[..., 2].ravel()
    assert stats.kstest(continuous_values, "uniform", (0.5, 1.5)).pvalue > 0.01
    start_positions = draw_rectangular_worlds(start="centre").starts[..., :2]
    assert abs(start_positions - (20, 4)).max() <= 1.5


def test_training_and_test_streams_have_no_world_in_common():
    settings = RoverSettings.from_options(resample_worlds=True)
    test_pois = worlds.generate_worlds(settings, 0, Purpose.TEST, 500).pois
    training_pois = worlds.generate_worlds(settings, 0, Purpose.TRAINING, 500).pois
    assert len(np.unique(np.concatenate([test_pois, training_pois]), axis=0)) == 1000


def test_resampled_training_worlds_are_disjoint_from_test_worlds(monkeypatch):
    original_run_iterations = Training._run_iterations
    training_pois = []

    def run_and_record_pois(self, *arguments):
        completed_count = original_run_iterations(self, *arguments)
        training_pois.extend(self._factory.training_worlds.pois[:completed_count].tolist())
        last_played_pois = self.iteration.environment.world.pois[-1, ..., 0]
        np.testing.assert_array_equal(last_played_pois, training_pois[-1])
        return completed_count

    monkeypatch.setattr(Training, "_run_iterations", run_and_record_pois)
    trace = mal_cli.train(
        reward="global", resample_worlds=True, generations=300, worlds=1, out="runs"
    )
    positions = np.concatenate([np.array(training_pois)[..., :2], trace["poi_position"][0]])
    assert len(np.unique(positions, axis=0)) == 300 + 16


def test_trace_from_a_misparsed_world_file_is_not_reused(mal):
    Path("r.csv").write_text("x,y,heading (rad)\n5,5,1.5708\n")
    command_line = "rovers train --generations 3 --worlds 4 --rover-file r.csv --out a.h5"
    trace = mal_cli.load(mal(command_line + " --json").json["trace"])
    trace["start_facing"][:] = worlds.compute_unit_vectors(1.5708)  # radians parsed as degrees
    Path("a.h5").write_bytes(hdf5.encode_trace(trace))
    mal(command_line).assert_refused("parsed its input files differently", "--force")
    assert mal(command_line + " --force").exit_code == 0
    assert mal_cli.load("a.h5")["start_facing"].max() == 1

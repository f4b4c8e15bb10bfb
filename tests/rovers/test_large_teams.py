"""The optimisations for large teams give bit-identical results."""

import numpy as np
import pytest
from helpers import assert_same_numbers

import mal_cli
from mal_cli.learning import rollout
from mal_cli.rovers import scoring, simulator
from mal_cli.rovers.simulator import RoverBatch
from mal_cli.rovers.spatial_index import is_index_worthwhile

pytestmark = pytest.mark.usefixtures("unspecialised")


def patch_index_heuristic(monkeypatch, heuristic):
    """Replace `is_index_worthwhile` by `heuristic`, for both sensing and scoring."""
    for module in simulator, scoring:
        monkeypatch.setattr(module, "is_index_worthwhile", heuristic)


@pytest.mark.parametrize(
    "variant_options",
    [
        dict(),
        dict(counterfactual="stay", coupling=2, sensor="mean", sectors=6, frame="heading"),
        dict(harvest=True, height=30, resample_worlds=True, test_worlds=2, sensor_range=0.01),
    ],
)
def test_spatial_index_does_not_change_results(variant_options, monkeypatch):
    options = dict(rovers=130, pois=70, size=60, radius=3, sensor_range=6, steps=8, population=5)
    options |= dict(reward="dpp", generations=3, worlds=1, **variant_options)
    decisions = []

    def record_decision(*arguments):
        decisions.append(is_index_worthwhile(*arguments))
        return decisions[-1]

    patch_index_heuristic(monkeypatch, record_decision)
    indexed_trace = mal_cli.train(**options)
    assert decisions and all(decisions)
    assert indexed_trace["score"].all()
    patch_index_heuristic(monkeypatch, lambda *_: False)
    assert_same_numbers(indexed_trace, mal_cli.train(**options))


@pytest.mark.parametrize("sensor", ["sum", "closest"])
def test_pairwise_sensing_does_not_change_results(sensor, monkeypatch):
    options = dict(rovers=14, size=3, sensor=sensor, reward="uncrowded", generations=5, worlds=1)
    pairwise_trace = mal_cli.train(**options)
    final_x = pairwise_trace["path"][0, 0, 0, :, -1, 0]
    assert len(np.unique(final_x)) < len(final_x), "equal x must occur, to cover sector boundaries"
    monkeypatch.setattr(simulator, "_MIN_PAIRWISE_ROVER_COUNT", 99)
    assert_same_numbers(pairwise_trace, mal_cli.train(**options))


@pytest.mark.parametrize(
    "reward_options", [dict(reward="dpp", shared_policy=True), dict(reward="critic")]
)
def test_single_run_is_split_across_idle_threads_without_changing_results(
    reward_options, monkeypatch
):
    options = dict(generations=9, worlds=1, sensor_noise=0.1, harvest=True, radius=2)
    options |= reward_options
    original_select_blocks = RoverBatch.select_blocks
    block_ranges = set()

    def select_and_record_blocks(self, blocks):
        block_ranges.add((blocks.start, blocks.stop))
        return original_select_blocks(self, blocks)

    monkeypatch.setattr(RoverBatch, "select_blocks", select_and_record_blocks)
    monkeypatch.setattr(rollout, "_MIN_THREADED_SECONDS", 0)
    single_threaded_trace = mal_cli.train(jobs=1, **options)
    assert not block_ranges
    assert_same_numbers(single_threaded_trace, mal_cli.train(jobs=3, **options))
    assert len(block_ranges) == 3

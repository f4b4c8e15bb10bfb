"""`RunContext.register_state`: new runs, resumed runs and invalid checkpoints."""

import numpy as np
import pytest
from toy_environments import make_run

from mal_cli.learning.run import CheckpointError
from mal_kernels.runtime.lanes import allocate_vectors, count_blocks, from_lanes
from mal_kernels.runtime.vector import LANES

TEAM_COUNT = 22
BLOCK_COUNT = count_blocks(TEAM_COUNT)


def make_resumed_run(**arrays):
    return make_run(TEAM_COUNT // 2, checkpoint={"done": np.array(1), **arrays})


@pytest.mark.parametrize("checkpoint", [{}, {"done": np.array(0), "state": np.ones(7)}])
def test_new_run_gets_the_broadcast_initial_values(checkpoint):
    run, array = make_run(checkpoint=dict(checkpoint)), np.zeros((2, 3))
    assert run.register_state("state", array, lambda: [1, 2, 3]) is array
    assert run.checkpoint["state"] is array
    assert array.tolist() == [[1, 2, 3], [1, 2, 3]]


def test_resumed_run_gets_the_stored_values():
    run, array = make_resumed_run(state=np.array([4, 0, 2])), np.zeros(3, int)
    assert run.register_state("state", array, pytest.fail, index_limit=5) is array
    assert run.checkpoint["state"] is array
    assert array.tolist() == [4, 0, 2]


@pytest.mark.parametrize(
    "arrays, expected_message",
    [
        ({}, "has no array state"),
        ({"state": np.zeros(4, "int64")}, r"state is int64 \(4,\), not int64 \(3,\)"),
        ({"state": np.zeros(1, "int64")}, r"state is int64 \(1,\)"),  # it would broadcast
        ({"state": np.zeros(3, "int32")}, r"state is int32 \(3,\), not int64"),
        ({"state": np.array([0, 5, 0])}, r"state is not in \[0, 5\)"),
        ({"state": np.array([0, -1, 0])}, r"state is not in \[0, 5\)"),
    ],
)
def test_invalid_stored_array_is_refused(arrays, expected_message):
    with pytest.raises(CheckpointError, match=expected_message):
        make_resumed_run(**arrays).register_state("state", np.zeros(3, "int64"), index_limit=5)


@pytest.mark.parametrize("lane_count", [4, 8, 16, 32])
def test_per_team_state_is_converted_from_any_lane_count(lane_count):
    team_values = np.random.default_rng(3).random((TEAM_COUNT, 2, 3), np.float32)
    stored = np.zeros((-(-TEAM_COUNT // lane_count), 2, 3, lane_count), np.float32)
    for team, values in enumerate(team_values):
        stored[team // lane_count, ..., team % lane_count] = values
    array = allocate_vectors(BLOCK_COUNT, 2, 3)
    make_resumed_run(state=stored).register_state("state", array, is_per_team=True)
    np.testing.assert_array_equal(from_lanes(array, TEAM_COUNT), team_values)


@pytest.mark.parametrize(
    "shape, is_per_team",
    [
        ((6, 3, 4), False),
        ((5, 3, 4), True),
        ((6, 2, 4), True),
        ((BLOCK_COUNT + 1, 3, LANES), True),
        ((BLOCK_COUNT, 3, 0), True),
        ((), True),
    ],
)
def test_lanes_with_an_inconsistent_shape_are_refused(shape, is_per_team):
    run = make_resumed_run(state=np.zeros(shape, np.float32))
    with pytest.raises(CheckpointError, match="state is float32"):
        run.register_state("state", allocate_vectors(BLOCK_COUNT, 3), is_per_team=is_per_team)


def test_a_name_that_is_registered_twice_is_refused():
    run = make_run()
    run.register_state("mean", np.zeros(2))
    with pytest.raises(ValueError, match="mean is registered twice"):
        run.register_state("mean", np.zeros(2))

"""Export of a champion team as a Python file."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import mal_cli
from mal_cli.envs import RoverEnvironment


@pytest.fixture
def trace():
    return mal_cli.train(reward=["global", "difference"], worlds=2, generations=20, out="t.h5")


def test_exported_policy_reproduces_the_paths_and_overwrites_only_an_export(trace, mal):
    command_line = "rovers replay t.h5 --reward difference --world 1 --out champion.py"
    larger_task = dict(rovers=5, pois=4, size=20)
    larger_replay = mal_cli.replay(trace, reward="difference", world=1, **larger_task)
    cases = [({}, trace["path"][1, 1, 0]), (larger_task, larger_replay["paths"][0, 0])]
    for task, expected_paths in cases:
        task_arguments = [f"--{name}={value}" for name, value in task.items()]
        assert mal(command_line, *task_arguments).exit_code == 0
        namespace = runpy.run_path("champion.py")
        rover_indices = [0, 1, 2, 0, 1][: len(expected_paths)]
        np.testing.assert_array_equal(namespace["WEIGHTS"], trace["champion"][1, 1][rover_indices])

        env = RoverEnvironment(**task)
        observations, _ = env.reset(seed=0, options={"world": 1})
        positions = expected_paths[:, 0]
        for step in range(1, 26):
            moves = {
                agent: namespace["act"](observations[agent], rover_index)
                for rover_index, agent in enumerate(env.agents)
            }
            positions = np.clip(positions + list(moves.values()), 0, task.get("size", 15))
            np.testing.assert_allclose(positions, expected_paths[:, step], atol=1e-3)
            observations, *_ = env.step(moves)

    Path("champion.py").write_text("user_variable = 1\n")
    mal(command_line).assert_refused("champion.py")


@pytest.mark.parametrize(
    "invalid_arguments",
    [(np.ones(5),), (np.ones(9),), (np.ones((4, 2)),), (np.ones(8), -1), (np.ones(8), 0, [1.0])],
)
def test_exported_policy_rejects_invalid_arguments(invalid_arguments, trace, mal):
    assert mal("rovers replay t.h5 --out champion.py").exit_code == 0
    act = runpy.run_path("champion.py")["act"]
    np.testing.assert_array_equal(act(np.ones((2, 4))), act([1] * 8))
    with pytest.raises(ValueError, match="must be"):
        act(*invalid_arguments)

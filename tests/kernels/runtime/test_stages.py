"""Stage composition, and the isolation of methods from each other and from users' Numba code."""

import subprocess
import sys

import numpy as np
import pytest
from helpers import DATA_DIRECTORY

import mal_cli
from mal_cli.learning.rewards.exact import Local
from mal_kernels.runtime.stages import Loop, stage

# Prints the number of additions in a compiled loop, which depends on LLVM's unrolling options.
USER_NUMBA_SCRIPT = """
import sys, numba, numpy as np
if sys.argv[1:]:
    import mal_cli
    mal_cli.train(generations=1, worlds=1)
@numba.njit
def sum_positive(values):
    total = 0.0
    for value in values:
        total += value if value > 0 else 0.0
    return total
sum_positive(np.ones(3))
print(sum_positive.inspect_llvm(sum_positive.signatures[0]).count("fadd"))
"""


@pytest.mark.slow
def test_training_does_not_affect_compilation_of_user_numba_code():
    command = [sys.executable, "-c", USER_NUMBA_SCRIPT]
    count_without_mal = int(subprocess.check_output(command))
    count_with_mal = int(subprocess.check_output([*command, "mal"]))
    assert count_without_mal == count_with_mal > 0


@stage
def _append_digit(iteration, entry, multiplier, values):
    values[entry] = 10 * values[entry] + multiplier * iteration


def test_loop_runs_stages_and_python_steps_in_order():
    values = np.zeros(3, int)

    def negate_value(iteration, entry):
        values[entry] *= -1

    Loop(_append_digit(1, values), _append_digit(2, values)).run(1, 0, 2)
    assert values.tolist() == [12, 24, 0]
    Loop(negate_value, _append_digit(1, values), negate_value).run(2, 1, 3)
    assert values.tolist() == [12, 237, -4]


def test_reward_version_change_invalidates_only_that_rewards_runs(monkeypatch):
    def train_rewards(*rewards, seed=0):
        return mal_cli.train(reward=rewards, generations=2, worlds=2, seed=seed, out="runs").path

    original_paths = [
        train_rewards("global"),
        train_rewards("local"),
        train_rewards("global", "local", seed=1),
    ]
    monkeypatch.setattr(Local, "version", 2)
    assert train_rewards("global") in original_paths
    assert train_rewards("local") not in original_paths
    assert [group["runs"] for group in mal_cli.compare("runs")["groups"]] == [4, 4, 2]


@pytest.mark.slow
@pytest.mark.parametrize("arguments", ["--help", "rovers train --reward global --generations 1"])
def test_command_does_not_import_unused_kernels(arguments):
    script = "import sys, mal_cli.commands.main as m; m.main(sys.argv[1:]); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script, *arguments.split()], text=True)
    assert "mal_kernels.learning.rewards.approx" not in output
    assert "popgame.game" not in output


@pytest.mark.parametrize("name", ["rovers", "popgame"])
def test_showing_a_trace_does_not_import_numba(name):
    script = "import sys, mal_cli.commands.main as m; assert not m.main(sys.argv[1:])\n"
    script += "assert 'numba' not in sys.modules"
    trace_path = DATA_DIRECTORY / f"format-1/{name}.h5"
    subprocess.run([sys.executable, "-c", script, "show", trace_path], check=True)

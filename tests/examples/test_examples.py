"""The example scripts and configs, at small sizes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT_DIRECTORY

EXAMPLES_DIRECTORY = ROOT_DIRECTORY / "examples"
SMALL_RUN_OPTIONS = "--generations 3 --worlds 2"


def run_example(interpreter, script_name, arguments, **environment):
    """Run an example with this Python's `mal` on PATH, assert success, and return its stdout."""
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    process = subprocess.run(
        [interpreter, EXAMPLES_DIRECTORY / script_name, *arguments.split()],
        env=os.environ | dict(PATH=search_path, **environment),
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    "interpreter, script_name, arguments, expected",
    [
        ("bash", "shell_loop.sh", "--steps 100 --runs 2", "0.3 0.0"),
        ("bash", "parallel.sh", SMALL_RUN_OPTIONS, "Difference from global"),
        (sys.executable, "own_learner.py", "", "agents on each choice: [7"),
    ],
)
def test_script_prints_expected_output(interpreter, script_name, arguments, expected):
    assert expected in run_example(interpreter, script_name, arguments)


@pytest.mark.slow
def test_slurm_array_tasks_cover_the_grid(mal):
    """Every task is submitted as an array of one, as with `sbatch --array=2`."""
    assert "#SBATCH --open-mode=append\n" in (EXAMPLES_DIRECTORY / "slurm.sh").read_text()
    config_path = EXAMPLES_DIRECTORY / "grid.toml"
    for task_id in range(4):
        run_example(
            "bash",
            "slurm.sh",
            f"{config_path} {SMALL_RUN_OPTIONS}",
            SLURM_ARRAY_TASK_ID=str(task_id),
            SLURM_ARRAY_TASK_COUNT="1",
        )
        assert len(os.listdir("runs")) == 3 * (task_id + 1)
    dry_run = mal(f"sweep rovers {SMALL_RUN_OPTIONS} --dry-run --config", config_path)
    assert dry_run.stdout.count("done") == 12


def test_coupled_config_and_thrifty_reward_train(mal):
    command_line = f"rovers train {SMALL_RUN_OPTIONS} --json"
    report = mal(f"{command_line} --config", EXAMPLES_DIRECTORY / "coupled.toml").json
    assert len(report["runs"]) == 4
    report = mal(f"{command_line} --reward", f"{EXAMPLES_DIRECTORY}/rewards.py:thrifty").json
    assert len(report["runs"]) == 2

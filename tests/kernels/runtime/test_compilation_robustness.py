"""Results do not depend on the state of the compile cache or on the target CPU."""

import os
import platform
import shutil
from pathlib import Path

import pytest
from helpers import assert_same_numbers, start_command, wait_for_command

import mal_cli
from mal_cli.rovers.settings import REWARDS
from mal_kernels.runtime import cache

SHORT_COMMAND = "popgame --steps 500 --runs 2 --json"


def start_with_cache(command_line, cache_directory, **extra_variables):
    environment = os.environ | dict(MAL_CACHE_DIR=cache_directory, **extra_variables)
    return start_command(command_line, env=environment)


@pytest.mark.slow
def test_results_are_correct_with_a_concurrently_filled_cache_and_a_corrupt_one(mal):
    command_lines = [f"{SHORT_COMMAND} --seed {seed}" for seed in range(8)]
    command_lines += [
        f"rovers train --reward {reward} --generations 5 --worlds 2 --json" for reward in REWARDS
    ]
    command_lines += [command_lines[0], command_lines[-1]]  # two processes write the same trace
    processes = [start_with_cache(command_line, "cache") for command_line in command_lines]
    results = [wait_for_command(process) for process in processes]
    assert any("Compiling" in result.stderr for result in results)
    for command_line, result in zip(command_lines, results, strict=True):
        assert result.json["runs"] == mal(command_line, "--out", "reference").json["runs"]
    warm_result = wait_for_command(start_with_cache(f"{command_lines[0]} --out warm", "cache"))
    assert warm_result.stderr == ""

    for index, path in enumerate(sorted(Path("cache").rglob("*.bin"))):
        content = path.read_bytes()
        midpoint = len(content) // 2
        corrupt_content = content[:midpoint] + b"damage" + content[midpoint + 6 :]
        path.write_bytes(corrupt_content if index % 2 else b"")
    result = wait_for_command(start_with_cache(f"{command_lines[0]} --out recompiled", "cache"))
    assert result.json["runs"] == results[0].json["runs"]


@pytest.mark.slow
def test_a_command_runs_without_a_writable_cache_directory(mal):
    result = wait_for_command(start_with_cache(SHORT_COMMAND, "/dev/null/cache", HOME="/dev/null"))
    assert result.json["runs"] == mal(SHORT_COMMAND, "--out", "reference").json["runs"]


def test_an_edit_to_any_kernel_changes_the_cache_directory(monkeypatch):
    original_directory = cache.get_cache_directory()
    kernels_copy = shutil.copytree(Path(cache.__file__).parents[1], "kernels")
    monkeypatch.setattr(cache, "__file__", f"{kernels_copy}/runtime/cache.py")
    assert cache.get_cache_directory.__wrapped__() == original_directory
    with open(f"{kernels_copy}/rovers/counterfactuals.py", "a") as source_file:
        source_file.write("\n")
    assert cache.get_cache_directory.__wrapped__() != original_directory


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="haswell is an x86-64 CPU")
def test_another_target_cpu_gives_identical_results(mal):
    reward_options = " ".join(f"--reward {reward}" for reward in REWARDS)
    command_lines = (
        f"rovers train {reward_options} --generations 150 --worlds 2",
        f"rovers train {reward_options} --preset tuned --frame heading --sectors 5 "
        "--poi-score inverse --generations 60 --worlds 1",
        "popgame --noise 0.1 --payoff sqrt-share",
        "popgame --learner trial --learner vdbe --learner clean --agents 603 --steps 900 --runs 2",
    )
    environment = os.environ | dict(NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="")
    for command_line in command_lines:
        result = wait_for_command(start_command(f"{command_line} --out haswell", env=environment))
        assert result.exit_code == mal(command_line).exit_code == 0
    for path in Path("runs").glob("*.h5"):
        assert_same_numbers(mal_cli.load(path), mal_cli.load(Path("haswell", path.name)))

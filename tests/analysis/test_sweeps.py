"""Parameter sweeps: on threads, in shards and on a Dask cluster."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from distributed import Client
from helpers import (
    DATA_DIRECTORY,
    ROOT_DIRECTORY,
    assert_same_numbers,
    start_command,
    wait_for_command,
)

import mal_cli
from mal_cli.analysis.grid import plan_grid
from mal_cli.popgame.settings import GameSettings
from mal_cli.rovers.settings import RoverSettings
from mal_cli.running import pool

SWEEP_COMMAND = (
    "sweep popgame --vary epsilon=0.01,0.1 --vary drift=0/0/0.01,0/0.2/0.3 --steps 200 --runs 3"
)


def assert_same_traces(first_directory, second_directory):
    names = sorted(path.name for path in Path(first_directory).iterdir())
    assert names and names == sorted(path.name for path in Path(second_directory).iterdir())
    for name in names:
        assert_same_numbers(
            mal_cli.load(Path(first_directory, name)), mal_cli.load(Path(second_directory, name))
        )


def expand_axis(schema, name, spec):
    points = plan_grid(schema, [f"{name}={spec}"], None, {}, "runs")
    return [getattr(point.settings, name) for point in points]


def test_lists_and_ranges_expand_to_distinct_values():
    assert expand_axis(GameSettings, "alpha", "lin:0.1:0.3:3,1") == [0.1, 0.2, 0.3, 1]
    assert expand_axis(GameSettings, "epsilon", "log:0.001:0.1:3") == [(0.001,), (0.01,), (0.1,)]
    assert expand_axis(GameSettings, "agents", "log:10:1000:5") == [10, 32, 100, 316, 1000]
    assert expand_axis(GameSettings, "capacities", "5/5, 9/8/7") == [(5, 5), (9, 8, 7)]
    assert expand_axis(RoverSettings, "radius", "none,2,2.0") == [None, 2]
    rewards = expand_axis(RoverSettings, "reward", "global/dpp,local")
    assert rewards == [("global", "dpp"), ("local",)]


def test_sweep_writes_one_trace_per_point_and_reruns_only_missing_points(mal):
    assert mal(SWEEP_COMMAND + " --dry-run").stdout.count("missing") == 4
    assert not Path("runs").exists()
    assert "95% interval" in mal(SWEEP_COMMAND).stdout
    trace_paths = mal(SWEEP_COMMAND + " --json").json["traces"]
    expected_trace = mal_cli.play(epsilon=0.1, drift=[0, 0.2, 0.3], steps=200, runs=3)
    assert_same_numbers(mal_cli.load(trace_paths[3]), expected_trace)

    Path(trace_paths[1]).unlink()
    points = mal(SWEEP_COMMAND + " --dry-run --json").json["points"]
    assert [point["state"] for point in points] == ["done", "missing", "done", "done"]
    modification_time = os.stat(trace_paths[0]).st_mtime_ns
    assert mal(SWEEP_COMMAND).exit_code == 0
    assert Path(trace_paths[1]).exists()
    assert os.stat(trace_paths[0]).st_mtime_ns == modification_time


def test_python_sweep_matches_a_single_experiment_and_leaves_no_file():
    traces = mal_cli.sweep("popgame", {"alpha": np.array([0.1, 0.3])}, runs=2, steps=20)
    expected_trace = mal_cli.play(alpha=0.3, runs=2, steps=20)
    assert np.array_equal(traces[1]["greedy_error"], expected_trace["greedy_error"])
    assert not list(Path().rglob("*.h5"))


def test_shards_of_a_toml_grid_equal_the_unsharded_sweep(mal):
    mal(SWEEP_COMMAND + " --out unsharded")
    Path("grid.toml").write_text(
        'steps = 200\nruns = 3\n[vary]\nepsilon = "log:0.01:0.1:2"\ndrift = [0.01, [0, 0.2, 0.3]]\n'
    )
    for shard_index in range(5):
        result = mal(f"sweep popgame --config grid.toml --shard {shard_index}/5 --out shards")
        assert (result.exit_code, result.stdout) == (0, "")
    assert_same_traces("unsharded", "shards")


@pytest.mark.parametrize(
    "options, expected_fragment",
    [
        ("", "nothing is varied"),
        ("--vary size", "NAME=V1,V2"),
        ("--vary sise=1,2", "did you mean size?"),
        ("--vary size=5,0", "--size"),
        ("--vary size=5,6 --size 7", "both varied and given"),
        ("--vary size=5 --vary size=6", "twice"),
        ("--vary size=log:0:1:3", "log:0:1:3"),
        ("--vary coupling=1,9", "coupling=9"),
        ("--vary seed=lin:0:9999:10000 --vary size=lin:1:9:10000", "100,000,000 points"),
        ("--vary worlds=1,100000 --generations 100000000", "GiB"),
        ("--vary size=5,6 --shard 2/2", "--shard"),
        ("--vary size=5,6 --out one.h5", "must be a directory"),
        ("--vary size=5,6 --scheduler nonsense://", "--scheduler"),
    ],
)
def test_every_point_is_validated_before_any_runs(options, expected_fragment, mal):
    mal(f"sweep rovers {options}").assert_refused(expected_fragment)
    assert not list(Path().rglob("*.h5"))


def test_failed_point_is_reported_and_the_others_finish(mal):
    Path("r.py").write_text(
        "def f(episodes):\n"
        "    return episodes.paths[:, :, 1, 0] + 1 // (episodes.settings.seed - 1)\n"
    )
    result = mal("sweep rovers --vary seed=0,1,2 --reward r.py:f --generations 2 --worlds 2")
    assert result.exit_code == 1 and "seed=1 failed: r.py, line 2" in result.stderr
    assert len(list(Path("runs").iterdir())) == 2


def test_memory_error_is_reported_once_per_point(mal, monkeypatch):
    monkeypatch.setattr(pool, "create_engine", lambda settings: bytearray(2**62))
    result = mal(SWEEP_COMMAND)
    assert result.exit_code == 1 and result.stderr.count("failed: ran out of memory") == 4


def test_dry_run_detects_a_corrupt_trace(mal):
    path = Path(mal(SWEEP_COMMAND + " --json").json["traces"][0])
    content = bytearray(path.read_bytes())
    content[content.index(mal_cli.load(path)["capacity"].tobytes()) + 9] ^= 4
    path.write_bytes(content)
    assert mal(SWEEP_COMMAND + " --dry-run --json").json["points"][0]["state"] == "unreadable"
    assert "damaged" in mal(SWEEP_COMMAND).stderr


@pytest.fixture
def cluster(working_directory):
    """A client of a loopback scheduler, and a function that starts a worker in `cluster/`."""
    (working_directory / "cluster").mkdir()
    with ExitStack() as exit_stack:

        def start_process(program, *options):
            command = [
                sys.executable,
                "-m",
                f"distributed.cli.dask_{program}",
                "--host=127.0.0.1",
                "--no-dashboard",
                "--dashboard-address=127.0.0.1:0",
                "--scheduler-file=scheduler.json",
                *options,
            ]
            process = exit_stack.enter_context(
                subprocess.Popen(command, cwd="cluster", stderr=subprocess.DEVNULL)
            )
            exit_stack.callback(process.kill)
            return process

        def start_worker():
            return start_process("worker", "--no-nanny", "--nthreads=1", "--local-directory=.")

        start_process("scheduler", "--port=0")
        client = exit_stack.enter_context(
            Client(scheduler_file="cluster/scheduler.json", timeout=60)
        )
        yield client, start_worker


@pytest.mark.slow
def test_cluster_results_equal_local_results_after_a_worker_is_killed(cluster, mal):
    client, start_worker = cluster
    workers = start_worker(), start_worker()
    Path("pois.csv").write_text("3,4,5\n9,9,2\n")
    shutil.copy(ROOT_DIRECTORY / "examples/rewards.py", "rewards.py")
    shutil.copy(DATA_DIRECTORY / "tasks.py", "tasks.py")
    command_line = (
        "sweep rovers --vary reward=approx,rewards.py:difference,tasks.py:novelty --vary seed=0,1 "
        "--poi-file pois.csv --generations 600 --worlds 2"
    )
    mal(command_line + " --out local")
    client.wait_for_workers(2, timeout=60)
    command_line += f" --scheduler {client.scheduler.address}"

    process = start_command(command_line + " --checkpoint-every 0.1 --out remote")
    while not list(Path("remote").glob("*.h5")) or not all(client.processing().values()):
        assert process.poll() is None, wait_for_command(process)
        time.sleep(0.02)
    workers[0].send_signal(signal.SIGKILL)
    assert wait_for_command(process).exit_code == 0
    assert_same_traces("local", "remote")
    assert not list(Path("cluster").rglob("*.h5"))

    client.run(
        exec,
        "import mal_cli.running.pool as p; p.__version__ = '0.0'; "
        "p.get_source_version.cache_clear()",
        {},
    )
    mal(command_line + " --out other").assert_refused("a worker has mal 0.0")


@pytest.mark.slow
def test_empty_cluster_is_reported_and_a_suspended_worker_is_skipped(cluster, mal):
    client, start_worker = cluster
    command_line = f"{SWEEP_COMMAND} --scheduler {client.scheduler.address}"
    process = start_command(command_line + " --out delayed")
    assert "Waiting for a worker" in process.stderr.readline()
    first_worker = start_worker()
    assert wait_for_command(process).exit_code == 0

    start_worker()
    client.wait_for_workers(2, timeout=60)
    first_worker.send_signal(signal.SIGSTOP)
    result = mal(command_line + " --out remote")
    assert result.exit_code == 0 and "is not responding" in result.stderr
    assert_same_traces("delayed", "remote")


@pytest.mark.slow
def test_tasks_are_resubmitted_from_a_suspended_worker_and_wait_if_no_worker_remains(cluster):
    client, start_worker = cluster
    workers = start_worker(), start_worker()
    client.wait_for_workers(2, timeout=60)
    command_line = f"sweep popgame --vary seed=0,1 --runs 2 --steps {10**11} --checkpoint-every 0.1"
    process = start_command(f"{command_line} --scheduler {client.scheduler.address}")

    def read_step_counts():
        paths = sorted(Path("runs").glob("*.h5"))
        return [step_count for path in paths for step_count in mal_cli.load(path)["done"].flat]

    def wait_for_message(fragment):
        assert any(fragment in line for line in process.stderr)

    try:
        while len(read_step_counts()) < 4:
            assert process.poll() is None
            time.sleep(0.05)
        workers[0].send_signal(signal.SIGSTOP)
        wait_for_message("is not responding")
        initial_step_counts = read_step_counts()
        deadline = time.monotonic() + 120
        while not np.greater(read_step_counts(), initial_step_counts).all():
            assert time.monotonic() < deadline, "a run made no progress"
            time.sleep(0.05)
        for worker in workers:
            worker.kill()
        wait_for_message("Waiting for a worker")
    finally:
        process.terminate()
    assert wait_for_command(process).exit_code == 143


def test_worker_checks_its_version_on_every_task():
    with pytest.raises(ValueError, match="a worker has mal"):
        pool.run_task(GameSettings.from_options(), [((0, 0), None)], 1, None, "another")

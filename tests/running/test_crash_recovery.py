"""Recovery from SIGKILL, stop signals, a full disk and concurrent writers.

Set MAL_TEST_KILLS=50 for a longer stress test.
"""

import os
import pty
import random
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest
from helpers import (
    DATA_DIRECTORY,
    MAL_COMMAND,
    assert_same_numbers,
    start_command,
    wait_for_command,
)

import mal_cli
from mal_cli.popgame.settings import GameSettings
from mal_cli.running.runner import ExecutionOptions, execute_experiment

KILL_COUNT = int(os.environ.get("MAL_TEST_KILLS", 4))
LONG_COMMANDS = {
    "state": f"rovers train --reward {DATA_DIRECTORY}/tasks.py:novelty --worlds 2 "
    f"--generations {KILL_COUNT * 500}",
    "rovers": "rovers train --reward approx-std --reward critic --worlds 2 "
    f"--generations {KILL_COUNT * 700} --resample-worlds",
    "popgame": "popgame --epsilon 0.01 --epsilon 0.2 --noise 0.01 --runs 2 "
    f"--steps {KILL_COUNT * 200_000}",
    "sweep": "sweep rovers --vary seed=0,1,2 --vary reward=dpp,approx --worlds 1 "
    f"--generations {KILL_COUNT * 700}",
}


def load_traces(directory):
    return {path.name: mal_cli.load(path) for path in Path(directory).glob("*.h5")}


def read_total_progress(directory):
    return sum(trace.progress for trace in load_traces(directory).values())


def wait_for_progress(process, directory):
    """Wait until `process` exits or saves more progress in `directory`."""
    initial_progress = read_total_progress(directory)
    while read_total_progress(directory) <= initial_progress and process.poll() is None:
        time.sleep(0.01)


def assert_resumed_run_matches_reference(command_line, mal):
    assert mal(f"{command_line} --out interrupted").exit_code == 0
    assert mal(f"{command_line} --out reference").exit_code == 0
    file_names = sorted(os.listdir("interrupted"))
    assert file_names == sorted(os.listdir("reference")), "temporary files must be removed"
    resumed_traces = load_traces("interrupted")
    for name, reference_trace in load_traces("reference").items():
        assert_same_numbers(reference_trace, resumed_traces[name])


@pytest.mark.slow
@pytest.mark.parametrize("name", LONG_COMMANDS)
def test_sigkill_at_random_times_loses_no_checkpoint_and_changes_no_result(name, mal):
    rng, killed_count = random.Random(0), 0
    for _ in range(KILL_COUNT):
        process = start_command(f"{LONG_COMMANDS[name]} --out interrupted --checkpoint-every 0.01")
        wait_for_progress(process, "interrupted")
        time.sleep(rng.uniform(0, 0.08))
        saved_progress = read_total_progress("interrupted")
        process.kill()
        killed_count += wait_for_command(process).exit_code == -signal.SIGKILL
        assert read_total_progress("interrupted") >= saved_progress > 0
    assert killed_count > KILL_COUNT / 2
    trace_name = next(iter(load_traces("interrupted")))
    Path("interrupted", f".{trace_name}.0123456789ab.tmp").touch()
    assert_resumed_run_matches_reference(LONG_COMMANDS[name], mal)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name, signal_number, expected_exit_code",
    [
        ("rovers", signal.SIGINT, 130),
        ("popgame", signal.SIGTERM, 143),
        ("popgame", signal.SIGHUP, 129),
        ("popgame", signal.SIGUSR1, 128 + signal.SIGUSR1),
    ],
)
def test_a_signal_saves_a_checkpoint_and_prints_how_to_resume(
    name, signal_number, expected_exit_code, mal
):
    command_line = f"{LONG_COMMANDS[name]} --out interrupted/run.h5"
    process = start_command(f"{command_line} --jobs 1 --checkpoint-every 0.01")
    wait_for_progress(process, "interrupted")
    process.send_signal(signal_number)
    result = wait_for_command(process)
    assert result.exit_code == expected_exit_code
    assert "the same command again" in result.stderr
    assert not result.stdout
    assert "Unfinished" in mal("show interrupted/run.h5").stdout
    assert "Resuming" in mal(command_line).stderr


@pytest.mark.slow
@pytest.mark.parametrize("is_nohup", [False, True])
def test_closing_the_terminal_stops_with_a_checkpoint_unless_under_nohup(is_nohup):
    primary_fd, secondary_fd = pty.openpty()

    def set_controlling_terminal():
        os.login_tty(secondary_fd)
        signal.signal(signal.SIGHUP, signal.SIG_IGN if is_nohup else signal.SIG_DFL)

    checkpoint_seconds = 0.1 if is_nohup else 1000
    command_line = f"popgame --steps {10**11} --runs 1 --checkpoint-every {checkpoint_seconds}"
    process = subprocess.Popen(
        [*MAL_COMMAND, *command_line.split()],
        preexec_fn=set_controlling_terminal,
        env=os.environ | dict(TERM="xterm"),
    )
    os.close(secondary_fd)
    try:
        terminal_output = b""
        while terminal_output.count(b"equilibrium") < 3:  # a heading of the live progress table
            terminal_output += os.read(primary_fd, 4096)
        os.close(primary_fd)
        if is_nohup:
            for _ in range(8):
                wait_for_progress(process, "runs")
            process.terminate()
        assert process.wait(60) == (143 if is_nohup else 129)
    finally:
        process.kill()
    assert read_total_progress("runs") > 0


def test_a_signal_before_the_first_periodic_checkpoint_saves_the_progress():
    def raise_sigint_after_progress(job):
        if job.trace.progress:
            signal.raise_signal(signal.SIGINT)

    settings = GameSettings.from_options(steps=10**11)
    with pytest.raises(KeyboardInterrupt):
        execute_experiment(
            settings, "runs", ExecutionOptions.pop_from_options({}), raise_sigint_after_progress
        )
    assert 0 < read_total_progress("runs") < 1


@pytest.mark.slow
def test_a_full_disk_gives_a_one_line_error_and_preserves_the_last_checkpoint():
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999))

    command_line = f"{LONG_COMMANDS['popgame']} --checkpoint-every 0.01 --out interrupted"
    process = start_command(command_line)
    wait_for_progress(process, "interrupted")
    process.terminate()
    wait_for_command(process)
    saved_progress = read_total_progress("interrupted")
    result = wait_for_command(start_command(command_line, preexec_fn=limit_file_size))
    assert result.exit_code == 1
    assert result.stderr.splitlines()[-1].startswith("Error: can't write interrupted/")
    assert "Traceback" not in result.stderr
    assert read_total_progress("interrupted") == saved_progress
    assert len(os.listdir("interrupted")) == 1


@pytest.mark.slow
def test_only_one_of_several_concurrent_experiments_with_one_output_file_succeeds():
    processes = [
        start_command(f"popgame --steps 500 --runs 2 --json --seed {seed} --out one.h5")
        for seed in range(4)
    ]
    results = [wait_for_command(process) for process in processes]
    (successful_result,) = [result for result in results if result.exit_code == 0]
    assert successful_result.json["settings"]["seed"] == mal_cli.load("one.h5").settings.seed

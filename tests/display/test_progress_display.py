"""The live progress table and the estimate of the remaining time."""

import os
import pty
import subprocess
import time

import pytest
from helpers import MAL_COMMAND

from mal_cli.display.progress import RemainingTimeEstimator
from mal_kernels.runtime import compile_time


@pytest.mark.slow
@pytest.mark.parametrize(
    "command_line, expected_fragments",
    [
        ("rovers train --worlds 4", ["generation", "fraction", "▁", "loss", "left"]),
        ("popgame --steps 3000000 --runs 8", ["step", "equilibrium", "left"]),
        ("sweep rovers --vary seed=1,2 --worlds 2", ["points done", "seed=1"]),
    ],
)
def test_terminal_shows_a_live_table_that_respects_no_color(command_line, expected_fragments):
    parent_fd, child_fd = pty.openpty()
    environment = os.environ | dict(TERM="xterm", COLUMNS="80", NO_COLOR="1")
    command = [*MAL_COMMAND, *command_line.split(), "--jobs=1", "--json"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=child_fd, env=environment
    ) as process:
        os.close(child_fd)
        terminal_output = b""
        with open(parent_fd, "rb", buffering=0) as terminal:
            try:
                while chunk := terminal.read(4096):
                    terminal_output += chunk
            except OSError:  # Linux raises EIO once the child has closed its end
                pass
        assert process.stdout.read().startswith(b"{")
    assert (
        all(fragment in terminal_output.decode() for fragment in expected_fragments)
        and b"[3" not in terminal_output
    )


def test_remaining_time_excludes_compilation(monkeypatch):
    now = [time.monotonic()]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(compile_time, "_end_time", 0)
    estimator = RemainingTimeEstimator()

    def advance_clock(seconds, fraction):
        now[0] += seconds
        return estimator.format_estimate(fraction)

    assert [advance_clock(1, fraction) for fraction in (0, 0.1, 0.2)] == ["-", "-", "0:08"]
    with compile_time.record_compilation():
        assert advance_clock(100, 0.25) == "-"
        now[0] += 1
    assert [advance_clock(1, fraction) for fraction in (0.3, 0.4, 0.5)] == ["-", "-", "0:05"]

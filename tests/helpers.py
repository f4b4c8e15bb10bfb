"""Paths, subprocess helpers and assertions that tests of several packages share."""

import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

ROOT_DIRECTORY = Path(__file__).resolve().parents[1]
DATA_DIRECTORY = ROOT_DIRECTORY / "tests/data"
MAL_COMMAND = [sys.executable, "-m", "mal_cli"]


class CommandResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.exit_code == 0, self.stderr
        return json.loads(self.stdout, parse_constant=pytest.fail)

    def assert_refused(self, *expected_fragments):
        """Assert exit code 2 and one error line that contains each of `expected_fragments`."""
        assert (self.exit_code, self.stdout) == (2, ""), self
        (line,) = [line for line in self.stderr.splitlines() if not line.startswith("Compiling")]
        assert line.startswith("Error: ")
        for fragment in expected_fragments:
            assert fragment in line


def start_command(command_line, **popen_options):
    """Start `mal COMMAND_LINE` in a subprocess."""
    pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    return subprocess.Popen([*MAL_COMMAND, *command_line.split()], **pipes, **popen_options)


def wait_for_command(process):
    stdout, stderr = process.communicate(timeout=300)
    return CommandResult(process.returncode, stdout, stderr)


def assert_same_numbers(first_trace, second_trace):
    assert first_trace.arrays.keys() == second_trace.arrays.keys()
    for name in first_trace.arrays:
        np.testing.assert_array_equal(first_trace[name], second_trace[name], err_msg=name)

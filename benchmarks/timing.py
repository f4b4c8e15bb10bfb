"""Timers and CPU pinning for the benchmarks."""

import contextlib
import json
import os
import subprocess
import sys
import time

import numpy as np

_AVAILABLE_CPUS = sorted(os.sched_getaffinity(0))
# A child inherits its parent's peak memory, so a small intermediate process starts each command.
_LAUNCHER_SCRIPT = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
seconds = time.perf_counter() - start_time
print([seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024])
"""


@contextlib.contextmanager
def pin_to_cores(core_count):
    """Restrict this process to the last `core_count` of the CPUs that it was started with."""
    previous_affinity = os.sched_getaffinity(0)
    os.sched_setaffinity(0, _AVAILABLE_CPUS[-core_count:])
    yield
    os.sched_setaffinity(0, previous_affinity)


def time_call(function, *args, repeat_count=3, clock=time.perf_counter, **kwargs):
    """Return the minimum seconds on `clock` of `repeat_count` calls `function(*args, **kwargs)`."""
    durations = []
    for _ in range(repeat_count):
        start_time = clock()
        function(*args, **kwargs)
        durations.append(clock() - start_time)
    return min(durations)


def time_interleaved(*functions, repeat_count=3, clock=time.perf_counter):
    """Call `functions` round-robin `repeat_count` times; return their minimum `clock` seconds."""
    durations = [
        [time_call(function, repeat_count=1, clock=clock) for function in functions]
        for _ in range(repeat_count)
    ]
    return np.min(durations, 0).tolist()


def time_command(command_line, repeat_count=3, **environment):
    """Return [seconds, peak megabytes] of the fastest run of a `mal` command.

    Args:
        command_line: The arguments of `mal`. `{repeat}` is replaced by the index of the repeat.
        repeat_count: The number of runs.
        **environment: Additional environment variables.
    """
    launcher = [sys.executable, "-c", _LAUNCHER_SCRIPT, sys.executable, "-m", "mal_cli"]
    measurements = []
    for repeat in range(repeat_count):
        command = [*launcher, *command_line.format(repeat=repeat).split()]
        process = subprocess.run(
            command, env=os.environ | environment, check=True, capture_output=True
        )
        measurements.append(json.loads(process.stdout))
    return min(measurements)

"""mal respects ulimit, cgroup and Slurm limits on memory and CPUs."""

import os
import resource
import sys
from pathlib import Path

import pytest
from helpers import start_command, wait_for_command

import mal_cli
from mal_cli.envs import GameEnvironment, RoverVectorEnvironment
from mal_cli.running import limits
from mal_cli.running.runner import ExecutionOptions

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="requires Linux")
LARGE_GAME_COMMAND = "popgame --agents 20000000 --steps 2 --runs 1"


@linux_only
@pytest.mark.parametrize("flag, limit", [("-v", resource.RLIMIT_AS), ("-d", resource.RLIMIT_DATA)])
def test_an_experiment_that_exceeds_a_ulimit_is_refused(flag, limit):
    process = start_command(
        LARGE_GAME_COMMAND, preexec_fn=lambda: resource.setrlimit(limit, (2**31, 2**31))
    )
    wait_for_command(process).assert_refused(f"ulimit {flag}")


CGROUP_V1_FILES = {
    "cgroup": "4:memory:/box/job/step\n2:cpu,cpuacct:/box/job/step\n0::/",
    "mountinfo": "1 0 0:1 /box m rw - cgroup cgroup rw,memory\n"
    "2 0 0:2 / c rw shared:1 - cgroup cgroup rw,cpu,cpuacct",
    "m/job/memory.limit_in_bytes": 2**31,
    "m/job/step/memory.limit_in_bytes": 2**63 - 4096,
    "c/box/cpu.cfs_quota_us": 250000,
    "c/box/cpu.cfs_period_us": 100000,
    "c/box/job/step/cpu.cfs_quota_us": -1,
    "c/box/job/step/cpu.cfs_period_us": 100000,
}
CGROUP_V2_FILES = {
    "cgroup": "0::/job/step",
    "mountinfo": "1 0 0:1 / g rw - cgroup2 cgroup2 rw",
    "g/job/memory.max": 2**31,
    "g/job/step/memory.max": "max",
    "g/cpu.max": "250000 100000",
    "g/job/cpu.max": "800000 100000",
    "g/job/step/cpu.max": "max 100000",
}
CGROUP_V2_HIGH_FILES = CGROUP_V2_FILES | {"g/job/memory.max": "max", "g/job/memory.high": 2**31}


@pytest.mark.parametrize(
    "files", [CGROUP_V1_FILES, CGROUP_V2_FILES, CGROUP_V2_HIGH_FILES], ids=["v1", "v2", "v2-high"]
)
def test_the_limits_of_ancestor_cgroups_apply(files, working_directory, mal, monkeypatch):
    monkeypatch.setattr(limits, "_PROCESS_DIRECTORY", working_directory)
    monkeypatch.delenv("SLURM_CPUS_PER_TASK", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert ExecutionOptions.pop_from_options({}).thread_count == 64
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{content}\n")
    assert ExecutionOptions.pop_from_options({}).thread_count == 3
    mal(LARGE_GAME_COMMAND).assert_refused("cgroup")
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "2")
    assert ExecutionOptions.pop_from_options({}).thread_count == 2


def test_replays_and_environments_that_exceed_the_memory_limit_are_refused(mal, monkeypatch):
    mal_cli.train(generations=1, out="t.h5")
    memory_limit = limits.MemoryLimit(2**30, "the test has")
    monkeypatch.setattr(limits, "get_memory_limit", lambda: memory_limit)
    mal("rovers replay t.h5 --new-worlds 10000 --steps 20000").assert_refused("of memory")
    mal("rovers replay t.h5 --new-worlds 100 --steps 2000 --out a.csv").assert_refused("of memory")
    with pytest.raises(ValueError, match="of memory"):
        RoverVectorEnvironment(10**6, rovers=100)
    with pytest.raises(ValueError, match="of memory"):
        GameEnvironment(agents=10**8)

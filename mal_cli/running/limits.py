"""The CPUs and memory available to this process, under cgroup, ulimit and Slurm limits."""

import math
import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import psutil

from ..errors import InputError

_PROCESS_DIRECTORY = Path("/proc/self")


class MemoryLimit(NamedTuple):
    available_bytes: int
    description: str  # names the limit in an error message, where the size follows it


def _read_kernel_file(path: Path) -> str:
    """Return the text of the procfs or cgroup file `path`, or "" (no limit) if it is unreadable."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def _find_cgroup_directories(process_directory: Path, controller: str) -> Iterator[Path]:
    """Yield the directories of a process's cgroup and its ancestors, whose limits all apply.

    Args:
        process_directory: The process's directory in procfs.
        controller: "cpu" or "memory".
    """
    cgroups: dict[str, PurePosixPath] = {}  # by controller; cgroup v2 has one entry, under ""
    for line in _read_kernel_file(process_directory / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        cgroups |= dict.fromkeys(controllers.split(","), PurePosixPath(path))
    for line in _read_kernel_file(process_directory / "mountinfo").splitlines():
        fields = line.split(" ")
        mount_root, mount_point = fields[3], fields[4]
        filesystem_type, mount_options = fields[-3], fields[-1].split(",")
        if filesystem_type == "cgroup2":
            cgroup = cgroups.get("")
        elif filesystem_type == "cgroup" and controller in mount_options:
            cgroup = cgroups.get(controller)
        else:
            continue
        # A container mounts only the subtree under `mount_root`.
        if cgroup and cgroup.is_relative_to(mount_root):
            relative_path = cgroup.relative_to(mount_root)
            for directory in (relative_path, *relative_path.parents):
                yield Path(mount_point, directory)


def _read_limits(*paths: Path) -> list[int]:
    """Return the integers in the files at `paths`, skipping "max" and -1, which mean no limit."""
    tokens = (token for path in paths for token in _read_kernel_file(path).split())
    return [int(token) for token in tokens if token.isdigit()]


@cache
def _read_cgroup_memory_limits(process_directory: Path) -> list[int]:
    file_names = "memory.max", "memory.high", "memory.limit_in_bytes"
    directories = _find_cgroup_directories(process_directory, "memory")
    return _read_limits(*(directory / name for directory in directories for name in file_names))


def count_available_cpus() -> int:
    """Return the minimum of the CPU affinity count, Slurm's allocation and the cgroup quotas."""
    if hasattr(os, "sched_getaffinity"):
        cpu_counts = [len(os.sched_getaffinity(0))]
    else:
        cpu_counts = [os.cpu_count() or 1]
    if (slurm_cpu_count := os.environ.get("SLURM_CPUS_PER_TASK", "")).isdecimal():
        cpu_counts.append(int(slurm_cpu_count))
    file_names = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"
    for directory in _find_cgroup_directories(_PROCESS_DIRECTORY, "cpu"):
        match _read_limits(*(directory / name for name in file_names)):
            case [quota, period]:
                cpu_counts.append(math.ceil(quota / period))
    return max(min(cpu_counts), 1)


def get_memory_limit() -> MemoryLimit:
    """Return the lowest limit. Current usage is subtracted from cgroup and ulimit limits."""
    usage = psutil.Process().memory_info()
    limits = [MemoryLimit(psutil.virtual_memory().total, "the machine has")]
    for limit_bytes in _read_cgroup_memory_limits(_PROCESS_DIRECTORY):
        description = "the job's or container's limit (cgroup) leaves"
        limits.append(MemoryLimit(limit_bytes - usage.rss, description))
    if sys.platform == "linux":  # macOS doesn't enforce these limits, and Windows has none
        import resource

        for flag, resource_id, used_bytes in (
            ("-v", resource.RLIMIT_AS, usage.vms),
            ("-d", resource.RLIMIT_DATA, usage.data),
        ):
            if (limit_bytes := resource.getrlimit(resource_id)[0]) != resource.RLIM_INFINITY:
                limits.append(MemoryLimit(limit_bytes - used_bytes, f"`ulimit {flag}` leaves"))
    available_bytes, description = min(limits)
    return MemoryLimit(max(available_bytes, 0), description)


def _format_size(byte_count: int) -> str:
    if byte_count >= 2**30:
        return f"{byte_count / 2**30:,.1f} GiB"
    return f"{byte_count / 2**20:,.0f} MiB"


def check_memory(required_bytes: int, condition: str = "") -> None:
    """Raise `InputError` if `required_bytes` exceeds the available memory.

    Args:
        required_bytes: The estimated peak allocation.
        condition: Text that follows the required size in the message, such as " with --jobs 4".
    """
    limit = get_memory_limit()
    if required_bytes > limit.available_bytes:
        raise InputError(
            f"this needs about {_format_size(required_bytes)} of memory{condition}, "
            f"and {limit.description} {_format_size(limit.available_bytes)}"
        )

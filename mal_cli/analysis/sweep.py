"""Running the points of a sweep or a search, each with its own trace."""

from pathlib import Path
from typing import NamedTuple

from ..atomic_io import prepare_output_path
from ..config.settings import Settings
from ..config.validators import IntRange
from ..errors import InputError, MalError
from ..running.behaviour import probe_functions
from ..running.job import Job, check_runnable
from ..running.runner import ExecutionOptions, ProgressCallback, run_jobs
from ..traces import store


class SweepPoint(NamedTuple):
    """One experiment of a sweep."""

    label: str  # identifies the point in messages
    settings: Settings
    path: Path  # of its trace

    def get_status(self) -> str:
        """Return `done`, `partial`, `missing`, or `unreadable` if the trace would be rejected."""
        try:
            trace = store.read_matching_trace(self.path, self.settings)
        except InputError:
            return "unreadable"
        if trace is None:
            return "missing"
        return "done" if trace.complete else "partial"


def check_point_resources(points: list[SweepPoint], execution_options: ExecutionOptions) -> None:
    """Raise `InputError` if any of `points` exceeds a resource limit under `execution_options`."""
    thread_count = 1 if execution_options.scheduler else execution_options.thread_count
    for point in points:
        try:
            check_runnable(point.settings, thread_count)
        except InputError as error:
            raise InputError(f"{point.label}: {error}") from None


def probe_points(points: list[SweepPoint]) -> list[SweepPoint]:
    """Return `points` with their user functions' behaviour, which is part of each trace name."""
    probed_points = []
    for point in points:
        if point.settings.list_functions():
            try:
                settings = probe_functions(point.settings)
            except InputError as error:
                raise InputError(f"{point.label}: {error}") from None
            point = SweepPoint(
                point.label, settings, store.make_trace_path(point.path.parent, settings)
            )
        probed_points.append(point)
    return probed_points


def select_shard(points: list[SweepPoint], shard_spec: str) -> list[SweepPoint]:
    """Return `points[I::N]`, where `shard_spec` is "I/N"."""
    index_text, separator, count_text = shard_spec.partition("/")
    if not separator:
        raise InputError(f"--shard takes I/N, such as 0/4, not {shard_spec!r}")
    shard_count = IntRange(1, 10**9).parse_named_value(count_text, "--shard I/N: N")
    shard_index = IntRange(0, shard_count - 1).parse_named_value(index_text, "--shard I/N: I")
    return points[shard_index::shard_count]


def run_points(
    points: list[SweepPoint],
    execution_options: ExecutionOptions,
    watcher: ProgressCallback | None = None,
) -> dict[str, Exception]:
    """Run or resume all points. The failure of one does not stop the others.

    Args:
        points: The points to run.
        execution_options: Threads, cluster and checkpoint options.
        watcher: Called with a point's job whenever it makes progress.

    Returns:
        The exception of each failed point, by label.
    """
    unstarted_points = [point for point in points if not point.path.exists()]
    if unstarted_points:
        prepare_output_path(unstarted_points[0].path)

    def handle_progress(job: Job) -> None:
        if watcher:
            watcher(job)
        if job.is_closed:
            job.trace = None  # the traces of a large grid would not all fit in memory

    jobs = [Job(point.settings, point.path, execution_options.force) for point in points]
    run_jobs(jobs, execution_options, handle_progress)
    return {point.label: job.error for point, job in zip(points, jobs, strict=True) if job.error}


def run_points_or_raise(
    points: list[SweepPoint],
    execution_options: ExecutionOptions,
    watcher: ProgressCallback | None = None,
) -> None:
    """Call `run_points` with the same arguments, then raise the first failed point's exception."""
    if errors := run_points(points, execution_options, watcher):
        label, error = next(iter(errors.items()))
        raise prefix_error_message(label, error)


def prefix_error_message(prefix: str, error: Exception) -> Exception:
    """Return `error`, with `prefix` prepended to its message if it is a user-facing error."""
    if isinstance(error, MalError):
        error.args = (f"{prefix}: {error}",)
    return error

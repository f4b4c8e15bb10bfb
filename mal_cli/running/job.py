"""A job: the scheduling state of one experiment, and its trace."""

import math
import time
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..config.settings import Settings
from ..domains import create_engine
from ..engine import RunState
from ..errors import InputError, UnreadableFileError
from ..results.trace import BatchKey, LibraryVersions, RunKey, Trace
from ..traces import store
from ..traces.allocation import allocate_trace, compute_trace_bytes
from .limits import check_memory

MAX_RUN_COUNT = 10**6  # per trace
_TARGET_BATCH_SECONDS = 0.05
_MAX_BATCH_GROWTH = 8  # the maximum ratio of a batch's size to the previous one's

# The runs of one task, with the state to resume from, or None for a run that has not started.
Batch = list[tuple[RunKey, RunState | None]]


class TaskResult(NamedTuple):
    """The result of advancing a batch of runs for one time slice."""

    states: dict[RunKey, RunState]  # of the runs that were advanced individually
    finished_batches: dict[BatchKey, RunState]  # the results of `Engine.complete_short_runs`
    elapsed_seconds: float
    library_versions: LibraryVersions  # of the process that ran the task


def check_runnable(settings: Settings, thread_count: int) -> None:
    """Raise `InputError` if the experiment `settings` can't run on `thread_count` local threads.

    This checks the number of runs, the required memory and the engine's inputs.
    """
    run_count = len(settings.methods) * len(settings.replicates)
    if run_count > MAX_RUN_COUNT:
        raise InputError(f"{run_count:,} runs in one trace exceed the limit of {MAX_RUN_COUNT:,}")
    engine = create_engine(settings)
    trace_bytes = compute_trace_bytes(engine)
    checkpoint_bytes, working_bytes = engine.estimate_run_bytes()
    state_bytes = checkpoint_bytes + trace_bytes // run_count
    # Writing copies the trace. A pending run's state is also copied by the task that advances it.
    required_bytes = (
        2 * trace_bytes
        + 3 * min(run_count, 2 * thread_count) * state_bytes
        + min(run_count, thread_count) * working_bytes
    )
    check_memory(required_bytes, f" with --jobs {thread_count}")
    engine.check_inputs()


class Job:
    """Splits a trace's unfinished runs into batches, merges their results, and saves checkpoints.

    Args:
        settings: The experiment.
        path: The trace file to resume and write, or None to keep the trace in memory.
        force: Whether to overwrite a file at `path` that is not a reusable trace of `settings`.
        reserve_path: Whether to write an empty trace on opening, so that no concurrent experiment
            can use `path`.
    """

    def __init__(
        self, settings: Settings, path: Path | None, force: bool = False, reserve_path: bool = False
    ) -> None:
        self.settings = settings
        self.path = path
        self.trace: Trace | None = None
        self.error: Exception | None = None
        self.initial_progress = 0.0  # the completed fraction when the trace was opened
        self.pending_task_count = 0
        self.is_closed = False  # whether the job has finished or failed
        self._force = force
        self._reserve_path = reserve_path
        self._paused_runs: deque[RunKey] = deque()
        self._unstarted_runs: Iterator[RunKey] = iter(())
        self._batch_size = 1
        self._last_save_time = 0.0
        self._has_unsaved_results = False

    def open_trace(self) -> None:
        """Load or create the trace and queue its unfinished runs, unless it is already open."""
        if self.trace is not None:
            return
        try:
            self.trace = store.read_matching_trace(self.path, self.settings) if self.path else None
            self._force = False
        except InputError as error:
            # An unreadable file may be an intact trace of these settings, so it is never replaced.
            if not self._force or isinstance(error, UnreadableFileError):
                raise
        if self.trace is None:
            self.trace = allocate_trace(create_engine(self.settings))
            self.trace.path = self.path
            if self._reserve_path:
                self._save_trace()
        create_engine(self.settings).log_notes()
        self.initial_progress = self.trace.progress
        self._last_save_time = time.monotonic()
        self._paused_runs.extend(self.trace.checkpoints)
        # In replicate-major order, so that all methods progress at the same rate.
        self._unstarted_runs = (
            (int(method_index), int(replicate_index))
            for replicate_index, method_index in np.argwhere(self.trace["done"].T == 0)
        )

    def pop_batch(self) -> Batch:
        """Dequeue one paused run, or else several unstarted runs. Return [] if there are none."""
        if self.trace is None or self.error:
            return []
        if self._paused_runs:
            key = self._paused_runs.popleft()
            return [(key, self.trace.get_run_state(key))]
        return [(key, None) for key in islice(self._unstarted_runs, self._batch_size)]

    def merge_result(self, result: TaskResult) -> None:
        """Merge `result` into the trace, and queue its unfinished runs again."""
        assert self.trace is not None
        self.trace.record_library_versions(result.library_versions)
        run_count = len(result.states) + sum(len(indices) for _, indices in result.finished_batches)
        self._has_unsaved_results |= run_count > 0
        for batch_key, stacked_variables in result.finished_batches.items():
            self.trace.merge_finished_runs(batch_key, stacked_variables)
        for key, state in result.states.items():
            self.trace.merge_run_state(key, state)
            if key in self.trace.checkpoints:
                self._paused_runs.append(key)
        # Short runs are batched, or the overhead of a task would exceed their run time.
        growth = min(_TARGET_BATCH_SECONDS / (result.elapsed_seconds + 1e-9), _MAX_BATCH_GROWTH)
        self._batch_size = max(1, math.floor(run_count * growth))

    def _save_trace(self) -> None:
        if self.path and self.trace:
            store.save_trace(self.trace, self.path, self._force)
        self._force = False
        self._has_unsaved_results = False
        self._last_save_time = time.monotonic()

    def save_checkpoint(self, min_interval_seconds: float = 0.0) -> None:
        """Save any unsaved results, if the last save was at least `min_interval_seconds` ago."""
        if not self._has_unsaved_results:
            return
        if time.monotonic() - self._last_save_time >= min_interval_seconds:
            self._save_trace()

    def remove_empty_trace(self) -> None:
        """Delete the file that reserves the path, if no process has written results to it."""
        if self._reserve_path and self.path and self.trace and not self.trace.progress:
            stored_trace = store.read_matching_trace(self.path, self.settings, progress_only=True)
            if stored_trace and not stored_trace.progress:
                self.path.unlink(missing_ok=True)

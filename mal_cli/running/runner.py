"""The scheduler of jobs: it submits tasks, saves checkpoints, and handles signals and progress."""

import logging
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from ..atomic_io import prepare_output_path, remove_stale_temp_files
from ..config.settings import Settings
from ..config.validators import FloatRange, IntRange
from ..errors import MalError, OutOfMemoryError, SignalInterrupt
from ..results.trace import Trace
from ..traces import store
from ..traces.inputs import check_outputs
from .behaviour import probe_functions
from .job import Job, check_runnable
from .limits import count_available_cpus
from .pool import Pool, open_cluster_pool, open_local_pool, run_task

_POLL_INTERVAL_SECONDS = 0.1  # between checks for signals and due checkpoints
_GRACE_PERIOD_SECONDS = 0.8  # for pending tasks to return after a signal
# Sent when the terminal closes, or by a batch system before it kills a job. No platform has all.
_OPTIONAL_STOP_SIGNALS = "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGXCPU", "SIGBREAK"

log = logging.getLogger("mal")
# Called periodically with every open job, and when a job closes.
ProgressCallback = Callable[[Job], None]


class ExecutionOptions(NamedTuple):
    """The options that control how experiments are executed. None of them affects a result."""

    thread_count: int
    checkpoint_every: float  # seconds
    force: bool  # whether to overwrite an output file that is not a reusable trace
    scheduler: str | None  # the address of a Dask scheduler, or None for local threads
    config: str | os.PathLike[str] | None = None  # an input, which `force` must not overwrite

    @classmethod
    def pop_from_options(cls, options: dict[str, Any], config: Any = None) -> "ExecutionOptions":
        """Remove the execution options from a user's options, and validate them.

        Args:
            options: `jobs`, `checkpoint_every`, `force` and `scheduler` are popped from this.
            config: The path of the TOML file. The default is `options["config"]`, if present.
        """
        thread_count = options.pop("jobs", None)
        checkpoint_seconds = options.pop("checkpoint_every", 30)
        if thread_count is None:
            thread_count = count_available_cpus()
        else:
            thread_count = IntRange(1, 4096).parse_named_value(thread_count, "--jobs")
        return cls(
            thread_count,
            FloatRange(0, 1e9).parse_named_value(checkpoint_seconds, "--checkpoint-every"),
            bool(options.pop("force", False)),
            options.pop("scheduler", None),
            config or options.get("config"),
        )


@contextmanager
def _defer_stop_signals() -> Iterator[list[int]]:
    """Yield a list to which stop signals are appended, so that none interrupts a write."""
    received_signals: list[int] = []

    def record_signal(signal_number: int, frame: object) -> None:
        received_signals.append(signal_number)

    stop_signals = []
    if threading.current_thread() is threading.main_thread():
        for name in _OPTIONAL_STOP_SIGNALS:
            # A signal that `nohup` ignores, or that the calling program handles, keeps its handler.
            if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
                stop_signals.append(getattr(signal, name))
        stop_signals += [signal.SIGINT, signal.SIGTERM]
    previous_handlers = {
        signal_number: signal.signal(signal_number, record_signal) for signal_number in stop_signals
    }
    try:
        yield received_signals
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)


@contextmanager
def _capture_job_error(job: Job) -> Iterator[None]:
    """Store the first exception of `job` in `job.error`, so that the other jobs continue."""
    try:
        yield
    except MemoryError:
        job.error = job.error or OutOfMemoryError()
    except Exception as error:
        job.error = job.error or error


class _JobScheduler:
    """Runs `jobs` on `pool` in order, opening a job only when the earlier ones leave capacity."""

    def __init__(self, jobs: Iterable[Job], pool: Pool, on_progress: ProgressCallback) -> None:
        self.queued_jobs = deque(jobs)
        self.open_jobs: list[Job] = []
        self.pending_futures: dict[Future[Any], Job] = {}
        self.pool = pool
        self.on_progress = on_progress

    def count_threads_per_run(self) -> int:
        """Return 1, or more if a local pool has more threads than there are unfinished runs."""
        is_local = self.pool.stop_event is not None
        thread_count = self.pool.get_thread_count()
        if self.queued_jobs or not is_local or len(self.pending_futures) >= thread_count:
            return 1
        traces = [job.trace for job in self.open_jobs if job.trace]
        unfinished_count = sum(
            int((trace["done"] < trace.settings.iteration_count).sum()) for trace in traces
        )
        return max(thread_count // max(unfinished_count, 1), 1)

    def submit_job_tasks(self, job: Job) -> bool:
        """Submit tasks of `job`, up to two pending per thread. Return whether capacity remains."""
        pool = self.pool
        while len(self.pending_futures) < 2 * pool.get_thread_count():
            if not (batch := job.pop_batch()):
                return True
            future = pool.executor.submit(
                run_task,
                job.settings,
                batch,
                pool.slice_seconds,
                pool.stop_event,
                pool.required_version,
                self.count_threads_per_run(),
            )
            self.pending_futures[future] = job
            job.pending_task_count += 1
        return False

    def submit_tasks(self, received_signals: list[int]) -> None:
        """Submit tasks of the open jobs, then of queued jobs until `received_signals` has any."""
        for job in self.open_jobs:
            if not self.submit_job_tasks(job):
                return
        while self.queued_jobs:
            job = self.queued_jobs.popleft()
            with _capture_job_error(job):
                job.open_trace()
            self.open_jobs.append(job)
            has_capacity = self.submit_job_tasks(job)
            self.close_job_if_ended(job)
            if received_signals or not has_capacity:
                break

    def merge_results(self, completed_futures: Iterable[Future[Any]]) -> None:
        for future in completed_futures:
            job = self.pending_futures.pop(future)
            job.pending_task_count -= 1
            with _capture_job_error(job):
                job.merge_result(future.result())

    def close_job_if_ended(self, job: Job) -> None:
        """Save and close `job` if it has finished or failed, and has no pending task."""
        if not job.pending_task_count and (job.error or (job.trace and job.trace.complete)):
            with _capture_job_error(job):
                job.save_checkpoint()
            if job.error:
                with suppress(MalError, OSError):
                    job.remove_empty_trace()
            self.open_jobs.remove(job)
            job.is_closed = True
            self.on_progress(job)

    def run_loop(self, checkpoint_seconds: float, received_signals: list[int]) -> None:
        """Run until all jobs are closed or `received_signals` is not empty, then save open jobs."""
        try:
            self.submit_tasks(received_signals)
            while self.open_jobs and not received_signals:
                futures = wait(self.pending_futures, _POLL_INTERVAL_SECONDS, FIRST_COMPLETED)
                self.merge_results(futures.done)
                self.pool.resubmit_stalled_tasks()
                # Submit before saving, so that the workers compute while this thread writes.
                self.submit_tasks(received_signals)
                for job in list(self.open_jobs):
                    self.close_job_if_ended(job)
                for job in self.open_jobs:
                    with _capture_job_error(job):
                        job.save_checkpoint(checkpoint_seconds)
                    self.on_progress(job)
        finally:
            if self.pool.stop_event and self.pending_futures:
                self.pool.stop_event.set()
            self.merge_results(wait(self.pending_futures, _GRACE_PERIOD_SECONDS).done)
            for job in self.open_jobs:
                job.save_checkpoint()


def run_jobs(
    jobs: list[Job], options: ExecutionOptions, on_progress: ProgressCallback | None = None
) -> None:
    """Run every job until it finishes or fails. A failure is stored in the job's `error`.

    Args:
        jobs: The jobs, in the order in which to start them.
        options: Selects the pool and the checkpoint interval.
        on_progress: Called periodically with every open job, and when a job closes.

    Raises:
        SignalInterrupt: A stop signal was received. The open jobs have been saved.
    """
    checkpoint_seconds = options.checkpoint_every
    paths = [job.path for job in jobs if job.path]
    if options.scheduler:
        pool_context = open_cluster_pool(options.scheduler, checkpoint_seconds)
    else:
        pool_context = open_local_pool(options.thread_count, checkpoint_seconds)
    with pool_context as pool, _defer_stop_signals() as received_signals:
        remove_stale_temp_files(paths)
        scheduler = _JobScheduler(jobs, pool, on_progress or (lambda job: None))
        scheduler.run_loop(checkpoint_seconds, received_signals)
    if not all(job.is_closed for job in jobs):
        resume_hint = "Finished work is saved; run the same command again to resume."
        raise SignalInterrupt(
            f"Stopped. {resume_hint}" if paths else "Stopped.", received_signals[0]
        )


def execute_experiment(
    settings: Settings,
    output_path: str | os.PathLike[str] | None,
    options: ExecutionOptions,
    on_progress: ProgressCallback | None = None,
) -> Trace:
    """Run or resume one experiment, and return its complete trace.

    Args:
        settings: The experiment.
        output_path: The trace file, a directory for it, or None to write nothing.
        options: How to execute the runs.
        on_progress: Called periodically with the experiment's job, and when the job closes.
    """
    check_runnable(settings, options.thread_count)
    settings = probe_functions(settings)
    is_explicit_file = output_path is not None and store.is_trace_file_path(output_path)
    if output_path is None:
        path = None
    elif is_explicit_file:
        path = Path(output_path)
    else:
        path = store.make_trace_path(Path(output_path), settings)
    check_outputs([path], [settings, options.config])
    if path and not os.path.exists(path):
        prepare_output_path(path)
    job = Job(settings, path, options.force, reserve_path=is_explicit_file)
    job.open_trace()
    assert job.trace is not None
    if job.initial_progress == 1:
        log.info("%s is finished already; showing it.", path)
    elif path and job.initial_progress:
        prepare_output_path(path)
        log.info("Resuming %s from %.0f%%.", path, 100 * job.initial_progress)
    run_jobs([job], options, on_progress)
    if job.error:
        raise job.error
    return job.trace

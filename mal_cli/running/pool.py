"""Worker pools, of local threads or on a Dask cluster, and the task that their workers run."""

import hashlib
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import mal_kernels

from .. import __version__
from ..config.settings import Settings
from ..domains import create_engine
from ..engine import Deadline, Engine, RunState
from ..errors import InputError
from ..results.trace import BatchKey, get_library_versions
from .behaviour import check_worker
from .cluster import HEARTBEAT_TIMEOUT_SECONDS, ClusterExecutor
from .job import Batch, TaskResult

# The assumed transfer rate of a run's state. A time slice is extended by the transfer time.
_TRANSFER_BYTES_PER_SECOND = 30e6
_LOCAL_SLICE_SECONDS = 0.25
_CLUSTER_SLICE_SECONDS = 1.0
_MAX_SLICE_SECONDS = 5.0

_thread_local = threading.local()


class Pool(NamedTuple):
    """An executor, and the arguments of `run_task` that depend on it."""

    executor: Executor
    get_thread_count: Callable[[], int]
    slice_seconds: float  # how long a task advances a run before it returns the run's state
    stop_event: threading.Event | None  # ends time slices early; None on a cluster
    required_version: str | None  # that the workers must have; None for local threads
    resubmit_stalled_tasks: Callable[[], None] = lambda: None  # must be called frequently


@cache
def get_source_version() -> str:
    """Return mal's version and a hash of its source, since two checkouts can share a version."""
    source_hash = hashlib.sha256()
    for package_directory in Path(__file__).parents[1], Path(mal_kernels.__file__).parent:
        for path in sorted(package_directory.rglob("*.py")):
            source_hash.update(path.read_bytes())
    return f"{__version__} ({source_hash.hexdigest()[:8]})"


def _check_version(worker_version: str, client_version: str) -> None:
    if worker_version != client_version:
        raise InputError(f"a worker has mal {worker_version}, and this is mal {client_version}")


def _get_engine(settings: Settings, is_local: bool) -> Engine:
    """Return an engine for `settings`.

    If `is_local`, the thread caches its latest engine, which is released when the pool shuts down.
    """
    if not is_local:
        return create_engine(settings)
    if getattr(_thread_local, "settings", None) is not settings:
        _thread_local.engine = create_engine(settings)
        _thread_local.settings = settings
    engine: Engine = _thread_local.engine
    return engine


def _complete_short_runs(
    engine: Engine, batch: Batch, deadline: Deadline
) -> dict[BatchKey, RunState]:
    """Pass the unstarted runs of `batch` to the fast path of `engine`, until `deadline` expires."""
    unstarted_by_method: dict[int, list[int]] = {}
    for (method_index, replicate_index), saved_state in batch:
        if saved_state is None:
            unstarted_by_method.setdefault(method_index, []).append(replicate_index)
    methods, replicates = engine.settings.methods, engine.settings.replicates
    finished_batches: dict[BatchKey, RunState] = {}
    for method_index, replicate_indices in unstarted_by_method.items():
        batch_replicates = [replicates[index] for index in replicate_indices]
        if stacked_variables := engine.complete_short_runs(
            methods[method_index], batch_replicates, deadline
        ):
            finished_indices = tuple(replicate_indices[: len(stacked_variables["done"])])
            finished_batches[method_index, finished_indices] = stacked_variables
        if deadline.is_expired():
            break
    return finished_batches


def run_task(
    settings: Settings,
    batch: Batch,
    slice_seconds: float,
    stop_event: threading.Event | None,
    required_version: str | None,
    thread_count: int = 1,
) -> TaskResult:
    """Advance every run of a batch by one time slice.

    Args:
        settings: The experiment.
        batch: The runs. Their states are not modified, so a lost task can be resubmitted.
        slice_seconds: The time limit for each run, before the state's transfer time is added.
        stop_event: Ends the task early when it is set. None on a cluster's worker.
        required_version: The client's `get_source_version()`, or None to skip the worker checks.
        thread_count: The number of threads that one run may use.
    """
    if required_version:
        _check_version(get_source_version(), required_version)
        check_worker(settings)
    start_time = time.monotonic()
    engine = _get_engine(settings, is_local=stop_event is not None)
    transfer_seconds = engine.estimate_run_bytes()[0] / _TRANSFER_BYTES_PER_SECOND
    slice_seconds = min(slice_seconds + transfer_seconds, _MAX_SLICE_SECONDS)
    finished_batches = _complete_short_runs(engine, batch, Deadline(slice_seconds, stop_event))
    finished_keys = {
        (method_index, replicate_index)
        for method_index, replicate_indices in finished_batches
        for replicate_index in replicate_indices
    }
    states = {}
    for key, saved_state in batch:
        if key in finished_keys or (stop_event and stop_event.is_set()):
            continue
        method, replicate = settings.methods[key[0]], settings.replicates[key[1]]
        if saved_state is None:
            state = engine.start_run(method, replicate)
        else:
            state = {name: array.copy() for name, array in saved_state.items()}
        engine.advance_run(
            method, replicate, state, Deadline(slice_seconds, stop_event, thread_count)
        )
        states[key] = state
    return TaskResult(
        states, finished_batches, time.monotonic() - start_time, get_library_versions()
    )


@contextmanager
def open_local_pool(thread_count: int, checkpoint_seconds: float) -> Iterator[Pool]:
    """Yield a pool of `thread_count` threads, with time slices of at most `checkpoint_seconds`."""
    executor = ThreadPoolExecutor(thread_count)
    stop_event = threading.Event()
    try:
        yield Pool(
            executor=executor,
            get_thread_count=lambda: thread_count,
            slice_seconds=min(_LOCAL_SLICE_SECONDS, checkpoint_seconds),
            stop_event=stop_event,
            required_version=None,
        )
    finally:
        stop_event.set()
        executor.shutdown(wait=False, cancel_futures=True)


@contextmanager
def open_cluster_pool(address: str, checkpoint_seconds: float) -> Iterator[Pool]:
    """Yield a pool of the workers of a running Dask scheduler.

    Args:
        address: The scheduler's address.
        checkpoint_seconds: The interval between checkpoints, which limits the time slice.
    """
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: install mal with its extra `cluster`") from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler: can't reach {address}: {error}") from None
    with client:
        executor = ClusterExecutor(client)
        try:
            worker_versions = client.run(
                get_source_version, callback_timeout=HEARTBEAT_TIMEOUT_SECONDS
            )
        except TimeoutError:  # a worker is unresponsive; every task checks the version too
            worker_versions = {}
        except Exception as error:
            raise InputError(f"a worker can't run this mal: {error!r}") from None
        for worker_version in worker_versions.values():
            _check_version(worker_version, get_source_version())
        yield Pool(
            executor=executor,
            get_thread_count=executor.get_thread_count,
            slice_seconds=min(_CLUSTER_SLICE_SECONDS, checkpoint_seconds),
            stop_event=None,
            required_version=get_source_version(),
            resubmit_stalled_tasks=executor.resubmit_stalled_tasks,
        )

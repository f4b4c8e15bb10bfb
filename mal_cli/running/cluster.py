"""An executor for a Dask cluster that tolerates workers that disconnect or stop responding."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any, NamedTuple

from ..errors import MalError

# A worker is unresponsive after this long without a heartbeat, or this long on one task.
HEARTBEAT_TIMEOUT_SECONDS = 5.0
TASK_TIMEOUT_SECONDS = 60.0
_POLL_INTERVAL_SECONDS = 1.0
_SCHEDULER_TIMEOUT_SECONDS = 60.0

log = logging.getLogger("mal")


class _Task(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    attempts: list[frozenset[str]]  # the workers allowed for each submission; empty allows any


class ClusterExecutor(Executor):
    """Resubmits the tasks of unresponsive workers, for which Dask itself would wait for minutes.

    Tasks are deterministic, so one may run more than once. The first result is used.

    Args:
        client: A connected `distributed.Client`.
    """

    def __init__(self, client: Any) -> None:
        self._client = client
        self._tasks: dict[Future[Any], _Task] = {}
        self._task_key_prefixes: set[str] = set()
        # When each (worker address, "heartbeat" or "task", timestamp or task key) was first polled.
        self._first_observed_times: dict[tuple[str, str, Any], float] = {}
        self._healthy_workers: dict[str, int] = {}  # thread counts by address
        self._unresponsive_workers: set[str] = set()
        self._last_poll_time = 0.0
        self._longest_task_seconds = 0.0
        self._is_waiting_for_worker = False
        self._poll_workers()

    def get_thread_count(self) -> int:
        """Return the total number of threads of the healthy workers, and at least 1."""
        return max(sum(self._healthy_workers.values()), 1)

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        """Schedule `function(*args)`, which must return a `TaskResult`. `kwargs` is ignored."""
        future: Future[Any] = Future()
        self._tasks[future] = _Task(function, args, [])
        self._task_key_prefixes.add(f"{function.__name__}-")  # Dask's keys are NAME-UUID
        self._submit_attempt(future)
        return future

    def _submit_attempt(self, future: Future[Any]) -> None:
        """Submit the task of `future` to Dask, excluding any unresponsive workers."""
        task = self._tasks[future]
        allowed_workers = frozenset(self._healthy_workers if self._unresponsive_workers else ())
        executor = self._client.get_executor(pure=False, workers=list(allowed_workers) or None)
        attempt = executor.submit(task.function, *task.arguments)
        task.attempts.append(allowed_workers)

        def resolve_future(attempt: Future[Any]) -> None:
            # Dask runs all callbacks on one thread, so two attempts can't race here.
            if future.done():
                return
            if attempt.cancelled():
                future.set_exception(MalError("the cluster cancelled the task"))
            elif error := attempt.exception():
                future.set_exception(error)
            else:
                future.set_result(attempt.result())

        attempt.add_done_callback(resolve_future)

    def _call_scheduler(self, method_name: str, **arguments: Any) -> Any:
        try:
            return self._client.sync(
                getattr(self._client.scheduler, method_name),
                callback_timeout=_SCHEDULER_TIMEOUT_SECONDS,
                **arguments,
            )
        except (OSError, RuntimeError, AttributeError) as error:
            raise MalError("lost the connection to the scheduler") from error

    def _poll_workers(self) -> None:
        """Classify the workers as healthy or unresponsive, and log any change."""
        workers = self._call_scheduler("identity", n_workers=-1)["workers"]
        task_keys_by_worker = self._call_scheduler("processing")
        self._last_poll_time = now = time.monotonic()
        # An unchanged observation is timed by the local clock, since the cluster's may differ.
        observations = [
            (address, "heartbeat", worker["last_seen"]) for address, worker in workers.items()
        ]
        observations += [
            (address, "task", key)
            for address, keys in task_keys_by_worker.items()
            for key in keys
            if str(key).startswith(tuple(self._task_key_prefixes))
        ]
        self._first_observed_times = {
            observation: self._first_observed_times.get(observation, now)
            for observation in observations
        }
        timeouts = dict(
            # Dask's heartbeat interval grows with the number of workers.
            heartbeat=HEARTBEAT_TIMEOUT_SECONDS + len(workers) / 50,
            task=max(TASK_TIMEOUT_SECONDS, 3 * self._longest_task_seconds),
        )
        unresponsive_workers = {
            address
            for (address, kind, _), first_observed_time in self._first_observed_times.items()
            if now - first_observed_time > timeouts[kind]
        }
        unresponsive_workers |= {
            address for address, worker in workers.items() if worker.get("status") == "paused"
        }
        healthy_workers = {
            address: worker["nthreads"]
            for address, worker in workers.items()
            if address not in unresponsive_workers
        }
        for address in sorted(unresponsive_workers - self._unresponsive_workers):
            log.info("The worker at %s is not responding; its tasks go to other workers.", address)
        if not healthy_workers and not self._is_waiting_for_worker:
            qualifier = " that responds" if unresponsive_workers else ""
            log.info("Waiting for a worker: the cluster has none%s.", qualifier)
        elif healthy_workers and self._is_waiting_for_worker:
            log.info("A worker is ready; continuing.")
        self._healthy_workers = healthy_workers
        self._unresponsive_workers = unresponsive_workers
        self._is_waiting_for_worker = not healthy_workers

    def _has_healthy_attempt(self, task: _Task) -> bool:
        """Return whether some submission of `task` can only have gone to a healthy worker."""
        return any(
            workers <= self._healthy_workers.keys() if workers else not self._unresponsive_workers
            for workers in task.attempts
        )

    def resubmit_stalled_tasks(self) -> None:
        """Resubmit every task that may be on an unresponsive worker. Call this frequently."""
        for future in [future for future in self._tasks if future.done()]:
            del self._tasks[future]
            if not future.exception():
                task_seconds = future.result().elapsed_seconds
                self._longest_task_seconds = max(self._longest_task_seconds, task_seconds)
        if time.monotonic() - self._last_poll_time < _POLL_INTERVAL_SECONDS:
            return
        self._poll_workers()
        if self._healthy_workers:
            for future, task in self._tasks.items():
                if not self._has_healthy_attempt(task):
                    self._submit_attempt(future)

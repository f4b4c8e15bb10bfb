"""The interface through which the runner starts, advances and resumes a domain's runs."""

import math
import threading
import time
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .config.settings import Settings
from .config.source import Source
from .layout import Layout

# The arrays of one run: `done`, the number of completed iterations (0-dimensional); the run's slice
# of each variable of the trace; and its checkpoint, which is all else that resuming requires.
RunState = dict[str, NDArray[Any]]


class Deadline:
    """The time at which an engine must pause a run, and the threads that it may use until then.

    Args:
        seconds: The time from now until the deadline expires.
        stop_event: If this is set, the deadline expires immediately.
        thread_count: The number of threads that the run may use, since no other run needs them.
    """

    def __init__(
        self,
        seconds: float = math.inf,
        stop_event: threading.Event | None = None,
        thread_count: int = 1,
    ) -> None:
        self.thread_count = thread_count
        self._expiry_time = time.monotonic() + seconds
        self._stop_event = stop_event

    def is_expired(self) -> bool:
        """Return whether the time has elapsed or the stop event is set."""
        if time.monotonic() > self._expiry_time:
            return True
        return self._stop_event is not None and self._stop_event.is_set()

    def split_iterations(
        self, state: RunState, iteration_count: int, iterations_per_call: int
    ) -> Iterator[tuple[int, int]]:
        """Yield the (start, stop) iterations of each kernel call until the deadline expires.

        An unfinished run gets at least one call, even if the deadline has already expired.

        Args:
            state: The run. The caller must set `state["done"]` to `stop` after each call.
            iteration_count: The number of iterations in a finished run.
            iterations_per_call: The maximum of `stop - start`.
        """
        while (start := int(state["done"])) < iteration_count:
            yield start, min(start + iterations_per_call, iteration_count)
            if self.is_expired():
                return


class Engine:
    """Computes the runs of one experiment, one at a time. No run's results depend on another run.

    A run is identified by a `method`, one of the settings' methods, and a `replicate`, the number
    of a world or repetition. These are values, not indices into a trace.

    Args:
        settings: The experiment.
        layout: The domain's layout for `settings`.
    """

    def __init__(self, settings: Settings, layout: Layout) -> None:
        self.settings = settings
        self.layout = layout
        self.variables = layout.variables

    def estimate_run_bytes(self) -> tuple[int, int]:
        """Return the sizes in bytes of one run's checkpoint and of its working memory."""
        raise NotImplementedError

    def check_inputs(self) -> None:
        """Raise `InputError` for invalid inputs that validating the settings does not detect."""

    def log_notes(self) -> None:
        """Log how the inputs were interpreted. This is called after they have passed validation."""

    def probe_function(self, function: Source) -> Iterator[list[NDArray[Any]]]:
        """Call the user's `function` on inputs that depend only on the settings.

        Yields:
            The arrays that each call returned.
        """
        raise NotImplementedError

    def is_valid_checkpoint(self, method: Any, checkpoint: RunState) -> bool:
        """Return whether a stored checkpoint has the dtypes and shapes that the kernels index.

        Args:
            method: The run's method.
            checkpoint: The arrays of the run's state that are not variables of the trace.
        """
        raise NotImplementedError

    def start_run(self, method: Any, replicate: int) -> RunState:
        """Return the state of the run of `method` on `replicate` before its first iteration."""
        raise NotImplementedError

    def advance_run(self, method: Any, replicate: int, state: RunState, deadline: Deadline) -> None:
        """Compute iterations of a run until it finishes or the deadline expires.

        Args:
            method: The run's method.
            replicate: The run's replicate.
            state: The run's state, which is updated in place, including `done`.
            deadline: When to pause the run, and how many threads it may use.
        """
        raise NotImplementedError

    def complete_short_runs(
        self, method: Any, replicates: Sequence[int], deadline: Deadline
    ) -> RunState | None:
        """Compute several short runs from start to finish. This is an optional fast path.

        Args:
            method: The method of all the runs.
            replicates: The replicates of the runs, in the order in which to compute them.
            deadline: When to stop. A run that is unfinished then is discarded.

        Returns:
            `done` and each variable as an array [run, ...], for the prefix of `replicates` that
            finished. None if no run finished, or if the fast path does not apply.
        """
        return None

    @cached_property
    def _blank_state(self) -> RunState:
        coordinates = self.layout.coordinates
        state = {}
        for name, variable in self.variables.items():
            shape = [len(coordinates[dim]) for dim in variable.dims if dim in coordinates]
            state[name] = variable.make_blank(shape)
        return state | {"done": np.array(0)}

    def make_blank_state(self) -> RunState:
        """Return one run's slice of each variable, filled with NaN or 0, and `done` = 0."""
        return {name: array.copy() for name, array in self._blank_state.items()}

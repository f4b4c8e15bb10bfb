"""Detecting a user-defined function whose result depends on more than its arguments.

Only results can distinguish a harmless cache from hidden state. So a sample of the calls is
repeated on a replica of the function, which skips the other calls and must return the same values.
"""

import itertools
import pickle
import random
from collections.abc import Callable
from copy import deepcopy
from functools import lru_cache
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from ..config.source import Source
from ..errors import InputError, UserCodeError
from .import_scope import import_lock
from .loader import LoadedFunction

_EARLY_CHECK_CALL_NUMBERS = 2, 5, 12
_CHECK_INTERVAL = 131  # in calls; a prime, so that it coincides with few periods in user code

Input = TypeVar("Input")
# Calls an instance of the user-defined function with the arguments, and returns all its outputs.
CallAdapter = Callable[[Input, LoadedFunction], list[Any]]


def _get_global_rng_states() -> bytes:
    return pickle.dumps((np.random.get_state(), random.getstate()))


class CheckedFunction:
    """A user-defined function with a determinism check, shared by a command's runs and threads.

    Args:
        source: The function to load.
        error_hint: Ends the error message of a failed check; says how to make it deterministic.
    """

    def __init__(self, source: Source, error_hint: str) -> None:
        self.primary = LoadedFunction(source)
        self._error_hint = error_hint
        self._call_numbers = itertools.count(1)
        self._replica: LoadedFunction | None = None
        self._initial_rng_states = _get_global_rng_states()
        self._is_every_call_checked = False

    def call_checked(
        self, adapter: CallAdapter[Input], arguments: Input, is_last: bool
    ) -> list[Any]:
        """Return the outputs of one call. Raise InputError if a check finds them nondeterministic.

        Args:
            adapter: Performs the call, and returns its outputs as a list of arrays.
            arguments: Passed to `adapter`, which may modify them. A check uses a deep copy.
            is_last: Whether the results so far are about to be stored, which forces a check.
        """
        call_number = next(self._call_numbers)
        is_check_due = (
            is_last
            or self._is_every_call_checked
            or call_number in _EARLY_CHECK_CALL_NUMBERS
            or call_number % _CHECK_INTERVAL == 0
        )
        # If both instances began with the same call, they would retain the same hidden state.
        if call_number == 1 or not is_check_due:
            return adapter(arguments, self.primary)
        replica_arguments = deepcopy(arguments)
        outputs = adapter(arguments, self.primary)
        self._check_on_replica(adapter, replica_arguments, outputs)
        if is_last:  # draws from a global generator may be too rare for the sampled calls to detect
            self._is_every_call_checked |= _get_global_rng_states() != self._initial_rng_states
        return outputs

    def _check_on_replica(
        self, adapter: CallAdapter[Input], arguments: Input, expected_outputs: list[Any]
    ) -> None:
        with import_lock:
            self._replica = self._replica or LoadedFunction(self.primary.source)
        try:
            replica_outputs = adapter(arguments, self._replica)
        except UserCodeError:  # only the replica fails, so it lacks state that the primary has
            replica_outputs = []
        if len(replica_outputs) != len(expected_outputs) or not all(
            np.array_equal(expected, actual, equal_nan=True)
            for expected, actual in zip(expected_outputs, replica_outputs, strict=True)
        ):
            problem = (
                "gave two results for the same input, so runs would not repeat: it keeps state "
                f"between calls, or reads a global generator or the clock; {self._error_hint}"
            )
            raise InputError(self.primary.describe_problem(problem))


# Keyed by (source, load id). Only the latest instance of each source has a strong reference here.
# An earlier one, which may hold large data, is freed when no run or environment refers to it.
_loaded_functions: WeakValueDictionary[tuple[Source, str], CheckedFunction] = WeakValueDictionary()


@lru_cache(maxsize=128)
def _get_latest_slot(source: Source) -> list[CheckedFunction]:
    """Return the list that holds the strong reference to the latest instance of `source`."""
    return []


def load_function(source: Source, error_hint: str) -> CheckedFunction:
    """Return `CheckedFunction(source, error_hint)`, loaded once for each `source.load_id`."""
    key = source, source.load_id
    with import_lock:
        if (function := _loaded_functions.get(key)) is None:
            function = _loaded_functions[key] = CheckedFunction(source, error_hint)
            _get_latest_slot(source)[:] = [function]
        return function

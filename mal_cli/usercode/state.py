"""Checkpointing the `state` dict of a user-defined function as part of a run's state."""

from typing import Any
from urllib.parse import quote, unquote

import numpy as np
from numpy.typing import NDArray

from .loader import LoadedFunction

NamedArrays = dict[str, NDArray[Any]]

# A key is "state.INDEX.NAME". The index preserves the insertion order, which HDF5 does not.
_KEY_PREFIX = "state."


def pop_user_state(run_state: NamedArrays) -> NamedArrays:
    """Remove the user state's arrays from `run_state`, and return them by their original names."""
    keys = sorted(key for key in run_state if key.startswith(_KEY_PREFIX))
    return {unquote(key.split(".", 2)[2]): run_state.pop(key) for key in keys}


def store_user_state(user_state: NamedArrays, run_state: NamedArrays) -> None:
    """Add the arrays of `user_state` to `run_state`. This is the inverse of `pop_user_state`."""
    for index, (name, array) in enumerate(user_state.items()):
        run_state[f"{_KEY_PREFIX}{index:09}.{quote(name, safe='')}"] = array


def normalise_user_state(function: LoadedFunction, user_state: Any) -> NamedArrays:
    """Return `user_state` as a checkpoint would restore it, so that resuming changes no result.

    Every value becomes a writable, C-contiguous array that shares no memory with the others.
    Raise a UserCodeError that names `function` if `user_state` can't be checkpointed.
    """
    if not isinstance(user_state, dict):
        raise function.make_error(
            f"set its state to a {type(user_state).__name__}; state must be a dictionary"
        )
    arrays: NamedArrays = {}
    array_ids: set[int] = set()
    for name, value in user_state.items():
        is_array_or_scalar = type(value) is np.ndarray or isinstance(
            value, (int, float, np.generic)
        )
        is_numeric = is_array_or_scalar and np.asarray(value).dtype.kind in "biufc"
        if not (isinstance(name, str) and is_numeric):
            raise function.make_error(
                f"put a {type(value).__name__} in state[{name!r}]; "
                "keys must be strings, and values must be numbers or numeric NumPy arrays"
            )
        array = np.require(value, requirements=["C_CONTIGUOUS", "WRITEABLE", "OWNDATA"])
        arrays[name] = array.copy() if id(array) in array_ids else array
        array_ids.add(id(arrays[name]))
    return arrays

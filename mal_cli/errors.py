"""User-facing errors and warnings. Each message is one line that names the cause."""

import difflib
from collections.abc import Iterable


class MalError(Exception):
    """Base class of mal's errors. Raised directly when a valid request fails at run time."""

    exit_code = 1


class InputError(MalError, ValueError):
    """A setting, file or trace is invalid."""

    exit_code = 2


class UserCodeError(InputError):
    """A user-defined function raised an exception, or returned an invalid value."""


class UnreadableFileError(InputError):
    """The operating system failed to read a file, so its contents may still be valid."""


class OutOfMemoryError(MalError, MemoryError):
    """A memory allocation failed."""

    def __str__(self) -> str:
        return "ran out of memory; try fewer --jobs, or a smaller experiment"


class SignalInterrupt(KeyboardInterrupt):
    """A signal, such as SIGINT, interrupted the runs. Raised after a checkpoint is written."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.exit_code = 128 + signal_number


def make_unknown_name_error(
    kind: str, name: object, valid_names: Iterable[str], synonym: str | None = None
) -> InputError:
    """Return the error for a `name` that is not in `valid_names`.

    Args:
        kind: What `name` should identify, such as "setting" or "--kind".
        name: The name that the user specified.
        valid_names: The closest match is suggested. If none is close, all are listed.
        synonym: A name to suggest in preference to the closest match.
    """
    names = list(valid_names)
    matches = [synonym] if synonym else difflib.get_close_matches(str(name).lower(), names, n=1)
    hint = f"did you mean {matches[0]}?" if matches else f"choose from {', '.join(names)}"
    return InputError(f"unknown {kind} {name!r}; {hint}")

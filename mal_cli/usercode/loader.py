"""Loading a user-defined function, and reporting its exceptions with a file and line number."""

import traceback
from collections.abc import Callable
from typing import Any

from ..config.source import Source
from ..errors import UserCodeError
from .import_scope import ImportScope
from .pickling import unpickle_function


class LoadedFunction:
    """A callable instance of the function in `source`, which shares no globals with any other.

    An exception during loading or during a call is raised as a one-line UserCodeError.
    """

    def __init__(self, source: Source) -> None:
        self.source = source
        self._scope = None if source.pickled else ImportScope(source)
        # The path and line of the definition, for errors whose traceback has no frame in user code.
        self._location = source.path, 1
        if source.listings:
            listing = source.listings[0]
            padding_line_count = len(listing.text) - len(listing.text.lstrip("\n"))
            self._location = listing.path, padding_line_count + 1
        try:
            if self._scope:
                function = getattr(self._scope.import_file(), source.function, None)
            else:
                function = unpickle_function(source.pickled)
        except (Exception, SystemExit) as error:
            raise self._convert_error(error) from error
        if not callable(function):
            raise UserCodeError(f"{source.path} has no function {source.function}")
        self._function: Callable[..., Any] = function
        if self._scope and (code := getattr(function, "__code__", None)):
            if path := self._scope.display_paths.get(code.co_filename):
                self._location = path, code.co_firstlineno

    def __call__(self, *arguments: Any) -> Any:
        try:
            if self._scope and self._scope.has_deferred_imports:
                with self._scope.install_modules():
                    return self._function(*arguments)
            return self._function(*arguments)
        except (Exception, SystemExit) as error:
            raise self._convert_error(error) from error

    def _convert_error(self, error: BaseException) -> UserCodeError:
        """Return `error` as a UserCodeError at its innermost traceback frame in user code."""
        display_paths = {listing.path: listing.path for listing in self.source.listings}
        if self._scope:
            display_paths |= self._scope.display_paths
        frames = [
            (frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)
        ]
        message = str(error)
        if isinstance(error, SyntaxError):
            frames.append((error.filename or "", error.lineno))
            message = error.msg
        user_frames = [
            (display_paths[path], line) for path, line in frames if path in display_paths
        ]
        path, line = user_frames[-1] if user_frames else self._location
        message = " ".join(message.split())
        return UserCodeError(f"{path}, line {line}: {type(error).__name__}: {message}")

    def describe_problem(self, problem: str) -> str:
        """Return `problem` prefixed with the function's location and name: "r.py, line 3: f"."""
        path, line = self._location
        return f"{path}, line {line}: {self.source.function} {problem}"

    def make_error(self, problem: str) -> UserCodeError:
        """Return a UserCodeError with the message `describe_problem(problem)`."""
        return UserCodeError(self.describe_problem(problem))

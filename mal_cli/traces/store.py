"""Traces in the filesystem: file names, directory searches, and the rules for overwriting."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..atomic_io import prepare_output_path, write_atomically
from ..config.setting_field import format_setting_value
from ..config.settings import Settings
from ..domains import create_engine
from ..errors import InputError, UnreadableFileError
from ..results.trace import Trace
from .hdf5 import ArraySelection, DamagedTraceError, NotATraceError, encode_trace, read_trace

TRACE_SUFFIXES = (".h5", ".hdf5", ".nc")
# A recursive search skips a subdirectory that contains this file. It can still be read directly.
IGNORE_MARKER = ".mal-aside"
_OVERWRITE_HINT = "choose another --out, or replace it with --force"
_MAX_METHODS_LABEL_LENGTH = 40  # characters of a file name

log = logging.getLogger("mal")


def make_trace_path(directory: Path, settings: Settings) -> Path:
    """Return the path in `directory` for the trace of `settings`: DOMAIN-METHODS-HASH.h5."""
    methods_label = "+".join(
        getattr(method, "function", None) or format_setting_value(method)
        for method in settings.methods
    )
    if len(methods_label) > _MAX_METHODS_LABEL_LENGTH:
        methods_label = f"{len(settings.methods)}-{settings.method_dimension}s"
    methods_label = re.sub(r"[^\w.+-]", "_", methods_label, flags=re.ASCII)
    return directory / f"{settings.domain}-{methods_label}-{settings.compute_trace_hash()}.h5"


def is_trace_file_path(output_path: str | os.PathLike[str]) -> bool:
    """Return whether `output_path`, the value of `--out`, is a trace file and not a directory."""
    if str(output_path).endswith(("/", os.sep)) or os.path.isdir(output_path):
        return False
    return os.path.exists(output_path) or Path(output_path).suffix.lower() in TRACE_SUFFIXES


def mark_directory_ignored(directory: Path) -> None:
    """Create `directory` with `IGNORE_MARKER`, for intermediate traces such as the tuner's."""
    prepare_output_path(directory / IGNORE_MARKER)
    (directory / IGNORE_MARKER).touch()


def is_in_ignored_directory(path: Path) -> bool:
    """Return whether the file at `path`, with links resolved, is next to an `IGNORE_MARKER`."""
    return os.path.exists(os.path.join(os.path.dirname(os.path.realpath(path)), IGNORE_MARKER))


def _walk_directory(directory: Path, visited: set[Path]) -> Iterator[Path]:
    """Yield the files under `directory` that have a trace's suffix.

    Symbolic links are followed, except to an ancestor or to a resolved path in `visited`.
    """
    real_directory = directory.resolve()
    visited.add(real_directory)
    try:
        for entry in sorted(directory.iterdir()):
            if entry.is_dir():
                if os.path.exists(entry / IGNORE_MARKER):
                    continue
                target = entry.resolve()
                if target not in visited and target not in real_directory.parents:
                    yield from _walk_directory(entry, visited)
            elif entry.name.startswith("."):
                continue
            elif entry.suffix.lower() in TRACE_SUFFIXES and (entry.is_file() or not entry.exists()):
                yield entry
            elif entry.is_symlink() and not entry.exists():
                log.warning("Skipping %s: it is a broken link.", entry)
    except OSError as error:
        raise UnreadableFileError(f"can't read {error.filename}: {error.strerror}") from None


def _list_trace_files(path: Path) -> list[Path]:
    files = list(_walk_directory(path, set())) if os.path.isdir(path) else [path]
    if not files:
        raise InputError(f"{path} contains no traces")
    return files


def read_traces(
    paths: Iterable[str | os.PathLike[str]], array_names: ArraySelection = None
) -> list[Trace]:
    """Load every distinct trace at or under `paths`.

    A file in a directory that is not a trace is skipped with a warning. Any other file that can't
    be loaded raises `InputError`.

    Args:
        paths: Trace files, and directories to search recursively.
        array_names: The arrays to load, or None for all.
    """
    outcomes: dict[str, Trace | NotATraceError] = {}  # by resolved path
    for path in map(Path, paths):
        files = {os.path.realpath(file): file for file in _list_trace_files(path)}
        for real_path, file in files.items():
            if real_path not in outcomes:
                try:
                    outcomes[real_path] = read_trace(file, array_names)
                except NotATraceError as error:
                    outcomes[real_path] = error
        if not any(isinstance(outcomes[real_path], Trace) for real_path in files):
            reason = "contains no traces" if path.is_dir() else "is not a mal trace"
            raise InputError(f"{path} {reason}")
    for outcome in outcomes.values():
        if isinstance(outcome, NotATraceError):
            log.warning("%s; skipping it.", outcome)
    return [outcome for outcome in outcomes.values() if isinstance(outcome, Trace)]


def read_matching_trace(
    path: Path, settings: Settings, progress_only: bool = False
) -> Trace | None:
    """Return the trace at `path`, or None if there is no such file.

    Args:
        path: The trace file.
        settings: The settings that the trace must have, with their functions probed.
        progress_only: Whether to load only `done`, and skip the checks that resuming requires.

    Raises:
        InputError: The file is not a reusable trace of `settings`.
    """
    if not os.path.exists(path):
        return None

    def make_error(reason: str) -> InputError:
        return InputError(f"{path} {reason}; {_OVERWRITE_HINT}")

    try:
        trace = read_trace(path, ()) if progress_only else read_trace(path, load_checkpoints=True)
    except (DamagedTraceError, NotATraceError) as error:
        raise InputError(f"{error}; {_OVERWRITE_HINT}") from None
    if trace.identity != settings.compute_identity_hash():
        raise make_error("contains another experiment")
    for function, stored_digest, current_digest in zip(
        settings.list_functions(),
        trace.settings.get_behaviours(),
        settings.get_behaviours(),
        strict=False,
    ):
        # The digest is None if the function was not probed, and "" if it raised on the probe.
        if stored_digest is None or (not stored_digest and not progress_only and trace.progress):
            raise make_error(f"has no record of what {function} returned")
        if stored_digest != current_digest:
            raise make_error(f"was created when {function} returned different values")
    if progress_only:
        return trace
    for (method_index, _), checkpoint in trace.checkpoints.items():
        if not create_engine(settings).is_valid_checkpoint(
            settings.methods[method_index], checkpoint
        ):
            raise make_error("is a damaged trace")
    if trace.obsolete_reason:
        raise make_error(trace.obsolete_reason)
    return trace


def save_trace(trace: Trace, path: Path, force: bool = False) -> None:
    """Write `trace` to `path` atomically.

    Without `force`, an existing file is replaced only if it is a trace of the same settings with
    less progress. One with at least as much is left unchanged, and any other raises `InputError`.
    """
    stored_trace = None if force else read_matching_trace(path, trace.settings, progress_only=True)
    if stored_trace is None or stored_trace.progress < trace.progress:
        try:
            write_atomically(path, encode_trace(trace), replace=force or stored_trace is not None)
        except FileExistsError:
            if not path.exists():
                raise InputError(f"can't write {path}: it is a broken link") from None
            # Another process created the file after the check above.
            save_trace(trace, path)

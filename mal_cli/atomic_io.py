"""Output path checks and atomic writes: a killed process never leaves a partial output file."""

import os
import re
import tempfile
import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from .errors import InputError, MalError

_TEMP_FILE_NAME = re.compile(r"\.(.*)\.[0-9a-f]{12}\.tmp")  # group 1 is the target's name


def prepare_output_path(path: Path) -> None:
    """Create the parent directory of `path`, and raise InputError if `path` is not writable.

    Call this before computing the file's contents, so that an invalid path fails early.
    """
    try:
        if path.is_dir():
            raise InputError(f"can't write {path}: it is a directory")
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except (FileExistsError, NotADirectoryError):
        raise InputError(f"can't write {path}: {path.parent} is not a directory") from None
    except OSError as error:
        raise InputError(f"can't write {path}: {error.strerror}") from None


def check_output_format(
    path: str | os.PathLike[str], allowed_formats: Sequence[str] = ("png", "svg", "pdf")
) -> str:
    """Return the extension of `path`, in lower case and without the dot, and prepare `path`.

    Raise InputError if the extension is not in `allowed_formats` or `path` is not writable.
    """
    extension = Path(path).suffix.lower().lstrip(".")
    if extension not in allowed_formats:
        raise InputError(f"{path} must end in {', '.join('.' + name for name in allowed_formats)}")
    prepare_output_path(Path(path))
    return extension


def remove_stale_temp_files(paths: Iterable[Path]) -> None:
    """Delete the temporary files of interrupted atomic writes to `paths`."""
    target_paths = set(paths)
    for directory in {path.parent for path in target_paths}:
        for temp_path in directory.glob(".*.tmp"):
            match = _TEMP_FILE_NAME.fullmatch(temp_path.name)
            if match and directory / match[1] in target_paths:
                with suppress(OSError):
                    temp_path.unlink()


def _commit_temp_file(temp_path: Path, path: Path, replace: bool) -> None:
    """Give `temp_path` the name `path`. Unless `replace`, raise FileExistsError if it is taken."""
    if not replace:
        try:
            os.link(temp_path, path)
            return
        except (FileExistsError, FileNotFoundError):
            raise
        except OSError:  # a filesystem without hard links
            path.touch(exist_ok=False)
    os.replace(temp_path, path)


def write_atomically(path: Path, content: bytes | memoryview, replace: bool = True) -> None:
    """Write `content` to a temporary file in the directory of `path`, then rename it to `path`.

    If `replace` is false and `path` exists, raise FileExistsError.
    """
    while True:
        temp_path = path.with_name(f".{path.name}.{uuid.uuid4().hex[:12]}.tmp")
        try:
            with temp_path.open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            # A concurrent command with the same output may delete the file as stale; then retry.
            with suppress(FileNotFoundError):
                _commit_temp_file(temp_path, path, replace)
                return
        except FileExistsError:
            raise
        except OSError as error:
            raise MalError(f"can't write {path}: {error.strerror}") from error
        finally:
            with suppress(OSError):
                temp_path.unlink()

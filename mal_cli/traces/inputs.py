"""The check that a command's outputs overwrite neither its inputs nor one another."""

import os
from collections.abc import Iterable
from contextlib import suppress

from ..config.settings import Settings
from ..config.source import read_text
from ..errors import InputError
from ..results.trace import Trace

OptionalPath = str | os.PathLike[str] | None


def _is_same_file(first: str | os.PathLike[str], second: str | os.PathLike[str]) -> bool:
    with suppress(OSError, ValueError):
        is_same_path = os.path.realpath(first) == os.path.realpath(second)
        return is_same_path or os.path.samefile(first, second)
    return False


def check_outputs(
    outputs: Iterable[OptionalPath], inputs: Iterable[Trace | Settings | OptionalPath]
) -> None:
    """Raise `InputError` if an output is another output, an input or a source file of an input.

    A path stored in a trace is relative to the working directory of its training, so source files
    are matched by content too.

    Args:
        outputs: The paths that the command will write. None is ignored.
        inputs: The traces, settings and paths that the command reads. None is ignored.
    """
    output_paths = [path for path in outputs if path is not None]
    for index, path in enumerate(output_paths):
        if any(_is_same_file(path, earlier_path) for earlier_path in output_paths[:index]):
            raise InputError(f"{path} is specified for two outputs; use a different file for each")
    existing_paths = list(filter(os.path.isfile, output_paths))
    if not existing_paths:
        return
    input_paths: set[OptionalPath] = set()
    input_texts: set[str] = set()
    for item in inputs:
        if isinstance(item, Trace):
            input_paths.add(item.path)
            item = item.settings
        if isinstance(item, Settings):
            input_paths.update(file.path for file in item.list_files())
            input_texts.update(file.text for file in item.list_files() if file.text)
        else:
            input_paths.add(item)
    for path in existing_paths:
        is_input = any(_is_same_file(path, other) for other in input_paths if other is not None)
        if input_texts and not is_input:
            with suppress(InputError):  # not a text file
                is_input = read_text(path) in input_texts
        if is_input:
            raise InputError(f"{path} is an input, so it can't be replaced; choose another name")

"""Resumption of a `--from` experiment after the file of its initial champions was deleted."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..traces import store
from ..traces.hdf5 import read_trace
from .settings import RoverSettings


def restore_deleted_champions(
    options: Mapping[str, Any], out: str | os.PathLike[str] | None
) -> dict[str, Any]:
    """Return a copy of `options` in which a missing `--from` file is replaced by its stored copy.

    Args:
        options: The keywords of `RoverSettings.from_options`.
        out: The output file or directory. The champions come from a trace there that has the
            same settings. Unless exactly one experiment matches, nothing is replaced.
    """
    option_name = "from" if "from" in options else "from_trace"
    champions_path = options.get(option_name)
    if out is None or not isinstance(champions_path, (str, os.PathLike)):
        return dict(options)
    if os.path.exists(champions_path):
        return dict(options)
    trace_paths = [Path(out)] if store.is_trace_file_path(out) else Path(out).glob("rovers-*.h5")
    matches = {}  # by identity hash, because several files may hold the same experiment
    for trace_path in trace_paths:
        with suppress(InputError):
            trace = read_trace(trace_path, ())
            stored_champions = getattr(trace.settings, "from_trace", None)
            if stored_champions and Path(stored_champions.path) == Path(champions_path):
                restored_options = {**options, option_name: stored_champions}
                settings = RoverSettings.from_options(**restored_options)
                if settings.compute_identity_hash() == trace.identity:
                    matches[trace.identity] = restored_options
    return matches.popitem()[1] if len(matches) == 1 else dict(options)

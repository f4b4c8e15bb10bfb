"""The contents of a trace file before migration."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from ..engine import RunState
from .trace import Array, RunKey


class StoredTrace(NamedTuple):
    """A trace as any release of mal wrote it. Nothing in it has been validated."""

    domain_name: str
    settings_values: dict[str, Any]  # the decoded JSON of `Settings.to_json`
    metadata: dict[str, Any]  # fields of `Trace`: the path, the identity and the versions
    array_names: Collection[str]
    read_array: Callable[[str], Array]
    checkpoints: dict[RunKey, RunState] | None  # None unless the trace is read in order to resume

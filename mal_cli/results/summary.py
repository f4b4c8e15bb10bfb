"""The JSON schema of a trace's summary."""

from typing import Any, TypedDict


class TraceDescription(TypedDict):
    """A trace's path, progress, library versions and settings."""

    trace: str | None
    domain: str
    complete: bool
    progress: float
    numpy_version: str | None
    numba_version: str | None
    settings: dict[str, Any]


class Summary(TraceDescription):
    """A description with one row per started run in `runs`, and one per method in `summary`.

    The keys of a row are the domain's names for its method, replicate and metrics.
    """

    runs: list[dict[str, Any]]
    summary: list[dict[str, Any]]

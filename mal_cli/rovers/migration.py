"""The migration of rover traces, whose world files an earlier release may have parsed differently.

A trace's identity hash covers the text of a world file, but not how that text was parsed.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..errors import InputError
from ..layout import Layout
from ..results.stored_trace import StoredTrace
from ..results.trace import Trace
from .checks import has_attribute_columns
from .layout import get_layout
from .settings import RoverSettings
from .task import FILE_COLUMNS

_WORLD_VARIABLES = "poi_position", "poi_value", "poi_coupling", "start_position", "start_facing"


class _InvalidFileSettings(RoverSettings):
    """Settings with a world file that an earlier release accepted and this one rejects."""

    def get_method_versions(
        self, methods: Iterable[Any], stored_versions: Mapping[str, int] | None = None
    ) -> dict[str, int]:
        values = self.get_values() | {"poi_file": None, "rover_file": None}
        return RoverSettings(**values).get_method_versions(methods, stored_versions)


def _migrate_world_files(trace: Trace, settings: RoverSettings) -> None:
    """Handle the world files in `settings` that are now invalid, or had columns ignored."""
    try:
        if has_attribute_columns(settings) and FILE_COLUMNS not in trace.method_versions:
            trace.obsolete_reason = "was trained without its files' further columns"
    except InputError:
        trace.settings = _InvalidFileSettings(**settings.get_values())


def _matches_stored_worlds(settings: RoverSettings, stored: StoredTrace) -> bool:
    """Return whether the first started run in `stored` has the worlds that `settings` now give."""
    from . import worlds  # it imports Numba, which only resuming requires

    started_indices = np.flatnonzero(stored.read_array("done").sum(0)).tolist()
    if not started_indices:
        return True
    world_index = started_indices[0]
    run_arrays = {name: stored.read_array(name)[world_index] for name in _WORLD_VARIABLES}
    try:
        current_worlds = worlds.generate_test_worlds(settings, settings.replicates[world_index])
    except ValueError:  # a file is now invalid, or has another number of rows
        return False
    return all(map(np.array_equal, current_worlds, worlds.get_stored_worlds(run_arrays)))


def migrate_trace(trace: Trace, stored: StoredTrace) -> Layout:
    """Implement `Domain.migrate_trace` for the rover `trace` that is being read from `stored`."""
    settings = trace.settings
    assert isinstance(settings, RoverSettings)
    if not (settings.poi_file or settings.rover_file):
        return get_layout(settings)
    if stored.checkpoints is not None and not _matches_stored_worlds(settings, stored):
        trace.obsolete_reason = "was created by a version that parsed its input files differently"
    # Only releases up to 0.2.1 stored retired settings. Later traces' files need no parsing here.
    if trace.retired_settings:
        _migrate_world_files(trace, settings)
    if FILE_COLUMNS not in trace.method_versions:
        # The runs had no scouts, whatever the columns of the rover file.
        settings = settings.replace_values(rover_file=None)
    return get_layout(settings)

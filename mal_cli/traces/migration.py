"""The migration of a stored trace to the current form, which all other code assumes.

Only the trace in memory changes. Each domain's part is its `Domain.migrate_trace`.
"""

from typing import Any

from ..config.settings import Settings
from ..domains import DOMAINS
from ..layout import Layout
from ..results.stored_trace import StoredTrace
from ..results.trace import Trace
from .validation import check_setting_values


def _decode_settings(
    schema: type[Settings], stored_values: dict[str, Any]
) -> tuple[Settings, dict[str, Any]]:
    """Return the settings in `stored_values`, and the values of its retired settings.

    A setting that was added after the trace was written has its default.
    """
    current_values = dict(stored_values)
    retired_values = {
        name: current_values.pop(name) for name in schema.retired_settings if name in stored_values
    }
    settings = schema.from_json_values(current_values)
    check_setting_values(schema.get_declarations(), settings.get_values())
    check_setting_values(schema.retired_settings, retired_values)
    return settings, retired_values


def migrate_trace(stored: StoredTrace) -> tuple[Trace, Layout]:
    """Convert `stored` to a current trace. Raise ValueError if a setting's value is invalid.

    Returns:
        The trace, with its checkpoints but no arrays, and the layout of its stored arrays.
    """
    domain = DOMAINS[stored.domain_name]
    settings, retired_values = _decode_settings(domain.schema, stored.settings_values)
    trace = Trace(
        settings=settings,
        arrays={},
        dims={},
        curve_iterations=domain.get_recorded_iterations(settings),
        list_metrics=domain.list_metrics,
        checkpoints=stored.checkpoints or {},
        retired_settings=retired_values,
        **stored.metadata,
    )
    layout = domain.migrate_trace(trace, stored)
    return trace, layout.add_run_dimensions(trace.settings)

"""Allocation of an empty trace."""

import math

import numpy as np

from ..domains import get_domain
from ..engine import Engine
from ..results.trace import Trace


def compute_trace_bytes(engine: Engine) -> int:
    """Return the size in bytes of the variables of a trace for the settings of `engine`."""
    coordinates, variables = engine.layout.add_run_dimensions(engine.settings)
    return sum(
        math.prod(len(coordinates[dim]) for dim in variable.dims)
        * np.dtype(variable.dtype).itemsize
        for variable in variables.values()
    )


def allocate_trace(engine: Engine) -> Trace:
    """Return a trace for the settings and layout of `engine`, in which no run has started."""
    settings = engine.settings
    coordinates, variables = engine.layout.add_run_dimensions(settings)
    arrays = {
        dim: (
            np.arange(labels.start, labels.stop, labels.step)
            if isinstance(labels, range)
            else np.array(labels)
        )
        for dim, labels in coordinates.items()
    }
    dims: dict[str, tuple[str, ...]] = {dim: (dim,) for dim in coordinates}
    for name, variable in variables.items():
        arrays[name] = variable.make_blank([len(coordinates[dim]) for dim in variable.dims])
        dims[name] = variable.dims
    domain = get_domain(settings)
    return Trace(
        settings=settings,
        identity=settings.compute_identity_hash(),
        arrays=arrays,
        dims=dims,
        curve_iterations=domain.get_recorded_iterations(settings),
        list_metrics=domain.list_metrics,
        results_version=settings.results_version,
        method_versions=settings.get_method_versions(settings.methods),
    )

"""An in-memory trace, and the metrics that are computed from its arrays."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import __version__
from ..config.settings import Settings
from ..engine import RunState

if TYPE_CHECKING:
    from xarray import Dataset

Array = NDArray[Any]
RunKey = tuple[int, int]  # (method index, replicate index)
BatchKey = tuple[int, tuple[int, ...]]  # (method index, replicate indices)


class LibraryVersions(NamedTuple):
    """The versions of the libraries that results depend on. NumPy may change its random streams."""

    numpy: str
    numba: str


@cache
def get_library_versions() -> LibraryVersions:
    """Return the installed versions of NumPy and Numba, without importing Numba."""
    from importlib.metadata import version

    return LibraryVersions(np.__version__, version("numba"))


class Metric(NamedTuple):
    """A measure of a run's performance, computed from the `required_variables` of a trace."""

    name: str
    label: str  # for axes and table titles
    direction: int  # 1 if higher is better, −1 if lower is better
    required_variables: tuple[str, ...]
    compute_curves: Callable[["Trace"], Array]  # returns [method, replicate, recorded iteration]
    compute_final_values: Callable[["Trace"], Array]  # returns [method, replicate]
    bounds: tuple[float, float] = 0, math.inf  # the minimum and maximum possible values
    missing_reason: str = ""  # why a run may have no value
    unit_settings: tuple[str, ...] = ()  # the settings that determine the metric's unit


@dataclass(repr=False)
class Trace:
    """An experiment's settings and results. `trace[name]` is a stored array or a metric's curve."""

    settings: Settings
    identity: str  # the hash of the settings
    arrays: dict[str, Array]  # the variables, and the coordinates of each dimension
    dims: dict[str, tuple[str, ...]]  # the dimension names of each array
    curve_iterations: range  # the iteration of each point of a metric's curve
    # The domain's method and not its result: metrics contain closures, which can't be pickled.
    list_metrics: Callable[[Settings], Sequence[Metric]] = field(compare=False)
    # The state of each unfinished run, apart from what `arrays` contains.
    checkpoints: dict[RunKey, RunState] = field(default_factory=dict)
    path: Path | None = None
    results_version: int = 1  # of the domain
    method_versions: dict[str, int] = field(default_factory=dict)  # only versions above 1
    mal_version: str = __version__
    # Of the processes that computed the runs: "2.0.0, 2.1.0" if they differed, None if unrecorded.
    numpy_version: str | None = None
    numba_version: str | None = None
    # Only the migration of an earlier release's trace sets the remaining fields.
    retired_settings: dict[str, Any] = field(default_factory=dict)  # stored values, by name
    # By name, the function that computes a variable that was not recorded. It is never stored.
    substitutes: dict[str, Callable[["Trace"], Array]] = field(default_factory=dict, compare=False)
    obsolete_reason: str = ""  # why the runs can't be reused or built on, as a predicate: "was ..."

    def __getitem__(self, name: str) -> Array:
        if name in self.arrays:
            return self.arrays[name]
        if name in self.substitutes:
            return self.substitutes[name](self)
        return self._get_derived_metrics()[name].compute_curves(self)

    def _get_derived_metrics(self) -> dict[str, Metric]:
        """Return the metrics that are not stored but can be computed from the loaded arrays."""
        return {
            metric.name: metric
            for metric in self.list_metrics(self.settings)
            if metric.name not in self.arrays
            and self.arrays.keys() >= set(metric.required_variables)
        }

    def keys(self) -> list[str]:
        """Return the names of the stored arrays, then those of the derived metrics."""
        return [*self.arrays, *self._get_derived_metrics()]

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __contains__(self, name: object) -> bool:
        return name in self.keys()

    def encode_settings(self) -> str:
        """Return the JSON of the settings, including `retired_settings`."""
        return self.settings.to_json(self.retired_settings)

    def to_xarray(self) -> "Dataset":
        """Return every array and metric with labelled dimensions. Requires the package xarray."""
        from xarray import Dataset

        settings = self.settings
        curve_dims = settings.method_dimension, settings.replicate_name, settings.iteration_name
        return Dataset(
            {name: (self.dims.get(name, curve_dims), self[name]) for name in self},
            attrs=dict(
                domain=settings.domain, identity=self.identity, settings=self.encode_settings()
            ),
        )

    def __repr__(self) -> str:
        location = self.path or "in memory"
        return f"<{self.settings.domain} trace {location}: {', '.join(self.arrays)}>"

    @property
    def complete(self) -> bool:
        """Whether every run has finished."""
        return bool((self["done"] == self.settings.iteration_count).all())

    @property
    def progress(self) -> float:
        """The completed fraction of all runs' iterations, from 0 to 1."""
        return float(self["done"].mean()) / self.settings.iteration_count

    def get_method_versions(self, method: Any) -> dict[str, int]:
        """Return the results versions above 1 that the runs of `method` were computed with."""
        return self.settings.get_method_versions([method], self.method_versions)

    def is_current(self, method: Any) -> bool:
        """Return whether the runs of `method` have the results versions of the installed mal."""
        is_domain_current = self.results_version == self.settings.results_version
        return is_domain_current and self.get_method_versions(
            method
        ) == self.settings.get_method_versions([method])

    def _get_run_index(self, name: str, key: RunKey) -> tuple[Any, ...]:
        """Return the index of run `key` in the array `name`, which may have no method axis."""
        return (
            (*key, ...) if self.dims[name][0] == self.settings.method_dimension else (key[1], ...)
        )

    def get_run_arrays(self, key: RunKey) -> RunState:
        """Return a view of each variable for the run `key`, (method index, replicate index)."""
        replicate_dim = self.settings.replicate_name
        return {
            name: self[name][self._get_run_index(name, key)]
            for name, dims in self.dims.items()
            if replicate_dim in dims and name != replicate_dim
        }

    def get_run_state(self, key: RunKey) -> RunState | None:
        """Return the state from which the run `key` resumes, or None if it has no checkpoint."""
        return self.get_run_arrays(key) | self.checkpoints[key] if key in self.checkpoints else None

    def record_library_versions(self, library_versions: LibraryVersions) -> None:
        """Add `library_versions` to those recorded. Call this before merging their results."""

        def append_version(recorded: str | None, version: str) -> str:
            if recorded:
                previous_versions = recorded.split(", ")
            else:
                previous_versions = ["unknown"] if self.progress else []
            return ", ".join(dict.fromkeys([*previous_versions, version]))

        self.numpy_version = append_version(self.numpy_version, library_versions.numpy)
        self.numba_version = append_version(self.numba_version, library_versions.numba)

    def _write_variables(
        self, key: RunKey | BatchKey, state: RunState, include_shared: bool
    ) -> None:
        """Copy `state` to the arrays at `key`. Shared variables are those with no method axis."""
        for name, dims in self.dims.items():
            if name in state and dims[0] == self.settings.method_dimension:
                self.arrays[name][key] = state[name]
            elif name in state and include_shared:
                self.arrays[name][key[1], ...] = state[name]

    def merge_finished_runs(self, batch_key: BatchKey, stacked_variables: RunState) -> None:
        """Store the finished runs `batch_key` from `stacked_variables`, each [replicate, ...]."""
        self._write_variables(batch_key, stacked_variables, include_shared=True)

    def merge_run_state(self, key: RunKey, state: RunState) -> None:
        """Store `state` as that of the run `key`. A finished run's checkpoint is deleted."""
        completed_iterations = int(state["done"])
        # Variables that the methods share come from the method with the most iterations.
        has_most_iterations = completed_iterations >= max(self["done"][:, key[1]].tolist())
        self._write_variables(key, state, include_shared=has_most_iterations)
        if completed_iterations < self.settings.iteration_count:
            self.checkpoints[key] = {
                name: values for name, values in state.items() if name not in self.dims
            }
        else:
            self.checkpoints.pop(key, None)


def get_curve_iterations(trace: Trace) -> Array:
    """Return the iteration of each point of the curves of `trace`, as an array."""
    iterations = trace.curve_iterations
    return np.arange(iterations.start, iterations.stop, iterations.step)

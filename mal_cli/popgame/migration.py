"""The migration of population game traces that earlier releases wrote."""

import dataclasses
from collections.abc import Callable, Container
from functools import partial

import numpy as np

from ..config.source import Source
from ..layout import Layout
from ..results.stored_trace import StoredTrace
from ..results.trace import Array, Trace, get_curve_iterations
from .layout import COUNT_EXTREMA_NAMES, get_layout
from .settings import GameSettings


def _compute_sampled_error(counts_name: str, target_name: str, trace: Trace) -> Array:
    """Return the squared distance between two variables of `trace` at each recorded step."""
    errors = ((trace[counts_name] - trace[target_name].astype(float)) ** 2).sum(-1)
    return np.where(get_curve_iterations(trace) < trace["done"][..., None], errors, np.nan)


def _get_sampled_reward(trace: Trace) -> Array:
    return trace["reward"]


def _make_nan_array(template_name: str, trace: Trace) -> Array:
    """Return NaNs in the shape of the variable `template_name` of `trace`."""
    return np.full(trace[template_name].shape, np.nan)


# The variables that 0.1.0 did not record. An interval's first step substitutes for its mean.
_SUBSTITUTES: dict[str, Callable[[Trace], Array]] = {
    "interval_greedy_error": partial(_compute_sampled_error, "greedy_count", "equilibrium"),
    "interval_played_error": partial(_compute_sampled_error, "played_count", "equilibrium"),
    "interval_exploration_error": partial(_compute_sampled_error, "played_count", "greedy_count"),
    "interval_mean_reward": _get_sampled_reward,
    "interval_efficiency": partial(_make_nan_array, "reward"),
    "efficiency": partial(_make_nan_array, "done"),
    **dict.fromkeys(COUNT_EXTREMA_NAMES, partial(_make_nan_array, "played_count")),
}


class _LearnerWithoutEpsilon(Source):
    """A user-defined learner that was run once, and not once for each `--epsilon`."""

    uses_epsilon = False
    __hash__ = Source.__hash__

    def __eq__(self, other: object) -> bool:
        """Compare by content with any `Source`. A dataclass compares only within one class."""
        return isinstance(other, Source) and self.digest == other.digest


def _mark_learners_without_epsilon(
    settings: GameSettings, method_labels: Container[str]
) -> GameSettings:
    """Return `settings` with the methods that the stored `method_labels` name.

    Up to 0.2.1, a learner whose code never referenced ε had one method, with no ε in its label.
    """
    # If a label has no ε, no group that inherits `--epsilon` used it.
    learners_without_epsilon = {
        group.learner or method.learner
        for method in settings.methods
        if str(method.learner) in method_labels
        for group in settings.list_groups()
        if group.epsilon is None
    }

    def mark_learner(source: Source) -> Source:
        if source not in learners_without_epsilon:
            return source
        fields = {field.name: getattr(source, field.name) for field in dataclasses.fields(source)}
        return _LearnerWithoutEpsilon(**fields)

    return settings.map_sources(mark_learner)


def _migrate_checkpoints(trace: Trace, settings: GameSettings) -> None:
    """Add the arrays that the kernels write, but `trace` does not store, to its checkpoints."""
    from .engine import GameEngine  # it imports Numba, which only resuming requires

    engine = GameEngine(settings)
    for (method_index, _), checkpoint in trace.checkpoints.items():
        initial_state = engine.start_run(settings.methods[method_index], 0)
        checkpoint |= {name: initial_state[name] for name in _SUBSTITUTES}
        if "best_counts" not in checkpoint:  # a later release may have resumed the run already
            checkpoint |= {name: initial_state[name] for name in ("best_counts", "interval_sums")}
            checkpoint["sums"] = np.append(checkpoint["sums"], np.nan)  # the sum of efficiency


def migrate_trace(trace: Trace, stored: StoredTrace) -> Layout:
    """Implement `Domain.migrate_trace` for the game `trace` that is being read from `stored`."""
    settings = trace.settings
    assert isinstance(settings, GameSettings)
    if settings.method_dimension == "method" and settings.list_functions():
        method_labels = set(stored.read_array("method").tolist())
        trace.settings = settings = _mark_learners_without_epsilon(settings, method_labels)
    layout = get_layout(settings)
    # A trace that lacks only some of these variables is damaged, and fails validation.
    if not _SUBSTITUTES.keys().isdisjoint(stored.array_names):
        return layout
    trace.substitutes = dict(_SUBSTITUTES)
    if trace.checkpoints:
        _migrate_checkpoints(trace, settings)
    stored_variables = {
        name: variable for name, variable in layout.variables.items() if name not in _SUBSTITUTES
    }
    return Layout(layout.coordinates, stored_variables)

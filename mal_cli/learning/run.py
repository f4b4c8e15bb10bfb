"""What the methods of one run share: its sizes, random streams, allocator and checkpoint."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mal_kernels.runtime.lanes import Array, from_lanes, to_lanes
from mal_kernels.runtime.sampling import create_streams

from .allocation import DEFAULT_ALLOCATOR, Allocator
from .seeds import Purpose, derive_seed_sequence


class CheckpointError(ValueError):
    """A checkpoint lacks an array that the run needs, or has one that kernels can't index."""


@dataclass
class RunContext:
    """One method's run on one replicate, for one time slice."""

    seed: int
    number: int  # of the replicate, which selects the run's random streams
    iteration_count: int  # of the whole run
    population_size: int  # k: an iteration plays 2k teams
    method: Any = None  # the value of `--reward`
    # The run's state, which `register_state` adds to. "done" counts the finished iterations.
    checkpoint: dict[str, Array] = field(default_factory=dict)
    allocator: Allocator = DEFAULT_ALLOCATOR
    thread_count: int = 1
    # Returns the team [agent, weight] to start from; None starts from random weights.
    load_initial_team: Callable[[], Array] | None = None
    exit_stack: ExitStack = field(default_factory=ExitStack)  # closed when the time slice ends
    is_last_iteration: bool = False  # of the time slice, after which the checkpoint is taken
    _registered_names: set[str] = field(default_factory=set, init=False)

    @property
    def team_count(self) -> int:
        return 2 * self.population_size

    def make_rng(self, purpose: Purpose) -> np.random.Generator:
        """Return a generator for initial values. It restarts `purpose`'s stream in every slice."""
        return np.random.default_rng(derive_seed_sequence(self.seed, self.number, purpose))

    def register_state(
        self,
        name: str,
        array: Array,
        get_initial_values: Callable[[], Any] = lambda: 0,
        *,
        is_per_team: bool = False,
        index_limit: int | None = None,
    ) -> Array:
        """Make `array` part of every checkpoint, fill it, and return it.

        Args:
            name: Its key in the checkpoint, unique in the run. Traces store it, so it must never
                change.
            array: From `allocator`. A resumed run gets the checkpoint's values.
            get_initial_values: Returns what a new run gets, in any shape that broadcasts.
            is_per_team: Whether it is [block, ..., lane], and may come from a CPU with other lanes.
            index_limit: If its values are indices, the length of the axis that they index.

        Raises:
            CheckpointError: The run is resumed, and the checkpoint's array is missing, has another
                shape or dtype, or has an index outside [0, `index_limit`).
        """
        if name in self._registered_names:
            raise ValueError(f"the state {name} is registered twice in one run")
        self._registered_names.add(name)
        if self.checkpoint.get("done", 0) > 0:
            stored = self._get_stored_array(name, array, is_per_team, index_limit)
            if stored.shape == array.shape:
                self.allocator.fill_array(array, lambda: stored)
            else:
                self.allocator.fill_array(
                    array, lambda: to_lanes(from_lanes(stored, self.team_count))
                )
        else:
            self.allocator.fill_array(array, get_initial_values)
        self.checkpoint[name] = array
        return array

    def _get_stored_array(
        self, name: str, array: Array, is_per_team: bool, index_limit: int | None
    ) -> Array:
        if name not in self.checkpoint:
            raise CheckpointError(f"the checkpoint has no array {name}")
        stored, expected_shape = self.checkpoint[name], array.shape
        if is_per_team and stored.ndim and (lane_count := stored.shape[-1]):
            expected_shape = -(-self.team_count // lane_count), *array.shape[1:-1], lane_count
        if (stored.dtype, stored.shape) != (array.dtype, expected_shape):
            raise CheckpointError(
                f"the checkpoint's {name} is {stored.dtype} {stored.shape}, "
                f"not {array.dtype} {expected_shape}"
            )
        if index_limit is not None and not 0 <= stored.min() <= stored.max() < index_limit:
            raise CheckpointError(f"the checkpoint's {name} is not in [0, {index_limit})")
        return stored

    def register_rng_state(self) -> Array:
        """Return the checkpointed state of the optimiser's random stream, for kernels.

        Only the trainer may call this, and only once: the state has a fixed name.
        """
        seed = derive_seed_sequence(self.seed, self.number, Purpose.OPTIMISER)
        state = self.allocator.allocate_array("uint64", 4)
        return self.register_state("rng", state, lambda: create_streams(seed)[0])


def duplicate_population(parents: Array) -> Array:
    """Return `parents`, [k, ...], for teams 0 to k − 1 and again for the rest, as lanes."""
    return to_lanes(np.concatenate([parents, parents]))

"""The worlds that one run trains and is tested on."""

from collections.abc import Callable

import numpy as np

from mal_kernels.rovers.arrays import World
from mal_kernels.runtime.stages import Step

from ..learning.allocation import Allocator
from ..learning.environment import EnvironmentFactory
from ..learning.run import RunContext
from ..learning.seeds import Purpose
from ..learning.training import MAX_LOG_LENGTH
from . import worlds
from .simulator import RoverBatch
from .task import RoverTask


class RoverFactory(EnvironmentFactory):
    """Without `--resample-worlds`, a run trains on its single test world."""

    def __init__(
        self, settings: RoverTask, run: RunContext, get_test_worlds: Callable[[], World]
    ) -> None:
        """`get_test_worlds` returns the stacked test worlds. It isn't called to count bytes."""
        self._settings, self._run_number, self.spec = settings, run.number, settings.spec
        self.test_count, self.is_splittable = settings.test_world_count, not settings.objective
        self.test_worlds = self.training_worlds = self._allocate_worlds(
            run.allocator, self.test_count
        )
        run.allocator.fill_array(self.test_worlds.pois, lambda: get_test_worlds().pois)
        run.allocator.fill_array(self.test_worlds.starts, lambda: get_test_worlds().starts)
        if settings.resample_worlds:
            count = min(MAX_LOG_LENGTH, settings.generations)
            self.training_worlds = self._allocate_worlds(run.allocator, count)

    def _allocate_worlds(self, allocator: Allocator, count: int) -> World:
        return World(
            pois=allocator.allocate_array("float32", count, self._settings.pois, 3),
            coupling=np.array(self._settings.couplings),
            starts=allocator.allocate_array("float32", count, self._settings.rovers, 4),
        )

    def make_training_batch(
        self, run: RunContext, team_count: int, records_history: bool
    ) -> tuple[RoverBatch, list[Step]]:
        batch = RoverBatch(
            self._settings, team_count, records_history=records_history, allocator=run.allocator
        )
        batch.scorer.is_before_checkpoint = lambda: run.is_last_iteration
        return batch, batch.bind_sampling(self.training_worlds, run.number, Purpose.TRAINING)

    def make_test_batch(self, run: RunContext, team_count: int) -> tuple[RoverBatch, list[Step]]:
        batch = RoverBatch(self._settings, team_count, shares_noise=True, allocator=run.allocator)
        return batch, batch.bind_sampling(
            self.test_worlds, run.number, Purpose.TEST, self.test_count
        )

    def prepare_iterations(self, first_iteration: int, count: int) -> None:
        if self._settings.resample_worlds:
            pois, _, starts = worlds.generate_worlds(
                self._settings, self._run_number, Purpose.TRAINING, count, first_iteration
            )
            self.training_worlds.pois[:count], self.training_worlds.starts[:count] = pois, starts

    def estimate_step_nanoseconds(self) -> float:
        settings = self._settings
        nanoseconds_per_point = settings.sectors / 8 + max(settings.couplings) / 16
        return (settings.rovers + settings.pois) * nanoseconds_per_point

"""Training one reward on one world, and the arrays that its trace holds."""

from collections.abc import Iterator
from contextlib import closing
from functools import lru_cache, partial
from typing import Any

import numpy as np

from mal_kernels.runtime.lanes import Array

from ..config.source import Source
from ..engine import Deadline, Engine, RunState
from ..learning.allocation import DEFAULT_ALLOCATOR, Allocator, CountingAllocator
from ..learning.problem import LearningProblem
from ..learning.run import CheckpointError, RunContext
from ..learning.seeds import Purpose
from ..learning.training import Training
from . import checks, worlds
from .ceiling import compute_ceiling
from .factory import RoverFactory
from .layout import get_layout
from .probe import probe_objective, probe_reward
from .rewards import REWARDS
from .scoring import compute_ordered_mean
from .settings import RoverSettings
from .simulator import play_policies
from .user_episodes import load_functions


def build_training(
    settings: RoverSettings,
    reward: Any,
    run_number: int,
    state: RunState,
    allocator: Allocator = DEFAULT_ALLOCATOR,
    thread_count: int = 1,
) -> Training:
    """Bind one run to its arrays for one time slice.

    Args:
        settings: The experiment.
        reward: One of `settings.reward`.
        run_number: The number of the run's world.
        state: The run's state, which it continues from and updates in place.
        allocator: The source of the arrays.
        thread_count: The threads that the run may use.
    """
    run = RunContext(
        seed=settings.seed,
        number=run_number,
        iteration_count=settings.generations,
        population_size=settings.population,
        method=reward,
        checkpoint=state,
        allocator=allocator,
        thread_count=thread_count,
    )
    if settings.from_trace:
        from .champions import load_initial_team

        run.load_initial_team = partial(
            load_initial_team, settings, settings.from_trace, reward, run_number
        )
    problem = LearningProblem(
        factory=RoverFactory(settings, run, partial(worlds.get_stored_worlds, state)),
        policy=settings.build_policy(),
        reward=REWARDS.get_method_class(reward).from_settings(settings),
        is_policy_shared=settings.shared_policy,
    )
    return Training(run, problem, settings.build_trainer())


@lru_cache(maxsize=4096)  # a sweep checks all its points before it runs any
def _count_run_bytes(settings: RoverSettings) -> tuple[int, int]:
    checkpoint_bytes = working_bytes = 0
    for reward in settings.reward:
        allocator, state = CountingAllocator(), RunState()
        build_training(settings, reward, 0, state, allocator).close()
        checkpoint_bytes = max(checkpoint_bytes, sum(array.nbytes for array in state.values()))
        working_bytes = max(working_bytes, allocator.byte_count)
    return checkpoint_bytes, working_bytes


class RoverEngine(Engine):
    settings: RoverSettings

    def __init__(self, settings: RoverSettings) -> None:
        super().__init__(settings, get_layout(settings))

    def check_inputs(self) -> None:
        load_functions(self.settings)

    def log_notes(self) -> None:
        checks.log_notes(self.settings)

    def probe_function(self, function: Source) -> Iterator[list[Array]]:
        if function == self.settings.objective:
            return probe_objective(self.settings)
        return probe_reward(self.settings, function)

    def estimate_run_bytes(self) -> tuple[int, int]:
        return _count_run_bytes(self.settings)

    def is_valid_checkpoint(self, method: Any, checkpoint: RunState) -> bool:
        resumed_state = checkpoint | {"done": np.array(1)}
        try:
            build_training(self.settings, method, 0, resumed_state, CountingAllocator()).close()
        except CheckpointError:
            return False
        return "best_score" in checkpoint

    def start_run(self, method: Any, replicate: int) -> RunState:
        test_worlds = worlds.generate_test_worlds(self.settings, replicate)
        ceilings = [
            compute_ceiling(self.settings, world) for world in worlds.unstack_worlds(test_worlds)
        ]
        return self.make_blank_state() | {
            "best_score": np.array(-np.inf),
            "ceiling": np.array(compute_ordered_mean(ceilings)),
            "poi_position": test_worlds.pois[..., :2],
            "poi_value": test_worlds.pois[..., 2],
            "poi_coupling": test_worlds.coupling,
            "start_position": test_worlds.starts[..., :2],
            "start_facing": test_worlds.starts[..., 2:],
        }

    def advance_run(self, method: Any, replicate: int, state: RunState, deadline: Deadline) -> None:
        settings = self.settings
        with closing(
            build_training(settings, method, replicate, state, thread_count=deadline.thread_count)
        ) as training:
            training.run_until(deadline)
        del training  # its arrays are released before the champions' are allocated
        champions = np.stack([state["champion"], state["best_champion"]])
        batches = play_policies(
            settings, worlds.get_stored_worlds(state), champions, replicate, Purpose.TEST
        )
        for test_index, batch in enumerate(batches):
            state["path"][test_index], state["best_path"][test_index] = batch.get_paths()

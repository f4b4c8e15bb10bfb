"""The interface of an environment. It knows nothing of policies or optimisers."""

from abc import ABC, abstractmethod

from mal_kernels.learning.rollout import play_episodes
from mal_kernels.learning.trajectories import Trajectories
from mal_kernels.runtime.stages import Stage, Step

from .allocation import Allocator
from .run import RunContext
from .scoring import Scorer
from .spec import EnvironmentSpec


class BatchedEnvironment(ABC):
    """One episode for each team of a batch. Each lane of each block is one team.

    `bind_reset`, `bind_observe` and `bind_step` return compiled stages (see `stages.stage`), not
    Python functions. They take (block, step), and one block's episodes are played to the end before
    the next block's begin. They also run on the lanes that pad the last block, and for all
    `spec.step_count` steps even if episodes have terminated, with arbitrary valid actions.

    The constructor sets the attributes below. Every array of `trajectories`, even `lengths` and
    discrete actions, comes from `allocator.allocate_lanes`. Write initial values only through
    `allocator.fill_array`, because the arrays of a `CountingAllocator` are read-only. If episodes
    can't terminate, fill `trajectories.lengths` with `spec.step_count`.

    tests/toy_environments.py has a small, complete implementation.
    """

    spec: EnvironmentSpec
    allocator: Allocator  # for the workspace of whatever is bound to this batch
    block_count: int
    trajectories: Trajectories
    scorer: Scorer  # its `scores` and `step_scores` are those of `trajectories`

    @abstractmethod
    def bind_reset(self) -> Stage:
        """Return the stage that sets a block to the initial state of its episodes.

        The arrays are reused, so it must reset all that the previous episodes changed.
        """

    @abstractmethod
    def bind_observe(self) -> Stage:
        """Return the stage that writes a block's `trajectories.observations` at a step.

        Index them, and the actions, with `get_recorded_step`. The step may be `spec.step_count`,
        for the state after the last action.
        """

    @abstractmethod
    def bind_step(self) -> Stage:
        """Return the stage that applies a block's `trajectories.actions` at a step.

        Continuous actions are already multiplied by `spec.action_bounds`. If episodes can
        terminate, this stage or the scorer also writes `trajectories.lengths`: from 1 to
        `spec.step_count`, including the step that ended the episode.
        """

    def select_blocks(self, blocks: slice) -> "BatchedEnvironment":
        """Return `blocks` of this batch, with the same arrays but a workspace for another thread.

        It is called only if the factory's `is_splittable` is true. The result numbers its blocks
        from 0, has its own scorer for them, and must play the episode that the factory's steps
        choose for this batch. Its scorer's steps get the counters (0, 0).
        """
        raise NotImplementedError

    def bind_rollout(self, act: Stage, observes_last_state: bool = False) -> Stage:
        """Return the stage that plays every episode, with a policy's stage `act`.

        With `observes_last_state`, the observations after the last step are recorded too.
        """
        stages = self.bind_reset(), self.bind_observe(), act, self.bind_step()
        return play_episodes(*stages, self.block_count, self.spec.step_count, observes_last_state)


class EnvironmentFactory(ABC):
    """Makes the batches of one run, and decides which episodes they play."""

    spec: EnvironmentSpec
    test_count: int  # the number of episodes on which each champion is scored
    is_splittable: bool = False  # whether the batches implement `select_blocks`

    @abstractmethod
    def make_training_batch(
        self, run: RunContext, team_count: int, records_history: bool
    ) -> tuple[BatchedEnvironment, list[Step]]:
        """Return a batch of `team_count` teams, and the steps that choose its next episode.

        The steps take (iteration, entry), run before the reset, and give every team the same
        episode. For a resumed run to give the same results, that episode must depend only on the
        run's seed and number, the iteration, and state from `run.register_state`; see
        `derive_seed_sequence`. With `records_history`, the trajectories keep every step's
        observations and actions. Arrays come from `run.allocator`.
        """

    @abstractmethod
    def make_test_batch(
        self, run: RunContext, team_count: int
    ) -> tuple[BatchedEnvironment, list[Step]]:
        """Return a batch of `team_count` teams for `run`, and the steps that choose its episode.

        The steps take (n, n), and give every team the test episode n modulo `test_count`. Random
        events must be the same for all teams, so that a score doesn't depend on its lane.
        """

    def prepare_iterations(self, first_iteration: int, count: int) -> None:
        """Do any work in Python for the `count` iterations from `first_iteration`.

        Their steps then get `entry` = iteration − `first_iteration`. `count` is at most
        `training.MAX_LOG_LENGTH`. Iterations that a deadline postpones are prepared again.
        """
        return None

    @abstractmethod
    def estimate_step_nanoseconds(self) -> float:
        """Return the approximate cost of one step per agent and team, without the policy's.

        It affects batching and the use of threads, not results.
        """

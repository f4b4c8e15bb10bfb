"""What a trainer is given, and what it returns."""

from typing import NamedTuple

from mal_kernels.runtime.lanes import Array
from mal_kernels.runtime.stages import Loop
from mal_kernels.runtime.vector import LANES

from .environment import BatchedEnvironment, EnvironmentFactory
from .policies.base import Policy
from .rewards.base import Credit, Reward


class LearningProblem(NamedTuple):
    """An environment, the form of its agents' policies, and the reward that they learn from."""

    factory: EnvironmentFactory
    policy: Policy
    reward: Reward
    is_policy_shared: bool = False  # whether all the agents of a team have one policy

    @property
    def team_shape(self) -> tuple[int, int]:
        """The shape [policy, weight] of one team's weights."""
        spec = self.factory.spec
        return 1 if self.is_policy_shared else spec.agent_count, self.policy.count_weights(spec)

    def estimate_iteration_seconds(self, team_count: int) -> float:
        """Return the approximate time to play `team_count` teams and to test one champion."""
        spec = self.factory.spec
        nanoseconds = self.factory.estimate_step_nanoseconds() + self.team_shape[1] / 4
        episode_count = max(team_count, LANES) + self.factory.test_count
        return 1e-9 * nanoseconds * episode_count * spec.agent_count * spec.step_count


class Iteration(NamedTuple):
    """One iteration of learning, bound to its arrays. Both loops take (iteration, entry)."""

    play: Loop  # plays and scores the episodes of `environment` with `weights`
    learn: Loop  # computes `credit`, updates the policies, and writes the log's entry
    environment: BatchedEnvironment
    weights: Array  # [block, policy, weight, lane]
    credit: Credit

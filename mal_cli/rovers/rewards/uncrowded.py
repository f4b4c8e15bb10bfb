"""A baseline for learned rewards: a formula of the rover's own sensors that never reads G."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...learning.rewards.base import Credit
from .base import RoverReward

if TYPE_CHECKING:
    from mal_kernels.runtime.stages import Step

    from ...learning.run import RunContext
    from ..simulator import RoverBatch


@dataclass(frozen=True)
class UncrowdedReward(RoverReward):
    name = "uncrowded"

    def bind_rover_credit(self, run: "RunContext", batch: "RoverBatch", credit: Credit) -> "Step":
        from mal_kernels.rovers.rewards.uncrowded import compute_uncrowded_reward

        return compute_uncrowded_reward(batch.episodes.sensors, credit.fitness)

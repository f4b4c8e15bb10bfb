"""The base class of the rewards that work only on the rovers."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...learning.rewards.base import Credit, Reward

if TYPE_CHECKING:
    from mal_kernels.runtime.stages import Step

    from ...learning.environment import BatchedEnvironment
    from ...learning.run import RunContext
    from ..simulator import RoverBatch


@dataclass(frozen=True)
class RoverReward(Reward):
    def bind_rover_credit(self, run: "RunContext", batch: "RoverBatch", credit: Credit) -> "Step":
        """Return the step that fills `credit` for the episodes of `batch`, in one `run`."""
        raise NotImplementedError

    def bind_credit(
        self, run: "RunContext", environment: "BatchedEnvironment", credit: Credit
    ) -> list["Step"]:
        from ..simulator import RoverBatch

        assert isinstance(environment, RoverBatch)
        return [self.bind_rover_credit(run, environment, credit)]

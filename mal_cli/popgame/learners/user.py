"""A user-defined learner: a NumPy function from one step's rewards to the next choices."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from .learner import AgentGroup, Learner

if TYPE_CHECKING:
    from mal_kernels.runtime.stages import Step

    from ...engine import RunState


@dataclass(frozen=True)
class UserLearner(Learner):
    name = "FILE.py:FUNCTION"
    uses_epsilon = True  # mal can't tell whether the function reads it
    uses_joining = True

    def estimate_bytes(self, agent_count: int, choice_count: int) -> tuple[int, int]:
        # This assumes that the function stores one value per agent and choice.
        return agent_count * 8 * (choice_count + 1), agent_count * 32 * (choice_count + 1)

    def create_state(self, agent_count: int, choice_count: int) -> "RunState":
        import numpy as np

        return {"choice": np.zeros(agent_count, np.int64)}

    def bind_stage(self, group: AgentGroup) -> "Step":
        from .user_callback import bind_user_learner

        return bind_user_learner(group)

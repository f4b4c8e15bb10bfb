"""Trial-and-error learning with a sequential test, which needs no per-game tuning."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...config.setting_field import parameter
from ...config.validators import FloatRange
from .learner import LEARNER_SECTION, AgentGroup, Learner
from .simd_agents import allocate_agent_blocks, bind_simd_group, create_stream_state

if TYPE_CHECKING:
    from mal_kernels.runtime.stages import Step

    from ...engine import RunState


@dataclass(frozen=True)
class Trial(Learner):
    name = "trial"
    should_fuse = True

    trial_evidence: float = parameter(
        14.0,
        FloatRange(0, 1e6),
        LEARNER_SECTION,
        "Cumulative gain, in units of the prediction error's σ, at which trial switches choice",
        search_range="log:3:50",
    )
    trial_floor: float = parameter(
        8e-5,
        FloatRange(0, 1),
        LEARNER_SECTION,
        "Minimum rate at which trial tests another choice",
        search_range="log:0.000001:0.01",
    )

    def estimate_bytes(self, agent_count: int, choice_count: int) -> tuple[int, int]:
        return agent_count * 8 * (choice_count + 13), agent_count * 68

    def create_state(self, agent_count: int, choice_count: int) -> "RunState":
        import numpy as np

        from mal_kernels.popgame.learners.trial_agents import BLOCK_FIELD_COUNT, BONUS_OFFSET, UNSET

        return create_stream_state() | {
            "followed": allocate_agent_blocks(agent_count, BLOCK_FIELD_COUNT),
            "trials": np.full((agent_count, BONUS_OFFSET + choice_count), UNSET),
        }

    def bind_stage(self, group: AgentGroup) -> "Step":
        import numpy as np

        from mal_kernels.popgame.learners.trial import step_trial_and_error
        from mal_kernels.popgame.learners.trial_agents import (
            BLOCK_FIELD_COUNT,
            DUE_UNROLL_FACTOR,
            TrialAgents,
            flush_trial_batch,
        )

        simd_group = bind_simd_group(group)
        state = group.state
        trial_state = TrialAgents(
            statistics=state["followed"],
            trials=state["trials"],
            due_agents=np.zeros(group.agent_count + DUE_UNROLL_FACTOR, np.uint32),
            batched_trials=allocate_agent_blocks(group.agent_count, BLOCK_FIELD_COUNT),
            batched_count=np.zeros(1, np.int64),
        )
        group.exit_stack.callback(flush_trial_batch, trial_state)
        return step_trial_and_error(simd_group, trial_state, self.trial_evidence, self.trial_floor)

"""Value-difference based exploration (Tokic 2010): ε follows the size of an agent's updates."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...config.setting_field import parameter
from ...config.validators import FloatRange
from .learner import LEARNER_SECTION, AgentGroup, ValueLearner
from .simd_agents import allocate_agent_blocks, bind_simd_group, create_value_state

if TYPE_CHECKING:
    from mal_kernels.runtime.stages import Step

    from ...engine import RunState


@dataclass(frozen=True)
class Vdbe(ValueLearner):
    name = "vdbe"

    vdbe_sigma: float = parameter(
        0.05,
        FloatRange(1e-12, 1e12),
        LEARNER_SECTION,
        "σ of vdbe: the smaller it is, the more a value update raises ε",
        search_range="log:0.001:10",
    )

    def estimate_bytes(self, agent_count: int, choice_count: int) -> tuple[int, int]:
        return agent_count * 8 * (choice_count + 2), agent_count * 16

    def create_state(self, agent_count: int, choice_count: int) -> "RunState":
        state = create_value_state(self, agent_count, choice_count)
        return state | {"epsilon": allocate_agent_blocks(agent_count, fill=1.0)}

    def bind_stage(self, group: AgentGroup) -> "Step":
        from mal_kernels.popgame.learners.vdbe import step_vdbe

        simd_group = bind_simd_group(group)
        state = group.state
        return step_vdbe(
            simd_group,
            state["values"],
            state["playing"],
            state["epsilon"],
            allocate_agent_blocks(group.agent_count),
            state["alpha"],
            self.alpha_decay,
            self.vdbe_sigma,
        )

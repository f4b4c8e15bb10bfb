"""Boltzmann exploration, also called softmax."""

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
class Boltzmann(ValueLearner):
    name = "boltzmann"

    temperature: float = parameter(
        0.006,
        FloatRange(1e-12, 1e12),
        LEARNER_SECTION,
        "Softmax temperature: boltzmann chooses in proportion to exp(value / temperature)",
        search_range="log:0.001:1",
    )

    def estimate_bytes(self, agent_count: int, choice_count: int) -> tuple[int, int]:
        return agent_count * 8 * (choice_count + 1), agent_count * 8

    def create_state(self, agent_count: int, choice_count: int) -> "RunState":
        return create_value_state(self, agent_count, choice_count)

    def bind_stage(self, group: AgentGroup) -> "Step":
        from mal_kernels.popgame.learners.boltzmann import step_boltzmann

        simd_group = bind_simd_group(group)
        state = group.state
        return step_boltzmann(
            simd_group,
            state["values"],
            state["playing"],
            allocate_agent_blocks(1, group.choice_count)[0],
            state["alpha"],
            self.alpha_decay,
            self.temperature,
        )

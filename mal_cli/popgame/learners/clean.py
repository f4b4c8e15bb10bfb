"""CLEAN, after HolmesParker et al. (2014): counterfactual exploration without exploration noise."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...config.setting_field import parameter
from ...config.validators import FloatRange
from .learner import LEARNER_SECTION, AgentGroup, ValueLearner
from .simd_agents import bind_simd_group, create_value_state

if TYPE_CHECKING:
    from mal_kernels.runtime.stages import Step

    from ...engine import RunState


@dataclass(frozen=True)
class Clean(ValueLearner):
    name = "clean"
    uses_joining = True

    private_epsilon: float = parameter(
        1.0,
        FloatRange(0, 1),
        LEARNER_SECTION,
        "Probability that clean learns the counterfactual reward of a random choice",
        search_range="log:0.01:1",
    )
    switch_chance: float = parameter(
        0.01,
        FloatRange(0, 1),
        LEARNER_SECTION,
        "Probability that clean switches to its greedy choice",
        search_range="log:0.001:1",
    )

    def estimate_bytes(self, agent_count: int, choice_count: int) -> tuple[int, int]:
        return agent_count * 8 * (choice_count + 1), agent_count * 16

    def create_state(self, agent_count: int, choice_count: int) -> "RunState":
        return create_value_state(self, agent_count, choice_count)

    def bind_stage(self, group: AgentGroup) -> "Step":
        from mal_kernels.popgame.learners.clean import step_clean

        simd_group = bind_simd_group(group, noise_draws_per_agent=2)
        state = group.state
        return step_clean(
            simd_group,
            state["values"],
            state["playing"],
            state["alpha"],
            self.alpha_decay,
            self.private_epsilon,
            self.switch_chance,
        )

"""The rules of the population game that determine the scale of its rewards."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class GameRules:
    """The part of the settings that learners derive defaults from and are validated against.

    The settings import the learners, so the learners depend on this class instead.
    """

    agent_count: int
    capacities: tuple[float, ...]  # [choice]: the initial capacities γ
    payoff: str  # the value of `--payoff`
    offset: float  # B of the linear payoff
    reward: str  # the value of `--reward`

    @property
    def payoffs_per_reward(self) -> int:
        """The number of agents whose payoffs are summed into one reward."""
        return self.agent_count if self.reward == "global" else 1

    @property
    def max_reward(self) -> float:
        """An upper bound on an agent's noiseless reward at the initial capacities."""
        if self.payoff == "linear":
            return self.offset * self.payoffs_per_reward
        capacity = sum(self.capacities) if self.reward == "global" else max(self.capacities)
        if self.payoff == "sqrt-share":
            return float((capacity * self.payoffs_per_reward) ** 0.5)
        return capacity / (math.e if self.payoff == "bar" else 1)

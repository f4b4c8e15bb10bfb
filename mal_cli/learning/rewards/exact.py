"""G, and the rewards that follow from its counterfactuals: D, D++ and the local reward."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...config.setting_field import parameter
from ...config.validators import Choice
from ..options import RULES
from .base import Credit, ExactReward

if TYPE_CHECKING:
    from mal_kernels.runtime.lanes import Array
    from mal_kernels.runtime.stages import Step

    from ..environment import BatchedEnvironment
    from ..run import RunContext
    from ..scoring import Scorer


@dataclass(frozen=True)
class Global(ExactReward):
    """Every agent gets the team's score."""

    name = "global"

    def bind_fitness(self, scorer: "Scorer", fitness: "Array") -> list["Step"]:
        from mal_kernels.learning.rewards.payment import broadcast_scores

        return [broadcast_scores(scorer.scores, fitness)]

    def bind_step_credit(
        self,
        run: "RunContext",
        environment: "BatchedEnvironment",
        credit: Credit,
        step_credit: "Array",
    ) -> list["Step"]:
        from mal_kernels.learning.rewards.payment import broadcast_scores

        if environment.spec.step_weight != 1:  # the score is not the sum of G
            return super().bind_step_credit(run, environment, credit, step_credit)
        *_, agent_count, lane_count = step_credit.shape
        step_scores = environment.trajectories.step_scores.reshape(-1, lane_count)
        payment = broadcast_scores(step_scores, step_credit.reshape(-1, agent_count, lane_count))
        return [*self.bind_credit(run, environment, credit), payment]


@dataclass(frozen=True)
class Difference(ExactReward):
    """D, eq. 1: the team's score less its score without the agent's contribution."""

    name = "difference"

    counterfactual: str = parameter(
        "remove", Choice("remove", "stay"), RULES, "Whether D removes an agent, or keeps it idle"
    )

    @property
    def is_idle(self) -> bool:
        """Whether the agent remains in its initial state instead of being removed."""
        return self.counterfactual == "stay"

    def bind_fitness(self, scorer: "Scorer", fitness: "Array") -> list["Step"]:
        return scorer.bind_differences(fitness, self.is_idle)


@dataclass(frozen=True)
class Dpp(Difference):
    """D++: like D, but an agent is also paid for what copies of it would add to the score."""

    name = "dpp"
    is_stepwise = False

    def bind_fitness(self, scorer: "Scorer", fitness: "Array") -> list["Step"]:
        return scorer.bind_dpp(fitness, self.is_idle)


@dataclass(frozen=True)
class Local(ExactReward):
    """The score that the agent would have alone."""

    name = "local"

    def bind_fitness(self, scorer: "Scorer", fitness: "Array") -> list["Step"]:
        return scorer.bind_local_rewards(fitness)

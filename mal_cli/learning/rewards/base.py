"""The interface of a reward: each agent's credit for an episode. It knows no optimiser."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self

from ...config.registry import Method

if TYPE_CHECKING:
    from mal_kernels.runtime.lanes import Array
    from mal_kernels.runtime.stages import Step

    from ..environment import BatchedEnvironment
    from ..run import RunContext
    from ..scoring import Scorer


@dataclass
class Credit:
    """The arrays that a reward writes."""

    fitness: "Array"  # [block, agent, lane]: the credit for the whole episode
    losses: "Array"  # [block, agent, lane]: of the reward's model, or NaN if it has none
    # [block, agent, value, lane]: state that belongs to a policy, and that its offspring inherit.
    # It is empty unless the reward replaces it when it is bound.
    inherited: "Array"

    @classmethod
    def allocate_for(cls, environment: "BatchedEnvironment") -> Self:
        """Return new arrays for the blocks and agents of `environment`."""
        allocator = environment.allocator
        shape = environment.block_count, environment.spec.agent_count
        return cls(
            fitness=allocator.allocate_lanes(*shape),
            losses=allocator.fill_array(allocator.allocate_lanes(*shape), lambda: float("nan")),
            inherited=allocator.allocate_lanes(*shape, 0),
        )


@dataclass(frozen=True)
class Reward(Method):
    """Its steps take (iteration, entry), and run after the episodes have been scored."""

    reads_history: ClassVar[bool] = True  # whether it needs every step's observations and actions
    reads_last_state: ClassVar[bool] = False  # whether it needs the observations after the end

    def bind_credit(
        self, run: "RunContext", environment: "BatchedEnvironment", credit: Credit
    ) -> list["Step"]:
        """Return the steps that fill `credit` for the episodes of `environment`.

        State that lasts between iterations must come from `run.register_state`.
        """
        raise NotImplementedError

    def bind_step_credit(
        self,
        run: "RunContext",
        environment: "BatchedEnvironment",
        credit: Credit,
        step_credit: "Array",
    ) -> list["Step"]:
        """Return steps that fill `credit` and also `step_credit`, [block, step, agent, lane].

        `run` and `environment` are as for `bind_credit`. By default, an episode's whole credit is
        paid at its last step.
        """
        from mal_kernels.learning.rewards.payment import pay_at_last_step

        payment = pay_at_last_step(credit.fitness, environment.trajectories.lengths, step_credit)
        return [*self.bind_credit(run, environment, credit), payment]


@dataclass(frozen=True)
class ExactReward(Reward):
    """A reward without state, which needs only a `Scorer`. It can be paid outside training too."""

    reads_history: ClassVar[bool] = False
    is_stepwise: ClassVar[bool] = True  # whether it is a sum over the steps whenever the score is

    def bind_fitness(self, scorer: "Scorer", fitness: "Array") -> list["Step"]:
        """Return the steps that fill `fitness`, [block, agent, lane], for `scorer`'s episodes."""
        raise NotImplementedError

    def bind_credit(
        self, run: "RunContext", environment: "BatchedEnvironment", credit: Credit
    ) -> list["Step"]:
        return self.bind_fitness(environment.scorer, credit.fitness)

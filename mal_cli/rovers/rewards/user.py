"""A user-defined reward: a NumPy function from one generation's episodes to fitness."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...learning.rewards.base import Credit
from .base import RoverReward

if TYPE_CHECKING:
    from mal_kernels.runtime.stages import Step

    from ...learning.run import RunContext
    from ..simulator import RoverBatch


@dataclass(frozen=True)
class UserReward(RoverReward):
    name = "FILE.py:FUNCTION"

    def bind_rover_credit(self, run: "RunContext", batch: "RoverBatch", credit: Credit) -> "Step":
        import numpy as np

        from mal_kernels.runtime.lanes import to_lanes

        from ...usercode import state
        from ..fitness_precision import convert_fitness
        from ..user_episodes import call_reward, load_reward, split_generation

        function, user_state = load_reward(run.method), state.pop_user_state(run.checkpoint)
        run.exit_stack.callback(state.store_user_state, user_state, run.checkpoint)

        def write_fitness(generation: int, entry: int) -> None:
            values = [
                function.call_checked(call_reward, scored, run.is_last_iteration)[0]
                for scored in split_generation(batch, user_state, run.number, generation)
            ]
            fitness = convert_fitness(np.concatenate(values), batch.settings, run.method)
            credit.fitness[:] = to_lanes(fitness)

        return write_fitness

"""The fitness of one policy that all the agents of a team share."""

from ..runtime.lanes import Array, lanes
from ..runtime.stages import stage
from ..runtime.vector import splat


@stage
def sum_agent_fitness(_: int, __: int, agent_fitness: Array, policy_fitness: Array) -> None:
    """Sum `agent_fitness`, [block, agent, lane], into `policy_fitness`, [block, 1, lane]."""
    for block in range(len(agent_fitness)):
        total = splat(0)
        for agent in range(agent_fitness.shape[1]):
            total += lanes(agent_fitness)[block, agent]
        lanes(policy_fitness)[block, 0] = total

"""Paying scores out to the agents: the global reward, and credit at an episode's end."""

from ...runtime.lanes import Array, lanes
from ...runtime.stages import stage
from ...runtime.vector import where


@stage
def broadcast_scores(_: int, __: int, scores: Array, credit: Array) -> None:
    """Copy `scores`, [row, lane], to every agent of `credit`, [row, agent, lane]."""
    for row in range(len(credit)):
        for agent in range(credit.shape[1]):
            lanes(credit)[row, agent] = lanes(scores)[row]


@stage
def pay_at_last_step(_: int, __: int, fitness: Array, lengths: Array, step_credit: Array) -> None:
    """Set `step_credit`, [block, step, agent, lane], to `fitness` at the last step, else to 0.

    `fitness` is [block, agent, lane], and `lengths` is [block, lane].
    """
    for block in range(len(fitness)):
        for step in range(step_credit.shape[1]):
            is_last_step = lanes(lengths)[block] == step + 1
            for agent in range(fitness.shape[1]):
                payment = where(is_last_step, lanes(fitness)[block, agent], 0)
                lanes(step_credit)[block, step, agent] = payment

"""The record of a batch of episodes, which is all that policies and learned rewards see."""

from typing import NamedTuple

from ..runtime.compiler import inline
from ..runtime.lanes import Array, View, lanes


class Trajectories(NamedTuple):
    """One episode for each team, in float32. Each lane of each block is one team.

    If no reward reads the history, `observations` and `actions` hold only the current block and
    step, and their first two axes have length 1. `get_recorded_step` reads either form.

    A discrete action has one component, its index. After an episode's last step, its G is 0 and its
    observations and actions are unspecified.
    """

    observations: Array  # [block, step + 1, agent, feature, lane]: before the step's action
    actions: Array  # [block, step + 1, agent, component, lane]: the last row is unused
    step_scores: Array  # [block, step, lane]: G after each step
    scores: Array  # [block, lane]: the episode's score
    lengths: Array  # [block, lane]: the number of steps until the episode ended


@inline
def get_recorded_step(history: Array, block: int, step: int) -> View:
    """Return the view [agent, ...] of `history`, observations or actions, at `block` and `step`."""
    has_history = history.shape[1] > 1
    return lanes(history)[block * has_history, step * has_history]

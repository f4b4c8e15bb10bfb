"""What an environment declares about its observations, actions and episodes."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Discrete:
    """An action is an integer from 0 to `count - 1`."""

    count: int

    @property
    def size(self) -> int:
        """The number of components with which an action is recorded."""
        return 1

    @property
    def encoded_size(self) -> int:
        """The number of a network's inputs or outputs that represent an action."""
        return self.count


@dataclass(frozen=True)
class Continuous:
    """An action has `size` components, each in [−1, 1] times the agent's action bound."""

    size: int

    @property
    def encoded_size(self) -> int:
        """The number of a network's inputs or outputs that represent an action."""
        return self.size


class Symmetry(NamedTuple):
    """A reflection of the task. The best action in the image is the image of the best action."""

    observation_indices: tuple[int, ...]  # [feature]: the original feature that it is taken from
    observation_signs: tuple[int, ...]  # [feature]: the factor on it, ±1
    action_signs: tuple[int, ...]  # [component]: the factor on a continuous action, ±1


class EnvironmentSpec(NamedTuple):
    """All that policies, optimisers and general rewards know about an environment."""

    agent_count: int
    step_count: int  # after which an episode is truncated
    observation_size: int  # of one agent
    actions: Discrete | Continuous
    action_bounds: tuple[float, ...] = ()  # [agent], for continuous actions; () means 1 for all
    can_terminate: bool = False  # whether an episode may end before `step_count` steps
    # The approximate weight of one step's G in the episode's score. It must be 1 only if the score
    # is exactly the sum of G, because the global reward is then paid step by step.
    step_weight: float = 1.0
    # For `--inputs scaled`. The observation consists of consecutive, equal groups of non-negative
    # signals, one for each of these factors, which brings the group's typical sum to about 1. A
    # symmetry must map each group onto a whole group that has the same factor.
    signal_scales: tuple[float, ...] = ()
    symmetries: tuple[Symmetry, ...] = ()  # for `--mirrors`, with the identity first

    def check_sizes(self) -> None:
        """Raise `ValueError` unless the tuples have the sizes that kernels index, unchecked."""
        if len(self.action_bounds) not in (0, self.agent_count):
            raise ValueError(
                f"action_bounds has {len(self.action_bounds)} values for {self.agent_count} agents"
            )
        for indices, signs, action_signs in self.symmetries:
            is_permutation = sorted(indices) == list(range(self.observation_size))
            if not is_permutation or len(signs) != self.observation_size:
                raise ValueError(f"a symmetry must permute all {self.observation_size} features")
            if len(action_signs) != self.actions.size:
                raise ValueError(f"a symmetry must have {self.actions.size} action_signs")

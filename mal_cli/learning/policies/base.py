"""The interface of a policy: a function from an observation to an action, given its weights."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...config.registry import Method
from ..spec import EnvironmentSpec

if TYPE_CHECKING:
    from mal_kernels.runtime.lanes import Array
    from mal_kernels.runtime.stages import Stage

    from ..environment import BatchedEnvironment


@dataclass(frozen=True)
class Policy(Method):
    def count_weights(self, spec: EnvironmentSpec) -> int:
        """Return the number of one policy's weights. Raise `InputError` for an unfit `spec`."""
        raise NotImplementedError

    def bind_act(self, environment: "BatchedEnvironment", weights: "Array") -> "Stage":
        """Return a stage of (block, step) that computes the actions of `environment.trajectories`.

        `weights` is [block, policy, weight, lane], with one policy for each agent or one for all.
        """
        raise NotImplementedError

    def generate_numpy_source(self, spec: EnvironmentSpec) -> str:
        """Return the text of `def policy(weights, observation, previous_action)` for `spec`.

        That function may use only `np`, and takes one agent's flat arrays. Continuous actions are
        in [−1, 1], before the action bound. A discrete action is returned as an index, and passed
        back one-hot. `previous_action` is all zeros at the first step.
        """
        raise NotImplementedError

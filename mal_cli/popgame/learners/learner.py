"""The learner interface. `kernels/popgame/game.py` specifies the stage that a learner provides."""

import math
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from ...config.registry import Method
from ...config.setting_field import parameter
from ...config.settings import Settings
from ...config.validators import FloatRange
from ...errors import InputError
from ..rules import GameRules

if TYPE_CHECKING:
    from mal_kernels.popgame.game import ChoiceCounts, Feedback
    from mal_kernels.runtime.lanes import Array
    from mal_kernels.runtime.sampling import RandomStream
    from mal_kernels.runtime.stages import Step

    from ...engine import RunState

LEARNER_SECTION = "Learners"
DERIVED_DEFAULT: Any = None  # marks a default that `GameSettings` derives from other settings

# The resolution that action values need, as a fraction of one agent's effect on a payoff.
_REQUIRED_RESOLUTION = 0.1


class AgentGroup(NamedTuple):
    """The agents of one run that share a learner. It is valid for one time slice."""

    settings: Settings  # for a user-defined learner, which may read any parameter
    learner: Any  # a name or a `Source`
    agent_count: int
    choice_count: int
    epsilon: float  # before any decay; 0 for a learner that does not use it
    # From `Learner.create_state`, or from a checkpoint, whose arrays are unaligned.
    state: "RunState"
    rng: "RandomStream"  # private to the group; checkpoints store it
    feedback: "Feedback"  # input: the rewards of the current step
    counts: "ChoiceCounts"  # output: the played and greedy counts for the next step
    last_step: "Array"  # [1]: the index of the last step of the current loop
    exit_stack: ExitStack  # closed when the time slice ends, before `state` is stored


@dataclass(frozen=True)
class Learner(Method):
    """The algorithm by which a group of agents chooses and learns. Its fields are its settings."""

    uses_epsilon: ClassVar[bool] = False  # if true, it is run once for each `--epsilon`
    uses_joining: ClassVar[bool] = False  # `feedback.joining` is computed only if a group uses it
    should_fuse: ClassVar[bool] = False  # its stage is faster compiled in one loop with the game's

    @classmethod
    def derive_defaults(cls, rules: GameRules) -> dict[str, Any]:
        """Return the parameter defaults that depend on `rules`, by parameter name."""
        return {}

    def check_rules(self, rules: GameRules) -> None:
        """Raise `InputError` if the game of `rules` cannot be learned with these parameters."""

    def estimate_bytes(self, agent_count: int, choice_count: int) -> tuple[int, int]:
        """Return the memory for a group of `agent_count` agents with `choice_count` choices.

        Returns:
            The size in bytes of the state, and of the working arrays that `bind_stage` allocates.
        """
        raise NotImplementedError

    def create_state(self, agent_count: int, choice_count: int) -> "RunState":
        """Return the initial state of a group of `agent_count` agents with `choice_count` choices.

        The arrays may have any names and shapes. Checkpoints store all of them.
        """
        raise NotImplementedError

    def bind_stage(self, group: AgentGroup) -> "Step":
        """Return the learner's stage, bound to the arrays of `group`.

        Everything that persists between calls must be in `group.state`. A learner that works on
        a copy writes it back in a callback of `group.exit_stack`. Consecutive short runs reuse one
        bound stage, so step −1 must reset any other array that later steps read.
        """
        raise NotImplementedError


@dataclass(frozen=True)
class ValueLearner(Learner):
    """A learner that updates Q ← Q + α(r − Q), with step size α · `alpha_decay`^t at step t."""

    alpha: float = parameter(
        0.1,
        FloatRange(0, 1),
        LEARNER_SECTION,
        "Step size of the value update",
        search_range="log:0.01:1",
    )
    alpha_decay: float = parameter(
        1.0, FloatRange(0, 1), LEARNER_SECTION, "Multiplies α after each step"
    )
    initial_value: float = parameter(
        DERIVED_DEFAULT,
        FloatRange(-1e12, 1e12),
        LEARNER_SECTION,
        "Initial value of every choice; by default the maximum possible reward",
        depends_on=("payoff", "offset", "capacities", "reward", "agents"),
    )

    @classmethod
    def derive_defaults(cls, rules: GameRules) -> dict[str, Any]:
        return {"initial_value": rules.max_reward}

    def check_rules(self, rules: GameRules) -> None:
        if rules.payoff != "linear":
            return
        # An update is lost to rounding when α times the prediction error is under half an ulp.
        resolution = math.ulp(rules.offset * rules.payoffs_per_reward) / (2 * (self.alpha or 1))
        max_capacity = max(rules.capacities)
        if resolution * max_capacity > _REQUIRED_RESOLUTION:
            raise InputError(
                f"--offset {rules.offset:g} is too large for capacity {max_capacity:g} "
                f"and --alpha {self.alpha:g}: float64 cannot resolve one agent's effect on a payoff"
            )


@dataclass(frozen=True)
class EpsilonLearner(ValueLearner):
    """A value learner whose exploration probability at step t is ε · `epsilon_decay`^t."""

    uses_epsilon = True

    epsilon_decay: float = parameter(
        1.0, FloatRange(0, 1), LEARNER_SECTION, "Multiplies ε after each step"
    )

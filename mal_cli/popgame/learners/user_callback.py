"""The `agents` argument of a user-defined learner, and the step function that calls the learner."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mal_kernels.runtime.lanes import Array
from mal_kernels.runtime.stages import Step

from ...config.settings import Settings
from ...config.source import Source
from ...usercode import state
from ...usercode.determinism_check import CheckedFunction, load_function
from ...usercode.loader import LoadedFunction
from .learner import AgentGroup

_DETERMINISM_HINT = "keep state in `agents.state`, and draw random numbers from `agents.rng`"
_USER_STREAM, _REWARD_NOISE_STREAM, _JOINING_NOISE_STREAM = range(3)


class LearnerInput(NamedTuple):
    """The outcome of a group's previous step, from which the learner chooses for `step`."""

    step: int
    epsilon: float
    noise: float  # standard deviation of each agent's reward
    rng_key: Array  # [2]: the Philox key of the group's generators
    choice: Array  # [agent]
    reward: Array  # [choice]: before noise
    joining: Array  # [choice]: the reward of one additional player, before noise
    state: state.NamedArrays  # the user's `agents.state`


class Agents:
    """A group of agents that is about to choose. At step 0 there is no previous step to learn from.

    The built-in learners' settings, such as `alpha`, are also attributes, before any decay.

    Attributes:
        step: The index of the step to choose for.
        count: The number of agents.
        choices: The number of choices.
        choice: [agent], each agent's choice in the previous step.
        epsilon: The group's ε.
        params: The values of `--param`.
        state: A dictionary of numbers and arrays, which checkpoints store.
    """

    def __init__(self, settings: Settings, learner_input: LearnerInput) -> None:
        self._settings = settings
        self._input = learner_input
        self.step = learner_input.step
        self.count = len(learner_input.choice)
        self.choices = len(learner_input.reward)
        self.choice = learner_input.choice.copy()
        self.epsilon = learner_input.epsilon
        self.params = settings.params
        self.state = learner_input.state

    def __getattr__(self, name: str) -> Any:
        # `copy` and `pickle` look up attributes before `_settings` is set.
        settings = vars(self).get("_settings")
        if settings and any(
            name in registry.get_parameter_fields() for registry in settings.registries
        ):
            return getattr(settings, name)
        raise AttributeError(f"the agents have no {name!r}")

    def _create_generator(self, stream_index: int) -> np.random.Generator:
        counter = np.array([0, 0, stream_index, self.step], np.uint64)
        return np.random.Generator(np.random.Philox(key=self._input.rng_key, counter=counter))

    def _add_noise(self, rewards: Array, stream_index: int) -> Array:
        noise = self._input.noise
        return self._create_generator(stream_index).normal(rewards, noise) if noise else rewards

    @cached_property
    def rng(self) -> np.random.Generator:
        """A generator that is reproducible from the seed, also after resuming."""
        return self._create_generator(_USER_STREAM)

    @cached_property
    def reward(self) -> Array:
        """[agent]: the reward for the previous choice, with independent noise."""
        return self._add_noise(self._input.reward[self._input.choice], _REWARD_NOISE_STREAM)

    @cached_property
    def joining(self) -> Array:
        """[agent, choice]: the reward of one additional player in the previous step, with noise."""
        rewards = np.tile(self._input.joining, (self.count, 1))
        return self._add_noise(rewards, _JOINING_NOISE_STREAM)


def _validate_choices(program: LoadedFunction, result: Any, agents: Agents) -> Array:
    """Return `result`, which `program` returned, as int64 choices of shape [agent]."""
    choices = np.array(result if isinstance(result, np.ndarray) or np.ndim(result) else [])
    if choices.shape != (agents.count,) or choices.dtype.kind not in "iu":
        raise program.make_error(
            f"must return an integer for each of {agents.count} agents, or two such arrays"
        )
    if not 0 <= choices.min() <= choices.max() < agents.choices:
        raise program.make_error(f"returned a choice that is not from 0 to {agents.choices - 1}")
    return choices.astype(np.int64)


def call_learner(arguments: tuple[Any, ...], program: LoadedFunction) -> list[Array]:
    """Call the user's `program` on `arguments`, which are the settings and a `LearnerInput`.

    Returns:
        The played choices and the greedy choices, both [agent], followed by the arrays of the
        user's state, which is also updated in place.
    """
    settings, learner_input = arguments
    agents = Agents(settings, learner_input)
    result = program(agents)
    is_pair = isinstance(result, tuple) and len(result) == 2
    played, greedy = result if is_pair else (result, result)
    user_state = state.normalise_user_state(program, agents.state)
    learner_input.state.clear()
    learner_input.state.update(user_state)
    return [
        _validate_choices(program, played, agents),
        _validate_choices(program, greedy, agents),
        *user_state.values(),
    ]


def load_learner(source: Source) -> CheckedFunction:
    """Import the learner function of `source`, wrapped in a determinism check."""
    return load_function(source, _DETERMINISM_HINT)


def bind_user_learner(group: AgentGroup) -> Step:
    """Return a step function that calls the user-defined learner of `group`."""
    function = load_learner(group.learner)
    user_state = state.pop_user_state(group.state)
    group.exit_stack.callback(state.store_user_state, user_state, group.state)
    choice, feedback = group.state["choice"], group.feedback

    def learn_and_choose(step: int, _: int) -> None:
        learner_input = LearnerInput(
            step=step + 1,
            epsilon=group.epsilon,
            noise=feedback.noise_std,
            rng_key=group.rng[:2],
            choice=choice,
            reward=feedback.reward,
            joining=feedback.joining_reward,
            state=user_state,
        )
        is_last_step = step == group.last_step[0]
        outputs = function.call_checked(call_learner, (group.settings, learner_input), is_last_step)
        choice[:], greedy = outputs[:2]
        group.counts.played[:] = np.bincount(choice, minlength=group.choice_count)
        group.counts.greedy[:] = np.bincount(greedy, minlength=group.choice_count)

    return learn_and_choose

"""Base classes of the environments, whose agents act simultaneously for a fixed step count."""

import secrets
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

from .config.setting_field import Setting
from .config.settings import Settings
from .config.validators import Choice, IntRange
from .errors import InputError, make_unknown_name_error

AgentDict = dict[str, Any]  # keyed by agent name
RENDER_MODES = ["human", "rgb_array", "ansi"]


class BaseEnvironment:
    """Settings, seeding and rendering for both PettingZoo and Gymnasium environments."""

    settings_class: ClassVar[type[Settings]]
    fixed_settings: ClassVar[dict[str, Any]] = {}  # override the values of a preset or config
    settings: Any
    render_mode: str | None
    metadata: dict[str, Any]
    reward: str
    # If true, the last step is terminal, because no reward can follow it.
    has_terminal_reward = False
    _window: Any = None

    def uses_setting(self, setting: Setting) -> bool:
        """Return whether `setting` affects this environment."""
        raise NotImplementedError

    def apply_options(
        self, supported_rewards: Sequence[str], render_mode: str | None, options: Mapping[str, Any]
    ) -> None:
        """Validate the constructor's arguments, and set `settings`, `reward` and `render_mode`.

        Args:
            supported_rewards: The names of the environment's rewards, with the default first.
            render_mode: One of `RENDER_MODES`, or None.
            options: `config`, `preset`, `reward` (None if unspecified) and settings that the
                environment uses. A preset or config may also contain settings of learners.
        """
        schema = self.settings_class
        options = dict(options)
        reward = options.pop("reward", None)
        declared_settings = schema.get_declarations()
        for key in options.keys() - {"config", "preset"}:
            if not self.uses_setting(declared_settings.get(key) or schema.find_setting(key)):
                raise InputError(f"{key} has no effect here: {type(self).__name__} doesn't use it")
        if reward is None:
            reward = self._find_configured_reward(supported_rewards, options)
        else:
            reward = Choice(*supported_rewards).parse_named_value(reward, "reward")
        # The config is read with `reward` as an override, even if it was just read without one,
        # because that discards its settings that only the replaced reward uses.
        user_values = schema.collect_user_values(**(options | self.fixed_settings), reward=reward)
        self.settings = schema.from_values(user_values)
        self.reward = reward
        self._is_seeded = "seed" in user_values or f"first_{schema.replicate_name}" in user_values
        if render_mode not in (None, *RENDER_MODES):
            raise make_unknown_name_error("render_mode", str(render_mode), RENDER_MODES)
        self.render_mode = render_mode

    def _find_configured_reward(
        self, supported_rewards: Sequence[str], options: Mapping[str, Any]
    ) -> str:
        """Return the reward of the config, or else of the preset, or else the default."""
        user_values = self.settings_class.collect_user_values(**options)
        preset = self.settings_class.presets[user_values.get("preset", "paper")]
        reward = user_values.get("reward", preset.get("reward", supported_rewards[0]))
        names = list(map(str, reward)) if isinstance(reward, tuple) else [reward]
        if len(names) > 1 or names[0] not in supported_rewards:
            origin = options["config"] if "reward" in user_values else "the preset"
            raise InputError(
                f"{origin} names the reward {' and '.join(names)}, but {type(self).__name__} "
                f"requires one of {', '.join(supported_rewards)}; choose it with reward="
            )
        return str(names[0])

    def apply_reset_arguments(
        self, seed: int | None, options: Mapping[str, Any] | None
    ) -> int | None:
        """Apply the `seed` of `reset`, and return the world or run index in `options`, if any.

        If no seed or index has ever been specified, the operating system supplies the seed.
        """
        replicate_name = self.settings.replicate_name
        replicate_index = None
        if options and replicate_name in options:
            replicate_index = IntRange(0, 10**9).parse_named_value(
                options[replicate_name], replicate_name
            )
        if seed is None and replicate_index is None and not self._is_seeded:
            seed = secrets.randbits(63)
        if seed is not None:
            self.settings = self.settings.replace_values(
                **self.settings.parse_values({"seed": seed})
            )
        self._is_seeded = True
        return replicate_index

    def render_frame(self) -> Any:
        """Return the current state as text in "ansi" mode, and otherwise as [row, column, RGB].

        A vector environment returns a tuple with one frame per sub-environment.
        """
        raise NotImplementedError

    def render(self) -> Any:
        """Return an image or text according to `render_mode`, or in "human" mode display it."""
        if self.render_mode is None:
            warnings.warn('render() needs render_mode="human", "rgb_array" or "ansi"', stacklevel=2)
            return None
        if self.render_mode != "human":
            return self.render_frame()
        from .display.window import FrameWindow

        self._window = self._window or FrameWindow()
        frame = self.render_frame()
        if isinstance(frame, tuple):
            frame = np.hstack(frame)
        self._window.show_frame(frame, 1 / self.metadata["render_fps"])
        return None

    def update_window(self) -> None:
        """Display the current state if `render_mode` is "human"."""
        if self.render_mode == "human":
            self.render()

    def close(self, **options: Any) -> None:
        """Close the window, if any. `options` exist for Gymnasium's interface and are ignored."""
        if self._window:
            self._window.close()
        self._window = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_window": None}


class BaseParallelEnvironment(BaseEnvironment, ParallelEnv):
    """A PettingZoo parallel environment of the agents `agent_names`, implemented on arrays."""

    def __init__(self, agent_names: list[str]) -> None:
        self.possible_agents = agent_names
        self.agents: list[str] = []
        self.steps_done = 0
        self.np_random = np.random.default_rng()  # for wrappers; episodes use separate generators
        self._observation_spaces: AgentDict = {}
        self._action_spaces: AgentDict = {}

    def create_observation_space(self) -> Any:
        """Return a new instance of the observation space, which is the same for all agents."""
        raise NotImplementedError

    def create_action_space(self, agent_index: int) -> Any:
        """Return a new instance of the action space of the agent at `agent_index`."""
        raise NotImplementedError

    def begin_episode(self, is_reseeded: bool, replicate_index: int | None) -> NDArray[Any]:
        """Start an episode and return the observations, [agent, feature].

        Args:
            is_reseeded: Whether `reset` received a seed.
            replicate_index: The world or run that `reset` requested, if any.
        """
        raise NotImplementedError

    def apply_actions(self, actions: list[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Simulate step `steps_done`, counted from 1, with `actions` in agent order.

        Returns:
            The observations, [agent, feature], and the rewards, [agent].

        Raises:
            ValueError: If `actions` are invalid. The step is then not counted.
        """
        raise NotImplementedError

    def observation_space(self, agent: str) -> Any:
        """Return the observation space of `agent`, the same object on every call."""
        if agent not in self._observation_spaces:
            self._observation_spaces[agent] = self.create_observation_space()
        return self._observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        """Return the action space of `agent`, the same object on every call."""
        if agent not in self._action_spaces:
            self._action_spaces[agent] = self.create_action_space(self.possible_agents.index(agent))
        return self._action_spaces[agent]

    def _to_agent_dict(self, values: Any) -> AgentDict:
        return dict(zip(self.possible_agents, values, strict=True))

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[AgentDict, AgentDict]:
        """Start an episode and return the observations and infos, by agent name.

        Args:
            seed: A seed that replaces `settings.seed` and restarts the sequence of episodes.
            options: May select the episode's replicate by index, under the key "world" or "run".
        """
        replicate_index = self.apply_reset_arguments(seed, options)
        self.agents = list(self.possible_agents)
        self.steps_done = 0
        if seed is not None:
            self.np_random = np.random.default_rng(self.settings.seed)
        observations = self.begin_episode(seed is not None, replicate_index)
        self.update_window()
        return self._to_agent_dict(observations), {agent: {} for agent in self.agents}

    def step(
        self, actions: AgentDict
    ) -> tuple[AgentDict, AgentDict, AgentDict, AgentDict, AgentDict]:
        """Apply `actions`. Return observations, rewards, terminations, truncations and infos."""
        if not self.agents:
            raise RuntimeError("no episode is in progress; call reset()")
        agents = self.agents
        ordered_actions = [actions[agent] for agent in agents]
        self.steps_done += 1
        try:
            observations, rewards = self.apply_actions(ordered_actions)
        except ValueError:
            self.steps_done -= 1
            raise
        is_last_step = self.steps_done == self.settings.steps
        self.agents = [] if is_last_step else agents
        self.update_window()
        return (
            self._to_agent_dict(observations),
            self._to_agent_dict(rewards.tolist()),
            dict.fromkeys(agents, is_last_step and self.has_terminal_reward),
            dict.fromkeys(agents, is_last_step),
            {agent: {} for agent in agents},
        )

"""The rover domain as a PettingZoo environment and as a Gymnasium vector environment."""

import secrets
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from mal_kernels.rovers.arrays import World
from mal_kernels.runtime.lanes import Array

from ..config.setting_field import Setting
from ..config.validators import IntRange
from ..errors import InputError
from ..learning.options import RULES
from ..learning.rewards.base import ExactReward
from ..parallel_env import RENDER_MODES, BaseEnvironment, BaseParallelEnvironment
from ..running.behaviour import check_function
from ..running.limits import check_memory
from . import checks, spaces, worlds
from .rewards import REWARDS
from .settings import RoverSettings
from .stepper import RoverStepper, estimate_bytes
from .task import BODY, SENSORS, WORLD

if TYPE_CHECKING:
    _VectorEnv = VectorEnv[Array, Array, Array]
else:  # up to Gymnasium 1.2.1, VectorEnv does not accept these type parameters
    _VectorEnv = VectorEnv

_SUPPORTED_REWARDS = [
    name
    for name, reward_class in REWARDS.method_classes.items()
    if issubclass(reward_class, ExactReward)
]
_METADATA = {"name": "mal_rovers_v1", "render_modes": RENDER_MODES, "render_fps": 10}


def _format_text_frame(title: str, pois: Array, positions: Array) -> str:
    """Return the "ansi" frame of `pois`, [poi, (x, y, value)], and `positions`, [rover, (x, y)]."""
    lines = [title]
    for rover_index, (x, y) in enumerate(positions):
        lines.append(f"rover {rover_index}: ({x:.2f}, {y:.2f})")
    for poi_index, (x, y, value) in enumerate(pois):
        lines.append(f"POI {poi_index}: ({x:.2f}, {y:.2f}), value {value:g}")
    return "\n".join(lines)


class _BaseRoverEnvironment(BaseEnvironment):
    """The setup, episode sequence and rendering that both rover environments share."""

    settings_class = RoverSettings
    settings: RoverSettings

    def _initialise_stepper(
        self, env_count: int, reward: str | None, render_mode: str | None, options: dict[str, Any]
    ) -> None:
        """Validate the constructor's arguments, and allocate `env_count` environments."""
        self.apply_options(_SUPPORTED_REWARDS, render_mode, {"reward": reward} | options)
        check_memory(estimate_bytes(self.settings, env_count))
        self._stepper = RoverStepper(self.settings, env_count)
        if self.settings.objective:
            check_function(self.settings, self.settings.objective)
        checks.log_notes(self.settings)
        self.has_terminal_reward = self._stepper.has_terminal_reward
        self._env_seeds: tuple[int, ...] = ()  # empty unless `reset` received a list of seeds
        self._first_world = self.settings.first_world
        self._reset_count = 0  # since the seed or the world was last specified

    def uses_setting(self, setting: Setting) -> bool:
        if setting.name.partition(".")[0] == "param":
            return True  # the settings reject a parameter if there is no objective
        is_task_setting = setting.section in (WORLD, RULES, SENSORS, BODY)
        return is_task_setting and setting.name not in ("worlds", "test_worlds")

    def _begin_episodes(self, is_reseeded: bool = False, world_number: int | None = None) -> Array:
        """Start every env's next episode, and return the observations, [env, rover, sensor].

        The sequence of episodes restarts if `is_reseeded` is true or `world_number` is specified.
        """
        if is_reseeded or world_number is not None:
            self._first_world = self.settings.first_world if world_number is None else world_number
            self._reset_count = 0
        else:
            self._reset_count += 1
        return self._stepper.begin_episodes(
            self.settings, self._first_world, self._reset_count, self._env_seeds
        )

    def _render_frames(self) -> tuple[Any, ...]:
        """Return one frame per env: text in "ansi" mode, and otherwise [row, column, RGB]."""
        stepper = self._stepper
        title = f"step {stepper.step_index}"
        env_states = zip(stepper.get_remaining_pois(), stepper.get_current_paths(), strict=True)
        if self.render_mode == "ansi":
            return tuple(_format_text_frame(title, pois, path[:, -1]) for pois, path in env_states)
        from ..analysis.display_options import DisplayOptions
        from ..display.window import render_pixels
        from .plots import Scene, plot_scenes

        scenes = (Scene(title, self.settings, pois, path) for pois, path in env_states)
        return tuple(render_pixels(plot_scenes([scene], DisplayOptions())[0]) for scene in scenes)


class RoverEnvironment(_BaseRoverEnvironment, BaseParallelEnvironment):
    """The rover task as a PettingZoo parallel environment.

    An observation is a rover's sensor readings, and an action is its move along each axis.
    A rover's rewards sum to the fitness that training would assign to it. If that fitness is a sum
    over steps, each step returns its term. Otherwise the last step returns the total and is
    terminal, and `has_terminal_reward` is true.

    Args:
        reward: "global", "difference", "dpp" or "local". The default is the reward of the
            `config` or `preset`, or else "global".
        render_mode: "human", "rgb_array", "ansi" or None.
        **options: `config`, `preset`, and the task's settings in docs/settings.md.
    """

    metadata = _METADATA

    def __init__(
        self, reward: str | None = None, *, render_mode: str | None = None, **options: Any
    ) -> None:
        self._initialise_stepper(1, reward, render_mode, options)
        super().__init__([f"rover_{rover}" for rover in range(self.settings.rovers)])
        self.state_space = spaces.create_state_space(self.settings)

    def create_observation_space(self) -> Box:
        return spaces.create_observation_space(self.settings)

    def create_action_space(self, agent_index: int) -> Box:
        max_move = self._stepper.attributes.max_move[agent_index]
        return Box(-max_move, max_move, (2,), np.float32)

    @property
    def path(self) -> Array:
        """A copy of the positions up to the current step, [rover, step + 1, (x, y)]."""
        return np.asarray(self._stepper.get_current_paths()[0])

    @property
    def world(self) -> World:
        """A copy of the current episode's POIs, couplings and start positions."""
        return worlds.unstack_worlds(self._stepper.get_current_worlds())[0]

    def state(self) -> Array:
        """Return the global state as a flat array.

        It contains each rover's x, y and heading (a unit vector), then each POI's x, y and value,
        then the fraction of the steps that are completed.
        """
        return np.asarray(self._stepper.get_states()[0])

    def render_frame(self) -> Any:
        return self._render_frames()[0]

    def begin_episode(self, is_reseeded: bool, replicate_index: int | None) -> Array:
        return np.asarray(self._begin_episodes(is_reseeded, replicate_index)[0])

    def apply_actions(self, actions: list[Any]) -> tuple[Array, Array]:
        moves = np.array(actions, np.float32)
        if moves.shape != (self.settings.rovers, 2) or np.isnan(moves).any():
            raise ValueError("each action must be two numbers")
        observations, rewards = self._stepper.step(moves[None])
        return observations[0], rewards[0]


class RoverVectorEnvironment(_BaseRoverEnvironment, _VectorEnv):
    """A batch of `RoverEnvironment`s in different worlds, with arrays [env, rover, ...].

    Args:
        num_envs: The number of environments.
        reward: As for `RoverEnvironment`.
        autoreset_mode: "NextStep", "SameStep" or "Disabled". It determines how the environments
            are reset after `steps` steps, when all are truncated together.
        render_mode: "human", "rgb_array", "ansi" or None.
        **options: `config`, `preset`, and the task's settings in docs/settings.md.

    >>> envs = RoverVectorEnvironment(num_envs=100, reward="difference")
    >>> envs.reset(seed=0)[0].shape
    (100, 3, 8)
    >>> envs.step(envs.action_space.sample())[1].shape
    (100, 3)
    """

    def __init__(
        self,
        num_envs: int = 1,
        reward: str | None = None,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        self.num_envs = IntRange(1, 10**6).parse_named_value(num_envs, "num_envs")
        self.metadata = {**_METADATA, "autoreset_mode": AutoresetMode(autoreset_mode)}
        self._initialise_stepper(self.num_envs, reward, render_mode, options)
        self._has_been_reset = False
        rover_observation_space = spaces.create_observation_space(self.settings)
        self.single_observation_space = batch_space(rover_observation_space, self.settings.rovers)
        self.single_action_space = spaces.create_action_space(self.settings)
        self.single_state_space = spaces.create_state_space(self.settings)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.state_space = batch_space(self.single_state_space, self.num_envs)

    @property
    def path(self) -> Array:
        """A copy of the positions up to the current step, [env, rover, step + 1, (x, y)]."""
        return self._stepper.get_current_paths()

    @property
    def world(self) -> World:
        """A copy of the current worlds, whose `pois` and `starts` are [env, ...]."""
        return self._stepper.get_current_worlds()

    def state(self) -> Array:
        """Return [env, feature], in which each row has the layout of `RoverEnvironment.state`."""
        return self._stepper.get_states()

    def render_frame(self) -> tuple[Any, ...]:
        return self._render_frames()

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Array, dict[str, Any]]:
        """Start an episode in every env. Return the observations, [env, rover, sensor], and infos.

        Args:
            seed: One seed for the batch, or a list of `num_envs` seeds. With a list, each env has
                the worlds that a `RoverEnvironment` would have with that env's seed.
            options: May select the first env's world by number, under the key "world".
        """
        if not np.all((options or {}).get("reset_mask", True)):
            raise InputError("reset_mask must be true for every env, because all reset together")
        env_seeds: tuple[int, ...] = ()
        if isinstance(seed, Iterable):
            env_seeds = self._parse_env_seeds(list(seed))
            seed = env_seeds[0] if env_seeds else None
        world_number = self.apply_reset_arguments(seed, options)
        self._has_been_reset = True
        if seed is not None:
            self._env_seeds = env_seeds
        super().reset(seed=None if seed is None else self.settings.seed)
        observations = self._begin_episodes(seed is not None, world_number)
        self.update_window()
        return observations, {}

    def _parse_env_seeds(self, seeds: Sequence[int | None]) -> tuple[int, ...]:
        """Return `seeds` with a random seed for each None, or an empty tuple if all are None."""
        if len(seeds) != self.num_envs:
            raise InputError(f"seed has {len(seeds)} entries, but num_envs is {self.num_envs}")
        if all(seed is None for seed in seeds):
            return ()
        setting = self.settings.find_setting("seed")
        return tuple(
            secrets.randbits(63) if seed is None else setting.parse_value(seed) for seed in seeds
        )

    def step(self, actions: Any) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        """Apply `actions`, [env, rover, (x, y)], which are clipped to each rover's speed.

        Returns:
            The observations [env, rover, sensor], the rewards [env, rover], the flags
            `terminated` [env] and `truncated` [env], and the infos.
        """
        stepper, env_count = self._stepper, self.num_envs
        autoreset_mode = self.metadata["autoreset_mode"]
        needs_reset = stepper.step_index == self.settings.steps
        if not self._has_been_reset or (needs_reset and autoreset_mode is AutoresetMode.DISABLED):
            raise RuntimeError("no episode is in progress; call reset()")
        moves = np.asarray(actions, np.float32)
        expected_shape = env_count, self.settings.rovers, 2
        if moves.shape != expected_shape:
            raise ValueError(
                f"actions must be (env, rover, 2) = {expected_shape}, not {moves.shape}"
            )

        if needs_reset:
            observations = self._begin_episodes()
            rewards = np.zeros(expected_shape[:2], np.float32)
        elif np.isnan(moves).any():
            raise ValueError("each action must be two numbers")
        else:
            observations, rewards = stepper.step(moves)

        is_last_step = stepper.step_index == self.settings.steps
        infos: dict[str, Any] = {}
        if is_last_step and autoreset_mode is AutoresetMode.SAME_STEP:
            masks = {key: np.ones(env_count, bool) for key in ("_final_obs", "_final_info")}
            infos = {"final_obs": observations, "final_info": {}, **masks}
            observations = self._begin_episodes()
        self.update_window()
        terminated = np.full(env_count, is_last_step and self.has_terminal_reward)
        truncated = np.full(env_count, is_last_step)
        return observations, rewards, terminated, truncated, infos

"""The population game as a PettingZoo environment, using the game's kernels."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from mal_kernels.popgame.game import play_external_step
from mal_kernels.runtime.lanes import Array

from ..config.setting_field import Setting
from ..parallel_env import RENDER_MODES, BaseParallelEnvironment
from ..running.limits import check_memory
from .kernel_inputs import create_feedback, create_game, create_run_streams, create_step_state
from .settings import GAME_SECTION, GameSettings

_BYTES_PER_AGENT = 600  # an agent's name and its entries in the dictionaries of one step


class GameEnvironment(BaseParallelEnvironment):
    """An action is a choice index, and an observation is the agent's previous choice, one-hot.

    Args:
        reward: The agent's payoff (`local`), G (`global`), or G minus G without the agent
            (`difference`). Noise is added to any of them. The default is the reward of the
            `config`, or else `local`.
        render_mode: "human", "rgb_array", "ansi" or None.
        **options: The game's settings, `steps`, `seed`, `preset` or `config`.
    """

    metadata = {"name": "mal_popgame_v1", "render_modes": RENDER_MODES, "render_fps": 10}
    settings_class = GameSettings
    # No metrics are computed, and an episode may be shorter than a config's burn-in.
    fixed_settings = {"burn_in": 0}
    settings: GameSettings

    def __init__(
        self, reward: str | None = None, *, render_mode: str | None = None, **options: Any
    ) -> None:
        self.apply_options(
            ("local", "global", "difference"), render_mode, {"reward": reward} | options
        )
        settings = self.settings
        check_memory(settings.agents * (_BYTES_PER_AGENT + 5 * settings.choice_count))
        super().__init__([f"agent_{index}" for index in range(settings.agents)])
        self._run_index = -1
        max_capacities = np.add(
            settings.capacities, np.multiply(settings.drift, settings.steps + 1)
        )
        max_counts = [settings.agents] * settings.choice_count
        high = np.array([*max_capacities, *max_counts, 1], np.float32)
        self.state_space = Box(np.zeros_like(high), high)

    def uses_setting(self, setting: Setting) -> bool:
        return setting.section == GAME_SECTION or setting.name in ("reward", "steps", "seed")

    def state(self) -> Array:
        """Return the capacities, the previous played counts and the fraction of steps completed."""
        if self._run_index < 0:
            raise RuntimeError("there is no episode yet; call reset()")
        progress = self.steps_done / self.settings.steps
        return np.array([*self.capacities, *self._played_counts, progress], np.float32)

    def render_frame(self) -> Any:
        capacities, played_counts = self.state()[:-1].reshape(2, -1)
        title = f"step {self.steps_done}"
        if self.render_mode == "ansi":
            lines = [
                f"choice {choice}: {played_counts[choice]:.0f} agents, capacity {capacity:g}"
                for choice, capacity in enumerate(capacities)
            ]
            return "\n".join([title, *lines])
        from ..analysis.display_options import DisplayOptions
        from ..display.figure_layout import FigureLayout
        from ..display.window import render_pixels

        layout = FigureLayout(DisplayOptions(), 1, panel_size=(4.4, 4.4))
        choices = np.arange(len(played_counts))
        (axes,) = layout.axes
        axes.bar(choices - 0.2, played_counts, 0.4, label="agents")
        axes.bar(choices + 0.2, capacities, 0.4, label="capacity")
        axes.locator_params("x", integer=True)
        layout.set_panel_title(axes, title)
        layout.set_axis_labels("choice", "agents")
        return render_pixels(layout.finalise_figure())

    def create_observation_space(self) -> Box:
        return Box(0, 1, (self.settings.choice_count,), np.float32)

    def create_action_space(self, agent_index: int) -> "Discrete[Any]":
        return Discrete(self.settings.choice_count)

    def begin_episode(self, is_reseeded: bool, run_index: int | None) -> Array:
        settings = self.settings
        if run_index is None:
            run_index = 0 if is_reseeded else self._run_index + 1
        self._run_index = run_index
        self._played_counts = np.zeros(settings.choice_count, np.int64)
        agent_stream, self._drift_rng = create_run_streams(settings, self._run_index)
        self._noise_rng = np.random.default_rng(agent_stream)
        self.capacities = np.array(settings.capacities)
        return np.zeros((settings.agents, settings.choice_count), np.float32)

    def apply_actions(self, actions: list[Any]) -> tuple[Array, Array]:
        settings, choices = self.settings, np.array(actions)
        if (
            choices.dtype.kind not in "iu"
            or choices.ndim != 1
            or not 0 <= choices.min() <= choices.max() < settings.choice_count
        ):
            raise ValueError(f"each action must be a choice from 0 to {settings.choice_count - 1}")
        step_state = create_step_state(self.capacities)
        feedback = create_feedback(settings)
        self._played_counts = np.bincount(choices, minlength=settings.choice_count)
        step_state.played_counts[:] = self._played_counts
        play_external_step(self._drift_rng, create_game(settings), step_state, feedback)
        rewards = feedback.reward[choices]
        if settings.noise:
            rewards += self._noise_rng.normal(0, settings.noise, len(choices))
        observations = (choices[:, None] == np.arange(settings.choice_count)).astype(np.float32)
        return observations, rewards

"""Episodes that an external learner advances one step at a time, for both rover adapters."""

import math
from typing import Any, NamedTuple

import numpy as np

from mal_kernels.learning.rollout import advance_episodes
from mal_kernels.rovers import env_buffers
from mal_kernels.rovers.arrays import VALUE, World
from mal_kernels.rovers.dynamics import assign_worlds
from mal_kernels.runtime.lanes import Array, from_lanes
from mal_kernels.runtime.stages import Loop

from ..learning.allocation import CountingAllocator
from ..learning.rewards.base import ExactReward
from ..learning.seeds import Purpose
from . import worlds
from .objective import load_objective
from .rewards import REWARDS
from .scoring import RoverScorer
from .simulator import RoverBatch
from .task import RoverTask

_HARVEST_LENGTH_COUNT = 5  # episode lengths at which rewards are computed under --harvest


def estimate_bytes(settings: RoverTask, env_count: int) -> int:
    """Return the memory of `env_count` envs of `settings`, with their spaces and step results."""
    allocator = CountingAllocator()
    RoverBatch(settings, env_count, allocator=allocator, records_actions=True)
    value_count = settings.rovers * (settings.sensor_shape.size + 8) + 4 * settings.pois
    batch_count = 1 + _HARVEST_LENGTH_COUNT // 2 if settings.harvest else 1  # with shorter copies
    return allocator.byte_count * batch_count + env_count * (32 * value_count + 500)


class _EpisodeKey(NamedTuple):
    """The arguments of `begin_episodes`, which with the settings' seed decide the episodes."""

    first_world: int
    reset_count: int
    env_seeds: tuple[int, ...]


class RoverStepper(RoverBatch):
    """A batch of envs that begin and end together. Every array that it returns is a new one."""

    def __init__(self, settings: RoverTask, env_count: int) -> None:
        super().__init__(settings, env_count, records_actions=True)
        shape = env_count, settings.rovers
        self.step_index = 0  # the number of steps since the reset
        self._episode_key: _EpisodeKey | None = None
        self._moves = np.zeros((*shape, 2), np.float32)
        self._observations = np.zeros((*shape, self.spec.observation_size), np.float32)
        self._credit, self._paid_credit = np.zeros((2, *shape), np.float32)
        self._worlds = worlds.generate_worlds(settings, 0, Purpose.TEST, env_count)
        self._assign_worlds = assign_worlds(self._worlds, env_count, 1, self.world)

        observation_rows = self._observations.reshape(env_count, -1)
        observe = env_buffers.observe_and_unpack(
            self.bind_observe(), self.trajectories.observations, observation_rows
        )
        self._advance = advance_episodes(
            self.bind_reset(), observe, self.bind_step(), self.block_count
        )
        record_moves = env_buffers.record_moves(
            self._moves.reshape(env_count, -1), self.attributes.max_move, self.trajectories.actions
        )
        self._step_loop = Loop(record_moves, self._advance)

        reward = REWARDS.get_method_class(settings.methods[0]).from_settings(settings)
        assert isinstance(reward, ExactReward)
        self._reward, self._credit_loops = reward, dict[int, Loop]()
        self._objective = settings.objective and load_objective(settings)  # keeps it imported
        is_stepwise = reward.is_stepwise and not settings.objective
        self.has_terminal_reward = not (
            is_stepwise and (settings.harvest or settings.over_time == "sum")
        )
        if not settings.poi_file:
            self.scorer.teams_per_world = 1  # an objective is given one set of POIs at a time

    def _bind_credit(self, step_count: int) -> Loop:
        """Return the loop that fills `_credit`, on episodes shortened to `step_count` steps."""
        settings, scorer, preparation = self.settings, self.scorer, []
        if not self.has_terminal_reward:
            pois = self.world.coupling, self.attributes.radius_squared
            rovers = np.arange(settings.rovers)
            scorer = RoverScorer(settings, *pois, self.team_count, rovers, step_count)
            scorer.world = self.world
            preparation = [env_buffers.shorten_paths(self.episodes.path, scorer.paths)]
        fitness = self.allocator.allocate_lanes(self.block_count, settings.rovers)
        return Loop(
            *preparation,
            scorer.bind_score(),
            *self._reward.bind_fitness(scorer, fitness),
            env_buffers.unpack_lanes(fitness, self._credit),
        )

    def _draw_worlds(self, key: _EpisodeKey) -> list[World]:
        settings, (first_world, reset_count, env_seeds) = self.settings, key
        if env_seeds:
            purpose = Purpose.TRAINING if settings.resample_worlds else Purpose.TEST
            first = reset_count if settings.resample_worlds else 0
            return [
                worlds.generate_worlds(
                    settings.replace_values(seed=seed), first_world, purpose, 1, first
                )
                for seed in env_seeds
            ]
        if settings.resample_worlds:
            count, first = self.team_count, reset_count * self.team_count
            return [worlds.generate_worlds(settings, first_world, Purpose.TRAINING, count, first)]
        numbers = range(first_world, first_world + self.team_count)
        return [worlds.generate_worlds(settings, number, Purpose.TEST, 1) for number in numbers]

    def begin_episodes(
        self, settings: RoverTask, first_world: int, reset_count: int, env_seeds: tuple[int, ...]
    ) -> Array:
        """Reset every env, and return the observations, [env, rover, sensor].

        Args:
            settings: The same as before, except perhaps for the seed.
            first_world: The number of the first env's world.
            reset_count: The index of the episode, which selects resampled worlds and noise.
            env_seeds: If not empty, each env plays world `first_world` of its own seed.
        """
        key, previous_key = _EpisodeKey(first_world, reset_count, env_seeds), self._episode_key
        is_same_stream = (
            previous_key is not None
            and (previous_key.first_world, previous_key.env_seeds) == (first_world, env_seeds)
            and settings.seed == self.settings.seed
        )
        self.settings = self.scorer.settings = settings
        if not is_same_stream:
            self._noise_stages = self.bind_noise(first_world, Purpose.TRAINING)
        if settings.resample_worlds or not is_same_stream:
            stacks = self._draw_worlds(key)
            np.concatenate([stack.pois for stack in stacks], out=self._worlds.pois)
            np.concatenate([stack.starts for stack in stacks], out=self._worlds.starts)
            self._assign_worlds()
        for sample_noise in self._noise_stages:
            sample_noise(reset_count)
        self._episode_key, self.step_index, self._paid_credit[:] = key, 0, 0
        self._advance(0)
        return self._observations.copy()

    def step(self, moves: Array) -> tuple[Array, Array]:
        """Apply `moves`, [env, rover, (x, y)]. Return the observations and the rewards."""
        self._moves[:] = moves
        self.step_index += 1
        self._step_loop.run(self.step_index)
        return self._observations.copy(), self._compute_rewards()

    def _compute_rewards(self) -> Array:
        settings, step = self.settings, self.step_index
        if self.has_terminal_reward:
            if step < settings.steps:
                return np.zeros_like(self._credit)
            step_count = step
        elif settings.harvest:
            # A POI pays once, so standing still adds nothing, and a few lengths serve all steps.
            increment = math.ceil(settings.steps / _HARVEST_LENGTH_COUNT)
            step_count = increment * math.ceil(step / increment)
        else:
            step_count = 1
        if step_count not in self._credit_loops:
            self._credit_loops[step_count] = self._bind_credit(step_count)
        self._credit_loops[step_count].run(step)
        rewards: Array = self._credit - self._paid_credit
        if settings.harvest:
            self._paid_credit[:] = self._credit
        return rewards

    def _check_begun(self) -> None:
        if self._episode_key is None:
            raise RuntimeError("there is no episode yet; call reset()")

    def get_current_worlds(self) -> World:
        """Return the envs' worlds, stacked."""
        self._check_begun()
        return World._make(array.copy() for array in self._worlds)

    def get_current_paths(self) -> Array:
        """Return [env, rover, step + 1, (x, y)], up to the current step."""
        self._check_begun()
        paths = self.episodes.path[:, : self.step_index + 1]
        return from_lanes(paths, self.team_count).swapaxes(1, 2)

    def get_remaining_pois(self) -> Array:
        """Return [env, poi, (x, y, value)]. A POI that has been harvested has the value 0."""
        pois = self.get_current_worlds().pois
        if self.settings.harvest:
            pois[..., VALUE] *= from_lanes(self.unharvested, self.team_count)
        return pois

    def get_states(self) -> Array:
        """Return [env, value]: positions and headings, POIs, and the time in [0, 1]."""
        env_count = self.team_count
        positions = from_lanes(self.episodes.path[:, self.step_index], env_count)
        headings = from_lanes(self.episodes.facing, env_count).clip(-1, 1)  # against rounding
        times = np.full(env_count, self.step_index / self.settings.steps, np.float32)
        parts = np.concatenate([positions, headings], -1), self.get_remaining_pois(), times
        return np.concatenate([values.reshape(env_count, -1) for values in parts], 1)

    def __reduce__(self) -> tuple[Any, ...]:
        """Stages hold the addresses of their arrays, so a copy replays the episode instead."""
        actions = self.episodes.actions[:, : self.step_index]
        moves = from_lanes(actions, self.team_count).swapaxes(0, 1)
        state = self._episode_key and (self._episode_key, moves)
        return RoverStepper, (self.settings, self.team_count), state

    def __setstate__(self, state: tuple[_EpisodeKey, Array]) -> None:
        episode_key, moves_by_step = state
        self.begin_episodes(self.settings, *episode_key)
        for moves in moves_by_step:
            self.step(moves)

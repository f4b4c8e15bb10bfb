"""The rovers as a batched environment."""

from collections.abc import Iterator

import numpy as np

from mal_kernels.learning.trajectories import Trajectories
from mal_kernels.rovers.arrays import RoverEpisodes, World
from mal_kernels.rovers.dynamics import MotionRules, assign_worlds, move_rovers, reset_rovers
from mal_kernels.rovers.enums import Sensor
from mal_kernels.rovers.sensors import SensorConfig, compute_observations, sample_sensor_noise
from mal_kernels.runtime.enums import get_enum_value
from mal_kernels.runtime.lanes import Array, count_blocks, from_lanes, to_lanes
from mal_kernels.runtime.sampling import create_streams
from mal_kernels.runtime.specialisation import specialise_record
from mal_kernels.runtime.stages import Loop, Stage, Step
from mal_kernels.runtime.vector import LANES

from ..learning.allocation import DEFAULT_ALLOCATOR, Allocator, BlockArrays
from ..learning.environment import BatchedEnvironment
from ..learning.seeds import Purpose, derive_seed_sequence
from .entity_attributes import build_attributes
from .scoring import RoverScorer
from .spatial_index import allocate_index, is_index_worthwhile
from .task import RoverTask
from .worlds import compute_unit_vectors

_MIN_PAIRWISE_ROVER_COUNT = 12  # from which it is faster to sense each pair of rovers only once
_NO_PERIOD = 2**62


class RoverBatch(BatchedEnvironment):
    """One episode for each of `team_count` teams, in the worlds of `world`."""

    scorer: RoverScorer

    def __init__(
        self,
        settings: RoverTask,
        team_count: int,
        *,
        records_history: bool = False,
        records_actions: bool = False,
        shares_noise: bool = False,
        allocator: Allocator = DEFAULT_ALLOCATOR,
        block_arrays: BlockArrays | None = None,
    ) -> None:
        """Allocate the arrays.

        Args:
            settings: The task.
            team_count: The size of the batch.
            records_history: Keep every step's observations and actions, not only the latest.
            records_actions: Keep every step's actions.
            shares_noise: Give all teams the same sensor noise.
            allocator: The source of the arrays.
            block_arrays: Blocks of another batch's arrays to use, in place of new ones.
        """
        self.settings, self.spec, self.allocator = settings, settings.spec, allocator
        self.team_count, self.block_count = team_count, count_blocks(team_count)
        self.attributes = build_attributes(settings)
        self._records_history, self._shares_noise = records_history, shares_noise
        self._block_arrays = block_arrays or BlockArrays(allocator, self.block_count)
        self.scorer = RoverScorer(
            settings,
            np.array(settings.couplings),
            self.attributes.radius_squared,
            team_count,
            np.arange(settings.rovers),
            settings.steps,
            self._block_arrays,
        )
        self.world = self.scorer.world

        records_actions = records_actions or records_history or bool(settings.objective)
        observations = self._allocate_history(
            "sensors", self.spec.observation_size, records_history
        )
        actions = self._allocate_history("actions", 2, records_actions)
        self.scorer.actions = actions if records_actions else None
        lengths = self._block_arrays.get_array("lengths")
        self.trajectories = Trajectories(
            observations=observations,
            actions=actions,
            step_scores=self.scorer.step_scores,
            scores=self.scorer.scores,
            lengths=allocator.fill_array(lengths, lambda: settings.steps),
        )
        self.episodes = RoverEpisodes(
            path=self.scorer.paths,
            sensors=observations.reshape(*observations.shape[:3], *settings.sensor_shape, LANES),
            actions=actions,
            facing=self._block_arrays.get_array("facing", settings.rovers, 2),
        )
        # Each team's noise factors start one element after the previous team's.
        reading_count = (settings.steps + 1) * settings.rovers * self.spec.observation_size
        noise_count = reading_count + self.block_count * LANES if settings.sensor_noise else 0
        self._noise = allocator.allocate_array("float32", noise_count)
        # [block, poi, lane]: 1 until a POI has been harvested, then 0. Empty without --harvest.
        self.unharvested = allocator.allocate_lanes(
            self.block_count, settings.pois if settings.harvest else 0
        )

    def _allocate_history(self, name: str, size: int, has_history: bool) -> Array:
        if has_history:
            shape = self.settings.steps + 1, self.settings.rovers, size
            return self._block_arrays.get_array(name, *shape)
        return self.allocator.allocate_lanes(1, 1, self.settings.rovers, size)

    def _build_sensor_rules(self) -> SensorConfig:
        settings, allocator, sector_count = self.settings, self.allocator, self.settings.sectors
        ranges_squared = self.attributes.range_squared
        is_sparse = is_index_worthwhile(
            settings, max(settings.rovers, settings.pois), ranges_squared
        )
        uses_counts = settings.sensor == "mean" or settings.empty_sector != 0
        has_range = bool(np.isfinite(ranges_squared).any())
        uses_heading_frame, has_scouts = settings.frame == "heading", settings.has_scouts
        is_pairwise = (
            sector_count == 4
            and settings.rovers >= _MIN_PAIRWISE_ROVER_COUNT
            and not (uses_counts or has_range or uses_heading_frame or has_scouts)
        )
        return SensorConfig(
            poi_spatial_index=allocate_index(
                settings, settings.pois if is_sparse else 0, allocator
            ),
            rover_spatial_index=allocate_index(
                settings, settings.rovers if is_sparse else 0, allocator
            ),
            uses_spatial_index=is_sparse,
            is_symmetric=is_pairwise,
            min_distance_squared=settings.min_distance**2,
            empty_sector_reading=settings.empty_sector,
            sector_boundaries=compute_unit_vectors(
                360 * np.arange(1, (sector_count + 1) // 2) / sector_count
            ),
            attributes=self.attributes,
            noise_factors=self._noise,
            point_counts=allocator.allocate_lanes(sector_count),
            unharvested_mask=self.unharvested,
            aggregation=get_enum_value(Sensor, settings.sensor),
            has_four_sectors=sector_count == 4,
            uses_heading_frame=uses_heading_frame,
            needs_point_counts=uses_counts,
            has_range_limit=has_range,
            has_scouts=has_scouts,
            has_hidden_pois=bool(self.attributes.is_hidden.any()),
            is_harvest_enabled=settings.harvest,
            has_noise=settings.sensor_noise > 0,
            is_noise_shared=self._shares_noise and settings.sensor_noise > 0,
        )

    def bind_reset(self) -> Stage:
        return reset_rovers(self.world, self.episodes)

    def bind_observe(self) -> Stage:
        return compute_observations(
            specialise_record(self._build_sensor_rules()), self.world, self.episodes
        )

    def bind_step(self) -> Stage:
        rules = MotionRules(*self.settings.extent, self.settings.frame == "heading")
        return move_rovers(specialise_record(rules), self.episodes)

    def select_blocks(self, blocks: slice) -> "RoverBatch":
        selection = RoverBatch(
            self.settings,
            (blocks.stop - blocks.start) * LANES,
            records_history=self._records_history,
            shares_noise=self._shares_noise,
            allocator=self.allocator,
            block_arrays=self._block_arrays.select_blocks(blocks),
        )
        selection._noise = self._noise[blocks.start * LANES :]
        return selection

    def bind_noise(
        self, run_number: int, purpose: Purpose, period: int = _NO_PERIOD
    ) -> list[Stage]:
        """Return the stage, if there is sensor noise, that draws it for one episode.

        Its first counter, modulo `period`, selects the episode in the stream of `run_number` and
        `purpose`.
        """
        if not self.settings.sensor_noise:
            return []
        seed = derive_seed_sequence(self.settings.seed, run_number, Purpose.NOISE, purpose)
        key, rng = create_streams(seed, 2)
        return [sample_sensor_noise(key, period, self.settings.sensor_noise, rng, self._noise)]

    def bind_sampling(
        self, worlds: World, run_number: int, purpose: Purpose, period: int = _NO_PERIOD
    ) -> list[Step]:
        """Return the steps that put all teams in `worlds[entry]` and draw the sensor noise.

        `run_number`, `purpose` and `period` are passed to `bind_noise`.
        """
        assignment = assign_worlds(worlds, 1, self.block_count * LANES, self.world)
        return [assignment, *self.bind_noise(run_number, purpose, period)]

    def observe_recorded_paths(self) -> None:
        """Compute the observations along paths that the caller wrote, facing +x, without noise."""
        self.episodes.facing[:, :, 0] = self._noise[:] = 1
        observe = self.bind_observe()
        for block, step in np.ndindex(self.block_count, self.settings.steps):
            observe(block, step)

    def get_paths(self) -> Array:
        """Return [team, rover, step + 1, (x, y)]."""
        return from_lanes(self.episodes.path, self.team_count).swapaxes(1, 2)

    def get_actions(self) -> Array:
        """Return [team, rover, step, (x, y)]. The batch must record its actions."""
        return from_lanes(self.episodes.actions[:, :-1], self.team_count).swapaxes(1, 2)


def play_policies(
    settings: RoverTask, worlds: World, weights: Array, run_number: int, purpose: Purpose
) -> Iterator[RoverBatch]:
    """Play `weights`, [team, rover, weight], in each of the stacked `worlds`, without scoring.

    The same batch is yielded after each world. `settings` gives the task and the policy, and
    `run_number` and `purpose` select the sensor noise.
    """
    batch = RoverBatch(settings, len(weights), shares_noise=True, records_actions=True)
    policy_weights = to_lanes(weights[:, :1] if settings.shared_policy else weights)
    act = settings.build_policy().bind_act(batch, policy_weights)
    loop = Loop(*batch.bind_sampling(worlds, run_number, purpose), batch.bind_rollout(act))
    for index in range(len(worlds.pois)):
        loop.run(0, index, index + 1)
        yield batch

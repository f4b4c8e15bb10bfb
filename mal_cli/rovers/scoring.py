"""Scoring any paths with the kernels that training uses, or with the user's objective."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from mal_kernels.rovers import counterfactuals
from mal_kernels.rovers.arrays import ScoreArrays, ScoringRules, World, WorldLanes
from mal_kernels.rovers.enums import OverTime, PoiScore
from mal_kernels.rovers.objective import score_paths
from mal_kernels.runtime.enums import get_enum_value
from mal_kernels.runtime.lanes import Array, count_blocks, from_lanes, to_lanes
from mal_kernels.runtime.specialisation import get_static_size, specialise_record
from mal_kernels.runtime.stages import Step
from mal_kernels.runtime.vector import LANES

from ..learning.allocation import DEFAULT_ALLOCATOR, BlockArrays
from ..learning.scoring import Scorer
from .entity_attributes import build_attributes
from .objective import EpisodeBatch, ObjectiveEvaluator, sum_steps
from .spatial_index import allocate_index, is_index_worthwhile
from .task import RoverTask

_MIN_INDEXED_POI_COUNT = 17  # fewer queries don't repay building the rovers' index at every step


def compute_ordered_mean(values: Any) -> np.float32:
    """Return the float32 mean of `values`, summed in the same order as in the kernels."""
    return np.float32(np.cumsum(values, dtype=np.float32)[-1] / np.float32(len(values)))


class RoverScorer(Scorer):
    """The paths and worlds of a batch of teams, which the caller fills in, and their scores."""

    def __init__(
        self,
        settings: RoverTask,
        couplings: Array,
        radii_squared: Array,
        team_count: int,
        rover_indices: Array,
        step_count: int,
        block_arrays: BlockArrays | None = None,
    ) -> None:
        """Allocate the arrays.

        Args:
            settings: The rules of G.
            couplings: [poi], the rovers that each POI needs.
            radii_squared: [poi], the squared scoring radii.
            team_count: The size of the batch.
            rover_indices: [rover], the index of each path's rover among those of `settings`.
            step_count: The length of the episodes.
            block_arrays: The source of the arrays; by default they are new.
        """
        self.settings, self.team_count, self._rover_indices = settings, team_count, rover_indices
        # Consecutive teams with the same POIs.
        self.teams_per_world = count_blocks(team_count) * LANES
        self.is_before_checkpoint: Callable[[], bool] = lambda: False
        block_arrays = block_arrays or BlockArrays(DEFAULT_ALLOCATOR, count_blocks(team_count))
        self._allocator, get_array = block_arrays.allocator, block_arrays.get_array
        poi_count, rover_count = len(couplings), len(rover_indices)
        self._max_coupling = max(couplings.tolist())

        self.paths = get_array("paths", step_count + 1, rover_count, 2)
        self.actions: Array | None = None  # like `paths`; by default, the paths' differences
        self.world = WorldLanes(
            get_array("pois", poi_count, 3), couplings, get_array("starts", rover_count, 4)
        )
        self.step_scores, self.scores = get_array("step_scores", step_count), get_array("scores")
        self._rules = specialise_record(self._build_rules(couplings, radii_squared))
        term_count = 0 if settings.objective else poi_count  # only eq. 4 has a term for each POI
        self._arrays = ScoreArrays(
            nearest=get_array("nearest", term_count, step_count, self._max_coupling + 1),
            poi_step_scores=get_array("poi_step_scores", term_count, step_count),
            poi_scores=get_array("poi_scores", term_count),
            step_scores=self.step_scores,
            scores=self.scores,
        )

    def _build_rules(self, couplings: Array, radii_squared: Array) -> ScoringRules:
        settings, rover_count = self.settings, len(self._rover_indices)
        is_sparse = len(couplings) >= _MIN_INDEXED_POI_COUNT and is_index_worthwhile(
            settings, rover_count, radii_squared
        )
        is_scout, has_scouts = np.zeros(0, bool), settings.has_scouts
        if has_scouts:
            is_scout = build_attributes(settings).is_scout[self._rover_indices]
        is_uniform = min(couplings.tolist()) == self._max_coupling
        return ScoringRules(
            min_distance_squared=settings.min_distance**2,
            radius_squared=radii_squared,
            is_scout=is_scout,
            rover_index=allocate_index(settings, rover_count if is_sparse else 0, self._allocator),
            is_sparse=is_sparse,
            has_scouts=has_scouts,
            is_harvest=settings.harvest,
            poi_score=get_enum_value(PoiScore, settings.poi_score),
            over_time=get_enum_value(OverTime, settings.over_time),
            static_coupling=get_static_size(self._max_coupling, 1, 2, 3) if is_uniform else 0,
        )

    @classmethod
    def from_paths(
        cls, settings: RoverTask, world: World, paths: Array, rover_indices: Any = None
    ) -> Self:
        """Return a scorer that holds `paths`, [team, rover, step + 1, (x, y)], in one `world`.

        `settings` gives the rules. `rover_indices` says which rover each path is of; by default 0,
        1, 2, ...
        """
        team_count, rover_count, position_count, _ = paths.shape
        radii_squared = np.resize(build_attributes(settings).radius_squared, len(world.pois))
        rovers = np.asarray(range(rover_count) if rover_indices is None else rover_indices, int)
        scorer = cls(
            settings, world.coupling, radii_squared, team_count, rovers, position_count - 1
        )
        scorer.paths[:] = to_lanes(paths.swapaxes(1, 2))
        scorer.world.pois[:] = world.pois[..., None]
        return scorer

    def iterate_worlds(self) -> Iterator[tuple[slice, EpisodeBatch]]:
        """Yield each range of teams that share a world, with their episodes."""
        paths = from_lanes(self.paths, self.team_count).swapaxes(1, 2)
        if self.actions is None:
            actions = np.diff(paths, axis=2)
        else:
            step_count = paths.shape[2] - 1
            actions = from_lanes(self.actions[:, :step_count], self.team_count).swapaxes(1, 2)
        pois, coupling, starts = self.world
        for first in range(0, self.team_count, self.teams_per_world):
            teams = slice(first, min(first + self.teams_per_world, self.team_count))
            block, lane = divmod(first, LANES)
            world = World(pois[block, ..., lane].copy(), coupling, starts[block, ..., lane].copy())
            arrays = paths[teams], actions[teams], self._rover_indices
            yield teams, EpisodeBatch(self.settings, world, *arrays)

    def iterate_counterfactuals(self) -> Iterator[tuple[slice, ObjectiveEvaluator]]:
        """Only a user's objective needs these: under eq. 4, kernels compute the counterfactuals."""
        return ((teams, ObjectiveEvaluator(batch)) for teams, batch in self.iterate_worlds())

    def bind_score(self) -> Step:
        if self.settings.objective:
            return self._score_with_objective
        return score_paths(self.paths, self.world, self._rules, self._arrays)

    def _score_with_objective(self, *counters: int) -> None:
        is_verified = self.is_before_checkpoint()
        evaluators = self.iterate_counterfactuals()
        g = np.concatenate(
            [evaluator.compute_step_scores(is_verified) for _, evaluator in evaluators]
        )
        self.step_scores[:], self.scores[:] = to_lanes(g), to_lanes(sum_steps(g))

    def _describe_episodes(self, is_idle: bool = False) -> counterfactuals.ScoredEpisodes:
        allocate_lanes = self._allocator.allocate_lanes
        step_count, rover_count = self.step_scores.shape[1], len(self._rover_indices)
        return specialise_record(
            counterfactuals.ScoredEpisodes(
                paths=self.paths,
                world=self.world,
                rules=self._rules,
                arrays=self._arrays,
                is_idle=is_idle,
                altered_nearest=allocate_lanes(self._max_coupling + 1),
                bounding_boxes=allocate_lanes(rover_count, 2, 2),
                removal_scores=allocate_lanes(step_count, self._max_coupling),
            )
        )

    def bind_differences(self, fitness: Array, is_idle: bool) -> list[Step]:
        if self.settings.objective:
            return super().bind_differences(fitness, is_idle)
        return [counterfactuals.compute_differences(self._describe_episodes(is_idle), fitness)]

    def bind_dpp(self, fitness: Array, is_idle: bool) -> list[Step]:
        if self.settings.objective:
            return super().bind_dpp(fitness, is_idle)
        conversion = counterfactuals.convert_to_dpp(self._describe_episodes(), fitness)
        return [*self.bind_differences(fitness, is_idle), conversion]

    def bind_local_rewards(self, fitness: Array) -> list[Step]:
        if self.settings.objective:
            return super().bind_local_rewards(fitness)
        return [counterfactuals.compute_local_rewards(self._describe_episodes(), fitness)]

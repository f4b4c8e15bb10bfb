"""A user-defined reward: what it is given, and how it is called."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mal_kernels.runtime.lanes import Array, from_lanes

from ..config.source import Source
from ..learning.seeds import Purpose, derive_seed_sequence
from ..usercode import state
from ..usercode.determinism_check import CheckedFunction, load_function
from ..usercode.loader import LoadedFunction
from .objective import (
    EpisodeBatch,
    ObjectiveEpisodes,
    ObjectiveEvaluator,
    load_objective,
    sum_steps,
    validate_result,
)
from .scoring import RoverScorer
from .simulator import RoverBatch
from .task import RoverTask

_DETERMINISM_HINT = "keep state in `episodes.state`, and draw random numbers from `episodes.rng`"


class ScoredGeneration(NamedTuple):
    """The episodes of those teams of one generation that shared a world."""

    batch: EpisodeBatch
    teams: slice  # their indices in the generation
    observations: Array  # [block, step + 1, rover, sensor, lane], of the whole generation
    step_scores: Array  # [team, step]
    scores: Array  # [team]
    user_state: state.NamedArrays
    run_number: int
    generation: int


class RewardEpisodes(ObjectiveEpisodes):
    """The `episodes` of a user's reward: one generation, with one episode for each team."""

    def __init__(self, scored: ScoredGeneration) -> None:
        super().__init__(scored.batch)
        self._scored, self.generation, self.state = scored, scored.generation, scored.user_state
        self.g = scored.step_scores.copy()  # [team, step]: G after the move
        self.scores = scored.scores.copy()  # [team]

    @cached_property
    def sensors(self) -> Array:
        """[team, rover, step, sensor], before the move."""
        teams = self._scored.teams
        return from_lanes(self._scored.observations[:, :-1], teams.stop)[teams].swapaxes(1, 2)

    @cached_property
    def rng(self) -> np.random.Generator:
        """A generator that depends only on the seed, the run and the generation."""
        key = [Purpose.REWARD, self.generation]
        if first_team := self._scored.teams.start:
            key.append(first_team)
        seed = derive_seed_sequence(self.settings.seed, self._scored.run_number, *key)
        return np.random.default_rng(seed)

    def _identify_rovers(self, paths: Array) -> list[int]:
        """Return the rover of each of `paths`: the one with that path, or else with that start."""
        actual_paths, rovers = self._batch.paths[: len(paths)], []
        rover_count = actual_paths.shape[1]
        for index, path in enumerate(paths.swapaxes(0, 1)):
            matches = np.flatnonzero((actual_paths[0, :, 0] == path[0, 0]).all(1)).tolist()
            if len(matches) > 1:
                equal = [rover for rover in matches if np.array_equal(actual_paths[:, rover], path)]
                matches = equal or matches
            if not matches and self.settings.rover_file and paths.shape[1] != rover_count:
                raise ValueError(f"can't tell which rover path {index} is of; give rovers=[...]")
            rovers.append(matches[0] if matches and index not in matches else index % rover_count)
        return rovers

    def score(self, paths: Any, actions: Any = None, rovers: Any = None) -> Array:
        """Return [team]: the scores of any paths under the run's rules or objective.

        Args:
            paths: [team, rover, step + 1, (x, y)], with any numbers of teams and rovers.
            actions: [team, rover, step, (x, y)], for an objective that reads them. By default, the
                rover's own if its path is unchanged, and otherwise the path's differences.
            rovers: [rover], the index of each path's rover. By default it is inferred.
        """
        paths, batch = np.asarray(paths, np.float32), self._batch
        if paths.ndim != 4 or paths.shape[3] != 2 or paths.shape[2] < 2:
            raise ValueError(f"paths must be [team, rover, step + 1, 2], not {paths.shape}")
        if rovers is None and (self.settings.objective or self.settings.rover_file):
            rovers = self._identify_rovers(paths)
        if not self.settings.objective:
            return RoverScorer.from_paths(
                self.settings, batch.world, paths, rovers
            ).compute_scores()
        if actions is None:
            actions = np.diff(paths, axis=2)
            for index, rover in enumerate(rovers):
                if np.array_equal(paths[:, index], batch.paths[:, rover]):
                    actions[:, index] = batch.actions[:, rover]
        arrays = paths, np.asarray(actions), np.asarray(rovers, int)
        evaluator = ObjectiveEvaluator(EpisodeBatch(self.settings, batch.world, *arrays))
        return sum_steps(evaluator.compute_step_scores())


def call_reward(scored: ScoredGeneration, program: LoadedFunction) -> list[Array]:
    """Return the fitness [team, rover] that `program` gives `scored`, then its state's arrays."""
    episodes = RewardEpisodes(scored)
    shapes = {"team, rover": scored.batch.paths.shape[:2]}
    fitness = validate_result(program, program(episodes), shapes)
    new_state = state.normalise_user_state(program, episodes.state)
    scored.user_state.clear()
    scored.user_state.update(new_state)
    return [fitness, *new_state.values()]


def load_reward(reward: Source) -> CheckedFunction:
    """Import the user's function `reward`."""
    return load_function(reward, _DETERMINISM_HINT)


def load_functions(settings: RoverTask) -> None:
    """Import each user's function of `settings`, so that a broken file is refused at once."""
    for reward in settings.methods:
        if isinstance(reward, Source):
            load_reward(reward)
    if settings.objective:
        load_objective(settings)


def split_generation(
    environment: RoverBatch, user_state: state.NamedArrays, run_number: int, generation: int
) -> Iterator[ScoredGeneration]:
    """Yield the scored episodes of `environment`, one world at a time.

    All share the reward's `user_state`. `run_number` and `generation` seed `episodes.rng`.
    """
    step_scores, scores = environment.scorer.get_step_scores(), environment.scorer.get_scores()
    for teams, batch in environment.scorer.iterate_worlds():
        arrays = environment.trajectories.observations, step_scores[teams], scores[teams]
        yield ScoredGeneration(batch, teams, *arrays, user_state, run_number, generation)

"""The probe: fixed synthetic episodes on which user-defined objectives and rewards are evaluated.

The digests of the outputs are part of a trace's identity, so a change to the random draws or the
arithmetic here changes the names of traces.
"""

from collections.abc import Iterator

import numpy as np

from mal_kernels.rovers.arrays import World
from mal_kernels.runtime.lanes import Array, to_lanes

from ..config.source import Source
from ..errors import InputError
from ..learning.seeds import Purpose
from ..usercode.loader import LoadedFunction
from . import objective, user_episodes, worlds
from .entity_attributes import build_attributes
from .simulator import RoverBatch
from .task import RoverTask

_OBJECTIVE_TEAM_COUNT = 32
_OBJECTIVE_WORLD_COUNT = 3
_SEGMENT_COUNT = 3  # segments of a path; a rover has one target during each
_MIN_SCORE_RANGE_ULPS = 256  # float32 spacings between the lowest and the highest team score
_ROUNDING_NOISE_ULPS = 64  # float64 spacings, up to which scores differ only by rounding


def _generate_paths(
    settings: RoverTask, world: World, team_count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return paths and actions of `team_count` teams in `world` that resemble trained behaviour.

    Random policies would miss most sparse payoffs. These rovers move towards POIs, separately or as
    a team, and stop on them, near them, or at the world's boundary.

    Returns:
        Paths [team, rover, step + 1, (x, y)] and actions [team, rover, step, (x, y)], as float32.
    """
    shape = team_count, settings.rovers
    max_moves = build_attributes(settings).max_move[:, None, None]
    extent = np.array(settings.extent)
    positions = targets = np.broadcast_to(world.starts[:, :2], (*shape, 2))
    paths, actions = [positions[:, :, None]], []
    for segment, steps in enumerate(np.array_split(np.arange(settings.steps), _SEGMENT_COUNT)):
        poi_indices = rng.integers(settings.pois, size=shape)
        poi_indices[::3] = poi_indices[::3, :1]  # in every third team, all rovers share one POI
        offsets = extent * rng.normal(size=(*shape, 2)) * 10 ** rng.uniform(-4, 0, (*shape, 1))
        has_new_target = rng.random((*shape, 1)) < (0.95 if segment == 0 else 0.4)
        targets = np.where(has_new_target, world.pois[poi_indices, :2] + offsets, targets)
        max_distances = max_moves * np.arange(len(steps) + 1)[:, None]
        displacements = (targets - positions)[:, :, None].clip(-max_distances, max_distances)
        unclipped_paths = positions[:, :, None] + displacements
        actions.append(np.diff(unclipped_paths, axis=2))
        paths.append(unclipped_paths[:, :, 1:].clip(0, extent))
        positions = unclipped_paths[:, :, -1].clip(0, extent)
    return np.concatenate(paths, 2, dtype=np.float32), np.concatenate(actions, 2, dtype=np.float32)


def _generate_episodes(
    settings: RoverTask, team_count: int, world_count: int
) -> Iterator[tuple[World, Array, Array]]:
    """Yield `world_count` test worlds, each with the paths and actions of `team_count` teams."""
    rng = np.random.default_rng(0)
    test_worlds = worlds.generate_worlds(settings, settings.first_world, Purpose.TEST, world_count)
    for world in worlds.unstack_worlds(test_worlds):
        yield world, *_generate_paths(settings, world, team_count, rng)


def _check_resolution(function: LoadedFunction, values: Array) -> None:
    """Raise `InputError` if float32, in which traces store scores, can't distinguish the teams.

    `values`, [team, step] or [team], is the output of the objective `function`.
    """
    scores = values.reshape(len(values), -1).sum(1, float)
    magnitude, score_range = np.abs(scores).max(), np.ptp(scores)
    if values.dtype.itemsize < 8 or score_range <= _ROUNDING_NOISE_ULPS * np.spacing(magnitude):
        return
    if score_range < _MIN_SCORE_RANGE_ULPS * float(np.spacing(np.float32(magnitude))):
        problem = (
            f"gives scores near {magnitude:.3g} that differ by only {score_range:.3g}, which "
            "float32 can't resolve; subtract the constant part, or rescale it"
        )
        raise InputError(function.describe_problem(problem))


def probe_objective(settings: RoverTask) -> Iterator[list[Array]]:
    """Yield the outputs of `settings.objective` in each probe world.

    Raises:
        InputError: If a team's G depends on the other teams in its batch, or if float32 can't
            resolve the differences between the teams' scores.
    """
    function = objective.load_objective(settings)
    episodes = _generate_episodes(settings, _OBJECTIVE_TEAM_COUNT, _OBJECTIVE_WORLD_COUNT)
    for world_index, (world, paths, actions) in enumerate(episodes):
        batch = objective.EpisodeBatch(settings, world, paths, actions)
        is_last = world_index == _OBJECTIVE_WORLD_COUNT - 1
        outputs = function.call_checked(objective.call_objective, batch, is_last)
        yield outputs
        if world_index == 0 and np.isfinite(outputs[0].astype(np.float32)).all():
            _check_resolution(function.primary, outputs[0])
            evaluator = objective.ObjectiveEvaluator(batch)
            sampled_teams = range(0, _OBJECTIVE_TEAM_COUNT, 4)
            evaluator.check_independence(evaluator.compute_step_scores(), sampled_teams)


def probe_reward(settings: RoverTask, reward: Source) -> Iterator[list[Array]]:
    """Yield the fitness [team, rover] and the state arrays of the user-defined `reward`.

    It is called for the first three, the middle and the last of `settings.generations`.
    """
    function = user_episodes.load_reward(reward)
    last_generation = settings.generations - 1
    first_generations = range(min(3, settings.generations))
    generations = sorted({*first_generations, last_generation // 2, last_generation})
    batch = RoverBatch(settings, settings.team_count, records_history=True)
    user_state: dict[str, Array] = {}
    episodes = _generate_episodes(settings, settings.team_count, len(generations))
    for generation, (world, paths, actions) in zip(generations, episodes, strict=True):
        batch.world.pois[:] = world.pois[..., None]
        batch.world.starts[:] = world.starts[..., None]
        batch.episodes.path[:] = to_lanes(paths.swapaxes(1, 2))
        batch.episodes.actions[:, :-1] = to_lanes(actions.swapaxes(1, 2))
        batch.observe_recorded_paths()
        batch.scorer.compute_scores()
        (scored_generation,) = user_episodes.split_generation(
            batch, user_state, settings.first_world, generation
        )
        is_last = generation == last_generation
        yield function.call_checked(user_episodes.call_reward, scored_generation, is_last)

"""Replay of a trace's champions, on their stored worlds or on a modified task."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from enum import Enum, auto
from typing import Any, NamedTuple, cast

import numpy as np

from mal_kernels.rovers.arrays import World
from mal_kernels.runtime.lanes import Array

from ..analysis.selection import parse_conditions
from ..config.validators import IntRange
from ..errors import InputError, make_unknown_name_error
from ..learning.allocation import CountingAllocator
from ..learning.seeds import Purpose
from ..results.trace import Trace
from ..running.behaviour import check_function
from ..running.limits import check_memory
from . import checks, worlds
from .ceiling import compute_ceiling
from .champions import get_trained_settings, resize_teams
from .objective import load_objective
from .settings import RoverSettings
from .simulator import RoverBatch, play_policies

SIZE_SETTINGS = "steps", "rovers", "pois", "size"
_WORLD_FILE_SETTINGS = "poi_file", "rover_file"
_OVERRIDABLE_SETTINGS = *SIZE_SETTINGS, *_WORLD_FILE_SETTINGS, "objective", "param"

ARRAY_BYTES_PER_POSITION = 32  # two copies of one rover's position and action at one step
CSV_BYTES_PER_POSITION = 400  # those arrays, and the position's CSV row
_BYTES_PER_POI = 64
_BYTES_PER_EPISODE = 1200  # for its Python objects


class ReplayedEpisode(NamedTuple):
    """One champion team's episode in one world."""

    reward: str  # the reward that the champion was trained with
    world: int  # the world number of the champion's training run
    test_world: int  # the index among the worlds that this champion was replayed on
    settings: RoverSettings  # with the replay's overrides
    world_arrays: World
    path: Array  # [rover, step + 1, (x, y)]
    actions: Array  # [rover, step, (x, y)]
    score: np.float32
    ceiling: np.float32
    generation_count: int  # the number that the training run has completed
    policy_weights: Array  # [rover, weight]


class _WorldSource(Enum):
    STORED = auto()  # the test worlds in the trace
    RESIZED = auto()  # the test worlds, redrawn from the same random numbers with other sizes
    UNSEEN = auto()  # worlds from a stream that training never uses, or from the user's files


class _ReplayPlan(NamedTuple):
    """The validated options of a replay."""

    settings: RoverSettings  # with the overrides
    uses_best_champions: bool
    world_source: _WorldSource
    worlds_per_champion: int
    can_compute_scores: bool  # false if that would run a stored objective without permission


def uses_unseen_worlds(
    settings: RoverSettings, best: bool, new_worlds: int | None, option_names: Collection[str]
) -> bool:
    """Return whether a replay uses other worlds than the trace's test worlds.

    With resampled worlds, the best champion was selected on its test worlds, so its score on them
    is biased upwards. It is therefore evaluated on unseen worlds.

    Args:
        settings: The trace's settings.
        best: Whether the best champions are replayed instead of the last.
        new_worlds: The value of `--new-worlds`, if any.
        option_names: The names of the specified options, which may include world files.
    """
    has_world_file = any(name in option_names for name in _WORLD_FILE_SETTINGS)
    return new_worlds is not None or has_world_file or (best and settings.resample_worlds)


def _apply_overrides(settings: RoverSettings, overrides: Mapping[str, Any]) -> RoverSettings:
    """Return `settings` with the unparsed `overrides`, validated."""
    if unknown_names := overrides.keys() - _OVERRIDABLE_SETTINGS:
        raise make_unknown_name_error("option of replay", min(unknown_names), _OVERRIDABLE_SETTINGS)
    if not overrides:
        return settings
    values = settings.parse_values(overrides)
    if "param" in overrides and not values.get("objective", settings.objective):
        raise InputError("--param has no effect here: in a replay only an objective reads it")
    if values.keys() & _WORLD_FILE_SETTINGS:
        values["resample_worlds"] = False
    new_settings = settings.replace_values(**values, from_trace=None)
    new_settings = new_settings.validate_and_derive(set(overrides))
    if new_settings.sensor_shape != settings.sensor_shape:
        raise InputError(
            "--rover-file can't add or remove the scouts, because that changes the number of "
            f"sensors from {settings.sensor_shape.size} to {new_settings.sensor_shape.size}"
        )
    return new_settings


def _plan_replay(
    trace: Trace,
    best: bool,
    new_worlds: int | None,
    run_stored_code: bool,
    overrides: Mapping[str, Any],
) -> _ReplayPlan:
    """Validate these arguments of `replay_champions`, and choose the worlds and the scoring."""
    trained_settings = cast(RoverSettings, get_trained_settings(trace))
    settings = _apply_overrides(trained_settings, overrides)
    if new_worlds is None:
        world_count = settings.test_world_count
    elif settings.poi_file and settings.rover_file:
        raise InputError("--new-worlds has nothing to redraw: the two files fix the world")
    else:
        world_count = IntRange(1, 10**4).parse_named_value(new_worlds, "--new-worlds")

    if uses_unseen_worlds(trained_settings, best, new_worlds, overrides):
        world_source = _WorldSource.UNSEEN
    elif any(getattr(settings, name) != getattr(trained_settings, name) for name in SIZE_SETTINGS):
        world_source = _WorldSource.RESIZED
    else:
        world_source = _WorldSource.STORED

    can_compute_scores = not settings.objective or "objective" in overrides or run_stored_code
    has_stored_scores = world_source is _WorldSource.STORED and "param" not in overrides
    if not (can_compute_scores or has_stored_scores):
        raise InputError(
            f"this would run the trace's objective, {settings.objective}; "
            "name it with --objective, or if you trust the trace give --run-stored-code"
        )
    return _ReplayPlan(settings, best, world_source, world_count, can_compute_scores)


def _select_reward_indices(settings: RoverSettings, requested_rewards: Iterable[str]) -> list[int]:
    """Return the indices of `requested_rewards` in `settings.reward`, or all if it is empty."""
    conditions = [f"reward={name}" for name in requested_rewards]
    allowed_values = parse_conditions(
        RoverSettings, conditions, "--reward", {"reward": settings.reward}
    )
    return [
        index
        for index, reward in enumerate(settings.reward)
        if not conditions or reward in allowed_values["reward"]
    ]


def _select_world_indices(trace: Trace, requested_numbers: Collection[int]) -> list[int]:
    """Return the indices of the worlds `requested_numbers` in `trace`, or all if it is empty."""
    world_numbers = trace["world"].tolist()
    if missing_numbers := set(requested_numbers) - set(world_numbers):
        raise InputError(
            f"--world {min(missing_numbers)}: "
            f"the trace has worlds {world_numbers[0]} to {world_numbers[-1]}"
        )
    return [
        index
        for index, number in enumerate(world_numbers)
        if not requested_numbers or number in requested_numbers
    ]


def _check_replay_memory(
    settings: RoverSettings, episode_count: int, bytes_per_position: int
) -> None:
    """Raise an error unless the simulator and `episode_count` episodes fit in memory."""
    allocator = CountingAllocator()
    RoverBatch(settings, len(settings.reward), allocator=allocator, records_actions=True)
    path_bytes = settings.rovers * (settings.steps + 1) * bytes_per_position
    episode_bytes = path_bytes + _BYTES_PER_POI * settings.pois + _BYTES_PER_EPISODE
    check_memory(2 * allocator.byte_count + episode_count * episode_bytes)


def _prepare_worlds(trace: Trace, plan: _ReplayPlan, world_index: int) -> tuple[World, Purpose]:
    """Return the stacked worlds for the champions at `world_index`, and their noise stream."""
    if plan.world_source is _WorldSource.STORED:
        return worlds.get_stored_worlds(trace.get_run_arrays((0, world_index))), Purpose.TEST
    if plan.world_source is _WorldSource.RESIZED:
        purpose, first_index = Purpose.TEST, get_trained_settings(trace).first_test_world
    else:
        purpose, first_index = Purpose.UNSEEN, 0
    world_number = int(trace["world"][world_index])
    world_stack = worlds.generate_worlds(
        plan.settings, world_number, purpose, plan.worlds_per_champion, first_index
    )
    return world_stack, purpose


def _get_stored_scores(
    trace: Trace, reward_indices: list[int], world_index: int, best: bool
) -> Array:
    """Return [reward]: the best or last champions' mean scores over their test worlds."""
    curves = trace["score"][reward_indices, world_index]
    if best:
        return np.nanmax(curves, 1)
    last_generations = trace["done"][reward_indices, world_index] - 1
    return curves[range(len(reward_indices)), last_generations]


def _replay_runs(
    trace: Trace, plan: _ReplayPlan, reward_indices: list[int], world_index: int
) -> Iterator[ReplayedEpisode]:
    """Yield the episodes of the runs at (`reward_indices`, `world_index`), played as one batch."""
    settings, best = plan.settings, plan.uses_best_champions
    reward_names = trace["reward"][reward_indices].tolist()
    world_number = int(trace["world"][world_index])
    generation_counts = trace["done"][reward_indices, world_index]
    champions = trace["best_champion" if best else "champion"][reward_indices, world_index]
    champions = resize_teams(champions, settings.rovers)
    world_stack, purpose = _prepare_worlds(trace, plan, world_index)
    batches = play_policies(settings, world_stack, champions, world_number, purpose)
    for test_index, (test_world, batch) in enumerate(
        zip(worlds.unstack_worlds(world_stack), batches, strict=True)
    ):
        if plan.can_compute_scores:
            scores = batch.scorer.compute_scores()
        else:
            scores = _get_stored_scores(trace, reward_indices, world_index, best)
        ceiling = compute_ceiling(settings, test_world)
        # The copies exclude the padding lanes, whose memory a view would retain.
        paths = batch.get_paths().copy()
        actions = batch.get_actions().copy()
        for team_index, reward_name in enumerate(reward_names):
            yield ReplayedEpisode(
                reward=reward_name,
                world=world_number,
                test_world=test_index,
                settings=settings,
                world_arrays=test_world,
                path=paths[team_index],
                actions=actions[team_index],
                score=scores[team_index],
                ceiling=ceiling,
                generation_count=int(generation_counts[team_index]),
                policy_weights=champions[team_index],
            )


def replay_champions(
    trace: Trace,
    reward: Iterable[str] = (),
    world: Iterable[int] = (),
    best: bool = False,
    new_worlds: int | None = None,
    run_stored_code: bool = False,
    bytes_per_position: int = ARRAY_BYTES_PER_POSITION,
    **overrides: Any,
) -> list[ReplayedEpisode]:
    """Return the selected champions' episodes, ordered by reward, world and test world.

    Args:
        trace: A rover trace. Runs that have not completed a generation are skipped.
        reward: The rewards of the runs to replay; by default all.
        world: The world numbers of the runs to replay; by default all.
        best: Replay each run's best champion instead of its last.
        new_worlds: The number of unseen worlds for each champion, instead of its test worlds.
        run_stored_code: Permit the execution of the objective that `trace` stores.
        bytes_per_position: The memory that the caller needs per rover and step.
        **overrides: Unparsed values of `_OVERRIDABLE_SETTINGS`. If `SIZE_SETTINGS` change, the
            test worlds are redrawn from the same random numbers.
    """
    plan = _plan_replay(trace, best, new_worlds, run_stored_code, overrides)
    settings = plan.settings
    reward_indices = _select_reward_indices(settings, reward)
    world_indices = _select_world_indices(trace, list(world))
    episode_count = len(reward_indices) * len(world_indices) * plan.worlds_per_champion
    _check_replay_memory(settings, episode_count, bytes_per_position)
    if settings.objective and plan.can_compute_scores:
        load_objective(settings)
        check_function(settings, settings.objective)

    episodes: list[ReplayedEpisode] = []
    for world_index in world_indices:
        started_indices = [index for index in reward_indices if trace["done"][index, world_index]]
        if started_indices:
            episodes.extend(_replay_runs(trace, plan, started_indices, world_index))
    if not episodes:
        raise InputError(f"{trace.path}: none of the selected runs has a champion yet")
    if overrides:
        checks.log_notes(settings)
    reward_names = trace["reward"].tolist()
    return sorted(episodes, key=lambda episode: reward_names.index(episode.reward))

"""G, D and D++ of one episode that was recorded by any simulator."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mal_kernels.rovers.arrays import World
from mal_kernels.runtime.lanes import Array

from ..config.setting_field import format_option_name
from ..config.source import Source
from ..errors import InputError
from ..learning.options import RULES
from ..learning.rewards.exact import Difference
from . import checks
from .input_tables import log_table_notes
from .objective import EpisodeBatch, ObjectiveEvaluator, sum_steps
from .path_files import Paths, read_paths
from .reports import ScoreReport
from .scoring_float64 import score_in_float64
from .settings import RoverSettings
from .world_files import Poi, read_poi_table, read_pois, read_rovers


def _check_settings(settings: RoverSettings, user_values: Mapping[str, Any], paths: Source) -> None:
    """Raise InputError if `user_values` have no effect, or conflict with each other or `paths`."""
    for name, reason in settings.find_ignored_values(user_values).items():
        if name.startswith("param") or settings.find_setting(name).section == RULES:
            raise InputError(f"{format_option_name(name)} has no effect here: {reason}")
    if settings.rover_file:
        rover_count = len(read_rovers(settings.rover_file))
        if rover_count != settings.rovers:
            raise InputError(
                f"{settings.rover_file} has {rover_count} rovers, and {paths} has {settings.rovers}"
            )
    specified_names = set(user_values)
    if settings.coupling == 1:
        specified_names.discard("coupling")
    checks.check_overridden(settings, specified_names)
    checks.check_hazards(settings)
    checks.check_rules(settings)


def _select_actions(episode: Paths, actions: ArrayLike | None) -> Array:
    """Return [rover, step, (x, y)]: `actions`, or else the episode's, or else its displacements."""
    step_actions = (
        np.diff(episode.positions, axis=0) if episode.actions is None else episode.actions
    )
    default_actions = step_actions.swapaxes(0, 1)
    if actions is None:
        return default_actions
    if np.shape(actions) != default_actions.shape:
        raise InputError(
            f"actions must be (rover, step, 2) = {default_actions.shape}, not {np.shape(actions)}"
        )
    return np.asarray(actions, float)


def _score_with_objective(
    settings: RoverSettings, pois: Sequence[Poi], episode: Paths, actions: ArrayLike | None
) -> tuple[float, Array, Array]:
    """Return G, and D and D++ as [rover], of `episode` under `settings.objective`."""
    poi_array = np.array([(poi.x, poi.y, poi.value) for poi in pois])
    world = World(poi_array, np.array(settings.couplings), np.empty(0))
    team_paths = episode.positions.swapaxes(0, 1)[None]
    team_actions = _select_actions(episode, actions)[None]
    evaluator = ObjectiveEvaluator(EpisodeBatch(settings, world, team_paths, team_actions))
    scores = sum_steps(evaluator.compute_step_scores())
    is_idle = Difference.from_settings(settings).is_idle
    return (
        float(scores[0]),
        evaluator.compute_differences(scores, is_idle)[0],
        evaluator.compute_dpp(scores, is_idle)[0],
    )


def score_episode(
    user_values: Mapping[str, Any], paths: Source, actions: ArrayLike | None = None
) -> ScoreReport:
    """Return G, and every rover's D and D++.

    Args:
        user_values: Parsed settings, including `poi_file`. Rules that training rejects because
            they provide no learning signal are accepted.
        paths: The table of the rovers' positions in one episode.
        actions: [rover, step, (x, y)], for an objective that reads them. They default to the
            action columns of `paths`, or else to the differences of the positions.
    """
    settings = RoverSettings.from_values_unchecked({**user_values, "reward": ("dpp",)})
    poi_file = settings.poi_file
    assert poi_file
    pois = read_pois(poi_file)
    episode = read_paths(paths, bool(settings.objective))
    settings = settings.replace_values(
        pois=len(pois), rovers=len(episode.rover_ids), steps=len(episode.positions) - 1
    )
    _check_settings(settings, user_values, paths)
    poi_unit = read_poi_table(poi_file).get_length_unit(("x", "y"))
    if poi_unit and episode.unit and poi_unit != episode.unit:
        raise InputError(f"{poi_file} is in {poi_unit} and {paths} in {episode.unit}; use one unit")

    if settings.objective:
        g, difference, dpp = _score_with_objective(settings, pois, episode, actions)
    else:
        g, difference, dpp = score_in_float64(settings, pois, settings.couplings, episode.positions)
    checks.log_notes(settings)
    log_table_notes(paths, episode.notes)
    return {
        "global": g,
        "rovers": episode.rover_ids,
        "difference": difference.tolist(),
        "dpp": dpp.tolist(),
    }

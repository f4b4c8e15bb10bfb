"""G, D and D++ of one episode, as precisely in a large world or a long episode as in a small one.

The kernel gives one POI's score at one step, from distances alone. The operations in which float32
would lose precision are done here in float64: distances, comparisons with the radius, and sums.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from mal_kernels.learning.rewards.dpp import make_dpp_search
from mal_kernels.rovers.arrays import VALUE
from mal_kernels.runtime.lanes import Array, count_blocks
from mal_kernels.runtime.vector import LANES

from ..errors import InputError
from ..learning.rewards.exact import Difference
from .entity_attributes import build_attributes
from .scoring import RoverScorer
from .task import RoverTask
from .world_files import Poi

_CHUNK_SIZE = 100_000  # distances that are processed at a time
_MAX_RELATIVE_ROUNDING = 3e-6  # of a coordinate, relative to a distance; it keeps G within 1e-5


def _score_unit_poi(settings: RoverTask, nearest: Array) -> Array:
    """Return [case]: the score of a POI of value 1, from squared distances [case, coupling]."""
    case_count, coupling = nearest.shape
    step_count = count_blocks(case_count)  # each lane of each step is one case
    distances = np.zeros((step_count * LANES, coupling), np.float32)
    distances[:case_count] = np.sqrt(nearest)
    rules = RoverTask(min_distance=settings.min_distance, poi_score=settings.poi_score)
    couplings, radii_squared = np.array([coupling]), np.array([np.inf], np.float32)
    scorer = RoverScorer(rules, couplings, radii_squared, LANES, np.arange(coupling), step_count)
    scorer.paths[0, 1:, :, 0] = distances.reshape(step_count, LANES, coupling).swapaxes(1, 2)
    scorer.world.pois[:, :, VALUE] = 1  # at the origin
    scorer.bind_score()(0, 0)
    return scorer.step_scores.ravel()[:case_count].astype(float)


def _compute_squared_distances(
    settings: RoverTask, poi: Poi, positions: Array, is_scout: Array
) -> Array:
    """Return [..., rover]. It is infinite for scouts and for rovers outside the radius."""
    squared = (positions[..., 0] - poi.x) ** 2 + (positions[..., 1] - poi.y) ** 2
    closest = max(np.sqrt(squared.min()), settings.min_distance)
    rounding = np.spacing(max(abs(poi.x), abs(poi.y)))
    if rounding > _MAX_RELATIVE_ROUNDING * closest and settings.poi_score != "binary":
        raise InputError(
            f"the POI at ({poi.x:g}, {poi.y:g}) is too far from the origin to score a rover "
            f"{closest:.2g} away; subtract one offset from the POIs and the paths"
        )
    squared[squared >= (poi.radius or settings.radius or np.inf) ** 2] = np.inf
    squared[..., is_scout] = np.inf
    return squared


def _insert_rovers(nearest: Array, squared: Array, copy_count: int) -> Array:
    """Return `nearest`, [case, coupling], with `copy_count` more rovers at `squared`, [case]."""
    combined = np.hstack([nearest, squared[:, None].repeat(copy_count, 1)])
    return np.sort(combined)[:, : nearest.shape[1]]


def _generate_counterfactual_scores(
    settings: RoverTask, squared: Array, start_squared: Array, coupling: int, max_copy_count: int
) -> Iterator[Array]:
    """Yield a POI's scores without each rover, then with 1 to `max_copy_count` copies of each.

    `squared` is [step, rover], and each result is [step, rover + 1]. The last column is the actual
    score, so that it is accumulated exactly as the others are.
    """
    step_count, rover_count = squared.shape
    nearest = np.full((step_count, coupling + 1), np.inf)
    nearest[:, :rover_count] = np.sort(squared)[:, : coupling + 1]
    needed, farthest_needed = nearest[:, :-1], nearest[:, -2:-1]
    actual_scores = _score_unit_poi(settings, needed)

    def replace_scores(steps: Array, rovers: Array, altered_nearest: Array) -> Array:
        scores = actual_scores[:, None].repeat(rover_count + 1, 1)
        scores[steps, rovers] = _score_unit_poi(settings, altered_nearest)
        return scores

    is_idle = Difference.from_settings(settings).is_idle
    has_effect = (squared <= farthest_needed) & (squared < np.inf)
    if is_idle:
        has_effect |= start_squared < farthest_needed
    steps, rovers = np.nonzero(has_effect)
    is_nearer = needed[steps] < squared[steps, rovers, None]
    remaining = np.where(is_nearer, needed[steps], nearest[steps, 1:])
    if is_idle:
        remaining = _insert_rovers(remaining, start_squared[rovers], 1)
    yield replace_scores(steps, rovers, remaining)
    steps, rovers = np.nonzero(squared < farthest_needed)
    for copy_count in range(1, max_copy_count + 1):
        altered_nearest = _insert_rovers(needed[steps], squared[steps, rovers], copy_count)
        yield replace_scores(steps, rovers, altered_nearest)


def _accumulate_scores(settings: RoverTask, episode_scores: Array, step_scores: Array) -> Array:
    """Return `episode_scores`, [case], after the further steps of `step_scores`, [step, case]."""
    if settings.harvest:
        first_scores = np.take_along_axis(step_scores, (step_scores > 0).argmax(0)[None], 0)[0]
        return np.where(episode_scores > 0, episode_scores, first_scores)
    combine = np.maximum if settings.over_time == "best" else np.add
    return np.asarray(combine(episode_scores, combine.reduce(step_scores)))


def score_in_float64(
    settings: RoverTask, pois: Sequence[Poi], couplings: Sequence[int], positions: Array
) -> tuple[float, Array, Array]:
    """Return G, and D and D++ as [rover], for `positions`, [step + 1, rover, (x, y)].

    `settings` gives the rules, and `couplings` has one value for each of `pois`.
    """
    rover_count = positions.shape[1]
    is_final_only = settings.over_time == "final" and not settings.harvest
    scored_positions = positions[-1:] if is_final_only else positions[1:]
    is_scout = np.zeros(rover_count, bool)
    if settings.has_scouts:
        is_scout = build_attributes(settings).is_scout
    max_copy_count = min(rover_count, max(couplings)) - 1  # more copies change nothing
    score, differences = 0.0, np.zeros(rover_count)
    gains = np.zeros((max_copy_count + 1, rover_count))  # [copy count, rover]
    for poi, coupling in zip(pois, couplings, strict=True):
        copy_limit = min(max_copy_count, coupling - 1)
        chunk_steps = max(_CHUNK_SIZE // (rover_count * coupling), 1)
        start_squared = _compute_squared_distances(settings, poi, positions[0], is_scout)
        episode_scores = np.zeros((copy_limit + 1, rover_count + 1))
        for first in range(0, len(scored_positions), chunk_steps):
            chunk = scored_positions[first : first + chunk_steps]
            squared = _compute_squared_distances(settings, poi, chunk, is_scout)
            variants = _generate_counterfactual_scores(
                settings, squared, start_squared, coupling, copy_limit
            )
            for row, step_scores in zip(episode_scores, variants, strict=True):
                row[:] = _accumulate_scores(settings, row, step_scores)
        score += poi.value * float(episode_scores[0, -1])
        changes = poi.value * (episode_scores[:, :-1] - episode_scores[:, -1:])
        differences -= changes[0]
        changes[0] = 0
        gains += changes[np.minimum(np.arange(max_copy_count + 1), copy_limit)]
    if rover_count == 1:
        return score, differences, differences
    # D++ is not a sum over the POIs, but its gains are.
    search_dpp = make_dpp_search(
        lambda _, copy_count: gains[min(copy_count, max_copy_count)], np.where, np.any
    )
    return (
        score,
        differences,
        search_dpp(None, differences, rover_count - 1, max(max_copy_count, 1)),
    )

"""D (eq. 1), D++ and the local reward under eq. 4, without scoring any episode again.

Each needs a POI's score if one rover were removed, left at its start, copied or alone. That score
depends only on the POI's nearest rovers, which the scoring kernel has stored.
"""

from math import inf
from typing import NamedTuple

from ..learning.rewards.dpp import make_dpp_search
from ..runtime.compiler import inline
from ..runtime.lanes import Array, View, lanes, slice_view
from ..runtime.stages import stage
from ..runtime.vector import Vector, clip, fma, maximum, minimum, splat, to_bitmask, where
from .arrays import ScoreArrays, ScoringRules, WorldLanes, X, Y
from .objective import (
    accumulate_score,
    can_score,
    compute_squared_distance,
    get_coupling,
    get_poi,
    score_poi,
)


class ScoredEpisodes(NamedTuple):
    """The arguments and results of `score_paths`, followed by workspace."""

    paths: Array
    world: WorldLanes
    rules: ScoringRules
    arrays: ScoreArrays
    is_idle: bool  # whether D leaves the rover at its start instead of removing it
    altered_nearest: Array  # [coupling + 1, lane]: `arrays.nearest` under a counterfactual
    bounding_boxes: Array  # [rover, (low, high), (x, y), lane]: of each path
    removal_scores: Array  # [step, coupling, lane]: a POI's score without each of its nearest


@inline
def _remove_rover(nearest: View, squared: Vector, result: View) -> None:
    """Write the sorted squared distances `nearest` to `result`, without one equal to `squared`."""
    for rank in range(len(result)):
        result[rank] = where(nearest[rank] < squared, nearest[rank], nearest[rank + 1])


@inline
def _insert_rovers(nearest: View, squared: Vector, copy_count: int, result: View) -> None:
    """Write `nearest` to `result`, which may be the same view, with `copy_count` × `squared`."""
    for rank in range(len(result) - 1, -1, -1):
        shifted = maximum(squared, nearest[rank - copy_count]) if rank >= copy_count else squared
        result[rank] = minimum(nearest[rank], shifted)


@inline
def _compute_bounding_boxes(path: View, boxes: View) -> None:
    for rover in range(len(boxes)):
        for axis in range(2):
            low = high = path[0, rover, axis]
            for step in range(len(path)):
                low = minimum(low, path[step, rover, axis])
                high = maximum(high, path[step, rover, axis])
            boxes[rover, 0, axis], boxes[rover, 1, axis] = low, high


@inline
def _add_poi_differences(episodes: ScoredEpisodes, block: int, poi: int, fitness: View) -> None:
    """Add each rover's D for `poi` to `fitness`, [rover]."""
    rules, arrays, path = episodes.rules, episodes.arrays, lanes(episodes.paths)[block]
    x, y, value = get_poi(episodes.world, block, poi)
    coupling = get_coupling(rules, episodes.world, poi)
    nearest = lanes(arrays.nearest)[block, poi]
    actual_scores = lanes(arrays.poi_step_scores)[block, poi]
    removal_scores, boxes = lanes(episodes.removal_scores), lanes(episodes.bounding_boxes)
    altered = slice_view(lanes(episodes.altered_nearest), 0, coupling)
    cutoff_squared = splat(0)  # a rover that is always farther than this has no effect
    for step in range(len(actual_scores)):
        farthest_needed = minimum(nearest[step, coupling - 1], rules.radius_squared[poi])
        cutoff_squared = maximum(cutoff_squared, farthest_needed)
        for rank in range(coupling):
            _remove_rover(nearest[step], nearest[step, rank], altered)
            removal_scores[step, rank] = score_poi(rules, poi, value, altered)
    for rover in range(len(fitness)):
        dx = clip(x, boxes[rover, 0, X], boxes[rover, 1, X]) - x
        dy = clip(y, boxes[rover, 0, Y], boxes[rover, 1, Y]) - y
        if not (to_bitmask(fma(dx, dx, dy * dy) <= cutoff_squared) and can_score(rules, rover)):
            continue
        total, start_squared = splat(0), compute_squared_distance(path[0, rover], x, y)
        for step in range(len(actual_scores)):
            squared, score = (
                compute_squared_distance(path[step + 1, rover], x, y),
                actual_scores[step],
            )
            if episodes.is_idle:
                _remove_rover(nearest[step], squared, altered)
                _insert_rovers(altered, start_squared, 1, altered)
                score = score_poi(rules, poi, value, altered)
            else:
                for rank in range(coupling):
                    score = where(squared == nearest[step, rank], removal_scores[step, rank], score)
            total = accumulate_score(rules, total, score)
        fitness[rover] += lanes(arrays.poi_scores)[block, poi] - total


@stage
def compute_differences(_: int, __: int, episodes: ScoredEpisodes, fitness: Array) -> None:
    """Write D, eq. 1, of `episodes` to `fitness`, [block, rover, lane]."""
    for block in range(len(fitness)):
        block_fitness = lanes(fitness)[block]
        _compute_bounding_boxes(lanes(episodes.paths)[block], lanes(episodes.bounding_boxes))
        for rover in range(len(block_fitness)):
            block_fitness[rover] = 0
        for poi in range(len(episodes.world.coupling)):
            _add_poi_differences(episodes, block, poi, block_fitness)


@inline
def _compute_gain(context: tuple[ScoredEpisodes, int, int], copy_count: int) -> Vector:
    """Return the increase of the score with `copy_count` more rovers on one rover's path."""
    episodes, block, rover = context
    rules, arrays, path = episodes.rules, episodes.arrays, lanes(episodes.paths)[block]
    gain = splat(0)
    if not can_score(rules, rover):
        return gain
    for poi in range(len(episodes.world.coupling)):
        x, y, value = get_poi(episodes.world, block, poi)
        nearest = lanes(arrays.nearest)[block, poi]
        actual_scores = lanes(arrays.poi_step_scores)[block, poi]
        coupling = get_coupling(rules, episodes.world, poi)
        altered, total = slice_view(lanes(episodes.altered_nearest), 0, coupling), splat(0)
        for step in range(len(actual_scores)):
            squared, score = (
                compute_squared_distance(path[step + 1, rover], x, y),
                actual_scores[step],
            )
            if to_bitmask(
                squared < minimum(nearest[step, coupling - 1], rules.radius_squared[poi])
            ):
                _insert_rovers(nearest[step], squared, copy_count, altered)
                score = score_poi(rules, poi, value, altered)
            total = accumulate_score(rules, total, score)
        gain += total - lanes(arrays.poi_scores)[block, poi]
    return gain


_search_dpp = inline(make_dpp_search(_compute_gain, where, to_bitmask))


@stage
def convert_to_dpp(_: int, __: int, episodes: ScoredEpisodes, fitness: Array) -> None:
    """Replace the D of `episodes` in `fitness`, [block, rover, lane], by D++."""
    teammate_count, max_coupling = fitness.shape[1] - 1, len(episodes.altered_nearest) - 1
    if teammate_count == 0:
        return
    max_copy_count = min(teammate_count, max(max_coupling - 1, 1))
    for block in range(len(fitness)):
        for rover in range(fitness.shape[1]):
            difference = lanes(fitness)[block, rover]
            lanes(fitness)[block, rover] = _search_dpp(
                (episodes, block, rover), difference, teammate_count, max_copy_count
            )


@stage
def compute_local_rewards(_: int, __: int, episodes: ScoredEpisodes, fitness: Array) -> None:
    """Write each rover's score if alone in `episodes` to `fitness`, [block, rover, lane]."""
    rules, world, paths = episodes.rules, episodes.world, lanes(episodes.paths)
    altered = lanes(episodes.altered_nearest)
    for rank in range(len(altered)):
        altered[rank] = inf
    for block in range(len(fitness)):
        for rover in range(fitness.shape[1]):
            lanes(fitness)[block, rover] = 0
            if not can_score(rules, rover):
                continue
            for poi in range(len(world.coupling)):
                x, y, value = get_poi(world, block, poi)
                nearest, total = slice_view(altered, 0, get_coupling(rules, world, poi)), splat(0)
                for step in range(1, len(paths[block])):
                    nearest[0] = compute_squared_distance(paths[block, step, rover], x, y)
                    total = accumulate_score(rules, total, score_poi(rules, poi, value, nearest))
                lanes(fitness)[block, rover] += total

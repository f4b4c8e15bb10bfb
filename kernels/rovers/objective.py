"""The global reward G, eq. 4, and its variants."""

from math import inf

from ..runtime.compiler import inline
from ..runtime.lanes import Array, View, lanes, slice_view
from ..runtime.stages import stage
from ..runtime.vector import Vector, fma, maximum, minimum, splat, sqrt, where
from . import spatial_index
from .arrays import VALUE, ScoreArrays, ScoringRules, WorldLanes, X, Y
from .enums import OverTime, PoiScore


@inline
def get_poi(world: WorldLanes, block: int, poi: int) -> tuple[Vector, Vector, Vector]:
    """Return the x, y and value of `poi` in `block` of `world`."""
    row = lanes(world.pois)[block, poi]
    return row[X], row[Y], row[VALUE]


@inline
def get_coupling(rules: ScoringRules, world: WorldLanes, poi: int) -> int:
    """Return the number of rovers that are needed to score `poi`, from `rules` or `world`."""
    return rules.static_coupling or world.coupling[poi]


@inline
def can_score(rules: ScoringRules, rover: int) -> bool:
    """Return whether `rover` counts towards G under `rules`, which a scout does not."""
    return not (rules.has_scouts and rules.is_scout[rover])


@inline
def compute_squared_distance(position: View, x: Vector, y: Vector) -> Vector:
    """Return the squared distance from `position`, [(x, y)], to (`x`, `y`)."""
    dx, dy = position[X] - x, position[Y] - y
    return fma(dx, dx, dy * dy)


@inline
def score_poi(rules: ScoringRules, poi: int, value: Vector, nearest: View) -> Vector:
    """Return the score under `rules`, at one step, of `poi`, which has `value`.

    `nearest` holds the sorted squared distances of the rovers that it needs. A missing rover's is
    infinite, which is outside every radius.
    """
    distance_sum = splat(0)
    for rank in range(len(nearest)):
        squared = maximum(nearest[rank], rules.min_distance_squared)  # δ, eq. 3
        distance_sum += sqrt(squared) if rules.poi_score == PoiScore.INVERSE else squared
    score = value
    if rules.poi_score != PoiScore.BINARY:
        score = score * len(nearest) / distance_sum
    return where(nearest[len(nearest) - 1] < rules.radius_squared[poi], score, 0)


@inline
def accumulate_score(rules: ScoringRules, episode_score: Vector, step_score: Vector) -> Vector:
    """Combine a POI's `episode_score` with one more `step_score`, as `rules` specify."""
    if rules.is_harvest:
        return where(episode_score > 0, episode_score, step_score)
    if rules.over_time == OverTime.SUM:
        return episode_score + step_score
    return maximum(episode_score, step_score) if rules.over_time == OverTime.BEST else step_score


@inline
def _find_nearest(
    rules: ScoringRules, positions: View, poi: int, poi_row: View, nearest: View
) -> None:
    """Fill `nearest` with the smallest squared distances from `positions` to the POI, sorted.

    The insertion sort keeps the first two ranks in registers, which is all that coupling 1 needs.
    """
    first = second = splat(inf)
    x, y, rover_count = poi_row[X], poi_row[Y], len(positions)
    if rules.is_sparse:  # a rover outside the radius counts as absent
        rover_count = spatial_index.find_candidates(
            rules.rover_index, poi_row, rules.radius_squared[poi]
        )
    for rank in range(2, len(nearest)):
        nearest[rank] = inf
    for index in range(rover_count):
        rover = rules.rover_index.candidates[index] if rules.is_sparse else index
        if not can_score(rules, rover):
            continue
        squared = compute_squared_distance(positions[rover], x, y)
        first, squared = minimum(first, squared), maximum(first, squared)
        second, squared = minimum(second, squared), maximum(second, squared)
        for rank in range(2, len(nearest)):
            current = nearest[rank]
            nearest[rank], squared = minimum(current, squared), maximum(current, squared)
    nearest[0], nearest[1] = first, second


@stage
def score_paths(
    _: int, __: int, paths: Array, world: WorldLanes, rules: ScoringRules, arrays: ScoreArrays
) -> None:
    """Fill `arrays` with the scores of `paths` in `world` under `rules`.

    `paths` is [block, step + 1, rover, (x, y), lane]. Step 0 is not scored.
    """
    for block in range(len(paths)):
        path, step_scores = lanes(paths)[block], lanes(arrays.step_scores)[block]
        poi_scores = lanes(arrays.poi_scores)[block]
        for poi in range(len(poi_scores)):
            poi_scores[poi] = 0
        for step in range(len(step_scores)):
            g, positions = splat(0), path[step + 1]
            if rules.is_sparse:
                spatial_index.build_index(rules.rover_index, positions)
            for poi in range(len(poi_scores)):
                poi_row = lanes(world.pois)[block, poi]
                nearest = lanes(arrays.nearest)[block, poi, step]
                coupling = get_coupling(rules, world, poi)
                _find_nearest(rules, positions, poi, poi_row, slice_view(nearest, 0, coupling + 1))
                score = score_poi(rules, poi, poi_row[VALUE], slice_view(nearest, 0, coupling))
                lanes(arrays.poi_step_scores)[block, poi, step] = score
                g += where(poi_scores[poi] > 0, 0, score) if rules.is_harvest else score
                poi_scores[poi] = accumulate_score(rules, poi_scores[poi], score)
            step_scores[step] = g
        total = splat(0)
        for poi in range(len(poi_scores)):
            total += poi_scores[poi]
        lanes(arrays.scores)[block] = total

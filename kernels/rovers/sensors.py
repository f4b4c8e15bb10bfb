"""The rovers' sensors (eqs. 5 and 6) and their variants from the literature.

An observation has Σ value / δ over the POIs in each sector, then Σ 1 / δ over the other rovers in
each sector.

Sectors are numbered counter-clockwise from +x. A point on a boundary belongs to the sector nearer
+x, and a point on the x axis to the sector above it. With four sectors, this is equivalent to
treating a zero offset as positive.
"""

from typing import NamedTuple

from ..learning.trajectories import get_recorded_step
from ..runtime.compiler import inline
from ..runtime.cpu import HAS_AVX512
from ..runtime.lanes import Array, View, flatten_view, lanes, view_as_vectors
from ..runtime.memory_intrinsics import align_stack
from ..runtime.sampling import RandomStream, sample_normal, seed_substream
from ..runtime.stages import stage
from ..runtime.vector import Vector, fma, maximum, splat, where
from . import spatial_index
from .arrays import POIS, ROVERS, SCOUTS, VALUE, EntityAttributes, RoverEpisodes, WorldLanes, X, Y
from .enums import Sensor
from .objective import compute_squared_distance


class SensorConfig(NamedTuple):
    """The sensors' parameters and scratch buffers. Int and bool fields are compiled in."""

    min_distance_squared: float  # the lower bound of δ
    empty_sector_reading: float  # the reading of a sector that contains no points
    sector_boundaries: Array  # [boundary, (cos, sin)]: sector boundaries strictly above the x axis
    attributes: EntityAttributes
    noise_factors: Array  # team t multiplies its reading i by element i + t
    point_counts: Array  # [sector, lane]: scratch buffer for the number of points per sector
    unharvested_mask: Array  # [block, poi, lane]: 0 if the POI has been harvested, else 1
    poi_spatial_index: spatial_index.SpatialIndex  # empty unless `uses_spatial_index`
    rover_spatial_index: spatial_index.SpatialIndex  # empty unless `uses_spatial_index`
    uses_spatial_index: bool  # whether out-of-range points are skipped
    # Whether two rovers sense each other with equal signals, in opposite quadrants.
    is_symmetric: bool
    aggregation: int  # the enum value that selects a sector's sum, mean or maximum
    has_four_sectors: bool  # whether there are exactly four sectors
    uses_heading_frame: bool  # whether the sectors rotate with the rover's heading
    needs_point_counts: bool  # whether a reading depends on the number of points in its sector
    has_range_limit: bool
    has_scouts: bool
    has_hidden_pois: bool
    is_harvest_enabled: bool
    has_noise: bool
    is_noise_shared: bool  # across teams, so that a champion's score does not depend on its lane


class _Observer(NamedTuple):
    """The indices and pose of the rover whose observation is being computed."""

    block: int
    rover: int
    x: Vector
    y: Vector
    position: View  # (x, y)
    heading: View  # (cos, sin)


@inline
def sum_readings(readings: View) -> Vector:
    """Return the sum of `readings`, [sector], with negative readings clamped to 0."""
    total = splat(0)
    for sector in range(len(readings)):
        total += maximum(readings[sector], 0)
    return total


@inline
def _is_visible(config: SensorConfig, channel: int, point: int, rover: int) -> bool:
    """Return whether `rover` senses `point` in `channel`: the POIs, rovers or scouts."""
    if channel == POIS:
        return (
            not config.has_hidden_pois
            or config.attributes.is_scout[rover]
            or not config.attributes.is_hidden[point]
        )
    return point != rover and (
        not config.has_scouts or config.attributes.is_scout[point] == (channel == SCOUTS)
    )


@inline
def _compute_signal(
    config: SensorConfig, channel: int, points: View, point: int, observer: _Observer
) -> tuple[Vector, Vector, Vector, Vector]:
    """Return (signal, indicator, dx, dy) for `points[point]`.

    The indicator is 1 if the point is sensed, else 0. The offset is in the frame of `observer`.
    """
    distance_squared = compute_squared_distance(points[point], observer.x, observer.y)
    dx, dy = points[point, X] - observer.x, points[point, Y] - observer.y
    if config.uses_heading_frame:
        cos, sin = observer.heading[X], observer.heading[Y]
        dx, dy = fma(dx, cos, dy * sin), dy * cos - dx * sin
    indicator = splat(1)
    value = points[point, VALUE] if channel == POIS else splat(1)
    signal = value / maximum(distance_squared, config.min_distance_squared)
    if config.is_harvest_enabled and channel == POIS:
        indicator = lanes(config.unharvested_mask)[observer.block, point]
        signal *= indicator
    if config.has_range_limit:
        is_in_range = distance_squared <= config.attributes.range_squared[observer.rover]
        signal, indicator = where(is_in_range, signal, 0), where(is_in_range, indicator, 0)
    return signal, indicator, dx, dy


@inline
def _accumulate_quadrants(
    use_maximum: bool, totals: Vector, signal: Vector, is_east: Vector, is_north: Vector
) -> Vector:
    """Return the four `totals` with `signal` accumulated in the quadrant that the masks select."""
    north_signal, east_weight = where(is_north, signal, 0), where(is_east, 1, 0)
    south_signal, west_weight = signal - north_signal, 1 - east_weight
    north_east, north_west, south_west, south_east = totals
    if HAS_AVX512 and not use_maximum:  # AVX-512 has masked additions at no extra cost.
        return (
            where(is_east, north_east + north_signal, north_east),
            where(is_east, north_west, north_west + north_signal),
            where(is_east, south_west, south_west + south_signal),
            where(is_east, south_east + south_signal, south_east),
        )
    if use_maximum:
        return (
            maximum(north_east, north_signal * east_weight),
            maximum(north_west, north_signal * west_weight),
            maximum(south_west, south_signal * west_weight),
            maximum(south_east, south_signal * east_weight),
        )
    return (
        fma(north_signal, east_weight, north_east),
        fma(north_signal, west_weight, north_west),
        fma(south_signal, west_weight, south_west),
        fma(south_signal, east_weight, south_east),
    )


@inline
def _accumulate_sectors(
    use_maximum: bool, boundaries: Array, totals: View, signal: Vector, dx: Vector, dy: Vector
) -> None:
    """Accumulate `signal` in the element of `totals` whose sector contains (`dx`, `dy`).

    The sectors are symmetric about the x axis, so each of `boundaries` serves both half-planes.
    """
    north_signal, south_signal = where(dy >= 0, signal, 0), where(dy >= 0, 0, signal)
    abs_dy, last_sector = maximum(dy, 0 - dy), len(totals) - 1
    for sector in range(len(boundaries)):
        is_beyond = abs_dy * boundaries[sector, X] > dx * boundaries[sector, Y]
        _accumulate_signal(use_maximum, totals, sector, where(is_beyond, 0, north_signal))
        _accumulate_signal(
            use_maximum, totals, last_sector - sector, where(is_beyond, 0, south_signal)
        )
        north_signal = where(is_beyond, north_signal, 0)
        south_signal = where(is_beyond, south_signal, 0)
    _accumulate_signal(use_maximum, totals, len(boundaries), north_signal)
    _accumulate_signal(use_maximum, totals, last_sector - len(boundaries), south_signal)


@inline
def _accumulate_signal(use_maximum: bool, totals: View, sector: int, signal: Vector) -> None:
    totals[sector] = maximum(totals[sector], signal) if use_maximum else totals[sector] + signal


@inline
def _compute_readings(
    config: SensorConfig, channel: int, points: View, observer: _Observer, readings: View
) -> None:
    """Fill `readings`, [sector], with the signals of `points` in one `channel` of `observer`.

    With four sectors, the totals are tuples so that they stay in registers.
    """
    use_maximum, point_counts = config.aggregation == Sensor.CLOSEST, lanes(config.point_counts)
    quadrant_totals = quadrant_counts = splat(0), splat(0), splat(0), splat(0)
    for sector in range(0 if config.has_four_sectors else len(readings)):
        readings[sector] = point_counts[sector] = 0
    index = config.poi_spatial_index if channel == POIS else config.rover_spatial_index
    candidate_count = len(points)
    if config.uses_spatial_index:
        range_squared = config.attributes.range_squared[observer.rover]
        candidate_count = spatial_index.find_candidates(index, observer.position, range_squared)
    for candidate in range(candidate_count):
        point = index.candidates[candidate] if config.uses_spatial_index else candidate
        if _is_visible(config, channel, point, observer.rover):
            signal, indicator, dx, dy = _compute_signal(config, channel, points, point, observer)
            if config.has_four_sectors:
                quadrant_totals = _accumulate_quadrants(
                    use_maximum, quadrant_totals, signal, dx >= 0, dy >= 0
                )
                quadrant_counts = _accumulate_quadrants(
                    False, quadrant_counts, indicator, dx >= 0, dy >= 0
                )
            else:
                _accumulate_sectors(use_maximum, config.sector_boundaries, readings, signal, dx, dy)
                if config.needs_point_counts:
                    _accumulate_sectors(
                        False, config.sector_boundaries, point_counts, indicator, dx, dy
                    )
    if config.has_four_sectors:
        readings[0], readings[1], readings[2], readings[3] = quadrant_totals
        if config.needs_point_counts:
            point_counts[0], point_counts[1], point_counts[2], point_counts[3] = quadrant_counts
    for sector in range(len(readings) if config.needs_point_counts else 0):
        reading = readings[sector]
        if config.aggregation == Sensor.MEAN:
            reading = reading / point_counts[sector]
        readings[sector] = where(point_counts[sector] > 0, reading, config.empty_sector_reading)


@inline
def _compute_pairwise_readings(config: SensorConfig, positions: View, observations: View) -> None:
    """Fill the rover channel of all `observations`, computing each pair's signal only once."""
    use_maximum = config.aggregation == Sensor.CLOSEST
    for rover in range(len(positions)):
        for sector in range(4):
            observations[rover, ROVERS, sector] = 0
    for rover in range(len(positions)):
        x, y = positions[rover, X], positions[rover, Y]
        readings = observations[rover, ROVERS]
        totals = readings[0], readings[1], readings[2], readings[3]
        for peer in range(rover + 1, len(positions)):
            peer_position, peer_readings = positions[peer], observations[peer, ROVERS]
            dx, dy = peer_position[X] - x, peer_position[Y] - y
            signal = 1 / maximum(
                compute_squared_distance(peer_position, x, y), config.min_distance_squared
            )
            totals = _accumulate_quadrants(use_maximum, totals, signal, dx >= 0, dy >= 0)
            peer_totals = peer_readings[0], peer_readings[1], peer_readings[2], peer_readings[3]
            peer_totals = _accumulate_quadrants(use_maximum, peer_totals, signal, dx <= 0, dy <= 0)
            peer_readings[0], peer_readings[1], peer_readings[2], peer_readings[3] = peer_totals
        readings[0], readings[1], readings[2], readings[3] = totals


@inline
def _update_harvest_mask(
    config: SensorConfig, step: int, world: WorldLanes, pois: View, positions: View, mask: View
) -> None:
    """Clear `mask`, [poi], for the POIs observed at `step`. Step 0 observes none and resets it."""
    for poi in range(len(pois)):
        observer_count = splat(0)
        for rover in range(len(positions) if step else 0):
            if not (config.has_scouts and config.attributes.is_scout[rover]):
                distance_squared = compute_squared_distance(
                    positions[rover], pois[poi, X], pois[poi, Y]
                )
                observer_count += where(
                    distance_squared < config.attributes.radius_squared[poi], 1, 0
                )
        mask[poi] = where(observer_count < world.coupling[poi], mask[poi] if step else splat(1), 0)


@inline
def _apply_sensor_noise(
    config: SensorConfig, block: int, noise_offset: int, readings: View
) -> None:
    """Multiply the flat `readings` by the noise factors that start at `noise_offset`."""
    for index in range(len(readings)):
        factors = config.noise_factors[noise_offset + index :]
        readings[index] *= (
            splat(factors[0]) if config.is_noise_shared else view_as_vectors(factors)[block]
        )


@stage
def compute_observations(
    block: int, step: int, config: SensorConfig, world: WorldLanes, episodes: RoverEpisodes
) -> None:
    """Compute the observation of every rover in `block` at `step`.

    Args:
        block: The index of the block of teams.
        step: The time step. 0 is the initial state.
        config: The sensors' parameters and scratch buffers.
        world: Each team's POIs.
        episodes: Provides the rovers' positions and headings, and receives the observations.
    """
    align_stack()
    pois, positions = lanes(world.pois)[block], lanes(episodes.path)[block, step]
    if config.is_harvest_enabled:
        _update_harvest_mask(
            config, step, world, pois, positions, lanes(config.unharvested_mask)[block]
        )
    if config.uses_spatial_index:
        spatial_index.build_index(config.poi_spatial_index, pois)
        spatial_index.build_index(config.rover_spatial_index, positions)
    if config.is_symmetric:
        _compute_pairwise_readings(
            config, positions, get_recorded_step(episodes.sensors, block, step)
        )
    for rover in range(len(positions)):
        heading = lanes(episodes.facing)[block, rover]
        position = positions[rover]
        observer = _Observer(block, rover, position[X], position[Y], position, heading)
        observation = get_recorded_step(episodes.sensors, block, step)[rover]
        _compute_readings(config, POIS, pois, observer, observation[POIS])
        if not config.is_symmetric:
            _compute_readings(config, ROVERS, positions, observer, observation[ROVERS])
        if config.has_scouts:
            _compute_readings(config, SCOUTS, positions, observer, observation[SCOUTS])
        if config.has_noise:
            noise_offset = (step * len(positions) + rover) * len(flatten_view(observation))
            _apply_sensor_noise(config, block, noise_offset, flatten_view(observation))


@stage
def sample_sensor_noise(
    iteration: int,
    entry: int,
    key: Array,
    period: int,
    standard_deviation: float,
    rng: RandomStream,
    noise_factors: Array,
) -> None:
    """Fill `noise_factors` with 1 + `standard_deviation` · N(0, 1) for one episode.

    `rng` is reseeded, so the samples depend only on `key` and `iteration % period`.
    """
    seed_substream(rng, key, iteration % period)
    for index in range(len(noise_factors)):
        noise_factors[index] = 1 + standard_deviation * sample_normal(rng)

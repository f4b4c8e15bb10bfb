"""Generation of worlds from the seed and from the user's POI and rover files."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mal_kernels.rovers.arrays import World
from mal_kernels.runtime.lanes import Array

from ..learning.seeds import Purpose, derive_seed_sequence
from .task import RoverTask
from .world_files import read_pois, read_rovers

_CENTRE_REGION_SIZE = 3.0  # side of the square in which rovers start under `--start centre`
_POI_STREAM, _ROVER_STREAM = 0, 1  # part of the seeds: changing them changes every world


def compute_unit_vectors(degrees: Any) -> Array:
    """Return float32 unit vectors [..., (x, y)] at angles `degrees` from +x, exact on the axes."""
    radians = np.radians(degrees)
    return np.stack([np.cos(radians), np.sin(radians)], -1).round(12).astype(np.float32)


def _apply_poi_layout(layout: str, samples: Array) -> Array:
    """Map uniform `samples`, [world, poi, (x, y)], to positions of `layout` in the unit square."""
    poi_count = samples.shape[1]
    poi_indices = np.arange(poi_count)
    if layout == "ring":
        turns = samples[:, :1, 0] + poi_indices / poi_count
        return 0.5 + 0.4 * compute_unit_vectors(360 * turns)
    if layout == "corners":
        corners = np.array([(0, 0), (1, 1), (1, 0), (0, 1)])[poi_indices % 4]
        return np.asarray(0.8 * corners + 0.2 * samples)
    if layout == "two-sides":
        return np.stack([0.9 * (poi_indices % 2) + 0.1 * samples[..., 0], samples[..., 1]], -1)
    return samples


def generate_worlds(
    settings: RoverTask, run_number: int, purpose: Purpose, world_count: int, first_index: int = 0
) -> World:
    """Return consecutive worlds of one of a run's random sequences, stacked on a new first axis.

    Args:
        settings: The seed and the distribution of worlds. What a POI file or a rover file specifies
            is the same in all worlds.
        run_number: The run, which commands and traces call its `world`.
        purpose: Selects the sequence: test, training or unseen worlds.
        world_count: The number of worlds.
        first_index: The index of the first world in the sequence.
    """

    def sample_uniform(stream: int, point_count: int, column_count: int) -> Array:
        seed_sequence = derive_seed_sequence(settings.seed, run_number, purpose, stream)
        bit_generator = np.random.PCG64(seed_sequence)
        bit_generator.advance(first_index * point_count * column_count)
        return np.random.Generator(bit_generator).random((world_count, point_count, column_count))

    pois = np.empty((world_count, settings.pois, 3), np.float32)
    if settings.poi_file:
        pois[:] = [(poi.x, poi.y, poi.value) for poi in read_pois(settings.poi_file)]
    else:
        samples = sample_uniform(_POI_STREAM, settings.pois, 3)
        unit_positions = _apply_poi_layout(settings.layout, samples[..., :2])
        pois[..., :2] = np.array(settings.extent, unit_positions.dtype) * unit_positions
        low, high = settings.poi_values
        if low % 1 or high % 1:
            pois[..., 2] = low + (high - low) * samples[..., 2]
        else:  # integer bounds give integer values, including both bounds
            pois[..., 2] = low + np.floor((high - low + 1) * samples[..., 2])

    starts = np.empty((world_count, settings.rovers, 4), np.float32)
    if settings.rover_file:
        rovers = read_rovers(settings.rover_file)
        starts[..., :2] = [(rover.x, rover.y) for rover in rovers]
        starts[..., 2:] = compute_unit_vectors([rover.heading for rover in rovers])
    else:
        extent = np.array(settings.extent)
        is_centred = settings.start == "centre"
        region_size = np.minimum(_CENTRE_REGION_SIZE, extent) if is_centred else extent
        samples = sample_uniform(_ROVER_STREAM, settings.rovers, 2)
        starts[..., :2] = (extent - region_size) / 2 + region_size * samples
        starts[..., 2:] = 1, 0  # facing +x
    return World(pois, np.array(settings.couplings, np.int64), starts)


def generate_test_worlds(settings: RoverTask, run_number: int) -> World:
    """Return the stacked worlds on which `settings` scores the champions of run `run_number`."""
    return generate_worlds(
        settings, run_number, Purpose.TEST, settings.test_world_count, settings.first_test_world
    )


def unstack_worlds(worlds: World) -> list[World]:
    """Split stacked `worlds` along the first axis. The results are views of its arrays."""
    pairs = zip(worlds.pois, worlds.starts, strict=True)
    return [World(pois, worlds.coupling, starts) for pois, starts in pairs]


def get_stored_worlds(run_arrays: Mapping[str, Array]) -> World:
    """Return the stacked test worlds that are stored in `run_arrays`, one run's part of a trace."""
    return World(
        np.concatenate([run_arrays["poi_position"], run_arrays["poi_value"][..., None]], -1),
        np.ascontiguousarray(run_arrays["poi_coupling"]),
        np.concatenate([run_arrays["start_position"], run_arrays["start_facing"]], -1),
    )

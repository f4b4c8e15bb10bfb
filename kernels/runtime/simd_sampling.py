"""Random sampling of float64 vectors.

`lane_states` has shape [4, lane], and each lane is the state of an independent SFC64 generator.
The uint64 array is viewed as float64, because that is the only vector type with 64-bit lanes.
"""

from .compiler import inline
from .lanes import Array, View
from .sampling import RandomStream, sample_uint64
from .simd_bitwise import (
    FLOAT64_LANES,
    add_uint64,
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    shift_left,
    shift_right,
)
from .simd_math import cos_sin, ln
from .vector import Vector, sqrt

_ONE_BITS = 0x3FF0000000000000  # The IEEE 754 bit pattern of 1.0.


@inline
def seed_lane_states(rng: RandomStream, lane_states: Array) -> None:
    """Seed `lane_states`, a uint64 array with shape [4, lane], from `rng`."""
    for word_index in range(4):
        for lane in range(FLOAT64_LANES):
            lane_states[word_index, lane] = sample_uint64(rng)


@inline
def _sample_uint64_vector(lane_states: View) -> Vector:
    b, c, counter = lane_states[1], lane_states[2], lane_states[3]
    output = add_uint64(add_uint64(lane_states[0], b), counter)
    lane_states[0] = bitwise_xor(b, shift_right(b, 11))
    lane_states[1] = add_uint64(c, shift_left(c, 3))
    lane_states[2] = add_uint64(bitwise_or(shift_left(c, 24), shift_right(c, 40)), output)
    lane_states[3] = add_uint64(counter, 1)
    return output


@inline
def _to_unit_interval(significand_bits: Vector) -> Vector:
    """Convert the 52-bit integers `significand_bits` to floats in [0, 1)."""
    return bitwise_or(significand_bits, _ONE_BITS) - 1.0


@inline
def sample_uniform_vector(lane_states: View) -> Vector:
    """Return a vector of uniform samples in [0, 1) from `lane_states`."""
    return _to_unit_interval(shift_right(_sample_uint64_vector(lane_states), 12))


@inline
def sample_uniform_vector_pair(lane_states: View) -> tuple[Vector, Vector]:
    """Return two vectors of 32-bit uniform samples in [0, 1) from one step of `lane_states`."""
    output = _sample_uint64_vector(lane_states)
    high_bits, low_bits = shift_right(output, 32), bitwise_and(output, 2**32 - 1)
    return _to_unit_interval(shift_left(high_bits, 20)), _to_unit_interval(shift_left(low_bits, 20))


@inline
def fill_normal_vectors(lane_states: View, standard_deviation: float, samples: View) -> None:
    """Fill `samples` with N(0, `standard_deviation`²) from `lane_states`, by Box-Muller.

    `samples` must have an even length. The squared radii are computed in a separate loop, because
    the CPU overlaps the iterations of short loops better.
    """
    for pair in range(len(samples) // 2):
        radius_uniform, angle_uniform = sample_uniform_vector_pair(lane_states)
        samples[2 * pair] = -2.0 * ln(1.0 - radius_uniform)
        samples[2 * pair + 1] = angle_uniform - 0.5
    for pair in range(len(samples) // 2):
        radius = standard_deviation * sqrt(samples[2 * pair])
        cosine, sine = cos_sin(samples[2 * pair + 1])
        samples[2 * pair], samples[2 * pair + 1] = radius * cosine, radius * sine

"""A spatial index for conservative range queries, with which large teams skip distant points.

Each axis is divided into bins. A point has a different position in each lane, so it spans the
bins from its minimum to its maximum coordinate. For each bin, one bitset holds the points whose
span starts at or before it, and another those whose span ends at or after it. The intersection of
four bitsets contains every point that can overlap a query box.
"""

from math import sqrt
from typing import NamedTuple

from numpy import int64

from ..runtime.compiler import device_function, inline
from ..runtime.lanes import Array, View
from ..runtime.vector import count_bits, find_lowest_bit, reduce_max, reduce_min

BIN_COUNT = 256  # Per axis.
CANDIDATE_PADDING = 8  # Extra elements of `SpatialIndex.candidates`, which a query may overwrite.
_WRITE_BATCH_SIZE = CANDIDATE_PADDING // 2
_STARTS_BEFORE, _ENDS_AFTER = 0, 1


class SpatialIndex(NamedTuple):
    """The buffers of an index over one set of points."""

    bins_per_unit_length: float
    bitsets: Array  # [axis, (starts before, ends after), bin, 64-bit word]
    candidates: Array  # [point + CANDIDATE_PADDING]: the last query's point indices, ascending


@inline
def _get_bin(index: SpatialIndex, coordinate: float) -> int:
    return int(min(max(coordinate * index.bins_per_unit_length, 0.0), BIN_COUNT - 1.0))


@device_function
def build_index(index: SpatialIndex, points: View) -> None:
    """Rebuild `index` from `points`, a view with shape [point, (x, y, ...)]."""
    bitsets, word_count = index.bitsets, index.bitsets.shape[3]
    for axis in range(2):
        starts_before, ends_after = bitsets[axis, _STARTS_BEFORE], bitsets[axis, _ENDS_AFTER]
        for bin_index in range(BIN_COUNT):
            for word in range(word_count):
                starts_before[bin_index, word] = ends_after[bin_index, word] = 0
        for point in range(len(points)):
            word, bit = point >> 6, int64(1) << (point & 63)
            starts_before[_get_bin(index, reduce_min(points[point, axis])), word] |= bit
            ends_after[_get_bin(index, reduce_max(points[point, axis])), word] |= bit
        for bin_index in range(1, BIN_COUNT):
            for word in range(word_count):
                starts_before[bin_index, word] |= starts_before[bin_index - 1, word]
                ends_after[BIN_COUNT - 1 - bin_index, word] |= ends_after[
                    BIN_COUNT - bin_index, word
                ]


@device_function
def find_candidates(index: SpatialIndex, position: View, radius_squared: float) -> int:
    """Find the points that may be within √`radius_squared` of `position`, (x, y), in any lane.

    Write their indices to `index.candidates` and return their count.
    """
    radius = 1.0001 * sqrt(1.0 * radius_squared)  # The margin covers rounding errors.
    left = index.bitsets[0, _ENDS_AFTER, _get_bin(index, reduce_min(position[0]) - radius)]
    right = index.bitsets[0, _STARTS_BEFORE, _get_bin(index, reduce_max(position[0]) + radius)]
    bottom = index.bitsets[1, _ENDS_AFTER, _get_bin(index, reduce_min(position[1]) - radius)]
    top = index.bitsets[1, _STARTS_BEFORE, _get_bin(index, reduce_max(position[1]) + radius)]
    candidate_count = 0
    for word in range(len(left)):
        candidate_bits = left[word] & right[word] & bottom[word] & top[word]
        write_index = candidate_count
        candidate_count += count_bits(candidate_bits)
        # Writing a full batch, even past the last set bit, is faster than a branch per bit.
        while True:
            for offset in range(_WRITE_BATCH_SIZE):
                index.candidates[write_index + offset] = 64 * word + find_lowest_bit(candidate_bits)
                candidate_bits &= candidate_bits - 1
            write_index += _WRITE_BATCH_SIZE
            if not candidate_bits:
                break
    return candidate_count

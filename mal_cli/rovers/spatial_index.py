"""Deciding whether a spatial index is worthwhile, and allocating one."""

import math

import numpy as np

from mal_kernels.rovers.spatial_index import BIN_COUNT, CANDIDATE_PADDING, SpatialIndex
from mal_kernels.runtime.lanes import Array

from ..learning.allocation import Allocator
from .task import RoverTask

_MIN_POINT_COUNT = 96
_MAX_COVERED_FRACTION = 0.1  # of the world's area, by the bounding box of a typical query


def is_index_worthwhile(settings: RoverTask, point_count: int, radii_squared: Array) -> bool:
    """Return whether an index of `point_count` points would save time.

    It does if there are many, and queries with `radii_squared` cover little of the world of
    `settings`.
    """
    if point_count < _MIN_POINT_COUNT:
        return False
    width = 2 * float(np.sqrt(radii_squared, dtype=float).mean())
    return math.prod(min(width / side, 1) for side in settings.extent) < _MAX_COVERED_FRACTION


def allocate_index(settings: RoverTask, point_count: int, allocator: Allocator) -> SpatialIndex:
    """Return an empty index from `allocator`, for `point_count` points in `settings`' world."""
    bit_sets = allocator.allocate_array("int64", 2, 2, BIN_COUNT, -(-point_count // 64))
    results = allocator.allocate_array("uint16", point_count + CANDIDATE_PADDING)
    return SpatialIndex(BIN_COUNT / max(settings.extent), bit_sets, results)

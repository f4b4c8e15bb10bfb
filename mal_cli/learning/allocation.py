"""Allocating a run's arrays, so that their total size can also be computed without them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mal_kernels.runtime.lanes import Array, allocate_vectors
from mal_kernels.runtime.vector import LANES


class Allocator:
    """The source of every array whose size grows with the settings."""

    def allocate_lanes(self, *shape: int) -> Array:
        """Return aligned float32 zeros, [*shape, lane]."""
        return allocate_vectors(*shape)

    def allocate_array(self, dtype: str, *shape: int) -> Array:
        """Return zeros of `dtype` and `shape`."""
        return np.zeros(shape, dtype)

    def fill_array(self, array: Array, get_values: Callable[[], Any]) -> Array:
        """Broadcast `get_values()` into `array`, which this allocator made, and return `array`."""
        array[...] = get_values()
        return array


class CountingAllocator(Allocator):
    """Adds up `byte_count`, and returns read-only arrays that occupy no memory."""

    def __init__(self) -> None:
        self.byte_count = 0

    def allocate_lanes(self, *shape: int) -> Array:
        return self.allocate_array("float32", *shape, LANES)

    def allocate_array(self, dtype: str, *shape: int) -> Array:
        self.byte_count += math.prod(shape) * np.dtype(dtype).itemsize
        return np.ndarray(shape, dtype, bytes(8), strides=[0] * len(shape))

    def fill_array(self, array: Array, get_values: Callable[[], Any]) -> Array:
        return array


DEFAULT_ALLOCATOR = Allocator()


class BlockArrays:
    """Named arrays whose first axis is the block, so that threads can share them block by block."""

    def __init__(self, allocator: Allocator, block_count: int) -> None:
        self.allocator, self._total_block_count = allocator, block_count
        self._blocks = slice(0, block_count)
        self._arrays: dict[str, Array] = {}

    def get_array(self, name: str, *shape: int) -> Array:
        """Return the array `name`, [block, *shape, lane], which is allocated on first use."""
        if name not in self._arrays:
            self._arrays[name] = self.allocator.allocate_lanes(self._total_block_count, *shape)
        return self._arrays[name][self._blocks]

    def select_blocks(self, blocks: slice) -> "BlockArrays":
        """Return an instance that gives only `blocks` of the same arrays."""
        selection = BlockArrays(self.allocator, self._total_block_count)
        selection._blocks, selection._arrays = blocks, self._arrays
        return selection

"""A run's state in one contiguous buffer, so that a single copy resets or saves it."""

from collections.abc import Container

import numpy as np

from mal_kernels.runtime.lanes import Array, allocate_vectors
from mal_kernels.runtime.vector import VECTOR_BYTES

from ..engine import RunState


class StateBuffer:
    """A copy of `initial_state` whose arrays are vector-aligned views of one buffer.

    Attributes:
        state: The views, by name.
        result_buffer: The prefix of the buffer that holds the arrays in `result_names`.
    """

    def __init__(self, initial_state: RunState, result_names: Container[str]) -> None:
        self._result_names = [name for name in initial_state if name in result_names]
        names = self._result_names + [name for name in initial_state if name not in result_names]
        vector_counts = [-(-initial_state[name].nbytes // VECTOR_BYTES) for name in names]
        vector_offsets = np.cumsum([0, *vector_counts])
        self._buffer = allocate_vectors(vector_offsets[-1], dtype=np.float64)
        self._byte_offsets = dict(
            zip(names, (vector_offsets * VECTOR_BYTES).tolist(), strict=False)
        )
        self.result_buffer = self._buffer[: vector_offsets[len(self._result_names)]]
        self.state: RunState = {}
        for name, array in initial_state.items():
            offset = self._byte_offsets[name]
            self.state[name] = np.ndarray(array.shape, array.dtype, self._buffer, offset)
            self.state[name][...] = array
        self._initial_buffer = self._buffer.copy()

    def reset(self) -> None:
        """Restore the initial state."""
        self._buffer[...] = self._initial_buffer

    def view_results(self, result_buffers: Array) -> RunState:
        """Return views, [run, ...] by name, of `result_buffers`: stacked `result_buffer` copies."""
        results = {}
        for name in self._result_names:
            array = self.state[name]
            shape = len(result_buffers), *array.shape
            strides = result_buffers.strides[0], *array.strides
            offset = self._byte_offsets[name]
            results[name] = np.ndarray(shape, array.dtype, result_buffers, offset, strides)
        return results

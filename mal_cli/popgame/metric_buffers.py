"""The buffers to which the kernels write a run's metrics."""

from operator import itemgetter

import numpy as np

from mal_kernels.popgame.metrics import (
    BUFFER_SLOT_COUNT,
    FIELDS_PER_CHOICE,
    METRIC_ROW_COUNT,
    RunMetrics,
    StepBuffer,
)
from mal_kernels.runtime.lanes import Array, allocate_vectors
from mal_kernels.runtime.simd_bitwise import FLOAT64_LANES

from ..engine import RunState
from .layout import COUNT_EXTREMA_NAMES, RESULT_NAMES
from .settings import GameSettings

# Variables that are sampled at the first step of each interval.
_SAMPLED_NAMES = ("greedy_count", "played_count", "capacity", "equilibrium", "reward")
_get_interval_arrays = itemgetter(*_SAMPLED_NAMES, *COUNT_EXTREMA_NAMES)
_get_interval_means = itemgetter(*(f"interval_{name}" for name in RESULT_NAMES))
_get_accumulators = itemgetter("sums", "interval_sums", "best_counts")


def _allocate_aligned_matrix(row_count: int, column_count: int) -> Array:
    vectors = allocate_vectors(row_count, column_count // FLOAT64_LANES, dtype=np.float64)
    return vectors.reshape(row_count, column_count)


def create_step_log(choice_count: int) -> StepBuffer:
    """Allocate the buffer of steps that await measurement, for `choice_count` choices."""
    # Greedy and played counts, padded.
    lane_count = -(-2 * choice_count // FLOAT64_LANES) * FLOAT64_LANES
    return StepBuffer(
        choice_data=_allocate_aligned_matrix(FIELDS_PER_CHOICE * choice_count, BUFFER_SLOT_COUNT),
        counts=_allocate_aligned_matrix(BUFFER_SLOT_COUNT, lane_count),
        count_extremes=_allocate_aligned_matrix(2, lane_count),
        step_metrics=_allocate_aligned_matrix(METRIC_ROW_COUNT, BUFFER_SLOT_COUNT),
        cached_capacities=np.zeros(choice_count),
        cached_optimal_g=np.zeros(1),
        scratch=np.zeros((2, choice_count)),
    )


def bind_metric_arrays(settings: GameSettings, state: RunState) -> RunMetrics:
    """Return the kernel argument that holds the metric arrays of `state`, sized by `settings`."""
    sizes = settings.agents, settings.burn_in, settings.record_every, settings.steps
    arrays = *_get_interval_arrays(state), _get_interval_means(state), *_get_accumulators(state)
    return RunMetrics._make((*sizes, *arrays))

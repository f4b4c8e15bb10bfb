"""The game's metrics. Steps are buffered in blocks, and SIMD loops process a block at a time."""

from math import inf, nan
from typing import NamedTuple

from numpy import uint64

from ..runtime.compiler import inline
from ..runtime.lanes import Array, view_as_vectors
from ..runtime.memory_intrinsics import assume_column_count
from ..runtime.simd_bitwise import FLOAT64_LANES, splat_float64
from ..runtime.vector import find_lowest_bit, maximum, minimum, to_bitmask, where
from .enums import Payoff
from .optimum import compute_linear_marginals, compute_optimal_g

STEPS_PER_BLOCK = 128
# The padding maps the buffer's rows to different cache sets.
BUFFER_SLOT_COUNT = STEPS_PER_BLOCK + FLOAT64_LANES

# Rows of `StepBuffer.step_metrics`: the metrics, then intermediate results.
METRIC_COUNT = 5
GREEDY_ERROR, PLAYED_ERROR, EXPLORATION_ERROR, MEAN_PAYOFF, EFFICIENCY = range(METRIC_COUNT)
_AGENTS_PER_CAPACITY, _G, _OPTIMAL_G = range(METRIC_COUNT, METRIC_COUNT + 3)
METRIC_ROW_COUNT = _OPTIMAL_G + 1

# Each choice's rows of `StepBuffer.choice_data`.
FIELDS_PER_CHOICE = 4
GREEDY_COUNT, PLAYED_COUNT, CAPACITY, PAYOFF = range(FIELDS_PER_CHOICE)

# Rows of `StepBuffer.count_extremes`.
_MIN_ROW, _MAX_ROW = 0, 1


class StepBuffer(NamedTuple):
    """The steps whose metrics have not been computed yet, one per slot, and scratch arrays.

    Attributes:
        choice_data: [FIELDS_PER_CHOICE · choice + field, slot], where the field is GREEDY_COUNT,
            PLAYED_COUNT, CAPACITY or PAYOFF.
        counts: [slot, column]. The greedy counts of all choices, then the played counts, padded
            to a multiple of the SIMD width.
        count_extremes: [(min, max), column]. The extremes of `counts` over a range of slots.
        step_metrics: [METRIC_ROW_COUNT, slot]. The metrics and their intermediate results.
        cached_capacities: [choice]. The capacities for which the optimal G was last computed.
        cached_optimal_g: [1]. The result of that computation.
        scratch: [2, choice]. For `compute_optimal_g`.
    """

    choice_data: Array
    counts: Array
    count_extremes: Array
    step_metrics: Array
    cached_capacities: Array
    cached_optimal_g: Array
    scratch: Array


class RunMetrics(NamedTuple):
    """A run's metrics: a row per interval of `record_every` steps, and sums over the run."""

    agent_count: int
    burn_in: int  # steps
    record_every: int  # steps
    step_count: int

    # Values at the first step of each interval.
    greedy_counts: Array  # [interval, choice]
    played_counts: Array  # [interval, choice]
    capacities: Array  # [interval, choice]
    equilibrium_counts: Array  # [interval, choice]
    mean_payoff: Array  # [interval], over the agents

    # Statistics over the steps of each interval.
    min_greedy_counts: Array  # [interval, choice]
    max_greedy_counts: Array  # [interval, choice]
    min_played_counts: Array  # [interval, choice]
    max_played_counts: Array  # [interval, choice]
    interval_means: tuple[Array, ...]  # [metric][interval]

    run_sums: Array  # [metric], over the steps after the burn-in
    interval_sums: Array  # [metric], over the current interval
    optimal_counts: Array  # [choice]: the warm start of `compute_optimal_g`


@inline
def _get_choice_field(buffer: StepBuffer, field: int, choice: int, slot: int) -> float:
    return buffer.choice_data[uint64(FIELDS_PER_CHOICE * choice + field), uint64(slot)]


@inline
def _compute_errors(
    payoff_kind: int, agent_count: int, buffer: StepBuffer, step_count: int
) -> None:
    """Fill the errors, the mean payoff and G of the first `step_count` slots of `buffer`."""
    choice_data, step_metrics = view_as_vectors(buffer.choice_data), view_as_vectors(
        buffer.step_metrics
    )
    max_payoff_weight = 1.0 if payoff_kind == Payoff.BAR else inf
    for vector_index in range((step_count + FLOAT64_LANES - 1) // FLOAT64_LANES):
        greedy_error = played_error = exploration_error = splat_float64(0.0)
        total_capacity = total_payoff = g = splat_float64(0.0)
        for choice in range(len(buffer.cached_capacities)):
            total_capacity += choice_data[FIELDS_PER_CHOICE * choice + CAPACITY, vector_index]
        agents_per_capacity = float(agent_count) / total_capacity  # at the equilibrium
        for row in range(0, FIELDS_PER_CHOICE * len(buffer.cached_capacities), FIELDS_PER_CHOICE):
            greedy = choice_data[row + GREEDY_COUNT, vector_index]
            played = choice_data[row + PLAYED_COUNT, vector_index]
            equilibrium = agents_per_capacity * choice_data[row + CAPACITY, vector_index]
            payoff = choice_data[row + PAYOFF, vector_index]
            greedy_error += (greedy - equilibrium) * (greedy - equilibrium)
            played_error += (played - equilibrium) * (played - equilibrium)
            exploration_error += (played - greedy) * (played - greedy)
            total_payoff += played * payoff
            g += minimum(played, max_payoff_weight) * payoff
        step_metrics[GREEDY_ERROR, vector_index] = greedy_error
        step_metrics[PLAYED_ERROR, vector_index] = played_error
        mean_payoff = total_payoff * (1 / agent_count)
        step_metrics[EXPLORATION_ERROR, vector_index] = exploration_error
        step_metrics[MEAN_PAYOFF, vector_index] = mean_payoff
        step_metrics[_AGENTS_PER_CAPACITY, vector_index] = agents_per_capacity
        step_metrics[_G, vector_index] = g


@inline
def _fill_while_optimal(offset: float, counts: Array, buffer: StepBuffer, step_count: int) -> int:
    """Store the G of the allocation `counts` as the optimal G of each slot while it is optimal.

    This is a fast path for the linear payoff. Return the first slot at which moving an agent
    increases G, or `step_count` if there is none.
    """
    choice_data, step_metrics = view_as_vectors(buffer.choice_data), view_as_vectors(
        buffer.step_metrics
    )
    for vector_index in range((step_count + FLOAT64_LANES - 1) // FLOAT64_LANES):
        g, max_gain, min_loss = splat_float64(0.0), splat_float64(-inf), splat_float64(inf)
        for choice in range(len(counts)):
            player_count = counts[choice]
            capacity = choice_data[FIELDS_PER_CHOICE * choice + CAPACITY, vector_index]
            utility, gain, loss = compute_linear_marginals(offset, player_count, capacity)
            g = g + utility
            max_gain = maximum(gain, max_gain)
            min_loss = minimum(loss, min_loss) if player_count else min_loss
        suboptimal_mask = to_bitmask(max_gain > min_loss)
        step_metrics[_OPTIMAL_G, vector_index] = g
        if suboptimal_mask:
            return min(FLOAT64_LANES * vector_index + find_lowest_bit(suboptimal_mask), step_count)
    return step_count


@inline
def _compute_efficiency(
    payoff_kind: int, offset: float, metrics: RunMetrics, buffer: StepBuffer, step_count: int
) -> None:
    """Fill the efficiency G / optimal G of `step_count` slots; NaN where the optimal G is ≤ 0."""
    step_metrics, counts = view_as_vectors(buffer.step_metrics), metrics.optimal_counts
    is_linear = payoff_kind == Payoff.LINEAR
    first_unsolved = _fill_while_optimal(offset, counts, buffer, step_count) if is_linear else 0
    for slot in range(first_unsolved, step_count):
        has_changed = False
        for choice in range(len(counts)):
            capacity = _get_choice_field(buffer, CAPACITY, choice, slot)
            has_changed |= buffer.cached_capacities[choice] != capacity
            buffer.cached_capacities[choice] = capacity
        if has_changed:
            buffer.cached_optimal_g[0] = compute_optimal_g(
                payoff_kind,
                offset,
                metrics.agent_count,
                buffer.cached_capacities,
                counts,
                buffer.scratch,
            )
        buffer.step_metrics[_OPTIMAL_G, slot] = buffer.cached_optimal_g[0]
    for vector_index in range((step_count + FLOAT64_LANES - 1) // FLOAT64_LANES):
        optimal_g, g = step_metrics[_OPTIMAL_G, vector_index], step_metrics[_G, vector_index]
        step_metrics[EFFICIENCY, vector_index] = where(optimal_g > 0.0, g / optimal_g, nan)


@inline
def _accumulate_metrics(
    metrics: RunMetrics, step_metrics: Array, start: int, stop: int, is_after_burn_in: bool
) -> None:
    """Add slots [`start`, `stop`) to the interval sums and, after the burn-in, to the run sums.

    The steps are added sequentially, so that block boundaries do not affect rounding. Each sum is
    a scalar variable, suffixed with its metric's index, so that it stays in a register.
    """
    interval_sums, run_sums = metrics.interval_sums, metrics.run_sums
    rows = assume_column_count(step_metrics, BUFFER_SLOT_COUNT)
    interval0, interval1, interval2 = interval_sums[0], interval_sums[1], interval_sums[2]
    interval3, interval4 = interval_sums[3], interval_sums[4]
    run0, run1, run2, run3, run4 = run_sums[0], run_sums[1], run_sums[2], run_sums[3], run_sums[4]
    for slot in range(uint64(start), uint64(stop)):
        value0, value1, value2 = rows[0, slot], rows[1, slot], rows[2, slot]
        value3, value4 = rows[3, slot], rows[4, slot]
        interval0 += value0
        interval1 += value1
        interval2 += value2
        interval3 += value3
        interval4 += value4
        run0 += value0
        run1 += value1
        run2 += value2
        run3 += value3
        run4 += value4
    interval_sums[0], interval_sums[1], interval_sums[2] = interval0, interval1, interval2
    interval_sums[3], interval_sums[4] = interval3, interval4
    if is_after_burn_in:
        run_sums[0], run_sums[1], run_sums[2] = run0, run1, run2
        run_sums[3], run_sums[4] = run3, run4


@inline
def _merge_extremes(
    minima: Array, maxima: Array, interval: uint64, choice: int, buffer: StepBuffer, column: int
) -> None:
    """Merge a `column` of `buffer.count_extremes` into `minima` and `maxima`."""
    extremes, index = buffer.count_extremes, uint64(column)
    minima[interval, choice] = min(minima[interval, choice], int(extremes[_MIN_ROW, index]))
    maxima[interval, choice] = max(maxima[interval, choice], int(extremes[_MAX_ROW, index]))


@inline
def _update_extremes(
    metrics: RunMetrics, interval: uint64, buffer: StepBuffer, start: int, stop: int
) -> None:
    """Update the minimum and maximum counts of `interval` with slots [`start`, `stop`)."""
    counts, extremes = view_as_vectors(buffer.counts), view_as_vectors(buffer.count_extremes)
    choice_count = len(buffer.cached_capacities)
    for vector_index in range(buffer.counts.shape[1] // FLOAT64_LANES):
        low = high = counts[start][vector_index]
        for slot in range(start + 1, stop):
            low = minimum(low, counts[slot][vector_index])
            high = maximum(high, counts[slot][vector_index])
        extremes[_MIN_ROW][vector_index], extremes[_MAX_ROW][vector_index] = low, high
    for choice in range(choice_count):
        minima, maxima = metrics.min_greedy_counts, metrics.max_greedy_counts
        _merge_extremes(minima, maxima, interval, choice, buffer, choice)
        minima, maxima = metrics.min_played_counts, metrics.max_played_counts
        _merge_extremes(minima, maxima, interval, choice, buffer, choice_count + choice)


@inline
def _start_interval(metrics: RunMetrics, interval: uint64, buffer: StepBuffer, slot: int) -> None:
    """Initialise the row of `interval` from its first step, which is in `slot`."""
    for choice in range(len(buffer.cached_capacities)):
        greedy_count = _get_choice_field(buffer, GREEDY_COUNT, choice, slot)
        played_count = _get_choice_field(buffer, PLAYED_COUNT, choice, slot)
        metrics.greedy_counts[interval, choice] = greedy_count
        metrics.played_counts[interval, choice] = played_count
        metrics.min_greedy_counts[interval, choice] = greedy_count
        metrics.max_greedy_counts[interval, choice] = greedy_count
        metrics.min_played_counts[interval, choice] = played_count
        metrics.max_played_counts[interval, choice] = played_count
        capacity = _get_choice_field(buffer, CAPACITY, choice, slot)
        metrics.capacities[interval, choice] = capacity
        agents_per_capacity = buffer.step_metrics[_AGENTS_PER_CAPACITY, uint64(slot)]
        metrics.equilibrium_counts[interval, choice] = agents_per_capacity * capacity
    metrics.mean_payoff[interval] = buffer.step_metrics[MEAN_PAYOFF, uint64(slot)]


@inline
def update_metrics(
    payoff_kind: int,
    offset: float,
    metrics: RunMetrics,
    buffer: StepBuffer,
    first_step: int,
    step_count: int,
) -> None:
    """Compute the metrics of the buffered steps and add them to the run's.

    Args:
        payoff_kind: A `Payoff` value.
        offset: The offset of the linear payoff.
        metrics: The run's metrics, updated in place.
        buffer: The buffered steps.
        first_step: The step in slot 0 of `buffer`.
        step_count: The number of buffered steps.
    """
    _compute_errors(payoff_kind, metrics.agent_count, buffer, step_count)
    _compute_efficiency(payoff_kind, offset, metrics, buffer, step_count)
    # Split the slots into ranges [start, stop) at interval boundaries and at the end of the
    # burn-in. All bounds are relative to `first_step`.
    start, interval = 0, first_step // metrics.record_every
    while start < step_count:
        interval_start = interval * metrics.record_every - first_step
        interval_stop = min(interval_start + metrics.record_every, metrics.step_count - first_step)
        is_after_burn_in = first_step + start >= metrics.burn_in
        phase_stop = step_count if is_after_burn_in else metrics.burn_in - first_step
        stop = min(interval_stop, step_count, phase_stop)
        if start == interval_start:
            _start_interval(metrics, uint64(interval), buffer, start)
        _update_extremes(metrics, uint64(interval), buffer, start, stop)
        _accumulate_metrics(metrics, buffer.step_metrics, start, stop, is_after_burn_in)
        is_interval_complete = stop == interval_stop
        for metric in range(METRIC_COUNT if is_interval_complete else 0):
            mean = metrics.interval_sums[metric] / (interval_stop - interval_start)
            metrics.interval_means[metric][uint64(interval)] = mean
            metrics.interval_sums[metric] = 0.0
        start, interval = stop, interval + is_interval_complete

"""The data layout of the `trial` learner, and the selection of agents for scalar processing.

An agent is *due* while its timer is negative: it is about to start a trial, or is in one. Without
noise, a trial that is undecided after one step is moved to a dense *batch*, where one SIMD loop
advances it until its last step. The agent's timer is infinite meanwhile.
"""

from math import inf
from typing import NamedTuple

from numpy import uint64

from ...runtime.compiler import inline, kernel
from ...runtime.lanes import Array, lanes
from ...runtime.memory_intrinsics import assume_column_count
from ...runtime.simd_bitwise import FLOAT64_LANES
from ...runtime.vector import count_bits, find_highest_bit, find_lowest_bit, to_bitmask
from .simd_agents import SimdGroup, gather_by_choice

# The number of fields in a block of `TrialAgents.statistics` or `TrialAgents.batched_trials`.
BLOCK_FIELD_COUNT = 7

# Fields of `TrialAgents.statistics`, which are updated in every step.
FAST_MEAN = 0  # moving average of the incumbent choice's reward
SLOW_MEAN = 1  # the same with a lower rate
SECOND_MOMENT = 2  # of the prediction error, reward − FAST_MEAN
FOURTH_MOMENT = 3  # of the prediction error
EPSILON = 4  # the agent's trial rate ε, divided by the decay factor that all agents share
TIMER = 5  # counts down to the next trial
MONITORED_CHOICE = 6  # the incumbent choice, or INACTIVE in a trial and in padding lanes

# Fields of `TrialAgents.trials`.
INCUMBENT = 0  # the choice that the agent plays between trials
PREVIOUS_INCUMBENT = 1  # UNSET until a trial succeeds
CANDIDATE = 2  # the choice that it plays in the current trial
GAIN = 3  # the sum of reward − THRESHOLD over the trial
DURATION = 4  # of the trial, in steps
THRESHOLD = 5  # the mean reward that the candidate must exceed
# A bonus per choice starts at this index. It is UNSET until a trial starts from that choice.
BONUS_OFFSET = 6

# `TrialAgents.batched_trials` has the fields CANDIDATE to THRESHOLD, and reuses the other indices.
AGENT = INCUMBENT
PREVIOUS_GAIN = PREVIOUS_INCUMBENT  # GAIN before the last step
REQUIRED_GAIN = BONUS_OFFSET  # the trial succeeds above it

INACTIVE = -1.0
UNSET = -1.0

# `append_due_agents` writes this many entries between two checks for remaining agents.
DUE_UNROLL_FACTOR = 4
_BLOCKS_PER_MASK = 64 // FLOAT64_LANES  # with one bit per lane


class TrialAgents(NamedTuple):
    """A group of agents. After `flush_trial_batch`, the first two arrays are its complete state.

    Attributes:
        statistics: [block, field, lane]. The running statistics and the timers.
        trials: [agent, BONUS_OFFSET + choice count]. The state of each agent's trial.
        due_agents: [agent count + DUE_UNROLL_FACTOR]. The agents that are due in this step, in
            ascending order.
        batched_trials: [block, field, lane]. One lane per batched trial, in arbitrary order.
        batched_count: [1]. The number of batched trials.
    """

    statistics: Array
    trials: Array
    due_agents: Array
    batched_trials: Array
    batched_count: Array


@inline
def specialise_field_count(agents: TrialAgents) -> TrialAgents:
    """Return `agents` with the number of fields per block as a compile-time constant."""
    return TrialAgents(
        assume_column_count(agents.statistics, BLOCK_FIELD_COUNT),
        agents.trials,
        agents.due_agents,
        assume_column_count(agents.batched_trials, BLOCK_FIELD_COUNT),
        agents.batched_count,
    )


@inline
def append_due_agents(agents: TrialAgents, start: int, stop: int, due_count: int) -> int:
    """Append the due agents of blocks [`start`, `stop`) to `agents.due_agents`.

    `due_count` is the length of that list. Return its new length.
    """
    statistics = lanes(agents.statistics)
    for first_block in range(start, stop, _BLOCKS_PER_MASK):
        due_mask = 0
        for block in range(first_block, min(first_block + _BLOCKS_PER_MASK, stop)):
            due_mask |= to_bitmask(statistics[block, TIMER] < 0.0) << FLOAT64_LANES * (
                block - first_block
            )
        index = due_count
        due_count += count_bits(due_mask)
        # Once the mask is empty, this writes unused entries beyond `due_count`.
        while True:
            for _ in range(DUE_UNROLL_FACTOR):
                agents.due_agents[uint64(index)] = FLOAT64_LANES * first_block + find_lowest_bit(
                    due_mask
                )
                due_mask &= due_mask - 1
                index += 1
            if not due_mask:
                break
    return due_count


@inline
def add_to_batch(agents: TrialAgents, agent: int, required_gain: float) -> None:
    """Move the trial of `agent`, which succeeds above `required_gain`, to the batch of `agents`."""
    index, trial = agents.batched_count[0], agents.trials[agent]
    fields, lane = lanes(agents.batched_trials)[index // FLOAT64_LANES], index % FLOAT64_LANES
    for field in CANDIDATE, GAIN, DURATION, THRESHOLD:
        fields[field, lane] = trial[field]
    fields[AGENT, lane] = agent
    fields[REQUIRED_GAIN, lane] = required_gain
    agents.batched_count[0] = index + 1
    lanes(agents.statistics)[agent // FLOAT64_LANES, TIMER, agent % FLOAT64_LANES] = inf


@inline
def _remove_from_batch(agents: TrialAgents, index: int, undo_last_step: bool) -> None:
    """Write batched trial `index` back to `agents.trials`, and make its agent due.

    The last trial of the batch moves to `index`.
    """
    batch, last_index = lanes(agents.batched_trials), agents.batched_count[0] - 1
    fields, lane = batch[index // FLOAT64_LANES], index % FLOAT64_LANES
    agent = int(fields[AGENT, lane])
    trial = agents.trials[uint64(agent)]
    gain = fields[PREVIOUS_GAIN if undo_last_step else GAIN, lane]
    duration = fields[DURATION, lane] - undo_last_step
    trial[GAIN], trial[DURATION] = gain, duration
    lanes(agents.statistics)[agent // FLOAT64_LANES, TIMER, agent % FLOAT64_LANES] = -1.0
    for field in range(BLOCK_FIELD_COUNT):
        fields[field, lane] = batch[last_index // FLOAT64_LANES, field, last_index % FLOAT64_LANES]
    agents.batched_count[0] = last_index


@inline
def advance_batched_trials(group: SimdGroup, rewards: Array, agents: TrialAgents) -> None:
    """Add one step's noiseless per-choice `rewards` to the batched trials of `agents` in `group`.

    A trial that this step decides is removed from the batch without the update, and its agent
    becomes due, so that the scalar code concludes it.
    """
    batched_count = agents.batched_count[0]
    for block in range((batched_count - 1) // FLOAT64_LANES, -1, -1):
        fields = lanes(agents.batched_trials)[block]
        fields[PREVIOUS_GAIN], fields[DURATION] = fields[GAIN], fields[DURATION] + 1.0
        fields[GAIN] = gain = fields[GAIN] + (
            gather_by_choice(group, rewards, fields[CANDIDATE]) - fields[THRESHOLD]
        )
        decided_mask = to_bitmask(gain <= 0.0) | to_bitmask(gain > fields[REQUIRED_GAIN])
        decided_mask &= (1 << min(batched_count - FLOAT64_LANES * block, FLOAT64_LANES)) - 1
        while decided_mask:
            lane = find_highest_bit(decided_mask)
            _remove_from_batch(agents, FLOAT64_LANES * block + lane, True)
            decided_mask ^= 1 << lane


@kernel
def flush_trial_batch(agents: TrialAgents) -> None:
    """Write all batched trials back to `agents.trials`, and empty the batch."""
    while agents.batched_count[0]:
        _remove_from_batch(agents, agents.batched_count[0] - 1, False)

"""Agents in buckets by greedy choice, for the ε-greedy learner.

A bucket's Q-values are contiguous, so one SIMD loop updates all agents that exploit its choice.
Agent, choice and slot indices are stored unsigned, so that indexing needs no check for negative
values.
"""

from math import inf
from typing import Any, NamedTuple

from numpy import uint64

from ...runtime.compiler import inline, kernel
from ...runtime.lanes import Array, view_as_vectors
from ...runtime.memory_intrinsics import PREFETCH_DISTANCE, prefetch_element
from ...runtime.sampling import RandomStream, sample_integer
from ...runtime.stages import stage
from ...runtime.vector import find_highest_bit, to_bitmask

BUCKET, SLOT = 0, 1  # columns of `GreedyBuckets.locations`
SLOTS_PER_VECTOR = 8
# With this many agents or more, their arrays exceed the L1 and L2 caches.
PREFETCH_MIN_AGENT_COUNT = 20_000

_VECTORS_PER_CHUNK = 16  # updated between two checks for agents to flag


class GreedyBuckets(NamedTuple):
    """The first `sizes[c]` slots of bucket c hold the agents whose greedy choice is c.

    Attributes:
        choice_count: Stored rather than read from a shape, so that a kernel can make it constant.
        is_large: Whether loops that access agents in random order prefetch.
        values: [agent, choice]. The Q-values. That of the greedy choice is stale: its current
            value is in `greedy_values`.
        locations: [agent, (BUCKET, SLOT)]. The bucket is the agent's greedy choice.
        sizes: [bucket]. The number of agents in each bucket.
        agent_indices: [bucket, slot]. The agent in each slot.
        greedy_values: [bucket, slot]. The agent's Q-value of its greedy choice.
        runner_up_values: [bucket, slot]. Its highest other Q-value. The `SLOTS_PER_VECTOR` slots
            after a bucket's last agent hold −∞, so that they are never flagged.
        noise: [slot]. Scratch space for the reward noise of one bucket.
        flagged_agents: [2 · agent count]. The agents whose greedy choice may have changed.
    """

    choice_count: int
    is_large: bool
    values: Array
    locations: Array
    sizes: Array
    agent_indices: Array
    greedy_values: Array
    runner_up_values: Array
    noise: Array
    flagged_agents: Array


@inline
def find_runner_up_value(buckets: GreedyBuckets, agent: int, greedy_choice: int) -> float:
    """Return the highest Q-value in `buckets` of `agent`, excluding that of `greedy_choice`."""
    runner_up_value = -inf
    for index in range(buckets.choice_count - 1):
        value = buckets.values[agent, uint64(index + (index >= greedy_choice))]
        runner_up_value = value if value > runner_up_value else runner_up_value
    return runner_up_value


@inline
def prefetch_agents(buckets: GreedyBuckets, far_agent: int, near_agent: int) -> None:
    """Prefetch the location and Q-values of `far_agent`, and the slot of `near_agent`.

    A slot's address depends on the agent's location, so a loop over `buckets` passes each agent
    first as `far_agent` and some iterations later as `near_agent`.
    """
    prefetch_element(buckets.locations, far_agent, BUCKET)
    prefetch_element(buckets.values, far_agent, 0)
    prefetch_element(buckets.values, far_agent, buckets.choice_count - 1)
    bucket, slot = buckets.locations[near_agent, BUCKET], buckets.locations[near_agent, SLOT]
    prefetch_element(buckets.greedy_values, bucket, slot)
    prefetch_element(buckets.runner_up_values, bucket, slot)


@inline
def _insert_agent(
    buckets: GreedyBuckets,
    agent: int,
    bucket: Any,
    slot: Any,
    greedy_value: float,
    runner_up_value: float,
) -> None:
    buckets.locations[agent, BUCKET] = bucket
    buckets.locations[agent, SLOT] = slot
    buckets.agent_indices[bucket, slot] = agent
    buckets.greedy_values[bucket, slot] = greedy_value
    buckets.runner_up_values[bucket, slot] = runner_up_value


@inline
def _flag_agents(
    buckets: GreedyBuckets, bucket: int, start: int, stop: int, flagged_count: int
) -> int:
    """Flag the agents of `bucket` whose greedy value is no longer the strict maximum.

    `start` and `stop` are indices of SIMD vectors. Return the new `flagged_count`.
    """
    greedy_values = view_as_vectors(buckets.greedy_values)[bucket]
    runner_up_values = view_as_vectors(buckets.runner_up_values)[bucket]
    for vector_index in range(start, stop):
        flag_mask = to_bitmask(greedy_values[vector_index] <= runner_up_values[vector_index])
        while flag_mask:
            lane = find_highest_bit(flag_mask)
            slot = uint64(vector_index * SLOTS_PER_VECTOR + lane)
            buckets.flagged_agents[uint64(flagged_count)] = buckets.agent_indices[bucket, slot]
            flagged_count += 1
            flag_mask ^= 1 << lane
    return flagged_count


@inline
def update_bucket_values(
    buckets: GreedyBuckets,
    bucket: int,
    alpha: float,
    reward: float,
    is_noisy: bool,
    flagged_count: int,
) -> int:
    """Apply Q ← Q + α(r − Q) to the greedy value of every agent in a bucket.

    Args:
        buckets: The agents.
        bucket: The index of the bucket to update.
        alpha: The step size α.
        reward: r, before noise.
        is_noisy: Whether to add `buckets.noise` to the reward.
        flagged_count: The number of agents in `buckets.flagged_agents`.

    Returns:
        The new `flagged_count`, after appending the agents whose greedy choice may have changed.
    """
    greedy_values = view_as_vectors(buckets.greedy_values)[bucket]
    runner_up_values = view_as_vectors(buckets.runner_up_values)[bucket]
    noise, start = view_as_vectors(buckets.noise), 0
    vector_count = (buckets.sizes[bucket] + SLOTS_PER_VECTOR - 1) // SLOTS_PER_VECTOR
    while True:
        stop, flag_mask = min(start + _VECTORS_PER_CHUNK, vector_count), 0
        for vector_index in range(start, stop):
            if is_noisy:
                prediction_error = reward + noise[vector_index] - greedy_values[vector_index]
            else:
                prediction_error = reward - greedy_values[vector_index]
            new_values = greedy_values[vector_index] + alpha * prediction_error
            greedy_values[vector_index] = new_values
            flag_mask |= to_bitmask(new_values <= runner_up_values[vector_index])
        if flag_mask:
            flagged_count = _flag_agents(buckets, bucket, start, stop, flagged_count)
        if stop == vector_count:
            return flagged_count
        start = stop


@inline
def update_greedy_choices(
    rng: RandomStream, buckets: GreedyBuckets, agents: Array, agent_count: int
) -> None:
    """Move each of the first `agent_count` `agents` to the bucket of its highest Q-value.

    An agent whose greedy value is still the strict maximum is skipped. Ties are broken with `rng`.
    """
    values = buckets.values
    for index in range(agent_count):
        agent = agents[index]
        if buckets.is_large:
            far_agent = agents[min(index + 2 * PREFETCH_DISTANCE, agent_count - 1)]
            near_agent = agents[min(index + PREFETCH_DISTANCE, agent_count - 1)]
            prefetch_agents(buckets, far_agent, near_agent)
        source, slot = buckets.locations[agent, BUCKET], buckets.locations[agent, SLOT]
        max_value = buckets.runner_up_values[source, slot]
        if buckets.greedy_values[source, slot] > max_value:
            continue

        # Find the last choice with the maximum value, then skip back over a random number of ties.
        values[agent, source] = buckets.greedy_values[source, slot]
        tie_count = greedy_choice = 0
        for choice in range(buckets.choice_count):
            is_maximal = values[agent, choice] == max_value
            tie_count += is_maximal
            greedy_choice = choice if is_maximal else greedy_choice
        for _ in range(sample_integer(rng, tie_count) if tie_count > 1 else 0):
            greedy_choice -= 1
            while values[agent, greedy_choice] != max_value:
                greedy_choice -= 1

        # Remove the agent by moving the source bucket's last agent into its slot.
        buckets.sizes[source] -= 1
        last_slot = uint64(buckets.sizes[source])
        if buckets.is_large:
            upcoming_slot = max(buckets.sizes[source] - PREFETCH_DISTANCE, 0)
            prefetch_element(
                buckets.locations, buckets.agent_indices[source, upcoming_slot], BUCKET
            )
        greedy_value = buckets.greedy_values[source, last_slot]
        runner_up_value = buckets.runner_up_values[source, last_slot]
        last_agent = buckets.agent_indices[source, last_slot]
        _insert_agent(buckets, last_agent, source, slot, greedy_value, runner_up_value)
        buckets.runner_up_values[source, last_slot] = -inf

        # Append it to the target bucket, and extend that bucket's −∞ padding.
        target = uint64(greedy_choice)
        target_size = buckets.sizes[target]
        runner_up_value = find_runner_up_value(buckets, agent, greedy_choice)
        _insert_agent(buckets, agent, target, uint64(target_size), max_value, runner_up_value)
        buckets.runner_up_values[target, uint64(target_size + SLOTS_PER_VECTOR)] = -inf
        buckets.sizes[target] = target_size + 1


@stage
def build_buckets(
    is_resuming: int, _: int, rng: RandomStream, buckets: GreedyBuckets, agent_order: Array
) -> None:
    """Fill the buckets from `buckets.values`, `buckets.sizes` and `agent_order`.

    Args:
        is_resuming: 0 for a new run, whose agents then draw their initial greedy choices.
        rng: The random stream that breaks ties.
        buckets: The buckets to fill.
        agent_order: [agent count]. The agents of all buckets, concatenated.
    """
    offset = 0
    for bucket in range(buckets.choice_count):
        for slot in range(buckets.sizes[bucket]):
            agent = agent_order[offset + slot]
            far_agent = agent_order[
                min(offset + slot + 2 * PREFETCH_DISTANCE, len(agent_order) - 1)
            ]
            prefetch_element(buckets.values, far_agent, bucket)
            prefetch_element(buckets.locations, far_agent, BUCKET)
            runner_up_value = find_runner_up_value(buckets, agent, bucket)
            greedy_value = buckets.values[agent, bucket]
            _insert_agent(buckets, agent, bucket, slot, greedy_value, runner_up_value)
        for slot in range(buckets.sizes[bucket], buckets.sizes[bucket] + SLOTS_PER_VECTOR):
            buckets.runner_up_values[bucket, slot] = -inf
        offset += buckets.sizes[bucket]
    if not is_resuming:
        update_greedy_choices(rng, buckets, agent_order, len(agent_order))


@kernel
def flush_buckets(buckets: GreedyBuckets, agent_order: Array) -> None:
    """Write the buckets back to `buckets.values` and `agent_order`, as `build_buckets` reads them.

    Together with `buckets.sizes`, those two arrays are the complete state of the buckets.
    """
    offset = 0
    for bucket in range(buckets.choice_count):
        for slot in range(buckets.sizes[bucket]):
            agent_order[offset + slot] = buckets.agent_indices[bucket, slot]
            far_slot = min(slot + 2 * PREFETCH_DISTANCE, buckets.sizes[bucket] - 1)
            prefetch_element(buckets.values, buckets.agent_indices[bucket, far_slot], bucket)
            buckets.values[agent_order[offset + slot], bucket] = buckets.greedy_values[bucket, slot]
        offset += buckets.sizes[bucket]

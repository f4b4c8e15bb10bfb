"""Shared routines of the learners that store agents in blocks, with one SIMD lane per agent.

Choices are stored as floats, so that they have the same vector type as the Q-values. The unused
lanes of the last block are padding: they are updated like agents but never counted.
"""

from typing import NamedTuple

from numpy import float64

from ...runtime.compiler import inline
from ...runtime.cpu import HAS_AVX512
from ...runtime.lanes import Array, View, lanes
from ...runtime.memory_intrinsics import align_stack
from ...runtime.sampling import RandomStream
from ...runtime.simd_bitwise import FLOAT64_LANES, gather_from_table, splat_float64
from ...runtime.simd_sampling import fill_normal_vectors, sample_uniform_vector, seed_lane_states
from ...runtime.vector import Vector, count_bits, fma, maximum, to_bitmask, where

LANE_RNG_WORD_COUNT = 4 * FLOAT64_LANES  # four words of state per lane


class SimdGroup(NamedTuple):
    """A group's inputs and outputs. The int and bool fields are compile-time constants.

    Attributes:
        static_choice_count: The number of choices, or 0 if it is known only at run time.
        is_noisy: Whether the rewards have noise.
        noise_std: The standard deviation of the noise.
        agent_count: A float, so that it is not a compile-time constant.
        rng: The group's scalar random stream.
        lane_rng_words: [word, lane]. The state of each lane's random stream, as uint64.
        lane_rngs: The same array, viewed as float64.
        noise: [row, lane]. The noise in this step's rewards, with at least one row per block.
        reward: [choice]. The reward before noise.
        joining_reward: [choice]. The counterfactual reward of one additional player.
        played_counts: [choice]. Output: the agents that play the choice in the next step.
        greedy_counts: [choice]. Output: the agents that would play it without exploration.
    """

    static_choice_count: int
    is_noisy: bool
    noise_std: float
    agent_count: float
    rng: RandomStream
    lane_rng_words: Array
    lane_rngs: Array
    noise: Array
    reward: Array
    joining_reward: Array
    played_counts: Array
    greedy_counts: Array


@inline
def get_choice_count(group: SimdGroup) -> int:
    """Return the number of choices, as a compile-time constant if `group` has one."""
    return group.static_choice_count or len(group.reward)


@inline
def prepare_step(group: SimdGroup, step: int) -> None:
    """Seed the lanes' random streams if `step` is −1, and otherwise draw `group.noise`."""
    align_stack()
    if step < 0:
        seed_lane_states(group.rng, group.lane_rng_words)
    elif group.is_noisy:
        fill_normal_vectors(lanes(group.lane_rngs), group.noise_std, lanes(group.noise))


@inline
def advance_alpha(next_alpha: Array, decay: float, step: int) -> float:
    """Return the step size `next_alpha[0]`, and multiply it in place by `decay` if `step` ≥ 0.

    Tiny values are flushed to 0, because arithmetic on subnormal numbers is slow.
    """
    alpha = next_alpha[0]
    if step >= 0:
        next_alpha[0] = alpha * decay if alpha > 1e-100 else 0.0
    return alpha


@inline
def gather_by_choice(group: SimdGroup, table: Array, choices: Vector) -> Vector:
    """Return `table[choices[lane]]` in each lane. `table` has an element per choice of `group`."""
    if HAS_AVX512 and group.static_choice_count:
        return gather_from_table(table, group.static_choice_count, choices)
    result = splat_float64(table[0])
    for choice in range(1, get_choice_count(group)):
        result = where(choices == choice, table[choice], result)
    return result


@inline
def observe_rewards(group: SimdGroup, rewards: Array, choices: Vector, noise_row: int) -> Vector:
    """Return `rewards[choices[lane]]` in each lane, plus `group.noise[noise_row]` if noisy."""
    reward = gather_by_choice(group, rewards, choices)
    return reward + lanes(group.noise)[noise_row] if group.is_noisy else reward


@inline
def update_values(
    group: SimdGroup, values: View, choices: Vector, reward: Vector, alpha: float
) -> Vector:
    """Apply Q ← Q + α(r − Q) to a block of agents, and return the prediction errors r − Q.

    Args:
        group: The agents' group.
        values: [choice, lane]. The block's Q-values, updated in place.
        choices: The choice to update in each lane. A lane with −1 is not updated.
        reward: r in each lane.
        alpha: The step size α.
    """
    value = values[0]
    for choice in range(1, get_choice_count(group)):
        value = where(choices == choice, values[choice], value)
    prediction_error = reward - value
    value = fma(alpha, prediction_error, value)
    for choice in range(get_choice_count(group)):
        values[choice] = where(choices == choice, value, values[choice])
    return prediction_error


@inline
def _break_ties(
    group: SimdGroup, lane_rngs: View, values: View, max_value: Vector, greedy_choices: Vector
) -> Vector:
    """Return a uniformly random choice among those with `max_value`, in each lane.

    If no lane has a tie, return `greedy_choices` without advancing `lane_rngs`.
    """
    tie_count = splat_float64(0.0)
    for choice in range(get_choice_count(group)):
        tie_count = where(values[choice] == max_value, tie_count + 1.0, tie_count)
    if not to_bitmask(tie_count > 1.0):
        return greedy_choices
    rank = tie_count * sample_uniform_vector(lane_rngs)
    for choice in range(get_choice_count(group)):
        is_maximal = values[choice] == max_value
        candidates = where(is_maximal, float64(choice), greedy_choices)
        greedy_choices = where(rank >= 0.0, candidates, greedy_choices)
        rank = where(is_maximal, rank - 1.0, rank)
    return greedy_choices


@inline
def find_greedy_choices(group: SimdGroup, lane_rngs: View, values: View) -> tuple[Vector, Vector]:
    """Return the argmax and the maximum of a block's [choice, lane] `values` in each lane.

    Ties are broken at random with `lane_rngs`.
    """
    greedy_choices, max_value, tie_mask = splat_float64(0.0), values[0], 0
    for choice in range(1, get_choice_count(group)):
        value = values[choice]
        greedy_choices = where(value > max_value, float64(choice), greedy_choices)
        tie_mask |= to_bitmask(value == max_value)
        max_value = maximum(value, max_value)
    if tie_mask:
        greedy_choices = _break_ties(group, lane_rngs, values, max_value, greedy_choices)
    return greedy_choices, max_value


@inline
def apply_exploration(
    group: SimdGroup, epsilon: Vector, variate: Vector, choices: Vector
) -> Vector:
    """Return a uniformly random choice where `variate` < `epsilon`, and `choices` elsewhere.

    `variate` is uniform on [0, 1). It also selects the random choice, so one draw suffices.
    """
    choice_count = get_choice_count(group)
    for choice in range(choice_count - 1, -1, -1):
        choices = where(variate * choice_count < epsilon * (choice + 1), float64(choice), choices)
    return choices


@inline
def reset_counts(group: SimdGroup, counts: Array) -> None:
    """Set `counts`, which has an element per choice of `group`, to zero."""
    for choice in range(get_choice_count(group)):
        counts[choice] = 0


@inline
def count_choices(group: SimdGroup, counts: Array, block: int, choices: Vector) -> None:
    """Add the `choices` of a `block` of `group` to `counts`, except for the padding lanes.

    Choice 0 is not counted: `finalise_counts` derives its count.
    """
    agent_mask = (1 << min(int(group.agent_count) - FLOAT64_LANES * block, FLOAT64_LANES)) - 1
    for choice in range(1, get_choice_count(group)):
        counts[choice] += count_bits(to_bitmask(choices == choice) & agent_mask)


@inline
def finalise_counts(group: SimdGroup, counts: Array) -> None:
    """Set `counts[0]` to the number of agents in `group` that the other `counts` leave out."""
    remaining_count = int(group.agent_count)
    for choice in range(1, get_choice_count(group)):
        remaining_count -= counts[choice]
    counts[0] = remaining_count

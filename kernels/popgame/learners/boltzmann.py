"""Boltzmann exploration: a choice's probability is proportional to exp(Q / temperature)."""

from numpy import float64

from ...runtime.lanes import Array, lanes
from ...runtime.memory_intrinsics import copy_to_stack, write_back
from ...runtime.simd_bitwise import splat_float64
from ...runtime.simd_math import exp
from ...runtime.simd_sampling import sample_uniform_vector
from ...runtime.stages import stage
from ...runtime.vector import where
from .simd_agents import (
    LANE_RNG_WORD_COUNT,
    SimdGroup,
    advance_alpha,
    count_choices,
    finalise_counts,
    find_greedy_choices,
    get_choice_count,
    observe_rewards,
    prepare_step,
    reset_counts,
    update_values,
)


@stage
def step_boltzmann(
    step: int,
    _: int,
    group: SimdGroup,
    values: Array,
    played_choices: Array,
    cumulative_weights: Array,
    next_alpha: Array,
    alpha_decay: float,
    temperature: float,
) -> None:
    """Learn from the rewards of `step`, and sample the choices of the next step.

    Args:
        step: The step that was played, or −1 to make the initial choices.
        group: The group's rewards, random streams and output counts.
        values: [block, choice, lane]. The Q-values.
        played_choices: [block, lane]. The choices of `step`, overwritten with the next ones.
        cumulative_weights: [choice, lane]. Scratch space for one block's exclusive prefix sums.
        next_alpha: [1]. The step size.
        alpha_decay: The factor that multiplies the step size after each step.
        temperature: The softmax temperature, in units of reward.
    """
    prepare_step(group, step)
    alpha = advance_alpha(next_alpha, alpha_decay, step)
    static_choice_count = group.static_choice_count
    lane_rngs = copy_to_stack(group.lane_rngs, LANE_RNG_WORD_COUNT)
    played_counts = copy_to_stack(group.played_counts, static_choice_count)
    greedy_counts = copy_to_stack(group.greedy_counts, static_choice_count)
    reset_counts(group, played_counts)
    reset_counts(group, greedy_counts)
    rewards = copy_to_stack(group.reward, static_choice_count)
    choice_blocks, prefix_sums = lanes(played_choices), lanes(cumulative_weights)
    inverse_temperature = 1 / temperature

    for block in range(len(choice_blocks) if step >= 0 else 0):
        reward = observe_rewards(group, rewards, choice_blocks[block], block)
        update_values(group, lanes(values)[block], choice_blocks[block], reward, alpha)

    for block in range(len(choice_blocks)):
        block_values = lanes(values)[block]
        greedy_choices, max_value = find_greedy_choices(group, lanes(lane_rngs), block_values)
        total_weight = choices = splat_float64(0.0)
        for choice in range(get_choice_count(group)):
            prefix_sums[choice] = total_weight
            total_weight += exp((block_values[choice] - max_value) * inverse_temperature)
        variate = total_weight * sample_uniform_vector(lanes(lane_rngs))
        for choice in range(1, get_choice_count(group)):
            choices = where(prefix_sums[choice] <= variate, float64(choice), choices)
        choice_blocks[block] = choices
        count_choices(group, played_counts, block, choices)
        count_choices(group, greedy_counts, block, greedy_choices)

    finalise_counts(group, played_counts)
    finalise_counts(group, greedy_counts)
    write_back(greedy_counts, group.greedy_counts, static_choice_count)
    write_back(played_counts, group.played_counts, static_choice_count)
    write_back(lane_rngs, group.lane_rngs, LANE_RNG_WORD_COUNT)

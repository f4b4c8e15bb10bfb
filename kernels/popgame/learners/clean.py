"""CLEAN: agents play greedily, and explore privately through counterfactual rewards."""

from ...runtime.lanes import Array, lanes
from ...runtime.memory_intrinsics import copy_to_stack, write_back
from ...runtime.simd_bitwise import splat_float64
from ...runtime.simd_sampling import sample_uniform_vector_pair
from ...runtime.stages import stage
from ...runtime.vector import to_bitmask, where
from .simd_agents import (
    LANE_RNG_WORD_COUNT,
    SimdGroup,
    advance_alpha,
    apply_exploration,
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
def step_clean(
    step: int,
    _: int,
    group: SimdGroup,
    values: Array,
    played_choices: Array,
    next_alpha: Array,
    alpha_decay: float,
    private_epsilon: float,
    switch_probability: float,
) -> None:
    """Learn from the actual and counterfactual rewards of `step`, and make the next choices.

    Args:
        step: The step that was played, or −1 to make the initial choices.
        group: The group's rewards, random streams and output counts. Its `noise` has two rows
            per block: for the actual and for the counterfactual reward.
        values: [block, choice, lane]. The Q-values.
        played_choices: [block, lane]. The choices of `step`, overwritten with the next ones.
        next_alpha: [1]. The step size.
        alpha_decay: The factor that multiplies the step size after each step.
        private_epsilon: The probability per step that an agent evaluates a random choice.
        switch_probability: The probability per step that an agent switches to its argmax choice.
    """
    prepare_step(group, step)
    alpha = advance_alpha(next_alpha, alpha_decay, step)
    static_choice_count = group.static_choice_count
    lane_rngs = copy_to_stack(group.lane_rngs, LANE_RNG_WORD_COUNT)
    played_counts = copy_to_stack(group.played_counts, static_choice_count)
    reset_counts(group, played_counts)
    rewards = copy_to_stack(group.reward, static_choice_count)
    joining_rewards = copy_to_stack(group.joining_reward, static_choice_count)
    choice_blocks = lanes(played_choices)

    for block in range(len(choice_blocks)):
        block_values, choices = lanes(values)[block], choice_blocks[block]
        if step < 0:
            choices = find_greedy_choices(group, lanes(lane_rngs), block_values)[0]
        else:
            explore_variate, switch_variate = sample_uniform_vector_pair(lanes(lane_rngs))
            epsilon = splat_float64(private_epsilon)
            private_choices = apply_exploration(group, epsilon, explore_variate, choices)
            reward = observe_rewards(group, rewards, choices, 2 * block)
            private_reward = observe_rewards(group, joining_rewards, private_choices, 2 * block + 1)
            update_values(group, block_values, choices, reward, alpha)
            # −1 skips the counterfactual update where the private choice is the played one.
            private_choices = where(private_choices == choices, -1.0, private_choices)
            update_values(group, block_values, private_choices, private_reward, alpha)
            is_switching = switch_variate < switch_probability
            if to_bitmask(is_switching):
                greedy_choices = find_greedy_choices(group, lanes(lane_rngs), block_values)[0]
                choices = where(is_switching, greedy_choices, choices)
        choice_blocks[block] = choices
        count_choices(group, played_counts, block, choices)

    finalise_counts(group, played_counts)
    write_back(played_counts, group.played_counts, static_choice_count)
    for choice in range(get_choice_count(group)):
        group.greedy_counts[choice] = group.played_counts[choice]
    write_back(lane_rngs, group.lane_rngs, LANE_RNG_WORD_COUNT)

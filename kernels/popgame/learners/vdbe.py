"""Value-difference based exploration (Tokic 2010): ε ← ε + (tanh(|ΔQ| / 2σ) − ε) / K.

ΔQ is the change of the played choice's Q-value, and K is the number of choices.
"""

from ...runtime.lanes import Array, lanes
from ...runtime.memory_intrinsics import copy_to_stack, write_back
from ...runtime.simd_bitwise import bitwise_and
from ...runtime.simd_math import tanh
from ...runtime.simd_sampling import sample_uniform_vector
from ...runtime.stages import stage
from ...runtime.vector import fma, to_bitmask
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

_ABS_MASK = 2**63 - 1  # clears the sign bit of a float64


@stage
def step_vdbe(
    step: int,
    _: int,
    group: SimdGroup,
    values: Array,
    played_choices: Array,
    epsilons: Array,
    variates: Array,
    next_alpha: Array,
    alpha_decay: float,
    sigma: float,
) -> None:
    """Update the Q-values and ε from the rewards of `step`, and make the next choices.

    Args:
        step: The step that was played, or −1 to make the initial choices.
        group: The group's rewards, random streams and output counts.
        values: [block, choice, lane]. The Q-values.
        played_choices: [block, lane]. The choices of `step`, overwritten with the next ones.
        epsilons: [block, lane]. Each agent's exploration probability ε.
        variates: [block, lane]. Scratch space for the uniform variates that decide exploration.
        next_alpha: [1]. The step size.
        alpha_decay: The factor that multiplies the step size after each step.
        sigma: The inverse sensitivity σ, in units of reward.
    """
    prepare_step(group, step)
    alpha = advance_alpha(next_alpha, alpha_decay, step)
    static_choice_count = group.static_choice_count
    lane_rngs = copy_to_stack(group.lane_rngs, LANE_RNG_WORD_COUNT)
    played_counts = copy_to_stack(group.played_counts, static_choice_count)
    greedy_counts = copy_to_stack(group.greedy_counts, static_choice_count)
    choice_blocks = lanes(played_choices)
    epsilon_blocks, variate_blocks = lanes(epsilons), lanes(variates)
    rewards = copy_to_stack(group.reward, static_choice_count)
    error_scale, epsilon_rate = alpha / (2 * sigma), 1 / get_choice_count(group)

    # The update is split into two short loops so that the CPU can overlap their iterations.
    # Between them, `choice_blocks` temporarily holds |ΔQ| / 2σ.
    for block in range(len(choice_blocks) if step >= 0 else 0):
        reward = observe_rewards(group, rewards, choice_blocks[block], block)
        error = update_values(group, lanes(values)[block], choice_blocks[block], reward, alpha)
        choice_blocks[block] = bitwise_and(error * error_scale, _ABS_MASK)
    for block in range(len(choice_blocks) if step >= 0 else 0):
        target, epsilon = tanh(choice_blocks[block]), epsilon_blocks[block]
        epsilon_blocks[block] = fma(epsilon_rate, target - epsilon, epsilon)

    reset_counts(group, greedy_counts)
    explorer_mask = 0
    for block in range(len(choice_blocks)):
        greedy_choices = find_greedy_choices(group, lanes(lane_rngs), lanes(values)[block])[0]
        choice_blocks[block] = greedy_choices
        variate_blocks[block] = variate = sample_uniform_vector(lanes(lane_rngs))
        explorer_mask |= to_bitmask(variate <= epsilon_blocks[block])
        count_choices(group, greedy_counts, block, greedy_choices)
    finalise_counts(group, greedy_counts)

    if explorer_mask:  # after a small game has converged, no agent explores in most steps
        reset_counts(group, played_counts)
        for block in range(len(choice_blocks)):
            choice_blocks[block] = choices = apply_exploration(
                group, epsilon_blocks[block], variate_blocks[block], choice_blocks[block]
            )
            count_choices(group, played_counts, block, choices)
        finalise_counts(group, played_counts)
    else:
        for choice in range(get_choice_count(group)):
            played_counts[choice] = greedy_counts[choice]

    write_back(greedy_counts, group.greedy_counts, static_choice_count)
    write_back(played_counts, group.played_counts, static_choice_count)
    write_back(lane_rngs, group.lane_rngs, LANE_RNG_WORD_COUNT)

"""ε-greedy learners with Q ← Q + α(r − Q), as in Noda's paper.

All agents that exploit a choice receive the same payoff, so one SIMD loop updates them and flags
the few whose greedy choice may have changed. Only flagged and exploring agents are processed
individually. `step_epsilon_greedy` is the general stage. `play_epsilon_greedy` fuses the learner
with the game for the paper's configuration, and gives identical results.
"""

from typing import Any, NamedTuple

from numpy import int64, uint64

from ...runtime.compiler import inline
from ...runtime.lanes import Array
from ...runtime.memory_intrinsics import (
    PREFETCH_DISTANCE,
    assume_column_count,
    copy_to_stack,
    prefetch_element,
    write_back,
)
from ...runtime.sampling import (
    RandomStream,
    sample_geometric,
    sample_integer,
    sample_normal,
    sample_uint64,
    sample_uniform,
)
from ...runtime.stages import call_stage, stage
from ..enums import Payoff
from ..game import (
    STATIC_CHOICE_COUNT,
    ChoiceCounts,
    Feedback,
    GameRules,
    StepState,
    drift_capacities,
    record_step,
    update_payoffs,
)
from ..metrics import STEPS_PER_BLOCK, StepBuffer
from .greedy_buckets import (
    BUCKET,
    SLOT,
    GreedyBuckets,
    find_runner_up_value,
    prefetch_agents,
    update_bucket_values,
    update_greedy_choices,
)

AGENT, CHOICE = 0, 1  # columns of `Explorers.actions`
ALPHA, EPSILON = 0, 1  # indices of `decay_rates` and `decay_factors`

_RNG_WORD_COUNT = 4
_GAP_COUNT = 2  # the length of `Explorers.gaps`


class EpsilonGreedyParameters(NamedTuple):
    """The learner's parameters, before decay.

    Attributes:
        alpha: The step size α.
        gap_scale: −1 / ln(1 − p), the scale of the geometric gaps between exploring agents, where
            p is the probability of playing a non-greedy choice.
    """

    alpha: float
    gap_scale: float


class Explorers(NamedTuple):
    """The agents that play a non-greedy choice in the current step.

    Attributes:
        gaps: [2]. The number of agents to skip before the next explorer, and between that one and
            the following one. A gap carries over from one step to the next.
        actions: [explorer, (AGENT, CHOICE)]. The agent's index and the choice that it plays.
        saved_values: [explorer]. The agent's greedy value, to restore after the SIMD update.
    """

    gaps: Array
    actions: Array
    saved_values: Array


class FusedKernelConfig(NamedTuple):
    """The configuration of `play_epsilon_greedy`. Int and bool fields are compile-time constants.

    Attributes:
        static_choice_count: The number of choices, or 0 if it is known only at run time.
        is_linear: Whether the payoff is linear.
        is_noisy: Whether the rewards have noise.
        is_large: As in `GreedyBuckets`.
        noise_std: The standard deviation of the noise.
    """

    static_choice_count: int
    is_linear: bool
    is_noisy: bool
    is_large: bool
    noise_std: float


@inline
def _draw_non_greedy_index(rng: RandomStream, choice_count: int) -> Any:
    """Return a uniform integer in [0, `choice_count` − 1).

    With three choices that is the top bit of a random word, which has a lower latency.
    """
    if choice_count == 3:
        return int64(sample_uint64(rng) >> uint64(63))
    return sample_integer(rng, choice_count - 1)


@inline
def _get_agent_clamped(explorers: Explorers, explorer: int, explorer_count: int) -> int:
    """Return the agent of `explorer`, or of the last explorer if the index is out of range."""
    return explorers.actions[uint64(min(explorer, explorer_count - 1)), AGENT]


@inline
def _assign_exploratory_choice(
    buckets: GreedyBuckets,
    explorers: Explorers,
    explorer: int,
    agent: int,
    non_greedy_index: int,
    played_counts: Array,
) -> None:
    """Make `agent` play the choice at `non_greedy_index` among its non-greedy choices."""
    greedy_choice = buckets.locations[uint64(agent), BUCKET]
    slot = buckets.locations[uint64(agent), SLOT]
    played_choice = non_greedy_index + (non_greedy_index >= greedy_choice)
    explorers.actions[uint64(explorer), CHOICE] = played_choice
    explorers.saved_values[uint64(explorer)] = buckets.greedy_values[greedy_choice, slot]
    if buckets.choice_count == STATIC_CHOICE_COUNT:
        # Constant indices let the counts stay in registers.
        for choice in range(STATIC_CHOICE_COUNT):
            played_counts[choice] += int(choice == played_choice) - int(choice == greedy_choice)
    else:
        played_counts[uint64(played_choice)] += 1
        played_counts[greedy_choice] -= 1


@inline
def _sample_explorers(
    rng: RandomStream,
    parameters: EpsilonGreedyParameters,
    buckets: GreedyBuckets,
    explorers: Explorers,
    played_counts: Array,
    epsilon_factor: float,
) -> int:
    """Fill `explorers` and `played_counts` for the next step, and return the number of explorers.

    Candidates are drawn at the initial ε. Each is accepted with probability `epsilon_factor`,
    which implements the decay of ε.
    """
    agent_count, choice_count, actions = (
        len(buckets.values),
        buckets.choice_count,
        explorers.actions,
    )
    for choice in range(choice_count):
        played_counts[choice] = buckets.sizes[choice]
    explorer_count = 0
    agent, gap = explorers.gaps[0], explorers.gaps[1]
    while agent < agent_count:
        if epsilon_factor >= 1 or sample_uniform(rng) < epsilon_factor:
            non_greedy_index = _draw_non_greedy_index(rng, choice_count)
            actions[uint64(explorer_count), AGENT] = agent
            if buckets.is_large:  # defer the assignment to the loop below, which can prefetch
                actions[uint64(explorer_count), CHOICE] = non_greedy_index
            else:
                _assign_exploratory_choice(
                    buckets, explorers, explorer_count, agent, non_greedy_index, played_counts
                )
            explorer_count += 1
        # Each gap is drawn one iteration early, so that the loop condition does not wait for it.
        agent, gap = agent + 1 + gap, sample_geometric(rng, parameters.gap_scale)
    explorers.gaps[0], explorers.gaps[1] = agent - agent_count, gap

    for explorer in range(explorer_count if buckets.is_large else 0):
        far_agent = _get_agent_clamped(explorers, explorer + 2 * PREFETCH_DISTANCE, explorer_count)
        prefetch_element(buckets.locations, far_agent, BUCKET)
        near_agent = _get_agent_clamped(explorers, explorer + PREFETCH_DISTANCE, explorer_count)
        bucket, slot = buckets.locations[near_agent, BUCKET], buckets.locations[near_agent, SLOT]
        prefetch_element(buckets.greedy_values, bucket, slot)
        deferred_agent, deferred_index = actions[explorer, AGENT], actions[explorer, CHOICE]
        _assign_exploratory_choice(
            buckets, explorers, explorer, deferred_agent, deferred_index, played_counts
        )
    return explorer_count


@inline
def _update_values(
    rng: RandomStream,
    alpha: float,
    buckets: GreedyBuckets,
    explorers: Explorers,
    rewards: Array,
    noise_std: float,
    explorer_count: int,
) -> int:
    """Update every agent's Q-value of its played choice from the per-choice `rewards`.

    Apply the greedy-choice update to all agents, then revert it for the `explorer_count` exploring
    agents and update their played choice. Return the number of agents in `buckets.flagged_agents`,
    whose greedy choice may have changed.
    """
    values, flagged_count = buckets.values, 0
    for bucket in range(buckets.choice_count):
        bucket_reward = rewards[bucket]
        if noise_std > 0:
            for slot in range(buckets.sizes[bucket]):
                buckets.noise[slot] = noise_std * sample_normal(rng)
            flagged_count = update_bucket_values(
                buckets, bucket, alpha, bucket_reward, True, flagged_count
            )
        else:
            flagged_count = update_bucket_values(
                buckets, bucket, alpha, bucket_reward, False, flagged_count
            )

    for explorer in range(explorer_count):
        if buckets.is_large:
            far_agent = _get_agent_clamped(
                explorers, explorer + 2 * PREFETCH_DISTANCE, explorer_count
            )
            near_agent = _get_agent_clamped(explorers, explorer + PREFETCH_DISTANCE, explorer_count)
            prefetch_agents(buckets, far_agent, near_agent)
        agent, choice = explorers.actions[explorer, AGENT], explorers.actions[explorer, CHOICE]
        bucket, slot = buckets.locations[agent, BUCKET], buckets.locations[agent, SLOT]
        reward = rewards[choice] + (noise_std * sample_normal(rng) if noise_std > 0 else 0.0)
        values[agent, choice] += alpha * (reward - values[agent, choice])
        greedy_value = explorers.saved_values[explorer]
        runner_up_value = find_runner_up_value(buckets, agent, bucket)
        buckets.greedy_values[bucket, slot] = greedy_value
        buckets.runner_up_values[bucket, slot] = runner_up_value
        if greedy_value <= runner_up_value:
            buckets.flagged_agents[uint64(flagged_count)] = agent
            flagged_count += 1
    return flagged_count


@inline
def _draw_initial_gaps(
    rng: RandomStream, parameters: EpsilonGreedyParameters, explorers: Explorers
) -> None:
    for index in range(len(explorers.gaps)):
        explorers.gaps[index] = sample_geometric(rng, parameters.gap_scale)


@stage
def step_epsilon_greedy(
    step: int,
    _: int,
    rng: RandomStream,
    feedback: Feedback,
    counts: ChoiceCounts,
    parameters: EpsilonGreedyParameters,
    decay_rates: tuple[float, float],
    decay_factors: Array,
    buckets: GreedyBuckets,
    explorers: Explorers,
    explorer_count: Array,
    build_stage: Any,
) -> None:
    """Learn from the rewards of `step`, and make the choices of the next step.

    Args:
        step: The step that was played, or −1 to make the initial choices.
        rng: The group's random stream.
        feedback: The rewards of `step`.
        counts: Receives the group's counts for the next step.
        parameters: α and ε before decay.
        decay_rates: (ALPHA, EPSILON). The factors that multiply α and ε after each step.
        decay_factors: [(ALPHA, EPSILON)]. The cumulative products of `decay_rates`.
        buckets: The agents and their Q-values.
        explorers: The explorers of `step`, overwritten with those of the next step.
        explorer_count: [1]. The number of `explorers`.
        build_stage: A bound `build_buckets`, which is called at step −1.
    """
    if step < 0:
        call_stage(build_stage, 0, 0)
        _draw_initial_gaps(rng, parameters, explorers)
    else:
        # Checkpoints do not store `saved_values`, so read them from the buckets again.
        for explorer in range(explorer_count[0]):
            location = buckets.locations[explorers.actions[explorer, AGENT]]
            explorers.saved_values[explorer] = buckets.greedy_values[
                location[BUCKET], location[SLOT]
            ]
        alpha = parameters.alpha * decay_factors[ALPHA]
        flagged_count = _update_values(
            rng, alpha, buckets, explorers, feedback.reward, feedback.noise_std, explorer_count[0]
        )
        update_greedy_choices(rng, buckets, buckets.flagged_agents, flagged_count)
        # Tiny factors are flushed to 0, because arithmetic on subnormal numbers is slow.
        for index in ALPHA, EPSILON:
            factor = decay_factors[index]
            decay_factors[index] = factor * decay_rates[index] if factor > 1e-100 else 0.0
    explorer_count[0] = _sample_explorers(
        rng, parameters, buckets, explorers, counts.played, decay_factors[EPSILON]
    )
    for choice in range(buckets.choice_count):
        counts.greedy[choice] = buckets.sizes[choice]


@inline
def _specialise_buckets(
    config: FusedKernelConfig, buckets: GreedyBuckets, sizes: Array
) -> GreedyBuckets:
    """Return `buckets` with the compile-time constants of `config`, and with other `sizes`."""
    choice_count = config.static_choice_count or buckets.choice_count
    return GreedyBuckets(
        choice_count,
        config.is_large,
        assume_column_count(buckets.values, choice_count),
        assume_column_count(buckets.locations, 2),
        sizes,
        buckets.agent_indices,
        buckets.greedy_values,
        buckets.runner_up_values,
        buckets.noise,
        buckets.flagged_agents,
    )


@stage
def play_epsilon_greedy(
    start: int,
    stop: int,
    config: FusedKernelConfig,
    rng: RandomStream,
    drift_rng: RandomStream,
    rules: GameRules,
    state: StepState,
    buffer: StepBuffer,
    metrics_stage: Any,
    parameters: EpsilonGreedyParameters,
    buckets: GreedyBuckets,
    explorers: Explorers,
) -> None:
    """Play and learn from steps [`start`, `stop`) in one kernel.

    The game must have one group, local rewards, no decay, and a payoff other than the bar's.

    Args:
        start: The first step.
        stop: The step after the last.
        config: The compile-time constants and the noise level.
        rng: The random stream of the agents.
        drift_rng: The random stream of the capacities.
        rules: The game's parameters.
        state: Its `capacities` are updated in place. Its other arrays are scratch space.
        buffer: Receives each block of steps.
        metrics_stage: A bound `measure_block`, which flushes `buffer`.
        parameters: α and ε.
        buckets: The agents and their Q-values, as `build_buckets` filled them.
        explorers: Its `gaps` persist between calls. Its other arrays are scratch space.
    """
    if start == 0:
        _draw_initial_gaps(rng, parameters, explorers)
    static_choice_count = config.static_choice_count
    noise_std = config.noise_std if config.is_noisy else 0.0
    # The upper bound lets the compiler remove the exponential of the bar payoff.
    payoff_kind = (
        Payoff.LINEAR.value if config.is_linear else min(rules.payoff_kind, Payoff.SQRT_SHARE.value)
    )

    local_rng = copy_to_stack(rng, _RNG_WORD_COUNT)
    local_drift_rng = copy_to_stack(drift_rng, _RNG_WORD_COUNT)
    capacities = copy_to_stack(state.capacities, static_choice_count)
    drift = copy_to_stack(rules.drift, static_choice_count)
    greedy_counts = copy_to_stack(buckets.sizes, static_choice_count)
    gaps = copy_to_stack(explorers.gaps, _GAP_COUNT)
    played_counts = copy_to_stack(state.played_counts, static_choice_count)
    payoffs = copy_to_stack(state.payoffs, static_choice_count)
    local_state = StepState(capacities, played_counts, greedy_counts, payoffs)
    local_buckets = _specialise_buckets(config, buckets, greedy_counts)
    local_explorers = Explorers(
        gaps, assume_column_count(explorers.actions, 2), explorers.saved_values
    )
    choice_count, alpha = local_buckets.choice_count, parameters.alpha

    for first_step in range(start, stop, STEPS_PER_BLOCK):
        step_count = min(stop - first_step, STEPS_PER_BLOCK)
        for slot in range(step_count):
            explorer_count = _sample_explorers(
                local_rng, parameters, local_buckets, local_explorers, played_counts, 1.0
            )
            update_payoffs(payoff_kind, rules.offset, local_state, choice_count)
            record_step(buffer, slot, local_state, choice_count)
            flagged_count = _update_values(
                local_rng, alpha, local_buckets, local_explorers, payoffs, noise_std, explorer_count
            )
            update_greedy_choices(
                local_rng, local_buckets, local_buckets.flagged_agents, flagged_count
            )
            drift_capacities(local_drift_rng, drift, rules.min_capacity, capacities, choice_count)
        call_stage(metrics_stage, first_step, step_count)

    write_back(local_rng, rng, _RNG_WORD_COUNT)
    write_back(local_drift_rng, drift_rng, _RNG_WORD_COUNT)
    write_back(capacities, state.capacities, static_choice_count)
    write_back(greedy_counts, buckets.sizes, static_choice_count)
    write_back(gaps, explorers.gaps, _GAP_COUNT)

"""The dynamics of the population game, independent of the learning algorithm.

The agents are partitioned into groups, usually one. A learner provides a stage for each of its
groups:

    @stage
    def step_learner(step, _, rng, feedback, counts, ...):  # then the learner's arrays
        if step >= 0:
            ...  # learn from `feedback`, the rewards of `step`
        ...  # choose for step + 1, and overwrite `counts.played` and `counts.greedy`

The first call has step −1 and only makes the initial choices. `counts` is initially zero and
persists between calls and across checkpoints, so a stage may also update it incrementally.

Values are float64: with many agents, float32 cannot resolve one agent's effect on a payoff.
"""

from typing import Any, NamedTuple

from numpy import uint64

from ..runtime.compiler import inline, kernel
from ..runtime.lanes import Array
from ..runtime.memory_intrinsics import assume_column_count, copy_to_stack
from ..runtime.sampling import RandomStream, sample_uniform
from ..runtime.simd_bitwise import FLOAT64_LANES
from ..runtime.stages import call_stage, stage
from .enums import Payoff, Reward
from .metrics import (
    BUFFER_SLOT_COUNT,
    CAPACITY,
    FIELDS_PER_CHOICE,
    GREEDY_COUNT,
    PAYOFF,
    PLAYED_COUNT,
    STEPS_PER_BLOCK,
    RunMetrics,
    StepBuffer,
    update_metrics,
)
from .payoffs import compute_g, compute_payoff, compute_reward, get_payoff_weight

# The kernels are specialised for this number of choices, so that loops over choices unroll.
STATIC_CHOICE_COUNT = 3


class Feedback(NamedTuple):
    """The rewards of a step under `--reward`, before noise.

    Attributes:
        reward: [choice]. The reward of each player of the choice.
        joining_reward: [choice]. The counterfactual reward of one additional player.
        noise_std: The standard deviation of the Gaussian noise, which is independent per agent.
    """

    reward: Array
    joining_reward: Array
    noise_std: float


class ChoiceCounts(NamedTuple):
    """The number of a group's agents on each choice in the next step, as int64."""

    played: Array  # [choice]: agents that play it
    greedy: Array  # [choice]: agents that would play it without exploration


class GameRules(NamedTuple):
    """The constant parameters of a game."""

    payoff_kind: int  # a `Payoff` value
    reward_kind: int  # a `Reward` value
    offset: float  # B in the linear payoff B − d/γ
    min_capacity: float
    drift: Array  # [choice]: the maximum change of the capacity per step


class StaticStepConfig(NamedTuple):
    """The compile-time constants of `play_step`."""

    static_choice_count: int  # 0 if the number of choices is known only at run time
    is_basic_game: bool  # the linear payoff, local rewards and no `--groups`
    has_joining_reward: bool  # whether to fill `Feedback.joining_reward`


class StepState(NamedTuple):
    """The state of the current step. The counts are totals over all groups."""

    capacities: Array  # [choice]
    played_counts: Array  # [choice]
    greedy_counts: Array  # [choice]
    payoffs: Array  # [choice]: per player, before noise


class GroupTotals(NamedTuple):
    """The counts of each group, and the sums of its agents' payoffs."""

    played_counts: Array  # [group, choice]
    greedy_counts: Array  # [group, choice]
    payoff_sums: Array  # [group], over the steps after the burn-in
    interval_payoff_sums: Array  # [interval, group], over the steps of each recorded interval


@inline
def drift_capacities(
    rng: RandomStream, drift: Array, min_capacity: float, capacities: Array, choice_count: int
) -> None:
    """Add U(−`drift`, `drift`) to each of `choice_count` `capacities`, drawing from `rng`.

    A capacity that falls below `min_capacity` is reflected at it.
    """
    for choice in range(choice_count):
        if drift[choice] > 0:
            capacity = capacities[choice] + drift[choice] * (2 * sample_uniform(rng) - 1)
            capacities[choice] = (
                capacity if capacity >= min_capacity else 2 * min_capacity - capacity
            )


@inline
def update_payoffs(payoff_kind: int, offset: float, state: StepState, choice_count: int) -> None:
    """Fill `state.payoffs` for `choice_count` choices, using `payoff_kind` and `offset`.

    A choice without players has the payoff of a single player.
    """
    for choice in range(choice_count):
        player_count = float(max(state.played_counts[choice], 1))
        capacity = state.capacities[choice]
        state.payoffs[choice] = compute_payoff(payoff_kind, offset, player_count, capacity)


@inline
def record_step(buffer: StepBuffer, slot: int, state: StepState, choice_count: int) -> None:
    """Copy the `choice_count` choices of `state` to a `slot` of `buffer`, for `update_metrics`."""
    choice_data, index = assume_column_count(buffer.choice_data, BUFFER_SLOT_COUNT), uint64(slot)
    counts = assume_column_count(
        buffer.counts, (2 * choice_count + FLOAT64_LANES - 1) // FLOAT64_LANES * FLOAT64_LANES
    )
    for choice in range(choice_count):
        greedy_count = float(state.greedy_counts[choice])
        played_count = float(state.played_counts[choice])
        row = FIELDS_PER_CHOICE * choice
        choice_data[uint64(row + GREEDY_COUNT), index] = greedy_count
        counts[index, choice] = greedy_count
        choice_data[uint64(row + PLAYED_COUNT), index] = played_count
        counts[index, uint64(choice_count + choice)] = played_count
        choice_data[uint64(row + CAPACITY), index] = state.capacities[choice]
        choice_data[uint64(row + PAYOFF), index] = state.payoffs[choice]


@inline
def _fill_feedback(
    rules: GameRules,
    state: StepState,
    feedback: Feedback,
    has_joining_reward: bool,
    choice_count: int,
) -> None:
    payoff_kind, offset = rules.payoff_kind, rules.offset
    g = compute_g(payoff_kind, state.played_counts, state.payoffs, choice_count)
    for choice in range(choice_count):
        player_count, capacity = float(state.played_counts[choice]), state.capacities[choice]
        payoff = state.payoffs[choice]
        feedback.reward[choice] = compute_reward(
            rules.reward_kind, payoff_kind, offset, max(player_count, 1.0), capacity, payoff, g
        )
        if has_joining_reward:
            new_count = player_count + 1
            new_payoff = compute_payoff(payoff_kind, offset, new_count, capacity)
            new_utility = get_payoff_weight(payoff_kind, new_count) * new_payoff
            utility = get_payoff_weight(payoff_kind, player_count) * payoff
            new_g = g + (new_utility - utility)
            feedback.joining_reward[choice] = compute_reward(
                rules.reward_kind, payoff_kind, offset, new_count, capacity, new_payoff, new_g
            )


@kernel
def play_external_step(
    drift_rng: RandomStream, rules: GameRules, state: StepState, feedback: Feedback
) -> None:
    """Play one step for a caller that selects the agents' choices itself.

    Args:
        drift_rng: The random stream of the capacities.
        rules: The game's parameters.
        state: The caller sets `played_counts`. This fills `payoffs` and drifts `capacities`.
        feedback: Receives `reward`, but not `joining_reward`.
    """
    choice_count = len(state.played_counts)
    update_payoffs(rules.payoff_kind, rules.offset, state, choice_count)
    _fill_feedback(rules, state, feedback, False, choice_count)
    drift_capacities(drift_rng, rules.drift, rules.min_capacity, state.capacities, choice_count)


@inline
def _accumulate_group_payoffs(
    step: int, state: StepState, groups: GroupTotals, burn_in: int, record_every: int
) -> None:
    for group in range(len(groups.payoff_sums)):
        total_payoff = 0.0
        for choice in range(len(state.played_counts)):
            total_payoff += groups.played_counts[group, choice] * state.payoffs[choice]
        groups.interval_payoff_sums[step // record_every, group] += total_payoff
        groups.payoff_sums[group] += total_payoff if step >= burn_in else 0.0


@inline
def _sum_group_counts(
    state: StepState, groups: GroupTotals, group_count: int, choice_count: int
) -> None:
    """Set the counts of `state` to the sums over the first `group_count` groups."""
    for choice in range(choice_count):
        played_count = groups.played_counts[0, choice]
        greedy_count = groups.greedy_counts[0, choice]
        for group in range(1, group_count):
            played_count += groups.played_counts[group, choice]
            greedy_count += groups.greedy_counts[group, choice]
        state.played_counts[choice], state.greedy_counts[choice] = played_count, greedy_count


@stage
def measure_block(
    first_step: int, step_count: int, rules: GameRules, metrics: RunMetrics, buffer: StepBuffer
) -> None:
    """Update `metrics` with the `step_count` steps in `buffer`, which start at `first_step`.

    This is a separate stage so that its many array arguments are not loaded in every step.
    """
    update_metrics(rules.payoff_kind, rules.offset, metrics, buffer, first_step, step_count)


@stage
def play_step(
    step: int,
    iteration: int,
    config: StaticStepConfig,
    drift_rng: RandomStream,
    rules: GameRules,
    state: StepState,
    groups: GroupTotals,
    feedback: Feedback,
    burn_in: int,
    record_every: int,
    buffer: StepBuffer,
    iteration_count: Array,
    metrics_stage: Any,
) -> None:
    """Play the groups' choices: compute the rewards, record the step and drift the capacities.

    Args:
        step: The index of the step in the run.
        iteration: The index of the step in the current call of the stage loop.
        config: The compile-time constants.
        drift_rng: The random stream of the capacities.
        rules: The game's parameters.
        state: Its `capacities` are updated in place. Its other arrays are scratch space.
        groups: The counts that the learners wrote, and the payoff sums to update.
        feedback: Receives the rewards.
        burn_in: The number of initial steps that `groups.payoff_sums` excludes.
        record_every: The length of a recorded interval, in steps.
        buffer: Receives the step. It is flushed when full and in the last iteration.
        iteration_count: [1]. The number of iterations in the current call of the stage loop.
        metrics_stage: A bound `measure_block`, which flushes `buffer`.
    """
    slot, static_choice_count = iteration & (STEPS_PER_BLOCK - 1), config.static_choice_count
    choice_count = static_choice_count or len(state.played_counts)
    if config.is_basic_game:
        # Constant kinds let the compiler remove the branches for other payoffs and rewards.
        rules = GameRules(
            Payoff.LINEAR.value, Reward.LOCAL.value, rules.offset, rules.min_capacity, rules.drift
        )
    played_counts = copy_to_stack(state.played_counts, static_choice_count)
    greedy_counts = copy_to_stack(state.greedy_counts, static_choice_count)
    capacities = copy_to_stack(state.capacities, static_choice_count)
    payoffs = copy_to_stack(state.payoffs, static_choice_count)
    local_state = StepState(capacities, played_counts, greedy_counts, payoffs)
    group_count = 1 if config.is_basic_game else len(groups.played_counts)
    _sum_group_counts(local_state, groups, group_count, choice_count)
    update_payoffs(rules.payoff_kind, rules.offset, local_state, choice_count)
    _fill_feedback(rules, local_state, feedback, config.has_joining_reward, choice_count)
    record_step(buffer, slot, local_state, choice_count)
    drift_capacities(drift_rng, rules.drift, rules.min_capacity, state.capacities, choice_count)
    if not config.is_basic_game:
        _accumulate_group_payoffs(step, local_state, groups, burn_in, record_every)
    if slot == STEPS_PER_BLOCK - 1 or iteration == iteration_count[0] - 1:
        call_stage(metrics_stage, step - slot, slot + 1)

"""Trial-and-error learning with a sequential test. docs/learners.md describes the algorithm.

An agent plays its *incumbent* choice and tracks the statistics of its reward. When its timer
expires it starts a *trial*: it plays a *candidate* choice until a sequential test accepts or
rejects it. σ denotes the root mean square of the agent's prediction error, reward − fast mean.

One SIMD loop updates the statistics and timers of all agents that are not in a trial. Scalar code
starts, continues or ends the trials of the few agents whose timers have expired.
"""

from math import inf, sqrt
from typing import NamedTuple

from numpy import uint64

from ...runtime.compiler import inline
from ...runtime.cpu import HAS_AVX512
from ...runtime.lanes import Array, View, lanes
from ...runtime.memory_intrinsics import (
    PREFETCH_DISTANCE,
    copy_to_stack,
    prefetch_element,
    prefetch_vector,
)
from ...runtime.sampling import sample_integer, sample_uniform
from ...runtime.simd_bitwise import FLOAT64_LANES, splat_float64
from ...runtime.simd_math import rsqrt
from ...runtime.stages import stage
from ...runtime.vector import Vector, fma, maximum, minimum, to_bitmask, where
from .simd_agents import SimdGroup, get_choice_count, observe_rewards, prepare_step
from .trial_agents import (
    BLOCK_FIELD_COUNT,
    BONUS_OFFSET,
    CANDIDATE,
    DURATION,
    EPSILON,
    FAST_MEAN,
    FOURTH_MOMENT,
    GAIN,
    INACTIVE,
    INCUMBENT,
    MONITORED_CHOICE,
    PREVIOUS_INCUMBENT,
    SECOND_MOMENT,
    SLOW_MEAN,
    THRESHOLD,
    TIMER,
    UNSET,
    TrialAgents,
    add_to_batch,
    advance_batched_trials,
    append_due_agents,
    specialise_field_count,
)

# The agent's trial rate ε, per step.
INITIAL_EPSILON = 0.003
SUCCESS_INCREMENT = 0.001  # added to ε when a trial succeeds
FAILURE_PENALTY = 0.04  # the fraction of ε that a failed trial removes, per σ of negative gain
MAX_FAILURE_PENALTY = 0.2
DECAY_OFFSET_STEPS = 1000.0  # ε decays as 1 / (step + DECAY_OFFSET_STEPS)²

# The step sizes of the moving averages.
FAST_MEAN_RATE = 0.17
SLOW_MEAN_RATE = 0.0015
MOMENT_RATE = 0.0015

# The trial rate is multiplied by 1 plus three weighted deviations, each in units of σ.
DECREASE_WEIGHT = 2.0  # of the fast mean below the slow mean
INCREASE_WEIGHT = 0.75  # of the fast mean above the slow mean
DROP_WEIGHT = 3.0  # of a single reward below the fast mean, in excess of DROP_THRESHOLD
DROP_THRESHOLD = 1.6
MAX_RATE_MULTIPLIER = 30.0

# The candidate and the threshold of a trial. A choice's bonus is proportional to the size of the
# jumps in its reward, which estimates the effect of one player.
RETURN_PROBABILITY = 0.7  # that the candidate is the previous incumbent
THRESHOLD_CLIP = 0.3  # the baseline is the slow mean, clipped to the fast mean ± this many σ
NOISE_KURTOSIS = 3.5  # kurtosis up to this value is attributed to noise rather than to jumps
JUMP_BONUS_SCALE = 0.55  # the bonus per unit of jump size
DEFAULT_BONUS_RATIO = 0.35  # the bonus of a choice that was never incumbent, over the incumbent's

# A chunk of this many blocks is still in the cache when its due agents are processed.
BLOCKS_PER_CHUNK = 64


class StepRates(NamedTuple):
    """The rates that all agents share in one step."""

    fast_mean_rate: float
    slow_mean_rate: float
    moment_rate: float
    max_rate_multiplier: float
    min_trial_rate: float
    epsilon_decay_factor: float


@inline
def _compute_rates(step: int, min_trial_rate: float) -> StepRates:
    """Return the rates of `step`. In early steps the moving averages are arithmetic means."""
    decay_root = DECAY_OFFSET_STEPS / (step + 1 + DECAY_OFFSET_STEPS)
    decay_factor = decay_root * decay_root
    if step > 1 / min(SLOW_MEAN_RATE, MOMENT_RATE):
        return StepRates(
            FAST_MEAN_RATE,
            SLOW_MEAN_RATE,
            MOMENT_RATE,
            MAX_RATE_MULTIPLIER,
            min_trial_rate,
            decay_factor,
        )
    if step:
        moment_rate, max_multiplier = max(MOMENT_RATE, 1 / step), MAX_RATE_MULTIPLIER
    else:  # the first reward has no prediction
        moment_rate, max_multiplier = 0.0, 1.0
    mean_rate = 1 / (step + 1)
    return StepRates(
        max(FAST_MEAN_RATE, mean_rate),
        max(SLOW_MEAN_RATE, mean_rate),
        moment_rate,
        max_multiplier,
        min_trial_rate,
        decay_factor,
    )


@inline
def _initialise_agents(group: SimdGroup, agents: TrialAgents) -> None:
    """Draw the initial incumbents and timers. Padding lanes remain inactive and are never due."""
    statistics = lanes(agents.statistics)
    agents.batched_count[0] = 0
    for block in range(len(statistics)):
        statistics[block, MONITORED_CHOICE] = INACTIVE
        statistics[block, EPSILON] = INITIAL_EPSILON
        statistics[block, TIMER] = inf
    for agent in range(len(agents.trials)):
        incumbent = sample_integer(group.rng, get_choice_count(group))
        fields, lane = statistics[agent // FLOAT64_LANES], agent % FLOAT64_LANES
        fields[MONITORED_CHOICE, lane], fields[TIMER, lane] = incumbent, sample_uniform(group.rng)
        agents.trials[agent, INCUMBENT] = incumbent
        group.played_counts[incumbent] += 1
        group.greedy_counts[incumbent] += 1


@inline
def _update_averages(
    group: SimdGroup, rewards: Array, statistics: View, block: int, rates: StepRates
) -> tuple[Vector, ...]:
    """Update the moving averages of the agents in `block` that are not in a trial.

    Return the `signals` of `_advance_timers`: the mask of those agents, 1 / σ, the weighted gap
    between the two means, and the weighted drop of the reward below the fast mean.
    """
    fields = statistics[block]
    reward = observe_rewards(group, rewards, fields[MONITORED_CHOICE], block)
    fast_mean, slow_mean = fields[FAST_MEAN], fields[SLOW_MEAN]
    second_moment, fourth_moment = fields[SECOND_MOMENT], fields[FOURTH_MOMENT]
    is_active = fields[MONITORED_CHOICE] >= 0.0
    prediction_error, mean_gap = reward - fast_mean, slow_mean - fast_mean
    squared_error = prediction_error * prediction_error

    new_fast_mean = fma(rates.fast_mean_rate, prediction_error, fast_mean)
    fields[FAST_MEAN] = where(is_active, new_fast_mean, fast_mean)
    new_slow_mean = fma(rates.slow_mean_rate, reward - slow_mean, slow_mean)
    fields[SLOW_MEAN] = where(is_active, new_slow_mean, slow_mean)
    fourth_moment_error = squared_error * squared_error - fourth_moment
    new_fourth_moment = fma(rates.moment_rate, fourth_moment_error, fourth_moment)
    fields[FOURTH_MOMENT] = where(is_active, new_fourth_moment, fourth_moment)
    new_second_moment = fma(rates.moment_rate, squared_error - second_moment, second_moment)
    fields[SECOND_MOMENT] = where(is_active, new_second_moment, fields[SECOND_MOMENT])

    inverse_sigma = rsqrt(new_second_moment)
    weighted_gap = maximum(DECREASE_WEIGHT * mean_gap, -INCREASE_WEIGHT * mean_gap)
    return is_active, inverse_sigma, weighted_gap, -DROP_WEIGHT * prediction_error


@inline
def _advance_timers(fields: View, signals: tuple[Vector, ...], rates: StepRates) -> Vector:
    """Decrement the timers in one block's `fields`. The result is negative for each due agent."""
    is_active, inverse_sigma, weighted_gap, weighted_drop = signals
    gap_multiplier = fma(weighted_gap, inverse_sigma, 1.0)
    excess_drop = fma(weighted_drop, inverse_sigma, -DROP_WEIGHT * DROP_THRESHOLD)
    rate_multiplier = gap_multiplier + maximum(excess_drop, 0.0)
    negative_rate = fma(-rates.epsilon_decay_factor, fields[EPSILON], -rates.min_trial_rate)
    timer = fma(negative_rate, minimum(rate_multiplier, rates.max_rate_multiplier), fields[TIMER])
    fields[TIMER] = where(is_active, timer, fields[TIMER])
    return timer


@inline
def _update_chunk(
    group: SimdGroup, rewards: Array, agents: TrialAgents, start: int, stop: int, rates: StepRates
) -> bool:
    """Update the averages and timers of blocks [`start`, `stop`); return whether any may be due.

    With the 32 registers of AVX-512 the loop is software-pipelined: the timers lag one block
    behind the averages, which hides the latency of the averages.
    """
    statistics, min_timer, lag = lanes(agents.statistics), splat_float64(0.0), int(HAS_AVX512)
    signals = min_timer < 0.0, min_timer, min_timer, min_timer  # a placeholder of the right type
    if lag:
        signals = _update_averages(group, rewards, statistics, start, rates)
    for block in range(start + lag, stop):
        for field in range(BLOCK_FIELD_COUNT if len(statistics) > BLOCKS_PER_CHUNK else 0):
            prefetch_vector(statistics[block], PREFETCH_DISTANCE * BLOCK_FIELD_COUNT + field)
        previous_signals = signals
        signals = _update_averages(group, rewards, statistics, block, rates)
        fields = statistics[block - lag]
        timer = _advance_timers(fields, previous_signals if lag else signals, rates)
        min_timer = minimum(timer, min_timer)
    if lag:
        min_timer = minimum(_advance_timers(statistics[stop - 1], signals, rates), min_timer)
    return bool(to_bitmask(min_timer < 0.0))


@inline
def _move_agent(counts: Array, source: int, target: int) -> None:
    counts[uint64(source)] -= 1
    counts[uint64(target)] += 1


@inline
def _start_trial(group: SimdGroup, fields: View, lane: int, trial: Array) -> None:
    """Draw the candidate and set the threshold of `trial`, for the agent in `lane` of `fields`."""
    incumbent = int(trial[INCUMBENT])
    fast_mean, second_moment = fields[FAST_MEAN, lane], fields[SECOND_MOMENT, lane]
    if trial[PREVIOUS_INCUMBENT] != UNSET and sample_uniform(group.rng) < RETURN_PROBABILITY:
        candidate = int(trial[PREVIOUS_INCUMBENT])
    else:
        candidate = sample_integer(group.rng, get_choice_count(group) - 1)
        candidate += candidate >= incumbent

    if second_moment > 0:
        squared_jump = fields[FOURTH_MOMENT, lane] / second_moment - NOISE_KURTOSIS * second_moment
    else:
        squared_jump = 0.0
    incumbent_bonus = JUMP_BONUS_SCALE * sqrt(max(squared_jump, 0.0))
    trial[BONUS_OFFSET + incumbent] = incumbent_bonus
    if trial[BONUS_OFFSET + candidate] != UNSET:
        candidate_bonus = trial[BONUS_OFFSET + candidate]
    else:
        candidate_bonus = DEFAULT_BONUS_RATIO * incumbent_bonus

    max_gap = THRESHOLD_CLIP * sqrt(second_moment)
    baseline = fast_mean + min(max(fields[SLOW_MEAN, lane] - fast_mean, -max_gap), max_gap)
    trial[THRESHOLD] = baseline + (incumbent_bonus - candidate_bonus)
    trial[CANDIDATE], trial[GAIN], trial[DURATION] = candidate, 0.0, 0.0
    fields[MONITORED_CHOICE, lane] = INACTIVE
    _move_agent(group.played_counts, incumbent, candidate)


@inline
def _update_trial(
    group: SimdGroup,
    fields: View,
    lane: int,
    trial: Array,
    reward: float,
    required_evidence: float,
    epsilon_decay_factor: float,
) -> bool:
    """Add `reward` to `trial`, apply the sequential test, and return whether the trial ended.

    The trial fails if its gain is ≤ 0, and succeeds if its gain exceeds `required_evidence` · σ.
    """
    incumbent, candidate = int(trial[INCUMBENT]), int(trial[CANDIDATE])
    sigma = sqrt(fields[SECOND_MOMENT, lane])
    trial[GAIN] = gain = trial[GAIN] + (reward - trial[THRESHOLD])
    trial[DURATION] += 1
    if gain <= 0:
        loss = -FAILURE_PENALTY * gain
        penalty = loss / sigma if loss < MAX_FAILURE_PENALTY * sigma else MAX_FAILURE_PENALTY
        fields[EPSILON, lane] = fields[EPSILON, lane] * (1 - penalty)
        _move_agent(group.played_counts, candidate, incumbent)
    elif gain > required_evidence * sigma:
        mean_reward = trial[THRESHOLD] + gain / trial[DURATION]
        fields[FAST_MEAN, lane] = fields[SLOW_MEAN, lane] = mean_reward
        epsilon = fields[EPSILON, lane] + SUCCESS_INCREMENT / epsilon_decay_factor
        fields[FOURTH_MOMENT, lane], fields[EPSILON, lane] = 0.0, epsilon
        trial[INCUMBENT], trial[PREVIOUS_INCUMBENT] = candidate, incumbent
        _move_agent(group.greedy_counts, incumbent, candidate)
    else:
        return False
    next_choice, timer = trial[INCUMBENT], 0.5 + sample_uniform(group.rng)
    fields[MONITORED_CHOICE, lane], fields[TIMER, lane] = next_choice, timer
    return True


@inline
def _process_due_agent(
    group: SimdGroup,
    agents: TrialAgents,
    agent: int,
    required_evidence: float,
    epsilon_decay_factor: float,
) -> None:
    """Start a trial for `agent`, or update its current one."""
    block, lane = agent // FLOAT64_LANES, agent % FLOAT64_LANES
    fields, trial = lanes(agents.statistics)[block], agents.trials[agent]
    if fields[MONITORED_CHOICE, lane] >= 0:
        _start_trial(group, fields, lane, trial)
    else:
        reward = group.reward[uint64(int(trial[CANDIDATE]))]
        reward += lanes(group.noise)[block, lane] if group.is_noisy else 0.0
        has_ended = _update_trial(
            group, fields, lane, trial, reward, required_evidence, epsilon_decay_factor
        )
        if not has_ended and not group.is_noisy:
            add_to_batch(agents, agent, required_evidence * sqrt(fields[SECOND_MOMENT, lane]))


@stage
def step_trial_and_error(
    step: int,
    _: int,
    group: SimdGroup,
    agents: TrialAgents,
    required_evidence: float,
    min_trial_rate: float,
) -> None:
    """Learn from the rewards of `step`, and make the choices of the next step.

    Args:
        step: The step that was played, or −1 to make the initial choices.
        group: The group's rewards and random streams, and its counts, which are updated
            incrementally. An agent's greedy choice is its incumbent.
        agents: The agents' state.
        required_evidence: The gain above which a trial succeeds, in units of σ.
        min_trial_rate: The rate per step at which an agent with ε = 0 starts trials.
    """
    prepare_step(group, step)
    if step < 0:
        _initialise_agents(group, agents)
        return
    agents = specialise_field_count(agents)
    rewards = copy_to_stack(group.reward, group.static_choice_count)
    rates, block_count = _compute_rates(step, min_trial_rate), len(agents.statistics)
    processed_count = due_count = 0
    if not group.is_noisy:
        advance_batched_trials(group, rewards, agents)
    for start in range(0, block_count, BLOCKS_PER_CHUNK):
        stop, previous_due_count = min(start + BLOCKS_PER_CHUNK, block_count), due_count
        if _update_chunk(group, rewards, agents, start, stop, rates):
            due_count = append_due_agents(agents, start, stop, due_count)
        # Due agents are processed one chunk late, so that prefetching their trials overlaps with
        # the update of the next chunk.
        ready_count = due_count if stop == block_count else previous_due_count
        for index in range(ready_count, due_count):
            agent = agents.due_agents[uint64(index)]
            prefetch_element(agents.trials, agent, INCUMBENT)
            prefetch_element(agents.trials, agent, BONUS_OFFSET + get_choice_count(group) - 1)
        for index in range(processed_count, ready_count):
            agent = agents.due_agents[uint64(index)]
            _process_due_agent(group, agents, agent, required_evidence, rates.epsilon_decay_factor)
        processed_count = ready_count

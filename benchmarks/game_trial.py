"""Speed baseline: mal's `trial` learner as a scalar loop, with the interface of game_learners.py.

That file has a simplified version of the rule. docs/learners.md describes the full one.
"""

import numpy as np
from game_learners import fast_jit, sample_other_choice
from numpy.random import randint, random

# Columns of `state`. The moments are those of the prediction error, reward - fast mean.
FAST_MEAN, SLOW_MEAN, SECOND_MOMENT, FOURTH_MOMENT = range(4)
EPSILON, COUNTDOWN, TRIAL_LENGTH, PREVIOUS_GREEDY = range(4, 8)
EVIDENCE = COUNTDOWN  # the countdown is unused during a trial, so the two share a column

TRIAL_CONSTANTS = (
    0.003,  # initial ε
    0.001,  # increase of ε after a successful trial
    0.04,  # fraction of ε lost in a failed trial, per standard deviation of negative evidence
    8e-5,  # minimum trial rate
    1000.0,  # ε decays as 1 / (step + this offset)²
    14.0,  # evidence that accepts a trial, in standard deviations
    0.17,  # update rate of the fast mean
    0.0015,  # update rate of the slow mean
    0.0015,  # update rate of the moments
    2.0,  # increase of the trial rate multiplier per standard deviation of a fall in reward
    0.75,  # the same for a rise
    3.0,  # the same for a sudden drop
    30.0,  # maximum trial rate multiplier
    0.7,  # probability of trying the previous greedy choice
)
SUDDEN_DROP_THRESHOLD = 1.6  # in standard deviations
THRESHOLD_CLIP = 0.3  # maximum shift from the fast to the slow mean, in standard deviations
NOISE_KURTOSIS = 3.5  # any excess is attributed to jumps caused by other agents' moves
JUMP_BONUS_SCALE = 0.55
UNKNOWN_BONUS_FRACTION = 0.35  # of the greedy choice's bonus, for a choice that has none yet
MAX_FAILURE_PENALTY = 0.2  # as a fraction of ε


@fast_jit
def step_trial(
    step, bonuses, state, greedy, played, rewards, uniforms, join_rewards, noise, constants
):
    """Advance trial-and-error learning with a sequential test; `constants` is TRIAL_CONSTANTS.

    The array of action values holds `bonuses` [agent, choice] instead, with -1 for unknown.
    """
    initial_epsilon, epsilon_increment, failure_penalty = constants[0], constants[1], constants[2]
    min_rate, decay_offset, required_evidence = constants[3], constants[4], constants[5]
    fall_gain, rise_gain, drop_gain = constants[9], constants[10], constants[11]
    max_multiplier, return_probability = constants[12], constants[13]
    if step < 0:
        for i in range(len(played)):
            greedy[i] = played[i] = randint(bonuses.shape[1])
            bonuses[i] = -1.0
            state[i, EPSILON] = initial_epsilon
            state[i, COUNTDOWN] = uniforms[i]
            state[i, PREVIOUS_GREEDY] = -1
        return
    # In the first steps the moving averages are arithmetic means.
    fast_rate = max(constants[6], 1 / (step + 1))
    slow_rate = max(constants[7], 1 / (step + 1))
    moment_rate = max(constants[8], 1 / max(step, 1))
    epsilon_decay = ((step + decay_offset) / (step + decay_offset + 1)) ** 2
    for i in range(len(played)):
        greedy_choice, choice, fast_mean = greedy[i], played[i], state[i, FAST_MEAN]
        state[i, EPSILON] *= epsilon_decay
        if choice == greedy_choice:  # update the statistics, and count down to the next trial
            error, mean_gap = rewards[i] - fast_mean, state[i, SLOW_MEAN] - fast_mean
            state[i, FAST_MEAN] += fast_rate * error
            state[i, SLOW_MEAN] += slow_rate * (rewards[i] - state[i, SLOW_MEAN])
            if step > 0:
                state[i, SECOND_MOMENT] += moment_rate * (error * error - state[i, SECOND_MOMENT])
                fourth_power = error * error * error * error
                state[i, FOURTH_MOMENT] += moment_rate * (fourth_power - state[i, FOURTH_MOMENT])
            std, rate_multiplier = np.sqrt(state[i, SECOND_MOMENT]), 1.0
            if std > 0:
                trend = max(fall_gain * mean_gap, -rise_gain * mean_gap)
                change = trend + drop_gain * max(0.0, -error - SUDDEN_DROP_THRESHOLD * std)
                rate_multiplier = min(max_multiplier, 1 + change / std)
            state[i, COUNTDOWN] -= (min_rate + state[i, EPSILON]) * rate_multiplier
            if state[i, COUNTDOWN] < 0:  # start a trial
                squared_jump = 0.0
                if std > 0:
                    variance = state[i, SECOND_MOMENT]
                    squared_jump = state[i, FOURTH_MOMENT] / variance - NOISE_KURTOSIS * variance
                bonuses[i, greedy_choice] = JUMP_BONUS_SCALE * np.sqrt(max(0.0, squared_jump))
                if state[i, PREVIOUS_GREEDY] >= 0 and uniforms[i] < return_probability:
                    played[i] = int(state[i, PREVIOUS_GREEDY])
                else:
                    played[i] = sample_other_choice(greedy_choice, bonuses.shape[1])
                state[i, EVIDENCE], state[i, TRIAL_LENGTH] = 0, 0
        else:  # continue the sequential test
            std = np.sqrt(state[i, SECOND_MOMENT])
            mean_gap = state[i, SLOW_MEAN] - fast_mean
            threshold = fast_mean + min(max(mean_gap, -THRESHOLD_CLIP * std), THRESHOLD_CLIP * std)
            greedy_bonus, bonus = bonuses[i, greedy_choice], bonuses[i, choice]
            threshold += greedy_bonus - (
                bonus if bonus >= 0 else UNKNOWN_BONUS_FRACTION * greedy_bonus
            )
            state[i, EVIDENCE] += rewards[i] - threshold
            state[i, TRIAL_LENGTH] += 1
            if state[i, EVIDENCE] <= 0:  # reject
                penalty = -failure_penalty * state[i, EVIDENCE]
                state[i, EPSILON] *= 1 - (
                    penalty / std if penalty < MAX_FAILURE_PENALTY * std else MAX_FAILURE_PENALTY
                )
                played[i] = greedy_choice
                state[i, COUNTDOWN] = 0.5 + random()
            elif state[i, EVIDENCE] > required_evidence * std:  # accept
                trial_mean = threshold + state[i, EVIDENCE] / state[i, TRIAL_LENGTH]
                state[i, FAST_MEAN] = state[i, SLOW_MEAN] = trial_mean
                greedy[i] = choice
                state[i, PREVIOUS_GREEDY] = greedy_choice
                state[i, FOURTH_MOMENT] = 0
                state[i, COUNTDOWN] = 0.5 + random()
                state[i, EPSILON] += epsilon_increment
